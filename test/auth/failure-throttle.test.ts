import { expect, onTestFinished, test, vi } from 'vitest';
import { FailureThrottle } from '../../src/auth/failure-throttle.js';

test('an address gets no fresh 60 failures when its first minute ends', () => {
  vi.useFakeTimers({ toFake: ['Date'] });
  onTestFinished(() => void vi.useRealTimers());
  const throttle = new FailureThrottle();
  const unthrottled = (time, count) => {
    vi.setSystemTime(time);
    return Array.from({ length: count }, () => throttle.failed('192.0.2.1', 'wrong key')).filter((r) => !r).length;
  };
  expect([unthrottled(0, 1), unthrottled(59_000, 59), unthrottled(61_000, 60)]).toEqual([1, 59, 1]);
  expect(throttle.failed('192.0.2.1', 'wrong key').headers['retry-after']).toBe('60');
  expect(unthrottled(121_000, 61)).toBe(60);
});

test("one address's burst of unknown tokens leaves room at the issuer for others", async () => {
  const throttle = new FailureThrottle();
  const [done] = await Promise.all(Array.from({ length: 250 }, (_, nth) => throttle.turn('192.0.2.1', `t${nth}`)));
  await expect(throttle.turn('192.0.2.1', 'new')).rejects.toMatchObject({ reason: 'OVERLOADED' });
  await expect(throttle.turn('192.0.2.2', 'new')).resolves.toBeTypeOf('function');
  done();
  await expect(throttle.turn('192.0.2.1', 'new')).resolves.toBeTypeOf('function');
});

test('calls that bring the same new token count as one, since the issuer is asked once', async () => {
  const throttle = new FailureThrottle();
  await Promise.all(Array.from({ length: 1000 }, () => throttle.turn('192.0.2.1', 'renewed')));
  await expect(throttle.turn('192.0.2.1', 'another')).resolves.toBeTypeOf('function');
});
