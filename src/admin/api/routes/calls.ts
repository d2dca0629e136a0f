import { z } from 'zod';
import { ANONYMOUS_NAME } from '../../../model/caller.js';
import { OUTCOMES } from '../../../model/refusal.js';
import { hasWords, wordsOf } from '../../../util/text.js';
import type { CallRecord, History } from '../../history/history.js';
import { verdictOf } from '../../history/traffic.js';
import { windowStart } from '../../history/window.js';
import type { AdminSources } from '../../sources.js';
import { explain } from '../explain.js';
import { labelOf } from '../labels.js';
import { type Api, filter, flag, pageSize, replies } from '../routing.js';
import { callPage } from '../schemas/call.js';

/** The values of `outcome` that stand for several. */
const GROUPS = { errors: ['failed', 'refused'], failed: ['failed'], refused: ['refused'] } as const;

const querystring = z.strictObject({
  agent: filter("An agent's name."),
  caller: filter("A consumer's name, issuer:subject, or (anonymous)."),
  outcome: z
    .enum(['errors', 'failed', 'refused', ...OUTCOMES])
    .optional()
    .describe('failed and refused: all that the figures count so. errors: both.'),
  recent: flag('only those of the last five minutes, which the figures count.'),
  search: filter(
    "Words that must all be found: an HTTP status, an agent's error code, or part of any text of the call.",
  ),
  limit: pageSize,
  cursor: z.coerce.number().int().optional().describe('`next` of the page before.'),
});

type Query = z.output<typeof querystring>;

const schema = {
  operationId: 'listCalls',
  summary: 'The calls that this process finished lately, refusals included, newest first',
  querystring,
  response: replies(callPage),
};

export function callRoutes(api: Api, { history }: AdminSources): void {
  api.get('/api/calls', { schema }, async ({ query }) => {
    const { cursor = Infinity, limit, outcome } = query;
    const now = Date.now();
    const from = query.recent === 'true' ? windowStart(now) : undefined;
    const words = wordsOf(query.search ?? '');
    const found = history.calls((call) => call.endedAt >= (from ?? 0) && matches(call, query) && mentions(call, words));
    const rest = found.filter(({ sequence }) => sequence < cursor);
    const calls = rest.slice(0, limit).map(explain);
    const mayBeShort = from !== undefined && history.hasDropped(verdictsOf(outcome), from);
    const counted = mayBeShort ? figureFor(history, query, now) : undefined;
    return {
      calls,
      total: Math.max(found.length, counted ?? 0),
      kept: found.length,
      incomplete: mayBeShort && counted === undefined,
      next: rest.length > calls.length ? String(calls.at(-1)?.sequence) : undefined,
    };
  });
}

const isGroup = (outcome: string): outcome is keyof typeof GROUPS => outcome in GROUPS;

function verdictsOf(outcome: Query['outcome']): readonly ReturnType<typeof verdictOf>[] {
  if (!outcome) return ['ok', ...GROUPS.errors];
  return isGroup(outcome) ? GROUPS[outcome] : [verdictOf({ outcome })];
}

/** How many calls the figures count for a filter. Undefined for one that they do not count by. */
function figureFor(history: History, { agent, caller, outcome, search }: Query, now: number): number | undefined {
  if (search || (outcome && !isGroup(outcome))) return undefined;
  if (!caller) {
    const { calls, failed, refused } = history.totals(now, agent || undefined);
    return { calls, failed, refused, errors: failed + refused }[outcome ?? 'calls'];
  }
  const counts = history.callers(now, agent || undefined).find((use) => use.caller === caller);
  return outcome ? (outcome === 'errors' ? counts?.errors : undefined) : counts?.calls;
}

function matches(call: CallRecord, { agent, caller, outcome }: Query): boolean {
  return (
    (!agent || call.agent === agent) &&
    (!caller || (call.caller ?? ANONYMOUS_NAME) === caller) &&
    (!outcome || (isGroup(outcome) ? verdictsOf(outcome).includes(verdictOf(call)) : call.outcome === outcome))
  );
}

/** Looks in all that the console shows of a call, in its row or once it is opened. */
function mentions(record: CallRecord, words: readonly string[]): boolean {
  if (words.length === 0) return true;
  const call = explain(record);
  const { requestId, taskId, traceId, status, errorCode, explanation, detail, remedy } = call;
  const fields = [
    ...[requestId, taskId, traceId, call.method, call.httpMethod, call.path, call.address, call.userAgent],
    ...[
      call.agent ?? 'no agent',
      call.caller ?? ANONYMOUS_NAME,
      call.replica,
      call.state?.replace('_', ' '),
      call.state,
    ],
    ...[labelOf(call), call.outcome, call.reason, explanation, detail, remedy],
  ];
  // Three digits turn up in many a random id.
  const isCode = (word: string) => /^([1-5]|-32\d)\d\d$/.test(word);
  const exact = [String(status), String(errorCode), requestId, taskId, ...(explanation?.match(/-?\d+/g) ?? [])];
  return (
    words.filter(isCode).every((code) => exact.includes(code)) &&
    hasWords(
      words.filter((word) => !isCode(word)),
      fields,
    )
  );
}
