import { TasksClientExtension } from '@modelcontextprotocol/client/ext/tasks';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { keyOf as demoKey, startFleet } from '../../../examples/fleet.js';
import { plainCard, scriptedAgent, sdkAgent } from '../../support/agents.js';
import { cleanUp } from '../../support/cleanup.js';
import { as, consumersNamed, sharedStore, taskIn } from '../../support/fleet.js';
import { gateway } from '../../support/gateway.js';
import { ERAS, mcpClient, postMcp } from '../../support/mcp.js';
import { hasRedis, startRedis } from '../../support/redis.js';

const PATIENCE = { timeout: 20_000, interval: 20 };
const consumers = consumersNamed('alice', 'bob');
const accept = (answer) => ({ action: 'accept', content: { answer } });
const emit = ({ response, json }, result) =>
  response.write(`data: ${JSON.stringify({ jsonrpc: '2.0', id: json.id, result })}\n\n`);

function startStream(call) {
  const task = taskIn('WORKING');
  call.response.writeHead(200, { 'content-type': 'text/event-stream' });
  emit(call, { task });
  return { task };
}

const lastTaskOf = (agent) => agent.turns.at(-1).taskId;

/** Starts a call that the agent holds, and resolves once the gateway has reported its progress. */
async function held(mcp, name, options = {}) {
  const onprogress = vi.fn();
  const result = mcp.call(name, { message: 'hold' }, { onprogress, ...options });
  result.catch(() => {});
  await vi.waitUntil(() => onprogress.mock.calls.length > 0, PATIENCE);
  return { result };
}

describe('the demo fleet', () => {
  let site = null;
  beforeAll(async () => {
    const fleet = await startFleet({ pace: 2 });
    cleanUp(() => fleet.stop());
    site = await gateway(({ url }) => fleet.config(url));
    await fleet.client(site.url, 'weather');
  });
  const keyed = (consumer) => ({ authorization: `Bearer ${demoKey(consumer)}` });

  test.each(ERAS)('a client of %s lists its tools and finishes a task of two turns', async (era) => {
    const mcp = await mcpClient(site, { era, headers: keyed('booking-app') });
    const { tools } = await mcp.client.listTools();
    expect(tools.map(({ name }) => name)).toEqual(['travel', 'weather']);
    expect(tools[0].description).toContain('Books a flight and a hotel.');

    const asked = await mcp.call('travel', { message: 'A trip to Oslo' });
    const { state, handle } = asked.structuredContent;
    expect([state, asked.content[0].text]).toEqual(['input_required', 'On which dates?']);
    expect(asked.content[1].text).toMatch(new RegExp(`Call this tool again .* ${handle}$`));
    const done = await mcp.call('travel', { message: 'May 3 to 7', handle });
    expect(done.structuredContent.state).toBe('completed');
    expect(done.content[0].text).toMatch(/^Booked: May 3 to 7\. .*windy/);
    expect(done._meta['a2a-gateway/task']).toEqual(asked._meta['a2a-gateway/task']);
  });

  test('a client that shows forms asks its user, unless the agent needs an authorization', async () => {
    const onQuestion = vi.fn().mockReturnValueOnce(accept('In June')).mockReturnValue({ action: 'decline' });
    const mcp = await mcpClient(site, { headers: keyed('booking-app'), onQuestion });
    expect((await mcp.call('travel', { message: 'Rome' })).content[0].text).toMatch(/^Booked: In June/);
    expect(onQuestion.mock.calls[0][0].message).toBe('The agent travel asks: On which dates?');
    expect((await mcp.call('travel', { message: 'Rome' })).structuredContent.state).toBe('input_required');
    expect((await mcp.call('travel', { message: 'First class' })).structuredContent.state).toBe('auth_required');
    expect(onQuestion).toHaveBeenCalledTimes(2);
  });

  test('a 0.3 agent streams one text, and failures are results', async () => {
    const mcp = await mcpClient(site, { headers: keyed('analyst') });
    expect((await mcp.call('research', { message: 'Bees' })).content[0].text).toMatch(/^## Summary\n.*## Sources\n$/s);
    expect(await mcp.call('research', { message: 'Cold fusion' })).toMatchObject({
      isError: true,
      structuredContent: { state: 'failed', text: expect.stringContaining('No result could be repeated.') },
    });
    expect(await mcp.call('weather', { message: 'Null Island' })).toMatchObject({ isError: true });
  });
});

describe('a tool call', () => {
  let site = null;
  let agents = null;
  let script = null;
  const config = (mcp = {}) => ({
    consumers,
    mcp: { enabled: true, maxBodySize: '1MiB', ...mcp },
    agents: {
      ...Object.fromEntries(Object.entries(agents).map(([name, { url }]) => [name, { url }])),
      limited: { url: agents.echo.url, limits: [{ per: 'caller', requests: 1, window: '1h' }], maxBodySize: '1KiB' },
    },
  });
  const noStreams = { capabilities: { streaming: false } };
  beforeAll(async () => {
    agents = {
      echo: await sdkAgent(),
      'only.grpc': await sdkAgent({ bindings: ['grpc'] }),
      scripted: await scriptedAgent((call) => script(call)),
      unary: await scriptedAgent((call) => script(call), noStreams),
      tenant: await scriptedAgent(
        (call) => script(call),
        (url) => ({
          ...plainCard(url),
          supportedInterfaces: [
            { url: `${url}/rpc`, protocolBinding: 'JSONRPC', protocolVersion: '1.0', tenant: 'eu' },
          ],
        }),
      ),
    };
    site = await gateway(config());
  });
  const alice = (options) => mcpClient(site, { ...as('alice'), ...options });
  async function impatient() {
    await site.reload(config({ wait: '20ms' }));
    cleanUp(() => site.reload(config()));
  }
  const message = (parts) => ({ message: { messageId: 'm', contextId: 'chat', role: 'ROLE_AGENT', parts } });

  test('reaches an agent that has only gRPC, and is counted and recorded like any call', async () => {
    const result = await (await alice()).call('only.grpc', { message: 'hi' });
    expect(result.content[0].text).toBe('echo: hi');
    await vi.waitFor(async () => {
      expect(await site.metric('a2a_gateway_requests_total', { agent: 'only.grpc', outcome: 'ok' })).toBe(1);
      expect(JSON.stringify(await site.admin('/api/tasks?agent=only.grpc'))).toMatch(/alice/);
    }, PATIENCE);
  });

  test("is held to the agent's limits", async () => {
    const mcp = await alice();
    const reasonFor = async (message) => (await mcp.call('limited', { message })).structuredContent.reason;
    expect(await reasonFor('x'.repeat(2000))).toBe('BODY_TOO_LARGE');
    expect(await reasonFor('one')).toBeUndefined();
    expect(await reasonFor('two')).toBe('RATE_LIMITED');
  });

  test("continues the caller's trace, from _meta before the headers", async () => {
    const parent = (digit) => `00-${digit.repeat(32)}-${'b'.repeat(16)}-01`;
    const mcp = await mcpClient(site, { headers: { ...as('alice').headers, traceparent: parent('1') } });
    await mcp.call('echo', { message: 'a' });
    await mcp.call('echo', { message: 'b' }, { _meta: { traceparent: parent('2'), baggage: 'a=b\r\nx: y' } });
    const traces = agents.echo.turns.slice(-2).map(({ headers }) => headers.traceparent.slice(3, 35));
    expect(traces).toEqual(['1'.repeat(32), '2'.repeat(32)]);
  });

  test.each(ERAS)('carries text, files and data both ways for %s', async (era) => {
    let sent = null;
    script = ({ json, result }) => {
      sent = json.params.message;
      result(
        message([
          { text: 'Here.' },
          { data: { total: 3 } },
          { raw: 'AQID', mediaType: 'image/png' },
          { raw: 'AQID', mediaType: 'application/pdf', filename: 'a b.pdf' },
          { raw: btoa('a,b'), mediaType: 'text/csv' },
          { url: 'https://files.example/r.pdf', filename: 'r.pdf' },
        ]),
      );
    };
    const mcp = await alice({ era });
    const files = [
      { name: 'n.txt', text: 'é' },
      { base64: 'AQID', mimeType: 'image/png' },
      { url: 'https://a.example/' },
    ];
    const result = await mcp.call('scripted', { message: 'Look.', data: { n: [1] }, files });
    expect(sent.parts).toEqual([
      { text: 'Look.' },
      { data: { n: [1] } },
      { raw: 'w6k=', filename: 'n.txt', mediaType: 'text/plain' },
      { raw: 'AQID', mediaType: 'image/png' },
      { url: 'https://a.example/' },
    ]);
    expect(result.content.slice(0, -1)).toMatchObject([
      { type: 'text', text: 'Here.' },
      { type: 'text', text: '{"total":3}' },
      { type: 'image', data: 'AQID', mimeType: 'image/png' },
      { type: 'resource', resource: { uri: 'a2a://scripted/3/a%20b.pdf', blob: 'AQID' } },
      { type: 'resource', resource: { text: 'a,b', mimeType: 'text/csv' } },
      { type: 'resource_link', uri: 'https://files.example/r.pdf', name: 'r.pdf' },
    ]);
    expect(result.structuredContent.data).toEqual([{ total: 3 }]);
    await mcp.call('scripted', { message: 'More.', handle: result.structuredContent.handle });
    expect([sent.contextId, sent.taskId]).toEqual(['chat', undefined]);
  });

  test("keeps large numbers exact, and names the card's tenant", async () => {
    let sent = null;
    script = ({ body, json, response }) => {
      sent = String(body);
      const reply = JSON.stringify({ jsonrpc: '2.0', id: json.id, result: message([{ data: { id: 0 } }]) });
      response.writeHead(200, { 'content-type': 'application/json' }).end(reply.replace(':0}', ':9007199254740995}'));
    };
    const params = '{"name":"tenant","arguments":{"data":{"id":9007199254740993}}}';
    const body = `\ufeff{"jsonrpc":"2.0","id":1,"method":"tools/call","params":${params}}`;
    expect(await (await postMcp(site, body, as('alice').headers)).text()).toContain('{\\"id\\":9007199254740995}');
    expect(sent).toContain('{"id":9007199254740993}');
    expect(JSON.parse(sent).params.tenant).toBe('eu');
  });

  test.each([
    [{}, /Give a message/],
    [{ message: 1 }, /message/],
    [{ files: [{ base64: '*' }] }, /standard base64/],
    [{ message: 'a', cancel: true }, /To cancel/],
    [{ message: 'a', handle: 'x'.repeat(100) }, /handle is unknown/],
  ])('with %j tells the model what is wrong', async (args, why) => {
    expect(await (await alice()).call('echo', args)).toMatchObject({
      isError: true,
      content: [{ text: expect.stringMatching(why) }],
    });
  });

  test('refuses an answer that outgrows mcp.maxBodySize in chunks', async () => {
    script = (call) => {
      const stream = startStream(call);
      for (let chunk = 0; chunk < 5; chunk++) {
        const artifact = { artifactId: 'a', parts: [{ text: 'x'.repeat(300_000) }] };
        emit(call, { artifactUpdate: { taskId: stream.task.id, artifact, append: true } });
      }
    };
    const result = await (await alice()).call('scripted', { message: 'all' });
    expect(result.structuredContent.reason).toBe('RESULT_TOO_LARGE');
    expect(result._meta['a2a-gateway/task'].taskId).toEqual(expect.any(String));
  });

  test('polls an agent that does not stream, and reports its statuses as progress', async () => {
    const task = taskIn('WORKING');
    const saying = (state, text) => ({ ...task, status: { state: `TASK_STATE_${state}`, ...message([{ text }]) } });
    const replies = [
      { task: saying('WORKING', 'Reading.') },
      saying('INPUT_REQUIRED', 'Which?'),
      { task: saying('COMPLETED', 'Done.') },
    ];
    const asked = [];
    script = ({ json, result }) => {
      asked.push([json.method, json.params.configuration?.returnImmediately ?? false]);
      result(replies.shift());
    };
    const progress = [];
    const mcp = await alice({ era: '2025' });
    const first = await mcp.call('unary', { message: 'go' }, { onprogress: ({ message }) => progress.push(message) });
    const second = await mcp.call('unary', { message: 'That.', handle: first.structuredContent.handle });
    expect([progress, first.content[0].text, second.content[0].text]).toEqual([['Reading.'], 'Which?', 'Done.']);
    expect(asked).toEqual([
      ['SendMessage', true],
      ['GetTask', false],
      ['SendMessage', false],
    ]);
  });

  test('asks for the task when its stream breaks', async () => {
    let task = null;
    script = (call) => {
      if (task)
        return call.result({
          ...taskIn('COMPLETED', task.id),
          artifacts: [{ artifactId: 'a', parts: [{ text: 'ok' }] }],
        });
      task = startStream(call).task;
      call.response.write('\n', () => call.response.socket.end());
    };
    expect((await (await alice()).call('scripted', { message: 'go' })).content[0].text).toBe('ok');
  });

  test.each(ERAS)("that a client of %s cancels cancels its task, and no other client's", async (era) => {
    const other = await held(await alice({ era }), 'echo');
    const otherTask = lastTaskOf(agents.echo);
    const cancel = new AbortController();
    await held(await alice({ era }), 'echo', { signal: cancel.signal });
    cancel.abort();
    await vi.waitFor(() => expect(agents.echo.canceled).toContain(lastTaskOf(agents.echo)), PATIENCE);
    agents.echo.release(otherTask);
    expect((await other.result).content[0].text).toBe('echo: hold');
  });

  test('that is canceled before the agent has named its task still cancels it', async () => {
    const calls = [];
    script = (call) => calls.push(call);
    const cancel = new AbortController();
    const result = (await alice()).call('scripted', { message: 'go' }, { signal: cancel.signal });
    await vi.waitUntil(() => calls[0], PATIENCE);
    cancel.abort();
    await expect(result).rejects.toThrow();
    const { task } = startStream(calls[0]);
    await vi.waitFor(
      () => expect(calls[1]?.json).toMatchObject({ method: 'CancelTask', params: { id: task.id } }),
      PATIENCE,
    );
    calls[1].result(taskIn('CANCELED', task.id));
  });

  test.each(ERAS)('that takes long gives a client of %s a handle, which only its caller can use', async (era) => {
    await impatient();
    const [mcp, bob] = [await alice({ era }), await mcpClient(site, { era, ...as('bob') })];
    const { state, handle } = (await mcp.call('echo', { message: 'hold' })).structuredContent;
    const taskId = lastTaskOf(agents.echo);
    expect(state).toBe('working');
    expect(Buffer.from(handle, 'base64url').toString()).not.toContain(taskId);
    const changed = handle.slice(0, 60) + (handle[60] === 'A' ? 'B' : 'A') + handle.slice(61);
    const refused = [
      bob.call('echo', { handle, cancel: true }),
      mcp.call('scripted', { handle }),
      mcp.call('echo', { handle: changed }),
    ];
    for (const result of await Promise.all(refused)) expect(result.content[0].text).toMatch(/handle is unknown/);

    await site.reload(config());
    agents.echo.release(taskId);
    expect((await mcp.call('echo', { handle })).content[0].text).toBe('echo: hold');
    await site.reload(config({ wait: '20ms' }));
    const next = (await mcp.call('echo', { message: 'hold' })).structuredContent;
    expect(await mcp.call('echo', { handle: next.handle, cancel: true })).toMatchObject({
      isError: false,
      structuredContent: { state: 'canceled' },
    });
  });

  test("refuses another caller's requestState", async () => {
    const options = { onQuestion: () => accept('mine'), inputRequired: { autoFulfill: false } };
    const params = { name: 'echo', arguments: { message: 'ask' } };
    const [mcp, bob] = [await alice(options), await mcpClient(site, { ...as('bob'), ...options })];
    const { requestState, inputRequests } = await mcp.client.callTool(params, { allowInputRequired: true });
    const retry = { ...params, requestState, inputResponses: { [Object.keys(inputRequests)[0]]: accept('yes') } };
    await expect(bob.client.callTool(retry)).rejects.toThrow(/Invalid or expired requestState/);
    expect((await mcp.client.callTool(retry)).content[0].text).toBe('echo: yes');
  });

  test('that takes long becomes a task for a client with the extension', async () => {
    await impatient();
    const [tasks, bobs] = [new TasksClientExtension(), new TasksClientExtension()];
    await alice({ extensions: [tasks], onQuestion: () => accept('unused') });
    await mcpClient(site, { ...as('bob'), extensions: [bobs] });
    let now = taskIn('WORKING');
    const answers = [];
    script = ({ json, result }) => {
      const { taskId, parts } = json.params.message ?? {};
      if (taskId) {
        answers.push(parts[0].text);
        now = { ...taskIn('COMPLETED', now.id), artifacts: [{ artifactId: 'a', parts }] };
      }
      result(parts ? { task: now } : now);
    };
    const { taskId } = (await tasks.callTool({ name: 'unary', arguments: { message: 'go' } })).task;
    expect(await tasks.get(taskId)).toMatchObject({ taskId, status: 'working' });
    await expect(bobs.get(taskId)).rejects.toThrow(/not found/);
    await expect(bobs.cancel(taskId)).rejects.toThrow(/not found/);

    now = taskIn('INPUT_REQUIRED', now.id);
    const { status, inputRequests } = await tasks.get(taskId);
    expect(status).toBe('input_required');
    await tasks.update(taskId, { stale: accept('no') });
    await tasks.update(taskId, { [Object.keys(inputRequests)[0]]: accept('yes') });
    expect(answers).toEqual(['yes']);
    expect((await tasks.waitFor(taskId)).result.content[0].text).toBe('yes');

    const { task } = await tasks.callTool({ name: 'echo', arguments: { message: 'hold' } });
    await tasks.cancel(task.taskId);
    expect((await tasks.get(task.taskId)).status).toBe('cancelled');
  });

  test('that is a task gives the bare message with which the agent answers a form', async () => {
    await impatient();
    const tasks = new TasksClientExtension();
    await alice({ extensions: [tasks], onQuestion: () => accept('unused') });
    let now = taskIn('WORKING');
    script = ({ json: { params }, result }) => {
      if (params.message?.taskId) return result(message([{ text: 'Noted.' }]));
      result(params.message ? { task: now } : now);
    };
    const { taskId } = (await tasks.callTool({ name: 'unary', arguments: { message: 'go' } })).task;
    now = taskIn('INPUT_REQUIRED', now.id);
    const { inputRequests } = await tasks.get(taskId);
    await tasks.update(taskId, { [Object.keys(inputRequests)[0]]: accept('yes') });
    expect(await tasks.get(taskId)).toMatchObject({
      status: 'completed',
      result: { structuredContent: { text: 'Noted.' } },
    });
  });

  test("uses its caller's share while it runs, and gives all of it back", async () => {
    const cancel = new AbortController();
    const mcp = await alice();
    const { length } = agents.echo.turns;
    const args = { message: 'hold', files: [{ base64: 'AAAA'.repeat(20_000) }] };
    mcp.call('echo', args, { signal: cancel.signal }).catch(() => {});
    await vi.waitUntil(() => agents.echo.turns.length > length, PATIENCE);
    const { heaviest } = await site.admin('/api/shares');
    expect(heaviest.find(({ bytes }) => bytes > 80_000)).toMatchObject({ caller: 'alice', calls: 1 });
    cancel.abort();
    await vi.waitFor(
      async () => expect(await site.admin('/api/shares')).toMatchObject({ calls: 0, bytes: { used: 0 } }),
      PATIENCE,
    );
  });

  test('that a shutdown ends gives a handle, which works after the restart', async () => {
    const { result } = await held(await alice(), 'echo');
    await site.restart();
    const { state, handle } = (await result).structuredContent;
    expect(state).toBe('working');
    agents.echo.release(lastTaskOf(agents.echo));
    expect((await (await alice()).call('echo', { handle })).content[0].text).toBe('echo: hold');
  });
});

describe.skipIf(!hasRedis)('in a fleet', () => {
  test('a handle and a cancellation work on another gateway', async () => {
    const [redis, agent] = await Promise.all([startRedis(), sdkAgent()]);
    const config = {
      consumers,
      store: sharedStore(redis),
      mcp: { enabled: true },
      agents: { echo: { url: agent.url } },
    };
    const [one, two] = [await gateway(config), await gateway(config)];
    const { handle } = (await (await mcpClient(one, as('alice'))).call('echo', { message: 'ask' })).structuredContent;
    const done = await (await mcpClient(two, as('alice'))).call('echo', { message: 'this', handle });
    expect([done.content[0].text, agent.turns[1].taskId]).toEqual(['echo: this', agent.turns[0].taskId]);

    const balanced = (url, init) => fetch(String(init.body).includes('cancelled') ? `${two.url}/mcp` : url, init);
    const cancel = new AbortController();
    const mcp = await mcpClient(one, { era: '2025', ...as('alice'), transport: { fetch: balanced } });
    await held(mcp, 'echo', { signal: cancel.signal });
    cancel.abort();
    await vi.waitFor(() => expect(agent.canceled).toEqual([lastTaskOf(agent)]), PATIENCE);
  });
});
