import { describe, expect, test } from 'vitest';
import { API_KEY_SECURITY, scriptedAgent } from '../../support/agents.js';
import {
  answerTo,
  as,
  consumersNamed,
  gist,
  saying,
  sharedStore,
  startStream,
  sumOver,
  tally,
  taskIn,
  times,
  twoGateways,
} from '../../support/fleet.js';
import { gateway } from '../../support/gateway.js';
import { collect, rpc, sseEvents } from '../../support/http.js';
import { hasRedis, startCluster, startRedis, startSentinel } from '../../support/redis.js';

/** An agent that tells anyone about any task, so only the gateway keeps strangers out. */
function trustingAgent(onHold = (_call) => {}) {
  return scriptedAgent((call) => {
    const { method, params } = call.json;
    if (params.message?.parts[0].text === 'hold') return onHold(call);
    call.result(method === 'GetTask' ? taskIn('COMPLETED', params.id) : { task: taskIn('COMPLETED') });
  });
}

const configFor = (redis, agent, timeout = '500ms') => ({
  store: sharedStore(redis, { timeout }),
  consumers: consumersNamed('ann', 'bob'),
  defaults: { limits: [{ requests: 1_000_000, window: '1h' }] },
  agents: {
    owned: { url: agent.url, security: API_KEY_SECURITY },
    open: { url: agent.url },
    public: { url: agent.url, security: { requirements: [] } },
    limited: { url: agent.url, security: { requirements: [] }, limits: [{ requests: 5, window: '1h' }] },
  },
});

/** Ann starts tasks, Bob asks for them, and someone calls a public agent, through all gateways until stopped. */
function startLoad(gateways) {
  const started = [];
  const verdicts = { ann: [], bob: [], anyone: [] };
  let running = true;

  async function call(who, index, agent, method, params) {
    // Far above store.timeout, and reached only by a call that hangs.
    const options = { ...as(who), signal: AbortSignal.timeout(15_000) };
    const answer = await answerTo(gateways[index % gateways.length].agentUrl(agent), method, params, options).catch(
      (error) => ({ verdict: error.name }),
    );
    verdicts[who].push(answer.verdict);
    return answer.result;
  }

  const workers = times(4, async (index) => {
    while (running) {
      const result = await call('ann', index, 'owned', 'SendMessage', saying('hi'));
      if (result) started.push(result.task.id);
      if (started.length > 0) await call('bob', index + 1, 'owned', 'GetTask', { id: started.at(-1) });
      await call('anyone', index, 'public', 'SendMessage', saying('hi'));
    }
  });
  return {
    started,
    /** Waits until Ann's latest calls have all had this verdict. */
    settlesOn(verdict) {
      const from = verdicts.ann.length;
      return expect
        .poll(() => tally(verdicts.ann.slice(from).slice(-20)), { timeout: 40_000 })
        .toEqual({ [verdict]: 20 });
    },
    async stop() {
      running = false;
      await workers;
      return Object.fromEntries(Object.entries(verdicts).map(([who, all]) => [who, [...new Set(all)].sort()]));
    },
  };
}

const get = async (gw, id, who) => (await answerTo(gw.agentUrl('owned'), 'GetTask', { id }, as(who))).verdict;

describe.skipIf(!hasRedis)('when Redis fails', () => {
  test('killed, frozen and restarted under load, no stranger gets in, no call hangs and no owner is lost', async () => {
    const [redis, agent] = [await startRedis(), await trustingAgent()];
    const gateways = await twoGateways(configFor(redis, agent));
    const load = startLoad(gateways);
    await load.settlesOn('ok');
    for (const [fail, recover] of [
      ['kill', 'restart'],
      ['freeze', 'thaw'],
      ['freeze', 'restart'],
    ]) {
      await redis[fail]();
      await load.settlesOn('STORE_UNAVAILABLE');
      await redis[recover]();
      await load.settlesOn('ok');
    }
    expect(await load.stop()).toEqual({
      ann: ['STORE_UNAVAILABLE', 'ok'],
      bob: ['STORE_UNAVAILABLE', 'TASK_NOT_FOUND'],
      anyone: ['ok'],
    });
    const callers = tally(agent.calls().map(({ headers }) => headers['x-a2a-gateway-caller']));
    expect(callers.bob).toBeUndefined();
    // No send that was answered 503 had been forwarded.
    expect(callers.ann).toBe(load.started.length);
    for (const id of load.started) await expect.poll(() => get(gateways[0], id, 'ann')).toBe('ok');
    expect(Object.values(await redis.keys())).not.toContain(-1);
    expect(await sumOver(gateways, 'store_errors_total', { operation: 'lost' })).toBe(0);
  }, 180_000);

  test('a Sentinel failover under load is survived', async () => {
    const [redis, agent] = [await startSentinel(), await trustingAgent()];
    const gateways = await twoGateways(configFor(redis, agent));
    const load = startLoad(gateways);
    await load.settlesOn('ok');
    const [before] = load.started;
    await expect.poll(async () => Object.keys(await redis.replica.keys()).join()).toContain(before);
    await redis.master.kill();
    await load.settlesOn('ok');
    const { bob, anyone } = await load.stop();
    expect([bob, anyone]).toEqual([['STORE_UNAVAILABLE', 'TASK_NOT_FOUND'], ['ok']]);
    for (const gw of gateways) {
      for (const id of [before, load.started.at(-1)]) {
        await expect.poll(() => times(2, (i) => get(gw, id, ['ann', 'bob'][i]))).toEqual(['ok', 'TASK_NOT_FOUND']);
      }
    }
  }, 120_000);

  test.each([
    ['kill', 'restart'],
    ['freeze', 'thaw'],
  ])('%s: replies in flight are delivered, and recorded when it returns', async (fail, recover) => {
    const held = [];
    const [redis, agent] = [await startRedis(), await trustingAgent((call) => held.push(call))];
    const config = configFor(redis, agent);
    const [one, two] = [await gateway(config), await gateway(config)];
    const unary = answerTo(one.agentUrl('owned'), 'SendMessage', saying('hold'), as('ann'));
    await expect.poll(() => held.length).toBe(1);
    const streamed = rpc(one.agentUrl('owned'), 'SendStreamingMessage', saying('hold'), as('ann'));
    await expect.poll(() => held.length).toBe(2);

    await redis[fail]();
    held[0].result({ task: taskIn('COMPLETED') });
    startStream(held[1]).complete();
    const events = await collect(sseEvents(await streamed));
    expect(events.map(gist)).toEqual(['WORKING', 'COMPLETED']);
    const ids = [(await unary).result.task.id, events[0].result.task.id];

    await redis[recover]();
    for (const id of ids) {
      await expect.poll(() => get(two, id, 'ann')).toBe('ok');
      expect(await get(two, id, 'bob')).toBe('TASK_NOT_FOUND');
    }
    await expect.poll(() => sumOver([one, two], 'tasks_finished_total')).toBe(2);
  });

  test('a gateway starts without it, serves public agents within local limits, and recovers', async () => {
    const [redis, agent] = [await startRedis(), await trustingAgent()];
    const config = configFor(redis, agent);
    await redis.kill();
    const gw = await gateway(config);
    const send = (name) => answerTo(gw.agentUrl(name), 'SendMessage', saying('hi'), as('ann'));
    expect(tally((await times(9, () => send('limited'))).map(({ status }) => status))).toEqual({ 200: 5, 429: 4 });
    expect(await send('owned')).toMatchObject({ status: 503, verdict: 'STORE_UNAVAILABLE' });
    expect((await fetch(`${gw.adminUrl}/readyz`)).status).toBe(200);
    // Only the store knows whether an agent whose card asks for nothing was protected before.
    expect(await send('open')).toMatchObject({ status: 503, verdict: 'CARD_UNAVAILABLE' });
    expect(await gw.metric('store_errors_total', { operation: 'limit' })).toBeGreaterThanOrEqual(9);

    await redis.restart();
    for (const name of ['owned', 'open']) await expect.poll(async () => (await send(name)).verdict).toBe('ok');
    expect(gw.logs.map(({ msg }) => msg)).toEqual(expect.arrayContaining(['Redis is unavailable', 'Redis is back']));
  });

  test('a full Redis stops agents with ownership, and costs no record', async () => {
    const [redis, agent] = [await startRedis(), await trustingAgent()];
    const gw = await gateway(configFor(redis, agent, '20s'));
    const send = (name) => answerTo(gw.agentUrl(name), 'SendMessage', saying('hi'), as('ann'));
    await redis.command('config', 'set', 'maxmemory', 1);
    const { id } = (await send('owned')).result.task;
    expect([(await send('owned')).verdict, (await send('open')).verdict]).toEqual(['STORE_UNAVAILABLE', 'ok']);
    await redis.command('config', 'set', 'maxmemory', 0);
    await expect.poll(() => times(2, (i) => get(gw, id, ['ann', 'bob'][i]))).toEqual(['ok', 'TASK_NOT_FOUND']);
  });

  test('a Redis that lost its data lets nobody at the old tasks, and takes new ones', async () => {
    const [redis, agent] = [await startRedis(), await trustingAgent()];
    const gw = await gateway(configFor(redis, agent, '20s'));
    const start = async () => (await answerTo(gw.agentUrl('owned'), 'SendMessage', saying('hi'), as('ann'))).result;
    const { id } = (await start()).task;
    await redis.command('flushall');
    expect([await get(gw, id, 'ann'), await get(gw, id, 'bob')]).toEqual(['TASK_NOT_FOUND', 'TASK_NOT_FOUND']);
    expect(await get(gw, (await start()).task.id, 'ann')).toBe('ok');
  });

  test('the loss of a Cluster node stops only the agents that it holds', async () => {
    const [redis, agent] = [await startCluster(), await trustingAgent()];
    // Their hash slots are 3300, 7365 and 15495: one on each node.
    const names = ['b', 'c', 'a'];
    const agents = Object.fromEntries(names.map((name) => [name, { url: agent.url, security: API_KEY_SECURITY }]));
    const gw = await gateway({ ...configFor(redis, agent), agents });
    const verdicts = () =>
      times(3, async (i) => (await answerTo(gw.agentUrl(names[i]), 'SendMessage', saying('hi'), as('ann'))).verdict);
    await expect.poll(verdicts).toEqual(['ok', 'ok', 'ok']);
    await redis.nodes[1].kill();
    await expect.poll(verdicts).toEqual(['ok', 'STORE_UNAVAILABLE', 'ok']);
    await redis.nodes[1].restart();
    await expect.poll(verdicts).toEqual(['ok', 'ok', 'ok']);
  });
});
