import type { Call } from './schemas/call.js';

// The words for a call's end. The console shows them, and the search for calls finds them.

export const OUTCOME_LABELS: Record<Call['outcome'], string> = {
  ok: 'OK',
  unauthenticated: 'Unauthenticated',
  forbidden: 'Forbidden',
  rate_limited: 'Over a limit',
  invalid: 'Invalid',
  not_found: 'Not found',
  caller_error: 'Caller’s mistake',
  agent_error: 'Agent error',
  upstream_failure: 'Agent failure',
  unavailable: 'Unavailable',
  client_closed: 'Caller left',
};

/** A call that went well can still report that its task failed, and "OK" would hide that. */
export const reportsFailedTask = ({ outcome, state }: Call) =>
  outcome === 'ok' && (state === 'failed' || state === 'rejected');

export function labelOf(call: Call): string {
  const { outcome, state, status } = call;
  if (reportsFailedTask(call)) return `Task ${state}`;
  // JSON-RPC sends errors with 200, and "200 Not found" would only confuse.
  return status >= 400 && status !== 499 ? `${status} ${OUTCOME_LABELS[outcome]}` : OUTCOME_LABELS[outcome];
}
