// Reads a config that may not fit the schema, so that one mistake does not hide the others.
import { isObject } from '../util/json.js';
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
