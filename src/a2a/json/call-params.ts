import { type Call, isSend, type Operation, type Version } from '../../model/call.js';
import { Refusal } from '../../model/refusal.js';
import { RawJson } from '../../util/json.js';
import type { RestRoute } from '../bindings/rest-routes.js';
import { type Container, findContainers, foldQuery, isEnvelope } from './containers.js';
import { agreedId, readId } from './ids.js';
import { isA2aMethod, RPC_METHODS } from './methods.js';
import { plain } from './raw/open.js';
import { readListQuery } from './task-list.js';

const MAX_REFERENCES = 100;

/** An operation, with every place from which some agent takes its parameters. */
interface CallSources extends RestRoute {
  readonly rpcId?: string;
  /** The parsed body. */
  readonly json: unknown;
  readonly query: string;
}

type CallIds = Omit<Call, 'method' | 'dialect' | 'rpcId' | 'tenant'>;

/** Fields that an agent may read as parameters: an object of the body, or one parameter of the query. */
interface ParamGroup {
  readonly kind: Container['kind'] | 'envelope' | 'query';
  readonly fields: Container['fields'];
}

/** Reads the ids of a call as any agent might, and refuses it when two readings differ. */
export function readCall(sources: CallSources): Call {
  const { operation, dialect } = sources;
  const groups: ParamGroup[] = findContainers(sources.json).map((container) =>
    isEnvelope(container) ? { kind: 'envelope', fields: container.fields } : container,
  );
  for (const pair of foldQuery(sources.query)) groups.push({ kind: 'query', fields: new Map([pair]) });
  refuseOtherOperations(operation, groups);
  const ids = readIds(sources, groups);
  return {
    method: operation,
    dialect,
    rpcId: sources.rpcId,
    tenant: agreedId([sources.tenant, ...valuesOf(groups, 'tenant')], 'tenant'),
    taskId: ids.taskId,
    picksTaskId: ids.picksTaskId,
    contextId: ids.contextId,
    referenceTaskIds: ids.referenceTaskIds,
    possibleTaskIds: ids.possibleTaskIds,
    messageId: ids.messageId,
    pushConfigId: ids.pushConfigId,
    list: ids.list,
  };
}

/** Some agents go by the path, some by `method`, and some run any message that they are sent. */
function refuseOtherOperations(operation: Operation, groups: readonly ParamGroup[]): void {
  const sends = isSend(operation);
  const takesWebhook = sends || operation === 'CreateTaskPushNotificationConfig';
  const isOther = (method: unknown) =>
    (method instanceof RawJson && method.type === 'string') ||
    (typeof method === 'string' && isA2aMethod(method) && RPC_METHODS.get(method)?.operation !== operation);
  if (valuesOf(groups, 'method').some(isOther)) throw ambiguous('The request names more than one operation. Name one.');
  for (const { kind, fields } of groups) {
    if (kind === 'message' && fields.size > 0 && !sends)
      throw ambiguous(`${operation} takes no message. Leave it out.`);
    const isMisplaced = takesWebhook ? kind === 'query' && !sends : kind === 'push';
    if (isMisplaced && fields.get('url')) throw ambiguous(`${operation} takes no webhook \`url\` there. Leave it out.`);
  }
}

function readIds(sources: CallSources, groups: readonly ParamGroup[]): CallIds {
  const { operation } = sources;
  if (operation === 'GetExtendedAgentCard') return {};
  // 0.1 calls a context a session.
  const contextId = agreedId(valuesOf(groups, 'contextid', 'sessionid'), 'context id');
  if (operation === 'ListTasks')
    return { contextId, list: readListQuery((name) => atMostOne(valuesOf(groups, name), name)) };
  return isSend(operation) ? readSend(sources, groups, contextId) : readTaskOperation(sources, groups, contextId);
}

function readSend(sources: CallSources, groups: readonly ParamGroup[], contextId: string | undefined): CallIds {
  const picksTaskId = sources.dialect.version === '0.1';
  const picksId = ({ kind }: ParamGroup) => picksTaskId && kind === 'params';
  const outsidePush = groups.filter(({ kind }) => kind !== 'push');
  const taskId = agreedId([...namedTasks(outsidePush), ...valuesOf(groups.filter(picksId), 'id')], 'task id');
  if (picksTaskId && taskId === undefined) throw missingTaskId();

  const listed = groups.flatMap((group) =>
    valuesOf([group], 'referencetaskids').map((ids) => (group.kind === 'query' ? [ids] : plain(ids))),
  );
  if (!listed.every(Array.isArray) || listed.flat().length > MAX_REFERENCES) {
    throw new Refusal('INVALID_PARAMS', `referenceTaskIds must be a list of at most ${MAX_REFERENCES} task ids.`);
  }
  // An inline push config can name a task of its own, which needs the same check as a reference.
  const pushTasks = namedTasks(groups.filter(({ kind }) => kind === 'push')).filter((id) => id !== taskId);
  const references = [...pushTasks, ...listed.flat()].flatMap((id) => readId(id, 'referenced task id') ?? []);

  // A `request` that holds a message is only a wrapper.
  const messages = groups.filter(({ kind, fields }) => kind === 'message' && !fields.has('message'));
  const messageId = atMostOne(messages, 'message')?.fields.get('messageid');
  const otherParams = groups.filter((group) => holdsParams(group) && !picksId(group));
  return {
    taskId,
    picksTaskId,
    contextId,
    referenceTaskIds: references.length > 0 ? references : undefined,
    possibleTaskIds: possibleTasks(sources, otherParams),
    messageId: typeof messageId === 'string' && messageId.length <= 256 ? messageId : undefined,
  };
}

function readTaskOperation(
  sources: CallSources,
  groups: readonly ParamGroup[],
  contextId: string | undefined,
): CallIds {
  const { operation, dialect } = sources;
  const isIndirect = ({ kind }: ParamGroup) =>
    kind === 'envelope' || (kind === 'query' && dialect.binding === 'jsonrpc');
  const direct = groups.filter((group) => holdsParams(group) && !isIndirect(group));
  // In 1.0's operations on one push config, and in HTTP+JSON's own shapes, `id` is the config's and not the task's.
  const isConfigId = ({ kind, fields }: ParamGroup) =>
    operation.endsWith('PushNotificationConfig') &&
    !fields.get('pushnotificationconfig') &&
    (kind !== 'params' || paramsVersion(sources, groups) === '1.0');
  const names = valuesOf(direct, 'name', 'parent').map(readResourceName);
  const holdingTaskId = direct.filter((group) => !isConfigId(group));
  const taskId = agreedId([sources.taskId, ...namedTasks(groups), ...valuesOf(holdingTaskId, 'id')], 'task id');
  if (taskId === undefined) throw missingTaskId();
  const configIds = [
    sources.pushConfigId,
    ...valuesOf(groups, 'pushnotificationconfigid'),
    ...valuesOf(direct.filter(isConfigId), 'id'),
    ...(operation === 'CreateTaskPushNotificationConfig' ? [] : names.map((name) => name.config)),
  ];
  return {
    taskId,
    contextId,
    possibleTaskIds: possibleTasks(sources, groups.filter(isIndirect)),
    pushConfigId: agreedId(configIds, 'push notification config id'),
  };
}

/** On an HTTP+JSON route, an envelope's method says which version its `params` follow. */
function paramsVersion({ dialect }: CallSources, groups: readonly ParamGroup[]): Version {
  const isLegacy = (name: unknown) =>
    typeof name === 'string' && isA2aMethod(name) && RPC_METHODS.get(name)?.version !== '1.0';
  return valuesOf(groups, 'method').some(isLegacy) ? '0.3' : dialect.version;
}

function holdsParams({ kind }: ParamGroup): boolean {
  return kind !== 'message' && kind !== 'configuration' && kind !== 'push';
}

/** Each `taskId`, and the task of each resource name. */
function namedTasks(groups: readonly ParamGroup[]): unknown[] {
  const mayNameTask = (name: unknown) => name instanceof RawJson || /tasks\//i.test(JSON.stringify(name));
  const names = valuesOf(groups, 'name', 'parent').map(plain).filter(mayNameTask);
  return [...valuesOf(groups, 'taskid'), ...names.map((name) => readResourceName(name).task)];
}

/** Each `id` that is no task id in this dialect, but that an agent of another version or binding may read as one. */
function possibleTasks({ dialect }: CallSources, groups: readonly ParamGroup[]): string[] | undefined {
  const ids = groups.flatMap(({ kind, fields }) => {
    const id = plain(fields.get('id'));
    const isNumber = typeof id === 'number';
    if (kind !== 'envelope') return readId(isNumber ? String(id) : id, 'id') ?? [];
    return dialect.binding === 'jsonrpc' || isNumber ? [] : (readId(id, 'id') ?? []);
  });
  if (ids.length > MAX_REFERENCES) throw ambiguous('The request gives more than one id. Give it once.');
  return ids.length > 0 ? ids : undefined;
}

/** 0.3's protobuf names a task as `tasks/ID`, or as `tasks/ID/pushNotificationConfigs/ID`. */
function readResourceName(value: unknown): { task?: string; config?: string } {
  const name = readId(value, 'resource name');
  if (name === undefined) return {};
  const [, task, config] = /^tasks\/([^/]+)(?:\/pushNotificationConfigs(?:\/([^/]*))?)?$/.exec(name) ?? [];
  if (task === undefined) throw new Refusal('INVALID_PARAMS', 'A resource name must have the form tasks/ID.');
  return { task, config };
}

/** Every value given for any of these folded names. */
function valuesOf(groups: readonly ParamGroup[], ...names: string[]): unknown[] {
  const values: unknown[] = [];
  for (const { fields } of groups) {
    for (const name of names) {
      const value = fields.get(name);
      if (value !== undefined && value !== null) values.push(value);
    }
  }
  return values;
}

function atMostOne<T>(values: readonly T[], name: string): T | undefined {
  if (values.length > 1) throw ambiguous(`The request gives more than one ${name}. Give it once.`);
  return values[0];
}

function ambiguous(message: string): Refusal {
  return new Refusal('INVALID_REQUEST', message);
}

function missingTaskId(): Refusal {
  return new Refusal('INVALID_PARAMS', 'This operation needs a task id.');
}
