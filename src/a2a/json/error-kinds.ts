import { asText, isObject } from '../../util/json.js';

export interface ErrorKind {
  readonly code: number;
  /** Of 1.0's ErrorInfo. */
  readonly reason: string;
  /** The name by which Python's 0.3 clients tell the error. */
  readonly type: string;
  /** A name of google.rpc.Code. */
  readonly rpcStatus: string;
  readonly httpStatus: number;
}

/** The statuses are those of v1.0.1. */
export const KINDS: readonly ErrorKind[] = (
  [
    [-32001, 'TASK_NOT_FOUND', 'TaskNotFoundError', 'NOT_FOUND', 404],
    [-32002, 'TASK_NOT_CANCELABLE', 'TaskNotCancelableError', 'FAILED_PRECONDITION', 400],
    [-32003, 'PUSH_NOTIFICATION_NOT_SUPPORTED', 'PushNotificationNotSupportedError', 'FAILED_PRECONDITION', 400],
    [-32004, 'UNSUPPORTED_OPERATION', 'UnsupportedOperationError', 'FAILED_PRECONDITION', 400],
    [-32005, 'CONTENT_TYPE_NOT_SUPPORTED', 'ContentTypeNotSupportedError', 'INVALID_ARGUMENT', 400],
    [-32006, 'INVALID_AGENT_RESPONSE', 'InvalidAgentResponseError', 'INTERNAL', 500],
    [
      -32007,
      'EXTENDED_AGENT_CARD_NOT_CONFIGURED',
      'AuthenticatedExtendedCardNotConfiguredError',
      'FAILED_PRECONDITION',
      400,
    ],
    [-32008, 'EXTENSION_SUPPORT_REQUIRED', 'ExtensionSupportRequiredError', 'FAILED_PRECONDITION', 400],
    [-32009, 'VERSION_NOT_SUPPORTED', 'VersionNotSupportedError', 'FAILED_PRECONDITION', 400],
    [-32602, 'INVALID_PARAMS', 'InvalidParamsError', 'INVALID_ARGUMENT', 400],
    [-32600, 'INVALID_REQUEST', 'InvalidRequestError', 'INVALID_ARGUMENT', 400],
    [-32700, 'PARSE_ERROR', 'JSONParseError', 'INVALID_ARGUMENT', 400],
    [-32601, 'METHOD_NOT_FOUND', 'MethodNotFoundError', 'NOT_FOUND', 404],
    [-32603, 'INTERNAL_ERROR', 'InternalError', 'INTERNAL', 500],
  ] as const
).map(([code, reason, type, rpcStatus, httpStatus]) => ({ code, reason, type, rpcStatus, httpStatus }));

export const TASK_NOT_FOUND = -32001;
export const SERVER_ERROR = -32000;
export const ERROR_INFO = 'type.googleapis.com/google.rpc.ErrorInfo';
export const A2A_DOMAIN = 'a2a-protocol.org';

/** A2A's own errors by their JSON-RPC codes, which is all that versions before 1.0 send. The rest are JSON-RPC's. */
const REASONS_BY_CODE = new Map(KINDS.filter(({ code }) => code > -32100).map(({ code, reason }) => [code, reason]));

/** The name in google.rpc.Code of an HTTP status that says more than "bad request" or "failed". */
export const RPC_STATUSES: Readonly<Record<number, string>> = {
  401: 'UNAUTHENTICATED',
  403: 'PERMISSION_DENIED',
  404: 'NOT_FOUND',
  408: 'DEADLINE_EXCEEDED',
  429: 'RESOURCE_EXHAUSTED',
  502: 'UNAVAILABLE',
  503: 'UNAVAILABLE',
  504: 'DEADLINE_EXCEEDED',
};

/** Python's 0.3 HTTP+JSON server gives only a message. A bare 404 may come from a proxy on the way. */
export function saysTaskNotFound(status: number | undefined, message: string): boolean {
  return status === 404 && /^task\b.*not found/i.test(message);
}

export function isA2aReason(reason: string): boolean {
  return [...REASONS_BY_CODE.values()].includes(reason);
}

/** A2A's name for an error, the same in every binding. An HTTP status alone never gives one. */
export function errorReasonOf(code: number | undefined, details: readonly unknown[]): string | undefined {
  const info = details.filter(isObject).find(({ domain }) => domain === A2A_DOMAIN);
  const stated = asText(info?.reason);
  return stated !== undefined && /^[A-Z][A-Z\d_]{1,62}$/.test(stated) ? stated : REASONS_BY_CODE.get(code ?? 0);
}
