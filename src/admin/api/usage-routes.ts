import { z } from 'zod';
import { DIMENSIONS, toCsv } from '../../usage/report.js';
import { dateOf, dayOf } from '../../usage/rollups.js';
import type { AdminSources } from '../sources.js';
import { type Api, filter, replies } from './routing.js';

const DEFAULT_DAYS = 30;

const sum = (what: string) => z.number().describe(what);

const usageReport = z.object({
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

const day = (what: string) =>
  z
    .union([z.iso.date(), z.iso.datetime({ offset: true })], 'write a date such as 2027-03-01')
    .refine((text) => text >= '1970' && text < '9999', 'write a date such as 2027-03-01')
    .optional()
    .describe(what);

const schema = {
  operationId: 'getUsage',
  summary: 'Calls, tasks, tokens and cost, charged to the caller at the root',
  querystring: z
    .strictObject({
      by: z.enum(DIMENSIONS).default('team').describe('What each row is.'),
      from: day(`The first day, in UTC. Unset: the period has ${DEFAULT_DAYS} days.`),
      to: day('The last day, which is included. Unset: today.'),
      team: filter('Only this team.'),
      caller: filter('Only this caller.'),
      agent: filter('Only this agent.'),
      format: z.enum(['json', 'csv']).default('json'),
    })
    .refine(({ from, to }) => !from || !to || Date.parse(from) <= Date.parse(to), {
      path: ['from'],
      error: 'is after `to`; swap them',
    }),
  response: replies(usageReport),
};

export function usageRoutes(api: Api, { usage }: AdminSources): void {
  api.get('/api/usage', { schema }, async ({ query }, reply) => {
    const last = dayOf(query.to ? Date.parse(query.to) : Date.now());
    const first = query.from ? dayOf(Date.parse(query.from)) : last - DEFAULT_DAYS + 1;
    const rows = await usage.report({ ...query, from: first, to: last });
    const [from, to] = [dateOf(first), dateOf(last)];
    if (query.format === 'json') return { from, to, rows };
    reply.header('content-disposition', `attachment; filename="usage-by-${query.by}-${from}-${to}.csv"`);
    return reply.type('text/csv; charset=utf-8').send(toCsv(rows, query.by) as never);
  });
}
