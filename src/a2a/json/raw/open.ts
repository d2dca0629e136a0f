import { isObject, RawJson } from '../../../util/json.js';
import { type Meter, nextTurn } from '../../../util/turns.js';
import { MAX_STRING_BYTES } from './long-strings.js';
import { Parser } from './parser.js';
import { afterSpace, SLICE_BYTES } from './read.js';
import { CLOSE_ARRAY, COMMA, isSpace } from './tokens.js';

// Each function takes a plain value as well as a raw one.

export function isList(value: unknown): boolean {
  return Array.isArray(value) || (value instanceof RawJson && value.type === 'array');
}

/** A raw object with its keys built, like a protocol object. It stays raw if it passes the limit on keys. */
export function open(value: unknown): unknown {
  return value instanceof RawJson && value.type === 'object' ? readAt(value, value.start, true).value : value;
}

/** The whole tree of a raw value of at most 64 KiB, with its numbers rounded. A larger one stays raw. */
export function plain(value: unknown): unknown {
  return value instanceof RawJson && value.size <= MAX_STRING_BYTES ? value.toJSON() : value;
}

/** The first 256 KiB of a raw value, to bound the time spent on it. It can be read, but not written. */
export function startOf(value: unknown): unknown {
  if (!(value instanceof RawJson) || value.size <= SLICE_BYTES) return value;
  return new RawJson(value.bytes, value.start, value.start + SLICE_BYTES);
}

/** The items of a list, one at a time, each read like a message. Nothing for any other value. */
export function* itemsOf(list: unknown): Generator<unknown, void> {
  if (Array.isArray(list)) yield* list;
  if (!(list instanceof RawJson) || list.type !== 'array') return;
  const { bytes, end } = list;
  for (let at = afterSpace(bytes, list.start + 1, end); at < end && bytes[at] !== CLOSE_ARRAY; at++) {
    const parser = readAt(list, at, true);
    if (parser.value !== undefined) yield parser.value;
    at = afterSpace(bytes, parser.at, end);
    if (!parser.isComplete || bytes[at] !== COMMA) return;
  }
}

/** The same for a list of any size: it gives way to other work between slices. */
export async function* itemsInTurns(list: unknown, meter?: Meter): AsyncGenerator<unknown, void> {
  if (!(list instanceof RawJson) || list.type !== 'array') return yield* itemsOf(list);
  const { bytes, end } = list;
  let pauseAt = list.start + SLICE_BYTES;
  for (let at = list.start + 1; at < end - 1; ) {
    if (at >= pauseAt) {
      await nextTurn();
      pauseAt = at + SLICE_BYTES;
    }
    if (isSpace(bytes[at]) || bytes[at] === COMMA) at++;
    else {
      const parser = new Parser(bytes, at, end);
      const advance = () => parser.advance(SLICE_BYTES);
      while (meter ? meter.timed(advance) : advance()) await nextTurn();
      yield parser.value;
      at = parser.at;
      // An item costs as much as some hundred bytes do, however short it is.
      pauseAt -= 256;
    }
  }
}

/** The start of a list's last item. It takes a bounded time. */
export function lastItemOf(list: unknown): unknown {
  if (!(list instanceof RawJson) || list.type !== 'array') return Array.isArray(list) ? list.at(-1) : undefined;
  const start = list.lastItem ?? list.start + 1;
  return readAt(new RawJson(list.bytes, start, Math.min(list.end, start + SLICE_BYTES)), start, true).value;
}

/** The members of an object with any number of keys, such as `metadata`. Objects and arrays in it stay raw. */
export function* membersOf(object: unknown): Generator<[key: string, value: unknown], void> {
  if (isObject(object)) yield* Object.entries(object);
  if (!(object instanceof RawJson) || object.type !== 'object') return;
  const { bytes, end } = object;
  for (let at = object.start + 1; at < end; at++) {
    const key = readAt(object, at, false);
    if (!key.isComplete) return;
    const parser = readAt(object, afterSpace(bytes, key.at, end) + 1, false);
    if (parser.value !== undefined) yield [textOf(key.value) ?? '', parser.value];
    at = afterSpace(bytes, parser.at, end);
    if (!parser.isComplete || bytes[at] !== COMMA) return;
  }
}

/** One member, by its exact key. It reads up to that member: pass `startOf(object)` to bound that. */
export function memberOf(object: unknown, name: string): unknown {
  if (isObject(object)) return Object.hasOwn(object, name) ? object[name] : undefined;
  for (const [key, value] of membersOf(object)) if (key === name) return value;
  return undefined;
}

/** A string, or its first `maxLength` characters. Undefined for any other value. */
export function textOf(value: unknown, maxLength = Number.POSITIVE_INFINITY): string | undefined {
  if (typeof value === 'string') return value.slice(0, maxLength);
  if (!(value instanceof RawJson) || value.type !== 'string') return undefined;
  // A character takes at most six bytes, and a cut can fall inside an escape.
  const last = Math.min(value.end - 1, value.start + 1 + (maxLength + 1) * 6);
  for (let cut = last; cut > value.start; cut--) {
    try {
      return JSON.parse(`${value.bytes.toString('utf8', value.start, cut)}"`).slice(0, maxLength);
    } catch {
      if (cut <= last - 6) break;
    }
  }
  return '';
}

function readAt({ bytes, end }: RawJson, at: number, buildsRoot: boolean): Parser {
  const parser = new Parser(bytes, at, end, buildsRoot);
  parser.advance(end);
  if (!parser.isComplete) parser.keepUnfinished();
  return parser;
}
