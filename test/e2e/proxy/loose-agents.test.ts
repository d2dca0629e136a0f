import { randomUUID } from 'node:crypto';
import { beforeAll, describe, expect, it } from 'vitest';
import { collect, rpc, sendJson, sseEvents } from '../../support/http.js';
import { event, HELLO, KEY, OWNED, openStream, proxied, send, task, update } from './setup.js';

const BOB = { 'x-api-key': 'the-key-of-bob-0123' };
const LEGACY = { message: { kind: 'message', messageId: 'm', role: 'user', parts: [{ kind: 'text', text: 'hi' }] } };
let site = null;
let answer = null;

beforeAll(async () => {
  const consumers = { app: { apiKeys: [KEY['x-api-key']] }, bob: { apiKeys: [BOB['x-api-key']] } };
  site = await proxied((call) => answer(call), { ...OWNED, heartbeat: '20ms' }, { consumers });
});

const call = (method, params, headers) => rpc(site.url, method, params, { headers: { ...KEY, ...headers } });
const post = (body, headers = KEY) =>
  send(site.url, { body, headers: { 'content-type': 'application/json', ...headers } });
const recorded = (id) => site.gw.admin(`/api/tasks/a/${id}`);
const envelope = (result, indent) => JSON.stringify({ jsonrpc: '2.0', id: 1, result }, null, indent);

async function startTask(state = 'TASK_STATE_WORKING') {
  const id = randomUUID();
  answer = ({ result }) => result({ task: task(state, id) });
  await call('SendMessage', HELLO);
  return id;
}

/** Reads a response's text a piece at a time. */
function reading(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let text = '';
  return async (length = Number.POSITIVE_INFINITY) => {
    while (text.length < length) {
      const { value, done } = await reader.read();
      if (done) break;
      text = (text + value).replaceAll(': ping\n', '');
    }
    return text;
  };
}

describe('a stream', () => {
  const afterRecord = (result) => `${envelope(result)}\x1e`;
  const line = (result) => `${envelope(result)}\n`;

  it.each([
    ['text/plain; charset=UTF-8', 'records that end in 0x1E', afterRecord],
    ['text/plain', 'indented records', (result) => `${envelope(result, 2)}\x1e`],
    ['text/event-stream', 'records that end in 0x1E', afterRecord],
    ['application/x-ndjson', 'lines', line],
    ['application/json', 'lines', (result) => `${envelope(result)}\r\n`],
    ['application/json-seq', 'records that start with 0x1E', (result) => `\x1e${line(result)}`],
    ['application/json', 'SSE', event],
    [undefined, 'SSE', event],
  ])('labelled %s, of %s, is relayed as it comes and observed', async (type, _, frame) => {
    const id = randomUUID();
    const first = frame({ ...task('working', id), kind: 'task', metadata: { text: '}\n"\\' } });
    const last = frame({ kind: 'status-update', taskId: id, status: { state: 'completed' }, final: true });
    let agent = null;
    answer = ({ response }) => {
      agent = response.writeHead(200, type && { 'content-type': type });
      agent.write(first.slice(0, 3));
      setImmediate(() => agent.write(first.slice(3)));
    };
    const completed = () => site.gw.metric('streams_ended_total', { reason: 'completed' });
    const before = await completed();
    const response = await call('message/stream', LEGACY, { 'a2a-version': '0.3' });
    const read = reading(response);
    expect(await read(first.length)).toBe(first);
    expect(response.headers.get('content-type')).toBe(type ?? null);
    expect(await recorded(id)).toMatchObject({ owner: 'app', state: 'working' });
    agent.end(last);
    expect(await read()).toBe(first + last);
    expect(await recorded(id)).toMatchObject({ state: 'completed' });
    await expect.poll(completed).toBe(before + 1);
  });

  it('of records is translated for a client of another version', async () => {
    const id = randomUUID();
    answer = ({ response }) => {
      response.writeHead(200, { 'content-type': 'text/plain' });
      response.write(afterRecord({ ...task('working', id), kind: 'task' }));
      response.end(afterRecord({ kind: 'status-update', taskId: id, status: { state: 'completed' }, final: true }));
    };
    const card = (url) => ({
      name: 'Old',
      url: `${url}/rpc`,
      protocolVersion: '0.3.0',
      capabilities: { streaming: true },
    });
    const old = await proxied((sent) => answer(sent), OWNED, { card });
    const events = await collect(sseEvents(await rpc(old.url, 'SendStreamingMessage', HELLO, { headers: KEY })));
    expect(events.map(({ result }) => (result.task ?? result.statusUpdate).status.state)).toEqual([
      'TASK_STATE_WORKING',
      'TASK_STATE_COMPLETED',
    ]);
  });

  it('of records gets no heartbeat, and ends in an error record when it breaks', async () => {
    const [first, quiet] = [afterRecord(task('working', randomUUID())), []];
    answer = ({ response }) =>
      quiet.push(response.writeHead(200, { 'content-type': 'text/plain' })) && response.write(first);
    const records = await call('message/stream', LEGACY, { 'a2a-version': '0.3' });
    // Three pings on a later stream show that this one's time has come too.
    answer = ({ response }) => openStream(response).flushHeaders();
    const pings = (await call('SendStreamingMessage', HELLO)).body.getReader();
    for (let count = 0; count < 3; count++) await pings.read();
    await pings.cancel();
    quiet[0].destroy();
    const [sent, error, rest] = (await records.text()).split('\x1e');
    expect([`${sent}\x1e`, rest]).toEqual([first, '']);
    expect(JSON.parse(error)).toMatchObject({ id: 1, error: { data: { reason: 'STREAM_BROKEN' } } });
  });

  it('that is refused with one JSON error and a line feed stays one reply', async () => {
    const text = '{"jsonrpc":"2.0","id":1,"error":{"code":-32004,"message":"no"}}\n';
    answer = ({ response }) => response.writeHead(200, { 'content-type': 'application/json' }).end(text);
    const response = await call('SendStreamingMessage', HELLO);
    expect([await response.text(), response.headers.get('content-length')]).toEqual([text, String(text.length)]);
  });

  it.each([
    ['message/stream', LEGACY, /\n\n(: ping\n)*data: .*STREAM_BROKEN.*\n\n$/],
    ['SendStreamingMessage', HELLO, /event: error\ndata: .*STREAM_BROKEN.*\n\n$/],
  ])('of %s that breaks ends with an error as its version writes one', async (method, params, ending) => {
    answer = ({ response }) => openStream(response).end(`${event(task('working', randomUUID()))}data: {"cut`);
    expect(await (await call(method, params)).text()).toMatch(ending);
  });
});

describe('a loose reply', () => {
  it.each([
    [(id) => ({ id, status: 'completed' }), 'completed'],
    [(id) => ({ kind: 'task', id, status: 'completed' }), 'completed'],
    [(id) => ({ task: { id, status: 'FAILED' } }), 'failed'],
    [(id) => ({ task_id: id, status: 'success' }), 'completed'],
    [(id) => ({ id, state: 'input-required' }), 'input_required'],
  ])('%s is passed, and its task is owned and %s', async (shape, state) => {
    const id = randomUUID();
    answer = ({ result }) => result(shape(id));
    expect((await (await call('SendMessage', HELLO)).json()).result).toEqual(shape(id));
    expect(await recorded(id)).toMatchObject({ owner: 'app', state });
  });

  it.each([[{ answer: 42 }], ['done'], [null], [{ status: { state: 'completed' } }], [{ status: 'ok' }]])(
    '%j, which names no task, is passed and leaves nothing open',
    async (value) => {
      const started = await site.gw.metric('tasks_started_total');
      const { tasks: before } = await site.gw.admin('/api/tasks?limit=100');
      answer = ({ result }) => result(value);
      expect(await (await call('SendMessage', HELLO)).json()).toEqual({ jsonrpc: '2.0', id: 1, result: value });
      expect(await site.gw.metric('tasks_started_total')).toBe(started);
      expect((await site.gw.admin('/api/tasks?limit=100')).tasks).toHaveLength(before.length);
    },
  );

  it('that cannot be read, and so may name a task, is not passed', async () => {
    const keys = Object.fromEntries(Array.from({ length: 1001 }, (_, nth) => [`k${nth}`, 0]));
    answer = ({ result }) => result({ ...task('working', randomUUID()), ...keys });
    expect((await call('SendMessage', HELLO)).status).toBe(502);
  });
});

describe('a loose request', () => {
  it.each(['', '"id":null,'])('with the id %j is checked like any call, and forwarded', async (rpcId) => {
    const id = await startTask();
    const body = `{"jsonrpc":"2.0",${rpcId}"method":"GetTask","params":{"id":"${id}"}}`;
    answer = ({ result }) => result(task('TASK_STATE_WORKING', id));
    const calls = site.agent.calls().length;
    expect(JSON.parse((await post(body, BOB)).text)).toMatchObject({ id: null, error: { code: -32001 } });
    expect(site.agent.calls()).toHaveLength(calls);
    expect(JSON.parse((await post(body)).text).result.id).toBe(id);
  });

  it('with no id may be answered with no body', async () => {
    answer = ({ response }) => response.writeHead(204).end();
    expect((await post(JSON.stringify({ jsonrpc: '2.0', method: 'SendMessage', params: HELLO }))).status).toBe(204);
  });

  it.each([
    ['a byte order mark', (text) => `\ufeff${text}`],
    [
      'two spellings of a key in its inputs',
      (text) => text.replace('"message"', '"inputs":{"orderNo":1,"order_no":2},$&'),
    ],
  ])('with %s is checked, and forwarded as it is', async (_, change) => {
    const taskId = await startTask('TASK_STATE_INPUT_REQUIRED');
    const params = { message: { ...HELLO.message, taskId } };
    const body = change(JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'SendMessage', params }));
    const seen = [];
    answer = (sent) => seen.push(sent.body.toString()) && sent.result({ task: task('TASK_STATE_COMPLETED', taskId) });
    expect((await post(body, BOB)).reason).toBe('TASK_NOT_FOUND');
    expect((await post(body)).text).toContain('TASK_STATE_COMPLETED');
    expect(seen).toEqual([body]);
  });
});

describe('a later version', () => {
  const V11 = { 'a2a-version': '1.1' };

  it('cannot list tasks if it is a major one', async () => {
    const listed = await (await call('ListTasks', {}, { 'a2a-version': '2.0' })).json();
    expect(listed.error).toMatchObject({ code: -32009, data: [{ domain: 'a2a-protocol.org' }] });
    const rest = await send(`${site.url}rest/tasks?A2A-Version=2.0`, { method: 'GET', headers: KEY });
    expect([rest.status, rest.reason]).toEqual([400, 'VERSION_NOT_SUPPORTED']);
    expect((await (await call('ListTasks', {}, { ...BOB, ...V11 })).json()).result.tasks).toEqual([]);
  });

  it("has 1.1's generations and an unknown event relayed in a stream that is still observed", async () => {
    const id = randomUUID();
    const text = [
      { task: { ...task('TASK_STATE_WORKING', id), generation: '1' } },
      { messageUpdate: { taskId: id, generation: '2', delta: { text: 'x' } } },
      { statusUpdate: { ...update('TASK_STATE_COMPLETED', id).statusUpdate, generation: '3' } },
    ].map((result) => event(result));
    text.push(event({ messageUpdate: { taskId: id } }, ''));
    let version = null;
    answer = ({ request, response }) => {
      version = request.headers['a2a-version'];
      openStream(response).end(text.join(''));
    };
    expect(await reading(await call('SendStreamingMessage', HELLO, V11))()).toBe(text.join(''));
    expect([version, (await recorded(id)).state]).toEqual(['1.1', 'completed']);
  });

  it.each([
    ['JSON-RPC', (id) => call('GetTask', { id, currentGeneration: 3 }, V11), (it) => it.json.params.currentGeneration],
    [
      'HTTP+JSON',
      (id) => fetch(`${site.url}rest/tasks/${id}?currentGeneration=3`, { headers: { ...KEY, ...V11 } }),
      (it) => Number(new URL(it.request.url, site.url).searchParams.get('currentGeneration')),
    ],
  ])('can long-poll over %s', async (_, poll, generationOf) => {
    const id = await startTask();
    const held = new Promise((resolve) => {
      answer = resolve;
    });
    const polling = poll(id);
    const asked = await held;
    expect(generationOf(asked)).toBe(3);
    const done = { ...task('TASK_STATE_COMPLETED', id), generation: 4 };
    if (asked.json) asked.result(done);
    else sendJson(asked.response, done);
    expect(await (await polling).text()).toContain(JSON.stringify(done));
    expect((await recorded(id)).state).toBe('completed');
  });

  it("passes a generation mismatch, as the caller's mistake, and leaves the task as it was", async () => {
    const taskId = await startTask('TASK_STATE_INPUT_REQUIRED');
    const failures = () => site.gw.metric('requests_total', { outcome: 'caller_error' });
    const before = await failures();
    const error = { code: -32010, message: 'generation mismatch' };
    answer = ({ json, response }) =>
      sendJson(response, { jsonrpc: '2.0', id: 1, error: { ...error, data: json.params.configuration } });
    const params = { message: { ...HELLO.message, taskId }, configuration: { ifGenerationMatch: 2 } };
    expect((await (await call('SendMessage', params, V11)).json()).error).toEqual({
      ...error,
      data: params.configuration,
    });
    expect((await recorded(taskId)).state).toBe('input_required');
    await expect.poll(failures).toBe(before + 1);
  });
});
