import { type Call, isSend, type Operation, type Version } from '../../model/call.js';
import { Refusal } from '../../model/refusal.js';
import type { RestRoute } from '../bindings/rest-routes.js';
import { type Container, findContainers, isEnvelope } from './containers.js';
import { agreedId, readId } from './ids.js';
import { readListQuery } from './list-query.js';
import { isA2aMethod, RPC_METHODS } from './methods.js';
import { foldQuery } from './query.js';

const MAX_REFERENCES = 100;

/** An operation, with every place from which some agent takes its parameters. */
export interface CallSources extends RestRoute {
  readonly rpcId?: string;
  /** The parsed body. */
  readonly json: unknown;
  readonly query: string;
}

type Facts = Omit<Call, 'method' | 'dialect' | 'rpcId' | 'tenant'>;

/** A container, or one parameter of the query. */
interface Place {
  readonly kind: Container['kind'] | 'envelope' | 'query';
  readonly fields: Container['fields'];
}

/** Reads the ids of a call as any agent might, and refuses it when two readings differ. */
export function readCall(sources: CallSources): Call {
  const { operation, dialect } = sources;
  const places: Place[] = findContainers(sources.json).map((container) =>
    isEnvelope(container) ? { kind: 'envelope', fields: container.fields } : container,
  );
  for (const pair of foldQuery(sources.query)) places.push({ kind: 'query', fields: new Map([pair]) });
  refuseOtherOperations(operation, places);
  const facts = readFacts(sources, places);
  return {
    method: operation,
    dialect,
    rpcId: sources.rpcId,
    tenant: agreedId([sources.tenant, ...given(places, 'tenant')], 'tenant'),
    taskId: facts.taskId,
    picksTaskId: facts.picksTaskId,
    contextId: facts.contextId,
    referenceTaskIds: facts.referenceTaskIds,
    possibleTaskIds: facts.possibleTaskIds,
    messageId: facts.messageId,
    pushConfigId: facts.pushConfigId,
    list: facts.list,
  };
}

/** Some agents go by the path, some by `method`, and some run any message that they are sent. */
function refuseOtherOperations(operation: Operation, places: readonly Place[]): void {
  const sends = isSend(operation);
  const takesWebhook = sends || operation === 'CreateTaskPushNotificationConfig';
  const isOther = (method: unknown) =>
    typeof method === 'string' && isA2aMethod(method) && RPC_METHODS.get(method)?.operation !== operation;
  if (given(places, 'method').some(isOther)) throw ambiguous('The request names more than one operation. Name one.');
  for (const { kind, fields } of places) {
    if (kind === 'message' && fields.size > 0 && !sends)
      throw ambiguous(`${operation} takes no message. Leave it out.`);
    const isMisplaced = takesWebhook ? kind === 'query' && !sends : kind === 'push';
    if (isMisplaced && fields.get('url')) throw ambiguous(`${operation} takes no webhook \`url\` there. Leave it out.`);
  }
}

function readFacts(sources: CallSources, places: readonly Place[]): Facts {
  const { operation } = sources;
  if (operation === 'GetExtendedAgentCard') return {};
  // 0.1 calls a context a session.
  const contextId = agreedId(given(places, 'contextid', 'sessionid'), 'context id');
  if (operation === 'ListTasks') return { contextId, list: readListQuery((name) => only(given(places, name), name)) };
  return isSend(operation) ? readSend(sources, places, contextId) : readTaskOperation(sources, places, contextId);
}

function readSend(sources: CallSources, places: readonly Place[], contextId: string | undefined): Facts {
  const picksTaskId = sources.dialect.version === '0.1';
  const picksId = ({ kind }: Place) => picksTaskId && kind === 'params';
  const outsidePush = places.filter(({ kind }) => kind !== 'push');
  const taskId = agreedId([...namedTasks(outsidePush), ...given(places.filter(picksId), 'id')], 'task id');
  if (picksTaskId && taskId === undefined) throw missingTaskId();

  const listed = places.flatMap((place) =>
    given([place], 'referencetaskids').map((ids) => (place.kind === 'query' ? [ids] : ids)),
  );
  if (!listed.every(Array.isArray) || listed.flat().length > MAX_REFERENCES) {
    throw new Refusal('INVALID_PARAMS', `referenceTaskIds must be a list of at most ${MAX_REFERENCES} task ids.`);
  }
  // An inline push config can name a task of its own, which needs the same check as a reference.
  const pushTasks = namedTasks(places.filter(({ kind }) => kind === 'push')).filter((id) => id !== taskId);
  const references = [...pushTasks, ...listed.flat()].flatMap((id) => readId(id, 'referenced task id') ?? []);

  // A `request` that holds a message is only a wrapper.
  const messages = places.filter(({ kind, fields }) => kind === 'message' && !fields.has('message'));
  const messageId = only(messages, 'message')?.fields.get('messageid');
  return {
    taskId,
    picksTaskId,
    contextId,
    referenceTaskIds: references.length > 0 ? references : undefined,
    possibleTaskIds: possibleTasks(
      sources,
      places.filter((place) => holdsParams(place) && !picksId(place)),
    ),
    messageId: typeof messageId === 'string' && messageId.length <= 256 ? messageId : undefined,
  };
}

function readTaskOperation(sources: CallSources, places: readonly Place[], contextId: string | undefined): Facts {
  const { operation, dialect } = sources;
  const isIndirect = ({ kind }: Place) => kind === 'envelope' || (kind === 'query' && dialect.binding === 'jsonrpc');
  const direct = places.filter((place) => holdsParams(place) && !isIndirect(place));
  // In 1.0's operations on one push config, and in HTTP+JSON's own shapes, `id` is the config's and not the task's.
  const isConfigId = ({ kind, fields }: Place) =>
    operation.endsWith('PushNotificationConfig') &&
    !fields.get('pushnotificationconfig') &&
    (kind !== 'params' || paramsVersion(sources, places) === '1.0');
  const names = given(direct, 'name', 'parent').map(readResourceName);
  const taskId = agreedId(
    [
      sources.taskId,
      ...namedTasks(places),
      ...given(
        direct.filter((place) => !isConfigId(place)),
        'id',
      ),
    ],
    'task id',
  );
  if (taskId === undefined) throw missingTaskId();
  const configIds = [
    sources.pushConfigId,
    ...given(places, 'pushnotificationconfigid'),
    ...given(direct.filter(isConfigId), 'id'),
    ...(operation === 'CreateTaskPushNotificationConfig' ? [] : names.map((name) => name.config)),
  ];
  return {
    taskId,
    contextId,
    possibleTaskIds: possibleTasks(sources, places.filter(isIndirect)),
    pushConfigId: agreedId(configIds, 'push notification config id'),
  };
}

/** On an HTTP+JSON route, an envelope's method says which version its `params` follow. */
function paramsVersion({ dialect }: CallSources, places: readonly Place[]): Version {
  const isLegacy = (name: unknown) =>
    typeof name === 'string' && isA2aMethod(name) && RPC_METHODS.get(name)?.version !== '1.0';
  return given(places, 'method').some(isLegacy) ? '0.3' : dialect.version;
}

function holdsParams({ kind }: Place): boolean {
  return kind !== 'message' && kind !== 'configuration' && kind !== 'push';
}

/** Each `taskId`, and the task of each resource name. */
function namedTasks(places: readonly Place[]): unknown[] {
  const names = given(places, 'name', 'parent').filter((name) => /tasks\//i.test(JSON.stringify(name)));
  return [...given(places, 'taskid'), ...names.map((name) => readResourceName(name).task)];
}

/** Each `id` that the protocol does not make a task's, though an agent of another version or binding may. */
function possibleTasks({ dialect }: CallSources, places: readonly Place[]): string[] | undefined {
  const ids = places.flatMap(({ kind, fields }) => {
    const id = fields.get('id');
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
function given(places: readonly Place[], ...names: string[]): unknown[] {
  const values: unknown[] = [];
  for (const { fields } of places) {
    for (const name of names) {
      const value = fields.get(name);
      if (value !== undefined && value !== null) values.push(value);
    }
  }
  return values;
}

function only<T>(values: readonly T[], name: string): T | undefined {
  if (values.length > 1) throw ambiguous(`The request gives more than one ${name}. Give it once.`);
  return values[0];
}

function ambiguous(message: string): Refusal {
  return new Refusal('INVALID_REQUEST', message);
}

function missingTaskId(): Refusal {
  return new Refusal('INVALID_PARAMS', 'This operation needs a task id.');
}
