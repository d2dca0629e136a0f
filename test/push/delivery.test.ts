import { expect, it } from 'vitest';
import { rejectsBody, retryAt } from '../../src/push/delivery.js';

const DAY = 86_400_000;
const after = (attempts, rejections = 0) => ({ attempts, rejections });

it.each([
  [1, 1_000],
  [2, 2_000],
  [5, 16_000],
  [2_000, 300_000],
])('after attempt %i waits up to %i ms', (attempts, longest) => {
  const delay = retryAt({ status: 503 }, after(attempts), DAY, 0);
  expect(delay).toBeLessThanOrEqual(longest);
  expect(delay).toBeGreaterThanOrEqual(longest * 0.75);
});

it('honours Retry-After, up to the longest delay', () => {
  expect(retryAt({ retryAfterMs: 60_000 }, after(1), DAY, 0)).toBe(60_000);
  expect(retryAt({ retryAfterMs: DAY }, after(1), DAY, 0)).toBe(300_000);
});

it('tries once more at the deadline, then gives up', () => {
  expect(retryAt({}, after(9), 5_000, 4_000)).toBe(5_000);
  expect(retryAt({}, after(10), 5_000, 5_000)).toBeUndefined();
});

it('gives up early only on a body that the webhook keeps rejecting', () => {
  expect(retryAt({ status: 413 }, after(20, 2), DAY, 0)).toBeGreaterThan(0);
  expect(retryAt({ status: 413 }, after(3, 3), DAY, 0)).toBeUndefined();
  expect([400, 401, 404, 413, 429, 500, undefined].filter((status) => rejectsBody({ status }))).toEqual([400, 413]);
});
