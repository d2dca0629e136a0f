import { z } from 'zod';
import { OUTCOMES } from '../../model/refusal.js';
import { ANONYMOUS } from '../history/callers.js';
import type { CallRecord } from '../history/history.js';
import { verdictOf } from '../history/traffic.js';
import type { AdminSources } from '../sources.js';
import { explain } from './explain.js';
import { type Api, filter, pageSize, replies } from './routing.js';
import { callPage } from './schemas.js';

const querystring = z.strictObject({
  agent: filter("An agent's name."),
  caller: filter("A consumer's name, issuer:subject, or (anonymous)."),
  outcome: z
    .enum(['errors', ...OUTCOMES])
    .optional()
    .describe('errors: all that were refused or failed.'),
  search: filter(
    "An HTTP status, an agent's error code, or part of an id (request, task or trace), method, path, caller, address or refusal.",
  ),
  limit: pageSize,
  cursor: z.coerce.number().int().optional().describe('`next` of the page before.'),
});

const schema = {
  operationId: 'listCalls',
  summary: 'The calls that this process finished lately, refusals included, newest first',
  querystring,
  response: replies(callPage),
};

export function callRoutes(api: Api, { history }: AdminSources): void {
  api.get('/api/calls', { schema }, async ({ query }) => {
    const found = history.calls((call) => matches(call, query));
    const calls = found.slice(0, query.limit).map(explain);
    return { calls, next: found.length > calls.length ? String(calls.at(-1)?.sequence) : undefined };
  });
}

function matches(call: CallRecord, { agent, caller, outcome, search, cursor }: z.output<typeof querystring>): boolean {
  return (
    (cursor === undefined || call.sequence < cursor) &&
    (!agent || call.agent === agent) &&
    (!caller || (call.caller ?? ANONYMOUS) === caller) &&
    (!outcome || (outcome === 'errors' ? verdictOf(call) !== 'ok' : call.outcome === outcome)) &&
    (!search || mentions(call, search.toLowerCase()))
  );
}

function mentions(call: CallRecord, text: string): boolean {
  // Three digits turn up in many a random id.
  if (/^[1-5]\d\d$/.test(text)) return call.status === Number(text) || call.requestId === text || call.taskId === text;
  if (/^-32\d{3}$/.test(text)) return call.errorCode === Number(text);
  const { requestId, taskId, traceId, method, path, caller, address, reason, message, detail } = call;
  return [requestId, taskId, traceId, method, path, caller, address, reason, message, detail].some((field) =>
    field?.toLowerCase().includes(text),
  );
}
