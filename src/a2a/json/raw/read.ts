import type { RawJson } from '../../../util/json.js';
import { type Meter, runInTurns, type Steps } from '../../../util/turns.js';
import { Parser } from './parser.js';
import { afterBom, isSpace } from './tokens.js';

/** How much is read between two turns of the event loop: about a millisecond's work. */
export const SLICE_BYTES = 256 * 1024;

/** A JSON text, with what `JSON.parse` would hide. */
export interface JsonDocument {
  /**
   * Protocol objects are plain objects. Every array, every other object, strings over 64 KiB and numbers that would be
   * rounded are `RawJson`. Undefined when the text is not JSON.
   */
  readonly value: unknown;
  readonly depth: number;
  /** How many values and keys there are, raw ones included. */
  readonly tokens: number;
  /** The protocol objects pass the limit on keys, so the whole of `value` is raw. */
  readonly tooManyKeys: boolean;
  readonly envelopeCollision?: string;
  readonly innerCollision?: string;
  /** The outermost object's `id`, as it was written. */
  readonly id?: RawJson;
  /** The bytes of each protocol object that has a `url`. */
  readonly withUrl?: ReadonlyMap<unknown, RawJson>;
}

const readEarlier = new WeakMap<Buffer, JsonDocument>();

/** Reads a message, with or without a byte order mark. For a large one, await `readAhead` first. */
export function readJson(bytes: Buffer): JsonDocument {
  const known = bytes.length > SLICE_BYTES && readEarlier.get(bytes);
  if (known) return known;
  const parser = new Parser(bytes, afterBom(bytes), bytes.length);
  parser.advance(bytes.length);
  return documentOf(parser, afterSpace(bytes, parser.at, bytes.length) === bytes.length);
}

/** Reads a large message a slice at a time, so that `readJson` of the same buffer costs nothing. */
export function readAhead(bytes: Buffer, meter?: Meter): Promise<void> | undefined {
  return bytes.length > SLICE_BYTES && !readEarlier.has(bytes) ? runInTurns(readSlices(bytes), meter) : undefined;
}

export function* readSlices(bytes: Buffer): Steps<void> {
  const parser = new Parser(bytes, afterBom(bytes), bytes.length);
  do yield;
  while (parser.advance(SLICE_BYTES));
  let at = parser.at;
  for (; isSpace(bytes[at]); yield) at = afterSpace(bytes, at, at + SLICE_BYTES);
  readEarlier.set(bytes, documentOf(parser, at === bytes.length));
}

export function afterSpace(bytes: Buffer, start: number, end: number): number {
  let at = start;
  while (at < end && isSpace(bytes[at])) at++;
  return at;
}

function documentOf(parser: Parser, isAtEnd: boolean): JsonDocument {
  if (!parser.isComplete || !isAtEnd) parser.value = undefined;
  return parser;
}
