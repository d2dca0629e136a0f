import { afterEach, expect, test, vi } from 'vitest';
import { entriesOf } from '../../src/admin/console/views/timeline-entries.js';
import { History } from '../../src/admin/history/history.js';

afterEach(() => vi.useRealTimers());

const report = (fields = {}) => ({
  info: { agent: 'a', requestId: 'r', startedAt: Date.now() },
  dialect: { binding: 'jsonrpc', version: '1.0' },
  outcome: 'ok',
  durationMs: 10,
  ...fields,
});

test('history is bounded, and healthy traffic does not push out a refusal', () => {
  const history = new History();
  history.call(report({ outcome: 'unauthenticated' }));
  for (let nth = 0; nth < 10_000; nth++) {
    history.call(report({ caller: { name: `caller-${nth}` } }));
    history.event({ agent: 'a' }, { taskId: 't', kind: 'artifact', size: nth });
  }
  const calls = history.calls(() => true);
  expect(calls).toHaveLength(2_001);
  expect([calls[0].caller, calls.at(-1).outcome]).toEqual(['caller-9999', 'unauthenticated']);
  expect(history.events('a', 't')).toHaveLength(5_000);

  const callers = history.callers(Date.now(), 'a');
  expect(callers.length).toBeLessThanOrEqual(101);
  expect(callers[0].caller).toBe('(others)');
  expect(callers.reduce((sum, use) => sum + use.calls, 0)).toBe(10_001);
});

test('figures cover five minutes, or the time since the start', () => {
  vi.useFakeTimers({ now: 1_800_000_000_000 });
  const history = new History();
  for (let durationMs = 1; durationMs <= 1_000; durationMs++) history.call(report({ durationMs }));
  vi.advanceTimersByTime(10_000);
  const early = history.traffic(Date.now(), 'a');
  expect(early.callsPerSecond).toBe(100);
  expect(early.p50Ms / 500).toBeCloseTo(1, 1);
  expect(early.p95Ms / 950).toBeCloseTo(1, 1);
  expect(early.steps.slice(-3).map(({ calls }) => calls)).toEqual([1_000, 0, 0]);

  vi.advanceTimersByTime(290_000);
  history.call(report({ outcome: 'upstream_failure', refusal: {} }));
  history.call(report({ outcome: 'forbidden', refusal: {} }));
  expect(history.traffic(Date.now())).toMatchObject({ calls: 2, failed: 1, refused: 1, p95Ms: null });
  expect(history.callers(Date.now(), 'a')).toEqual([{ caller: '(anonymous)', calls: 2, errors: 2 }]);
});

test('callers leave the window together with their calls', () => {
  vi.useFakeTimers({ now: 1_800_000_000_000 });
  const history = new History();
  for (let second = 0; second < 420; second += 7) {
    history.call(report());
    vi.advanceTimersByTime(7_000);
    expect(history.callers(Date.now(), 'a')[0].calls).toBe(history.traffic(Date.now(), 'a').calls);
  }
});

test('a flood of refusals does not push out a failure, and what it does push out is owned up to', () => {
  const history = new History();
  history.call(report({ outcome: 'agent_error' }));
  for (let nth = 0; nth <= 1_000; nth++) history.call(report({ outcome: 'rate_limited' }));
  expect(history.calls(({ outcome }) => outcome === 'agent_error')).toHaveLength(1);
  expect([history.hasDropped(['failed'], 0), history.hasDropped(['refused'], 0)]).toEqual([false, true]);
  expect(history.hasDropped(['refused'], Date.now() + 1)).toBe(false);
});

test("one caller's flood at one agent pushes out nobody else's calls, but old calls go first", () => {
  vi.useFakeTimers({ now: 1_800_000_000_000 });
  const history = new History();
  const fail = (agent, name) => history.call(report({ outcome: 'agent_error', info: { agent }, caller: { name } }));
  for (let nth = 0; nth < 900; nth++) fail('a', `old-${nth}`);
  vi.advanceTimersByTime(400_000);
  for (let nth = 0; nth < 100; nth++) {
    fail('a', 'quiet');
    fail('b', 'loud');
  }
  for (let nth = 0; nth < 5_000; nth++) fail('a', 'loud');
  const kept = (agent, name) => history.calls((call) => call.agent === agent && call.caller.startsWith(name));
  expect([kept('a', 'quiet').length, kept('b', 'loud').length, kept('a', 'old').length]).toEqual([100, 100, 0]);
  const loud = kept('a', 'loud').map(({ sequence }) => sequence);
  expect(loud.length).toBeGreaterThanOrEqual(600);
  expect(loud).toEqual(loud.map((_, nth) => 6_100 - nth));
});

test('a timeline puts each state after the event that brought it, and folds runs of chunks', () => {
  const chunk = { kind: 'artifact', artifactId: 'x', at: 52, size: 10 };
  const entries = entriesOf({
    calls: [{ at: 0 }],
    timeline: [
      { state: 'working', at: 1 },
      { state: 'completed', at: 50 },
    ],
    events: [chunk, chunk, { kind: 'status', state: 'completed', at: 52 }],
    deliveries: [{ receivedAt: 60, state: 'completed' }],
  });
  expect(entries.map(({ type, step, event }) => step?.state ?? event?.kind ?? type).join()).toBe(
    'call,working,artifact,status,completed,delivery',
  );
  expect(entries[2]).toMatchObject({ times: 2, size: 20 });
});
