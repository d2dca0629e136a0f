import type { TaskState } from './task-state.js';

export const OPERATIONS = [
  'SendMessage',
  'SendStreamingMessage',
  'GetTask',
  'ListTasks',
  'CancelTask',
  'SubscribeToTask',
  'CreateTaskPushNotificationConfig',
  'GetTaskPushNotificationConfig',
  'ListTaskPushNotificationConfigs',
  'DeleteTaskPushNotificationConfig',
  'GetExtendedAgentCard',
] as const;

export type Operation = (typeof OPERATIONS)[number];

/** `_OTHER` is an extension method, a passthrough path, or a request that could not be decoded. */
export type Method = Operation | '_OTHER';

/** `http` is anything that is not an A2A binding: passthrough paths and unknown routes. */
export const BINDINGS = ['jsonrpc', 'rest', 'grpc', 'http'] as const;

export type Binding = (typeof BINDINGS)[number];

export type Version = '0.1' | '0.2' | '0.3' | '1.0';

/** How a call is spelled on the wire. Outside `a2a` it is only a label. */
export interface Dialect {
  readonly binding: Binding;
  readonly version: Version;
}

/** The longest task, context or tenant id, in UTF-8 bytes, that is accepted from a caller or an agent. */
export const MAX_ID_BYTES = 512;

/** The filters and paging of a ListTasks call. Its context filter is the call's `contextId`. */
export interface TaskListQuery {
  readonly state?: TaskState;
  /** Epoch milliseconds, inclusive. */
  readonly changedSince?: number;
  readonly pageSize: number;
  readonly pageToken?: string;
  readonly historyLength?: number;
  readonly includeArtifacts: boolean;
}

/** What a request asks for, whatever its version and binding. */
export interface Call {
  readonly method: Method;
  readonly dialect: Dialect;
  /** The JSON-RPC id as JSON text, exactly as the caller wrote it. */
  readonly rpcId?: string;
  readonly taskId?: string;
  /** The caller names the task that this send starts, and may reopen a finished one. */
  readonly picksTaskId?: boolean;
  readonly contextId?: string;
  readonly referenceTaskIds?: readonly string[];
  /** Ids that only some agents would take for a task's. They may be unknown, but not someone else's. */
  readonly possibleTaskIds?: readonly string[];
  readonly messageId?: string;
  readonly pushConfigId?: string;
  readonly tenant?: string;
  readonly list?: TaskListQuery;
}

export function isSend(method: Method): boolean {
  return method === 'SendMessage' || method === 'SendStreamingMessage';
}

export function isStreaming(method: Method): boolean {
  return method === 'SendStreamingMessage' || method === 'SubscribeToTask';
}
