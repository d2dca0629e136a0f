import { expect, onTestFinished, test, vi } from 'vitest';
import { Scheduler } from '../../src/shares/scheduler.js';
import { Shares } from '../../src/shares/shares.js';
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

test.each([
  ['a small message is a stall of the process, and does not', 0, false],
  ['a large message is its own work, and does', 2 ** 20, true],
])('a long step over %s make a caller wait', (_, bytes, waits) => {
  let now = performance.now();
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => now);
  const shares = new Shares(() => ({ maxBufferedBytes: 2 ** 30 }), { shortage() {} }, { warn() {} });
  onTestFinished(() => {
    shares.stop();
    clock.mockRestore();
  });
  const [caller, other] = ['10.0.0.1', '10.0.0.2'].map((address) => shares.of(address, undefined, address));
  const done = new AbortController();
  other.turn();
  caller.lease().resize(bytes);
  caller.timed(() => {
    now += 300;
  });
  expect(caller.turn(done.signal) !== undefined).toBe(waits);
  done.abort();
});
