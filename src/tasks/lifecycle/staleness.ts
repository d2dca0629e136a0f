import { isTerminal, isWaitingOnCaller, type TaskState } from '../../model/task-state.js';
import type { Observation } from './observation.js';
import type { Lifecycle, Liveness } from './records.js';
import { silenceTimeout, type Timing } from './schedule.js';

/** An agent's clock may be this far ahead and still be believed. */
const CLOCK_SKEW_MS = 60_000;
/** Some agents stamp whole seconds. */
const STAMP_RESOLUTION_MS = 1_000;

/** Whether the agent's own timestamps put an observation after (1) or before (-1) what is known, or do not say (0). */
export function stampOrder(lifecycle: Lifecycle, { statusAt, at }: Observation): number {
  if (statusAt === undefined || lifecycle.statusAt === undefined) return 0;
  // One timestamp far in the future must not make every later one look stale.
  if (lifecycle.statusAt > at + CLOCK_SKEW_MS && statusAt <= at + CLOCK_SKEW_MS) return 1;
  return Math.sign(statusAt - lifecycle.statusAt);
}

/** When a change happened: the agent's timestamp if that is between `since` and `at`, else `at`. */
export function changeTime({ statusAt, at }: Observation, since: number): number {
  if (statusAt === undefined || statusAt > at) return Math.max(at, since);
  if (statusAt >= since) return statusAt;
  const rounded = since - statusAt < STAMP_RESOLUTION_MS && at - since > STAMP_RESOLUTION_MS;
  return rounded ? since : Math.max(at, since);
}

/** Lists filter and sort by the timestamp that the caller sees in the task. */
export function listTime({ statusAt, at }: Observation): number {
  return statusAt === undefined || statusAt > at + CLOCK_SKEW_MS ? at : statusAt;
}

/** Whether an observation of an open task in another state is older than what is known. */
export function isStale(lifecycle: Lifecycle, observation: Observation, state: TaskState, timing: Timing): boolean {
  const { liveness, current } = lifecycle;
  if (!liveness || state === 'unknown') return true;
  if (isTerminal(state) && !liveness.reopened) return false;
  const order = stampOrder(lifecycle, observation);
  if (order > 0) return false;
  if (state === 'submitted') return order < 0 || current.state !== 'unknown';
  if (order < 0) return !clockWentBack(lifecycle, liveness, observation, state, timing);

  // With no timestamps to go by, believe a source that has seen the current state or asked after it was known.
  const { requestedAt } = observation.source;
  if (observation.previous === current.state || requestedAt > liveness.movedAt) return false;
  return rank(state) <= rank(current.state) || requestedAt < (liveness.resumedAt ?? 0);
}

/** Whether a change with an older timestamp is news all the same, and not a read from a cache or a replica that lags. */
function clockWentBack(lifecycle: Lifecycle, liveness: Liveness, seen: Observation, state: TaskState, timing: Timing) {
  const { current, statusAt } = lifecycle;
  if (seen.previous === current.state && seen.previousStatusAt === statusAt) return true;
  const { requestedAt, via } = seen.source;
  if (seen.kind !== 'snapshot' || via === 'webhook' || requestedAt <= liveness.movedAt) return false;
  if (rank(state) > rank(current.state) && seen.statusAt !== liveness.priorStatusAt) return true;
  return requestedAt - liveness.seenAt >= silenceTimeout(timing);
}

/** After a send to a waiting or finished task: whether an observation shows the result, and not the old state. */
export function respondsToAnswer(lifecycle: Lifecycle, observation: Observation, state: TaskState): boolean {
  const order = stampOrder(lifecycle, observation);
  if (order > 0) return true;
  // A send's own reply is never older than the send, whatever the agent's clock says.
  const isReply = observation.conclusive === true && (lifecycle.liveness !== undefined || isTerminal(state));
  if (state !== lifecycle.current.state) return state !== 'unknown' && (order === 0 || isReply);
  // Only 0.1 defines a send to a finished task. Any other agent may just have given the task back.
  const mayRepeat = lifecycle.liveness !== undefined || observation.source.pickable === true;
  return mayRepeat && observation.conclusive === true && observation.statusAt === undefined;
}

/** When the send was made that ran a finished task's id again, if this observation is the first to show that run. */
export function rerunTime(finished: Lifecycle, observation: Observation, state: TaskState, isAnswer: boolean) {
  const { starts, source } = observation;
  const { startedAt, current, resentAt } = finished;
  // Some agents give a new send the id of an earlier task.
  const reusesId = starts && source.isSend && source.requestedAt > startedAt && source.requestedAt > current.at;
  if (isAnswer || reusesId) return respondsToAnswer(finished, observation, state) ? source.requestedAt : undefined;
  if (resentAt === undefined || state === 'unknown') return undefined;
  const order = stampOrder(finished, observation);
  // With no timestamps, an unfinished state could be a read that lags.
  const endsOtherwise = isTerminal(state) && state !== current.state && source.requestedAt >= resentAt;
  return order > 0 || (order === 0 && endsOtherwise) ? resentAt : undefined;
}

function rank(state: TaskState): number {
  if (isTerminal(state)) return 4;
  if (isWaitingOnCaller(state)) return 3;
  return state === 'working' ? 2 : state === 'submitted' ? 1 : 0;
}
