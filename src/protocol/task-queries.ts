import type { Call, Dialect } from '../model/call.js';
import { isObject, type JsonObject } from '../model/json.js';
import { resultOf } from './reply.js';

export interface TaskRequest {
  readonly httpMethod: 'GET' | 'POST';
  /** Appended to the endpoint's path. */
  readonly path: string;
  readonly query: string;
  readonly headers: Record<string, string>;
  readonly body?: Buffer;
}

/** A GetTask request of the gateway's own. */
export function getTaskRequest(
  { binding, version }: Dialect,
  task: { id: string; tenant?: string; historyLength?: number },
): TaskRequest {
  const { id, tenant, historyLength } = task;
  const headers = { accept: 'application/json', 'a2a-version': version === '1.0' ? version : '0.3' };
  if (binding === 'rest') {
    const prefix = version !== '1.0' ? '/v1' : tenant ? `/${encodeURIComponent(tenant)}` : '';
    const query = historyLength === undefined ? '' : `historyLength=${historyLength}`;
    return { httpMethod: 'GET', path: `${prefix}/tasks/${encodeURIComponent(id)}`, query, headers };
  }
  const method = version === '1.0' ? 'GetTask' : 'tasks/get';
  const request = { jsonrpc: '2.0', id: 'a2a-gateway', method, params: { id, tenant, historyLength } };
  return {
    httpMethod: 'POST',
    path: '',
    query: '',
    headers: { ...headers, 'content-type': 'application/json' },
    body: Buffer.from(JSON.stringify(request)),
  };
}

/** The task in a GetTask reply, as a task list shows it. */
export function listedTask(reply: unknown, includeArtifacts: boolean): JsonObject {
  const result = isObject(reply) ? resultOf(reply) : undefined;
  const task = isObject(result) ? (isObject(result.task) ? result.task : result) : {};
  return includeArtifacts ? task : { ...task, artifacts: undefined };
}

/** A ListTasks reply without the tasks that `hidden` marks, by their place in `readListedTasks`. It changes `reply`. */
export function withoutTasks(reply: unknown, hidden: readonly boolean[]): Buffer {
  const result = isObject(reply) ? resultOf(reply) : reply;
  const tasks = isObject(result) ? result.tasks : result;
  if (Array.isArray(tasks)) {
    const all = tasks.splice(0);
    for (const [nth, task] of all.filter(isObject).entries()) if (!hidden[nth]) tasks.push(task);
    if (isObject(result) && typeof result.totalSize === 'number') {
      Object.assign(result, { totalSize: Math.max(result.totalSize - (all.length - tasks.length), 0) });
    }
  }
  return Buffer.from(JSON.stringify(reply));
}

export interface TaskPage {
  readonly tasks: readonly JsonObject[];
  readonly nextPageToken: string;
  readonly pageSize: number;
  readonly totalSize: number;
}

export function taskListReply({ dialect, rpcId }: Call, page: TaskPage): string {
  const result = JSON.stringify(page);
  return dialect.binding === 'jsonrpc' ? `{"jsonrpc":"2.0","id":${rpcId},"result":${result}}` : result;
}
