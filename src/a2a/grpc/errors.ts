import type { Call, Operation } from '../../model/call.js';
import type { Reason, Refusal } from '../../model/refusal.js';
import { type StatusName, trailerFrame } from '../../util/grpc-frames.js';
import { isObject } from '../../util/json.js';
import { TASK_NOT_FOUND } from '../json/error-kinds.js';
import { RPC_CODES, statusError } from '../json/errors.js';
import { plain } from '../json/raw/open.js';
import { errorDetails, kindOf, readA2aError } from '../translate/errors.js';
import type { Losses } from '../translate/losses.js';
import type { A2aError } from '../translate/model.js';
import { retryInfo, type StatusJson, statusTrailers } from './status.js';

// A2A's errors and the gateway's refusals, to and from gRPC statuses.

/** What a bare status means in answer to these operations. */
const UNNAMED_ERRORS: readonly (readonly [StatusName, operations: RegExp, code: number])[] = [
  ['NOT_FOUND', /Task$/, TASK_NOT_FOUND],
  ['FAILED_PRECONDITION', /^Cancel/, -32002],
  ['FAILED_PRECONDITION', /Card$/, -32007],
  ['UNIMPLEMENTED', /Push/, -32003],
  ['INVALID_ARGUMENT', /./, -32602],
];
/** Where gRPC has a closer status than the one that the HTTP status gives. */
const REFUSAL_STATUSES: Partial<Record<Reason, StatusName>> = {
  UNSUPPORTED_ENCODING: 'UNIMPLEMENTED',
  BODY_TOO_LARGE: 'RESOURCE_EXHAUSTED',
  AGENT_REPLY_UNUSABLE: 'INTERNAL',
  UPSTREAM_AUTH_FAILED: 'INTERNAL',
  OWNER_CONFLICT: 'INTERNAL',
  DEADLINE_EXCEEDED: 'DEADLINE_EXCEEDED',
};

/** 0.3's JS agents give only a status and a message. Unlike HTTP's 404, NOT_FOUND never comes from a proxy. */
export function errorOf(status: StatusJson, operation: Operation): A2aError {
  const error = readA2aError(
    { error: { ...status, details: status.details.length > 0 ? status.details : undefined } },
    status.code,
  );
  const prefix = `${kindOf(error).type}: `;
  if (error.message.startsWith(prefix)) return { ...error, message: error.message.slice(prefix.length) };
  if (status.details.some(({ reason }) => reason !== undefined)) return error;
  const code = UNNAMED_ERRORS.find(([name, operations]) => name === status.status && operations.test(operation))?.[2];
  return code === undefined ? error : { ...error, code, status: undefined };
}

export function errorFrame(error: A2aError, call: Call, losses: Losses): Buffer {
  const { code, rpcStatus, httpStatus } = kindOf(error);
  const details = [plain(errorDetails(error))].flat();
  if (!details.every(isObject)) losses.add('error_details');
  const status = {
    code: httpStatus,
    status: isUnimplemented(code, call) ? 'UNIMPLEMENTED' : rpcStatus,
    message: named(error, call),
    details: details.filter(isObject),
  };
  return trailerFrame(statusTrailers(status, () => losses.add('error_details')));
}

/** An unknown method is, and before 1.0 so were an unsupported operation and unsupported push. */
function isUnimplemented(code: number | undefined, { dialect }: Call): boolean {
  return code === -32601 || (dialect.version !== '1.0' && (code === -32003 || code === -32004));
}

/** Python's 0.3 client tells an error by the start of its message. */
function named(error: A2aError, { dialect }: Call): string {
  const { type, reason } = kindOf(error);
  const needsName = dialect.version !== '1.0' && reason !== 'AGENT_ERROR' && !error.message.startsWith(`${type}:`);
  return needsName ? `${type}: ${error.message}` : error.message;
}

export function refusalFrame(refusal: Refusal, call: Call): Buffer {
  const { error } = statusError(refusal);
  const code = RPC_CODES[refusal.reason];
  const seconds = Math.ceil(Number(refusal.headers?.['retry-after']));
  return trailerFrame(
    statusTrailers({
      code: error.code,
      status: isUnimplemented(code, call) ? 'UNIMPLEMENTED' : (REFUSAL_STATUSES[refusal.reason] ?? error.status),
      message: code === undefined ? error.message : named({ code, message: error.message }, call),
      details: seconds > 0 ? [...error.details, retryInfo(seconds)] : error.details,
    }),
  );
}
