import { randomUUID } from 'node:crypto';
import { beforeAll, describe, expect, it, vi } from 'vitest';
import { API_KEY_SECURITY, plainCard, scriptedAgent } from '../../support/agents.js';
import { gateway } from '../../support/gateway.js';
import { collect, rpc as postRpc, sendJson, sseEvents } from '../../support/http.js';
import { ANN, notify, webhook } from '../push/setup.js';

// Where the dialects and their SDKs differ, with agents that answer as the Python SDK's do.

const legacyCard = (more) => (url) => ({
  ...plainCard(url),
  supportedInterfaces: undefined,
  url: `${url}/rpc`,
  protocolVersion: '0.3.0',
  ...more,
});
const modernCard = (more) => (url) => ({
  ...plainCard(url),
  supportedInterfaces: [{ url: `${url}/rpc`, protocolBinding: 'JSONRPC', protocolVersion: '1.0', ...more }],
});
const RELAY = { push: { mode: 'relay', allowPrivate: true } };
const AGENTS = {
  json03: [legacyCard(), { push: { allowPrivate: true }, maxResponseSize: '1MiB' }],
  proto03: [legacyCard({ preferredTransport: 'HTTP+JSON' })],
  v02: [legacyCard({ protocolVersion: '0.2.5' })],
  v01: [legacyCard({ protocolVersion: undefined, authentication: { schemes: [] } })],
  v1: [modernCard(), { extraMethods: ['vendor/ping'] }],
  tenant: [modernCard({ tenant: 'acme' })],
  barred: [modernCard({ tenant: 'acme' }), { require: 'tenant != "acme"' }],
  off: [modernCard(), { translate: false }],
  relay03: [legacyCard(), RELAY],
  relay1: [modernCard(), RELAY],
  polled: [modernCard(), { tasks: { followUp: '1s' } }],
  owned: [legacyCard(), { security: API_KEY_SECURITY }],
};

let [site, answer, seen] = [null, null, []];
beforeAll(async () => {
  const agents = {};
  for (const [name, [card, settings]] of Object.entries(AGENTS)) {
    const { url } = await scriptedAgent((call) => {
      if (name === 'polled') return answerPolled(call);
      seen.push({
        url: call.request.url,
        method: call.request.method,
        headers: call.request.headers,
        text: String(call.body),
        json: call.json,
      });
      return answer(call);
    }, card);
    agents[name] = { url, security: { requirements: [] }, tasks: { followUp: '0s' }, ...settings };
  }
  site = await gateway(({ url }) => ({ publicUrl: url, consumers: { ann: { apiKeys: [ANN['x-api-key']] } }, agents }));
});

function answerPolled({ json, result }) {
  if (json.method === 'SendMessage') return result({ task: { id: 'slow', status: { state: 'TASK_STATE_WORKING' } } });
  return result(json.method === 'GetTask' ? { id: 'slow', status: { state: 'TASK_STATE_FAILED' } } : null);
}

function answers(handler) {
  [answer, seen] = [handler, []];
}

/** Sends each event, and then ends the stream unless `staysOpen`. */
function streams(events, { staysOpen, task } = {}) {
  answers(({ json, response, result }) => {
    if (/^(tasks\/get|GetTask)$/.test(json.method)) return result(task);
    response.writeHead(200, { 'content-type': 'text/event-stream' }).flushHeaders();
    for (const event of events)
      response.write(`data: ${JSON.stringify({ id: json.id, ...(event.error ? event : { result: event }) })}\n\n`);
    if (!staysOpen) response.end();
  });
}

function post(path, body, headers) {
  const text = typeof body === 'string' ? body : JSON.stringify(body);
  return fetch(`${site.url}/agents/${path}`, {
    method: 'POST',
    headers: { 'content-type': 'application/json', ...headers },
    body: text,
  });
}
const rpc = (agent, method, params, headers) => post(`${agent}/`, { jsonrpc: '2.0', id: 7, method, params }, headers);
const call = async (...request) => (await rpc(...request)).json();
const eventsOf = async (response) => collect(sseEvents(await response));
const results = async (...request) => (await eventsOf(rpc(...request))).map(({ result, error }) => result ?? error);
const drops = (agent, what) => site.metric('translation_drops_total', { agent, what });

const message1 = (more) => ({ messageId: 'm', role: 'ROLE_USER', parts: [{ text: 'hi' }], ...more });
const message03 = (more) => ({
  kind: 'message',
  messageId: 'm',
  role: 'user',
  parts: [{ kind: 'text', text: 'hi' }],
  ...more,
});
const task03 = (more) => ({ kind: 'task', id: randomUUID(), contextId: 'c', status: { state: 'completed' }, ...more });
const task1 = (more) => ({ id: randomUUID(), contextId: 'c', status: { state: 'TASK_STATE_COMPLETED' }, ...more });
const status03 = (taskId, state, final) => ({
  kind: 'status-update',
  taskId,
  contextId: 'c',
  status: { state },
  final,
});
const status1 = (taskId, state) => ({
  statusUpdate: { taskId, contextId: 'c', status: { state: `TASK_STATE_${state}` } },
});

describe('user data', () => {
  const DATA = '{"id":12345678901234567890123,"price":1.10,"kind":"task","task_id":"é\\u0000","__proto__":{"a":[]}}';

  it('survives exactly in both directions, and so does a large request id', async () => {
    const parts = `[{"kind":"data","data":${DATA},"metadata":${DATA}}]`;
    answers(({ response }) =>
      response.end(`{"result":{"kind":"message","role":"agent","messageId":"r","parts":${parts}}}`),
    );
    const message = `{"messageId":"m","role":"ROLE_USER","parts":[{"data":${DATA}}],"metadata":${DATA}}`;
    const body = `{"jsonrpc":"2.0","id":98765432109876543210,"method":"SendMessage","params":{"message":${message}}}`;
    const reply = await (await post('json03/', body)).text();
    expect(seen[0].text).toContain(`"parts":[{"kind":"data","data":${DATA}}],"metadata":${DATA}`);
    expect(reply).toContain(`"id":98765432109876543210,`);
    expect(reply).toContain(`"parts":[{"data":${DATA},"metadata":${DATA}}]`);
  });

  it('wraps data that is no object as the SDKs do, and unwraps it', async () => {
    answers(({ json, result }) => result({ ...json.params.message, role: 'agent' }));
    const parts = [{ data: [1], metadata: { own: 1 } }, { data: null }, { data: { value: 1 } }];
    expect((await call('json03', 'SendMessage', { message: message1({ parts }) })).result.message.parts).toEqual(parts);
    expect(seen[0].json.params.message.parts[0]).toEqual({
      kind: 'data',
      data: { value: [1] },
      metadata: { own: 1, data_part_compat: true },
    });
  });

  it('carries long text and files, and mends URL-safe base64', async () => {
    answers(({ json, result }) => result({ ...json.params.message, role: 'agent' }));
    const [text, bytes] = ['é"\n'.repeat(40_000), Buffer.alloc(100_000, 0xfb)];
    const parts = [{ text }, { raw: bytes.toString('base64url'), filename: 'a.bin', mediaType: 'a/b' }];
    const { result } = await call('json03', 'SendMessage', { message: message1({ parts }) });
    expect(seen[0].json.params.message.parts[1].file).toEqual({
      bytes: bytes.toString('base64'),
      name: 'a.bin',
      mimeType: 'a/b',
    });
    expect(result.message.parts).toEqual([{ text }, { ...parts[1], raw: bytes.toString('base64') }]);
  });

  it('leaves a file that is no base64 as it is, and keeps the order of thousands of parts', async () => {
    const texts = Array.from({ length: 5000 }, (_, index) => ({ text: `${index}` }));
    answers(({ json, result }) => result(task03({ history: [json.params.message] })));
    const parts = [{ raw: 'data:text/x-log;base64,aGk' }, ...texts];
    const { result } = await call('json03', 'SendMessage', { message: message1({ parts }) });
    expect(result.task.history[0].parts).toEqual(parts);
  });

  it('passes untouched within one dialect, and for a method outside A2A', async () => {
    answers(({ response }) => response.end('{ "id":7, "result": {"task":{"id":"same","status":{},"odd":1.0}} }'));
    for (const method of ['SendMessage', 'vendor/ping']) {
      const body = `{ "jsonrpc":"2.0", "id":7, "method":"${method}", "params":{"message":{"odd":1.0}} }`;
      expect(await (await post('v1/', body)).text()).toContain('"odd":1.0}} }');
      expect(seen.at(-1).text).toBe(body);
    }
  });
});

describe('defaults', () => {
  it.each([
    [undefined, true],
    [{}, true],
    [{ returnImmediately: true }, false],
  ])('a 1.0 send with the configuration %o tells 0.3 blocking: %s', async (configuration, blocking) => {
    answers(({ response, result, json }) => (json.method ? result(task03()) : sendJson(response, { task: task1() })));
    for (const agent of ['json03', 'proto03']) await call(agent, 'SendMessage', { message: message1(), configuration });
    expect(seen.map(({ json }) => (json.params ?? json).configuration.blocking)).toEqual([blocking, blocking]);
    expect(seen.map(({ headers }) => headers['a2a-version'])).toEqual(['0.3', '0.3']);
  });

  it("a send with no blocking waits in 0.3's JSON-RPC, and returns at once in its protobuf", async () => {
    answers(({ result }) => result({ task: task1() }));
    await call('v1', 'message/send', { message: message03(), configuration: { acceptedOutputModes: [] } });
    const request = { message_id: 'm', role: 'ROLE_USER', content: [{ data: { data: { a: 1 } } }] };
    await post('v1/rest/v1/message:send', { request, configuration: { history_length: 0 } });
    expect(seen.map(({ json }) => json.params.configuration)).toEqual([{}, { returnImmediately: true }]);
    expect(seen[1].json.params.message).toEqual({ messageId: 'm', role: 'ROLE_USER', parts: [{ data: { a: 1 } }] });
    expect(seen[0].headers['a2a-version']).toBe('1.0');
  });

  it.each([0, 1])('historyLength %i holds although the agent sends all of it', async (historyLength) => {
    const history = ['first', 'last'].map((messageId) => message03({ messageId }));
    answers(({ result }) => result(task03({ id: 't', history })));
    const { result } = await call('json03', 'GetTask', { id: 't', historyLength });
    expect(result.history?.map(({ messageId }) => messageId)).toEqual(historyLength ? ['last'] : undefined);
  });

  it('gives timestamps that protobuf reads, and counts one that is no time', async () => {
    const stamps = {
      '2026-01-02T03:04:05.123456': '2026-01-02T03:04:05.123456Z',
      '2026-01-02T03:04:05+02:00': '2026-01-02T01:04:05Z',
      today: undefined,
    };
    for (const [timestamp, expected] of Object.entries(stamps)) {
      answers(({ result }) => result(task03({ id: 't', status: { state: 'canceled', timestamp } })));
      expect((await call('json03', 'GetTask', { id: 't' })).result.status).toEqual({
        state: 'TASK_STATE_CANCELED',
        timestamp: expected,
      });
    }
    expect(await drops('json03', 'timestamp')).toBe(1);
  });

  it('renames the extension header both ways, and keeps a query that is not A2A', async () => {
    answers(({ response, result }) => {
      response.setHeader('x-a2a-extensions', 'urn:a');
      result(task03({ id: 't' }));
    });
    const url = `${site.agentUrl('json03')}rest/tasks/t?historyLength=2&region=eu`;
    const { headers } = await fetch(url, { headers: { 'a2a-extensions': 'urn:a, urn:b', 'if-none-match': '"x"' } });
    expect(seen[0]).toMatchObject({ url: '/rpc?region=eu', json: { params: { id: 't', historyLength: 2 } } });
    expect(seen[0].headers).toMatchObject({ 'x-a2a-extensions': 'urn:a,urn:b', 'a2a-extensions': 'urn:a,urn:b' });
    expect([seen[0].headers['if-none-match'], headers.get('a2a-extensions')]).toEqual([undefined, 'urn:a']);
  });
});

describe('what the other side cannot express', () => {
  it.each([
    ['proto03', 'SendMessage', { message: message1({ referenceTaskIds: ['t'] }) }, -32004, /referenceTaskIds/],
    ['proto03', 'SendMessage', { message: message1({ parts: [{ data: [1] }] }) }, -32004, /only an object/],
    ['json03', 'ListTasks', {}, -32004, /ownership/],
    ['json03', 'ListTaskPushNotificationConfigs', { taskId: 't', pageToken: 'next' }, -32004, /pageToken/],
    ['json03', 'SendMessage', { message: message1({ parts: [{ video: 1 }] }) }, -32602, /one of text/],
    ['json03', 'SendMessage', { message: message1({ parts: Array(100_001).fill({ text: '' }) }) }, -32602, /too many/],
    [
      'json03',
      'CreateTaskPushNotificationConfig',
      { taskId: 't', url: 'http://127.0.0.1/a' },
      -32003,
      /push.mode: relay/,
    ],
    ['proto03', 'GetTask', { id: 'mine/../theirs' }, -32600, /more than one way/],
    ['proto03', 'GetTask', { id: 'theirs:subscribe' }, -32600, /more than one way/],
  ])('%s is never sent %s that would mean something else (%#)', async (agent, method, params, code, message) => {
    answers(({ result }) => result(null));
    expect((await call(agent, method, params)).error).toMatchObject({ code, message: expect.stringMatching(message) });
    expect(seen).toEqual([]);
  });

  it('drops and counts the rest, and writes only fields that 0.3.0 has', async () => {
    answers(({ response }) =>
      sendJson(response, { task: task1({ status: { state: 'TASK_STATE_CANCELLED' }, vendor: 1 }) }),
    );
    const parts = [
      { text: 'a', mediaType: 'text/html', metadata: { a: 1 } },
      { url: 'https://a.test/', filename: 'a' },
    ];
    const { result } = await call('proto03', 'SendMessage', { message: message1({ parts, priority: 1 }) });
    const content = [{ text: 'a' }, { file: { fileWithUri: 'https://a.test/' } }];
    expect(seen[0].json).toEqual({
      message: { messageId: 'm', role: 'ROLE_USER', content },
      configuration: { blocking: true },
    });
    expect(result.task).toEqual({ id: expect.any(String), contextId: 'c', status: { state: 'TASK_STATE_CANCELED' } });
    const counts = await Promise.all(
      ['media_type', 'part_metadata', 'filename', 'unknown_field'].map((it) => drops('proto03', it)),
    );
    expect(counts).toEqual([1, 1, 1, 2]);
  });

  it('refuses a reply that it cannot read or hold', async () => {
    for (const reply of ['<html>', JSON.stringify({ result: task03({ metadata: { big: 'x'.repeat(2 ** 20) } }) })]) {
      answers(({ response }) => response.end(reply));
      expect((await call('json03', 'GetTask', { id: 't' })).error.data[0].reason).toBe('AGENT_REPLY_UNUSABLE');
    }
  });
});

describe('errors', () => {
  it.each([
    [404, 'Task not found', -32001],
    [409, 'Task cannot be canceled', -32002],
    [501, 'Push Notification is not supported', -32003],
    [501, 'This operation is not supported', -32004],
    [422, 'Invalid parameters', -32602],
  ])("reads Python's bare %i %s as %i", async (status, message, code) => {
    answers(({ response }) => sendJson(response, { message }, status));
    const response = await rpc('proto03', 'CancelTask', { id: 't' });
    expect([response.status, (await response.json()).error]).toMatchObject([200, { code, message }]);
  });

  it('keeps the status and headers of a failure outside A2A', async () => {
    for (const status of [404, 429, 503]) {
      answers(({ response }) => response.writeHead(status, { 'retry-after': '3' }).end('<html>'));
      const response = await rpc('proto03', 'GetTask', { id: 't' });
      expect([response.status, response.headers.get('retry-after')]).toEqual([status, '3']);
      expect((await response.json()).error.code).toBe(-32000);
    }
  });

  it('writes each binding as its clients read it, with the data that the agent gave', async () => {
    answers(({ response }) => sendJson(response, { error: { code: -32002, message: 'Too late', data: { at: 1 } } }));
    const [modern, legacy] = [
      await post('json03/rest/tasks/t:cancel', {}),
      await post('json03/rest/v1/tasks/t:cancel', {}),
    ];
    const details = [{ reason: 'TASK_NOT_CANCELABLE', domain: 'a2a-protocol.org' }, { value: { at: 1 } }];
    expect(await modern.json()).toMatchObject({ error: { code: 400, status: 'FAILED_PRECONDITION', details } });
    expect(await legacy.json()).toEqual({
      code: -32002,
      message: 'Too late',
      data: { at: 1 },
      type: 'TaskNotCancelableError',
    });
    expect([modern.status, legacy.status]).toEqual([400, 409]);
  });

  it('calls a subscription to a finished task unsupported in 1.0', async () => {
    streams([{ error: { code: -32602, message: 'Task t is in terminal state: completed' } }]);
    const text = await (await post('json03/rest/tasks/t:subscribe', {})).text();
    expect(text).toContain('"reason":"UNSUPPORTED_OPERATION"');
  });
});

describe('streams', () => {
  const send1 = (agent) => results(agent, 'SendStreamingMessage', { message: message1() });
  const send03 = () => results('v1', 'message/stream', { message: message03() });

  it('open with a Task in 1.0, and end at a final event though the agent keeps the stream open', async () => {
    const id = randomUUID();
    streams([status03(id, 'working', false), { odd: true }, status03(id, 'input-required', true)], { staysOpen: true });
    const task = { id, contextId: 'c', status: { state: 'TASK_STATE_WORKING' } };
    expect(await send1('json03')).toEqual([{ task }, status1(id, 'WORKING'), status1(id, 'INPUT_REQUIRED')]);
    expect(await drops('json03', 'unknown_event')).toBe(1);
  });

  it('fetch the Task for a subscription in which the agent is silent', async () => {
    const task = task03({
      status: { state: 'working' },
      artifacts: [{ artifactId: 'a', parts: [{ kind: 'text', text: 'so far' }] }],
    });
    streams([], { staysOpen: true, task });
    const events = sseEvents(await rpc('json03', 'SubscribeToTask', { id: task.id }));
    const { result } = (await events.next()).value;
    expect(result.task).toMatchObject({ id: task.id, artifacts: [{ parts: [{ text: 'so far' }] }] });
    await events.return();
  });

  it('give a chunk once when it is also in the Task that was fetched', async () => {
    const artifact = (...texts) => ({ artifactId: 'a', parts: texts.map((text) => ({ kind: 'text', text })) });
    const task = task03({ status: { state: 'working' }, artifacts: [artifact('one', 'two', 'three')] });
    const chunk = (text) => ({ kind: 'artifact-update', taskId: task.id, artifact: artifact(text), append: true });
    streams([...['two', 'three', 'four', 'three'].map(chunk), status03(task.id, 'completed', true)], { task });
    const events = await results('json03', 'SubscribeToTask', { id: task.id });
    const parts = events.flatMap((it) => (it.task?.artifacts[0] ?? it.artifactUpdate?.artifact)?.parts ?? []);
    expect(parts.map(({ text }) => text)).toEqual(['one', 'two', 'three', 'four', 'three']);
  });

  it('count what an agent sends after the event that ends them', async () => {
    const id = randomUUID();
    streams([status1(id, 'INPUT_REQUIRED'), status1(id, 'WORKING')]);
    expect(await send03()).toEqual([status03(id, 'input-required', true)]);
    await expect.poll(() => drops('v1', 'event_after_final')).toBe(1);
  });

  it.each(['COMPLETED', 'INPUT_REQUIRED', 'AUTH_REQUIRED'])(
    'mark %s as final in 0.3 when it ends the stream',
    async (state) => {
      const id = randomUUID();
      streams([status1(id, 'WORKING'), status1(id, state)]);
      const finals = (await send03()).map(({ final }) => final);
      expect([finals[0], finals.indexOf(true)]).toEqual([false, finals.length - 1]);
    },
  );

  it('go on in 0.3 after an auth-required that the agent gets past', async () => {
    const id = randomUUID();
    streams([status1(id, 'AUTH_REQUIRED'), status1(id, 'COMPLETED')]);
    expect(await send03()).toEqual([status03(id, 'auth-required', false), status03(id, 'completed', true)]);
  });

  it("carry the agent's error, and tell of a break", async () => {
    const id = randomUUID();
    streams([status1(id, 'WORKING'), { error: { code: -32603, message: 'Oops' } }]);
    expect((await send03())[1]).toEqual({ code: -32603, message: 'Oops' });
    answers(({ response }) => {
      response.writeHead(200, { 'content-type': 'text/event-stream' });
      response.end(`data: ${JSON.stringify({ result: status1(id, 'WORKING') })}\n\ndata: {"resu`);
    });
    expect((await send03())[1].data.reason).toBe('STREAM_BROKEN');
  });

  it('are made of a single reply', async () => {
    answers(({ result }) => result(task03()));
    expect(await send1('json03')).toMatchObject([{ task: { status: { state: 'TASK_STATE_COMPLETED' } } }]);
  });
});

describe('webhooks', () => {
  it('of 1.0 get a wrapped event from a 0.3 agent', async () => {
    const [hook, task] = [await webhook(), task03({ status: { state: 'working' } })];
    answers(({ result }) => result(task));
    await call('relay03', 'SendMessage', {
      message: message1(),
      configuration: { taskPushNotificationConfig: { url: hook.url } },
    });
    const { url } = seen[0].json.params.configuration.pushNotificationConfig;
    expect(await notify(url, { ...task, status: { state: 'completed' } }, { 'content-type': 'application/json' })).toBe(
      200,
    );
    const { body, headers } = await vi.waitUntil(() => hook.taken[0], { timeout: 10_000 });
    expect([JSON.parse(body), headers['content-type']]).toEqual([
      { task: task1({ id: task.id }) },
      'application/a2a+json',
    ]);
  });

  it("of 0.3 get a whole Task in each event's own state, or what the event says if the agent gives none", async () => {
    const [hook, task] = [await webhook(), task1({ artifacts: [{ artifactId: 'a', parts: [{ text: 'all' }] }] })];
    answers(({ result, json }) => result(json.method === 'GetTask' ? task : { task: { ...task, status: {} } }));
    await call('relay1', 'message/send', {
      message: message03(),
      configuration: { pushNotificationConfig: { url: hook.url } },
    });
    const { url } = seen[0].json.params.configuration.taskPushNotificationConfig;
    expect(await notify(url, { laterUpdate: { taskId: task.id } })).toBe(200);
    expect(await drops('relay1', 'unknown_event')).toBe(1);
    await notify(url, status1(task.id, 'WORKING'));
    answers(({ response }) => sendJson(response, {}, 403));
    await notify(url, status1(task.id, 'COMPLETED'));
    await vi.waitUntil(() => hook.taken[1], { timeout: 10_000 });
    const artifacts = [{ artifactId: 'a', parts: [{ kind: 'text', text: 'all' }] }];
    const expected = [task03({ id: task.id, status: { state: 'working' }, artifacts }), task03({ id: task.id })];
    expect(hook.taken.map(({ body }) => JSON.parse(body))).toEqual(expected);
    expect(await drops('relay1', 'task_snapshot')).toBe(1);
  });
});

describe('agents', () => {
  it('with a tenant get it from a 0.3 caller, whom the rules judge by it', async () => {
    answers(({ result }) => result({ task: task1() }));
    expect((await rpc('barred', 'message/send', { message: message03() })).status).toBe(403);
    await call('tenant', 'message/send', { message: message03() });
    expect(seen.map(({ json }) => json.params.tenant)).toEqual(['acme']);
  });

  it('on 0.2 are reached as 0.3, with their extended card where 0.2 keeps it', async () => {
    answers(({ json, result, response }) =>
      json ? result(task03()) : sendJson(response, legacyCard()('http://a.test')),
    );
    expect((await call('v02', 'SendMessage', { message: message1() })).result.task.status.state).toBe(
      'TASK_STATE_COMPLETED',
    );
    expect((await call('v02', 'GetExtendedAgentCard')).result.supportedInterfaces[0].url).toBe(site.agentUrl('v02'));
    expect(seen.map(({ json, url }) => json?.method ?? url)).toEqual([
      'message/send',
      '/agent/authenticatedExtendedCard',
    ]);
  });

  it.each([
    ['v01', 'SendMessage', { message: message1() }],
    ['v1', 'tasks/send', { id: 't01', message: message03() }],
    ['off', 'message/send', { message: message03() }],
  ])('%s get %s as it came', async (agent, method, params) => {
    answers(({ response }) => sendJson(response, { error: { code: -32601, message: 'No' } }));
    await call(agent, method, params);
    expect(seen[0].json).toEqual({ jsonrpc: '2.0', id: 7, method, params });
  });

  it('are asked about a silent task in a dialect that they speak', async () => {
    await call('polled', 'message/send', { message: message03(), configuration: { blocking: false } });
    const finished = () => site.metric('tasks_finished_total', { agent: 'polled', state: 'failed' });
    await vi.waitUntil(finished, { timeout: 20_000, interval: 100 });
    expect(await finished()).toBe(1);
  });

  it("on 0.3 have a caller's tasks listed in 1.0, with the history that was asked for", async () => {
    const task = task03({ history: [message03()] });
    answers(({ result }) => result(task));
    await call('owned', 'SendMessage', { message: message1() }, ANN);
    const { result } = await call('owned', 'ListTasks', { historyLength: 0 }, ANN);
    expect(result.tasks).toEqual([task1({ id: task.id })]);
  });
});

it("merges the lists of replicas that speak another binding, with the caller's own query", async () => {
  const replicas = await Promise.all(
    ['a', 'b'].map((id) => scriptedAgent(({ result }) => result({ tasks: [task1({ id })] }), modernCard())),
  );
  const { agentUrl } = await gateway({ agents: { many: { url: replicas.map(({ url }) => url) } } });
  const page = await (await fetch(`${agentUrl('many')}rest/tasks?pageSize=5&region=eu`)).json();
  expect(page.tasks.map(({ id }) => id).sort()).toEqual(['a', 'b']);
  expect(replicas.flatMap(({ calls }) => calls().map(({ url }) => url))).toEqual(['/rpc?region=eu', '/rpc?region=eu']);
});

it('translates a notification that arrives while the gateway has no card', async () => {
  const [hook, task] = [await webhook(), task03({ status: { state: 'working' } })];
  let callback = null;
  const agent = await scriptedAgent(({ json, result }) => {
    callback ??= json.params.configuration.pushNotificationConfig.url;
    result(task);
  }, legacyCard());
  const own = await gateway(({ url }) => ({ publicUrl: url, agents: { a: { url: agent.url, ...RELAY } } }));
  const params = { message: message1(), configuration: { taskPushNotificationConfig: { url: hook.url } } };
  await postRpc(own.agentUrl('a'), 'SendMessage', params);
  await own.restart(({ url }) => ({ publicUrl: url, agents: { a: { url: hook.url, ...RELAY } } }));
  expect(await notify(callback, { ...task, status: { state: 'completed' } })).toBe(200);
  await own.restart(({ url }) => ({ publicUrl: url, agents: { a: { url: agent.url, ...RELAY } } }));
  const { body } = await vi.waitUntil(() => hook.taken.find((it) => it.taskId === task.id), { timeout: 20_000 });
  expect(JSON.parse(body)).toEqual({ task: task1({ id: task.id }) });
});
