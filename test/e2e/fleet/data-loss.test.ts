import { describe, expect, test } from 'vitest';
import { API_KEY_SECURITY, scriptedAgent } from '../../support/agents.js';
import { answerTo, as, consumersNamed, saying, startStream, taskIn } from '../../support/fleet.js';
import { gateway } from '../../support/gateway.js';
import { rpc, sseEvents } from '../../support/http.js';
import { hasRedis, startCluster, startRedis } from '../../support/redis.js';

async function site(redis) {
  const { url } = await scriptedAgent(({ json, response, result }) =>
    json.method === 'SendStreamingMessage' ? startStream({ json, response }) : result({ task: taskIn('WORKING') }),
  );
  const gw = await gateway({
    store: { ...redis.store, timeout: '20s' },
    consumers: consumersNamed('ann', 'bob'),
    agents: { a: { url, security: API_KEY_SECURITY } },
  });
  await expect.poll(() => gw.metric('store_used_bytes')).toBeGreaterThan(0);
  const losses = () => gw.logs.filter(({ msg }) => msg === 'Redis has lost data').map(({ cause }) => cause);
  return { gw, losses, send: (who, ids) => answerTo(gw.agentUrl('a'), 'SendMessage', saying('hi', ids), as(who)) };
}

describe.skipIf(!hasRedis)('a loss of data on Redis', () => {
  test.each([
    ['one server', startRedis],
    ['a Cluster', startCluster],
  ])('by a flush of %s is noticed, and an open stream keeps its owner and its count', async (_, start) => {
    const redis = await start();
    const { gw, losses, send } = await site(redis);
    const response = await rpc(gw.agentUrl('a'), 'SendStreamingMessage', saying('hi'), as('ann'));
    const { contextId } = (await sseEvents(response).next()).value.result.task;
    const node = (redis.nodes ?? [redis]).at(-1);
    expect(Object.keys(await node.keys())).toContain(`a2a-gateway:tasks:{a}:r:c:${contextId}`);
    await node.command('flushall');

    await expect.poll(losses).toEqual(['flush']);
    await expect.poll(async () => Object.keys(await node.keys())).toContain(`a2a-gateway:tasks:{a}:r:c:${contextId}`);
    const counts = ['tasks_open', 'tasks_started_total', 'store_data_losses_total'].map((name) => gw.metric(name));
    expect(await Promise.all(counts)).toEqual([1, 1, 1]);
    expect((await send('bob', { contextId })).verdict).toBe('TASK_NOT_FOUND');
  });

  test('by eviction is noticed, and the gauges count the records that are left', async () => {
    const redis = await startRedis();
    const { gw, losses, send } = await site(redis);
    const [lost] = await Promise.all([1, 2, 3].map(async () => (await send('ann')).result.task.id));
    // Redis evicts the keys that expire soonest: these two, and then the padding.
    for (const key of [`r:t:${lost}`, 'i:state:working'])
      await redis.command('expire', `a2a-gateway:tasks:{a}:${key}`, 600);
    await redis.command('set', 'padding', 'x'.repeat(2_000_000), 'ex', 700);
    await redis.command('config', 'set', 'maxmemory-policy', 'volatile-ttl', 'maxmemory-samples', 64);
    const used = Number(/used_memory:(\d+)/.exec(await redis.command('info', 'memory'))[1]);
    await redis.command('config', 'set', 'maxmemory', used - 1_000_000);

    await expect.poll(losses).toEqual(['eviction']);
    await expect.poll(() => gw.metric('tasks_open')).toBe(2);
    expect(await gw.metric('store_data_losses_total', { cause: 'eviction' })).toBeGreaterThan(0);
  });
});
