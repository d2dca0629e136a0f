import { isUtf8 } from 'node:buffer';
import { BinaryWriter } from '@bufbuild/protobuf/wire';
import type { RawJson } from '../../util/json.js';
import type { Steps } from '../../util/turns.js';
import {
  afterPlainText,
  afterScalar,
  BACKSLASH,
  CLOSE_ARRAY,
  CLOSE_OBJECT,
  COLON,
  COMMA,
  isSpace,
  OPEN_ARRAY,
  OPEN_OBJECT,
  QUOTE,
} from '../json/raw/tokens.js';
import { BOOL, ITEM, KEY, LIST, NULL, NUMBER, STRING, STRUCT, VALUE } from './fields.js';

/** Two bytes of JSON can become eleven. */
export const MAX_VALUES = 1_000_000;
/** Each level's bytes are moved when its length is known, so this bounds the time. */
const MAX_LEVELS = 300;
const STEP_BYTES = 16 * 1024;

/** Content as protobuf. */
export interface WrittenContent {
  readonly bytes: Buffer;
  readonly values: number;
  /** How many of its numbers and texts protobuf cannot carry as they were written. */
  readonly changed: number;
}

/** UTF-8 has no bytes for half of a surrogate pair. */
export function isWellFormed(text: string): boolean {
  return !/\p{Surrogate}/u.test(text);
}

/** A JSON string's own bytes. */
export function writeText({ bytes, start, end }: Pick<RawJson, 'bytes' | 'start' | 'end'>): WrittenContent {
  const inside = bytes.subarray(start + 1, end - 1);
  const isValid = isUtf8(inside);
  if (isValid && !inside.includes(BACKSLASH)) return { bytes: inside, values: 1, changed: 0 };
  const text: string = JSON.parse(bytes.toString('utf8', start, end));
  return { bytes: Buffer.from(text), values: 1, changed: Number(!isValid || !isWellFormed(text)) };
}

/** Any JSON as a google.protobuf.Value, with no tree in between. */
export function* writeValue({ bytes, start, end }: RawJson): Steps<WrittenContent> {
  const writer = new BinaryWriter();
  /** For each open container, whether it is an object, and where it began. */
  const open: (readonly [isObject: boolean, start: number])[] = [];
  let [values, changed, expectsKey, pauseAt] = [0, 0, false, start + STEP_BYTES];
  for (let at = start; at < end; ) {
    if (at >= pauseAt) {
      pauseAt = at + STEP_BYTES;
      yield;
    }
    const from = at;
    const byte = bytes[at++];
    if (byte === COMMA || byte === COLON || isSpace(byte)) continue;
    if (byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) {
      writer.join();
      pauseAt -= (at - (open.pop()?.[1] ?? 0)) >> 6;
    } else {
      if (open.length > 0 && (expectsKey || !open.at(-1)?.[0])) writer.uint32(ITEM).fork();
      if (!expectsKey && ++values > MAX_VALUES) throw tooManyValues();
      if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) {
        expectsKey = byte === OPEN_OBJECT;
        if (open.push([expectsKey, at]) > MAX_LEVELS) throw new Error(`its data has over ${MAX_LEVELS} levels`);
        writer.uint32(expectsKey ? STRUCT : LIST).fork();
        continue;
      }
      if (byte === QUOTE) {
        let isAscii = true;
        for (at = afterPlainText(bytes, at, end); bytes[at] === BACKSLASH; at = afterPlainText(bytes, at + 2, end)) {
          isAscii = false;
        }
        for (let inside = from; inside < at && isAscii; inside++)
          isAscii = inside - from < 64 && (bytes[inside] as number) < 0x80;
        const text = isAscii ? undefined : writeText({ bytes, start: from, end: at + 1 });
        writer.uint32(expectsKey ? KEY : STRING).bytes(text?.bytes ?? bytes.subarray(from + 1, at));
        changed += text?.changed ?? 0;
        at++;
        if (expectsKey) {
          expectsKey = false;
          writer.uint32(VALUE).fork();
          continue;
        }
      } else {
        at = afterScalar(bytes, from, end);
        if (!writeScalar(writer, bytes.toString('latin1', from, at))) changed++;
      }
    }
    // A value has ended, and with it the item or the entry that holds it.
    expectsKey = open.at(-1)?.[0] ?? false;
    if (open.length > 0) writer.join();
    if (expectsKey) writer.join();
  }
  const { buffer, byteOffset, length } = writer.finish();
  return { bytes: Buffer.from(buffer, byteOffset, length), values, changed };
}

export function tooManyValues(): Error {
  return new Error(`its data has more than ${MAX_VALUES} values`);
}

/** False if the value changes. A fraction is expected to be rounded, and an integer is not. */
function writeScalar(writer: BinaryWriter, written: string): boolean {
  if (written === 'null') writer.uint32(NULL).uint32(0);
  else if (written === 'true' || written === 'false') writer.uint32(BOOL).bool(written === 'true');
  else {
    const number = Number(written);
    writer.uint32(NUMBER).double(number);
    if (!Number.isFinite(number)) return false;
    return (
      written.length < 16 || /[.e]/i.test(written) || String(number) === written || BigInt(number) === BigInt(written)
    );
  }
  return true;
}
