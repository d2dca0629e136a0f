import type { AgentEvent } from './agent-event.js';
import type { Binding } from './call.js';
import type { Outcome } from './refusal.js';

/**
 * Whose doing a call's end was. `caller_error`: the agent turned down a mistake of the caller's. `refused`: the gateway
 * turned the call down. `failed`: the agent erred, was silent, or could not be used. Only `failed` counts against it.
 */
export const VERDICTS = ['ok', 'caller_error', 'refused', 'failed'] as const;

export type Verdict = (typeof VERDICTS)[number];

export const VERDICT_OF: Readonly<Record<Outcome, Verdict>> = {
  ok: 'ok',
  client_closed: 'ok',
  caller_error: 'caller_error',
  unauthenticated: 'refused',
  forbidden: 'refused',
  rate_limited: 'refused',
  invalid: 'refused',
  not_found: 'refused',
  unavailable: 'refused',
  agent_error: 'failed',
  upstream_failure: 'failed',
};

/** JSON-RPC's codes for a bad request, and all of A2A's but -32006, which is for a bad reply. */
const MISTAKE_CODES: ReadonlySet<number> = new Set([
  -32700, -32600, -32601, -32602, -32001, -32002, -32003, -32004, -32005, -32007, -32008, -32009, -32010,
]);

export type AgentError = Pick<AgentEvent, 'errorCode' | 'taskNotFound' | 'blamesCaller'>;

/** Whether an error that the agent sent, under this HTTP status, answers a mistake in the request. */
export function isCallerError(error: AgentError, status: number, binding: Binding): boolean {
  const { errorCode = status } = error;
  if (error.taskNotFound || error.blamesCaller || MISTAKE_CODES.has(errorCode)) return true;
  // An error event states its own status, inside a stream whose status was 200.
  const stated = status < 300 ? errorCode : status;
  // A JSON-RPC caller picks no path, so these say that the endpoint is gone.
  if (binding === 'jsonrpc' && (stated === 404 || stated === 405)) return false;
  return (stated >= 400 && stated < 500) || stated === 501;
}
