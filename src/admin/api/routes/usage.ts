import { z } from 'zod';
import { DIMENSIONS, toCsv } from '../../../usage/report.js';
import { dateOf, dayOf } from '../../../usage/rollups.js';
import type { AdminSources } from '../../sources.js';
import { type Api, filter, replies } from '../routing.js';
import { usageReport } from '../schemas/usage.js';

const DEFAULT_DAYS = 30;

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
