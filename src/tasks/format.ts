import type { Binding, Version } from '../model/call.js';
import type { TaskState } from '../model/task-state.js';
import {
  type ContextRecord,
  isOwnerRecord,
  type Life,
  type Step,
  type TaskRecord,
  toTaskOwnerRecord,
  type Watch,
} from './records.js';
import type { RecordText } from './store.js';

// A stored record is a JSON array that starts with the format. Field names would double its size, and its cost.
// Times are milliseconds after the record's `usedAt`. Fields may be added at the end; any other change is a new format.
const FORMAT = 1;

/** JSON writes undefined in an array as null. */
type Maybe<T> = T | null | undefined;

type StepRow = [state: TaskState, at: number, via: Maybe<Step['via']>, traceId: Maybe<string>, mark: Maybe<string>];

type WatchRow = [
  movedAt: number,
  seenAt: number,
  progressAt: number,
  resumedAt: Maybe<number>,
  askedAt: Maybe<number>,
  asks: Maybe<number>,
  condition: Maybe<Watch['condition']>,
  reopened: Maybe<true>,
  writtenOff: Maybe<true>,
  outputSize: Maybe<number>,
  answeredAt: Maybe<number>,
];

type LifeRow = [
  step: StepRow,
  earlier: Maybe<StepRow[]>,
  omitted: Maybe<number>,
  startedAt: number,
  joinedLate: Maybe<true>,
  statusAt: Maybe<number>,
  updatedAt: number,
  watch: Maybe<WatchRow>,
  forgotten: Maybe<true>,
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
  askable: Maybe<boolean>,
  origin: Maybe<[traceId: string, spanId: string, sampled: boolean]>,
  slotUntil: Maybe<number>,
  life: Maybe<LifeRow>,
  pickable: Maybe<true>,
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
  const { usedAt, dialect, origin, life } = task;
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
    task.askable,
    origin && [origin.traceId, origin.spanId, origin.sampled],
    shift(task.slotUntil, -usedAt),
    life && lifeRow(life, usedAt),
    task.pickable,
  ] satisfies TaskRow);
}

function lifeRow(life: Life, base: number): LifeRow {
  const stepRow = ({ state, at, via, traceId, mark }: Step): StepRow => [state, at - base, via, traceId, mark];
  const { watch } = life;
  return [
    stepRow(life.step),
    life.earlier?.map(stepRow),
    life.omitted,
    life.startedAt - base,
    life.joinedLate,
    shift(life.statusAt, -base),
    life.updatedAt - base,
    watch && [
      watch.movedAt - base,
      watch.seenAt - base,
      watch.progressAt - base,
      shift(watch.resumedAt, -base),
      shift(watch.askedAt, -base),
      watch.asks,
      watch.condition,
      watch.reopened,
      watch.writtenOff,
      watch.outputSize,
      shift(watch.answeredAt, -base),
    ],
    life.forgotten,
  ];
}

export function readContext(text: RecordText): ContextRecord | undefined {
  if (text === undefined) return undefined;
  const [, usedAt, dueAt, owner, replica] = parse<Head>(text);
  return { usedAt, dueAt: usedAt + (dueAt ?? Infinity), owner: owner ?? undefined, replica: replica ?? undefined };
}

export function readTask(text: RecordText): TaskRecord | undefined {
  if (text === undefined) return undefined;
  const [
    ,
    usedAt,
    dueAt,
    owner,
    replica,
    id,
    contextId,
    name,
    client,
    tenant,
    dialect,
    askable,
    origin,
    slot,
    life,
    pickable,
  ] = parse<TaskRow>(text);
  if (typeof dueAt !== 'number') return toTaskOwnerRecord({ owner: owner ?? undefined, usedAt, dueAt: Infinity });
  return {
    id,
    contextId: contextId ?? undefined,
    owner: owner ?? undefined,
    ownerName: name ?? undefined,
    client: client ?? undefined,
    replica: replica ?? undefined,
    tenant: tenant ?? undefined,
    dialect: dialect ? { binding: dialect[0], version: dialect[1] } : undefined,
    askable: askable ?? undefined,
    origin: origin ? { traceId: origin[0], spanId: origin[1], sampled: origin[2] } : undefined,
    usedAt,
    dueAt: usedAt + dueAt,
    slotUntil: shift(slot, usedAt),
    life: life ? readLife(life, usedAt) : undefined,
    pickable: pickable ?? undefined,
  };
}

function readLife(row: LifeRow, base: number): Life {
  const [step, earlier, omitted, startedAt, late, statusAt, updatedAt, watch, forgotten] = row;
  const readStep = ([state, at, via, traceId, mark]: StepRow): Step => {
    return { state, at: base + at, via: via ?? undefined, traceId: traceId ?? undefined, mark: mark ?? undefined };
  };
  return {
    step: readStep(step),
    earlier: earlier?.map(readStep),
    omitted: omitted ?? undefined,
    startedAt: base + startedAt,
    joinedLate: late ?? undefined,
    statusAt: shift(statusAt, base),
    updatedAt: base + updatedAt,
    watch: watch ? readWatch(watch, base) : undefined,
    forgotten: forgotten ?? undefined,
  };
}

function readWatch(row: WatchRow, base: number): Watch {
  const [movedAt, seenAt, progressAt, resumedAt, askedAt, asks, condition, reopened, writtenOff, size, answeredAt] =
    row;
  return {
    movedAt: base + movedAt,
    seenAt: base + seenAt,
    progressAt: base + progressAt,
    resumedAt: shift(resumedAt, base),
    askedAt: shift(askedAt, base),
    asks: asks ?? undefined,
    condition: condition ?? undefined,
    reopened: reopened ?? undefined,
    writtenOff: writtenOff ?? undefined,
    outputSize: size ?? undefined,
    answeredAt: shift(answeredAt, base),
  };
}

export function writeCount(count: number): string {
  return JSON.stringify([FORMAT, count]);
}

export function readCount(text: RecordText): number {
  return text === undefined ? 0 : parse<[format: number, count: number]>(text)[1];
}

function parse<Row extends readonly unknown[]>(text: string): Row {
  // Only the first number is promised to every later format.
  const format = Number.parseInt(text.slice(1, 8), 10);
  if (format !== FORMAT) throw new NewerFormatError(format);
  return JSON.parse(text);
}

function shift(time: Maybe<number>, by: number): number | undefined {
  return typeof time === 'number' ? time + by : undefined;
}
