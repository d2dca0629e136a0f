// Reads a config that may not fit the schema, so that one mistake does not hide the others.
import { isObject, type JsonObject } from '../util/json.js';
import type { KeyPath } from './problems.js';

export function at(value: unknown, ...path: KeyPath): unknown {
  const step = (inner: unknown, key: string | number) =>
    typeof inner === 'object' && inner !== null && Object.hasOwn(inner, key) ? Reflect.get(inner, key) : undefined;
  return path.reduce(step, value);
}

export function entriesOf(value: unknown): [string, unknown][] {
  return isObject(value) ? Object.entries(value) : [];
}

/** The texts of a list, each with its position. */
export function textsOf(value: unknown): [number, string][] {
  if (!Array.isArray(value)) return [];
  return value.flatMap((item, index): [number, string][] => (typeof item === 'string' ? [[index, item.trim()]] : []));
}

const MERGED_BY_KEY: readonly unknown[] = ['push', 'timeouts', 'tasks'];

/** The config with `defaults` copied into every agent. */
export function withDefaults(config: JsonObject): JsonObject {
  const { defaults, agents } = config;
  if (!isObject(defaults) || !isObject(agents)) return config;
  const merged = entriesOf(agents).map(([name, agent]) => [name, isObject(agent) ? merge(defaults, agent) : agent]);
  return { ...config, agents: Object.fromEntries(merged) };
}

function merge(defaults: JsonObject, own: JsonObject): JsonObject {
  const agent = { ...defaults, ...own };
  for (const [key, inherited] of Object.entries(defaults)) {
    const value = own[key];
    if (MERGED_BY_KEY.includes(key) && isObject(inherited) && isObject(value)) agent[key] = { ...inherited, ...value };
  }
  return agent;
}

/** Where a key of the merged config was written: under `defaults`, if its agent inherited it. */
export function writtenAt(path: KeyPath, config: JsonObject): KeyPath {
  const [section, name = '', ...inner] = path;
  const unit = inner.slice(0, MERGED_BY_KEY.includes(inner[0]) ? 2 : 1);
  if (section !== 'agents' || unit.length === 0) return path;
  const inherited = at(config, 'agents', name, ...unit) === undefined && at(config, 'defaults', ...unit) !== undefined;
  return inherited ? ['defaults', ...inner] : path;
}
