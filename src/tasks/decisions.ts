import { isSomeoneElses, ownerConflict } from './ownership.js';
import {
  type ContextRecord,
  isFinished,
  isLost,
  isOpen,
  isOwnerRecord,
  type Life,
  type TaskRecord,
  type Watch,
} from './records.js';
import { contextExpiry, dueTime, needsRenewal, type Timing, taskExpiry } from './schedule.js';
import type { Sighting, Witness } from './sighting.js';
import { advance, type Tally } from './transition.js';

// Pure functions from the records as they are to the records as they should be. The input itself means no change.

export interface Records {
  readonly task?: TaskRecord;
  readonly context?: ContextRecord;
}

export interface Decision extends Records {
  readonly tally?: Tally;
}

/** `withContext` says whether `records.context` was looked up, and so may be written. Throws OWNER_CONFLICT. */
export function afterSighting(records: Records, sighting: Sighting, timing: Timing, withContext: boolean): Decision {
  const { witness, taskId, at } = sighting;
  if (isSomeoneElses(records.task, witness.mustOwn)) throw ownerConflict('task');
  if (isSomeoneElses(records.context, witness.mustOwn)) throw ownerConflict('context');

  const life = withStart(records.task?.life, sighting);
  const next = taskId === undefined ? undefined : advance(life, sighting, timing);
  const used = witness.via !== 'follow_up' || next?.tally !== undefined;
  const task =
    taskId === undefined ? undefined : sightedTask(records.task, taskId, next?.life ?? life, sighting, timing, used);
  const owner = task?.owner ?? witness.claimant?.id;
  const context = withContext && used ? usedContext(records.context, owner, witness, timing, at) : records.context;
  return { task, context, tally: next?.tally };
}

/** A poll or a webhook can see a task before the send that started it has returned. */
function withStart(life: Life | undefined, { starts, witness }: Sighting): Life | undefined {
  if (!starts || !life?.joinedLate || witness.askedAt > life.startedAt) return life;
  return { ...life, startedAt: witness.askedAt, joinedLate: undefined };
}

function sightedTask(
  old: TaskRecord | undefined,
  id: string,
  life: Life | undefined,
  { witness, contextId, starts, at }: Sighting,
  timing: Timing,
  used: boolean,
): TaskRecord {
  const claimant = old?.owner === undefined ? witness.claimant : undefined;
  const usedAt = !old || isOwnerRecord(old) || (used && needsRenewal(old.usedAt, timing, at)) ? at : old.usedAt;
  const replica = placeOf(old, witness);
  const joinsContext = old?.contextId === undefined && contextId !== undefined;
  const askable = witness.sends && starts ? witness.askable : (old?.askable ?? witness.askable);
  const client = old?.client ?? (starts ? witness.client : undefined);
  const pickable = old?.pickable ?? witness.pickable;
  const same =
    old &&
    pickable === old.pickable &&
    !isOwnerRecord(old) &&
    life === old.life &&
    usedAt === old.usedAt &&
    replica === old.replica;
  if (same && !claimant && !joinsContext && askable === old.askable && client === old.client) return old;

  const owner = old?.owner ?? claimant?.id;
  return {
    id,
    contextId: old?.contextId ?? contextId,
    owner,
    ownerName: old?.ownerName ?? ((witness.claimant?.id === owner && witness.claimant?.name) || undefined),
    client,
    replica,
    tenant: old?.dialect ? old.tenant : witness.tenant,
    dialect: old?.dialect ?? witness.dialect,
    askable,
    origin: old?.origin ?? (starts ? witness.trace : undefined),
    usedAt,
    dueAt: dueTime({ life, usedAt, askable }, timing),
    slotUntil: (owner || client) && holdsSlot(life) ? taskExpiry(usedAt, timing) : undefined,
    life,
    pickable,
  };
}

/** Work goes where a send was accepted. A read that was served elsewhere moves nothing. */
function placeOf(old: ContextRecord | undefined, { sends, replica }: Witness): string | undefined {
  return sends ? (replica ?? old?.replica) : (old?.replica ?? replica);
}

function usedContext(
  old: ContextRecord | undefined,
  claimant: string | undefined,
  witness: Witness,
  timing: Timing,
  at: number,
): ContextRecord {
  const owner = old?.owner ?? claimant;
  const replica = placeOf(old, witness);
  const isCurrent = old && !isOwnerRecord(old) && !needsRenewal(old.usedAt, timing, at);
  if (isCurrent && owner === old.owner && replica === old.replica) return old;
  return { owner, replica, usedAt: at, dueAt: contextExpiry(at, timing) };
}

function holdsSlot(life: Life | undefined): boolean {
  return isOpen(life) && life.watch.condition !== 'unobserved';
}

/** An open task with part of its watch changed, and rescheduled. */
export function rewatched(task: TaskRecord, change: Partial<Watch>, timing: Timing): TaskRecord {
  if (!isOpen(task.life)) return task;
  const life = { ...task.life, watch: { ...task.life.watch, ...change } };
  const dueAt = dueTime({ life, usedAt: task.usedAt, askable: task.askable }, timing);
  return { ...task, life, dueAt, slotUntil: holdsSlot(life) ? task.slotUntil : undefined };
}

/** The agent no longer knows the task. Its record stays for the operator, and so that nobody else takes the id. */
export function afterLoss({ task }: Records, timing: Timing): Decision {
  if (!task?.life || isLost(task.life)) return { task };
  if (isFinished(task.life)) return { task: { ...task, life: { ...task.life, forgotten: true } } };
  return { task: rewatched(task, { condition: 'abandoned' }, timing), tally: abandonment(task) };
}

export function abandonment({ life }: TaskRecord): Tally | undefined {
  return isOpen(life) && !life.watch.writtenOff ? { abandoned: true } : undefined;
}
