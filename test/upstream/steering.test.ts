import { expect, onTestFinished, test, vi } from 'vitest';
import { Balancer } from '../../src/upstream/balancer.js';

test('a caller who calls seldom tries a replica that keeps failing it less and less often', () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const balancer = new Balancer();
  const failedAt = [];
  for (let second = 0; second < 1000; second++, vi.advanceTimersByTime(1000)) {
    if (balancer.avoidedBy('ann').includes('bad')) continue;
    failedAt.push(second);
    balancer.failed('ann', { id: 'bad' });
  }
  expect(failedAt).toEqual([0, 1, 2, 12, 32, 72, 152, 312, 612, 912]);
});
