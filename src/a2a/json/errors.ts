import type { Version } from '../../model/call.js';
import type { PlainReply, ReplyHeaders } from '../../model/http.js';
import type { Reason, Refusal } from '../../model/refusal.js';
import { A2A_DOMAIN, ERROR_INFO, isA2aReason, RPC_STATUSES, SERVER_ERROR } from './error-kinds.js';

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
const REFUSAL_STATUSES: typeof RPC_STATUSES = { ...RPC_STATUSES, 500: 'INTERNAL' };

function errorInfo(reason: Reason) {
  const domain = isA2aReason(reason) ? A2A_DOMAIN : 'a2a-gateway';
  return { '@type': ERROR_INFO, reason, domain };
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
  const name = status === 400 && isA2aReason(reason) ? 'FAILED_PRECONDITION' : REFUSAL_STATUSES[status];
  return { error: { code: status, status: name ?? 'INVALID_ARGUMENT', message, details: [errorInfo(reason)] } };
}

export function jsonReply(status: number, body: string | Buffer, headers?: ReplyHeaders): PlainReply {
  return { status, headers: { ...headers, 'content-type': 'application/json' }, body };
}
