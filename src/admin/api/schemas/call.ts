import { z } from 'zod';
import { BINDINGS } from '../../../model/call.js';
import { STREAM_ENDS } from '../../../model/call-report.js';
import { OUTCOMES } from '../../../model/refusal.js';
import { count, list, taskState, time } from './common.js';

export const call = z.object({
  sequence: count.describe('Rises with each call that this process finishes.'),
  requestId: z.string().describe('Its X-Request-Id.'),
  at: time('When it arrived'),
  endedAt: time('When it ended'),
  agent: z.string().optional().describe('Missing when its path named no agent.'),
  httpMethod: z.string(),
  path: z.string(),
  address: z.string().describe("The client's address."),
  userAgent: z.string().optional(),
  method: z.string().optional().describe('The 1.0 name of its operation. Missing when it was not read as one.'),
  binding: z.enum(BINDINGS),
  version: z.string(),
  caller: z.string().optional(),
  status: count.describe('The HTTP status, or 499 when the caller left before one was sent.'),
  outcome: z.enum(OUTCOMES),
  reason: z.string().optional().describe("The stable reason of the gateway's refusal."),
  explanation: z.string().optional().describe('What went wrong, in plain words.'),
  detail: z.string().optional().describe('More about it, which the caller was not told.'),
  remedy: z.string().optional(),
  errorCode: z.number().optional().describe("The code of the agent's own error."),
  durationMs: z.number(),
  replica: z.string().optional(),
  taskId: z.string().optional(),
  state: taskState.optional().describe('The last state that the agent reported in it.'),
  streamEvents: count.optional(),
  streamEnd: z.enum(STREAM_ENDS).optional(),
  guardrails: z.string().optional().describe('What guardrails decided, and how often.'),
  traceId: z.string().optional(),
});

export const callPage = z.object({
  calls: list(call),
  total: count.describe(
    'How many match. With `recent`, that is the figure, which includes calls that are no longer kept.',
  ),
  kept: count.describe('How many of those can be listed, on all pages.'),
  incomplete: z.boolean().describe('With `recent`: calls were dropped, and no figure says how many of them matched.'),
  next: z.string().optional().describe('The cursor of the next page.'),
});

export type Call = z.output<typeof call>;
export type CallPage = z.output<typeof callPage>;
