import { randomUUID } from 'node:crypto';
import { scriptedAgent } from '../../support/agents.js';
import { freePort } from '../../support/http.js';

// Every operation that names a task or a context, as each binding and version spells it on the wire.

export const HOOK = `http://127.0.0.1:${await freePort()}/hook`;

const rpc = (method, params) => ['POST', '', { jsonrpc: '2.0', id: 7, method, params }];
const message = (fields) => ({ message: { messageId: randomUUID(), ...fields } });
const v01 = (text) => ({ role: 'user', parts: [{ type: 'text', text }] });
const v03 = (text, ids) => message({ kind: 'message', role: 'user', parts: [{ kind: 'text', text }], ...ids });
const v03Rest = (text, ids) => ({
  ...message({ role: 'ROLE_USER', content: [{ text }], ...ids }),
  configuration: { blocking: true },
});
const v1 = (text, ids) => message({ role: 'ROLE_USER', parts: [{ text }], ...ids });

function sends(send, stream) {
  const naming = (how, verb) => ({
    [`${verb} to the task`]: ({ id }) => how('more', { taskId: id }),
    [`${verb} in its context`]: ({ contextId }) => how('more', { contextId }),
    [`${verb} with a reference`]: ({ id }) => how('more', { referenceTaskIds: [id] }),
  });
  return { send, operations: { ...naming(send, 'send'), ...naming(stream, 'stream') } };
}

function dialect(version, binding, { send, operations }, others) {
  const [method, path] = version === '1.0' ? ['ListTasks', 'rest/tasks'] : ['tasks/list', 'rest/v1/tasks'];
  const list = binding === 'rest' ? ['GET', path] : rpc(method, {});
  return { version, binding, start: send, list, operations: { ...operations, ...others } };
}

function legacyRpc(version) {
  const [send, stream] = ['send', 'stream'].map((verb) => (text, ids) => rpc(`message/${verb}`, v03(text, ids)));
  const config = (verb, params) => rpc(`tasks/pushNotificationConfig/${verb}`, params);
  return dialect(version, 'jsonrpc', sends(send, stream), {
    get: ({ id }) => rpc('tasks/get', { id }),
    cancel: ({ id }) => rpc('tasks/cancel', { id }),
    subscribe: ({ id }) => rpc('tasks/resubscribe', { id }),
    'set a push config': ({ id }) => config('set', { taskId: id, pushNotificationConfig: { id: 'c', url: HOOK } }),
    'get a push config': ({ id }) => config('get', { id, pushNotificationConfigId: 'c' }),
    'list push configs': ({ id }) => config('list', { id }),
    'delete a push config': ({ id }) => config('delete', { id, pushNotificationConfigId: 'c' }),
  });
}

function rest(version, base, body, config) {
  const [send, stream] = ['send', 'stream'].map((verb) => (text, ids) => [
    'POST',
    `${base}/message:${verb}`,
    body(text, ids),
  ]);
  const on =
    (method, tail, json) =>
    ({ id }) => [method, `${base}/tasks/${id}${tail}`, json?.(id)];
  return dialect(version, 'rest', sends(send, stream), {
    get: on('GET', ''),
    cancel: on('POST', ':cancel'),
    subscribe: on('POST', ':subscribe'),
    ...(version === '1.0' && { 'subscribe by GET': on('GET', ':subscribe') }),
    'set a push config': on('POST', '/pushNotificationConfigs', config),
    'get a push config': on('GET', '/pushNotificationConfigs/c'),
    'list push configs': on('GET', '/pushNotificationConfigs'),
    'delete a push config': on('DELETE', '/pushNotificationConfigs/c'),
  });
}

const first =
  (method) =>
  (text, { taskId = randomUUID(), contextId = randomUUID() } = {}) =>
    rpc(method, { id: taskId, sessionId: contextId, message: v01(text) });
// 0.1 has no references.
const firstSends = Object.entries(sends(first('tasks/send'), first('tasks/sendSubscribe')).operations).filter(
  ([name]) => !name.includes('reference'),
);

export const WIRE = {
  '0.1 JSON-RPC': dialect(
    '0.1',
    'jsonrpc',
    { send: first('tasks/send'), operations: Object.fromEntries(firstSends) },
    {
      get: ({ id }) => rpc('tasks/get', { id }),
      cancel: ({ id }) => rpc('tasks/cancel', { id }),
      subscribe: ({ id }) => rpc('tasks/resubscribe', { id }),
      'set a push config': ({ id }) => rpc('tasks/pushNotification/set', { id, pushNotificationConfig: { url: HOOK } }),
      'get a push config': ({ id }) => rpc('tasks/pushNotification/get', { id }),
    },
  ),
  '0.2 JSON-RPC': legacyRpc('0.2'),
  '0.3 JSON-RPC': legacyRpc('0.3'),
  '0.3 HTTP+JSON': rest('0.3', 'rest/v1', v03Rest, (id) => ({
    parent: `tasks/${id}`,
    configId: 'c',
    config: { name: `tasks/${id}/pushNotificationConfigs/c`, pushNotificationConfig: { id: 'c', url: HOOK } },
  })),
  '1.0 JSON-RPC': dialect(
    '1.0',
    'jsonrpc',
    sends(...['SendMessage', 'SendStreamingMessage'].map((method) => (text, ids) => rpc(method, v1(text, ids)))),
    {
      get: ({ id }) => rpc('GetTask', { id }),
      cancel: ({ id }) => rpc('CancelTask', { id }),
      subscribe: ({ id }) => rpc('SubscribeToTask', { id }),
      'set a push config': ({ id }) => rpc('CreateTaskPushNotificationConfig', { taskId: id, id: 'c', url: HOOK }),
      'get a push config': ({ id }) => rpc('GetTaskPushNotificationConfig', { taskId: id, id: 'c' }),
      'list push configs': ({ id }) => rpc('ListTaskPushNotificationConfigs', { taskId: id }),
      'delete a push config': ({ id }) => rpc('DeleteTaskPushNotificationConfig', { taskId: id, id: 'c' }),
    },
  ),
  '1.0 HTTP+JSON': rest('1.0', 'rest', v1, (taskId) => ({ taskId, id: 'c', url: HOOK })),
};

/** Sends one of the above. Of a stream, `text` is the first event. */
export async function exchange(url, { version }, [method, path, json], headers = {}) {
  const reply = await fetch(url + path, {
    method,
    headers: { 'a2a-version': version, ...(json && { 'content-type': 'application/json' }), ...headers },
    body: json && JSON.stringify(json),
  });
  let text = '';
  for await (const chunk of reply.body?.pipeThrough(new TextDecoderStream()) ?? []) {
    text += chunk;
    if (/^data: .*\n\n/m.test(text)) break;
  }
  const { date: _date, 'x-request-id': _id, ...constant } = Object.fromEntries(reply.headers);
  const parsed = text && JSON.parse(/^data: (.*)/m.exec(text)?.[1] ?? text);
  const result = parsed.result ?? parsed;
  const { id, contextId, sessionId } = result.task ?? result;
  const ok = reply.ok && !parsed.error;
  return { status: reply.status, headers: constant, text, ok, result, task: { id, contextId: contextId ?? sessionId } };
}

/** No official SDK speaks 0.1. This agent takes any task id for its own. `holdsSends` makes a send await a cancel. */
export function firstVersionAgent({ holdsSends = false } = {}) {
  let release = null;
  return scriptedAgent(
    async ({ json: { id: rpcId, method, params }, response, result }) => {
      if (method === 'tasks/cancel') release?.();
      if (holdsSends && method === 'tasks/send') await new Promise((resolve) => (release = resolve));
      const { id, sessionId, pushNotificationConfig = { url: HOOK } } = params;
      if (method.includes('pushNotification')) return result({ id, pushNotificationConfig });
      const status = { state: method === 'tasks/cancel' ? 'canceled' : 'input-required' };
      if (!/subscribe/i.test(method)) return result({ id, sessionId, status });
      const event = JSON.stringify({ jsonrpc: '2.0', id: rpcId, result: { id, status, final: true } });
      response.writeHead(200, { 'content-type': 'text/event-stream' }).end(`data: ${event}\n\n`);
    },
    (url) => ({
      name: 'First',
      url,
      version: '1',
      capabilities: { streaming: true, pushNotifications: true },
      authentication: { schemes: ['ApiKey'], credentials: '{"in":"header","name":"X-API-Key"}' },
      skills: [],
    }),
  );
}
