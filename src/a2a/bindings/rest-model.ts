import { isObject, type JsonObject } from '../../util/json.js';
import type { ModelCodec } from '../codec.js';
import { versionHeaders } from '../dialects.js';
import { queryPairs } from '../json/containers.js';
import { jsonReply } from '../json/errors.js';
import { writeJson } from '../json/raw/write.js';
import { resultOf } from '../json/reply.js';
import { readA2aError, writeRestError } from '../translate/errors.js';
import type { A2aRequest } from '../translate/model.js';
import { readParams, readResult } from '../translate/read-operations.js';
import { writeParams, writeResult } from '../translate/write-operations.js';
import { errorEvent, oneLine, SSE_HEADERS } from './sse.js';
import { dataEvent } from './sse-frame.js';

/** The other parameters of a query are ids, which the facts hold, or none of A2A's, such as a key. */
const QUERY_PARAMETER = /^(?:history_?length|page_?(?:size|token))$/i;

/** HTTP+JSON to and from the 1.0 model. */
export const restModel: ModelCodec = {
  streamHeaders: SSE_HEADERS,

  readRequest({ facts, value }, { method, query }, losses) {
    const inQuery = method === 'GET' ? queryPairs(query).filter(([name]) => QUERY_PARAMETER.test(name)) : [];
    // Some clients post a JSON-RPC envelope here too.
    const body = isObject(value) && isObject(value.params) ? value.params : value;
    return readParams({ ...Object.fromEntries(inQuery), ...(isObject(body) && body) }, facts, losses);
  },

  encodeRequest(request, dialect, losses) {
    const isModern = dialect.version === '1.0';
    const [method, route] = routeOf(request, isModern);
    const prefix = !isModern ? '/v1' : request.tenant ? `/${encodeURIComponent(request.tenant)}` : '';
    const path = `${prefix}/${route}`;
    const headers = versionHeaders(dialect, request.operation);
    const whole = writeParams(request, dialect, losses);
    const { tenant: _tenant, id: _id, taskId: _taskId, name: _name, parent: _parent, ...outsidePath } = whole;
    if (method !== 'POST') return { method, path, query: queryOf(outsidePath), headers };
    // The SDKs' servers read a new config's ids from the body.
    const body = writeJson(request.operation === 'CreateTaskPushNotificationConfig' ? whole : outsidePath);
    headers['content-type'] = 'application/json';
    return { method, path, query: '', headers, body };
  },

  readReply: ({ facts, value }, call, status, losses) =>
    facts.kind === 'error' ? { error: readA2aError(value, status) } : readResult(resultOf(value), call, losses),

  encodeReply(reply, call, losses) {
    if (!reply.error) return jsonReply(200, writeJson(writeResult(reply, call, losses)));
    const { status, body } = writeRestError(reply.error, call.dialect.version);
    return jsonReply(status, writeJson(body));
  },

  encodeEvent(reply, call, losses) {
    if (!reply.error) return dataEvent(writeJson(writeResult(reply, call, losses)));
    return Buffer.from(errorEvent(oneLine(writeJson(writeRestError(reply.error, call.dialect.version).body)), call));
  },
};

function routeOf({ operation, params }: A2aRequest, isModern: boolean): [method: string, route: string] {
  const task = (id: string) => `tasks/${encodeURIComponent(id)}`;
  const configs = (id: string) => `${task(id)}/pushNotificationConfigs`;
  switch (operation) {
    case 'SendMessage':
      return ['POST', 'message:send'];
    case 'SendStreamingMessage':
      return ['POST', 'message:stream'];
    case 'GetTask':
      return ['GET', task(params.id)];
    case 'ListTasks':
      return ['GET', 'tasks'];
    case 'CancelTask':
      return ['POST', `${task(params.id)}:cancel`];
    case 'SubscribeToTask':
      // Python's 0.3 server takes only GET, and 1.0's text says POST.
      return [isModern ? 'POST' : 'GET', `${task(params.id)}:subscribe`];
    case 'CreateTaskPushNotificationConfig':
      return ['POST', configs(params.taskId)];
    case 'ListTaskPushNotificationConfigs':
      return ['GET', configs(params.taskId)];
    case 'GetTaskPushNotificationConfig':
      return ['GET', `${configs(params.taskId)}/${encodeURIComponent(params.id)}`];
    case 'DeleteTaskPushNotificationConfig':
      return ['DELETE', `${configs(params.taskId)}/${encodeURIComponent(params.id)}`];
    case 'GetExtendedAgentCard':
      return ['GET', isModern ? 'extendedAgentCard' : 'card'];
  }
}

function queryOf(params: JsonObject): string {
  const given = Object.entries(params).filter(([, value]) => value !== undefined);
  return new URLSearchParams(given.map(([name, value]): [string, string] => [name, String(value)])).toString();
}
