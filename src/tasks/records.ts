import type { Dialect } from '../model/call.js';
import type { TraceRef } from '../model/call-report.js';
import { isTerminal, type TaskState } from '../model/task-state.js';
import type { Via } from './types.js';

/** The owner of what an anonymous caller started. Unlike having no owner, it is final. */
export const ANONYMOUS = '';

export interface Step {
  readonly state: TaskState;
  readonly at: number;
  /** Unset: a call. */
  readonly via?: Via | 'implied';
  /** Unset: the trace that started the task, or none. */
  readonly traceId?: string;
  /** Lets a gateway that lost the store's reply recognise its own write, and so count it. */
  readonly mark?: string;
}

/** What only an open task needs. */
export interface Watch {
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
  readonly asks?: number;
  readonly askedAt?: number;
  readonly condition?: 'stuck' | 'unobserved' | 'abandoned';
  /** It was counted as abandoned and came back, so its ending is not counted again. */
  readonly writtenOff?: true;
}

export interface Life {
  readonly step: Step;
  readonly earlier?: readonly Step[];
  readonly omitted?: number;
  readonly startedAt: number;
  /** The task began before the gateway first saw it, so its duration is unknown. */
  readonly joinedLate?: true;
  /** The latest status timestamp, by the agent's clock. */
  readonly statusAt?: number;
  /** Its place in lists. */
  readonly updatedAt: number;
  /** Unset once the task has finished. */
  readonly watch?: Watch;
  /** The task has finished and its agent no longer knows it, so no list can show it. */
  readonly forgotten?: true;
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
  readonly askable?: boolean;
  readonly origin?: TraceRef;
  /** When the task gives up its slot in the quota, should the sweeper never come. */
  readonly slotUntil?: number;
  /** Unset while the id is only claimed or mentioned. */
  readonly life?: Life;
  /** A caller may pick this id, as in A2A 0.1. */
  readonly pickable?: true;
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

export function toOwnerRecord({ owner, usedAt }: ContextRecord): ContextRecord {
  return { owner, usedAt, dueAt: Infinity };
}

/** It is not known whether the agent ever accepted the id, so it counts as one that a 0.1 send has only reserved. */
export function toTaskOwnerRecord(record: ContextRecord): TaskRecord {
  return { ...toOwnerRecord(record), id: '', pickable: true };
}

export function isOpen(life: Life | undefined): life is Life & { readonly watch: Watch } {
  return life?.watch !== undefined && life.watch.condition !== 'abandoned';
}

export function isFinished(life: Life | undefined): boolean {
  return life !== undefined && isTerminal(life.step.state);
}

export function isLost({ watch, forgotten }: Life): boolean {
  return forgotten === true || watch?.condition === 'abandoned';
}

export function isRunning(state: TaskState): boolean {
  return state === 'submitted' || state === 'working';
}

/** How many steps the task has taken. */
export function turnOf(life: Life): number {
  return (life.earlier?.length ?? 0) + (life.omitted ?? 0);
}
