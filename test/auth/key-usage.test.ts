import { expect, onTestFinished, test, vi } from 'vitest';
import { KeyUsage } from '../../src/auth/key-usage.js';

test('a busy key is stored once a minute, and an outage loses no use', async () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const [used, stored] = [new Map(), new Map()];
  const write = vi.fn(async (name, text) => stored.set(name, text));
  const usage = new KeyUsage(() => used, { read: async (name) => stored.get(name), write });
  for (let second = 0; second < 100; second++) {
    used.set('digest', Date.now());
    await vi.advanceTimersByTimeAsync(1000);
  }
  expect(write).toHaveBeenCalledTimes(2);

  const last = used.get('digest');
  write.mockRejectedValueOnce(new Error('down'));
  await vi.advanceTimersByTimeAsync(120_000);
  expect([used.size, await usage.lastUsed('digest')]).toEqual([0, last]);
  await usage.close();
});
