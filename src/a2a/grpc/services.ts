import * as sdk from '@a2a-js/sdk';
import { LegacyA2AService } from '@a2a-js/sdk/compat/v0_3/server/grpc';
import { A2AService } from '@a2a-js/sdk/server/grpc';
import type { Dialect, Operation } from '../../model/call.js';
import { isObject, type JsonObject } from '../../util/json.js';
import { DIALECTS } from '../dialects.js';
import { legacyFromJson, legacyToJson } from './legacy-json.js';
import { type Guard, type ReadLimits, StrictReader } from './strict-reader.js';

/** A level of JSON takes two or three messages, so this is about what a JSON request may nest. */
export const REQUEST_LIMITS: ReadLimits = { maxDepth: 400, maxFields: 500_000 };
export const REPLY_LIMITS: ReadLimits = { maxDepth: 1000, maxFields: 1_000_000 };

export interface Decoded {
  /** ProtoJSON. */
  readonly json: JsonObject;
  /** How many fields and values of the bytes are not in `json`. */
  readonly unreadFields: number;
}

/** One type of message, between its bytes and ProtoJSON. Both directions throw on what does not fit. */
export interface MessageCodec {
  decode(bytes: Buffer): Decoded;
  encode(json: JsonObject): Buffer;
}

/** One method of one version of the service. */
export interface Rpc {
  readonly operation: Operation;
  readonly dialect: Dialect;
  readonly path: string;
  /** The number of the request's `tenant`. 0.3 has none. */
  readonly tenantField: number | undefined;
  readonly request: MessageCodec;
  readonly reply: MessageCodec;
}

/** A method as the SDK defines it. The type of its messages differs from one method to the next. */
interface Definition {
  readonly path: string;
  requestSerialize(message: object): Buffer;
  requestDeserialize(bytes: Buffer | StrictReader): object;
  responseSerialize(message: object): Buffer;
  responseDeserialize(bytes: Buffer | StrictReader): object;
}

interface JsonType {
  fromJSON(json: JsonObject): object;
  toJSON(message: object): unknown;
}

const EMPTY: JsonType = { fromJSON: () => ({}), toJSON: () => ({}) };
const PUSH_CONFIG = sdk.TaskPushNotificationConfig;

const METHODS: readonly (readonly [Operation, request: JsonType, reply: JsonType, Definition, legacy?: Definition])[] =
  [
    [
      'SendMessage',
      sdk.SendMessageRequest,
      sdk.SendMessageResponse,
      A2AService.sendMessage,
      LegacyA2AService.sendMessage,
    ],
    [
      'SendStreamingMessage',
      sdk.SendMessageRequest,
      sdk.StreamResponse,
      A2AService.sendStreamingMessage,
      LegacyA2AService.sendStreamingMessage,
    ],
    ['GetTask', sdk.GetTaskRequest, sdk.Task, A2AService.getTask, LegacyA2AService.getTask],
    ['ListTasks', sdk.ListTasksRequest, sdk.ListTasksResponse, A2AService.listTasks],
    ['CancelTask', sdk.CancelTaskRequest, sdk.Task, A2AService.cancelTask, LegacyA2AService.cancelTask],
    [
      'SubscribeToTask',
      sdk.SubscribeToTaskRequest,
      sdk.StreamResponse,
      A2AService.subscribeToTask,
      LegacyA2AService.taskSubscription,
    ],
    [
      'CreateTaskPushNotificationConfig',
      PUSH_CONFIG,
      PUSH_CONFIG,
      A2AService.createTaskPushNotificationConfig,
      LegacyA2AService.createTaskPushNotificationConfig,
    ],
    [
      'GetTaskPushNotificationConfig',
      sdk.GetTaskPushNotificationConfigRequest,
      PUSH_CONFIG,
      A2AService.getTaskPushNotificationConfig,
      LegacyA2AService.getTaskPushNotificationConfig,
    ],
    [
      'ListTaskPushNotificationConfigs',
      sdk.ListTaskPushNotificationConfigsRequest,
      sdk.ListTaskPushNotificationConfigsResponse,
      A2AService.listTaskPushNotificationConfigs,
      LegacyA2AService.listTaskPushNotificationConfig,
    ],
    [
      'DeleteTaskPushNotificationConfig',
      sdk.DeleteTaskPushNotificationConfigRequest,
      EMPTY,
      A2AService.deleteTaskPushNotificationConfig,
      LegacyA2AService.deleteTaskPushNotificationConfig,
    ],
    [
      'GetExtendedAgentCard',
      sdk.GetExtendedAgentCardRequest,
      sdk.AgentCard,
      A2AService.getExtendedAgentCard,
      LegacyA2AService.getAgentCard,
    ],
  ];

/** Every message of a request that holds an id, a webhook or a part. Only users' own JSON is left out. */
function guardOf(operation: Operation, isLegacy: boolean): Guard {
  const pushConfig: Guard = { inner: isLegacy ? { 4: { lists: [1] } } : { 6: {} } };
  if (operation === 'CreateTaskPushNotificationConfig') {
    return isLegacy ? { inner: { 3: { inner: { 2: pushConfig } } } } : pushConfig;
  }
  if (operation !== 'SendMessage' && operation !== 'SendStreamingMessage') return {};
  const configuration: Guard = { lists: [1], inner: { 2: pushConfig } };
  if (!isLegacy) return { inner: { 2: { lists: [5, 7, 8], inner: { 5: {} } }, 3: configuration } };
  // 1.0 has `referenceTaskIds` at 8, and an agent built from a draft between the versions may have it too.
  return {
    inner: { 1: { lists: [5, 7], unknownList: 8, inner: { 5: { inner: { 2: {}, 3: {} } } } }, 2: configuration },
  };
}

const HOLDS_PARTS =
  'payload value task tasks statusUpdate artifactUpdate status message artifact artifacts history'.split(' ');

/** The parts of a 1.0 message, in the same order for ProtoJSON and for the SDK's object. */
function partsOf(holder: unknown): unknown[] {
  if (Array.isArray(holder)) return holder.flatMap(partsOf);
  if (!isObject(holder)) return [];
  return Array.isArray(holder.parts) ? holder.parts : HOLDS_PARTS.flatMap((key) => partsOf(holder[key]));
}

/** The SDK takes `data: null` for no data. */
function keepingNullData(type: JsonType): JsonType {
  return {
    toJSON: type.toJSON,
    fromJSON(json) {
      const message = type.fromJSON(json);
      const given = partsOf(json);
      partsOf(message).forEach((part, index) => {
        if (isObject(part) && Object(given[index]).data === null) part.content ??= { $case: 'data', value: null };
      });
      return message;
    },
  };
}

function legacyType(holder: 'request' | 'reply'): JsonType {
  return { fromJSON: (json) => legacyFromJson(json, holder), toJSON: (message) => legacyToJson(message) };
}

function rpcOf(
  operation: Operation,
  version: '0.3' | '1.0',
  definition: Definition,
  request: JsonType,
  reply: JsonType,
): Rpc {
  const isLegacy = version === '0.3';
  const guard = guardOf(operation, isLegacy);
  const decode = (reader: StrictReader, type: JsonType, message: object): Decoded => {
    reader.assertFinished();
    const json = type.toJSON(message) as JsonObject;
    if (reader.unknownList.length > 0) Object(json.message).referenceTaskIds = reader.unknownList;
    return { json, unreadFields: reader.unreadFields };
  };
  return {
    operation,
    dialect: DIALECTS.grpc[version],
    path: definition.path,
    tenantField: isLegacy ? undefined : operation === 'ListTaskPushNotificationConfigs' ? 4 : 1,
    request: {
      decode(bytes) {
        const reader = new StrictReader(bytes, REQUEST_LIMITS, guard);
        return decode(reader, request, definition.requestDeserialize(reader));
      },
      encode: (json) => definition.requestSerialize(request.fromJSON(json)),
    },
    reply: {
      decode(bytes) {
        const reader = new StrictReader(bytes, REPLY_LIMITS);
        return decode(reader, reply, definition.responseDeserialize(reader));
      },
      encode: (json) => definition.responseSerialize(reply.fromJSON(json)),
    },
  };
}

const RPCS = METHODS.flatMap(([operation, request, reply, modern, legacy]) => [
  rpcOf(operation, '1.0', modern, keepingNullData(request), keepingNullData(reply)),
  ...(legacy ? [rpcOf(operation, '0.3', legacy, legacyType('request'), legacyType('reply'))] : []),
]);

export const RPCS_BY_PATH: ReadonlyMap<string, Rpc> = new Map(RPCS.map((rpc) => [rpc.path, rpc]));

/** The full names of the service's two versions. */
export const SERVICE_NAMES: ReadonlySet<string | undefined> = new Set(RPCS.map(({ path }) => path.split('/')[1]));

/** Undefined for ListTasks in 0.3, which has no such method. */
export function rpcFor(operation: string, { version }: Dialect): Rpc | undefined {
  const dialect = DIALECTS.grpc[version === '1.0' ? version : '0.3'];
  return RPCS.find((rpc) => rpc.operation === operation && rpc.dialect === dialect);
}
