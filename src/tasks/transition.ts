import { isTerminal, isWaitingOnCaller, type TaskState } from '../model/task-state.js';
import { isRunning, type Life, type Step, turnOf, type Watch } from './records.js';
import { patience, quietPeriod, type Timing } from './schedule.js';
import type { Sighting } from './sighting.js';
import { changeTime, isStale, listTime, respondsToAnswer, stampOrder } from './staleness.js';

const MAX_EARLIER_STEPS = 31;
const KEPT_FIRST_STEPS = 4;

/** What a change adds to the metrics. It is counted by whichever gateway gets the change stored. */
export interface Tally {
  readonly started?: boolean;
  readonly moved?: { readonly from: TaskState; readonly to: TaskState; readonly ms: number };
  readonly workedMs?: number;
  readonly finished?: { readonly state: TaskState; readonly ms: number | undefined };
  readonly abandoned?: boolean;
}

export interface Advance {
  readonly life: Life;
  readonly tally?: Tally;
}

/** What one sighting does to a task: undefined when it changes nothing worth storing. Pure. */
export function advance(life: Life | undefined, sighting: Sighting, timing: Timing): Advance | undefined {
  const { kind, state } = sighting;
  if (kind === 'mention') return undefined;
  if (!life) {
    return kind === 'presence' ? undefined : begin(sighting, state ?? (kind === 'output' ? 'working' : 'unknown'));
  }
  const { watch } = life;
  if (state && sighting.answers === turnOf(life) && respondsToAnswer(life, sighting, state)) {
    return watch ? move(life, watch, sighting, state, sighting.witness.askedAt) : begin(sighting, state, life);
  }
  if (!watch) return life.forgotten && kind === 'snapshot' ? { life: { ...life, forgotten: undefined } } : undefined;
  const asksAgain = watch.answeredAt !== undefined && stampOrder(life, sighting) > 0;
  if (state === undefined || (state === life.step.state && !asksAgain)) return confirm(life, watch, sighting, timing);
  return isStale(life, sighting, state) ? undefined : move(life, watch, sighting, state, watch.answeredAt);
}

/** A task's first sighting, or the first since its caller reopened it. */
function begin(sighting: Sighting, state: TaskState, finished?: Life): Advance {
  const sawStart = sighting.starts === true || finished !== undefined;
  const startedAt = sawStart ? sighting.witness.askedAt : sighting.at;
  const at = changeTime(sighting, startedAt);
  const implied = sawStart && endsWork(state) ? impliedWork(startedAt) : undefined;
  const ends = isTerminal(state);
  const history = finished ? historyAfter(finished, implied) : undefined;
  const reopened = finished && { reopened: true as const, resumedAt: sighting.at };
  return {
    life: {
      step: stepOf(sighting, state, at),
      earlier: history?.earlier ?? (implied && [implied]),
      omitted: history?.omitted,
      startedAt,
      joinedLate: sawStart ? undefined : true,
      statusAt: sighting.statusAt,
      updatedAt: listTime(sighting),
      watch: ends ? undefined : { ...watchFrom(sighting, at), ...reopened },
    },
    tally: {
      started: true,
      workedMs: implied && at - startedAt,
      finished: ends ? { state, ms: sawStart ? at - startedAt : undefined } : undefined,
    },
  };
}

function move(life: Life, watch: Watch, sighting: Sighting, state: TaskState, answeredAt: number | undefined): Advance {
  const from = life.step;
  const answered = answeredAt !== undefined;
  // A caller stops being waited on when it answers, however long the agent then takes to reply.
  const since = answered ? Math.max(from.at, answeredAt) : from.at;
  const changedAt = changeTime(sighting, since);
  const implied = answered && endsWork(state) ? impliedWork(since) : undefined;
  const at = answered && !implied ? since : changedAt;
  const { earlier, omitted } = historyAfter(life, implied);
  const ends = isTerminal(state);
  const writtenOff = isWrittenOff(watch);
  const nextWatch: Watch = {
    resumedAt: isWaitingOnCaller(from.state) ? sighting.at : watch.resumedAt,
    reopened: watch.reopened,
    writtenOff,
    // Last, or V8 makes a hidden class for each task.
    ...watchFrom(sighting, changedAt),
  };
  return {
    life: {
      step: stepOf(sighting, state, at),
      earlier,
      omitted,
      startedAt: life.startedAt,
      joinedLate: life.joinedLate,
      statusAt: sighting.statusAt ?? life.statusAt,
      updatedAt: listTime(sighting),
      watch: ends ? undefined : nextWatch,
    },
    tally: {
      moved: { from: from.state, to: state, ms: (answered ? since : at) - from.at },
      workedMs: implied && at - since,
      finished: ends && !writtenOff ? { state, ms: life.joinedLate ? undefined : at - life.startedAt } : undefined,
    },
  };
}

/** The task is still in the state that it was in. */
function confirm(life: Life, watch: Watch, sighting: Sighting, timing: Timing): Advance | undefined {
  const { kind, at, witness, statusAt } = sighting;
  const order = stampOrder(life, sighting);
  // An older timestamp in the answer to a fresh question still shows that nothing has moved.
  const outdated = order < 0 && (kind !== 'snapshot' || witness.askedAt < watch.movedAt);
  if (outdated || at < watch.seenAt || (kind === 'presence' && watch.condition === 'abandoned')) return undefined;
  const restamped = order > 0 || (statusAt !== undefined && life.statusAt === undefined);
  const progressed = restamped || kind === 'output' || (kind === 'update' && statusAt === undefined);
  const grew = (sighting.outputSize ?? 0) > (watch.outputSize ?? 0);
  const outputSize = grew ? sighting.outputSize : watch.outputSize;
  const progressAt = grew ? at : progressed ? changeTime(sighting, watch.progressAt) : watch.progressAt;
  const condition = isRunning(life.step.state) && at - progressAt >= timing.stuckAfter ? 'stuck' : undefined;
  const followsUp = witness.via === 'follow_up';
  const answeredAt = pendingAnswer(life, watch, sighting, timing);
  const isNews = condition !== watch.condition || restamped || followsUp || answeredAt !== watch.answeredAt;
  if (!isNews && Math.max(at - watch.seenAt, progressAt - watch.progressAt) < quietPeriod(timing)) return undefined;
  const asks = followsUp ? watch.asks : undefined;
  return {
    life: {
      ...life,
      statusAt: restamped ? statusAt : life.statusAt,
      updatedAt: restamped ? listTime(sighting) : life.updatedAt,
      watch: {
        ...watch,
        seenAt: at,
        progressAt,
        outputSize,
        asks,
        condition,
        answeredAt,
        writtenOff: isWrittenOff(watch),
      },
    },
  };
}

/**
 * A send that does not block can get the waiting task back unchanged, so its time is kept for whoever sees the change.
 * An agent that still says it is waiting long afterwards did not take the answer.
 */
function pendingAnswer(life: Life, { answeredAt }: Watch, sighting: Sighting, timing: Timing): number | undefined {
  const { kind, answers, witness } = sighting;
  if (answers === turnOf(life)) return witness.askedAt;
  if (answeredAt === undefined) return undefined;
  return kind === 'snapshot' && witness.askedAt - answeredAt >= patience(timing) ? undefined : answeredAt;
}

function watchFrom({ at, outputSize }: Sighting, progressAt: number): Watch {
  return { movedAt: at, seenAt: at, progressAt, outputSize };
}

function isWrittenOff(watch: Watch): true | undefined {
  return watch.condition === 'abandoned' || watch.writtenOff;
}

function endsWork(state: TaskState): boolean {
  return isTerminal(state) || isWaitingOnCaller(state);
}

function impliedWork(at: number): Step {
  return { state: 'working', at, via: 'implied' };
}

function stepOf({ witness, starts, answers, mark }: Sighting, state: TaskState, at: number): Step {
  const via = witness.via === 'call' ? undefined : witness.via;
  return { state, at, via, traceId: starts && answers === undefined ? undefined : witness.trace?.traceId, mark };
}

/** The steps before the next one. A long timeline keeps its beginning and its end. */
function historyAfter(life: Life, implied: Step | undefined): Pick<Life, 'earlier' | 'omitted'> {
  const earlier = [...(life.earlier ?? []), life.step];
  if (implied) earlier.push(implied);
  const dropped = earlier.splice(KEPT_FIRST_STEPS, Math.max(earlier.length - MAX_EARLIER_STEPS, 0)).length;
  return { earlier, omitted: dropped ? (life.omitted ?? 0) + dropped : life.omitted };
}
