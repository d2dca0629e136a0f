import { type JsonObject, RawJson } from '../../../util/json.js';
import { type Key, readKey } from './keys.js';
import { longStringsIn, MAX_STRING_BYTES, noteLongString } from './long-strings.js';
import { afterEscape, afterPlainText, afterScalar } from './tokens.js';

/** In all the protocol objects of one message together. Each item of a list counts by itself. */
export const MAX_KEYS = 1000;
export const MAX_KEY_BYTES = 256;

// What may come next. These and the characters below are literals, so that the loop compiles to plain comparisons.
const VALUE = 0;
const FIRST_ITEM = 1;
const KEY = 2;
const FIRST_KEY = 3;
const COLON = 4;
const SEPARATOR = 5;
const IN_STRING = 6;
const IN_KEY = 7;
const DONE = 8;
const MALFORMED = 9;

/** A protocol object that is being built. */
interface Frame {
  readonly object: JsonObject;
  readonly start: number;
  readonly foldedKeys: string[];
  readonly parent: Frame | undefined;
  key: Key | undefined;
}

/** Checks one JSON value and builds its protocol objects, in one pass that can stop and go on at any byte. */
export class Parser {
  /** The next byte to read. */
  at: number;
  value: unknown;
  /** The deepest nesting. */
  depth = 0;
  tokens = 0;
  /** A limit on keys was passed, so `value` is raw. */
  tooManyKeys = false;
  /** A key of the outermost object that is repeated, in any spelling. */
  envelopeCollision: string | undefined;
  /** The same, in a protocol object further in. */
  innerCollision: string | undefined;
  /** The outermost object's `id`, as it was written. */
  id: RawJson | undefined;
  withUrl: Map<unknown, RawJson> | undefined;

  readonly #bytes: Buffer;
  readonly #end: number;
  readonly #buildsRoot: boolean;
  #state = VALUE;
  /** The opening byte of each open container. */
  #open: number[] | Uint8Array = [];
  #level = 0;
  /** How many of the open containers are being built. They are the outermost ones. */
  #built = 0;
  #frame: Frame | undefined;
  #keys = 0;
  #rootStart = 0;
  /** Where the key or value that is being read into `#frame` starts. */
  #start = 0;
  #lastItem: number | undefined;
  #hasEscape = false;
  #stringStart = 0;
  readonly #longStrings: ReadonlyMap<number, number> | undefined;

  constructor(bytes: Buffer, start: number, end: number, buildsRoot = true) {
    this.#bytes = bytes;
    this.at = start;
    this.#end = end;
    this.#buildsRoot = buildsRoot;
    this.#longStrings = longStringsIn(bytes);
  }

  get isComplete(): boolean {
    return this.#state === DONE;
  }

  /** Reads about `count` more bytes. False once there is nothing more to do. */
  advance(count: number): boolean {
    const bytes = this.#bytes;
    const stop = Math.min(this.#end, this.at + count);
    let at = this.at;
    let state = this.#state;
    let level = this.#level;
    while (at < stop && state < DONE) {
      if (state >= IN_STRING) {
        at = afterPlainText(bytes, at, stop);
        if (at >= stop) break;
        if (bytes[at] !== 0x22) {
          const next = bytes[at] === 0x5c ? afterEscape(bytes, at) : -1;
          this.#hasEscape = true;
          if (next < 0) state = MALFORMED;
          else at = next;
          continue;
        }
        at++;
        if (at - this.#stringStart > MAX_STRING_BYTES) noteLongString(bytes, this.#stringStart, at);
        if (state === IN_KEY) {
          if (level === this.#built) this.#takeKey(at);
          state = COLON;
          continue;
        }
      } else {
        const byte = bytes[at++] as number;
        if (byte <= 0x20 && (byte === 0x20 || byte === 0x0a || byte === 0x0d || byte === 0x09)) continue;
        if (state === COLON) {
          state = byte === 0x3a ? VALUE : MALFORMED;
          continue;
        }
        if (byte === 0x2c && state === SEPARATOR) {
          state = this.#open[level - 1] === 0x7b ? KEY : VALUE;
          if (level === this.#built + 1) this.#lastItem = at;
          continue;
        }
        if (byte === 0x7d || byte === 0x5d) {
          // A closing bracket is two above its opening one.
          if (state === VALUE || state === KEY || this.#open[level - 1] !== byte - 2) {
            state = MALFORMED;
            break;
          }
          if (level-- === this.#built) {
            this.#close(at);
            state = level === 0 ? DONE : SEPARATOR;
            continue;
          }
        } else if (state === SEPARATOR || (state >= KEY && byte !== 0x22)) {
          state = MALFORMED;
          break;
        } else {
          this.tokens++;
          if (level === this.#built) this.#begin(at - 1, level, byte);
          if (byte === 0x22) {
            state = state >= KEY ? IN_KEY : IN_STRING;
            this.#stringStart = at - 1;
            const knownEnd = this.#longStrings?.get(at - 1);
            if (knownEnd !== undefined && knownEnd <= this.#end) at = knownEnd - 1;
            continue;
          }
          if (byte === 0x7b || byte === 0x5b) {
            if (level === this.depth) this.#deepen();
            this.#open[level++] = byte;
            state = byte === 0x7b ? FIRST_KEY : FIRST_ITEM;
            continue;
          }
          const next = afterScalar(bytes, at - 1, this.#end);
          if (next < 0) {
            state = MALFORMED;
            break;
          }
          at = next;
        }
      }
      // A value has ended.
      if (level === this.#built) this.#takeValue(at);
      state = level === 0 ? DONE : SEPARATOR;
    }
    this.at = at;
    this.#state = state;
    this.#level = level;
    return state < DONE && at < this.#end;
  }

  /** For a text that was cut short: keeps the start of the string or container that was being read. */
  keepUnfinished(): void {
    const isUnfinished = this.#level > this.#built || this.#state === IN_STRING;
    if (isUnfinished) this.#put(new RawJson(this.#bytes, this.#start, this.#end));
  }

  #deepen(): void {
    // A byte for each level, since a hostile text is nothing but levels.
    if (++this.depth < 1024 || this.depth <= this.#open.length) return;
    const grown = new Uint8Array(this.depth * 2);
    grown.set(this.#open);
    this.#open = grown;
  }

  #begin(start: number, level: number, byte: number): void {
    this.#start = start;
    this.#hasEscape = false;
    this.#lastItem = undefined;
    if (level === 0) this.#rootStart = start;
    if (byte !== 0x7b || !(level === 0 ? this.#buildsRoot : this.#frame?.key?.holdsProtocolObject)) return;
    const object = {};
    this.#put(object);
    this.#frame = { object, start, foldedKeys: [], parent: this.#frame, key: undefined };
    this.#built++;
  }

  #close(end: number): void {
    const { object, start, foldedKeys, parent } = this.#frame as Frame;
    if (foldedKeys.includes('url')) {
      this.withUrl ??= new Map();
      this.withUrl.set(object, new RawJson(this.#bytes, start, end));
    }
    this.#built--;
    this.#frame = parent;
  }

  #takeKey(end: number): void {
    const frame = this.#frame as Frame;
    if (++this.#keys > MAX_KEYS || end - this.#start - 2 > MAX_KEY_BYTES) {
      this.tooManyKeys = true;
      this.#built = 0;
      this.#frame = undefined;
      this.#start = this.#rootStart;
      return;
    }
    frame.key = readKey(this.#bytes, this.#start, end, this.#hasEscape);
    const { folded } = frame.key;
    if (!frame.foldedKeys.includes(folded)) frame.foldedKeys.push(folded);
    else if (frame.parent) this.innerCollision ??= folded;
    else this.envelopeCollision ??= folded;
  }

  #takeValue(end: number): void {
    if (this.#built === 1 && this.#frame?.key?.folded === 'id') this.id = new RawJson(this.#bytes, this.#start, end);
    const value = this.#scalar(this.#start, end);
    this.#put(value === undefined ? new RawJson(this.#bytes, this.#start, end, this.#lastItem) : value);
  }

  /** Undefined for what stays raw. */
  #scalar(start: number, end: number): unknown {
    const bytes = this.#bytes;
    const first = bytes[start];
    if (first === 0x7b || first === 0x5b || end - start > MAX_STRING_BYTES) return undefined;
    if (first === 0x22) {
      if (this.#hasEscape) return JSON.parse(bytes.toString(undefined, start, end));
      return bytes.toString(undefined, start + 1, end - 1);
    }
    if (first === 0x74 || first === 0x66) return first === 0x74;
    if (first === 0x6e) return null;
    if (end - start === 1) return (first as number) - 0x30;
    const text = bytes.toString(undefined, start, end);
    const number = Number(text);
    if (String(number) === text) return number;
    // A protocol field is a number in any spelling, but in users' data 1.0 is not 1.
    const isProtocols = this.#frame !== undefined && this.#frame.key?.name !== 'data';
    return isProtocols && text.length <= 15 && Number.isFinite(number) ? number : undefined;
  }

  #put(value: unknown): void {
    const frame = this.#frame;
    if (!frame) this.value = value;
    else if (frame.key?.name !== '__proto__') frame.object[(frame.key as Key).name] = value;
    else Object.defineProperty(frame.object, '__proto__', { value, enumerable: true, configurable: true });
  }
}
