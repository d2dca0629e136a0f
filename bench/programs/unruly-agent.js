// For the fairness scenario: an agent that misbehaves as a call's X-Behave header asks, and else completes a task.
import { randomUUID } from 'node:crypto';
import { listen } from '../../examples/servers.js';
import { takeOrders } from './orders.js';

const MiB = 2 ** 20;
let isFailing = false;

const cache = new Map();
/** Large bodies are made once, so that this agent stays quick for its other callers. */
const made = (name, make) => cache.get(name) ?? cache.set(name, Buffer.from(make())).get(name);
const textOf = (bytes) => made(bytes, () => `{"text":"${'x'.repeat(bytes)}"}`);

const card = (url) => ({
  name: 'Unruly',
  description: 'Misbehaves on request.',
  version: '1.0.0',
  supportedInterfaces: [{ url: `${url}/`, protocolBinding: 'JSONRPC', protocolVersion: '1.0' }],
  capabilities: { streaming: true, pushNotifications: true },
  defaultInputModes: ['text/plain'],
  defaultOutputModes: ['text/plain'],
  skills: [],
});

const taskIn = (state, id, more) => ({ id, contextId: `of-${id}`, status: { state: `TASK_STATE_${state}` }, ...more });
const ARTIFACT = { artifactId: 'a', parts: ['PART'] };

/** Writes a JSON-RPC result, with `part` in the place of "PART". */
function write(response, id, result, part, [before, after] = ['', '']) {
  const [start, end] = JSON.stringify({ jsonrpc: '2.0', id, result }).split('"PART"');
  response.write(before + start);
  if (end !== undefined) response.write(part);
  response.write((end ?? '') + after);
}

function answer(response, id, result, part) {
  write(response.writeHead(200, { 'content-type': 'application/json' }), id, result, part);
  response.end();
}

function openStream(response) {
  const task = taskIn('WORKING', randomUUID());
  write(response.writeHead(200, { 'content-type': 'text/event-stream' }), 1, { task }, '', ['data: ', '\n\n']);
  return { artifactUpdate: { taskId: task.id, contextId: task.contextId, artifact: ARTIFACT, append: true } };
}

function flood(response, text) {
  const bytes = Buffer.from(text.repeat(65_536 / text.length));
  const more = () => response.write(bytes) && setImmediate(more);
  response.on('drain', more);
  more();
}

const completed = (response, part) =>
  answer(response, 1, { task: taskIn('COMPLETED', randomUUID(), { artifacts: [ARTIFACT] }) }, part);

const BEHAVIOURS = {
  hang() {},
  complete: (response) => completed(response, textOf(1)),
  'reply with pairs': (response) =>
    completed(
      response,
      made('pairs', () => `{"data":{"a":[${'[12.5,48.1],'.repeat(5 * MiB)}0]}}`),
    ),
  'large event': (response) => write(response, 1, openStream(response), textOf(8 * MiB), ['data: ', '\n\n']),
  tokens(response) {
    const event = JSON.stringify({ jsonrpc: '2.0', id: 1, result: openStream(response) });
    flood(response, `data: ${event.replace('"PART"', '{"text":"a"}')}\n\n`);
  },
  comments(response) {
    openStream(response);
    flood(response, ':\n');
  },
  // GetTask tells these apart by the start of the id.
  'stay silent': (response) => answer(response, 1, { task: taskIn('WORKING', `silent-${randomUUID()}`) }),
  'end large': (response) => answer(response, 1, { task: taskIn('WORKING', `large-${randomUUID()}`) }),
  'be listed': (response) => answer(response, 1, { task: taskIn('COMPLETED', `listed-${randomUUID()}`) }),
  async notify(response, body) {
    const { url, token = '' } = JSON.parse(Buffer.concat(body)).params.configuration.taskPushNotificationConfig;
    const task = taskIn('WORKING', randomUUID());
    answer(response, 1, { task });
    const artifact = { artifactId: 'a', parts: [{ text: 'a' }] };
    const notification = JSON.stringify({ artifactUpdate: { taskId: task.id, contextId: task.contextId, artifact } });
    const headers = { 'content-type': 'application/json', 'x-a2a-notification-token': token };
    const post = () => fetch(url, { method: 'POST', headers, body: notification }).then((reply) => reply.text());
    try {
      for (;;) await post();
    } catch {
      // The gateway has stopped.
    }
  },
};

function behave(request, response, chunks) {
  if (isFailing) return response.writeHead(503).end();
  const behaviour = BEHAVIOURS[request.headers['x-behave']];
  if (behaviour && !/"method":"GetTask"/.test(chunks[0].toString('latin1', 0, 100))) return behaviour(response, chunks);
  const body = Buffer.concat(chunks);
  const { id, method, params } = JSON.parse(body);
  if (method !== 'GetTask') {
    const metadata = { messageId: params.message.messageId, receivedBytes: body.length };
    return answer(response, id, { task: taskIn('COMPLETED', randomUUID(), { metadata }) });
  }
  if (params.id.startsWith('silent-')) return answer(response, id, taskIn('WORKING', params.id));
  const part = textOf(params.id.startsWith('large-') ? 30 * MiB : 1.5 * MiB);
  answer(response, id, taskIn('COMPLETED', params.id, { artifacts: [ARTIFACT] }), part);
}

function serve(request, response) {
  if (request.url === '/webhook') return request.resume().on('end', () => response.end());
  if (request.method === 'GET') return response.end(JSON.stringify(card(`http://${request.headers.host}`)));
  const chunks = [];
  request.on('data', (chunk) => chunks.push(chunk)).on('end', () => behave(request, response, chunks));
}

takeOrders({
  start: async () => (await listen(serve)).url,
  fail() {
    isFailing = true;
  },
});
