import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { gatewayProcess } from './gateway.js';
import { rpc } from './http.js';

export const OPERATIONS_PAGE = readFileSync(new URL('../../docs/operations.md', import.meta.url), 'utf8');
export const STORAGE_PAGE = readFileSync(new URL('../../docs/storage.md', import.meta.url), 'utf8');

export const keyOf = (name) => `${name}-key-for-the-fleet-tests`;

/** The `consumers` section for callers whose keys are `keyOf(name)`. */
export const consumersNamed = (...names) => Object.fromEntries(names.map((name) => [name, { apiKeys: [keyOf(name)] }]));

/** Options for `rpc` and `sdkClient`. */
export const as = (name) => ({ headers: { 'x-api-key': keyOf(name) } });

/** The params of a 1.0 send. */
export const saying = (text, ids = {}) => ({
  message: { messageId: randomUUID(), role: 'ROLE_USER', parts: [{ text }], ...ids },
});

/** A `store` with keys of its own. The timeout is long, so that a busy test machine is no outage. */
export const sharedStore = (redis, settings = {}) => ({
  ...redis.store,
  prefix: `${randomUUID()}:`,
  timeout: '20s',
  ...settings,
});

export const twoGateways = (config) => Promise.all([gatewayProcess(config), gatewayProcess(config)]);

/** A JSON-RPC call and its whole answer. `verdict` is `ok`, else the gateway's reason, else the agent's error code. */
export async function answerTo(...call: Parameters<typeof rpc>) {
  const response = await rpc(...call);
  const { result, error } = await response.json();
  return { status: response.status, headers: response.headers, result, verdict: error ? reasonOf(error) : 'ok' };
}

const reasonOf = (error) => JSON.stringify(error.data ?? '').match(/"reason":"(\w+)"/)?.[1] ?? error.code;

/** How often each value occurs. */
export function tally(values) {
  const counts = {};
  for (const value of values) counts[value] = (counts[value] ?? 0) + 1;
  return counts;
}

export const times = (count, make) => Promise.all(Array.from({ length: count }, (_, index) => make(index)));

export async function sumOver(gateways, name, labels?) {
  const values = await Promise.all(gateways.map((gateway) => gateway.metric(name, labels)));
  return values.reduce((sum, value) => sum + value);
}

/** A 1.0 task, for scripted agents. */
export const taskIn = (state, id = randomUUID()) => ({
  id,
  contextId: `context-of-${id}`,
  status: { state: `TASK_STATE_${state}` },
});

/** Starts a scripted agent's stream with a fresh working task. */
export function startStream({ response, json }) {
  const task = taskIn('WORKING');
  const ids = { taskId: task.id, contextId: task.contextId };
  const send = (result) => response.write(`data: ${JSON.stringify({ jsonrpc: '2.0', id: json.id, result })}\n\n`);
  response.writeHead(200, { 'content-type': 'text/event-stream' });
  send({ task });
  return {
    response,
    /** False when the socket is full. */
    say: (text) => send({ artifactUpdate: { ...ids, artifact: { artifactId: 'a', parts: [{ text }] } } }),
    complete() {
      send({ statusUpdate: { ...ids, status: { state: 'TASK_STATE_COMPLETED' } } });
      response.end();
    },
  };
}

/** An event in a word: an artifact's text, a state, or an error's reason. */
export function gist({ result, error }) {
  if (error) return reasonOf(error);
  return result.artifactUpdate?.artifact.parts[0].text ?? (result.task ?? result.statusUpdate).status.state.slice(11);
}
