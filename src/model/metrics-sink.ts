import type { Dialect } from './call.js';
import type { TraceRef } from './call-report.js';
import type { Decision, Phase } from './guardrail.js';
import type { DataLoss } from './store-space.js';
import type { TaskState } from './task-state.js';
import type { IgnoredReason } from './usage.js';

export type PushResult = 'queued' | 'refused' | 'not_stored' | 'delivered' | 'retried' | 'gave_up' | 'canceled';

/** What can run short. `calls` is an agent's `maxConcurrentCalls`. */
export const SHORT_RESOURCES = ['bytes', 'time', 'heap', 'connections', 'calls', 'records', 'follow_ups'] as const;
export const SHORTAGE_ACTIONS = ['slowed', 'refused', 'evicted'] as const;
export type ShortResource = (typeof SHORT_RESOURCES)[number];
export type ShortageAction = (typeof SHORTAGE_ACTIONS)[number];

/** Metrics for everything but calls. Telemetry implements it, and no method throws. */
export interface MetricsSink {
  /** `release` is the one on which the task began. */
  taskStarted(agent: string, release?: string): void;
  taskMoved(agent: string, from: TaskState, to: TaskState, secondsInFrom: number, release?: string): void;
  /** Work inside a blocking send, which shows no transition. */
  taskWorked(agent: string, seconds: number, release?: string): void;
  /** `seconds` is unknown when the task's start was not seen. */
  taskFinished(agent: string, state: TaskState, seconds: number | undefined, trace?: TraceRef, release?: string): void;
  taskAbandoned(agent: string, release?: string): void;
  tokensUsed(agent: string, team: string | undefined, input: number, output: number): void;
  usageIgnored(agent: string, reason: IgnoredReason): void;
  ownerRecordsEvicted(agent: string, records: number): void;
  taskFollowedUp(agent: string, result: 'answered' | 'gone' | 'cannot_ask' | 'failed'): void;
  /** `lost` is a write given up for good. */
  storeError(operation: 'read' | 'write' | 'limit' | 'lost'): void;
  storeLostData(cause: DataLoss): void;
  storeMeasured(usedBytes: number, limitBytes: number): void;
  cardFetched(agent: string, ok: boolean): void;
  securityChanged(agent: string, result: 'adopted' | 'held_back'): void;
  pushNotification(agent: string, result: PushResult): void;
  /** `account` is unset for an anonymous caller. */
  shortage(agent: string, account: string | undefined, resource: ShortResource, action: ShortageAction): void;
  callTranslated(agent: string, from: Dialect, to: Dialect): void;
  /** `what` is one of a fixed few words. */
  translationDropped(agent: string, what: string, count: number): void;
  guardrailDecided(agent: string, phase: Phase, decision: Decision, seconds: number): void;
  /** `what` is one of a fixed few words. */
  guardrailDropped(agent: string, what: string, count: number): void;
  delegationRefused(agent: string, limit: 'depth' | 'calls'): void;
  reloaded(ok: boolean): void;
}

export interface TaskCounts {
  /** Open tasks by state. Unobserved ones are left out. */
  readonly open: Partial<Record<TaskState, number>>;
  /** Tasks last seen waiting on their caller, the unobserved ones included. */
  readonly waiting?: number;
  readonly stuck: number;
  readonly unobserved: number;
}

/** What gauges read of one agent at scrape time. */
export interface AgentGauges {
  readonly name: string;
  readonly maintainer?: string;
  readonly replicas: readonly {
    readonly id: string;
    readonly name?: string;
    readonly healthy: boolean;
    readonly release?: string;
    readonly isDraining?: boolean;
  }[];
  /** When the card was last fetched successfully, in epoch milliseconds. */
  readonly cardFetchedAt?: number;
}
