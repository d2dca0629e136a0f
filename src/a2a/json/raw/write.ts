import { type JsonObject, RawJson } from '../../../util/json.js';
import { MAX_STRING_BYTES, noteLongString } from './long-strings.js';

/** Strings are joined up to this length, and then become bytes. */
const CHUNK_LENGTH = 16 * 1024;
/** Printable ASCII that needs no escape, as most keys and short texts are. */
const PLAIN = /^[ !#-[\]-~]{0,256}$/;

/**
 * Like `JSON.stringify`, but a raw value is copied byte for byte, line breaks included. Any iterable is written as an
 * array, so a generator can make a long list without holding it.
 */
export function writeJson(value: unknown): Buffer {
  const chunks: Buffer[] = [];
  let longStrings: Set<Buffer> | undefined;
  // One character for each byte, so that short raw values need no buffer of their own.
  let latin1 = '';
  const flush = () => {
    chunks.push(Buffer.from(latin1, 'latin1'));
    latin1 = '';
  };
  const writeScalar = (scalar: unknown) => {
    if (typeof scalar === 'string' && PLAIN.test(scalar)) {
      latin1 += `"${scalar}"`;
      return;
    }
    const text = JSON.stringify(scalar) ?? 'null';
    latin1 += Buffer.byteLength(text) === text.length ? text : Buffer.from(text).toString('latin1');
  };
  const write = (item: unknown): void => {
    if (latin1.length > CHUNK_LENGTH) flush();
    if (typeof item !== 'object' || item === null) writeScalar(item);
    else if (item instanceof RawJson) {
      if (item.size <= CHUNK_LENGTH) latin1 += item.bytes.toString('latin1', item.start, item.end);
      else {
        flush();
        const bytes = item.bytes.subarray(item.start, item.end);
        chunks.push(bytes);
        if (item.type === 'string' && item.size > MAX_STRING_BYTES) longStrings = (longStrings ?? new Set()).add(bytes);
      }
    } else if (Symbol.iterator in item) {
      let separator = '';
      latin1 += '[';
      for (const inner of item as Iterable<unknown>) {
        latin1 += separator;
        separator = ',';
        write(inner);
      }
      latin1 += ']';
    } else {
      let separator = '';
      latin1 += '{';
      for (const key in item) {
        const inner = (item as JsonObject)[key];
        if (inner === undefined) continue;
        latin1 += separator;
        writeScalar(key);
        latin1 += ':';
        separator = ',';
        write(inner);
      }
      latin1 += '}';
    }
  };
  write(value);
  flush();
  if (chunks.length === 1) return chunks[0] as Buffer;
  const whole = Buffer.concat(chunks);
  let start = 0;
  for (const chunk of chunks) {
    if (longStrings?.has(chunk)) noteLongString(whole, start, start + chunk.length);
    start += chunk.length;
  }
  return whole;
}

/** A valid JSON text, to be written as it is. */
export function rawJson(text: string | Buffer): RawJson {
  const bytes = typeof text === 'string' ? Buffer.from(text) : text;
  return new RawJson(bytes, 0, bytes.length);
}
