import { z } from 'zod';
import { count, list, taskState, time } from './fields.js';

const figures = z.object({
  calls: count,
  failed: count.describe("Errors that are the agent's or the gateway's."),
  refused: count.describe("Errors that are the caller's."),
  p50Ms: z.number().nullable().describe('Estimated from a histogram. For a stream, the wait for its first event.'),
  p95Ms: z.number().nullable(),
});

const traffic = figures
  .extend({
    callsPerSecond: z.number(),
    from: time('The start of the first step'),
    stepMs: count,
    steps: list(figures).describe('Oldest first. The last is still filling.'),
  })
  .describe('The calls that this process finished in the last five minutes.');

const taskCounts = z
  .object({
    open: z.partialRecord(taskState, count).describe('By state, without the unobserved.'),
    waiting: count.optional().describe('Last seen waiting on their caller, the unobserved included.'),
    stuck: count,
    unobserved: count,
  })
  .optional()
  .describe('Missing while the store cannot be read.');

const advice = z.object({ message: z.string(), remedy: z.string() });

const callerUse = z.object({ caller: z.string(), calls: count, errors: count });

const health = z
  .enum(['up', 'degraded', 'down', 'starting'])
  .describe('down: calls cannot be served. degraded: they can, but a replica is down or the card is stale.');

const agentSummary = z.object({
  name: z.string(),
  title: z.string().optional().describe('The name in its card.'),
  url: z.string().describe('The URL to give to clients.'),
  health,
  problems: list(advice).describe('Why it is down or degraded.'),
  warnings: list(advice),
  versions: list(z.string()).describe('Protocol versions, newest first.'),
  bindings: list(z.string()),
  auth: z.string().optional().describe('The effective auth in plain words. Missing until a card has been read.'),
  public: z.boolean().describe('Callers with no credential are admitted.'),
  replicas: list(
    z.object({
      url: z.string(),
      healthy: z.boolean(),
      busy: count.describe('Calls in flight from this process.'),
      problem: z.string().optional(),
    }),
  ),
  traffic,
  tasks: taskCounts,
});

export const agentPage = z.object({
  agents: list(agentSummary),
  total: count.describe('How many agents match, on all pages.'),
});

export const agentDetail = agentSummary.extend({
  description: z.string().optional(),
  version: z.string().optional().describe("The agent's own version."),
  skills: list(z.object({ id: z.string(), name: z.string(), description: z.string(), tags: list(z.string()) })),
  host: z.string().optional().describe('The host name at whose root it is served too.'),
  listed: z.boolean().describe('Whether the catalog shows it.'),
  ownership: z.enum(['strict', 'adopt', 'off']).describe('In effect, so off for an agent that requires no credential.'),
  allow: list(z.string()).optional().describe('The only callers admitted.'),
  require: z.string().optional().describe('The CEL rule that every call must meet.'),
  push: z.enum(['passthrough', 'relay', 'off']),
  cardSource: z.string().optional().describe('The URL or file where its card was found.'),
  cardFetchedAt: time('When its card was last accepted').optional(),
  callers: list(callerUse).describe(
    'Who called it through this process in this minute and the four before, busiest first.',
  ),
});

const card = z.record(z.string(), z.unknown());

export const cardPair = z.object({
  original: card.describe('As the agent gives it.'),
  published: card.describe('As clients get it.'),
});

export const fleet = z.object({
  agents: z.record(health, count).describe('How many agents are in each health.'),
  troubled: list(agentSummary.pick({ name: true, health: true, problems: true })).describe(
    'Up to five agents that are down, or else degraded.',
  ),
  traffic,
  tasks: taskCounts,
  uses: list(callerUse.extend({ agent: z.string() })).describe(
    'The busiest pairs of caller and agent that this process saw in this minute and the four before.',
  ),
  omittedUses: count,
});

export const gatewayInfo = z.object({
  instance: z.string().describe('The host name of this process.'),
  startedAt: time('When this process started'),
  now: time('Its clock'),
  store: z.enum(['embedded', 'redis']).describe('With redis, tasks are those of every gateway that shares it.'),
  agents: list(z.string()).describe('The names of its agents.'),
  publicUrl: z.string().describe('Where clients reach the data listener.'),
  traceUrl: z.string().optional().describe('A link to a trace, with {traceId} in it.'),
});

export type Advice = z.output<typeof advice>;
export type AgentDetail = z.output<typeof agentDetail>;
export type AgentPage = z.output<typeof agentPage>;
export type AgentSummary = z.output<typeof agentSummary>;
export type CardPair = z.output<typeof cardPair>;
export type Fleet = z.output<typeof fleet>;
export type GatewayInfo = z.output<typeof gatewayInfo>;
export type Health = z.output<typeof health>;
export type TaskCounts = z.output<typeof taskCounts>;
export type Traffic = z.output<typeof traffic>;
