import type { Version } from '../../model/call.js';
import type { PlainReply, ReplyHeaders } from '../../model/http.js';
import type { Reason, Refusal } from '../../model/refusal.js';

/** The refusals that JSON-RPC or A2A has a code for. */
export const RPC_CODES: Partial<Record<Reason, number>> = {
  PARSE_ERROR: -32700,
  INVALID_REQUEST: -32600,
  METHOD_NOT_FOUND: -32601,
  INVALID_PARAMS: -32602,
  PUSH_URL_REFUSED: -32602,
  TASK_NOT_FOUND: -32001,
  PUSH_NOTIFICATION_NOT_SUPPORTED: -32003,
  UNSUPPORTED_OPERATION: -32004,
  VERSION_NOT_SUPPORTED: -32009,
};
const SERVER_ERROR = -32000;
const PROTOCOL_REASONS: readonly Reason[] = [
  'TASK_NOT_FOUND',
  'PUSH_NOTIFICATION_NOT_SUPPORTED',
  'UNSUPPORTED_OPERATION',
  'VERSION_NOT_SUPPORTED',
];
const GOOGLE_STATUSES: Record<number, string> = {
  401: 'UNAUTHENTICATED',
  403: 'PERMISSION_DENIED',
  404: 'NOT_FOUND',
  408: 'DEADLINE_EXCEEDED',
  429: 'RESOURCE_EXHAUSTED',
  500: 'INTERNAL',
  502: 'UNAVAILABLE',
  503: 'UNAVAILABLE',
  504: 'DEADLINE_EXCEEDED',
};

function errorInfo(reason: Reason) {
  const domain = PROTOCOL_REASONS.includes(reason) ? 'a2a-protocol.org' : 'a2a-gateway';
  return { '@type': 'type.googleapis.com/google.rpc.ErrorInfo', reason, domain };
}

/** A JSON-RPC error object. Before 1.0, its `data` is an object. */
export function rpcError({ reason, message }: Refusal, version: Version, prefix = '') {
  const info = errorInfo(reason);
  return {
    code: RPC_CODES[reason] ?? SERVER_ERROR,
    message: prefix + message,
    data: version === '1.0' ? [info] : info,
  };
}

/** An error as Google's HTTP APIs write it. */
export function statusError({ reason, status, message }: Refusal) {
  const name = status === 400 && PROTOCOL_REASONS.includes(reason) ? 'FAILED_PRECONDITION' : GOOGLE_STATUSES[status];
  return { error: { code: status, status: name ?? 'INVALID_ARGUMENT', message, details: [errorInfo(reason)] } };
}

export function jsonReply(status: number, body: string | Buffer, headers?: ReplyHeaders): PlainReply {
  return { status, headers: { ...headers, 'content-type': 'application/json' }, body };
}
