import { type FormWriter, hasPayload } from './form.js';
import { inexpressible, type Losses } from './losses.js';
import type { Artifact, Message, Part, SendParams, Task, TaskPushConfig, TaskStatus } from './model.js';
import { isObjectData } from './user-data.js';
import { dropFileFields, NO_TASK_LIST, pushConfigV03 } from './write-v03.js';

/** 0.3 as its protobuf spells it, for HTTP+JSON and gRPC. Strict parsers refuse a field that v0.3.0 lacks. */
export const v03ProtoWriter: FormWriter = {
  request({ operation, params }, losses) {
    switch (operation) {
      case 'SendMessage':
      case 'SendStreamingMessage':
        return send(params, losses);
      case 'GetTask':
      case 'CancelTask':
      case 'SubscribeToTask':
        if (params.metadata !== undefined) losses.add('request_metadata');
        return { name: `tasks/${params.id}`, historyLength: params.historyLength || undefined };
      case 'ListTasks':
        throw inexpressible(NO_TASK_LIST);
      case 'CreateTaskPushNotificationConfig':
        return { parent: `tasks/${params.taskId}`, configId: params.id, config: pushConfig(params) };
      case 'GetTaskPushNotificationConfig':
      case 'DeleteTaskPushNotificationConfig':
        return { name: configName(params) };
      case 'ListTaskPushNotificationConfigs':
        return { parent: `tasks/${params.taskId}`, pageSize: params.pageSize, pageToken: params.pageToken };
      case 'GetExtendedAgentCard':
        return {};
    }
  },

  result(reply, operation, losses) {
    const { statusUpdate, artifactUpdate, taskPage, pushConfigs } = reply;
    if (reply.task) return hasPayload(operation) ? { task: task(reply.task, losses) } : task(reply.task, losses);
    if (reply.message) return { message: message(reply.message, losses) };
    if (statusUpdate) return { statusUpdate: { ...statusUpdate, status: status(statusUpdate.status, losses) } };
    if (artifactUpdate) {
      return { artifactUpdate: { ...artifactUpdate, artifact: artifact(artifactUpdate.artifact, losses) } };
    }
    if (taskPage) return { ...taskPage, tasks: taskPage.tasks.map((it) => task(it, losses)) };
    if (pushConfigs) return { ...pushConfigs, configs: pushConfigs.configs.map(pushConfig) };
    return reply.pushConfig ? pushConfig(reply.pushConfig) : (reply.card ?? {});
  },
};

function send(params: SendParams, losses: Losses) {
  const binding = "This agent's interface, 0.3 over HTTP+JSON or gRPC,";
  if (params.message.referenceTaskIds) throw inexpressible(`${binding} has no referenceTaskIds. Leave them out.`);
  if (params.message.parts.some(({ data }) => data !== undefined && !isObjectData(data))) {
    throw inexpressible(`${binding} takes only an object as a part's data. Put the value in one.`);
  }
  const { acceptedOutputModes, historyLength, returnImmediately } = params.configuration ?? {};
  const push = params.configuration?.taskPushNotificationConfig;
  const configuration = {
    acceptedOutputModes,
    pushNotification: push && pushConfigV03(push),
    historyLength: historyLength || undefined,
    blocking: !returnImmediately,
  };
  return { message: message(params.message, losses), configuration, metadata: params.metadata };
}

function configName({ taskId, id = '' }: TaskPushConfig): string {
  return `tasks/${taskId}/pushNotificationConfigs/${id}`;
}

function pushConfig(config: TaskPushConfig) {
  return { name: configName(config), pushNotificationConfig: pushConfigV03(config) };
}

function task(source: Task, losses: Losses) {
  return {
    ...source,
    status: status(source.status, losses),
    artifacts: source.artifacts?.map((it) => artifact(it, losses)),
    history: source.history?.map((it) => message(it, losses)),
  };
}

function status(source: TaskStatus, losses: Losses) {
  const state = source.state === 'TASK_STATE_CANCELED' ? 'TASK_STATE_CANCELLED' : source.state;
  return { state, message: source.message && message(source.message, losses), timestamp: source.timestamp };
}

function message(source: Message, losses: Losses) {
  const { messageId, contextId, taskId, role, metadata, extensions } = source;
  if (source.referenceTaskIds) losses.add('reference_task_ids');
  const content = source.parts.map((it) => part(it, losses));
  return { messageId, contextId, taskId, role, content, metadata, extensions };
}

function artifact(source: Artifact, losses: Losses) {
  return { ...source, parts: source.parts.map((it) => part(it, losses)) };
}

function part(source: Part, losses: Losses) {
  const { text, raw, url, data } = source;
  if (source.metadata !== undefined) losses.add('part_metadata');
  if (raw !== undefined || url !== undefined) {
    if (source.filename !== undefined) losses.add('filename');
    return { file: { fileWithUri: url, fileWithBytes: raw, mimeType: source.mediaType } };
  }
  dropFileFields(source, losses);
  if (text !== undefined) return { text };
  if (isObjectData(data)) return { data: { data } };
  losses.add('data_shape');
  return { data: { data: { value: data } } };
}
