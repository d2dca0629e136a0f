import type { AgentSettings } from '../../config/settings.js';
import { isWaitingOnCaller } from '../../model/task-state.js';
import { isOpen, isRunning, type Lifecycle, type Liveness, type TaskRecord } from './records.js';

export type Timing = Omit<AgentSettings['tasks'], 'headers'>;

/** The longest pause between follow-ups, in multiples of `followUp`. */
const MAX_BACKOFF = { running: 10, dormant: 120 };

/** `usedAt` is renewed only this often, so that most polls write nothing. Records are kept that much longer. */
function renewalInterval({ retention }: Timing): number {
  return Math.ceil(retention / 32);
}

export function needsRenewal(usedAt: number, timing: Timing, now: number): boolean {
  return now - usedAt >= renewalInterval(timing);
}

export function taskExpiry(usedAt: number, timing: Timing): number {
  return usedAt + timing.retention + renewalInterval(timing);
}

/** A context outlives its tasks, or another caller could take it while they exist. */
export function contextExpiry(usedAt: number, timing: Timing): number {
  return usedAt + Math.max(timing.contextRetention, timing.retention) + 2 * renewalInterval(timing);
}

/** How long a store keeps what no sweeper deletes. */
export function storeExpiry(timing: Timing): number {
  return Math.ceil(contextExpiry(0, timing) * 1.125) + 60_000;
}

/** The silence after which a running task is followed up, or becomes unobserved. */
export function silenceTimeout({ followUp, stuckAfter }: Timing): number {
  return followUp > 0 ? Math.min(followUp, stuckAfter) : stuckAfter;
}

/** Observations that change nothing are stored no more often than this. */
export function minWriteInterval(timing: Timing): number {
  return Math.min(silenceTimeout(timing), timing.maxAge ?? Infinity) / 4;
}

/** When a running task is stuck: it has made no progress for too long, or has run too long since its caller last spoke. */
export function stuckTime(
  { startedAt }: Lifecycle,
  liveness: Liveness,
  timing: Timing,
  progressAt = liveness.progressAt,
) {
  return Math.min(progressAt + timing.stuckAfter, (liveness.resumedAt ?? startedAt) + (timing.maxAge ?? Infinity));
}

export function isPolled(task: Pick<TaskRecord, 'pollable'>, timing: Timing): boolean {
  return task.pollable === true && timing.followUp > 0;
}

/** Only a call can move a task that waits on its caller, so it may be silent for longer. */
function unobservedAt({ current }: Lifecycle, liveness: Liveness, timing: Timing): number {
  return liveness.seenAt + (isWaitingOnCaller(current.state) ? timing.stuckAfter : silenceTimeout(timing));
}

/** When the sweeper has something to do about a task. */
export function dueTime(task: Pick<TaskRecord, 'lifecycle' | 'usedAt' | 'pollable'>, timing: Timing): number {
  const expiry = taskExpiry(task.usedAt, timing);
  const { lifecycle } = task;
  if (!isOpen(lifecycle)) return expiry;
  if (isPolled(task, timing)) return Math.min(expiry, nextFollowUp(lifecycle, lifecycle.liveness, timing));
  return lifecycle.liveness.condition === 'unobserved'
    ? expiry
    : Math.min(expiry, unobservedAt(lifecycle, lifecycle.liveness, timing));
}

function nextFollowUp(lifecycle: Lifecycle, liveness: Liveness, timing: Timing): number {
  const heardAt = Math.max(liveness.seenAt, liveness.followedUpAt ?? 0);
  const running = isRunning(lifecycle.current.state) && liveness.condition !== 'unobserved';
  const backoff = Math.min(2 ** (liveness.followUps ?? 0), running ? MAX_BACKOFF.running : MAX_BACKOFF.dormant);
  const routine = heardAt + timing.followUp * backoff;
  const stuckAt = stuckTime(lifecycle, liveness, timing);
  return running && stuckAt > heardAt ? Math.min(routine, stuckAt) : routine;
}
