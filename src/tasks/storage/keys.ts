import { createHash } from 'node:crypto';
import { treeOf } from '../../model/lineage.js';
import { isTerminal, TASK_STATES, type TaskState } from '../../model/task-state.js';
import {
  type ContextRecord,
  isLost,
  isOpen,
  isOwnerRecord,
  keepsOwner,
  type Lifecycle,
  type TaskRecord,
} from '../lifecycle/records.js';
import type { Entry } from './store.js';

// Everything here is part of the stored format.

const PLAIN = /^(?!#)[ -~]{0,160}$/;
const TIME_DIGITS = 13;
/** No less than the console's window, so that no ending is in that window by both clocks. */
const BACKDATED_MS = 300_000;
const LAST_TIME = 10 ** TIME_DIGITS - 1;

export const OPEN_STATES = TASK_STATES.filter((state) => !isTerminal(state));

export const STUCK = 'stuck';
/** Blocking sends whose tasks have no id yet. They are in no index that a caller's list reads. */
export const SENDS = 'sends';
/** The tasks of each tree. A member starts with its `treeKey`. */
export const TREES = 'trees';
export const ABANDONED = 'abandoned';
/** Open tasks, by when to follow them up. */
export const DUE_OPEN = 'due:open';
/** Every other record, by when to delete it. */
export const DUE_CLOSED = 'due:closed';
/** Written with an agent's first owner, and never removed. */
export const HAS_OWNERS: Entry = { index: 'has-owners', member: '1', permanent: true };
/** The record that counts all of an agent's owner records. */
export const OWNER_TOTAL = 'owners';
/** Owners' keys, by how many owner records each holds. */
export const OWNER_RANKING = 'kept-ranking';

/** Short printable ASCII for any id. Hashing UTF-16 keeps ids apart that differ only in lone surrogates. */
export function keyOf(id: string): string {
  return PLAIN.test(id) ? id : `#${createHash('sha256').update(id, 'utf16le').digest('base64url')}`;
}

export function taskName(id: string): string {
  return `t:${keyOf(id)}`;
}

export function isTaskName(name: string): boolean {
  return name.startsWith('t:');
}

/** Names both a context's record and the index of its tasks, which lets a store keep the two together. */
export function contextName(id: string): string {
  return `c:${keyOf(id)}`;
}

function stateIndex(state: TaskState): string {
  return `state:${state}`;
}

function unobservedIndex(state: TaskState): string {
  return `unobserved:${state}`;
}

/** The indexes that together hold every task in these states but the abandoned. */
export function indexesOfStates(states: readonly TaskState[]): string[] {
  return [...states.map(stateIndex), ...states.filter((state) => !isTerminal(state)).map(unobservedIndex)];
}

export const GAUGE_INDEXES = [STUCK, ...indexesOfStates(OPEN_STATES), SENDS];

/** The members of `stateIndex` that are backdated, by the gateway's own clock. */
export function backdatedIndex(state: TaskState): string {
  return `backdated:${state}`;
}

/** Whether the agent dated an ending long before it can have happened, as one with the wrong time zone does. */
export function isBackdated({ current, updatedAt, startUnknown }: Lifecycle): boolean {
  return current.at - updatedAt > BACKDATED_MS && isTerminal(current.state) && !startUnknown;
}

/** The members of `stateIndex` that their agent has forgotten. */
export function forgottenIndex(state: TaskState): string {
  return `forgotten:${state}`;
}

export const ENDINGS = ['completed', 'failed', 'canceled', 'rejected', ABANDONED] as const;

/** The tasks that began on a release and ended in one way, by when the gateway learnt of it. */
export function releaseIndex(release: string, ending: TaskState | typeof ABANDONED): string {
  return `release:${ending}:${keyOf(release)}`;
}

export function ownerIndex(owner: string, group: TaskState | typeof ABANDONED): string {
  return `owner:${group}:${keyOf(owner)}`;
}

/** One owner's owner records, by last use. */
export function ownerRecordIndex(ownerKey: string): string {
  return `kept:${ownerKey}`;
}

/** The record of that index's size, as it stands in the ranking and the total. */
export function ownerCountName(ownerKey: string): string {
  return `o:${ownerKey}`;
}

/** A client's open tasks and sends in flight, by when each lapses. */
export function slotIndex(client: string): string {
  return `slots:${keyOf(client)}`;
}

/** Members start with a time, so an index is in order of time. */
export function timeKey(at: number): string {
  return String(Math.min(Math.max(Math.floor(at), 0), LAST_TIME)).padStart(TIME_DIGITS, '0');
}

/** As long as a time, so that `nameOf` reads these members too. It does not tell all trees apart. */
export function treeKey(tree: string): string {
  return tree.slice(0, TIME_DIGITS);
}

export function timeOf(member: string): number {
  return Number(member.slice(0, TIME_DIGITS));
}

export function nameOf(member: string): string {
  return member.slice(TIME_DIGITS);
}

/** Index entries follow from the record alone, so the old record says what to take out. */
export function addEntries(entries: Entry[], name: string, record: ContextRecord | TaskRecord): void {
  const permanent = keepsOwner(record);
  if (isOwnerRecord(record)) {
    const index = ownerRecordIndex(keyOf(record.owner ?? ''));
    entries.push({ index, member: timeKey(record.usedAt) + name, permanent });
    return;
  }
  const { lifecycle, owner, contextId, slotUntil, client, unnamed, lineage, release }: Partial<TaskRecord> = record;
  entries.push({ index: isOpen(lifecycle) ? DUE_OPEN : DUE_CLOSED, member: timeKey(record.dueAt) + name, permanent });
  if (!lifecycle) return;

  if (lineage?.isIndexed) entries.push({ index: TREES, member: treeKey(treeOf(lineage)) + name });
  const member = timeKey(lifecycle.updatedAt) + name;
  const { state } = lifecycle.current;
  const condition = lifecycle.liveness?.condition;
  if (condition === 'stuck') entries.push({ index: STUCK, member });
  if (unnamed) return void entries.push({ index: SENDS, member });
  if (condition === 'abandoned') entries.push({ index: ABANDONED, member });
  else entries.push({ index: condition === 'unobserved' ? unobservedIndex(state) : stateIndex(state), member });
  if (isBackdated(lifecycle))
    entries.push({ index: backdatedIndex(state), member: timeKey(lifecycle.current.at) + name });
  if (release !== undefined && !isOpen(lifecycle)) {
    const endedAt = Math.max(
      lifecycle.current.at,
      lifecycle.liveness?.seenAt ?? 0,
      lifecycle.liveness?.followedUpAt ?? 0,
    );
    entries.push({
      index: releaseIndex(release, lifecycle.liveness ? ABANDONED : state),
      member: timeKey(endedAt) + name,
    });
  }
  if (lifecycle.forgotten) entries.push({ index: forgottenIndex(state), member });
  if (owner !== undefined) entries.push({ index: ownerIndex(owner, isLost(lifecycle) ? ABANDONED : state), member });
  if (contextId !== undefined) entries.push({ index: contextName(contextId), member });
  const holder = owner || client;
  if (holder && slotUntil) entries.push({ index: slotIndex(holder), member: timeKey(slotUntil) + name });
}
