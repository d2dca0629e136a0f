import { isTerminal, isWaitingOnCaller, type TaskState } from '../../model/task-state.js';
import type { Observation } from './observation.js';
import { isRunning, type Lifecycle, type Liveness, type Transition, transitionCount } from './records.js';
import { minWriteInterval, silenceTimeout, stuckTime, type Timing } from './schedule.js';
import { changeTime, isStale, listTime, rerunTime, respondsToAnswer, stampOrder } from './staleness.js';

const MAX_EARLIER = 31;
const KEPT_FIRST = 4;

/** What a change adds to the metrics. It is counted by whichever gateway gets the change stored. */
export interface TaskMetrics {
  readonly started?: boolean;
  readonly moved?: { readonly from: TaskState; readonly to: TaskState; readonly ms: number };
  readonly workedMs?: number;
  readonly finished?: { readonly state: TaskState; readonly ms: number | undefined };
  readonly abandoned?: boolean;
  /** Set where the task's record may be gone by the time this is counted. */
  readonly release?: string;
}

export interface Advance {
  readonly lifecycle: Lifecycle;
  readonly metrics?: TaskMetrics;
}

/** What one observation does to a task: undefined when it changes nothing worth storing. Pure. */
export function advance(
  lifecycle: Lifecycle | undefined,
  observation: Observation,
  timing: Timing,
): Advance | undefined {
  const { kind, state } = observation;
  if (kind === 'mention') return undefined;
  if (!lifecycle) {
    return kind === 'keepalive' ? undefined : begin(observation, state ?? (kind === 'output' ? 'working' : 'unknown'));
  }
  const { liveness } = lifecycle;
  const isAnswer = observation.answers === transitionCount(lifecycle);
  if (!liveness) return afterFinish(lifecycle, observation, isAnswer);
  if (state && isAnswer && respondsToAnswer(lifecycle, observation, state))
    return move(lifecycle, liveness, observation, state, observation.source.requestedAt);
  const asksAgain = liveness.answeredAt !== undefined && stampOrder(lifecycle, observation) > 0;
  if (state === undefined || (state === lifecycle.current.state && !asksAgain))
    return confirm(lifecycle, liveness, observation, timing);
  return isStale(lifecycle, observation, state, timing)
    ? undefined
    : move(lifecycle, liveness, observation, state, liveness.answeredAt);
}

/** Only another run moves a finished task. */
function afterFinish(lifecycle: Lifecycle, observation: Observation, isAnswer: boolean): Advance | undefined {
  const { kind, state, source } = observation;
  const rerunAt = state && rerunTime(lifecycle, observation, state, isAnswer);
  if (state && rerunAt !== undefined) return begin(observation, state, lifecycle, rerunAt);
  const forgotten = kind === 'snapshot' ? undefined : lifecycle.forgotten;
  const resentAt = isAnswer ? source.requestedAt : lifecycle.resentAt;
  const reason = lifecycle.reason ?? (state === lifecycle.current.state ? observation.reason : undefined);
  if (forgotten === lifecycle.forgotten && resentAt === lifecycle.resentAt && reason === lifecycle.reason) return;
  return { lifecycle: { ...lifecycle, forgotten, resentAt, reason } };
}

/** A task's first observation, or the first of another run. */
function begin(
  observation: Observation,
  state: TaskState,
  finished?: Lifecycle,
  sentAt = observation.source.requestedAt,
): Advance {
  const sawStart = observation.starts === true || finished !== undefined;
  const startedAt = sawStart ? sentAt : observation.at;
  const at = changeTime(observation, startedAt);
  const implied = sawStart && endsWork(state) ? impliedWork(startedAt) : undefined;
  const ends = isTerminal(state);
  const history = finished ? historyAfter(finished, implied) : undefined;
  const reopened = finished && { reopened: true as const, resumedAt: observation.at, priorStatusAt: finished.statusAt };
  return {
    lifecycle: {
      current: transitionOf(observation, state, at),
      earlier: history?.earlier ?? (implied && [implied]),
      omitted: history?.omitted,
      startedAt,
      startUnknown: sawStart ? undefined : true,
      statusAt: observation.statusAt,
      updatedAt: listTime(observation),
      liveness: ends ? undefined : { ...livenessFrom(observation, at), ...reopened },
      reason: observation.reason,
    },
    metrics: {
      started: true,
      workedMs: implied && at - startedAt,
      finished: ends ? { state, ms: sawStart ? at - startedAt : undefined } : undefined,
    },
  };
}

function move(
  lifecycle: Lifecycle,
  liveness: Liveness,
  observation: Observation,
  state: TaskState,
  answeredAt: number | undefined,
): Advance {
  const from = lifecycle.current;
  const answered = answeredAt !== undefined;
  // The wait for a caller ends when it answers, however long the agent then takes to reply.
  const since = answered ? Math.max(from.at, answeredAt) : from.at;
  const changedAt = changeTime(observation, since);
  const implied = answered && endsWork(state) ? impliedWork(since) : undefined;
  const at = answered && !implied ? since : changedAt;
  const { earlier, omitted } = historyAfter(lifecycle, implied);
  const ends = isTerminal(state);
  const nextLiveness: Liveness = {
    resumedAt: isWaitingOnCaller(from.state) ? observation.at : liveness.resumedAt,
    reopened: liveness.reopened,
    wasAbandoned: everAbandoned(liveness),
    priorStatusAt: lifecycle.statusAt,
    // Last, or V8 makes a hidden class for each task.
    ...livenessFrom(observation, changedAt),
  };
  return {
    lifecycle: {
      current: transitionOf(observation, state, at),
      earlier,
      omitted,
      startedAt: lifecycle.startedAt,
      startUnknown: lifecycle.startUnknown,
      statusAt: observation.statusAt ?? lifecycle.statusAt,
      updatedAt: listTime(observation),
      liveness: ends ? undefined : nextLiveness,
      reason: observation.reason,
    },
    metrics: {
      moved: { from: from.state, to: state, ms: (answered ? since : at) - from.at },
      workedMs: implied && at - since,
      finished: ends ? { state, ms: lifecycle.startUnknown ? undefined : at - lifecycle.startedAt } : undefined,
    },
  };
}

/** The task is still in the state that it was in. */
function confirm(
  lifecycle: Lifecycle,
  liveness: Liveness,
  observation: Observation,
  timing: Timing,
): Advance | undefined {
  const { kind, at, source, statusAt } = observation;
  const order = stampOrder(lifecycle, observation);
  // An older timestamp in the answer to a fresh question still shows that nothing has moved.
  const outdated = order < 0 && (kind !== 'snapshot' || source.requestedAt < liveness.movedAt);
  if (outdated || at < liveness.seenAt || (kind === 'keepalive' && liveness.condition === 'abandoned'))
    return undefined;
  const restamped = order > 0 || (statusAt !== undefined && lifecycle.statusAt === undefined);
  const progressed = restamped || kind === 'output' || (kind === 'update' && statusAt === undefined);
  const grew = (observation.outputSize ?? 0) > (liveness.outputSize ?? 0);
  const outputSize = grew ? observation.outputSize : liveness.outputSize;
  const progressAt = grew ? at : progressed ? changeTime(observation, liveness.progressAt) : liveness.progressAt;
  const isStuck = isRunning(lifecycle.current.state) && at >= stuckTime(lifecycle, liveness, timing, progressAt);
  const condition = isStuck ? 'stuck' : undefined;
  const followsUp = source.via === 'follow_up';
  const answeredAt = pendingAnswer(lifecycle, liveness, observation, timing);
  const isNews = condition !== liveness.condition || restamped || followsUp || answeredAt !== liveness.answeredAt;
  if (!isNews && Math.max(at - liveness.seenAt, progressAt - liveness.progressAt) < minWriteInterval(timing))
    return undefined;
  const followUps = followsUp ? (liveness.followUps ?? 0) + 1 : undefined;
  return {
    lifecycle: {
      ...lifecycle,
      statusAt: restamped ? statusAt : lifecycle.statusAt,
      updatedAt: restamped ? listTime(observation) : lifecycle.updatedAt,
      liveness: {
        ...liveness,
        seenAt: at,
        progressAt,
        outputSize,
        followUps,
        condition,
        answeredAt,
        wasAbandoned: everAbandoned(liveness),
      },
    },
  };
}

/**
 * A send that does not block can get the waiting task back unchanged, so its time is kept for whoever sees the change.
 * An agent that still says it is waiting long afterwards did not take the answer.
 */
function pendingAnswer(
  lifecycle: Lifecycle,
  { answeredAt }: Liveness,
  observation: Observation,
  timing: Timing,
): number | undefined {
  const { kind, answers, source } = observation;
  if (answers === transitionCount(lifecycle)) return source.requestedAt;
  if (answeredAt === undefined) return undefined;
  return kind === 'snapshot' && source.requestedAt - answeredAt >= silenceTimeout(timing) ? undefined : answeredAt;
}

function livenessFrom({ at, outputSize }: Observation, progressAt: number): Liveness {
  return { movedAt: at, seenAt: at, progressAt, outputSize };
}

function everAbandoned(liveness: Liveness): true | undefined {
  return liveness.condition === 'abandoned' || liveness.wasAbandoned;
}

function endsWork(state: TaskState): boolean {
  return isTerminal(state) || isWaitingOnCaller(state);
}

function impliedWork(at: number): Transition {
  return { state: 'working', at, via: 'implied' };
}

function transitionOf(
  { source, starts, answers, implied, writeId }: Observation,
  state: TaskState,
  at: number,
): Transition {
  const via = implied ? 'implied' : source.via === 'call' ? undefined : source.via;
  return { state, at, via, traceId: starts && answers === undefined ? undefined : source.trace?.traceId, writeId };
}

/** The transitions before the next one. A long timeline keeps its beginning and its end. */
function historyAfter(lifecycle: Lifecycle, implied: Transition | undefined): Pick<Lifecycle, 'earlier' | 'omitted'> {
  const earlier = [...(lifecycle.earlier ?? []), lifecycle.current];
  if (implied) earlier.push(implied);
  const dropped = earlier.splice(KEPT_FIRST, Math.max(earlier.length - MAX_EARLIER, 0)).length;
  return { earlier, omitted: dropped ? (lifecycle.omitted ?? 0) + dropped : lifecycle.omitted };
}
