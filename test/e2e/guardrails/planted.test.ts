import { randomUUID } from 'node:crypto';
import { beforeAll, beforeEach, describe, expect, test, vi } from 'vitest';
import { writeJson } from '../../../src/a2a/json/raw/write.js';
import { Losses } from '../../../src/a2a/translate/losses.js';
import { writeResult } from '../../../src/a2a/translate/write-operations.js';
import { API_KEY_SECURITY } from '../../support/agents.js';
import { grpcGateway } from '../../support/grpc.js';
import { server } from '../../support/http.js';
import { ANN } from '../push/setup.js';
import { caller, DIALECTS, foundIn, hookServer, puppet, secret } from './setup.js';

let [site, agent, hook, webhook, call] = [];

beforeAll(async () => {
  [agent, hook, webhook] = await Promise.all([puppet(), hookServer(), server((_request, response) => response.end())]);
  const [open, owned] = [{ requirements: [] }, API_KEY_SECURITY].map((security) => ({ security }));
  const guardrails = [{ url: hook.url, timeout: '30s' }];
  const agents = {
    plain: open,
    guarded: { ...open, guardrails },
    'own-plain': owned,
    'own-guarded': { ...owned, guardrails },
  };
  site = await grpcGateway(({ url }) => ({
    publicUrl: url,
    consumers: { ann: { apiKeys: [ANN['x-api-key']] } },
    defaults: { push: { mode: 'relay', allowPrivate: true }, tasks: { followUp: '0s' } },
    agents: Object.fromEntries(
      Object.entries(agents).map(([name, own]) => [name, { url: agent.url, host: `${name}.agents.test`, ...own }]),
    ),
  }));
  call = caller(site);
});

beforeEach(() => {
  Object.assign(agent, { raw: undefined, headers: {} });
});

// Each takes `at`, which gives what is planted in a place.
const parts = (at, of) => [
  { text: `see ${at(`${of}Text`)}`, metadata: { note: at(`${of}PartMetadata`) } },
  { data: { [at(`${of}DataKey`)]: [{ deep: at(`${of}Data`) }] } },
  { url: `https://files.invalid/${at(`${of}Url`)}`, filename: at(`${of}Filename`), mediaType: `x/${at(`${of}Type`)}` },
  { raw: btoa(at(`${of}File`)) },
];
const metadata = (at, of) => ({ [at(`${of}MetadataKey`)]: at(`${of}Metadata`) });
const message = (at, of) => ({
  messageId: randomUUID(),
  role: 'ROLE_AGENT',
  parts: parts(at, of),
  metadata: metadata(at, of),
  extensions: [at(`${of}Extension`)],
});
const artifact = (at) => ({
  artifactId: 'a',
  name: at('artifactName'),
  description: at('artifactDescription'),
  parts: parts(at, 'artifact'),
  metadata: metadata(at, 'artifact'),
  extensions: [at('artifactExtension')],
});
const status = (at, state) => ({ state: `TASK_STATE_${state}`, message: message(at, 'status') });
const task = (at, id, state = 'COMPLETED') => ({
  id,
  contextId: id,
  status: status(at, state),
  artifacts: [artifact(at)],
  history: [message(at, 'history')],
  metadata: metadata(at, 'task'),
});
const events = (at, taskId) => [
  { task: task(at, taskId, 'WORKING') },
  { artifactUpdate: { taskId, contextId: taskId, artifact: artifact(at), metadata: metadata(at, 'chunk') } },
  {
    statusUpdate: {
      taskId,
      contextId: taskId,
      status: status(at, 'COMPLETED'),
      metadata: metadata(at, 'update'),
      final: true,
    },
  },
];
const error = (at) => {
  const info = { '@type': 'type.googleapis.com/google.rpc.ErrorInfo', reason: 'INTERNAL_ERROR', domain: 'x' };
  return {
    error: { code: -32603, message: at('errorText'), data: [{ ...info, metadata: { note: at('errorData') } }] },
  };
};

const WAYS = [
  ['the task of a send', 'SendMessage', (at, id) => ({ task: task(at, id) })],
  ['the message of a send', 'SendMessage', (at) => ({ message: message(at, 'message') })],
  ['a stream', 'SendStreamingMessage', events],
  ['a subscription', 'SubscribeToTask', events],
  ['GetTask', 'GetTask', (at, id) => ({ task: task(at, id) })],
  ['a cancel', 'CancelTask', (at, id) => ({ task: task(at, id, 'CANCELED') })],
  ['an error', 'SendMessage', error],
  ['an error in a stream', 'SendStreamingMessage', (at, id) => [{ task: task(at, id, 'WORKING') }, error(at)]],
  ['the extended card', 'GetExtendedAgentCard', (at) => ({ card: { ...agent.card, description: at('card') } })],
];
const LIST = [
  "the agent's list",
  'ListTasks',
  (at, id) => ({ taskPage: { tasks: [task(at, id)], nextPageToken: '', pageSize: 1, totalSize: 1 } }),
];

/** The places that `plant` uses, less those that 0.3's protobuf has no field for. */
function placesOf(plant, { version, binding }) {
  const lacks = version === '0.3' && binding !== 'jsonrpc' ? /PartMetadata|Filename/ : /^$/;
  const used = new Set();
  plant((place) => used.add(place) && '', 'id');
  return [...used].filter((place) => !lacks.test(place)).sort();
}

describe.each(DIALECTS)('$binding $version', (dialect) => {
  test.each(dialect.version === '1.0' ? [...WAYS, LIST] : WAYS)(
    'no secret leaves in %s',
    async (_way, method, plant) => {
      agent.headers = { 'x-note': secret('header'), 'a2a-extensions': secret('extensionHeader') };
      agent.say = ({ taskId = randomUUID() }) => plant(secret, taskId);
      const planted = [...placesOf(plant, dialect), 'header', 'extensionHeader'].sort();
      expect(foundIn(await call('plain', dialect, method))).toEqual(planted);

      const received = await call('guarded', dialect, method);
      expect(foundIn(received)).toEqual([]);
      expect(received).toContain('[redacted]');
      expect(received).not.toContain('GUARDRAIL_DENIED');
    },
  );

  const bare = (id) => ({ id, contextId: id, status: { state: 'TASK_STATE_COMPLETED' } });
  const withMessage = (own) => ({ message: { messageId: 'm', role: 'ROLE_AGENT', parts: [{ text: 'hi' }], ...own } });
  const config = (own) => ({ pushConfig: { taskId: 't', id: 'c', url: 'https://webhook.invalid', ...own } });
  test.each([
    ['a task id', 'SendMessage', (it) => ({ task: { ...bare(randomUUID()), id: it } })],
    ['a context id', 'SendStreamingMessage', (it) => [{ task: { ...bare(randomUUID()), contextId: it } }]],
    ['a message id', 'SendMessage', (it) => withMessage({ messageId: it })],
    [
      'an artifact id',
      'GetTask',
      (it) => ({ task: { ...bare('t'), artifacts: [{ artifactId: it, parts: [{ text: 'a' }] }] } }),
    ],
    ["a push config's URL", 'GetTaskPushNotificationConfig', (it) => config({ url: `https://webhook.invalid/${it}` })],
    ["a push config's token", 'GetTaskPushNotificationConfig', (it) => config({ token: it })],
  ])('a secret in %s, which a hook cannot change, denies the reply', async (_place, method, plant) => {
    agent.say = () => plant(secret());
    expect(foundIn(await call('plain', dialect, method, { id: 't' }))).toEqual(['x']);
    const received = await call('guarded', dialect, method, { id: 't' });
    expect(foundIn(received)).toEqual([]);
    expect(received).toContain('GUARDRAIL_DENIED');
  });

  test('no secret reaches a webhook', async () => {
    const notified = async (name) => {
      const id = randomUUID();
      agent.say = () => ({ pushConfig: { taskId: id, id: 'c', url: 'https://webhook.invalid' } });
      await call(name, dialect, 'CreateTaskPushNotificationConfig', { id, params: { url: `${webhook.url}/${id}` } });
      const sent = dialect.binding === 'grpc' ? agent.grpc.calls.at(-1).message.toString() : agent.calls().at(-1).body;
      const [callback] = /http:[\w/.:]+\/push\/[\w-]{43}/.exec(sent);
      for (const event of events(secret, id)) {
        const own = { method: 'SendStreamingMessage', dialect: { binding: 'jsonrpc', version: dialect.version } };
        const body = writeJson(writeResult(event, own, new Losses()));
        const headers = { 'content-type': `application/json; a=${secret('type')}`, 'a2a-extensions': secret('header') };
        expect((await fetch(callback, { method: 'POST', headers, body })).status).toBe(200);
      }
      const received = () => webhook.requests.filter(({ url, closed }) => url === `/${id}` && closed);
      await vi.waitUntil(() => /completed/i.test(received().at(-1)?.body), { timeout: 20_000, interval: 10 });
      return JSON.stringify(received());
    };
    const planted = placesOf(events, { version: '1.0' }).filter((place) => !place.endsWith('File'));
    expect(foundIn(await notified('plain'))).toEqual([...planted, 'header', 'type'].sort());
    const received = await notified('guarded');
    expect(foundIn(received)).toEqual([]);
    expect(received).not.toContain(btoa(secret('statusFile')));
    expect(received).toContain('[redacted]');
  });

  test.each(['SendMessage', 'SendStreamingMessage'])('no secret reaches the agent in %s', async (method) => {
    const done = { message: { messageId: 'm', role: 'ROLE_AGENT', parts: [{ text: 'done' }] } };
    agent.say = () => (method === 'SendMessage' ? done : [done]);
    const plant = (at) => ({
      message: { ...message(at, 'sent'), role: 'ROLE_USER' },
      metadata: metadata(at, 'request'),
    });
    const arrives = async (name) => {
      expect(await call(name, dialect, method, { params: plant(secret) })).toContain('done');
      const sent = dialect.binding === 'grpc' ? agent.grpc.calls.at(-1).message.toString() : agent.calls().at(-1).body;
      return foundIn(sent.replace(btoa(secret('sentFile')), secret('sentFile')));
    };
    expect(await arrives('plain')).toEqual(placesOf(plant, dialect));
    expect(await arrives('guarded')).toEqual([]);
  });
});

test.each(DIALECTS.slice(0, 3))("no secret leaves in the ledger's list over $binding", async (dialect) => {
  agent.say = ({ taskId = randomUUID() }) => ({ task: task(secret, taskId) });
  const list = async (name) => {
    await call(name, dialect, 'SendMessage', { headers: ANN });
    return call(name, dialect, 'ListTasks', { headers: ANN });
  };
  expect(foundIn(await list('own-plain'))).toEqual(placesOf(task, dialect));
  const received = await list('own-guarded');
  expect(foundIn(received)).toEqual([]);
  expect(received).toContain('[redacted]');
});

describe('what is no part of A2A', () => {
  const [JSON_TYPE, SSE] = ['application/json', 'text/event-stream'];
  const rpc = (result) => `{"jsonrpc":"2.0","id":1,"result":${result}}`;
  const done = (more = '') => rpc(`{"task":{"id":"t","status":{"state":"TASK_STATE_COMPLETED"}${more}}}`);
  const noted = (it) => done(`,"metadata":{"note":"${it}"}`);
  test.each([
    ['an unknown field', 200, JSON_TYPE, (it) => done(`,"vendor":"${it}"`), 'unknown_field'],
    ['a field beside the result', 200, JSON_TYPE, (it) => done().replace('{', `{"vendor":"${it}",`)],
    ['the JSON-RPC id', 200, JSON_TYPE, (it) => done().replace('"id":1', `"id":"${it}"`)],
    ['a repeated key', 200, JSON_TYPE, (it) => done(`,"metadata":{"a":{"k":"${it}","\\u006b":1}}`), 'unknown_field'],
    ['a timestamp', 200, JSON_TYPE, (it) => done().replace('"state"', `"timestamp":"${it}","state"`), 'timestamp'],
    ['a state', 200, JSON_TYPE, (it) => done().replace('TASK_STATE_COMPLETED', it), 'unknown_field'],
    ['an HTML error', 500, 'text/html', (it) => `<h1>${it}</h1>`, 'error_body'],
    ['an HTML page', 200, 'text/html', (it) => `<h1>${it}</h1>`],
    ["another API's error", 422, JSON_TYPE, (it) => `{"detail":"${it}","trace":"${it}"}`],
    ['an SSE comment', 200, SSE, (it) => `: ${it}\n\ndata: ${done()}\n\n`, 'sse_field'],
    ['an SSE id and name', 200, SSE, (it) => `id: ${it}\nevent: ${it}\ndata: ${done()}\n\n`, 'sse_field'],
    ['an unknown event', 200, SSE, (it) => `data: ${rpc(`{"news":"${it}"}`)}\n\ndata: ${done()}\n\n`, 'unknown_event'],
    ['an event that is no JSON', 200, SSE, (it) => `data: ${it}\n\ndata: ${done()}\n\n`, 'unknown_event'],
    ['JSON lines', 200, 'application/x-ndjson', (it) => `${noted(it)}\n`],
    ['JSON records', 200, 'application/json-seq', (it) => `\x1e${noted(it)}\n`],
    ['a stream with no label', 200, 'text/plain', (it) => `data: ${noted(it)}\n\n`],
  ])('no secret leaves in %s', async (_place, status, type, body, drop) => {
    agent.raw = ({ response }) => response.writeHead(status, { 'content-type': type }).end(body(secret()));
    const method = type === JSON_TYPE || type === 'text/html' ? 'SendMessage' : 'SendStreamingMessage';
    const dropped = () => site.metric('guardrail_drops_total', { what: drop });
    const before = await dropped();
    expect(foundIn(await call('plain', DIALECTS[0], method))).toEqual(['x']);
    const received = await call('guarded', DIALECTS[0], method);
    expect(foundIn(received)).toEqual([]);
    if (status === 200 && type !== 'text/html') expect(received).toContain('"task"');
    if (drop) expect(await dropped()).toBe(before + 1);
  });

  test.each(['GetTask', 'SubscribeToTask'])('a gRPC trailer of %s is dropped and counted', async (method) => {
    const before = await site.metric('guardrail_drops_total', { what: 'trailer' });
    agent.headers = { 'x-note': secret() };
    const reply = { task: { id: 't', status: { state: 'TASK_STATE_COMPLETED' } } };
    agent.say = () => (method === 'GetTask' ? reply : [{ task: { id: 't', status: { state: 'TASK_STATE_WORKING' } } }]);
    expect(foundIn(await call('guarded', DIALECTS[2], method, { id: 't' }))).toEqual([]);
    expect(await site.metric('guardrail_drops_total', { what: 'trailer' })).toBe(before + 1);
  });

  test('gRPC details that a hook could not read are dropped', async () => {
    const data = [{ '@type': 'type.googleapis.com/google.rpc.DebugInfo', base64: btoa(secret()) }];
    agent.say = () => ({ error: { code: -32603, message: 'broken', data } });
    expect(foundIn(await call('plain', DIALECTS[2], 'GetTask'))).toEqual(['x']);
    const received = await call('guarded', DIALECTS[2], 'GetTask');
    expect([foundIn(received), received.includes('broken')]).toEqual([[], true]);
  });
});
