import type { AgentEvent, EventKind } from '../../model/agent-event.js';
import { asText, isObject, type JsonObject, RawJson } from '../../util/json.js';
import type { DecodeOptions, Envelope } from '../codec.js';
import { errorReasonOf, saysTaskNotFound, TASK_NOT_FOUND } from './error-kinds.js';
import { field, readTime } from './fields.js';
import { isUsableId } from './ids.js';
import { messageText } from './message-text.js';
import { lastItemOf, memberOf, plain, startOf } from './raw/open.js';
import { readJson } from './raw/read.js';
import { readReportedState } from './task-states.js';
import { readUsage } from './usage.js';

/** Some SDKs send these as internal errors. */
const CALLER_MISTAKES =
  /^(?:no such|unknown) task|^task\b.{0,600}(?:not found|does not exist|(?:cannot be|not) cancel|terminal state)/i;
const WRAPPERS: readonly (readonly [key: string, EventKind])[] = [
  ['task', 'task'],
  ['statusUpdate', 'status'],
  ['artifactUpdate', 'artifact'],
  ['message', 'message'],
  ['status_update', 'status'],
  ['artifact_update', 'artifact'],
  ['msg', 'message'],
];

/** `undefined` when the bytes are not JSON, or pass the limit on keys. */
export function parseReply(body: Buffer): unknown {
  const { value, tooManyKeys } = readJson(body);
  return tooManyKeys ? undefined : value;
}

export function decodeReply(status: number, bytes: Buffer, options?: DecodeOptions): Envelope<AgentEvent> {
  const value = parseReply(bytes);
  const isError = status >= 300 && status !== 304;
  const facts = isError ? readError(value, bytes.length, status) : readReply(value, bytes.length, options);
  return { facts, bytes, value };
}

/** What one reply, stream event or webhook body says: any version, with or without its JSON-RPC envelope. */
export function readReply(json: unknown, size: number, options?: DecodeOptions): AgentEvent {
  if (!isObject(json)) return { kind: 'unknown', size };
  if (json.error && !json.result && !json.status) return readError(json, size);
  const result = resultOf(json);
  const payload = isObject(result) ? payloadOf(result) : undefined;
  return payload ? readEvent(payload.kind, payload.object, size, options) : { kind: 'unknown', size };
}

/** The task, message or update that a result is, or that it wraps. */
export function payloadOf(result: JsonObject): { kind: EventKind; object: JsonObject } | undefined {
  const kind = kindByShape(result);
  if (kind) return { kind, object: result };
  for (const [key, wrappedKind] of WRAPPERS) {
    const object = result[key];
    if (isObject(object)) return { kind: wrappedKind, object };
  }
  const looseKind = kindOfLooseShape(result);
  return looseKind && { kind: looseKind, object: result };
}

/** Some agents give the state as a bare string. An envelope's `id` is the request's, and names no task. */
function kindOfLooseShape(result: JsonObject): EventKind | undefined {
  if (typeof (result.status ?? result.state) !== 'string') return undefined;
  if (result.taskId !== undefined || result.task_id !== undefined) return 'status';
  return result.id !== undefined && result.jsonrpc === undefined ? 'task' : undefined;
}

/** The task that an event of a later version names, as in `{"someUpdate": {"taskId": "t"}}`. */
export function taskOfUnknownEvent(json: unknown): string | undefined {
  const result = resultOf(json);
  const wrapped = isObject(result) ? Object.values(result) : [];
  const event = startOf(wrapped.length === 1 && typeof wrapped[0] === 'object' ? wrapped[0] : result);
  return idOf(memberOf(event, 'taskId') ?? memberOf(event, 'task_id'));
}

/** An error, known to be one from its HTTP status or SSE event name. The body may be anything. */
export function readError(json: unknown, size: number, status?: number): AgentEvent {
  const body = isObject(json) ? json : {};
  const error = isObject(body.error) ? body.error : body;
  const code = Number.isInteger(error.code) ? Number(error.code) : undefined;
  const details = [error.details, error.data].flatMap(plain);
  const message = asText(error.message)?.slice(0, 1024) ?? '';
  const taskNotFound =
    code === TASK_NOT_FOUND ||
    details.some((detail) => isObject(detail) && detail.reason === 'TASK_NOT_FOUND') ||
    saysTaskNotFound(status, message);
  const errorCode = code !== undefined && code < 0 ? code : (status ?? code);
  const errorReason = taskNotFound ? 'TASK_NOT_FOUND' : errorReasonOf(code, details);
  return { kind: 'error', size, errorCode, errorReason, taskNotFound, blamesCaller: CALLER_MISTAKES.test(message) };
}

/** The `result` of a JSON-RPC response, or else the reply itself. */
export function resultOf(json: unknown): unknown {
  return isObject(json) && json.result !== undefined ? json.result : json;
}

/** Version labels and discriminators are often missing or wrong, so the shape decides. */
function kindByShape(result: JsonObject): EventKind | undefined {
  if (isObject(result.artifact)) return 'artifact';
  if (isObject(result.status)) {
    const isUpdate = result.id === undefined || result.final !== undefined || result.kind === 'status-update';
    return isUpdate && result.kind !== 'task' ? 'status' : 'task';
  }
  if (result.kind === 'task') return 'task';
  return result.kind === 'message' || result.role !== undefined ? 'message' : undefined;
}

export function readEvent(kind: EventKind, source: JsonObject, size: number, options?: DecodeOptions): AgentEvent {
  const status = isObject(source.status) ? source.status : undefined;
  const artifact = isObject(source.artifact) ? source.artifact : undefined;
  const namedTask = source.taskId ?? source.task_id;
  const state =
    kind === 'task' || kind === 'status'
      ? (readReportedState(status ? status.state : (source.status ?? source.state)) ?? 'unknown')
      : undefined;
  return {
    kind,
    size,
    // 0.1 events, like tasks, hold the task's id in `id`.
    taskId: idOf(kind === 'task' ? source.id : kind === 'message' ? namedTask : (namedTask ?? source.id)),
    contextId: idOf(source.contextId ?? source.context_id ?? source.sessionId),
    state,
    statusAt: readTime(status?.timestamp) || undefined,
    outputSize: state === 'working' || state === 'submitted' ? sizeOfOutput(source.artifacts) : undefined,
    artifactId: artifact && idOf(artifact.artifactId ?? artifact.artifact_id),
    final: source.final === true,
    usage: options?.usage && readUsage(kind, source, state, options.usage),
    reason:
      options?.recordContent && (state === 'failed' || state === 'rejected') ? reasonOf(source, status) : undefined,
    content:
      options?.recordContent === true
        ? messageText(artifact ?? lastItemOf(source.artifacts) ?? status?.message ?? source)
        : undefined,
  };
}

/** Some agents write the status message as bare text, or put an error beside a bare state. */
function reasonOf(source: JsonObject, status: JsonObject | undefined): string | undefined {
  const said = status?.message ?? source.error ?? source.message;
  return messageText(said) ?? messageText({ parts: [{ text: field(said, 'message') ?? said }] });
}

/** Counts parts and text, which are the same in every dialect. Of a large list, only the bytes are known. */
function sizeOfOutput(list: unknown): number | undefined {
  const artifacts = plain(list);
  if (artifacts instanceof RawJson) return artifacts.size;
  if (!Array.isArray(artifacts)) return undefined;
  const parts = artifacts.flatMap((artifact) =>
    isObject(artifact) && Array.isArray(artifact.parts) ? artifact.parts : [],
  );
  return parts.reduce((size, part) => size + 1 + (isObject(part) ? (asText(part.text)?.length ?? 0) : 0), 0);
}

function idOf(value: unknown): string | undefined {
  const id = typeof value === 'number' || isLongNumber(value) ? String(value) : value;
  return typeof id === 'string' && isUsableId(id) ? id : undefined;
}

function isLongNumber(value: unknown): boolean {
  return value instanceof RawJson && value.type === 'number' && value.size <= 64;
}
