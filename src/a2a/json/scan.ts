import type { Steps } from '../../util/turns.js';
import { isA2aMethod } from './methods.js';
import { readKey } from './raw/keys.js';
import { MAX_KEY_BYTES } from './raw/parser.js';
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
} from './raw/tokens.js';

export const MAX_DEPTH = 200;
export const MAX_RPC_ID_BYTES = 4096;

const STEP_BYTES = 32 * 1024;
const MAX_METHOD_BYTES = 6 * 1024;

/** What the envelope of a JSON-RPC request says, or the envelopes of a batch. */
interface EnvelopeScan {
  tooDeep: boolean;
  /** The first `method` string. */
  method?: string;
  /** Some agent might take one of the `method` strings for an A2A operation. */
  namesA2aMethod: boolean;
  /** The string or number `id` as it was written, if there is exactly one. */
  idToken?: string;
}

/** For a body that need not be valid JSON: one that was cut short or refused, or that a lenient agent might read. */
export function* scanEnvelope(bytes: Buffer): Steps<EnvelopeScan> {
  const scan: EnvelopeScan = { tooDeep: false, namesA2aMethod: false };
  let [depth, envelopeDepth, ids] = [0, 1, 0];
  /** Undefined while a key is expected. */
  let key: string | undefined;
  let pauseAt = STEP_BYTES;
  for (let at = 0; at < bytes.length; at++) {
    if (at >= pauseAt) {
      yield;
      pauseAt = at + STEP_BYTES;
    }
    const byte = bytes[at];
    const isAtId = key === 'id' && ids === 1 && depth === 1 && envelopeDepth === 1;
    if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) {
      if (depth === 0 && byte === OPEN_ARRAY) envelopeDepth = 2;
      if (++depth > MAX_DEPTH) return { ...scan, tooDeep: true };
      if (depth === envelopeDepth) key = undefined;
    } else if (byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) depth = Math.max(depth - 1, 0);
    else if (byte === COMMA) key = undefined;
    else if (byte === QUOTE) {
      const start = at++;
      while (at < bytes.length && bytes[at] !== QUOTE) {
        if (at >= pauseAt) {
          yield;
          pauseAt = at + STEP_BYTES;
        }
        at = bytes[at] === BACKSLASH ? at + 2 : afterPlainText(bytes, at + 1, Math.min(pauseAt, bytes.length));
      }
      if (depth !== envelopeDepth || at >= bytes.length) continue;
      if (key === undefined) {
        key = foldedKey(bytes, start, at + 1);
        if (key === 'id' && ++ids > 1) scan.idToken = undefined;
      } else if (key === 'method') {
        const method = stringAt(bytes, start, at + 1, MAX_METHOD_BYTES) ?? '';
        scan.method ??= method;
        scan.namesA2aMethod ||= isA2aMethod(method);
      } else if (isAtId && stringAt(bytes, start, at + 1, MAX_RPC_ID_BYTES) !== undefined) {
        scan.idToken = bytes.toString('utf8', start, at + 1);
      }
    } else if (isAtId && byte !== COLON && !isSpace(byte)) {
      const end = afterScalar(bytes, at, Math.min(bytes.length, at + MAX_RPC_ID_BYTES));
      const token = bytes.toString('latin1', at, Math.max(at, end + 1));
      if (/^[\d-].*[\s,}]$/.test(token)) scan.idToken = token.slice(0, -1);
      key = '';
    }
  }
  return scan;
}

/** A key too long to fold might be any key, and `method` is the one that matters. */
function foldedKey(bytes: Buffer, start: number, end: number): string {
  if (end - start > MAX_KEY_BYTES) return 'method';
  let hasEscape = false;
  for (let at = start; at < end; at++) hasEscape ||= bytes[at] === BACKSLASH;
  if (hasEscape && stringAt(bytes, start, end, MAX_KEY_BYTES) === undefined) return '';
  return readKey(bytes, start, end, hasEscape).folded;
}

function stringAt(bytes: Buffer, start: number, end: number, maxBytes: number): string | undefined {
  if (end - start - 2 > maxBytes) return undefined;
  // Checked first, because a flood of exceptions is slow.
  const text = bytes.toString('utf8', start, end);
  return /^"(?:[ !#-[\]-\uffff]|\\["\\/bfnrt]|\\u[\da-fA-F]{4})*"$/.test(text) ? JSON.parse(text) : undefined;
}
