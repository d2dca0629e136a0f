import type { Call } from '../../model/call.js';
import { Refusal } from '../../model/refusal.js';
import { isObject, type JsonObject } from '../../util/json.js';
import { isList } from '../json/raw/open.js';
import { payloadOf } from '../json/reply.js';
import { type FormName, formNameOf } from './form.js';
import type { Losses } from './losses.js';
import { type A2aReply, type A2aRequest, type SendConfiguration, type SendParams, stateNamed } from './model.js';
import { ObjectReader } from './read-objects.js';
import { shape } from './read-values.js';

const SEND = shape('SendMessageRequest', ['tenant', 'message', 'configuration', 'metadata'], { request: 'message' });
const CONFIGURATION = shape(
  'SendMessageConfiguration',
  ['acceptedOutputModes', 'taskPushNotificationConfig', 'historyLength', 'returnImmediately', 'blocking'],
  { pushNotificationConfig: 'taskPushNotificationConfig', pushNotification: 'taskPushNotificationConfig' },
);
const PARAMS = shape('Request', [
  ...['tenant', 'id', 'name', 'parent', 'taskId', 'contextId', 'pushNotificationConfigId'],
  ...['historyLength', 'metadata', 'pageSize', 'pageToken', 'status', 'statusTimestampAfter', 'includeArtifacts'],
]);
const PAYLOAD = shape('Response', ['task', 'message', 'statusUpdate', 'artifactUpdate'], { msg: 'message' });
const TASK_PAGE = shape('ListTasksResponse', ['tasks', 'nextPageToken', 'pageSize', 'totalSize']);
const CONFIG_PAGE = shape('ListTaskPushNotificationConfigsResponse', ['configs', 'nextPageToken']);

/**
 * Reads JSON-RPC's `params`, or a request's ProtoJSON message. The ids are those of `call`, which the gateway checks,
 * wherever the request spelled them.
 */
export function readParams(json: unknown, call: Call, losses: Losses): A2aRequest {
  const { method: operation, tenant, taskId = '' } = call;
  const form = formNameOf(call.dialect);
  const read = new ObjectReader(form, losses, true);
  if (operation === 'SendMessage' || operation === 'SendStreamingMessage') {
    return { operation, tenant, params: readSend(read, json, call, form) };
  }
  if (operation === 'CreateTaskPushNotificationConfig') {
    const config = read.pushConfig(json);
    // In 0.3 a config with no id goes by its task's, which is how a get with no id finds it.
    return { operation, tenant, params: { ...config, taskId, id: config.id ?? (form === '1.0' ? undefined : taskId) } };
  }
  const fields = read.fields(json, PARAMS);
  const metadata = read.metadata(fields.metadata);
  if (metadata !== undefined && operation !== 'CancelTask') losses.add('request_metadata');
  switch (operation) {
    case 'GetTask':
      return { operation, tenant, params: { id: taskId, historyLength: historyOf(read, fields.historyLength, form) } };
    case 'CancelTask':
      return { operation, tenant, params: { id: taskId, metadata } };
    case 'SubscribeToTask':
      return { operation, tenant, params: { id: taskId } };
    case 'GetTaskPushNotificationConfig':
    case 'DeleteTaskPushNotificationConfig':
      return { operation, tenant, params: { taskId, id: call.pushConfigId ?? taskId } };
    case 'ListTaskPushNotificationConfigs': {
      const pageSize = read.count(fields.pageSize, 'pageSize') || undefined;
      return { operation, tenant, params: { taskId, pageSize, pageToken: read.text(fields.pageToken, 'pageToken') } };
    }
    case 'ListTasks': {
      const { state, changedSince, pageSize, pageToken, historyLength, includeArtifacts } = call.list ?? {};
      const filters = {
        contextId: call.contextId,
        status: state && stateNamed(state),
        statusTimestampAfter: changedSince === undefined ? undefined : new Date(changedSince).toISOString(),
      };
      const shown = { pageSize, pageToken, historyLength, includeArtifacts: includeArtifacts || undefined };
      return { operation, tenant, params: { ...filters, ...shown } };
    }
    case 'GetExtendedAgentCard':
      return { operation, tenant, params: {} };
    case '_OTHER':
      throw new Refusal('UNSUPPORTED_OPERATION', 'Only the operations of A2A itself can be translated.');
  }
}

function readSend(read: ObjectReader, json: unknown, call: Call, form: FormName): SendParams {
  const fields = read.fields(json, SEND);
  if (fields.message === undefined) throw new Refusal('INVALID_PARAMS', 'A send needs a `message`.');
  return {
    message: { ...read.message(fields.message), taskId: call.taskId, contextId: call.contextId },
    configuration: readConfiguration(read, fields.configuration, form),
    metadata: read.metadata(fields.metadata),
  };
}

function readConfiguration(read: ObjectReader, json: unknown, form: FormName): SendConfiguration {
  const fields = read.fields(json, CONFIGURATION);
  const push = fields.taskPushNotificationConfig;
  const config = push === undefined ? undefined : read.pushConfig(push);
  // In 0.3's protobuf `blocking` is a plain bool, so leaving it out means false. Everywhere else a send waits.
  const blocking = read.flag(fields.blocking, 'blocking') ?? form !== '0.3-proto';
  return {
    acceptedOutputModes: read.texts(fields.acceptedOutputModes, 'acceptedOutputModes'),
    // Some clients serialize an unset config as an empty one.
    taskPushNotificationConfig: config?.url ? config : undefined,
    historyLength: historyOf(read, fields.historyLength, form),
    returnImmediately: (read.flag(fields.returnImmediately, 'returnImmediately') ?? !blocking) || undefined,
  };
}

/** 0.3's protobuf cannot tell 0 from unset, and both mean no limit. */
function historyOf(read: ObjectReader, value: unknown, form: FormName): number | undefined {
  const length = read.count(value, 'historyLength');
  return length === 0 && form === '0.3-proto' ? undefined : length;
}

/** Reads JSON-RPC's `result`, or a ProtoJSON response or event. Undefined when it is no answer to this call. */
export function readResult(json: unknown, call: Call, losses: Losses): A2aReply | undefined {
  const read = new ObjectReader(formNameOf(call.dialect), losses, false);
  const pushConfig = (item: unknown) => ({ ...read.pushConfig(item), taskId: call.taskId });
  if (call.method === 'DeleteTaskPushNotificationConfig') return {};
  if (!isObject(json) && !isList(json)) return undefined;
  switch (call.method) {
    case 'CreateTaskPushNotificationConfig':
    case 'GetTaskPushNotificationConfig':
      return { pushConfig: pushConfig(json) };
    case 'ListTaskPushNotificationConfigs': {
      const page = isList(json) ? { configs: json } : read.fields(json, CONFIG_PAGE);
      const configs = read.list(page.configs, 'configs', pushConfig) ?? [];
      return { pushConfigs: { configs, nextPageToken: read.text(page.nextPageToken, 'nextPageToken') } };
    }
    case 'ListTasks': {
      const page = isList(json) ? { tasks: json } : read.fields(json, TASK_PAGE);
      const tasks = read.list(page.tasks, 'tasks', (item) => read.task(item)) ?? [];
      const nextPageToken = read.text(page.nextPageToken, 'nextPageToken') ?? '';
      const pageSize = read.count(page.pageSize, 'pageSize') ?? tasks.length;
      const totalSize = read.count(page.totalSize, 'totalSize') ?? tasks.length;
      return { taskPage: { tasks, nextPageToken, pageSize, totalSize } };
    }
    case 'GetExtendedAgentCard':
      return isObject(json) ? { card: json } : undefined;
    default:
      return isObject(json) ? readPayload(read, json) : undefined;
  }
}

/** The kind is told as it is for the facts, so that the ledger and the caller hear of the same thing. */
function readPayload(read: ObjectReader, json: JsonObject): A2aReply | undefined {
  const { kind, object } = payloadOf(json) ?? {};
  // Counts what stands beside the payload in its wrapper.
  if (object !== json) read.fields(json, PAYLOAD);
  if (kind === 'task') return { task: read.task(object) };
  if (kind === 'message') return { message: read.message(object) };
  if (kind === 'status') return { statusUpdate: read.statusUpdate(object) };
  return kind === 'artifact' ? { artifactUpdate: read.artifactUpdate(object) } : undefined;
}
