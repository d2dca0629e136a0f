import { OPERATIONS, type Operation, type Version } from '../../model/call.js';
import { foldKey } from './fields.js';

export interface RpcMethod {
  readonly operation: Operation;
  /** Unset for the names that several 0.x versions share. */
  readonly version?: Version;
}

export const RPC_METHODS: ReadonlyMap<string, RpcMethod> = new Map<string, RpcMethod>([
  ...OPERATIONS.map((operation): [string, RpcMethod] => [operation, { operation, version: '1.0' }]),
  ['message/send', { operation: 'SendMessage' }],
  ['message/stream', { operation: 'SendStreamingMessage' }],
  ['tasks/get', { operation: 'GetTask' }],
  ['tasks/list', { operation: 'ListTasks' }],
  ['tasks/cancel', { operation: 'CancelTask' }],
  ['tasks/resubscribe', { operation: 'SubscribeToTask' }],
  ['tasks/pushNotificationConfig/set', { operation: 'CreateTaskPushNotificationConfig' }],
  ['tasks/pushNotificationConfig/get', { operation: 'GetTaskPushNotificationConfig' }],
  ['tasks/pushNotificationConfig/list', { operation: 'ListTaskPushNotificationConfigs' }],
  ['tasks/pushNotificationConfig/delete', { operation: 'DeleteTaskPushNotificationConfig' }],
  ['agent/getAuthenticatedExtendedCard', { operation: 'GetExtendedAgentCard' }],
  ['tasks/send', { operation: 'SendMessage', version: '0.1' }],
  ['tasks/sendSubscribe', { operation: 'SendStreamingMessage', version: '0.1' }],
  ['tasks/pushNotification/set', { operation: 'CreateTaskPushNotificationConfig', version: '0.1' }],
  ['tasks/pushNotification/get', { operation: 'GetTaskPushNotificationConfig', version: '0.1' }],
]);

const FOLDED_NAMES = new Set([...RPC_METHODS.keys()].map(foldKey));

/** Whether some agent might take this JSON-RPC method for an A2A operation. */
export function isA2aMethod(name: string): boolean {
  return FOLDED_NAMES.has(foldKey(name.trim()));
}
