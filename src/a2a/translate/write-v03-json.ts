import type { FormWriter } from './form.js';
import { inexpressible, type Losses } from './losses.js';
import type { Artifact, Message, Part, State, Task, TaskPushConfig, TaskStatus } from './model.js';
import { wrapData } from './user-data.js';
import { dropFileFields, NO_TASK_LIST, pushConfigV03 } from './write-v03.js';

/** 0.3 as JSON-RPC and webhooks spell it. */
export const v03JsonWriter: FormWriter = {
  request({ operation, params }, losses) {
    switch (operation) {
      case 'SendMessage':
      case 'SendStreamingMessage': {
        const { acceptedOutputModes = [], historyLength, returnImmediately } = params.configuration ?? {};
        const push = params.configuration?.taskPushNotificationConfig;
        // Agents disagree on a missing `blocking`, and those on 0.2 require `acceptedOutputModes`.
        const configuration = {
          acceptedOutputModes,
          pushNotificationConfig: push && pushConfigV03(push),
          historyLength,
          blocking: !returnImmediately,
        };
        return { message: message(params.message, losses), configuration, metadata: params.metadata };
      }
      case 'ListTasks':
        throw inexpressible(NO_TASK_LIST);
      case 'CreateTaskPushNotificationConfig':
        return pushConfig(params);
      case 'GetTaskPushNotificationConfig':
      case 'DeleteTaskPushNotificationConfig':
        return { id: params.taskId, pushNotificationConfigId: params.id };
      case 'ListTaskPushNotificationConfigs':
        if (params.pageToken) throw inexpressible('This agent lists push configs on one page. Send no pageToken.');
        if (params.pageSize) losses.add('page_size');
        return { id: params.taskId };
      default:
        return { ...params };
    }
  },

  result(reply, _operation, losses) {
    const { statusUpdate, artifactUpdate, taskPage, pushConfigs } = reply;
    if (reply.task) return task(reply.task, losses);
    if (reply.message) return message(reply.message, losses);
    if (statusUpdate) {
      const { contextId = '', final = false } = statusUpdate;
      return { kind: 'status-update', ...statusUpdate, contextId, status: status(statusUpdate.status, losses), final };
    }
    if (artifactUpdate) {
      const { contextId = '' } = artifactUpdate;
      const written = artifact(artifactUpdate.artifact, losses);
      return { kind: 'artifact-update', ...artifactUpdate, contextId, artifact: written };
    }
    if (taskPage) return { ...taskPage, tasks: taskPage.tasks.map((it) => task(it, losses)) };
    if (pushConfigs?.nextPageToken) losses.add('page_size');
    if (pushConfigs) return pushConfigs.configs.map(pushConfig);
    return reply.pushConfig ? pushConfig(reply.pushConfig) : (reply.card ?? null);
  },
};

function pushConfig(config: TaskPushConfig) {
  return { taskId: config.taskId, pushNotificationConfig: pushConfigV03(config) };
}

function task(source: Task, losses: Losses) {
  return {
    kind: 'task',
    id: source.id,
    contextId: source.contextId ?? '',
    status: status(source.status, losses),
    artifacts: source.artifacts?.map((it) => artifact(it, losses)),
    history: source.history?.map((it) => message(it, losses)),
    metadata: source.metadata,
  };
}

function status(source: TaskStatus, losses: Losses) {
  const { state, timestamp } = source;
  return { state: stateName(state), message: source.message && message(source.message, losses), timestamp };
}

function stateName(state: State): string {
  if (state === 'TASK_STATE_UNSPECIFIED') return 'unknown';
  return state.slice('TASK_STATE_'.length).toLowerCase().replace('_', '-');
}

function message(source: Message, losses: Losses) {
  const role = source.role === 'ROLE_UNSPECIFIED' ? undefined : source.role === 'ROLE_USER' ? 'user' : 'agent';
  return { kind: 'message', ...source, role, parts: source.parts.map((it) => part(it, losses)) };
}

function artifact(source: Artifact, losses: Losses) {
  return { ...source, artifactId: source.artifactId ?? '', parts: source.parts.map((it) => part(it, losses)) };
}

function part(source: Part, losses: Losses) {
  const { text, raw, url, metadata } = source;
  if (raw !== undefined || url !== undefined) {
    return {
      kind: 'file',
      file: { bytes: raw, uri: url, mimeType: source.mediaType, name: source.filename },
      metadata,
    };
  }
  dropFileFields(source, losses);
  return text === undefined ? { kind: 'data', ...wrapData(source) } : { kind: 'text', text, metadata };
}
