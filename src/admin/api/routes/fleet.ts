import { hostname } from 'node:os';
import { TASK_STATES } from '../../../model/task-state.js';
import type { TaskOverview } from '../../../tasks/types.js';
import type { AdminSources } from '../../sources.js';
import { agentQuery, findAgents, statusOf, summarize, taskCountsOf } from '../agent-summary.js';
import { AGENTS_PER_PAGE } from '../page-sizes.js';
import { type Api, replies } from '../routing.js';
import { fleet, gatewayInfo } from '../schemas/fleet.js';

const MAX_TROUBLED = 5;
const MAX_USES = 30;

const gatewaySchema = {
  operationId: 'getGateway',
  summary: 'This process',
  response: replies(gatewayInfo),
};

const fleetSchema = {
  operationId: 'getFleet',
  summary: 'Totals over all agents, a page of them, and which callers use which',
  querystring: agentQuery,
  response: replies(fleet),
};

function delegationsOf(history: AdminSources['history'], agents: readonly { name: string }[], now: number) {
  const sentBy = new Map(history.parents(now).map(({ caller, calls }) => [caller, calls]));
  return agents
    .flatMap(({ name: agent }) => {
      const parents = history.parents(now, agent);
      const agentCalls = parents.reduce((sum, { calls }) => sum + calls, 0);
      return parents.map((use) => ({ ...use, agent, agentCalls, callerCalls: sentBy.get(use.caller) ?? use.calls }));
    })
    .sort((a, b) => b.calls - a.calls)
    .slice(0, MAX_USES);
}

export function fleetRoutes(api: Api, sources: AdminSources): void {
  const { history } = sources;

  api.get('/api/gateway', { schema: gatewaySchema }, async ({ actor }) => {
    const { store, admin } = sources.settings();
    return {
      instance: hostname(),
      startedAt: history.startedAt,
      now: Date.now(),
      config: history.config,
      brokenSources: sources.configSources().filter(({ problems }) => problems.length > 0).length,
      store: store.redis ? ('redis' as const) : ('embedded' as const),
      user: { name: actor.name, isOperator: actor.isOperator },
      agents: [...sources.agents().keys()],
      publicUrl: sources.publicRoot(),
      traceUrl: admin.traceUrl,
    };
  });

  api.get('/api/fleet', { schema: fleetSchema }, async ({ query }) => {
    const counts = await taskCountsOf(sources);
    // Nothing below waits, so no call can end between a total and its rows.
    const now = Date.now();
    const matches = findAgents(sources, query, counts, now);
    const shown = matches.slice(query.offset, query.offset + AGENTS_PER_PAGE);
    const statuses = Array.from(sources.agents(), ([name, agent]) => ({ name, ...statusOf(agent, counts?.get(name)) }));
    const agents = { up: 0, degraded: 0, down: 0, starting: 0 };
    for (const { health } of statuses) agents[health]++;
    const uses = statuses
      .flatMap(({ name }) => history.callers(now, name).map((use) => ({ ...use, agent: name })))
      .sort((a, b) => b.calls - a.calls);
    const callsBy = new Map(history.callers(now).map(({ caller, calls }) => [caller, calls]));
    return {
      agents,
      troubled: ['down', 'degraded']
        .flatMap((bad) => statuses.filter(({ health }) => health === bad))
        .slice(0, MAX_TROUBLED),
      traffic: history.traffic(now),
      tasks: counts && totalOf([...counts.values()]),
      delegations: delegationsOf(history, statuses, now),
      uses: uses.slice(0, MAX_USES).map((use) => ({
        ...use,
        callerCalls: callsBy.get(use.caller) ?? use.calls,
        agentCalls: history.totals(now, use.agent).calls,
      })),
      omittedUses: Math.max(0, uses.length - MAX_USES),
      page: { agents: shown.map((match) => summarize(sources, match, now)), total: matches.length },
    };
  });
}

function totalOf(counts: readonly TaskOverview[]): TaskOverview {
  const sum = (of: (one: TaskOverview) => number) => counts.reduce((total, one) => total + of(one), 0);
  const states = TASK_STATES.filter((state) => counts.some(({ open }) => state in open));
  return {
    open: Object.fromEntries(states.map((state) => [state, sum(({ open }) => open[state] ?? 0)])),
    waiting: sum(({ waiting }) => waiting),
    stuck: sum(({ stuck }) => stuck),
    unobserved: sum(({ unobserved }) => unobserved),
    failed: sum(({ failed }) => failed),
    completed: sum(({ completed }) => completed),
  };
}
