import { randomUUID } from 'node:crypto';
import fc from 'fast-check';
import { beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { MemoryLimitStore } from '../../src/stores/embedded/limit-store.js';
import { RedisLimitStore } from '../../src/stores/redis/limit-store.js';
import { connectTo, hasRedis, startCluster, startRedis } from '../support/redis.js';

const HOUR = 3_600_000;
const rate = (name, max, windowMs = HOUR) => ({ key: `{agent}:${name}`, max, windowMs });
const slots = (max, name = 'streams') => ({ key: `{agent}:${name}`, max });
const refusal = async (verdict) => (await verdict).refusedBy;

async function gatewayOn(store, leaseMs?: number) {
  const redis = await connectTo(store);
  const storeError = vi.fn();
  const limits = new RedisLimitStore(redis, { storeError }, leaseMs);
  onTestFinished(() => limits.close());
  return { limits, redis, storeError };
}

/** `open` gives the stores of two gateways that share their counts. */
function contract(open) {
  test('admits exactly the limit of many concurrent calls', async () => {
    const stores = await open();
    const verdicts = await Promise.all(Array.from({ length: 1000 }, (_, i) => stores[i % 2].take([rate('a', 100)])));
    const counts = verdicts.filter(({ refusedBy }) => !refusedBy).map(({ windows }) => windows[0].used);
    expect(counts.sort((a, b) => a - b)).toEqual(Array.from({ length: 100 }, (_, i) => i + 1));
  });

  test('keeps the keys of different callers and agents apart', async () => {
    const [store] = await open();
    for (const key of ['{a}:x', '{a}:y', '{b}:x', '{c}:x', '{a}:{odd} "key"\n']) {
      const rates = [{ key, max: 1, windowMs: HOUR }];
      expect([await refusal(store.take(rates)), await refusal(store.take(rates))]).toEqual([undefined, 'rate']);
    }
  });

  test('counts a refused call against nothing', async () => {
    const [store] = await open();
    const first = await store.take([rate('wide', 10), rate('narrow', 1)], slots(1));
    expect(await refusal(store.take([rate('wide', 10)], slots(1)))).toBe('streams');
    first.release();
    const refused = await store.take([rate('wide', 10), rate('narrow', 1)], slots(1));
    expect(refused).toMatchObject({ refusedBy: 'rate', windows: [{ used: 1 }, { used: 1 }] });
    expect(refused.release).toBeUndefined();
    const last = await store.take([rate('wide', 10)], slots(1));
    expect([last.refusedBy, last.windows[0].used]).toEqual([undefined, 2]);
  });

  test('admits again once a call has left the window, however often it refused', async () => {
    const [store] = await open();
    expect((await store.take([rate('a', 1, 150)])).windows).toEqual([{ used: 1, resetsInMs: 150 }]);
    await expect.poll(() => store.take([rate('a', 1, 150)])).toEqual({ windows: [{ used: 1, resetsInMs: 150 }] });
  });

  test('applies a changed limit to the count so far', async () => {
    const [store] = await open();
    const refusals = [];
    for (const max of [5, 5, 1, 3, 3]) refusals.push(await refusal(store.take([rate('a', max)])));
    expect(refusals).toEqual([undefined, undefined, 'rate', undefined, 'rate']);
  });

  test('shares stream slots, and frees one only once', async () => {
    const [one, two] = await open();
    const verdicts = await Promise.all(Array.from({ length: 20 }, (_, i) => [one, two][i % 2].take([], slots(3))));
    const admitted = verdicts.filter(({ refusedBy }) => !refusedBy);
    expect(admitted).toHaveLength(3);
    admitted[0].release();
    admitted[0].release();
    await expect.poll(() => refusal(two.take([], slots(3)))).toBeUndefined();
    expect(await refusal(one.take([], slots(3)))).toBe('streams');
  });
}

/** `open` gives a store, and `setTime` for its clock. Windows are long, because Redis expires keys by its own. */
function slidingContract(open) {
  async function clocked() {
    const { store, setTime } = await open();
    return async (time, count, rates) => {
      await setTime(time);
      return Promise.all(Array.from({ length: count }, () => store.take(rates)));
    };
  }
  const admitted = (results) => results.filter(({ refusedBy }) => !refusedBy).length;

  test('admits no second burst just after the first window ends', async () => {
    const burst = await clocked();
    const rates = [rate('a', 20, 3000)];
    const counts = [];
    for (const [time, count] of [
      [0, 1],
      [2900, 30],
      [3100, 30],
      [5899, 30],
      [5900, 30],
      [9000, 30],
    ]) {
      counts.push(admitted(await burst(time, count, rates)));
    }
    expect(counts).toEqual([1, 19, 1, 0, 19, 20]);
  });

  test('no window admits more than the limit, no call is refused early, and the wait is true', async () => {
    const burst = await clocked();
    const limit = fc.record({ max: fc.constantFrom(1, 5, 32, 33, 80), windowMs: fc.constantFrom(60_000, 100_001) });
    const gap = fc.oneof(fc.nat(2000), fc.nat(70_000), fc.constantFrom(59_999, 60_000, 'wait', 'almost'));
    const steps = fc.array(fc.tuple(gap, fc.integer({ min: 1, max: 45 })), { minLength: 15, maxLength: 25 });
    let now = 0;
    const property = fc.asyncProperty(
      fc.array(limit, { minLength: 1, maxLength: 2 }),
      steps,
      async (limits, bursts) => {
        const rates = limits.map(({ max, windowMs }) => rate(randomUUID(), max, windowMs));
        const times = [];
        const within = (ms) => times.filter((time) => time > now - ms).length;
        let wait = 0;
        for (const [gap, count] of bursts) {
          now += { wait, almost: Math.max(wait - 1, 0) }[gap] ?? gap;
          const results = await burst(now, count, rates);
          times.push(...Array(admitted(results)).fill(now));
          for (const { max, windowMs } of rates) expect(within(windowMs)).toBeLessThanOrEqual(max);
          if (admitted(results) < count) {
            expect(rates.some(({ max, windowMs }) => within(windowMs * (max > 32 ? 33 / 32 : 1)) >= max)).toBe(true);
          }
          if (gap === 'wait') expect(admitted(results)).toBeGreaterThan(0);
          if (gap === 'almost' && wait > 0) expect(admitted(results)).toBe(0);
          const full = results.at(-1).windows.filter(({ used }, index) => used >= rates[index].max);
          wait = Math.max(0, ...full.map(({ resetsInMs }) => resetsInMs));
        }
      },
    );
    await fc.assert(property, { seed: 20_260_102, numRuns: 25, endOnFailure: true });
  });

  test('after a limit is lowered, the wait lasts until a call fits', async () => {
    const burst = await clocked();
    for (const time of [0, 1000, 2000]) await burst(time, 1, [rate('a', 3)]);
    expect((await burst(3000, 1, [rate('a', 2)]))[0].windows).toEqual([{ used: 3, resetsInMs: HOUR - 2000 }]);
  });
}

describe('in memory', () => {
  slidingContract(() => {
    const clock = vi.spyOn(performance, 'now');
    onTestFinished(() => clock.mockRestore());
    return { store: new MemoryLimitStore(), setTime: (time) => clock.mockReturnValue(time) };
  });
  contract(() => Array(2).fill(new MemoryLimitStore()));

  test('forgets the idlest count when full', async () => {
    const store = new MemoryLimitStore(2);
    for (const name of ['busy', 'idle', 'busy', 'new']) await store.take([rate(name, 1)]);
    expect(await Promise.all(['busy', 'idle'].map((name) => refusal(store.take([rate(name, 1)]))))).toEqual([
      'rate',
      undefined,
    ]);
  });
});

describe.skipIf(!hasRedis).each([
  ['Redis', startRedis],
  ['a Cluster', startCluster],
])('on %s', (_name, start) => {
  let running = null;
  beforeAll(async () => {
    running = await start();
  });

  contract(async () => {
    const store = { ...running.store, prefix: `${randomUUID()}:` };
    const gateways = [await gatewayOn(store), await gatewayOn(store)];
    // Local counting would pass much of the contract too.
    onTestFinished(() => expect(gateways.flatMap(({ storeError }) => storeError.mock.calls)).toEqual([]));
    return gateways.map(({ limits }) => limits);
  });

  /** A store whose script reads the time from a key. */
  async function clockedStore() {
    const redis = await connectTo({ ...running.store, prefix: `${randomUUID()}:` });
    const clock = `${redis.prefix}{agent}:clock`;
    const define = redis.script.bind(redis);
    redis.script = (lua) =>
      define(lua.replace("redis.call('TIME')", `{1800000000, redis.call('GET', '${clock}') * 1000}`));
    const storeError = vi.fn();
    const store = new RedisLimitStore(redis, { storeError });
    onTestFinished(() => {
      store.close();
      expect(storeError).not.toHaveBeenCalled();
    });
    return { store, redis, setTime: (time) => redis.client.set(clock, time, 'PX', HOUR) };
  }
  slidingContract(clockedStore);

  test('a count stays small under a limit of a million a day', async () => {
    const { store, redis, setTime } = await clockedStore();
    for (let step = 0; step < 400; step++) {
      await Promise.all([setTime((step * HOUR) / 10), store.take([rate('a', 1e6, 24 * HOUR)])]);
    }
    expect(await redis.client.strlen(`${redis.prefix}limit:2:{agent}:a`)).toSatisfy((size) => size > 200 && size < 400);
  });

  test('carries on from a format 1 counter, and leaves it for older gateways', async () => {
    const { limits, redis, storeError } = await gatewayOn({ ...running.store, prefix: `${randomUUID()}:` });
    const counter = `${redis.prefix}limit:1:{agent}:a`;
    await redis.client.set(counter, 4, 'PX', HOUR / 2);
    expect((await limits.take([rate('a', 5)])).windows[0].used).toBe(5);
    const { refusedBy, windows } = await limits.take([rate('a', 5)]);
    expect([refusedBy, await redis.client.get(counter), storeError.mock.calls]).toEqual(['rate', '4', []]);
    expect(windows[0].resetsInMs).toBeLessThanOrEqual(HOUR / 2);
  });

  test('every key expires', async () => {
    const { limits, redis } = await gatewayOn(running.store);
    await limits.take([rate('a', 5)], slots(5));
    await limits.take([rate('a', 5)], slots(5));
    const keys = Object.assign({}, ...(await Promise.all((running.nodes ?? [running]).map((node) => node.keys()))));
    expect(keys[`${redis.prefix}limit:2:{agent}:a`]).toBeGreaterThan(0);
    expect(keys[`${redis.prefix}limit:1:{agent}:streams`]).toBeGreaterThan(0);
    expect(Object.values(keys)).not.toContain(-1);
  });

  test("a dead gateway's slot frees itself, while a live one's is renewed", async () => {
    const store = { ...running.store, prefix: `${randomUUID()}:` };
    const [live, dead] = [await gatewayOn(store, 1500), await gatewayOn(store, 1500)];
    await live.limits.take([], slots(2));
    await dead.limits.take([], slots(2));
    expect(await refusal(live.limits.take([], slots(2)))).toBe('streams');
    dead.limits.close();
    await expect.poll(() => refusal(live.limits.take([], slots(2)))).toBeUndefined();
    await expect.poll(() => live.redis.client.zcard(`${store.prefix}limit:1:{agent}:streams`)).toBe(2);
  });
});

describe.skipIf(!hasRedis)('while Redis is away', () => {
  test("a gateway counts on from the fleet's last count", async () => {
    const server = await startRedis();
    const store = { ...server.store, prefix: 'fleet:' };
    const [one, two] = [await gatewayOn(store), await gatewayOn(store)];
    await two.limits.take([rate('a', 3)]);
    await one.limits.take([rate('a', 3)], slots(1));
    await server.kill();
    expect(await refusal(one.limits.take([rate('a', 3)], slots(1)))).toBe('streams');
    expect(await refusal(one.limits.take([rate('a', 3)]))).toBeUndefined();
    expect(await refusal(one.limits.take([rate('a', 3)]))).toBe('rate');
    expect(one.storeError.mock.calls).toEqual([['limit'], ['limit'], ['limit']]);
  });

  test('slots taken and freed meanwhile are right when it returns', async () => {
    const server = await startRedis();
    const { limits, redis } = await gatewayOn({ ...server.store, prefix: '', timeout: '500ms' }, HOUR);
    const ended = await limits.take([], slots(1, 'ended'));
    await limits.take([], slots(1, 'full'));
    await server.command('del', 'limit:1:{agent}:full');
    server.freeze();
    // Redis grants this slot when it thaws, after the gateway has refused the call.
    expect(await refusal(limits.take([], slots(1, 'full')))).toBe('streams');
    expect(await refusal(limits.take([], slots(1, 'begun')))).toBeUndefined();
    ended.release();
    server.thaw();
    const held = (name) => redis.client.zcard(`limit:1:{agent}:${name}`);
    await expect.poll(() => Promise.all(['ended', 'full', 'begun'].map(held))).toEqual([0, 1, 1]);
  });

  test('a Redis that is out of memory is treated the same', async () => {
    const server = await startRedis({ config: ['maxmemory 1', 'maxmemory-policy noeviction'] });
    const { limits } = await gatewayOn(server.store);
    expect(await refusal(limits.take([rate('a', 1)]))).toBeUndefined();
    expect(await refusal(limits.take([rate('a', 1)]))).toBe('rate');
  });
});
