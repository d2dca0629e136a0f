import { z } from 'zod';
import { EVENT_KINDS } from '../../../model/agent-event.js';
import { call } from './call.js';
import { count, list, now, taskState, time } from './common.js';

const taskSummary = z.object({
  agent: z.string(),
  id: z.string(),
  contextId: z.string().optional(),
  state: taskState,
  owner: z.string().optional().describe('The caller whose task it is. Missing when it is anonymous.'),
  replica: z.string().optional(),
  release: z.string().optional().describe('The release on which it began.'),
  startedAt: time('When it was first seen'),
  changedAt: time('When it entered its state'),
  finishedAt: time('When it finished').optional(),
  stuck: z
    .boolean()
    .describe('The agent has shown no progress for `tasks.stuckAfter`, or has worked for `tasks.maxAge`.'),
  unobserved: z.boolean().describe('It has gone quiet, and the gateway cannot ask the agent about it.'),
  abandoned: z.boolean().describe('It never finished: the agent lost it, or its retention ran out.'),
  unnamed: z
    .literal(true)
    .optional()
    .describe("A blocking send that is running. The agent has not named its task, so `id` is the gateway's own."),
});

export const taskPage = z.object({
  now,
  tasks: list(taskSummary),
  next: z.string().optional().describe('The cursor of the next page. A short or empty page can have one.'),
});

const step = z.object({
  state: taskState,
  at: time('When it was seen'),
  durationMs: z.number().optional().describe('The time in this state. Missing on the last step.'),
  via: z
    .enum(['call', 'list', 'webhook', 'follow_up', 'implied'])
    .describe('How it was seen. implied: the agent reported nothing while a caller waited.'),
  traceId: z.string().optional(),
});

const streamEvent = z.object({
  requestId: z.string().describe('The call whose stream carried it.'),
  at: time('When it passed'),
  kind: z.enum(EVENT_KINDS),
  state: taskState.optional(),
  artifactId: z.string().optional(),
  size: count.describe('In bytes.'),
});

const delivery = z.object({
  webhook: z.string().describe("The webhook's origin. Its path can be a secret."),
  receivedAt: time('When the agent sent it'),
  kind: z.enum(EVENT_KINDS),
  state: taskState.optional(),
  result: z.enum(['queued', 'retrying', 'delivered', 'gave_up', 'canceled']),
  attempts: count,
  settledAt: time('When it was delivered, given up or canceled').optional(),
  nextAttemptAt: time('When it is tried again').optional(),
  problem: z.string().optional().describe('Why the last attempt failed.'),
});

const taskUsage = z
  .object({ inputTokens: count, outputTokens: count })
  .optional()
  .describe('Unset: the agent reported none.');

const treeNode = z.object({
  agent: z.string(),
  task: taskSummary
    .extend({ usage: taskUsage })
    .optional()
    .describe('Missing for a send that was answered with a message, or has only just begun.'),
  depth: count,
  parent: count.optional().describe("Its parent's place in the list. Missing for the root."),
  beganFailure: z.literal(true).optional().describe('It failed, as its parent did, and nothing below it had.'),
});

export const taskDetail = taskSummary.extend({
  now,
  parent: z
    .object({ agent: z.string(), id: z.string().optional().describe('Missing while the parent has no task.') })
    .optional()
    .describe('The send during which its caller made this one. Missing for a root.'),
  children: list(z.object({ agent: z.string(), id: z.string(), state: taskState })).describe('The tasks it started.'),
  tree: list(treeNode).describe('Its whole tree. Each node comes before its descendants.'),
  treeIsPartial: z.boolean().describe('The tree has too many tasks to list them all.'),
  rootCaller: z.string().optional().describe('The caller at the root of its tree. Missing when that is anonymous.'),
  team: z.string().optional().describe("The root caller's team."),
  reason: z.string().optional().describe("Why it failed or was rejected, in the agent's words."),
  noReason: z.string().optional().describe('Why the agent gave no `reason` when it was asked.'),
  usage: taskUsage,
  timeline: list(step).describe('Its states, oldest first.'),
  omittedSteps: count.describe('Steps dropped from the middle of a long timeline.'),
  traceIds: list(z.string()).describe('The trace that started it comes first.'),
  calls: list(call).describe('Its latest calls that this process remembers, oldest first.'),
  events: list(streamEvent).describe('Its latest stream events that this process remembers, oldest first.'),
  deliveries: list(delivery).describe('Its relayed push notifications, oldest first.'),
});

export type Delivery = z.output<typeof delivery>;
export type Step = z.output<typeof step>;
export type StreamEvent = z.output<typeof streamEvent>;
export type TaskDetail = z.output<typeof taskDetail>;
export type TaskPage = z.output<typeof taskPage>;
export type TaskSummary = z.output<typeof taskSummary>;
