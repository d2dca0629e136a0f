import { expect, onTestFinished, test, vi } from 'vitest';
import { Ejection } from '../../src/upstream/ejection.js';

function watching(answer) {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const began = performance.now();
  const probedAt = [];
  async function probe() {
    probedAt.push(performance.now() - began);
    return answer;
  }
  const ejection = new Ejection({ probe, silenceMs: () => 1000, onChange() {} });
  ejection.start();
  const fail = (count) => Array.from({ length: count }, () => ejection.callFailed('error 500', 'ann'));
  return { ejection, probedAt, fail };
}

test('probes back off from half a second to ten', async () => {
  const { ejection, probedAt, fail } = watching({ kind: 'unavailable', problem: '503' });
  fail(3);
  await vi.advanceTimersByTimeAsync(36_000);
  expect(probedAt).toEqual([0, 500, 1500, 3500, 7500, 15_500, 25_500, 35_500]);
  expect(Array.from({ length: 300 }, () => ejection.takesTrial())).not.toContain(true);
});

test('an agent that has never passed a probe gets one call in a hundred, and returns when one succeeds', async () => {
  const { ejection, fail } = watching({ kind: 'error', problem: '500' });
  fail(3);
  await vi.advanceTimersByTimeAsync(20_000);
  expect(Array.from({ length: 300 }, () => ejection.takesTrial()).filter(Boolean)).toHaveLength(3);
  ejection.callSucceeded(true);
  expect(ejection.problem).toBeUndefined();
});

test('a slow call brings on one probe, and any answer to that clears the replica', async () => {
  const { ejection, probedAt } = watching({ kind: 'error', problem: '500' });
  ejection.requestSent();
  await vi.advanceTimersByTimeAsync(60_000);
  expect([probedAt, ejection.problem]).toEqual([[1000], undefined]);
});

test('one failure is probed late, and not at all once a call has succeeded', async () => {
  const { ejection, probedAt, fail } = watching(undefined);
  fail(1);
  await vi.advanceTimersByTimeAsync(5000);
  fail(1);
  ejection.callSucceeded(true);
  await vi.advanceTimersByTimeAsync(5000);
  expect(probedAt).toEqual([3000]);
});

test('a flood of failures brings on four probes a second', async () => {
  const { ejection, probedAt, fail } = watching(undefined);
  for (let ms = 0; ms < 990; ms += 10) {
    fail(5);
    await vi.advanceTimersByTimeAsync(10);
  }
  expect([probedAt.length, ejection.problem]).toEqual([4, undefined]);
});
