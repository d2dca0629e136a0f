import { z } from 'zod';
import { count, list, now, taskState, time } from './common.js';

const figures = z.object({
  calls: count,
  failed: count.describe('The agent erred, was silent, or could not be used.'),
  refused: count.describe("The gateway turned the call down, or the agent turned down a caller's mistake."),
  p50Ms: z.number().nullable().describe('Estimated from a histogram. For a stream, the wait for its first event.'),
  p95Ms: z.number().nullable(),
});

export const traffic = figures
  .extend({
    callsPerSecond: z.number(),
    from: time('The start of the first step'),
    stepMs: count,
    steps: list(figures).describe('Oldest first. The last is still filling.'),
  })
  .describe('The calls that this process finished in the last five minutes.');

export const taskCounts = z
  .object({
    open: z.partialRecord(taskState, count).describe('By the state last seen, the unobserved included.'),
    waiting: count.optional().describe('Last seen waiting on their caller, the unobserved included.'),
    stuck: count,
    unobserved: count,
    failed: count.describe('In the last five minutes.'),
    completed: count.describe('In the last five minutes.'),
  })
  .optional()
  .describe('Missing while the store cannot be read.');

const advice = z.object({ message: z.string(), remedy: z.string() });

export const callerUse = z.object({ caller: z.string(), calls: count, errors: count });

export const health = z
  .enum(['up', 'degraded', 'down', 'starting'])
  .describe(
    'down: calls cannot be served. degraded: they can, but a replica is down, the card is stale or most tasks fail.',
  );

export const agentSummary = z.object({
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
      id: z.string().describe('What its tasks are tied to.'),
      name: z.string().describe("Its pod's name, or else its id."),
      url: z.string(),
      release: z.string().optional(),
      weight: z.number(),
      draining: z.boolean().describe('It has weight 0 or is terminating, so it gets no new work.'),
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

const rollout = z
  .object({
    openTasks: z.record(z.string(), count).describe('By the id of the replica that holds them.'),
    orphanedTasks: count.describe('Open tasks whose replica has left.'),
    partial: z.boolean().describe('There are too many open tasks to read them all, so their counts may be too low.'),
    releases: z
      .array(
        z.object({
          name: z.string(),
          replicas: count,
          share: z.number().describe('Its part of new work by weight, from 0 to 1.'),
          open: count,
          completed: count,
          failed: count,
          canceled: count,
          rejected: count,
          abandoned: count,
        }),
      )
      .describe("Each release's open tasks, and how its tasks ended in the last hour, on all gateways."),
  })
  .describe('Missing for one fixed replica with no release, and while the store is down.');

export const agentDetail = agentSummary.extend({
  now,
  description: z.string().optional(),
  version: z.string().optional().describe("The agent's own version."),
  skills: list(z.object({ id: z.string(), name: z.string(), description: z.string(), tags: list(z.string()) })),
  translated: list(z.string()).describe('Each dialect that the gateway adds, and the one that the agent is asked in.'),
  maintainer: z.string().optional(),
  source: z.string().optional().describe('The included file or Service that it comes from. Missing for the main file.'),
  host: z.string().optional().describe('The host name at whose root it is served too.'),
  listed: z.boolean().describe('Whether the catalog shows it.'),
  ownership: z.enum(['strict', 'adopt', 'off']).describe('In effect, so off for an agent that requires no credential.'),
  allow: list(z.string()).optional().describe('The only callers admitted.'),
  require: z.string().optional().describe('The CEL rule that every call must meet.'),
  push: z.enum(['passthrough', 'relay', 'off']),
  cardSource: z.string().optional().describe('The URL or file where its card was found.'),
  cardFetchedAt: time('When its card was last accepted').optional(),
  rollout: rollout.optional(),
  callers: list(callerUse).describe('Who called it through this process in the last five minutes, busiest first.'),
});

const card = z.record(z.string(), z.unknown());

export const cardPair = z.object({
  original: card.describe('As the agent gives it.'),
  published: card.describe('As clients get it.'),
});

export type Advice = z.output<typeof advice>;
export type AgentDetail = z.output<typeof agentDetail>;
export type AgentPage = z.output<typeof agentPage>;
export type AgentSummary = z.output<typeof agentSummary>;
export type CardPair = z.output<typeof cardPair>;
export type Health = z.output<typeof health>;
export type TaskCounts = z.output<typeof taskCounts>;
export type TrafficFigures = z.output<typeof figures>;
export type TrafficWindow = z.output<typeof traffic>;
export type Rollout = z.output<typeof rollout>;
