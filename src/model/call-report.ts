import type { Call, Dialect } from './call.js';
import type { Caller } from './caller.js';
import type { Outcome, Refusal } from './refusal.js';
import type { TaskState } from './task-state.js';
import type { Verdict } from './verdict.js';

/** The agent name under which requests that match no agent are reported. */
export const NO_AGENT = '_NONE';

export const STREAM_ENDS = [
  'completed',
  // The agent closed the stream cleanly while its task was still running.
  'closed_early',
  'agent_error',
  'broken',
  'idle_timeout',
  'client_closed',
  'revoked',
  'shutdown',
] as const;

export type StreamEnd = (typeof STREAM_ENDS)[number];

export interface TraceRef {
  readonly traceId: string;
  readonly spanId: string;
  readonly sampled: boolean;
}

/** What is known of a request from its head alone. */
export interface RequestInfo {
  readonly agent: string;
  readonly requestId: string;
  /** Epoch milliseconds. */
  readonly startedAt: number;
  readonly httpMethod: string;
  readonly httpVersion: string;
  /** Without the query, which can hold a credential. */
  readonly path: string;
  readonly scheme: string;
  readonly host: string;
  /** The client's address, after `trustedProxies`. */
  readonly address: string;
  /** The peer is among `trustedProxies`, so its X-Forwarded-* headers are believed. */
  readonly viaTrustedProxy: boolean;
  readonly userAgent?: string;
}

export interface StreamReport {
  readonly events: number;
  /** From the request's arrival. */
  readonly firstEventMs?: number;
  readonly end: StreamEnd;
}

/** The result of one call. Made exactly once for every call, refusals and disconnects included. */
export interface CallReport {
  readonly info: RequestInfo;
  /** A best guess when the request was not decoded. */
  readonly dialect: Dialect;
  readonly call?: Call;
  readonly caller?: Caller;
  /** The agent that made this send, while it worked on another. */
  readonly parentAgent?: string;
  /** The HTTP status sent, or 499 when the caller left before one was. */
  readonly status: number;
  readonly outcome: Outcome;
  /** Follows from the outcome. */
  readonly verdict: Verdict;
  readonly refusal?: Refusal;
  /** The code of the agent's own error. */
  readonly errorCode?: number;
  readonly errorReason?: string;
  /** What the agent's card says of it. */
  readonly card?: { readonly version: string; readonly description: string };
  readonly durationMs: number;
  /** The part of a forwarded unary call spent neither receiving the request nor waiting for the agent. */
  readonly addedMs?: number;
  readonly replica?: string;
  /** That replica's. */
  readonly release?: string;
  readonly taskId?: string;
  readonly contextId?: string;
  /** The last state that the agent reported. */
  readonly state?: TaskState;
  readonly severalStates: boolean;
  readonly stream?: StreamReport;
  /** What guardrails decided, such as "request pass: 1". */
  readonly guardrails?: string;
  readonly trace?: TraceRef;
}
