import { createHash } from 'node:crypto';
import type { PushConfig } from '../a2a/json/push-config.js';
import { readWithheld } from '../a2a/json/push-rewrite.js';
import type { AgentSettings } from '../config/settings.js';
import type { EventKind } from '../model/agent-event.js';
import type { Dialect } from '../model/call.js';
import type { TraceRef } from '../model/call-report.js';
import type { AccessRecord, Caller } from '../model/caller.js';
import type { Delivery } from '../model/delivery.js';
import { isTerminal, isWaitingOnCaller, type TaskState } from '../model/task-state.js';

const HISTORY_LENGTH = 50;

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
  /** Whether the gateway can poll the agent for the task. */
  readonly askable: boolean;
  readonly hasOwnership: boolean;
  /** Set when the call was a send that named no task, and so started one. */
  readonly sentAt?: number;
  readonly dialect: Dialect;
  readonly tenant?: string;
  readonly contextId?: string;
}

export interface QueueEntry {
  readonly receivedAt: number;
  readonly size: number;
  readonly kind: EventKind;
  readonly state?: TaskState;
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
  readonly origin: string;
  readonly registration: Registration;
  /** Whether the agent is known to have taken the config. */
  readonly accepted: boolean;
  readonly createdAt: number;
  readonly expiresAt: number;
  /** The sequence number of `waiting[0]`. Bodies are stored beside the record under these numbers. */
  readonly first: number;
  readonly waiting: readonly QueueEntry[];
  /** Attempts made at `waiting[0]`, and why the last one failed. */
  readonly attempts: number;
  readonly problem?: string;
  /** How many of those attempts the webhook answered by rejecting the body. */
  readonly rejections?: number;
  /** No attempt starts before this: another is under way, or the last one failed. */
  readonly holdUntil: number;
  /** When some gateway should next look at the queue. */
  readonly wakeAt: number;
  readonly history: readonly Delivery[];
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
  return webhook.waiting.length > 0 ? webhook.wakeAt : webhook.expiresAt;
}

export function backlogOf({ waiting }: Pick<Webhook, 'waiting'>): number {
  return waiting.reduce((bytes, { size }) => bytes + size + OVERHEAD_BYTES, 0);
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
  const { waiting, problem } = webhook;
  if (backlog + size > maxQueueSize) return full('maxQueueSize');
  if (waiting.length === 0) return undefined;
  // Most agents never resend, and a caller must learn that its task has ended or needs input.
  for (const isVital of [isTerminal, isWaitingOnCaller]) {
    if (state && isVital(state) && !waiting.some((other) => other.state && isVital(other.state))) return undefined;
  }
  if (waiting.length >= maxQueued) return full('maxQueued');
  if (backlogOf(webhook) + size > maxQueueSize * WEBHOOK_SHARE) return full('maxQueueSize');
  return problem && backlog + size > maxQueueSize * FAILING_SHARE ? full('maxQueueSize') : undefined;
}

export function enqueued(webhook: Webhook, notification: QueueEntry): Webhook {
  const wakeAt = webhook.waiting.length > 0 ? webhook.wakeAt : notification.receivedAt;
  return { ...webhook, waiting: [...webhook.waiting, notification], wakeAt };
}

export function held(webhook: Webhook, until: number): Webhook {
  return { ...webhook, holdUntil: until, wakeAt: until };
}

/** Moves notifications from the head of the queue to the history: all of them if canceled, else one. */
export function settled(webhook: Webhook, result: 'delivered' | 'gave_up' | 'canceled', now: number): Webhook {
  const count = result === 'canceled' ? webhook.waiting.length : 1;
  const done = pendingDeliveries(webhook, count).map(({ nextAttemptAt: _, problem, ...delivery }) => ({
    ...delivery,
    result,
    settledAt: now,
    problem: result === 'delivered' ? undefined : problem,
  }));
  return {
    ...webhook,
    first: webhook.first + count,
    waiting: webhook.waiting.slice(count),
    attempts: 0,
    problem: undefined,
    rejections: undefined,
    holdUntil: 0,
    wakeAt: now,
    history: [...webhook.history, ...done].slice(-HISTORY_LENGTH),
  };
}

export function deliveriesOf(webhook: Webhook): Delivery[] {
  return [...webhook.history, ...pendingDeliveries(webhook, HISTORY_LENGTH)];
}

function pendingDeliveries({ origin, waiting, attempts, problem, holdUntil }: Webhook, count: number): Delivery[] {
  return waiting.slice(0, count).map(({ receivedAt, kind, state }, position) => {
    const queued = { webhook: origin, receivedAt, kind, state, result: 'queued', attempts: 0 } as const;
    if (position > 0) return queued;
    return { ...queued, attempts, ...(problem && { result: 'retrying', problem, nextAttemptAt: holdUntil }) };
  });
}
