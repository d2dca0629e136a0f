import { setImmediate as nextTurn } from 'node:timers/promises';
import { z } from 'zod';
import { describeSelector } from '../../model/caller.js';
import type { AdminAgent, AdminSources } from '../sources.js';
import { type AgentSummary, agentDetail, agentPage, cardPair, type TaskCounts } from './agent-schemas.js';
import { statusOf, taskCountsOf } from './agent-status.js';
import { NotFound } from './errors.js';
import { filter, problem } from './fields.js';
import type { Api } from './typed-routes.js';

const AGENTS_A_TURN = 25;

const params = z.object({ name: z.string() });

const listSchema = {
  operationId: 'listAgents',
  summary: 'The agents, in the order of the config',
  querystring: z.strictObject({
    search: filter("Part of an agent's name, or of the name in its card."),
    offset: z.coerce.number().int().min(0).default(0).describe('How many agents to skip.'),
    limit: z.coerce.number().int().min(1).optional().describe('Unset: all.'),
  }),
  response: { 200: agentPage, default: problem },
};

const detailSchema = {
  operationId: 'getAgent',
  summary: 'One agent',
  params,
  response: { 200: agentDetail, default: problem },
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
  response: { 200: cardPair, default: problem },
};

export function agentRoutes(api: Api, sources: AdminSources): void {
  const baseOf = (name: string) => `${sources.publicRoot()}/agents/${name}`;

  function agentNamed(name: string): AdminAgent {
    const agent = sources.agents().get(name);
    if (!agent) throw new NotFound('The config has no agent of this name.');
    return agent;
  }

  function summarize(agent: AdminAgent, tasks: TaskCounts): AgentSummary {
    const { settings, authenticator, upstream } = agent;
    const { card, warnings } = agent.cards.report;
    const gaps =
      authenticator?.warnings.map((remedy) => ({ message: 'Security is not fully configured.', remedy })) ?? [];
    return {
      name: settings.name,
      title: card?.name,
      url: `${baseOf(settings.name)}/`,
      ...statusOf(agent),
      warnings: [...gaps, ...warnings],
      versions: card?.versions ?? [],
      bindings: card?.bindings ?? [],
      auth: authenticator?.problem ? 'Every call is refused.' : authenticator?.summary,
      public: authenticator?.isPublic ?? false,
      replicas: upstream.replicas.map(({ id, healthy, busy, problem }) => ({ url: id, healthy, busy, problem })),
      traffic: sources.history.traffic(Date.now(), settings.name),
      tasks,
    };
  }

  api.get('/api/agents', { schema: listSchema }, async ({ query: { search, offset, limit = Infinity } }) => {
    const wanted = search?.toLowerCase();
    const matches = [...sources.agents().values()].filter(
      ({ settings, cards }) =>
        !wanted || `${settings.name}\n${cards.report.card?.name ?? ''}`.toLowerCase().includes(wanted),
    );
    const counts = await taskCountsOf(sources);
    const agents: AgentSummary[] = [];
    for (const agent of matches.slice(offset, offset + limit)) {
      agents.push(summarize(agent, counts?.get(agent.settings.name)));
      if (agents.length % AGENTS_A_TURN === 0) await nextTurn();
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
      description: card?.description,
      version: card?.version,
      skills: card?.skills ?? [],
      host,
      listed,
      ownership: agent.authenticator?.hasOwnership === false ? ('off' as const) : ownership,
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
