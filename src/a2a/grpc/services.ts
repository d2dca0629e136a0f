import * as sdk from '@a2a-js/sdk';
import { LegacyA2AService } from '@a2a-js/sdk/compat/v0_3/server/grpc';
import { A2AService } from '@a2a-js/sdk/server/grpc';
import type { Dialect, Operation } from '../../model/call.js';
import type { JsonObject } from '../../util/json.js';
import { runAtOnce, type Steps } from '../../util/turns.js';
import { DIALECTS } from '../dialects.js';
import { readJson, readSlices } from '../json/raw/read.js';
import { writeJson } from '../json/raw/write.js';
import { type Encoded, encodeWithContent, fillOutline, type Outline, readOutline } from './content.js';
import { type Layout, layoutsOf } from './layouts.js';
import { legacyFromJson, legacyToJson } from './legacy-json.js';
import { type Guard, type ReadLimits, StrictReader } from './strict-reader.js';

/** A level of JSON takes two or three messages, so this is about what a JSON request may nest. */
const REQUEST_LIMITS: ReadLimits = { maxDepth: 400, maxFields: 250_000 };
const REPLY_LIMITS: ReadLimits = { ...REQUEST_LIMITS, maxDepth: 1000 };
/** An outline with more is kept as JSON bytes, since its tree can take thirty times the message. */
const MAX_BUILT_FIELDS = 1000;

export interface Decoded {
  /** ProtoJSON, with raw values as `readJson` gives them. */
  readonly json: JsonObject;
  /** How many fields and values of the bytes are not in `json`. */
  readonly unreadFields: number;
}

/** One type of message, between its bytes and ProtoJSON. Both directions throw on what does not fit. */
export interface MessageCodec {
  decode(bytes: Buffer): Decoded;
  /** The same in steps. `outline` is given for bytes that `encode` wrote. */
  decodeInSteps(bytes: Buffer, outline?: Outline): Steps<Decoded>;
  encode(json: unknown): Encoded;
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
  const layouts = layoutsOf(operation, isLegacy);
  function codecOf(kind: 'request' | 'response', type: JsonType, layout: Layout | undefined): MessageCodec {
    const [limits, guard] = kind === 'request' ? [REQUEST_LIMITS, guardOf(operation, isLegacy)] : [REPLY_LIMITS];
    function* decodeInSteps(bytes: Buffer, known?: Outline): Steps<Decoded> {
      const outline = known ?? (yield* readOutline(bytes, layout, limits));
      const reader = new StrictReader(outline.bytes, limits, guard);
      const message = definition[`${kind}Deserialize`](reader);
      reader.assertFinished();
      const isLarge = reader.fields > MAX_BUILT_FIELDS && layout !== undefined;
      if (isLarge) yield;
      const json = type.toJSON(message) as JsonObject;
      if (reader.unknownList.length > 0) Object(json.message).referenceTaskIds = reader.unknownList;
      if (outline.content.size > 0) fillOutline(json, outline.content);
      const unreadFields = outline.unreadFields + reader.unreadFields;
      if (!isLarge) return { json, unreadFields };
      yield;
      const written = writeJson(json);
      yield* readSlices(written);
      return { json: readJson(written).value as JsonObject, unreadFields };
    }
    const encode = (json: JsonObject) => definition[`${kind}Serialize`](type.fromJSON(json));
    return {
      decodeInSteps,
      decode: (bytes) => runAtOnce(decodeInSteps(bytes)),
      encode: (json) => encodeWithContent(json, layout, isLegacy, encode),
    };
  }
  return {
    operation,
    dialect: DIALECTS.grpc[version],
    path: definition.path,
    tenantField: isLegacy ? undefined : operation === 'ListTaskPushNotificationConfigs' ? 4 : 1,
    request: codecOf('request', request, layouts.request),
    reply: codecOf('response', reply, layouts.reply),
  };
}

const RPCS = METHODS.flatMap(([operation, request, reply, modern, legacy]) => [
  rpcOf(operation, '1.0', modern, request, reply),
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
