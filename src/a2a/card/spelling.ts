import { isObject, type JsonObject } from '../../util/json.js';
import { foldKey } from '../json/fields.js';

/** Letters and digits in lower case, so that `HTTP+JSON`, `http_json` and `httpJson` are one word. */
export function fold(word: string): string {
  return word.toLowerCase().replace(/[^a-z0-9]/g, '');
}

/** Every key of the object that spells one of the names. A card may hold several; `_name` is a private field. */
export function keysFor(object: JsonObject, ...names: string[]): string[] {
  const keys = Object.keys(object);
  return names.map(foldKey).flatMap((name) => keys.filter((key) => !key.startsWith('_') && foldKey(key) === name));
}

/** The values under every spelling of the names, nulls left out. */
export function valuesFor(object: unknown, ...names: string[]): unknown[] {
  if (!isObject(object)) return [];
  return keysFor(object, ...names)
    .map((key) => object[key])
    .filter((value) => value !== null && value !== undefined);
}

export function textFor(object: unknown, ...names: string[]): string | undefined {
  return valuesFor(object, ...names).find((value): value is string => typeof value === 'string' && value !== '');
}

/** The objects in the lists under every spelling of the names. */
export function entriesFor(object: unknown, ...names: string[]): JsonObject[] {
  return valuesFor(object, ...names)
    .flatMap((list) => (Array.isArray(list) ? list : []))
    .filter(isObject);
}

export function without<Value>(object: Record<string, Value>, ...names: string[]): Record<string, Value> {
  const dropped = keysFor(object, ...names);
  return Object.fromEntries(Object.entries(object).filter(([key]) => !dropped.includes(key)));
}

/** A copy with the value under every spelling of `name` that is present, or else under `name` itself. */
export function withValue(object: JsonObject, name: string, value: unknown): JsonObject {
  const keys = keysFor(object, name);
  return { ...object, ...Object.fromEntries((keys.length > 0 ? keys : [name]).map((key) => [key, value])) };
}
