import { isObject } from '../../util/json.js';

const PLAIN_KEY = /^[a-zA-Z0-9]*$/;

/** One form for every spelling that some agent reads as the same key. Go and .NET fold Unicode case too. */
export function foldKey(key: string): string {
  if (PLAIN_KEY.test(key)) return key.toLowerCase();
  return key
    .normalize('NFKD')
    .toUpperCase()
    .toLowerCase()
    .replace(/[\p{M}_-]/gu, '');
}

/** Reads a protocol field in any spelling. Decoding has refused objects in which two spellings collide. */
export function field(object: unknown, name: string): unknown {
  if (!isObject(object)) return undefined;
  const usual = object[name];
  if (usual !== undefined) return usual;
  const folded = foldKey(name);
  for (const key in object) {
    if (key.length >= folded.length && foldKey(key) === folded) return object[key];
  }
  return undefined;
}

/** An object's fields by folded key, for when several are read. */
export function foldFields(object: unknown): Map<string, unknown> {
  const fields = new Map<string, unknown>();
  if (isObject(object)) for (const key in object) fields.set(foldKey(key), object[key]);
  return fields;
}

/** In epoch milliseconds. Python writes UTC with no zone, which `Date.parse` would take for local time. */
export function readTime(value: unknown): number | undefined {
  if (typeof value !== 'string' || value.length > 64) return undefined;
  const hasZone = /(?:Z|[+-]\d\d:?\d\d)$/i.test(value);
  const time = Date.parse(hasZone ? value : `${value}Z`);
  return Number.isNaN(time) ? undefined : time;
}
