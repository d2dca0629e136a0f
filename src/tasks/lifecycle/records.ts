import type { Dialect } from '../../model/call.js';
import type { TraceRef } from '../../model/call-report.js';
import type { TaskLineage } from '../../model/lineage.js';
import type { TaskScope } from '../../model/task-scope.js';
import { isTerminal, type TaskState } from '../../model/task-state.js';
import type { Tally } from './tally.js';

/** The owner of what an anonymous caller started. Nobody can adopt it, unlike what has no owner. */
export const ANONYMOUS = '';

export type Via = 'call' | 'list' | 'webhook' | 'follow_up';

/** A task's entry into a state. */
export interface Transition {
  readonly state: TaskState;
  readonly at: number;
  /** Unset: a call. */
  readonly via?: Via | 'implied';
  /** Unset: the trace that started the task, or none. */
  readonly traceId?: string;
  /** Lets a gateway that lost the store's reply recognise its own write, and so count it. */
  readonly writeId?: string;
}

/** When an unfinished task was last heard of, and whether it is making progress. */
export interface Liveness {
  /** When the gateway learnt of the current state. */
  readonly movedAt: number;
  /** When it learnt that the task went back to work. */
  readonly resumedAt?: number;
  /** When the caller sent an answer that the agent took while still showing the task as waiting. */
  readonly answeredAt?: number;
  readonly reopened?: true;
  readonly seenAt: number;
  /** The last change of any kind: a state, a status or an artifact. */
  readonly progressAt: number;
  /** The most output that a snapshot in this state has shown. */
  readonly outputSize?: number;
  /** Follow-ups since anything last happened. */
  readonly followUps?: number;
  readonly followedUpAt?: number;
  readonly condition?: 'stuck' | 'unobserved' | 'abandoned';
  /** It was counted as abandoned and came back, so it is not counted as abandoned again. */
  readonly wasAbandoned?: true;
  /** The status timestamp of the state before, by which a read that lags is known. */
  readonly priorStatusAt?: number;
}

export interface Lifecycle {
  readonly current: Transition;
  readonly earlier?: readonly Transition[];
  readonly omitted?: number;
  readonly startedAt: number;
  /** The task began before the gateway first saw it, so its duration is unknown. */
  readonly startUnknown?: true;
  /** The latest status timestamp, by the agent's clock. */
  readonly statusAt?: number;
  /** Orders the task in lists. */
  readonly updatedAt: number;
  /** Unset once the task has finished. */
  readonly liveness?: Liveness;
  /** The task has finished and its agent no longer knows it, so no list can show it. */
  readonly forgotten?: true;
  /** When a send to the finished task was taken with no change. A change seen later is another run. */
  readonly resentAt?: number;
  /** Why the task failed or was rejected, in the agent's words. Only under `recordContent`. */
  readonly reason?: string;
}

export interface ContextRecord {
  readonly owner?: string;
  readonly replica?: string;
  readonly usedAt: number;
  /** When the sweeper next looks at the record. Infinity in an owner record. */
  readonly dueAt: number;
}

export interface TaskRecord extends ContextRecord {
  readonly id: string;
  readonly contextId?: string;
  readonly ownerName?: string;
  /** Whose quota an ownerless or anonymous task uses. */
  readonly client?: string;
  readonly tenant?: string;
  readonly dialect?: Dialect;
  /** The gateway can send GetTask for it without the caller's credential. */
  readonly pollable?: boolean;
  readonly origin?: TraceRef;
  /** When its quota slot lapses if no sweeper frees it. */
  readonly slotUntil?: number;
  /** Unset while the id is only reserved or mentioned. */
  readonly lifecycle?: Lifecycle;
  /** A caller may pick this id, as in A2A 0.1. */
  readonly pickable?: true;
  /** What its owner's call showed the agent. Unset when the gateway does not know. */
  readonly scope?: TaskScope;
  /** The record stands for a blocking send whose task the agent has not named yet. Its id is the gateway's own. */
  readonly unnamed?: true;
  /** Unset until the agent reports tokens. */
  readonly tally?: Tally;
  /** The release on which the task began. */
  readonly release?: string;
  /** Unset when the gateway has recorded no send to the task. */
  readonly lineage?: TaskLineage;
}

/** Whether the record is all that retention left of a context or a pickable task id: its owner and its last use. */
export function isOwnerRecord(record: ContextRecord | undefined): boolean {
  return record?.dueAt === Infinity;
}

/** Whether another caller could pick the record's id, so that its owner must outlive retention. */
export function keepsOwner(record: ContextRecord | TaskRecord | undefined): boolean {
  if (!record?.owner) return false;
  return !('id' in record) || record.pickable === true || record.dialect?.version === '0.1';
}

/** As a task, it counts as an id that a 0.1 send has only reserved, since the agent may never have accepted it. */
export function toOwnerRecord({ owner, usedAt }: ContextRecord): TaskRecord {
  return { owner, usedAt, dueAt: Infinity, id: '', pickable: true };
}

export function isOpen(lifecycle: Lifecycle | undefined): lifecycle is Lifecycle & { readonly liveness: Liveness } {
  return lifecycle?.liveness !== undefined && lifecycle.liveness.condition !== 'abandoned';
}

export function isFinished(lifecycle: Lifecycle | undefined): boolean {
  return lifecycle !== undefined && isTerminal(lifecycle.current.state);
}

export function isLost({ liveness, forgotten }: Lifecycle): boolean {
  return forgotten === true || liveness?.condition === 'abandoned';
}

export function isRunning(state: TaskState): boolean {
  return state === 'submitted' || state === 'working';
}

export function transitionCount(lifecycle: Lifecycle): number {
  return (lifecycle.earlier?.length ?? 0) + (lifecycle.omitted ?? 0);
}
