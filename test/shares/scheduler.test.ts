import { expect, test } from 'vitest';
import { Scheduler } from '../../src/shares/scheduler.js';
import { UsageTable } from '../../src/shares/usage.js';

test('beside a light user, a heavy one starts only as many calls in a turn as fit its slice', async () => {
  const scheduler = new Scheduler({ report() {} });
  const table = new UsageTable();
  const [heavy, light] = ['heavy', 'light'].map((name) => table.of({ agent: name, key: name, name }));
  scheduler.spend(heavy, 60_000, false);
  expect(scheduler.turn(light, true)).toBeUndefined();

  let started = 0;
  const calls = Array.from({ length: 8 }, () => scheduler.turn(heavy, true, undefined, 10).then(() => started++));
  await new Promise(setImmediate);
  expect(started).toBe(1);
  await Promise.all(calls);
});
