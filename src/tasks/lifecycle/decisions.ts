import type { Charge, IgnoredReason } from '../../model/usage.js';
import { ANONYMOUS_OWNER, isAnonymous, isSomeoneElses, ownerConflict, taskNotFound } from '../ownership.js';
import type { Observation, ObservationSource } from './observation.js';
import {
  type ContextRecord,
  isFinished,
  isLost,
  isOpen,
  isOwnerRecord,
  keepsOwner,
  type Lifecycle,
  type Liveness,
  type TaskRecord,
  toOwnerRecord,
} from './records.js';
import { contextExpiry, dueTime, isPolled, needsRenewal, type Timing, taskExpiry } from './schedule.js';
import { advance, type TaskMetrics } from './transition.js';

// Pure functions from the stored records to the records to store. Returning the same object means no change.

export interface Records {
  readonly task?: TaskRecord;
  readonly context?: ContextRecord;
}

export interface Decision extends Records {
  readonly metrics?: TaskMetrics;
  readonly charge?: Charge;
  /** Why reports of tokens that are new were not counted. */
  readonly ignored?: readonly IgnoredReason[];
}

/** `withContext` says whether `records.context` was looked up, and so may be written. Throws a Refusal. */
export function applyObservation(
  records: Records,
  observation: Observation,
  timing: Timing,
  withContext: boolean,
): Decision {
  const { source, taskId, at } = observation;
  if (isSomeoneElses(records.task, source.mustOwn)) throw ownerConflict('task');
  if (isSomeoneElses(records.context, source.mustOwn)) {
    // A context's owner outlives the record of a task in it, so a stranger's call for that task reaches the agent.
    const isExpiredTask = source.via === 'call' && taskId !== undefined && !observation.starts && !records.task;
    throw isExpiredTask ? taskNotFound(records.context, source.mustOwn, 'context') : ownerConflict('context');
  }

  const lifecycle = withStart(records.task?.lifecycle, observation);
  const next = taskId === undefined ? undefined : advance(lifecycle, observation, timing);
  const used = source.via !== 'follow_up' || next?.metrics !== undefined;
  const task =
    taskId === undefined
      ? undefined
      : observedTask(records.task, taskId, next?.lifecycle ?? lifecycle, observation, timing, used);
  const owner = task?.owner ?? source.newOwner?.id;
  const context = withContext && used ? usedContext(records.context, owner, source, timing, at) : records.context;
  return { task, context, metrics: next?.metrics };
}

/** A poll or a webhook can see a task before the send that started it has returned. */
function withStart(lifecycle: Lifecycle | undefined, { starts, source }: Observation): Lifecycle | undefined {
  if (!starts || !lifecycle?.startUnknown || source.requestedAt > lifecycle.startedAt) return lifecycle;
  return { ...lifecycle, startedAt: source.requestedAt, startUnknown: undefined };
}

function observedTask(
  old: TaskRecord | undefined,
  id: string,
  lifecycle: Lifecycle | undefined,
  { source, contextId, starts, at }: Observation,
  timing: Timing,
  used: boolean,
): TaskRecord {
  const claimant = old?.owner === undefined ? source.newOwner : undefined;
  const newOwner = claimant && isAnonymous(old) ? ANONYMOUS_OWNER : claimant;
  const usedAt = !old || isOwnerRecord(old) || (used && needsRenewal(old.usedAt, timing, at)) ? at : old.usedAt;
  const replica = replicaOf(old, source);
  // A list may have shown the task before the send that started it returned.
  const release = old?.lifecycle
    ? (old.release ?? (starts ? source.release : undefined))
    : (source.release ?? old?.release);
  const joinsContext = old?.contextId === undefined && contextId !== undefined;
  const pollable = source.isSend && starts ? source.pollable : (old?.pollable ?? source.pollable);
  const client = old?.client ?? (starts ? source.client : undefined);
  const pickable = old?.pickable ?? source.pickable;
  const owner = old?.owner ?? newOwner?.id;
  // Another caller's headers say nothing of what the owner showed the agent.
  const takesScope = (!old?.scope || (starts && source.isSend)) && (owner || undefined) === source.callerId;
  const scope = (takesScope && source.scope) || old?.scope;
  const lineage = source.lineage ? source.lineage.applyTo(old?.lineage, !isFinished(lifecycle)) : old?.lineage;
  const same =
    old &&
    lineage === old.lineage &&
    scope === old.scope &&
    pickable === old.pickable &&
    !isOwnerRecord(old) &&
    lifecycle === old.lifecycle &&
    usedAt === old.usedAt &&
    release === old.release &&
    replica === old.replica;
  if (same && !newOwner && !joinsContext && pollable === old.pollable && client === old.client) return old;

  return {
    id,
    contextId: old?.contextId ?? contextId,
    owner,
    ownerName: old?.ownerName ?? ((source.newOwner?.id === owner && source.newOwner?.name) || undefined),
    client,
    replica,
    tenant: old?.dialect ? old.tenant : source.tenant,
    dialect: old?.dialect ?? source.dialect,
    pollable,
    origin: old?.origin ?? (starts ? source.trace : undefined),
    usedAt,
    dueAt: dueTime({ lifecycle, usedAt, pollable }, timing),
    slotUntil: (owner || client) && holdsSlot(lifecycle) ? taskExpiry(usedAt, timing) : undefined,
    lifecycle,
    lineage,
    pickable,
    scope,
    tally: old?.tally,
    release,
  };
}

/** A send moves a record to the replica that accepted it. A read does not. */
function replicaOf(old: ContextRecord | undefined, { isSend, replica }: ObservationSource): string | undefined {
  return isSend ? (replica ?? old?.replica) : (old?.replica ?? replica);
}

function usedContext(
  old: ContextRecord | undefined,
  newOwner: string | undefined,
  source: ObservationSource,
  timing: Timing,
  at: number,
): ContextRecord {
  const owner = old?.owner ?? newOwner;
  // A context that has moved on stays there while its older tasks are finished on the replica of before.
  const replica = source.continuesTask ? (old?.replica ?? source.replica) : replicaOf(old, source);
  const isCurrent = old && !isOwnerRecord(old) && !needsRenewal(old.usedAt, timing, at);
  if (isCurrent && owner === old.owner && replica === old.replica) return old;
  return { owner, replica, usedAt: at, dueAt: contextExpiry(at, timing) };
}

function holdsSlot(lifecycle: Lifecycle | undefined): boolean {
  return isOpen(lifecycle) && lifecycle.liveness.condition !== 'unobserved';
}

/** An open task with its liveness changed, and rescheduled. */
export function withLiveness(task: TaskRecord, change: Partial<Liveness>, timing: Timing): TaskRecord {
  if (!isOpen(task.lifecycle)) return task;
  const lifecycle = { ...task.lifecycle, liveness: { ...task.lifecycle.liveness, ...change } };
  const dueAt = dueTime({ lifecycle, usedAt: task.usedAt, pollable: task.pollable }, timing);
  return { ...task, lifecycle, dueAt, slotUntil: holdsSlot(lifecycle) ? task.slotUntil : undefined };
}

/** The agent no longer knows the task. Its record stays for the operator, and so that nobody else takes the id. */
export function applyNotFound({ task }: Records, timing: Timing): Decision {
  if (!task?.lifecycle || isLost(task.lifecycle)) return { task };
  if (isFinished(task.lifecycle)) return { task: { ...task, lifecycle: { ...task.lifecycle, forgotten: true } } };
  return { task: withLiveness(task, { condition: 'abandoned' }, timing), metrics: abandonment(task) };
}

/** What to do with a record that is due. Times are worked out again, since the settings may have changed. */
export function applyDue({ task, context }: Records, timing: Timing, now: number): Decision | 'follow_up' {
  if (context) {
    const dueAt = contextExpiry(context.usedAt, timing);
    if (dueAt > now) return { context: { ...context, dueAt } };
    return keepsOwner(context) ? { context: toOwnerRecord(context) } : {};
  }
  if (!task) return {};
  if (task.unnamed) return task.dueAt > now ? { task } : {};
  if (taskExpiry(task.usedAt, timing) <= now) {
    return { task: keepsOwner(task) ? toOwnerRecord(task) : undefined, metrics: abandonment(task) };
  }
  const dueAt = dueTime(task, timing);
  if (dueAt > now || !isOpen(task.lifecycle)) return { task: { ...task, dueAt } };
  return isPolled(task, timing) ? 'follow_up' : { task: withLiveness(task, { condition: 'unobserved' }, timing) };
}

function abandonment({ lifecycle, release }: TaskRecord): TaskMetrics | undefined {
  return isOpen(lifecycle) && !lifecycle.liveness.wasAbandoned ? { abandoned: true, release } : undefined;
}
