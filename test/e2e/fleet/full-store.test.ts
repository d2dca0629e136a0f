import { execFileSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { API_KEY_SECURITY, scriptedAgent } from '../../support/agents.js';
import { answerTo, as, consumersNamed, saying, tally, taskIn, times } from '../../support/fleet.js';
import { gateway, gatewayProcess } from '../../support/gateway.js';
import { program } from '../../support/programs.js';
import { hasRedis, startRedis } from '../../support/redis.js';

const KIB = 1024;

/** Every send has a relayed webhook of about 3.5 KB, so that a few hundred fill the store. */
async function site(store, { start = gateway, tasks } = {}) {
  const { url } = await scriptedAgent(({ json, result }) =>
    result(json.method === 'GetTask' ? taskIn('COMPLETED', json.params.id) : { task: taskIn('COMPLETED') }),
  );
  const agent = { url, push: { mode: 'relay', allowPrivate: true, giveUpAfter: '1s' } };
  const gw = await start(({ url: publicUrl, folder }) => ({
    publicUrl,
    store: store.redis ? store : { path: join(folder, 'store'), ...store },
    consumers: consumersNamed('ann', 'bob'),
    agents: {
      brief: { ...agent, tasks, security: API_KEY_SECURITY },
      owned: { ...agent, security: API_KEY_SECURITY },
      open: { ...agent, security: { requirements: [] } },
    },
  }));
  const configuration = { taskPushNotificationConfig: { url, token: 'x'.repeat(3_500) } };
  const call = (name, method, params, who) => answerTo(gw.agentUrl(name), method, params, who && as(who));
  const send = (name, who) => call(name, 'SendMessage', { ...saying('hi'), configuration }, who);
  async function sendUntilRefused(name, who) {
    for (let round = 0; round < 200; round++) {
      if ((await times(8, () => send(name, who))).some(({ verdict }) => verdict === 'STORE_UNAVAILABLE')) return;
    }
    throw new Error('the store never filled');
  }
  const heldBack = (action) => gw.logs.filter((line) => line.resource === 'records' && line.action === action);
  return { gw, call, send, sendUntilRefused, heldBack };
}

/** The size of Redis's data moves in steps of over 100 KiB, which must fit in the tenth of `maxSize` that is kept free. */
async function redisWithRoom(limit) {
  const redis = await startRedis({ config: ['latency-tracking no'] });
  const used = Number(/used_memory:(\d+)/.exec(await redis.command('info', 'memory'))[1]);
  if (limit === 'maxmemory') await redis.command('config', 'set', 'maxmemory', used + 1_500 * KIB);
  return { ...redis.store, timeout: '20s', ...(limit === 'maxSize' && { maxSize: '3600KiB' }) };
}

describe.each([
  ['the embedded store at store.maxSize', async () => ({ maxSize: '1200KiB' })],
  ...(hasRedis ? ['maxSize', 'maxmemory'].map((limit) => [`Redis at ${limit}`, () => redisWithRoom(limit)]) : []),
])('%s', (_, storeOf) => {
  test("gives up anonymous callers' finished tasks, and then refuses only its heaviest caller", async () => {
    const store = await storeOf();
    const rounds = store.redis && store.maxSize ? 120 : 40;
    const { gw, call, send, sendUntilRefused, heldBack } = await site(store);
    const { id } = (await send('owned', 'ann')).result.task;
    const verdicts = [];
    for (let round = 0; round < rounds; round++)
      verdicts.push(...(await times(8, async () => (await send('open')).verdict)));
    expect(tally(verdicts)).toEqual({ ok: 8 * rounds });
    expect(heldBack('evicted')[0]).toMatchObject({ agent: 'open', caller: 'anonymous callers' });

    await sendUntilRefused('owned', 'ann');
    expect(new Set(heldBack('refused').map(({ agent, caller }) => `${caller} at ${agent}`))).toEqual(
      new Set(['ann at owned']),
    );
    expect(await gw.metric('shortages_total', { consumer: 'ann', resource: 'records' })).toBeGreaterThan(0);
    const others = [send('owned', 'bob'), send('open'), call('owned', 'GetTask', { id }, 'ann')];
    expect((await Promise.all(others)).map(({ verdict }) => verdict)).toEqual(['ok', 'ok', 'ok']);
    expect(await gw.metric('store_used_bytes')).toBeLessThan(await gw.metric('store_limit_bytes'));
    // Replies count towards `maxmemory`, and at this size one can have a write refused, which is then tried again.
    expect(await gw.metric('store_errors_total', store.maxSize ? {} : { operation: 'lost' })).toBe(0);
  });
});

test.skipIf(!hasRedis)('a Redis that is out of memory serves reads, deletes on time, and so recovers', async () => {
  const redis = await startRedis();
  const tasks = { retention: '2s', contextRetention: '2s' };
  const { gw, call, send } = await site({ ...redis.store, timeout: '20s' }, { tasks });
  const kept = (await send('owned', 'ann')).result.task;
  const { id, contextId } = (await send('brief', 'ann')).result.task;
  await redis.command('config', 'set', 'maxmemory', 1);
  const stored = (name) => redis.command('get', `a2a-gateway:tasks:{brief}:r:${name}`);
  expect((await call('owned', 'GetTask', { id: kept.id }, 'ann')).verdict).toBe('ok');
  await expect.poll(() => stored(`t:${id}`)).toBeNull();
  // All that is left of the context is its owner record, which has no due time.
  await expect.poll(async () => JSON.parse(await stored(`c:${contextId}`))[2]).toBeNull();
  await expect.poll(async () => (await send('owned', 'bob')).verdict).toBe('STORE_UNAVAILABLE');
  await redis.command('config', 'set', 'maxmemory', 0);
  await expect.poll(async () => (await send('owned', 'bob')).verdict).toBe('ok');
  expect(await gw.metric('store_data_losses_total')).toBe(0);
});

test.skipIf(!program('prlimit'))('a file that cannot grow serves reads, and makes room in itself', async () => {
  const { gw, call, send } = await site({}, { start: gatewayProcess });
  const { id } = (await send('owned', 'ann')).result.task;
  for (let round = 0; round < 25; round++) await times(8, () => send('open'));
  const { size } = statSync(join(gw.folder, 'store', 'data.mdb'));
  execFileSync('prlimit', [`--pid=${gw.process.child.pid}`, `--fsize=${size}:`]);
  const hasLogged = (text) => gw.logs.some(({ msg }) => msg.includes(text));
  while (!hasLogged('cannot be written')) await times(8, () => send('open'));
  expect((await call('owned', 'GetTask', { id }, 'ann')).verdict).toBe('ok');
  await expect.poll(() => hasLogged('can be written again')).toBe(true);
  await expect.poll(async () => (await send('owned', 'bob')).verdict).toBe('ok');
});
