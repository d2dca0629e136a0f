import { messageOf } from '../util/logger.js';
import type { ReplyHeaders } from './http.js';

export const OUTCOMES = [
  'ok',
  'caller_error',
  'agent_error',
  'unauthenticated',
  'forbidden',
  'rate_limited',
  'invalid',
  'not_found',
  'upstream_failure',
  'unavailable',
  'client_closed',
] as const;

export type Outcome = (typeof OUTCOMES)[number];

/** Every stable reason for which the gateway refuses or fails a call, with its HTTP status and outcome. */
export const REASONS = {
  PARSE_ERROR: [400, 'invalid'],
  INVALID_REQUEST: [400, 'invalid'],
  METHOD_NOT_FOUND: [404, 'invalid'],
  INVALID_PARAMS: [400, 'invalid'],
  PUSH_NOTIFICATION_NOT_SUPPORTED: [400, 'invalid'],
  UNSUPPORTED_OPERATION: [400, 'invalid'],
  VERSION_NOT_SUPPORTED: [400, 'invalid'],
  PUSH_URL_REFUSED: [400, 'invalid'],
  REQUEST_TIMEOUT: [408, 'invalid'],
  BODY_TOO_LARGE: [413, 'invalid'],
  UNSUPPORTED_ENCODING: [415, 'invalid'],
  ROUTE_NOT_FOUND: [404, 'not_found'],
  TASK_NOT_FOUND: [404, 'not_found'],
  CREDENTIAL_MISSING: [401, 'unauthenticated'],
  CREDENTIAL_INVALID: [401, 'unauthenticated'],
  CALLER_REVOKED: [401, 'unauthenticated'],
  INSUFFICIENT_SCOPE: [403, 'forbidden'],
  CALLER_NOT_ALLOWED: [403, 'forbidden'],
  GUARDRAIL_DENIED: [403, 'forbidden'],
  DELEGATION_LIMIT: [403, 'forbidden'],
  TOO_MANY_FAILURES: [429, 'rate_limited'],
  RATE_LIMITED: [429, 'rate_limited'],
  TOO_MANY_STREAMS: [429, 'rate_limited'],
  TOO_MANY_OPEN_TASKS: [429, 'rate_limited'],
  BUDGET_EXHAUSTED: [429, 'rate_limited'],
  DEADLINE_EXCEEDED: [504, 'client_closed'],
  AGENT_UNREACHABLE: [502, 'upstream_failure'],
  AGENT_REPLY_UNUSABLE: [502, 'upstream_failure'],
  UPSTREAM_AUTH_FAILED: [502, 'upstream_failure'],
  OWNER_CONFLICT: [502, 'upstream_failure'],
  STREAM_BROKEN: [502, 'upstream_failure'],
  AGENT_TIMEOUT: [504, 'upstream_failure'],
  CARD_UNAVAILABLE: [503, 'upstream_failure'],
  SECURITY_MISCONFIGURED: [503, 'unavailable'],
  ISSUER_UNAVAILABLE: [503, 'unavailable'],
  STORE_UNAVAILABLE: [503, 'unavailable'],
  OVERLOADED: [503, 'unavailable'],
  SHUTTING_DOWN: [503, 'unavailable'],
  INTERNAL_ERROR: [500, 'unavailable'],
} as const satisfies Record<string, readonly [number, Outcome]>;

export type Reason = keyof typeof REASONS;

interface RefusalOptions extends ErrorOptions {
  /** Extra response headers, in lower case. */
  readonly headers?: ReplyHeaders;
  /** For the operator alone (log, span, console). It may name an internal address, but never a credential. */
  readonly detail?: string;
}

/** Thrown by any phase of a call. The caller sees the message, so it holds no internal address or credential. */
export class Refusal extends Error {
  readonly status: number;
  readonly outcome: Outcome;
  readonly headers: ReplyHeaders | undefined;
  readonly detail: string | undefined;

  constructor(
    readonly reason: Reason,
    message: string,
    options: RefusalOptions = {},
  ) {
    super(message, options);
    [this.status, this.outcome] = REASONS[reason];
    this.headers = options.headers;
    this.detail = options.detail;
  }
}

/** The most exact cause of a failure. It may name an internal address, so it is for the operator only. */
export function causeOf(error: unknown): string {
  return (error instanceof Refusal && error.detail) || messageOf(error);
}
