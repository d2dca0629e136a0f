import { Refusal } from '../../model/refusal.js';
import { isObject, type JsonObject } from '../../util/json.js';
import { foldFields, foldKey } from './fields.js';
import { isList } from './raw/open.js';

type Kind = 'params' | 'message' | 'configuration' | 'push';

const MAX_CONTAINERS = 16;

/** By folded key. Every version's and binding's names count in every call, because an agent may read any of them. */
const CONTAINER_KINDS: ReadonlyMap<string, Kind> = new Map([
  ['params', 'params'],
  // `Object.assign` makes the members of `__proto__` those of the object.
  ['proto', 'params'],
  ['message', 'message'],
  // 0.3's protobuf calls the message `request`.
  ['request', 'message'],
  ['configuration', 'configuration'],
  ['config', 'configuration'],
  ['taskpushnotificationconfig', 'push'],
  ['pushnotificationconfig', 'push'],
  ['pushnotification', 'push'],
]);

/** An object of a request's body from which some agent takes parameters. */
export interface Container {
  readonly kind: Kind | 'body';
  readonly object: JsonObject;
  /** By folded key. */
  readonly fields: ReadonlyMap<string, unknown>;
  /** The keys that lead to it from the top of the body, as the caller spelled them. */
  readonly path: readonly string[];
}

/** The body, then each object in it that the protocol's own keys lead to. `metadata` and parts are never entered. */
export function findContainers(json: unknown): Container[] {
  const found: Container[] = [];
  const enter = (object: unknown, kind: Container['kind'], path: readonly string[]) => {
    if (!isObject(object)) {
      const mayBeScalar = kind === 'message' || kind === 'configuration';
      if (object === undefined || object === null || (mayBeScalar && !isList(object))) return;
      throw new Refusal('INVALID_PARAMS', `${path.length ? `\`${path.join('.')}\`` : 'The body'} must be an object.`);
    }
    if (found.push({ kind, object, fields: foldFields(object), path }) > MAX_CONTAINERS) {
      throw new Refusal('INVALID_REQUEST', 'The parameters are wrapped too many times. Send them as A2A defines them.');
    }
    for (const key in object) {
      const inner = CONTAINER_KINDS.get(foldKey(key));
      if (inner) enter(object[key], kind === 'push' ? kind : inner, [...path, key]);
    }
  };
  enter(json, 'body', []);
  return found;
}

/** Whether this is a JSON-RPC envelope. Some clients post one to HTTP+JSON routes too. */
export function isEnvelope({ kind, fields }: Container): boolean {
  return kind === 'body' && (fields.has('params') || fields.has('jsonrpc') || fields.has('method'));
}

/** A query's parameters, by folded name. */
export function foldQuery(query: string): [name: string, value: string][] {
  return queryPairs(query).map(([name, value]) => {
    // Some servers read `id[]` and `[id]` as `id`, and make an object of `message.taskId` or `message[taskId]`.
    const [key = '', member] = name
      .split(/[.[\]]/)
      .filter(Boolean)
      .map(foldKey);
    if (CONTAINER_KINDS.has(key) && (member !== undefined || /^\s*[{[]/.test(value))) {
      throw new Refusal('INVALID_REQUEST', `The query holds \`${key}\`. Send it in the body.`);
    }
    return [key, value];
  });
}

/** Older servers also split a query at semicolons. */
export function queryPairs(query: string): [name: string, value: string][] {
  if (query === '') return [];
  const afterSemicolons = query.split('&').flatMap((pair) => pair.split(';').slice(1));
  return [...new URLSearchParams([query, ...afterSemicolons].join('&'))];
}
