import { z } from 'zod';
import { NO_CARD, replicaAdvice } from '../../cards/advice.js';
import type { TaskOverview } from '../../tasks/types.js';
import { hasWords, wordsOf } from '../../util/text.js';
import { windowStart } from '../history/window.js';
import type { AdminAgent, AdminSources } from '../sources.js';
import { AGENT_ORDERS, AGENT_SORTS } from './agent-order.js';
import { unlessStoreIsDown } from './errors.js';
import { filter, flag } from './routing.js';
import type { Advice, AgentSummary, Health } from './schemas/agent.js';

/** Fewer failed tasks than this may be chance. */
const MIN_FAILED_TASKS = 3;

const NO_REPLICA: Advice = {
  message: 'It has no replica.',
  remedy: 'Check that its pods are ready, or that its host name resolves.',
};
const NONE_READY: Advice = {
  message: 'No pod that takes new work is ready.',
  remedy: "See the pods' events and logs, and check their readiness probe.",
};
const ALL_DRAINING: Advice = {
  message: 'Every replica is draining, so new work is refused.',
  remedy: 'Give a replica a `weight` above 0, or add one.',
};

export const agentQuery = z.strictObject({
  search: filter("Words that must all be found in an agent's names, health, versions, bindings or auth."),
  sort: z
    .enum(AGENT_SORTS)
    .optional()
    .describe('Names go from A to Z, and the rest from the worst or most. Unset: as in the config.'),
  reverse: flag('in the opposite order.'),
  offset: z.coerce.number().int().min(0).default(0).describe('How many agents to skip.'),
});

interface Counted {
  readonly agent: AdminAgent;
  readonly tasks: TaskOverview | undefined;
}

export const baseOf = (sources: AdminSources, name: string) => `${sources.publicRoot()}/agents/${name}`;

/** All the agents that a query finds, in its order. */
export function findAgents(
  sources: AdminSources,
  { search = '', sort, reverse }: z.output<typeof agentQuery>,
  counts: ReadonlyMap<string, TaskOverview> | undefined,
  now: number,
): Counted[] {
  const words = wordsOf(search);
  const matches = Array.from(sources.agents(), ([name, agent]) => {
    const tasks = counts?.get(name);
    return { name, agent, tasks, health: statusOf(agent, tasks).health, traffic: sources.history.totals(now, name) };
  }).filter(({ agent, health }) => hasWords(words, [health, ...textsOf(agent)]));
  if (sort) matches.sort(AGENT_ORDERS[sort]);
  return reverse === 'true' ? matches.reverse() : matches;
}

export function summarize(sources: AdminSources, { agent, tasks }: Counted, now: number): AgentSummary {
  const { settings, upstream } = agent;
  const authenticator = authenticatorOf(agent);
  const { card, warnings } = agent.cards.report;
  const gaps =
    authenticator?.warnings.map((remedy) => ({ message: 'Security is not fully configured.', remedy })) ?? [];
  return {
    name: settings.name,
    title: card?.name,
    url: `${baseOf(sources, settings.name)}/`,
    ...statusOf(agent, tasks),
    warnings: [...gaps, ...warnings],
    versions: card?.versions ?? [],
    bindings: card?.bindings ?? [],
    auth: authOf(agent),
    public: authenticator?.isPublic ?? false,
    replicas: upstream.replicas.map(({ id, name, url, release, weight, isDraining, healthy, busy, problem }) => ({
      id,
      name,
      url,
      release,
      weight,
      draining: isDraining,
      healthy,
      busy,
      problem,
    })),
    traffic: sources.history.traffic(now, settings.name),
    tasks,
  };
}

/** Undefined until the agent's card has been read. */
export function authenticatorOf(agent: AdminAgent) {
  return agent.cards.current && agent.authenticatorFor(agent.cards.current.security);
}

function authOf(agent: AdminAgent): string | undefined {
  const authenticator = authenticatorOf(agent);
  return authenticator?.problem ? 'Every call is refused.' : authenticator?.summary;
}

/** The words in an agent's row of the console. */
function textsOf(agent: AdminAgent) {
  const { name, versions = [], bindings = [] } = agent.cards.report.card ?? {};
  return [
    agent.settings.name,
    name,
    ...versions,
    ...bindings,
    authOf(agent),
    authenticatorOf(agent)?.isPublic && 'public',
  ];
}

function failingTasks({ failed, completed }: TaskOverview): Advice[] {
  if (failed < MIN_FAILED_TASKS || failed <= completed) return [];
  const message = `It failed ${failed} of the ${failed + completed} tasks that it ran in the last five minutes.`;
  return [{ message, remedy: 'Open one of its failed tasks to see why.' }];
}

/** Whether an agent can be served, and if not fully, why. */
export function statusOf(agent: AdminAgent, tasks: TaskOverview | undefined): { health: Health; problems: Advice[] } {
  const { cards, upstream } = agent;
  const authProblem = authenticatorOf(agent)?.problem;
  const { card, error } = cards.report;
  const serving = upstream.replicas.filter(({ isDraining }) => !isDraining);
  const down = serving.filter(({ healthy }) => !healthy);
  // When no replica gave a card, the card's own error says more than each replica's.
  const explained = card ? down : down.filter(({ problem }) => !problem?.startsWith(NO_CARD));
  const problems = explained.map(({ name, problem = '' }) => replicaAdvice(name, problem));
  if (upstream.replicas.length === 0) problems.push(NO_REPLICA);
  else if (serving.length === 0)
    problems.push(upstream.replicas.some((it) => it.isNotReady) ? NONE_READY : ALL_DRAINING);
  const isDown = down.length === serving.length;
  const isUnreachable = explained.length === serving.length;
  if (error && !isUnreachable) problems.push(error);
  if (authProblem) problems.push({ message: 'Every call is refused with 503.', remedy: authProblem });
  if (tasks) problems.push(...failingTasks(tasks));

  if (isDown || authProblem || (error && !card)) return { health: 'down', problems };
  if (!card) return { health: 'starting', problems };
  return { health: problems.length > 0 ? 'degraded' : 'up', problems };
}

export const taskCountsOf = ({ ledger }: AdminSources) =>
  unlessStoreIsDown(() => ledger.overview(windowStart(Date.now())));
