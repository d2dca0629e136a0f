import { createHash } from 'node:crypto';
import type { PushConfig } from '../a2a/json/push-config.js';
import { readWithheld } from '../a2a/json/push-rewrite.js';
import type { AgentSettings } from '../config/settings.js';
import type { EventKind } from '../model/agent-event.js';
import type { Dialect } from '../model/call.js';
import type { TraceRef } from '../model/call-report.js';
import type { AccessRecord, Caller } from '../model/caller.js';
import type { Delivery } from '../model/delivery.js';
import type { Position } from '../model/lineage.js';
import type { TaskScope } from '../model/task-scope.js';
import { isTerminal, isWaitingOnCaller, type TaskState } from '../model/task-state.js';

/** How many settled notifications keep their entry. */
export const HISTORY_LENGTH = 50;

/** Each notification counts for this much beyond its body, so that small ones are bounded too. */
const OVERHEAD_BYTES = 512;

/** The shares of `maxQueueSize` that one webhook may fill, and that failing ones may fill between them. */
const WEBHOOK_SHARE = 1 / 8;
const FAILING_SHARE = 1 / 2;

/** The call that set a webhook. A notification that arrives before the call's reply creates the task from this. */
export interface Registration {
  readonly caller?: Caller;
  /** For checking the caller's access again. Older records lack it. */
  readonly access?: AccessRecord;
  /** The span that started the task, else that of the call. */
  readonly trace?: TraceRef;
  readonly replica?: string;
  readonly release?: string;
  /** Whether the gateway can poll the agent for the task. */
  readonly askable: boolean;
  readonly hasOwnership: boolean;
  /** Set when the call was a send that named no task, and so started one. */
  readonly sentAt?: number;
  /** That send's place in its tree. */
  readonly position?: Position;
  readonly dialect: Dialect;
  readonly tenant?: string;
  /** Older records lack it. */
  readonly scope?: TaskScope;
  readonly contextId?: string;
}

/** What is known of one notification. It is stored beside the record, under its sequence number. */
export interface QueueEntry extends Partial<Pick<Delivery, 'result' | 'attempts' | 'settledAt' | 'problem'>> {
  readonly receivedAt: number;
  readonly size: number;
  readonly kind: EventKind;
  readonly state?: TaskState;
}

/** Sums over the notifications that wait, so that the record has the same size at any queue length. */
export interface Queue {
  readonly length: number;
  readonly bytes: number;
  /** How many of them end the task, and how many ask its caller for something. */
  readonly endings: number;
  readonly questions: number;
  readonly head?: QueueEntry;
}

export const EMPTY_QUEUE: Queue = { length: 0, bytes: 0, endings: 0, questions: 0 };

/** The end of the text in a task's notifications so far, which guardrails check together with the next. */
export interface HeldText {
  /** The guardrails' own. `events` are not yet passed on. */
  readonly overlap?: { readonly events?: readonly unknown[] };
  /** Set while notifications that no guardrail has seen are queued. Each is checked when it is delivered. */
  readonly atDelivery?: boolean;
}

/** What was held is part of what was denied, and would have every later notification denied too. */
export function afterDenial(text: HeldText | undefined): HeldText | undefined {
  return text?.overlap ? { ...text, overlap: { ...text.overlap, events: [] } } : text;
}

/** One relayed push config and its queue. Times are epoch milliseconds. */
export interface Webhook {
  /** The hash of the callback token. */
  readonly id: string;
  readonly revision: number;
  readonly agent: string;
  /** Unknown until the agent first names the task that an inline config started. */
  readonly taskId?: string;
  /** The config's id at the agent, when the caller chose it or a reply has shown it. */
  readonly configId?: string;
  /** The caller's URL and secrets as JSON text. Erased when the config is deleted. */
  readonly withheld?: string;
  readonly held?: HeldText;
  /** For guardrails, if the gateway cannot ask the agent: the text that the task had when the webhook was set. */
  readonly earlierTask?: unknown;
  readonly origin: string;
  readonly registration: Registration;
  /** Whether the agent is known to have taken the config. */
  readonly accepted: boolean;
  readonly createdAt: number;
  readonly expiresAt: number;
  /** The sequence number of the queue's head. Entries and bodies are stored beside the record under these numbers. */
  readonly first: number;
  readonly queue: Queue;
  /** Attempts made at the head, and why the last one failed. */
  readonly attempts: number;
  readonly problem?: string;
  /** How many of those attempts the webhook answered by rejecting the body. */
  readonly rejections?: number;
  /** No attempt starts before this: another is under way, or the last one failed. */
  readonly holdUntil: number;
  /** When some gateway should next look at the queue. */
  readonly wakeAt: number;
  readonly deliveredAt?: number;
  /** When the queue was last dropped. An entry before `first` that has no result was canceled. */
  readonly canceledAt?: number;
  /** Entries before this one are not shown. */
  readonly historyFrom?: number;
  /** The entries that the next commit stores, by sequence number. No part of the record. */
  readonly unsaved?: Readonly<Record<number, QueueEntry>>;
}

/** Only this hash is stored, so a copy of the store is not enough to forge a callback. */
export function webhookIdOf(token: string): string {
  return createHash('sha256').update(token).digest('hex');
}

/** The expiry of a webhook that was used just now. */
export function renewedExpiry({ tasks, push }: AgentSettings): number {
  return Date.now() + Math.max(tasks.retention, push.giveUpAfter);
}

/** When a webhook next needs work: a delivery, or else its removal. */
export function dueAt(webhook: Webhook): number {
  return webhook.queue.length > 0 ? webhook.wakeAt : webhook.expiresAt;
}

export function backlogOf({ queue }: Pick<Webhook, 'queue'>): number {
  return queue.bytes + queue.length * OVERHEAD_BYTES;
}

/** The caller's own config. A deleted webhook has none. */
export function configOf({ withheld }: Webhook): PushConfig | undefined {
  return withheld === undefined ? undefined : readWithheld(withheld);
}

/** Most agents give a config with no id the id of its task. */
export function configIdOf(webhook: Webhook): string | undefined {
  return webhook.configId ?? webhook.taskId;
}

/** Why a webhook's queue has no room for a notification. `backlog` is what waits for all of the agent's webhooks. */
export function queueProblem(
  webhook: Webhook,
  { size, state }: QueueEntry,
  backlog: number,
  { maxQueued, maxQueueSize }: AgentSettings['push'],
): string | undefined {
  const full = (key: string) => `Too many notifications wait for delivery (push.${key}). Send this one again later.`;
  const { queue, problem } = webhook;
  if (backlog + size > maxQueueSize) return full('maxQueueSize');
  if (queue.length === 0) return undefined;
  // Most agents never resend, and a caller must learn that its task has ended or needs input.
  if (state && isTerminal(state) && queue.endings === 0) return undefined;
  if (state && isWaitingOnCaller(state) && queue.questions === 0) return undefined;
  if (queue.length >= maxQueued) return full('maxQueued');
  if (backlogOf(webhook) + size > maxQueueSize * WEBHOOK_SHARE) return full('maxQueueSize');
  return problem && backlog + size > maxQueueSize * FAILING_SHARE ? full('maxQueueSize') : undefined;
}

/** The queue with an entry added (1) or taken away (-1). */
export function counted(queue: Queue, { size, state }: QueueEntry, sign: 1 | -1): Queue {
  return {
    length: queue.length + sign,
    bytes: queue.bytes + sign * size,
    endings: queue.endings + (state && isTerminal(state) ? sign : 0),
    questions: queue.questions + (state && isWaitingOnCaller(state) ? sign : 0),
  };
}

export function enqueued(webhook: Webhook, entry: QueueEntry): Webhook {
  const { first, queue, unsaved } = webhook;
  return {
    ...webhook,
    queue: { ...counted(queue, entry, 1), head: queue.head ?? entry },
    wakeAt: queue.head ? webhook.wakeAt : entry.receivedAt,
    unsaved: { ...unsaved, [first + queue.length]: entry },
  };
}

export function postponed(webhook: Webhook, until: number): Webhook {
  return { ...webhook, holdUntil: until, wakeAt: until };
}

/** Takes the head off the queue. `next` is the entry behind it. */
export function settled(
  webhook: Webhook,
  result: 'delivered' | 'gave_up' | 'canceled',
  now: number,
  next?: QueueEntry,
): Webhook {
  const { first, queue, attempts, unsaved } = webhook;
  if (!queue.head) return webhook;
  const problem = result === 'delivered' ? undefined : webhook.problem;
  return {
    ...webhook,
    first: first + 1,
    queue: { ...counted(queue, queue.head, -1), head: next },
    attempts: 0,
    problem: undefined,
    rejections: undefined,
    holdUntil: 0,
    wakeAt: now,
    deliveredAt: result === 'delivered' ? now : undefined,
    unsaved: { ...unsaved, [first]: { ...queue.head, result, attempts, problem, settledAt: now } },
  };
}

/** Drops every notification that waits. */
export function canceled(webhook: Webhook, now: number): Webhook {
  const { first, queue } = webhook;
  if (queue.length === 0) return webhook;
  return { ...settled(webhook, 'canceled', now), first: first + queue.length, queue: EMPTY_QUEUE, canceledAt: now };
}

/** The sequence number of the oldest entry that is stored. */
export function oldestEntry({ first }: Pick<Webhook, 'first'>): number {
  return Math.max(first - HISTORY_LENGTH, 0);
}

export function deliveryOf(webhook: Webhook, sequence: number, { size: _, ...entry }: QueueEntry): Delivery {
  const { origin, first, attempts, problem, holdUntil, canceledAt } = webhook;
  const base = { webhook: origin, attempts: 0 };
  if (sequence < first) return { ...base, result: 'canceled', settledAt: canceledAt, ...entry };
  const queued = { ...base, ...entry, result: 'queued' } as const;
  if (sequence > first) return queued;
  return { ...queued, attempts, ...(problem && { result: 'retrying', problem, nextAttemptAt: holdUntil }) };
}
