import { afterEach, expect, test, vi } from 'vitest';
import { MAX_RELEASES } from '../../src/telemetry/metrics/release-metrics.js';
import { telemetry } from './harness.js';

afterEach(() => vi.useRealTimers());

async function running(...first) {
  const state = { releases: first };
  const replicas = () => state.releases.map((release) => ({ id: release, release, healthy: true }));
  const t = await telemetry({}, { agents: () => [{ name: 'echo', replicas: replicas() }] });
  const shown = async () => [...new Set((await t.samples()).flatMap(({ labels }) => labels.release ?? []))];
  return { t, state, shown };
}

test("a running release's counters start at zero, and it has no gauges", async () => {
  const page = await (await running('v2')).t.page();
  expect(page).toContain('\na2a_gateway_tasks_finished_total{state="failed",agent="echo",release="v2"} 0\n');
  expect(page).not.toMatch(/(tasks_open|streams_active)\{.*release=/);
});

test('the newest release always has its own series, however many came before, and old ones go', async () => {
  const { t, state, shown } = await running();
  for (let nth = 0; nth < 100; nth++) {
    state.releases = ['stable', `v${nth}`];
    for (const release of state.releases) t.call({ release });
  }
  expect(await shown()).toHaveLength(MAX_RELEASES);
  expect(await t.metric('requests_total', { release: 'stable' })).toBe(100);
  expect(await t.metric('requests_total', { release: 'v99' })).toBe(1);
  vi.setSystemTime(Date.now() + 2 * 3_600_000);
  expect(await shown()).toEqual(['stable', 'v99']);
});

test('more running releases than fit share _OTHER, and nothing goes uncounted', async () => {
  const { t, state } = await running(...Array.from({ length: MAX_RELEASES + 4 }, (_, nth) => `v${nth}`));
  for (const release of [...state.releases, ...state.releases]) t.metrics.taskStarted('echo', release);
  expect(await t.metric('tasks_started_total', { release: '_OTHER' })).toBe(8);
  expect(await t.metric('tasks_started_total')).toBe(2 * state.releases.length);
});
