import { z } from 'zod';
import { agentPage, agentSummary, callerUse, health, taskCounts, traffic } from './agent.js';
import { count, list, now, time } from './common.js';

export const fleet = z.object({
  agents: z.record(health, count).describe('How many agents are in each health.'),
  troubled: list(agentSummary.pick({ name: true, health: true, problems: true })).describe(
    'Up to five agents that are down, or else degraded.',
  ),
  traffic,
  tasks: taskCounts,
  uses: list(
    callerUse.extend({
      agent: z.string(),
      callerCalls: count.describe("All of the caller's calls."),
      agentCalls: count.describe("All of the agent's calls."),
    }),
  ).describe('The busiest pairs of caller and agent that this process saw in the last five minutes.'),
  omittedUses: count,
  delegations: list(
    callerUse.extend({
      agent: z.string(),
      callerCalls: count.describe("All of the calling agent's sends."),
      agentCalls: count.describe('All the sends that the agent got from agents.'),
    }),
  ).describe('The same for agents that call agents. `caller` is the agent whose work made the sends.'),
  page: agentPage.describe('Up to 20 agents, counted at the same moment as the totals.'),
});

export const gatewayInfo = z.object({
  instance: z.string().describe('The host name of this process.'),
  startedAt: time('When this process started'),
  now,
  config: z.object({
    failedAt: time('When the latest reload failed, so that an older config is served').optional(),
    problems: list(z.string()).describe('Why it failed.'),
    needsRestart: list(z.string()).describe('Settings that were changed, and are read only at start-up.'),
  }),
  brokenSources: count.describe('How many included files and Services have a mistake.'),
  store: z.enum(['embedded', 'redis']).describe('With redis, tasks are those of every gateway that shares it.'),
  user: z.object({ name: z.string(), isOperator: z.boolean() }).describe('Who is asking, and whether they may act.'),
  agents: list(z.string()).describe('The names of its agents.'),
  publicUrl: z.string().describe('Where clients reach the data listener.'),
  traceUrl: z.string().optional().describe('A link to a trace, with {traceId} in it.'),
});

export type Fleet = z.output<typeof fleet>;
export type GatewayInfo = z.output<typeof gatewayInfo>;
