import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { SendFailures } from '../../src/upstream/send-failures.js';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function fail(sends, count) {
  for (let nth = 0; nth < count; nth++) sends.failed('error 500');
  return sends.problem;
}

test('five failed sends are a problem until one succeeds, or for a minute', () => {
  const sends = new SendFailures();
  expect(fail(sends, 4)).toBeUndefined();
  expect(fail(sends, 1)).toBe('calls fail: 5 sends in a row, the last with error 500');
  vi.advanceTimersByTime(60_000);
  expect(sends.problem).toBeUndefined();
  expect(fail(sends, 1)).toContain('6 sends');
  sends.succeeded();
  expect(sends.problem).toBeUndefined();
});

test("a flood of failures is no problem while others' sends succeed", () => {
  const sends = new SendFailures();
  sends.succeeded();
  expect(fail(sends, 1000)).toBeUndefined();
  vi.advanceTimersByTime(30_000);
  expect(sends.problem).toBeUndefined();
  expect(fail(sends, 1)).toBeDefined();
});
