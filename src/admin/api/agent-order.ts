import type { AgentSummary, Health, TrafficFigures } from './schemas/agent.js';

export const AGENT_SORTS = [
  'name',
  'health',
  'failedTasks',
  'failedCalls',
  'refused',
  'calls',
  'p95',
  'openTasks',
] as const;

export type AgentSort = (typeof AGENT_SORTS)[number];

/** What an agent is sorted by. It costs less to work out than a whole summary. */
type SortKeys = Pick<AgentSummary, 'name' | 'health' | 'tasks'> & { traffic: TrafficFigures };

const SEVERITY: Record<Health, number> = { down: 2, degraded: 1, starting: 0, up: 0 };

const mostFirst = (figureOf: (agent: SortKeys) => number | null | undefined) => (a: SortKeys, b: SortKeys) =>
  (figureOf(b) ?? 0) - (figureOf(a) ?? 0);

const bySeverity = mostFirst(({ health }) => SEVERITY[health]);
const byFailures = mostFirst(({ tasks, traffic }) => (tasks?.failed ?? 0) + traffic.failed);

export const AGENT_ORDERS: Record<AgentSort, (a: SortKeys, b: SortKeys) => number> = {
  name: (a, b) => a.name.localeCompare(b.name, 'en', { numeric: true }),
  // Refusals say nothing of an agent's health.
  health: (a, b) => bySeverity(a, b) || byFailures(a, b),
  failedTasks: mostFirst(({ tasks }) => tasks?.failed),
  failedCalls: mostFirst(({ traffic }) => traffic.failed),
  refused: mostFirst(({ traffic }) => traffic.refused),
  calls: mostFirst(({ traffic }) => traffic.calls),
  p95: mostFirst(({ traffic }) => traffic.p95Ms),
  openTasks: mostFirst(({ tasks }) => Object.values(tasks?.open ?? {}).reduce((sum, count) => sum + count, 0)),
};
