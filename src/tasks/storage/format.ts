import type { Binding, Version } from '../../model/call.js';
import type { Ancestor, TaskLineage } from '../../model/lineage.js';
import type { TaskState } from '../../model/task-state.js';
import {
  type ContextRecord,
  isOwnerRecord,
  type Lifecycle,
  type Liveness,
  type TaskRecord,
  type Transition,
  toOwnerRecord,
} from '../lifecycle/records.js';
import type { Tally } from '../lifecycle/tally.js';
import type { RecordText } from './store.js';

// A stored record is a JSON array that starts with the format. Field names would double its size, and its cost.
// Times are milliseconds after the record's `usedAt`. Fields may be added at the end; any other change is a new format.
const FORMAT = 1;

/** JSON writes undefined in an array as null. */
type Maybe<T> = T | null | undefined;

type TransitionRow = [
  state: TaskState,
  at: number,
  via: Maybe<Transition['via']>,
  traceId: Maybe<string>,
  writeId: Maybe<string>,
];

type LivenessRow = [
  movedAt: number,
  seenAt: number,
  progressAt: number,
  resumedAt: Maybe<number>,
  followedUpAt: Maybe<number>,
  followUps: Maybe<number>,
  condition: Maybe<Liveness['condition']>,
  reopened: Maybe<true>,
  wasAbandoned: Maybe<true>,
  outputSize: Maybe<number>,
  answeredAt: Maybe<number>,
  priorStatusAt: Maybe<number>,
];

type LifecycleRow = [
  current: TransitionRow,
  earlier: Maybe<TransitionRow[]>,
  omitted: Maybe<number>,
  startedAt: number,
  startUnknown: Maybe<true>,
  statusAt: Maybe<number>,
  updatedAt: number,
  liveness: Maybe<LivenessRow>,
  forgotten: Maybe<true>,
  resentAt: Maybe<number>,
  reason: Maybe<string>,
];

type LineageRow = [
  node: string,
  isIndexed: 0 | 1,
  rootId: Maybe<string>,
  rootName: Maybe<string>,
  team: Maybe<string>,
  ancestors?: readonly Ancestor[],
  laterSends?: Maybe<readonly string[]>,
];

/** A context's whole record, and an owner record, whose `dueAt` is null. */
type Head = [format: number, usedAt: number, dueAt: Maybe<number>, owner: Maybe<string>, replica: Maybe<string>];

type TaskRow = [
  ...Head,
  id: string,
  contextId: Maybe<string>,
  ownerName: Maybe<string>,
  client: Maybe<string>,
  tenant: Maybe<string>,
  dialect: Maybe<[Binding, Version]>,
  pollable: Maybe<boolean>,
  origin: Maybe<[traceId: string, spanId: string, sampled: boolean]>,
  slotUntil: Maybe<number>,
  lifecycle: Maybe<LifecycleRow>,
  pickable: Maybe<true>,
  scope: Maybe<[headers: Record<string, string>, rest: Maybe<string>]>,
  unnamed: Maybe<true>,
  release: Maybe<string>,
  tally: Maybe<Tally>,
  lineage: Maybe<LineageRow>,
];

export class NewerFormatError extends Error {
  constructor(format: unknown) {
    super(`a stored record has format ${format} and this gateway reads format ${FORMAT}: upgrade a2a-gateway`);
  }
}

export function writeContext({ usedAt, dueAt, owner, replica }: ContextRecord): string {
  return JSON.stringify([FORMAT, usedAt, dueAt - usedAt, owner, replica] satisfies Head);
}

export function writeTask(task: TaskRecord): string {
  if (isOwnerRecord(task)) return writeContext(task);
  const { usedAt, dialect, origin, lifecycle, scope } = task;
  return JSON.stringify([
    FORMAT,
    usedAt,
    task.dueAt - usedAt,
    task.owner,
    task.replica,
    task.id,
    task.contextId,
    task.ownerName,
    task.client,
    task.tenant,
    dialect && [dialect.binding, dialect.version],
    task.pollable,
    origin && [origin.traceId, origin.spanId, origin.sampled],
    shift(task.slotUntil, -usedAt),
    lifecycle && lifecycleRow(lifecycle, usedAt),
    task.pickable,
    scope && [scope.headers, scope.rest],
    task.unnamed,
    task.release,
    task.tally,
    task.lineage && lineageRow(task.lineage),
  ] satisfies TaskRow);
}

function lineageRow({ node, isIndexed, root, ancestors, laterSends }: TaskLineage): LineageRow {
  const row: LineageRow = [node, isIndexed ? 1 : 0, root.id, root.name, root.team];
  if (ancestors.length > 0 || laterSends) row.push(ancestors, laterSends);
  return row;
}

function readLineage([node, isIndexed, id, name, team, ancestors = [], laterSends]: LineageRow): TaskLineage {
  const root = { id: id ?? undefined, name: name ?? undefined, team: team ?? undefined };
  return { node, ancestors, root, laterSends: laterSends ?? undefined, isIndexed: isIndexed === 1 };
}

function lifecycleRow(lifecycle: Lifecycle, base: number): LifecycleRow {
  const transitionRow = ({ state, at, via, traceId, writeId }: Transition): TransitionRow => [
    state,
    at - base,
    via,
    traceId,
    writeId,
  ];
  const { liveness } = lifecycle;
  return [
    transitionRow(lifecycle.current),
    lifecycle.earlier?.map(transitionRow),
    lifecycle.omitted,
    lifecycle.startedAt - base,
    lifecycle.startUnknown,
    shift(lifecycle.statusAt, -base),
    lifecycle.updatedAt - base,
    liveness && [
      liveness.movedAt - base,
      liveness.seenAt - base,
      liveness.progressAt - base,
      shift(liveness.resumedAt, -base),
      shift(liveness.followedUpAt, -base),
      liveness.followUps,
      liveness.condition,
      liveness.reopened,
      liveness.wasAbandoned,
      liveness.outputSize,
      shift(liveness.answeredAt, -base),
      shift(liveness.priorStatusAt, -base),
    ],
    lifecycle.forgotten,
    shift(lifecycle.resentAt, -base),
    lifecycle.reason,
  ];
}

export function readContext(text: RecordText): ContextRecord | undefined {
  if (text === undefined) return undefined;
  const [, usedAt, dueAt, owner, replica] = parse<Head>(text);
  return { usedAt, dueAt: usedAt + (dueAt ?? Infinity), owner: owner ?? undefined, replica: replica ?? undefined };
}

export function readTask(text: RecordText): TaskRecord | undefined {
  if (text === undefined) return undefined;
  const [, usedAt, dueAt, owner, replica, id, ...rest] = parse<TaskRow>(text);
  if (typeof dueAt !== 'number') return toOwnerRecord({ owner: owner ?? undefined, usedAt, dueAt: Infinity });
  const [contextId, name, client, tenant, dialect, pollable, origin, slot, lifecycle, pickable, scope, ...last] = rest;
  const [unnamed, release, tally, lineage] = last;
  return {
    id,
    contextId: contextId ?? undefined,
    owner: owner ?? undefined,
    ownerName: name ?? undefined,
    client: client ?? undefined,
    replica: replica ?? undefined,
    tenant: tenant ?? undefined,
    dialect: dialect ? { binding: dialect[0], version: dialect[1] } : undefined,
    pollable: pollable ?? undefined,
    origin: origin ? { traceId: origin[0], spanId: origin[1], sampled: origin[2] } : undefined,
    usedAt,
    dueAt: usedAt + dueAt,
    slotUntil: shift(slot, usedAt),
    lifecycle: lifecycle ? readLifecycle(lifecycle, usedAt) : undefined,
    pickable: pickable ?? undefined,
    scope: scope ? { headers: scope[0], rest: scope[1] ?? undefined } : undefined,
    unnamed: unnamed ?? undefined,
    release: release ?? undefined,
    lineage: lineage ? readLineage(lineage) : undefined,
    tally: tally ?? undefined,
  };
}

function readLifecycle(row: LifecycleRow, base: number): Lifecycle {
  const [current, earlier, omitted, startedAt, late, statusAt, updatedAt, liveness, forgotten, resentAt, reason] = row;
  const readTransition = ([state, at, via, traceId, writeId]: TransitionRow): Transition => {
    return {
      state,
      at: base + at,
      via: via ?? undefined,
      traceId: traceId ?? undefined,
      writeId: writeId ?? undefined,
    };
  };
  return {
    current: readTransition(current),
    earlier: earlier?.map(readTransition),
    omitted: omitted ?? undefined,
    startedAt: base + startedAt,
    startUnknown: late ?? undefined,
    statusAt: shift(statusAt, base),
    updatedAt: base + updatedAt,
    liveness: liveness ? readLiveness(liveness, base) : undefined,
    forgotten: forgotten ?? undefined,
    resentAt: shift(resentAt, base),
    reason: reason ?? undefined,
  };
}

function readLiveness(row: LivenessRow, base: number): Liveness {
  const [
    movedAt,
    seenAt,
    progressAt,
    resumedAt,
    followedUpAt,
    followUps,
    condition,
    reopened,
    wasAbandoned,
    size,
    answeredAt,
    priorStatusAt,
  ] = row;
  return {
    movedAt: base + movedAt,
    seenAt: base + seenAt,
    progressAt: base + progressAt,
    resumedAt: shift(resumedAt, base),
    followedUpAt: shift(followedUpAt, base),
    followUps: followUps ?? undefined,
    condition: condition ?? undefined,
    reopened: reopened ?? undefined,
    wasAbandoned: wasAbandoned ?? undefined,
    outputSize: size ?? undefined,
    answeredAt: shift(answeredAt, base),
    priorStatusAt: shift(priorStatusAt, base),
  };
}

export function writeCount(count: number): string {
  return JSON.stringify([FORMAT, count]);
}

export function readCount(text: RecordText): number {
  return text === undefined ? 0 : parse<[format: number, count: number]>(text)[1];
}

/** Only the first number is promised to every later format. */
function formatOf(text: string): number {
  return Number.parseInt(text.slice(1, 8), 10);
}

export function isNewerFormat(text: RecordText): boolean {
  return text !== undefined && formatOf(text) !== FORMAT;
}

function parse<Row extends readonly unknown[]>(text: string): Row {
  if (isNewerFormat(text)) throw new NewerFormatError(formatOf(text));
  return JSON.parse(text);
}

function shift(time: Maybe<number>, by: number): number | undefined {
  return typeof time === 'number' ? time + by : undefined;
}
