import { spells } from './keys.js';

// Each function takes where a token starts, and gives where it ends, or -1 if it is malformed.

export const [QUOTE, COMMA, COLON, BACKSLASH] = [0x22, 0x2c, 0x3a, 0x5c] as const;
export const [OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = [0x5b, 0x5d, 0x7b, 0x7d] as const;

const ESCAPED = Buffer.from('"\\/bfnrt');

export function isSpace(byte: number | undefined): boolean {
  return byte === 0x20 || byte === 0x0a || byte === 0x0d || byte === 0x09;
}

export function afterBom(bytes: Buffer): number {
  return bytes[0] === 0xef && bytes[1] === 0xbb && bytes[2] === 0xbf ? 3 : 0;
}

/** Stops at a quote, a backslash, a control character or `stop`. */
export function afterPlainText(bytes: Buffer, start: number, stop: number): number {
  let at = start;
  for (let inLine = Math.min(stop, at + 64); ; inLine = stop) {
    for (; at < inLine; at++) {
      const byte = bytes[at] as number;
      if (byte === 0x22 || byte === 0x5c || byte < 0x20) return at;
    }
    if (at >= stop) return at;
    at = afterPlainWords(bytes, at, stop);
  }
}

const views = new WeakMap<Buffer, DataView>();

/** The same test on four bytes at a time, for long text. */
function afterPlainWords(bytes: Buffer, start: number, stop: number): number {
  let words = views.get(bytes);
  if (!words) {
    words = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    views.set(bytes, words);
  }
  let at = start;
  for (; at + 4 <= stop; at += 4) {
    const word = words.getInt32(at, true);
    const below = (word - 0x20202020) | ((word ^ 0x22222222) - 0x01010101) | ((word ^ 0x5c5c5c5c) - 0x01010101);
    if (below & ~word & 0x80808080) break;
  }
  return at;
}

export function afterEscape(bytes: Buffer, at: number): number {
  const letter = bytes[at + 1];
  if (letter !== 0x75) {
    for (let nth = 0; nth < ESCAPED.length; nth++) if (ESCAPED[nth] === letter) return at + 2;
    return -1;
  }
  for (let digit = at + 2; digit < at + 6; digit++) {
    const byte = bytes[digit] ?? 0;
    if (!isDigit(byte) && ((byte | 0x20) < 0x61 || (byte | 0x20) > 0x66)) return -1;
  }
  return at + 6;
}

/** A number, `true`, `false` or `null`. */
export function afterScalar(bytes: Buffer, start: number, end: number): number {
  const first = bytes[start];
  if (first === 0x74) return spells(bytes, start, 'true') ? start + 4 : -1;
  if (first === 0x66) return spells(bytes, start, 'false') ? start + 5 : -1;
  if (first === 0x6e) return spells(bytes, start, 'null') ? start + 4 : -1;
  let at = first === 0x2d ? start + 1 : start;
  at = bytes[at] === 0x30 ? at + 1 : afterDigits(bytes, at, end);
  if (at < 0 || at >= end) return at;
  if (bytes[at] === 0x2e) at = afterDigits(bytes, at + 1, end);
  if (at < 0 || at >= end || ((bytes[at] as number) | 0x20) !== 0x65) return at;
  return afterDigits(bytes, bytes[at + 1] === 0x2b || bytes[at + 1] === 0x2d ? at + 2 : at + 1, end);
}

function afterDigits(bytes: Buffer, start: number, end: number): number {
  let at = start;
  while (at < end && isDigit(bytes[at] as number)) at++;
  return at > start ? at : -1;
}

function isDigit(byte: number): boolean {
  return byte >= 0x30 && byte <= 0x39;
}
