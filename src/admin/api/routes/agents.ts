import { setImmediate as nextTurn } from 'node:timers/promises';
import { z } from 'zod';
import { describeSelector } from '../../../model/caller.js';
import type { AdminAgent, AdminSources } from '../../sources.js';
import { agentQuery, authenticatorOf, baseOf, findAgents, summarize, taskCountsOf } from '../agent-summary.js';
import { HttpError } from '../errors.js';
import { rolloutOf } from '../rollout.js';
import { type Api, replies } from '../routing.js';
import { type AgentSummary, agentDetail, agentPage, cardPair } from '../schemas/agent.js';

const AGENTS_PER_TICK = 25;

const params = z.object({ name: z.string() });

const listSchema = {
  operationId: 'listAgents',
  summary: 'The agents',
  querystring: agentQuery.extend({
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
  function agentNamed(name: string): AdminAgent {
    const agent = sources.agents().get(name);
    if (!agent) throw new HttpError(404, 'The config has no agent of this name.');
    return agent;
  }

  api.get('/api/agents', { schema: listSchema }, async ({ query }) => {
    const { offset, limit = Infinity } = query;
    const matches = findAgents(sources, query, await taskCountsOf(sources), Date.now());
    const agents: AgentSummary[] = [];
    for (const match of matches.slice(offset, offset + limit)) {
      agents.push(summarize(sources, match, Date.now()));
      if (agents.length % AGENTS_PER_TICK === 0) await nextTurn();
    }
    return { agents, total: matches.length };
  });

  api.get('/api/agents/:name', { schema: detailSchema }, async ({ params: { name } }) => {
    const agent = agentNamed(name);
    const counts = await taskCountsOf(sources);
    const { card } = agent.cards.report;
    const { host, listed, ownership, allow, require, push } = agent.settings;
    const now = Date.now();
    return {
      ...summarize(sources, { agent, tasks: counts?.get(name) }, now),
      now,
      description: card?.description,
      version: card?.version,
      skills: card?.skills ?? [],
      translated: card?.translated ?? [],
      maintainer: agent.settings.maintainer,
      source: agent.settings.source?.id,
      host,
      listed,
      ownership: authenticatorOf(agent)?.hasOwnership === false ? ('off' as const) : ownership,
      allow: allow?.map(describeSelector),
      require,
      push: push.mode,
      cardSource: card?.source,
      cardFetchedAt: agent.cards.fetchedAt,
      rollout: await rolloutOf(agent, sources),
      callers: sources.history.callers(now, name),
    };
  });

  api.get('/api/agents/:name/card', { schema: cardSchema }, async ({ params: { name }, query }) => {
    const { cards } = agentNamed(name);
    const generation = query.version === '1.0' ? 'modern' : 'legacy';
    const original = cards.current?.originals[generation];
    const published = await cards.publisher.published(baseOf(sources, name), generation);
    if (!original || !published)
      throw new HttpError(404, 'The gateway has no card for this agent yet. See its problems.');
    return { original, published };
  });
}
