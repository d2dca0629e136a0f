import { STATUS_CODES } from 'node:http';
import type { Version } from '../../model/call.js';
import { asText, isObject, type JsonObject } from '../../util/json.js';
import {
  A2A_DOMAIN,
  ERROR_INFO,
  type ErrorKind,
  KINDS,
  RPC_STATUSES,
  SERVER_ERROR,
  saysTaskNotFound,
  TASK_NOT_FOUND,
} from '../json/error-kinds.js';
import { plain, textOf } from '../json/raw/open.js';
import type { A2aError } from './model.js';

const ANY_VALUE = 'type.googleapis.com/google.protobuf.Value';
const OWN_STATUSES: typeof RPC_STATUSES = { ...RPC_STATUSES, 413: 'RESOURCE_EXHAUSTED' };

/** Python's 0.3 HTTP+JSON server gives only a status and a message. */
const CODES_BY_STATUS: Record<number, number> = {
  400: -32600,
  409: -32002,
  415: -32005,
  422: -32602,
  500: -32603,
  501: -32004,
};

/** How each binding names the error. An agent's own code has the reason AGENT_ERROR. */
export function kindOf({ code, status }: A2aError): ErrorKind {
  const known = KINDS.find((kind) => kind.code === code);
  const own = { code, reason: 'AGENT_ERROR', type: 'ServerError', rpcStatus: 'UNKNOWN', httpStatus: 500 };
  const kind = known ?? own;
  return status === undefined ? kind : { ...kind, httpStatus: status, rpcStatus: OWN_STATUSES[status] ?? 'UNKNOWN' };
}

/**
 * Reads an error of any dialect: JSON-RPC's, Google's `{ error: { code, status, message, details } }`, or 0.3's bare
 * object. A gRPC status reads as `{ message, details }`. The body may be anything.
 */
export function readA2aError(json: unknown, httpStatus: number): A2aError {
  const body = isObject(json) ? json : {};
  const error = isObject(body.error) ? body.error : body;
  const said = textOf(error.message) || asText(body.error) || asText(body.detail);
  const message = said ?? `The agent answered HTTP ${httpStatus} ${STATUS_CODES[httpStatus] ?? ''}`.trimEnd();
  const data = error.details ?? error.data ?? undefined;
  const info = detailsIn(data)?.find((detail) => detail['@type'] === ERROR_INFO);
  // In Google's shape, `code` is the HTTP status.
  const stated = Number.isInteger(error.code) ? Number(error.code) : undefined;
  const isStatus = stated !== undefined && (stated === httpStatus || typeof error.status === 'string');
  const status = httpStatus < 300 && isStatus ? stated : httpStatus;
  const code = (isStatus ? undefined : stated) ?? codeNamed(info, error.type, message) ?? codeOfStatus(status, message);
  const isOwnStatus = status >= 400 && (code === undefined || (status !== 404 && status in OWN_STATUSES));
  const isExplained = code === -32006 && status === 502;
  return { code: code ?? SERVER_ERROR, message, data, status: isOwnStatus && !isExplained ? status : undefined };
}

function codeNamed(info: JsonObject | undefined, type: unknown, message: string): number | undefined {
  const own = info?.reason === 'AGENT_ERROR' && isObject(info.metadata) ? Number(info.metadata.code) : Number.NaN;
  if (Number.isInteger(own)) return own;
  const named = (kind: ErrorKind) => kind.type === type || message.startsWith(`${kind.type}:`);
  return (KINDS.find((kind) => kind.reason === info?.reason) ?? KINDS.find(named))?.code;
}

function codeOfStatus(status: number, message: string): number | undefined {
  const start = message.slice(0, 1024);
  if (saysTaskNotFound(status, start)) return TASK_NOT_FOUND;
  return status === 501 && /push/i.test(start) ? -32003 : CODES_BY_STATUS[status];
}

/** `data` as 1.0's list of details, if it is one. */
function detailsIn(data: unknown): JsonObject[] | undefined {
  const list = plain(data);
  const isDetail = (item: unknown) => isObject(item) && typeof item['@type'] === 'string';
  return Array.isArray(list) && list.every(isDetail) ? list : undefined;
}

/** 1.0's details, which always hold an ErrorInfo. 0.3's free `data` travels as a google.protobuf.Value. */
export function errorDetails(error: A2aError): unknown {
  const details = detailsIn(error.data);
  if (details?.some((detail) => detail['@type'] === ERROR_INFO)) return error.data;
  const { reason, code } = kindOf(error);
  const info =
    reason === 'AGENT_ERROR'
      ? { '@type': ERROR_INFO, reason, domain: 'a2a-gateway', metadata: { code: String(code) } }
      : { '@type': ERROR_INFO, reason, domain: A2A_DOMAIN };
  return [info, ...(details ?? (error.data === undefined ? [] : [{ '@type': ANY_VALUE, value: error.data }]))];
}

/** 0.3 clients expect `data` to be an object. */
function legacyData({ data }: A2aError): unknown {
  const details = detailsIn(data);
  if (!details) return data;
  const saysMore = details.some((detail) => detail['@type'] !== ERROR_INFO || detail.metadata !== undefined);
  return saysMore ? { details: data } : undefined;
}

export function writeRpcError(error: A2aError, version: Version): JsonObject {
  const { code, message } = error;
  return { code, message, data: version === '1.0' ? errorDetails(error) : legacyData(error) };
}

/** 0.3's JS clients go by `code`, and its Python clients by `type`. */
export function writeRestError(error: A2aError, version: Version): { status: number; body: JsonObject } {
  const { httpStatus, rpcStatus, type, code } = kindOf(error);
  if (version !== '1.0') {
    return { status: code === -32002 ? 409 : httpStatus, body: { ...writeRpcError(error, version), type } };
  }
  const body = { code: httpStatus, status: rpcStatus, message: error.message, details: errorDetails(error) };
  return { status: httpStatus, body: { error: body } };
}
