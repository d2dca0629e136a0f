import { randomUUID } from 'node:crypto';
import { text } from 'node:stream/consumers';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { codecFor } from '../../../src/a2a/codecs.js';
import { historyLengthOf } from '../../../src/a2a/translate/events.js';
import { Losses } from '../../../src/a2a/translate/losses.js';
import { API_KEY_SECURITY } from '../../support/agents.js';
import { sharedStore } from '../../support/fleet.js';
import { gateway } from '../../support/gateway.js';
import { grpcGateway } from '../../support/grpc.js';
import { collect, rpc, server, sseEvents } from '../../support/http.js';
import { hasRedis, startRedis } from '../../support/redis.js';
import { ANN } from '../push/setup.js';
import { caller, DIALECTS, hookServer, puppet, redacting, secret } from './setup.js';

// Text that is split over more than one call, gateway or config.

let [agent, hook] = [];
beforeAll(async () => {
  [agent, hook] = await Promise.all([puppet(), hookServer()]);
});

const guarded = () => ({ url: agent.url, guardrails: [{ url: hook.url, timeout: '30s' }] });
const message = (text) => ({ messageId: randomUUID(), role: 'ROLE_AGENT', parts: [{ text }] });
const halves = [secret().slice(0, 6), secret().slice(6)];

describe('a history that the caller cuts inside a secret', () => {
  let call = null;
  beforeAll(async () => {
    const site = await grpcGateway({
      consumers: { ann: { apiKeys: [ANN['x-api-key']] } },
      agents: {
        open: { ...guarded(), host: 'open.agents.test', security: { requirements: [] } },
        owned: { ...guarded(), security: API_KEY_SECURITY },
      },
    });
    call = caller(site);
  });

  function answerAsAsked({ method, dialect, taskId = randomUUID() }) {
    const sent = dialect.binding === 'grpc' ? agent.grpc.calls.at(-1) : agent.calls().at(-1);
    const codec = codecFor({ method, dialect });
    const isCut = sent.message
      ? historyLengthOf(codec.readRequest(codec.decodeRequest({}, sent.message, {}), {}, new Losses()))
      : /history_?length/i.test(sent.url + sent.body);
    const history = ['First. ', ...halves, ' Last.'].map(message).slice(isCut ? -2 : 0);
    const task = { id: taskId, contextId: taskId, status: { state: 'TASK_STATE_COMPLETED' }, history };
    if (method === 'ListTasks') return { taskPage: { tasks: [task], nextPageToken: '', pageSize: 1, totalSize: 1 } };
    return method === 'SendStreamingMessage' ? [{ task }] : { task };
  }

  const expectCutAfterCheck = (received) => {
    expect(received).toContain('Last.');
    expect(received).not.toMatch(/END|First/);
  };
  const params = { historyLength: 2, configuration: { historyLength: 2 } };

  test.each(DIALECTS)('shows no rest over $binding $version', async (dialect) => {
    agent.say = answerAsAsked;
    for (const method of ['GetTask', 'SendMessage', 'SendStreamingMessage', 'ListTasks']) {
      const own = method.startsWith('Send') ? { configuration: params.configuration } : { historyLength: 2 };
      if (method !== 'ListTasks' || dialect.version === '1.0') {
        expectCutAfterCheck(await call('open', dialect, method, { params: own }));
      }
    }
  });

  test("shows no rest in the ledger's list", async () => {
    agent.say = answerAsAsked;
    await call('owned', DIALECTS[0], 'SendMessage', { headers: ANN });
    expectCutAfterCheck(await call('owned', DIALECTS[0], 'ListTasks', { headers: ANN, params: { historyLength: 2 } }));
  });
});

test('a stream that was open before its agent got a guardrail ends', async () => {
  const site = await gateway({ agents: { a: { url: agent.url } } });
  const task = { id: 't', contextId: 't', status: { state: 'TASK_STATE_WORKING' } };
  agent.raw = ({ response }) => {
    agent.raw = undefined;
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    response.write(`data: ${JSON.stringify({ jsonrpc: '2.0', id: 1, result: { task } })}\n\n`);
  };
  const response = await rpc(site.agentUrl('a'), 'SubscribeToTask', { id: 't' });
  await site.reload({ agents: { a: guarded() } });
  expect(JSON.stringify((await collect(sseEvents(response))).at(-1))).toContain('GUARDRAIL_DENIED');
  expect(JSON.stringify(site.logs)).toContain('set without the relay pass the new guardrail');
});

test('notifications that were queued before their agent got a guardrail are checked as one text', async () => {
  const delivered = [];
  let isUp = false;
  const webhook = await server(async (request, response) => {
    const [body, wasUp] = [await text(request), isUp];
    if (wasUp) delivered.push(body);
    response.writeHead(wasUp ? 200 : 503).end();
  });
  const config =
    (own) =>
    ({ url }) => ({ publicUrl: url, agents: { a: { ...own, push: { mode: 'relay', allowPrivate: true } } } });
  const site = await gateway(config({ url: agent.url }));
  const ids = { taskId: 't', contextId: 't' };
  agent.say = () => ({ task: { id: 't', contextId: 't', status: { state: 'TASK_STATE_WORKING' } } });
  const configuration = { taskPushNotificationConfig: { url: webhook.url } };
  await caller(site)('a', DIALECTS[0], 'SendMessage', { params: { configuration } });
  const { url } = JSON.parse(agent.calls().at(-1).body).params.configuration.taskPushNotificationConfig;
  const notify = (event) => fetch(url, { method: 'POST', body: JSON.stringify(event) });
  const chunk = (text, append) => ({
    artifactUpdate: { ...ids, append, artifact: { artifactId: 'a', parts: [{ text }] } },
  });
  const status = (state, metadata) => ({
    statusUpdate: { ...ids, metadata, status: { state: `TASK_STATE_${state}` } },
  });

  await notify(status('WORKING', { note: 'forbidden' }));
  await notify(chunk(`${secret()} and ${halves[0]}`));
  await vi.waitUntil(() => site.metric('push_notifications_total', { result: 'retried' }), 20_000);
  hook.decide = (check) => (JSON.stringify(check).includes('forbidden') ? { action: 'deny' } : redacting(check));
  await site.reload(config(guarded()));
  await notify(chunk(halves[1], true));
  await notify(status('COMPLETED'));
  isUp = true;
  await vi.waitUntil(() => delivered.join().includes('COMPLETED'), 20_000);
  expect(delivered.join().match(/(?<="text":")[^"]+|forbidden/g)).toEqual(['[redacted] and ', '[redacted]']);
});

test.skipIf(!hasRedis)('notifications that reach two gateways of a fleet are checked as one text', async () => {
  const [redis, webhook] = await Promise.all([startRedis(), server((_request, response) => response.end())]);
  const store = sharedStore(redis);
  const config = ({ url }) => ({
    publicUrl: url,
    store,
    agents: { a: { ...guarded(), push: { mode: 'relay', allowPrivate: true } } },
  });
  const sites = [await gateway(config), await gateway(config)];
  const ids = { taskId: 't', contextId: 't' };
  agent.say = () => ({ pushConfig: { taskId: 't', id: 'c', url: 'https://webhook.invalid' } });
  await caller(sites[0])('a', DIALECTS[0], 'CreateTaskPushNotificationConfig', {
    id: 't',
    params: { url: webhook.url },
  });
  const { pathname } = new URL(JSON.parse(agent.calls().at(-1).body).params.url);
  agent.say = () => ({ task: { id: 't', contextId: 't', status: { state: 'TASK_STATE_WORKING' } } });
  const notify = (site, event) => fetch(site.url + pathname, { method: 'POST', body: JSON.stringify(event) });
  for (const [n, text] of halves.entries()) {
    const artifact = { artifactId: 'a', parts: [{ text }] };
    await notify(sites[n], { artifactUpdate: { ...ids, artifact, append: n > 0 } });
    await notify(sites[n], {
      statusUpdate: { ...ids, status: { state: 'TASK_STATE_WORKING', message: message(text) } },
    });
  }
  await notify(sites[0], { statusUpdate: { ...ids, status: { state: 'TASK_STATE_COMPLETED' } } });
  const received = () => webhook.requests.map(({ body }) => body).join();
  await vi.waitUntil(() => received().includes('COMPLETED'), 20_000);
  expect(received().match(/(?<="text":")[^"]+/g)).toEqual(['[redacted]', '[redacted]']);
});
