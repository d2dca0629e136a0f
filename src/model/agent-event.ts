import type { TaskState } from './task-state.js';
import type { UsageReport } from './usage.js';

export const EVENT_KINDS = ['task', 'message', 'status', 'artifact', 'error', 'unknown'] as const;

export type EventKind = (typeof EVENT_KINDS)[number];

/** One task, message, update or error from an agent, in a unary reply, a stream, a poll or a webhook. */
export interface AgentEvent {
  readonly kind: EventKind;
  /** Bytes on the wire. */
  readonly size: number;
  /** A message may name a task without being one. */
  readonly taskId?: string;
  readonly contextId?: string;
  /** Set on task and status events. */
  readonly state?: TaskState;
  /** The agent's own status timestamp, in epoch milliseconds. It can be wrong. */
  readonly statusAt?: number;
  /** On a task that is submitted or working: a number that grows as its artifacts do. */
  readonly outputSize?: number;
  readonly artifactId?: string;
  /** The agent marked this as its stream's last event. */
  readonly final?: boolean;
  /** On errors: the JSON-RPC code, else the HTTP status. */
  readonly errorCode?: number;
  /** On errors: A2A's name for it, such as TASK_NOT_CANCELABLE. */
  readonly errorReason?: string;
  /** On errors: the agent says that it has no such task. */
  readonly taskNotFound?: boolean;
  /** On errors: the message names a mistake of the caller's, though the code says that the agent failed. */
  readonly blamesCaller?: boolean;
  /** Truncated message text, only for agents with `recordContent`. */
  readonly content?: string;
  /** Why a task failed or was rejected, truncated. Only for agents with `recordContent`. */
  readonly reason?: string;
  /** Unset when it reports no tokens. */
  readonly usage?: readonly UsageReport[];
}
