import { beforeAll, describe, expect, it } from 'vitest';
import { API_KEY_SECURITY, DIALECTS, sdkAgent, sdkClient } from '../../support/agents.js';
import { as, consumersNamed, keyOf, saying } from '../../support/fleet.js';
import { gateway } from '../../support/gateway.js';
import { collect, rpc, server } from '../../support/http.js';
import { collector } from '../../support/otlp.js';

const CHUNKS = 300;
const NAMES = { '1.0': 'v1', 0.3: 'v03' };
const SECRET = 'a private matter';

let gw = null;
let traces = null;
let webhook = null;
let agents = {};

const client = (name, options) => sdkClient(gw.agentUrl(name), options);
const ofTask = (taskId, name) => (span) => span.attributes['a2a.task.id'] === taskId && span.name === name;
const ofRequest = (id) => (span) => span.attributes['a2a_gateway.request.id'] === id;
const requestIdOf = (response) => response.headers.get('x-request-id');
const eventsOf = (span) => span.events.map(({ name, attributes }) => [name, attributes['a2a.task.state']]);

async function askAnother(turn) {
  const { traceparent, tracestate, baggage } = turn.headers;
  const other = await client('v03', { version: '0.3', headers: { traceparent, tracestate, baggage } });
  turn.artifact((await other.send(turn.text)).text);
  turn.status('completed');
}

function chatter(turn) {
  for (let chunk = 0; chunk < CHUNKS; chunk++) {
    if (chunk === CHUNKS / 2) turn.status('working');
    turn.artifact('more', { id: 'story', append: chunk > 0 });
  }
  turn.status('completed');
}

beforeAll(async () => {
  traces = await collector();
  webhook = await server((_, response) => response.writeHead(204).end());
  agents = {
    v1: await sdkAgent(),
    v03: await sdkAgent({ version: '0.3' }),
    planner: await sdkAgent({ behave: askAnother }),
    chatty: await sdkAgent({ behave: chatter }),
  };
  const { url } = agents.v1;
  const security = { requirements: [] };
  gw = await gateway((site) => ({
    tracing: { endpoint: traces.url },
    consumers: consumersNamed('alice'),
    agents: {
      v1: { url, security },
      v03: { url: agents.v03.url, security },
      planner: { url: agents.planner.url, security },
      chatty: { url: agents.chatty.url, security },
      keyed: { url, security: API_KEY_SECURITY },
      recorded: { url, security, recordContent: true },
      relayed: { url, security, push: { mode: 'relay', allowPrivate: true, callbackUrl: site.url } },
    },
  }));
});

describe.concurrent('spans, as a collector decodes them', () => {
  it('make one trace of a chain of two agents, and carry baggage along it', async () => {
    const [traceId, callerSpan] = ['a'.repeat(32), 'b'.repeat(16)];
    const carried = { tracestate: 'vendor=1', baggage: 'user=Ren%C3%A9e;origin=web,plan=gold' };
    const planner = await client('planner', { headers: { traceparent: `00-${traceId}-${callerSpan}-01`, ...carried } });
    expect(await planner.send('chain')).toMatchObject({ state: 'completed', text: 'echo: chain' });

    const at = (agent) =>
      traces.span((span) => span.traceId === traceId && span.attributes['gen_ai.agent.name'] === agent);
    const [first, second] = [await at('planner'), await at('v03')];
    expect(first).toMatchObject({ name: 'SendMessage', parentSpanId: callerSpan, traceState: 'vendor=1' });
    expect(second).toMatchObject({ name: 'SendMessage', parentSpanId: first.spanId });
    expect(traces.spans.filter((span) => span.traceId === traceId)).toHaveLength(2);
    const { headers } = agents.v03.turns.find(({ text }) => text === 'chain');
    expect(headers).toMatchObject({ traceparent: `00-${traceId}-${second.spanId}-01`, baggage: carried.baggage });
    expect(headers.tracestate).toBe(`a2agw=${second.spanId},vendor=1`);
  });

  it.each(DIALECTS)('describe a $version $binding stream, event by event', async ({ version, binding }) => {
    const [{ taskId, contextId }] = await collect((await client(NAMES[version], { version, binding })).stream('hello'));
    const span = await traces.span(ofTask(taskId, 'SendStreamingMessage'));
    expect(span).toMatchObject({ kind: 'server', failed: false, parentSpanId: undefined, links: [] });
    expect(span.attributes).toMatchObject({
      'a2a.method.name': 'SendStreamingMessage',
      'a2a.protocol.version': version,
      'a2a.message.id': expect.any(String),
      'gen_ai.conversation.id': contextId,
      'gen_ai.agent.name': NAMES[version],
      'http.request.method': 'POST',
      'http.response.status_code': 200,
      'a2a_gateway.binding': binding,
      'a2a_gateway.stream.events': 4,
      'a2a_gateway.stream.end': 'completed',
    });
    expect(span.attributes).not.toHaveProperty(['a2a.task.state']);
    expect(span.attributes['a2a_gateway.stream.first_event_seconds'] * 1000).toBeLessThan(span.endMs - span.startMs);
    expect(eventsOf(span)).toEqual([
      ['task', 'TASK_STATE_SUBMITTED'],
      ['status', 'TASK_STATE_WORKING'],
      ['artifact', undefined],
      ['status', 'TASK_STATE_COMPLETED'],
    ]);
    expect(span.events[2].attributes['a2a_gateway.artifact.id']).toBe('result');
    expect(span.events[2].attributes['a2a_gateway.event.size']).toBeGreaterThan('echo: hello'.length);
  });

  it("keep a long stream's changes of state and its last event, and count the rest", async () => {
    const received = await collect((await client('chatty')).stream('go'));
    const span = await traces.span(ofTask(received[0].taskId, 'SendStreamingMessage'));
    expect(received).toHaveLength(CHUNKS + 3);
    expect(eventsOf(span)).toEqual([
      ['task', 'TASK_STATE_SUBMITTED'],
      ...Array(16).fill(['artifact', undefined]),
      ['status', 'TASK_STATE_WORKING'],
      ['status', 'TASK_STATE_COMPLETED'],
    ]);
    expect(span.attributes).toMatchObject({
      'a2a_gateway.stream.events': CHUNKS + 3,
      'a2a_gateway.stream.events_omitted': CHUNKS - 16,
    });
  });

  it('link later calls on a task to the span that started it', async () => {
    const echo = await client('v1');
    const { taskId } = await echo.send('ask');
    await echo.get(taskId);
    await collect(echo.stream('the answer', { taskId }));
    const { traceId, spanId, attributes } = await traces.span(ofTask(taskId, 'SendMessage'));
    expect(attributes['a2a.task.state']).toBe('TASK_STATE_INPUT_REQUIRED');
    for (const name of ['GetTask', 'SendStreamingMessage']) {
      const later = await traces.span(ofTask(taskId, name));
      expect(later.links).toEqual([{ traceId, spanId }]);
      expect(later.traceId).not.toBe(traceId);
    }
  });

  it('are marked by a failed task and by an error inside HTTP 200', async () => {
    const echo = await client('v1');
    const { taskId } = await echo.send('fail');
    await expect(echo.cancel(taskId)).rejects.toThrow(/not cancelable/i);
    const marks = async (name) => {
      const { failed, attributes } = await traces.span(ofTask(taskId, name));
      return [failed, attributes['http.response.status_code'], attributes['error.type']];
    };
    expect(await marks('SendMessage')).toEqual([true, 200, 'TASK_FAILED']);
    expect(await marks('CancelTask')).toEqual([true, 200, 'TASK_NOT_CANCELABLE']);
  });

  it.each([
    ['v1', '1.0', 'jsonrpc'],
    ['v1', '1.0', 'rest'],
    ['v03', '0.3', 'jsonrpc'],
    ['v03', '0.3', 'rest'],
  ])('name the same error alike, and describe the agent: %s in %s over %s', async (name, version, binding) => {
    const id = `missing-${version}-${binding}`;
    await expect((await sdkClient(gw.agentUrl(name), { version, binding })).get(id)).rejects.toThrow();
    expect((await traces.span(ofTask(id, 'GetTask'))).attributes).toMatchObject({
      'error.type': 'TASK_NOT_FOUND',
      'gen_ai.agent.description': 'Repeats what it is told.',
      'gen_ai.agent.version': (await (await fetch(`${agents[name].url}/.well-known/agent-card.json`)).json()).version,
    });
  });

  it('show a caller that left as no error', async () => {
    const connection = new AbortController();
    const { value } = await (await client('v1')).stream('hold', { signal: connection.signal }).next();
    connection.abort();
    const { failed, attributes } = await traces.span(ofTask(value.taskId, 'SendStreamingMessage'));
    expect([failed, attributes['a2a_gateway.stream.end']]).toEqual([false, 'client_closed']);
  });

  it('hold no message text or credential, and nor does the log', async () => {
    const keyed = await client('keyed', as('alice'));
    const { taskId } = await keyed.send(SECRET);
    const [streamed] = await collect(keyed.stream(SECRET));
    await traces.span(ofTask(taskId, 'SendMessage'));
    await traces.span(ofTask(streamed.taskId, 'SendStreamingMessage'));
    for (const secret of [SECRET, keyOf('alice')])
      expect(JSON.stringify([traces.spans, gw.logs])).not.toContain(secret);
  });

  it('hold truncated text for an agent with recordContent', async () => {
    const recorded = await client('recorded');
    const { taskId } = await recorded.send('x'.repeat(50_000));
    const { attributes } = await traces.span(ofTask(taskId, 'SendMessage'));
    expect(attributes['a2a_gateway.request.content']).toMatch(/^x{100,1024}…?$/);
    expect(attributes['a2a_gateway.reply.content']).toMatch(/^echo: x{100,1018}…?$/);

    const [streamed] = await collect(recorded.stream('aloud'));
    const { events } = await traces.span(ofTask(streamed.taskId, 'SendStreamingMessage'));
    expect(events[2].attributes['a2a_gateway.reply.content']).toBe('echo: aloud');
  });

  it("put a relayed notification and its delivery in the task's trace", async () => {
    const { taskId } = await (await client('relayed')).send('notify', { push: { url: webhook.url } });
    const { traceId } = await traces.span(ofTask(taskId, 'SendMessage'));
    expect(await traces.span(ofTask(taskId, 'push.receive'))).toMatchObject({ kind: 'server', traceId });
    const delivery = await traces.span(ofTask(taskId, 'push.deliver'));
    expect(delivery).toMatchObject({ kind: 'client', traceId, failed: false });
    expect(webhook.requests[0].headers.traceparent).toContain(traceId);
  });
});

describe.concurrent('a line of the access log', () => {
  async function lineAndSpan(response) {
    const span = await traces.span(ofRequest(requestIdOf(response)));
    const lines = gw.logs.filter(({ msg, requestId }) => msg === 'call' && requestId === requestIdOf(response));
    expect(lines).toHaveLength(1);
    return [lines[0], span];
  }

  it('names the trace, the task and the caller', async () => {
    const response = await rpc(gw.agentUrl('keyed'), 'SendMessage', saying('hello'), as('alice'));
    const { task } = (await response.json()).result;
    const [line, span] = await lineAndSpan(response);
    expect(line).toMatchObject({ agent: 'keyed', method: 'SendMessage', outcome: 'ok', state: 'completed' });
    expect(line).toMatchObject({ traceId: span.traceId, taskId: task.id, contextId: task.contextId, caller: 'alice' });
    expect(span.attributes['a2a_gateway.caller']).toBe('alice');
  });

  it.each([
    ['CREDENTIAL_MISSING', {}, { status: 401, outcome: 'unauthenticated' }],
    ['TASK_NOT_FOUND', as('alice'), { status: 200, outcome: 'not_found', caller: 'alice', taskId: 'unheard-of' }],
  ])('gives the reason %s, as the span does', async (reason, options, fields) => {
    const [line, span] = await lineAndSpan(await rpc(gw.agentUrl('keyed'), 'GetTask', { id: 'unheard-of' }, options));
    expect(line).toMatchObject({ reason, traceId: span.traceId, ...fields });
    expect([span.failed, span.attributes['error.type']]).toEqual([true, reason]);
  });
});
