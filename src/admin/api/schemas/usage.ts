import { z } from 'zod';

const sum = (what: string) => z.number().describe(what);

export const usageReport = z.object({
  from: z.string().describe('The first day, in UTC.'),
  to: z.string().describe('The last day.'),
  rows: z.array(
    z.object({
      team: z.string().optional(),
      caller: z.string().optional(),
      agent: z.string().optional(),
      day: z.string().optional(),
      calls: sum('Calls of every method.'),
      refusedCalls: sum('Of those, the ones that the gateway refused.'),
      failedCalls: sum('Of those, the ones that the agent failed.'),
      tasks: sum('Tasks that started.'),
      completed: sum('Tasks that completed.'),
      failed: sum('Tasks that failed.'),
      canceled: sum('Tasks that were canceled.'),
      rejected: sum('Tasks that were rejected.'),
      abandoned: sum('Tasks that were never seen to end.'),
      reported: sum('Tasks and direct messages that reported tokens. With 0, the tokens are unknown.'),
      inputTokens: sum('As reported.'),
      outputTokens: sum('As reported, thinking included.'),
      unpricedTokens: sum('Tokens that had no price, and so are not in `cost`.'),
      cost: sum('At the prices of the time.'),
    }),
  ),
});

export type UsageReport = z.output<typeof usageReport>;
