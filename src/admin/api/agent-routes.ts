import { setImmediate as nextTurn } from 'node:timers/promises';
import { z } from 'zod';
import { NO_CARD, replicaAdvice } from '../../cards/advice.js';
import { describeSelector } from '../../model/caller.js';
import { Refusal } from '../../model/refusal.js';
import type { TaskOverview } from '../../tasks/types.js';
import { hasWords, wordsOf } from '../../util/search.js';
import { windowStart } from '../history/window.js';
import type { AdminAgent, AdminSources } from '../sources.js';
import { AGENT_ORDERS, AGENT_SORTS } from './agent-order.js';
import { type Api, filter, flag, NotFound, replies } from './routing.js';
import { type Advice, type AgentSummary, agentDetail, agentPage, cardPair, type Health } from './schemas.js';

const AGENTS_PER_TICK = 25;
/** Fewer failed tasks than this may be chance. */
const MIN_FAILED_TASKS = 3;

const params = z.object({ name: z.string() });

const listSchema = {
  operationId: 'listAgents',
  summary: 'The agents',
  querystring: z.strictObject({
    search: filter("Words that must all be found in an agent's names, health, versions, bindings or auth."),
    sort: z
      .enum(AGENT_SORTS)
      .optional()
      .describe('Names go from A to Z, and the rest from the worst or most. Unset: as in the config.'),
    reverse: flag('in the opposite order.'),
    offset: z.coerce.number().int().min(0).default(0).describe('How many agents to skip.'),
    limit: z.coerce.number().int().min(1).optional().describe('Unset: all.'),
  }),
  response: replies(agentPage),
};

const detailSchema = {
  operationId: 'getAgent',
  summary: 'One agent',
  params,
  response: replies(agentDetail),
};

const cardSchema = {
  operationId: 'getAgentCard',
  summary: "An agent's own card, and the one that the gateway publishes",
  params,
  querystring: z.strictObject({
    version: z
      .enum(['1.0', '0.3'])
      .default('1.0')
      .describe('The clients that it is for. 0.3 stands for older ones too.'),
  }),
  response: replies(cardPair),
};

export function agentRoutes(api: Api, sources: AdminSources): void {
  const baseOf = (name: string) => `${sources.publicRoot()}/agents/${name}`;

  function agentNamed(name: string): AdminAgent {
    const agent = sources.agents().get(name);
    if (!agent) throw new NotFound('The config has no agent of this name.');
    return agent;
  }

  function summarize(agent: AdminAgent, tasks: TaskOverview | undefined): AgentSummary {
    const { settings, upstream } = agent;
    const authenticator = authenticatorOf(agent);
    const { card, warnings } = agent.cards.report;
    const gaps =
      authenticator?.warnings.map((remedy) => ({ message: 'Security is not fully configured.', remedy })) ?? [];
    return {
      name: settings.name,
      title: card?.name,
      url: `${baseOf(settings.name)}/`,
      ...statusOf(agent, tasks),
      warnings: [...gaps, ...warnings],
      versions: card?.versions ?? [],
      bindings: card?.bindings ?? [],
      auth: authOf(agent),
      public: authenticator?.isPublic ?? false,
      replicas: upstream.replicas.map(({ id, healthy, busy, problem }) => ({ url: id, healthy, busy, problem })),
      traffic: sources.history.traffic(Date.now(), settings.name),
      tasks,
    };
  }

  api.get('/api/agents', { schema: listSchema }, async ({ query }) => {
    const { search = '', sort, offset, limit = Infinity } = query;
    const counts = await taskCountsOf(sources);
    const [now, words] = [Date.now(), wordsOf(search)];
    const matches = Array.from(sources.agents(), ([name, agent]) => {
      const tasks = counts?.get(name);
      return { name, agent, tasks, health: statusOf(agent, tasks).health, traffic: sources.history.totals(now, name) };
    }).filter(({ agent, health }) => hasWords(words, [health, ...textsOf(agent)]));
    if (sort) matches.sort(AGENT_ORDERS[sort]);
    if (query.reverse === 'true') matches.reverse();
    const agents: AgentSummary[] = [];
    for (const { agent, tasks } of matches.slice(offset, offset + limit)) {
      agents.push(summarize(agent, tasks));
      if (agents.length % AGENTS_PER_TICK === 0) await nextTurn();
    }
    return { agents, total: matches.length };
  });

  api.get('/api/agents/:name', { schema: detailSchema }, async ({ params: { name } }) => {
    const agent = agentNamed(name);
    const counts = await taskCountsOf(sources);
    const { card } = agent.cards.report;
    const { host, listed, ownership, allow, require, push } = agent.settings;
    return {
      ...summarize(agent, counts?.get(name)),
      now: Date.now(),
      description: card?.description,
      version: card?.version,
      skills: card?.skills ?? [],
      translated: card?.translated ?? [],
      host,
      listed,
      ownership: authenticatorOf(agent)?.hasOwnership === false ? ('off' as const) : ownership,
      allow: allow?.map(describeSelector),
      require,
      push: push.mode,
      cardSource: card?.source,
      cardFetchedAt: agent.cards.fetchedAt,
      callers: sources.history.callers(Date.now(), name),
    };
  });

  api.get('/api/agents/:name/card', { schema: cardSchema }, async ({ params: { name }, query }) => {
    const { cards } = agentNamed(name);
    const generation = query.version === '1.0' ? 'modern' : 'legacy';
    const original = cards.current?.originals[generation];
    const published = await cards.published(baseOf(name), generation);
    if (!original || !published) throw new NotFound('The gateway has no card for this agent yet. See its problems.');
    return { original, published };
  });
}

/** Undefined until the agent's card has been read. */
function authenticatorOf(agent: AdminAgent) {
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
  const down = upstream.replicas.filter(({ healthy }) => !healthy);
  // When no replica gave a card, the card's own error says more than each replica's.
  const explained = card ? down : down.filter(({ problem }) => !problem?.startsWith(NO_CARD));
  const problems = explained.map(({ id, problem = '' }) => replicaAdvice(id, problem));
  const isDown = down.length === upstream.replicas.length;
  const isUnreachable = explained.length === upstream.replicas.length;
  if (error && !isUnreachable) problems.push(error);
  if (authProblem) problems.push({ message: 'Every call is refused with 503.', remedy: authProblem });
  if (tasks) problems.push(...failingTasks(tasks));

  if (isDown || authProblem || (error && !card)) return { health: 'down', problems };
  if (!card) return { health: 'starting', problems };
  return { health: problems.length > 0 ? 'degraded' : 'up', problems };
}

/** Undefined while the store is down, so that the rest of a page can still be shown. */
export async function taskCountsOf({ ledger }: AdminSources): Promise<Map<string, TaskOverview> | undefined> {
  try {
    return await ledger.overview(windowStart(Date.now()));
  } catch (error) {
    if (error instanceof Refusal) return undefined;
    throw error;
  }
}
