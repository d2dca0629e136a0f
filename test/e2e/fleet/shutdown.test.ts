import { once } from 'node:events';
import { connect } from 'node:net';
import { describe, expect, test, vi } from 'vitest';
import { API_KEY_SECURITY, DIALECTS, scriptedAgent, sdkAgent, sdkClient } from '../../support/agents.js';
import {
  answerTo,
  as,
  consumersNamed,
  gist,
  saying,
  sharedStore,
  startStream,
  tally,
  taskIn,
  times,
} from '../../support/fleet.js';
import { gateway, gatewayProcess } from '../../support/gateway.js';
import { collect, rpc, sseEvents } from '../../support/http.js';
import { collector } from '../../support/otlp.js';
import { hasRedis, startRedis } from '../../support/redis.js';

const configFor = (agent, settings) => ({
  consumers: consumersNamed('ann'),
  agents: { a: { url: agent.url, security: API_KEY_SECURITY } },
  ...settings,
});
const adminStatus = async (gw, path) => (await fetch(gw.adminUrl + path)).status;
const send = (gw) => answerTo(gw.agentUrl('a'), 'SendMessage', saying('hi'), as('ann'));
const stream = (gw) => rpc(gw.agentUrl('a'), 'SendStreamingMessage', saying('hi'), as('ann'));
const stopsAccepting = (gw) =>
  expect
    .poll(() =>
      fetch(gw.agentUrl('a')).then(
        () => false,
        () => true,
      ),
    )
    .toBe(true);

test('during shutdownDelay the gateway is alive, not ready, and still takes calls, until a Ctrl-C', async () => {
  const agent = await scriptedAgent(({ result }) => result({ task: taskIn('COMPLETED') }));
  const gw = await gatewayProcess(configFor(agent, { shutdownDelay: '1h' }));
  gw.signal('SIGTERM');
  await expect.poll(() => adminStatus(gw, '/readyz')).toBe(503);
  expect(await adminStatus(gw, '/healthz')).toBe(200);
  expect((await send(gw)).verdict).toBe('ok');
  await expect.poll(() => gw.signal('SIGINT'), { interval: 100 }).toBe(false);
  expect(await gw.process.exited).toBe(130);
});

test('calls in flight finish, spans, log and store are flushed, and it exits 0 without waiting out drainTimeout', async () => {
  const held = [];
  const agent = await scriptedAgent((call) =>
    call.json.method === 'GetTask' ? call.result(taskIn('COMPLETED', call.json.params.id)) : held.push(call),
  );
  const traces = await collector();
  const config = configFor(agent, { shutdownDelay: '100ms', drainTimeout: '1h', tracing: { endpoint: traces.url } });
  const gw = await gatewayProcess(config, { env: { OTEL_BSP_SCHEDULE_DELAY: '3600000' } });
  const unary = send(gw);
  await expect.poll(() => held.length).toBe(1);
  const streamed = stream(gw);
  await expect.poll(() => held.length).toBe(2);
  const source = startStream(held[1]);
  const events = collect(sseEvents(await streamed));

  const exited = gw.stop();
  await stopsAccepting(gw);
  expect(await adminStatus(gw, '/readyz')).toBe(503);
  held[0].result({ task: taskIn('COMPLETED') });
  source.say('late');
  source.complete();
  expect((await events).map(gist)).toEqual(['WORKING', 'late', 'COMPLETED']);
  const ids = [(await unary).result.task.id, (await events)[0].result.task.id];
  expect(await exited).toBe(0);

  expect(traces.spans.map(({ name }) => name).sort()).toEqual(['SendMessage', 'SendStreamingMessage']);
  expect(gw.logs.filter(({ msg }) => msg === 'call')).toHaveLength(2);
  await gw.restart();
  for (const id of ids) expect((await answerTo(gw.agentUrl('a'), 'GetTask', { id }, as('ann'))).verdict).toBe('ok');
});

test('at drainTimeout a stream is told to resubscribe, a waiting call gets 503, and nobody can hold up the exit', async () => {
  const sources = [];
  const agent = await scriptedAgent(
    (call) => call.json.method === 'SendStreamingMessage' && sources.push(startStream(call)),
  );
  const traces = await collector();
  const gw = await gatewayProcess(configFor(agent, { drainTimeout: '300ms', tracing: { endpoint: traces.url } }));
  const events = collect(sseEvents(await stream(gw)));
  const neverRead = await stream(gw);
  for (let i = 0; i < 20; i++) sources[1].say('x'.repeat(1_000_000));
  const unary = send(gw);
  await expect.poll(() => agent.calls().length).toBe(3);

  expect(await gw.stop()).toBe(0);
  expect((await events).map(gist)).toEqual(['WORKING', 'SHUTTING_DOWN']);
  expect((await events)[1]).toMatchObject({ id: 1, error: { message: expect.stringMatching(/subscribe/i) } });
  expect(await unary).toMatchObject({ status: 503, verdict: 'SHUTTING_DOWN' });
  // A slow gateway may not have filled the socket yet, and then has room for the last event.
  expect(await neverRead.text().catch(() => 'broken off')).toMatch(/^broken off$|SHUTTING_DOWN/);
  expect(traces.spans).toHaveLength(3);
});

test('a large reply that its caller is still reading arrives whole', async () => {
  const text = 'x'.repeat(30_000_000);
  const agent = await scriptedAgent(({ result }) => result({ task: { ...taskIn('COMPLETED'), metadata: { text } } }));
  const gw = await gateway(configFor(agent, { drainTimeout: '1h' }));
  const unread = await rpc(gw.agentUrl('a'), 'SendMessage', saying('hi'), as('ann'));
  const stopped = gw.stop();
  await stopsAccepting(gw);
  expect((await unread.json()).result.task.metadata.text.length).toBe(text.length);
  await stopped;
});

test('connections that carry no call do not hold up the exit', async () => {
  const agent = await scriptedAgent(({ result }) => result({ task: taskIn('COMPLETED') }));
  const gw = await gateway(configFor(agent, { drainTimeout: '1h', requestTimeout: '1h' }));
  const silent = connect(gw.port, '127.0.0.1').resume();
  await once(silent, 'connect');
  expect((await send(gw)).verdict).toBe('ok');
  void gw.stop();
  await expect.poll(() => silent.closed).toBe(true);
});

describe.skipIf(!hasRedis)('on Redis', () => {
  test('the official clients see a deploy as an error, and resubscribe through another gateway', async () => {
    const agents = { '1.0': await sdkAgent(), 0.3: await sdkAgent({ version: '0.3' }) };
    const config = {
      store: sharedStore(await startRedis()),
      consumers: consumersNamed('ann'),
      // The slots must be free at once, long before they would expire.
      defaults: { security: API_KEY_SECURITY, maxStreamsPerCaller: 2 },
      agents: { 'v1.0': { url: agents['1.0'].url }, 'v0.3': { url: agents['0.3'].url } },
    };
    const [leaving, staying] = await Promise.all([gatewayProcess(config), gateway(config)]);
    const clientOf = (gw, dialect) => sdkClient(gw.agentUrl(`v${dialect.version}`), { ...dialect, ...as('ann') });
    const open = [];
    for (const dialect of DIALECTS) {
      const events = (await clientOf(leaving, dialect)).stream('hold');
      open.push({ dialect, events, taskId: (await events.next()).value.taskId });
    }
    expect(await leaving.stop()).toBe(0);

    for (const { dialect, events, taskId } of open) {
      await expect(collect(events), JSON.stringify(dialect)).rejects.toThrow(/subscribe/i);
      const resumed = (await clientOf(staying, dialect)).subscribe(taskId);
      expect((await resumed.next()).value.state).toBe('working');
      agents[dialect.version].release(taskId);
      expect((await collect(resumed)).at(-1).state).toBe('completed');
    }
    await expect.poll(() => staying.metric('tasks_finished_total')).toBe(4);
  });

  test('a rolling deploy behind a balancer that follows /readyz fails no call and loses no owner', async () => {
    const agent = await scriptedAgent(({ json, result }) =>
      result(json.method === 'GetTask' ? taskIn('COMPLETED', json.params.id) : { task: taskIn('COMPLETED') }),
    );
    const config = configFor(agent, {
      store: sharedStore(await startRedis()),
      shutdownDelay: '2s',
      drainTimeout: '1h',
    });
    const gateways = await Promise.all([gatewayProcess(config), gateway(config)]);
    const isReady = async (gw) => (await adminStatus(gw, '/readyz').catch(() => 0)) === 200;
    const answers = [];
    let deploying = true;
    const load = times(4, async (worker) => {
      for (let turn = worker; deploying; turn++) {
        const gw = gateways[turn % 2];
        if (await isReady(gw)) answers.push(await send(gw).catch((error) => ({ verdict: `${error.cause}` })));
      }
    });
    await expect.poll(() => gateways[0].metric('tasks_finished_total')).toBeGreaterThan(0);
    const exitCode = await gateways[0].stop();
    await gateways[0].restart();
    deploying = false;
    await load;

    expect([exitCode, tally(answers.map(({ verdict }) => verdict))]).toEqual([0, { ok: answers.length }]);
    const sample = answers.filter((_, index) => index % 10 === 0).map(({ result }) => result.task.id);
    for (const id of sample) {
      expect((await answerTo(gateways[0].agentUrl('a'), 'GetTask', { id }, as('ann'))).verdict).toBe('ok');
    }
  });

  test('a hung Redis and a hung collector do not hold up the exit', async () => {
    const sources = [];
    const [redis, agent] = [await startRedis(), await scriptedAgent((call) => sources.push(startStream(call)))];
    const silent = await scriptedAgent(() => {});
    const gw = await gatewayProcess(
      configFor(agent, { store: sharedStore(redis, { timeout: '1s' }), tracing: { endpoint: silent.url } }),
    );
    const response = await vi.waitUntil(() => stream(gw).then((reply) => reply.ok && reply), 20_000);
    redis.freeze();
    sources[0].complete();
    await response.text();
    expect(await gw.stop()).toBe(0);
  });
});
