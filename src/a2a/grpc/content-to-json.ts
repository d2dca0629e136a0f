import { isUtf8 } from 'node:buffer';
import { RawJson } from '../../util/json.js';
import type { Steps } from '../../util/turns.js';
import { SLICE_BYTES } from '../json/raw/read.js';
import { afterPlainText, CLOSE_ARRAY, CLOSE_OBJECT, COLON, COMMA, QUOTE } from '../json/raw/tokens.js';
import { BOOL, FieldCursor, ITEM, KEY, LIST, NULL, NUMBER, STRING, STRUCT, VALUE } from './fields.js';
import type { ContentKind } from './layouts.js';

/** A control character takes six bytes in JSON, and nothing else comes near that. */
const MAX_GROWTH = 3;
const FREE_BYTES = 2 ** 20;
const STEP_BYTES = 32 * 1024;
const ESCAPES = Array.from({ length: 0x5d }, (_, byte) => JSON.stringify(String.fromCharCode(byte)).slice(1, -1));

/** A Struct or a list that is being read. */
interface Container {
  at: number;
  readonly end: number;
  readonly isList: boolean;
  /** In protobuf messages. */
  readonly depth: number;
  isEmpty: boolean;
}

/** Writes the content of one protobuf message as JSON, with no tree in between. */
export class ContentReader {
  /** How many fields and values JSON has no place for. */
  unreadFields = 0;
  readonly #bytes: Buffer;
  readonly #field: FieldCursor;
  readonly #maxDepth: number;
  readonly #open: Container[] = [];
  /** How many more bytes of JSON the message may become. */
  #room: number;
  #json = Buffer.alloc(0);
  #size = 0;

  constructor(bytes: Buffer, maxDepth: number) {
    this.#bytes = bytes;
    this.#field = new FieldCursor(bytes);
    this.#maxDepth = maxDepth;
    this.#room = FREE_BYTES + MAX_GROWTH * bytes.length;
  }

  *read(kind: ContentKind, start: number, end: number): Steps<RawJson> {
    this.#json = Buffer.allocUnsafe(Math.ceil((end - start) * (kind === 'text' ? 1.05 : 1.34)) + 16);
    this.#size = 0;
    if (kind === 'bytes') yield* this.#base64(start, end);
    else if (kind === 'text') yield* this.#longText(start, end);
    else {
      if (kind === 'struct') this.#enter(start, end, false, 0);
      else yield* this.#value(start, end, 0) ?? [];
      yield* this.#containers(start);
    }
    this.#room -= this.#size;
    return new RawJson(this.#json, 0, this.#size);
  }

  *#containers(start: number): Steps<void> {
    const field = this.#field;
    let pauseAt = start + STEP_BYTES;
    for (let open = this.#open.at(-1); open; open = this.#open.at(-1)) {
      if (open.at === open.end) {
        this.#byte(open.isList ? CLOSE_ARRAY : CLOSE_OBJECT);
        this.#open.pop();
        continue;
      }
      if (open.at >= pauseAt) {
        pauseAt = open.at + STEP_BYTES;
        yield;
      }
      field.read(open.at, open.end);
      open.at = field.end;
      if (field.tag !== ITEM) {
        this.unreadFields++;
        continue;
      }
      if (!open.isEmpty) this.#byte(COMMA);
      open.isEmpty = false;
      let { start: from, end: to } = field;
      if (!open.isList) {
        let [at, keyFrom, keyTo] = [from, 0, 0];
        for (from = to; at < open.at; at = field.end) {
          field.read(at, open.at);
          if (field.tag === KEY) [keyFrom, keyTo] = [field.start, field.end];
          else if (field.tag === VALUE) [from, to] = [field.start, field.end];
          else this.unreadFields++;
        }
        const key = this.#text(keyFrom, keyTo);
        if (key) yield* key;
        this.#byte(COLON);
      }
      const rest = this.#value(from, to, open.depth);
      if (rest) yield* rest;
    }
  }

  /** Of several kinds the last counts, as in any oneof. Returns the steps that are left, if it is a long text. */
  #value(from: number, to: number, depth: number): Steps<void> | undefined {
    const field = this.#field;
    let [kind, start, end]: [number, number, number] = [NULL, 0, 0];
    for (let at = from; at < to; at = field.end) {
      field.read(at, to);
      const { tag } = field;
      const isKind = tag === NUMBER || tag === STRING || tag === STRUCT || tag === LIST || tag === BOOL || tag === NULL;
      if (!isKind) this.unreadFields++;
      else [kind, start, end] = [tag, field.start, field.end];
    }
    if (kind === STRING) return this.#text(start, end);
    if (kind === STRUCT || kind === LIST) this.#enter(start, end, kind === LIST, depth);
    else if (kind === BOOL) this.#ascii(String(this.#bytes.subarray(start, end).some((byte) => byte & 0x7f)));
    else {
      const number = kind === NUMBER ? this.#bytes.readDoubleLE(start) : null;
      if (number !== null && !Number.isFinite(number)) this.unreadFields++;
      this.#ascii(Number.isFinite(number) ? String(number) : 'null');
    }
    return undefined;
  }

  #enter(at: number, end: number, isList: boolean, outer: number): void {
    const depth = outer + (isList ? 2 : 3);
    if (depth > this.#maxDepth) throw new Error(`it is nested more than ${this.#maxDepth} messages deep`);
    this.#open.push({ at, end, isList, depth, isEmpty: true });
    this.#ascii(isList ? '[' : '{');
  }

  #text(start: number, end: number): Steps<void> | undefined {
    if (end - start > STEP_BYTES) return this.#longText(start, end);
    let bits = 0;
    for (let at = start; at < end; at++) bits |= this.#bytes[at] as number;
    if (bits >= 0x80) this.#requireUtf8(start, end);
    this.#byte(QUOTE);
    this.#escape(start, end);
    this.#byte(QUOTE);
    return undefined;
  }

  *#longText(start: number, end: number): Steps<void> {
    this.#requireUtf8(start, end);
    this.#byte(QUOTE);
    for (let at = start; at < end; at += SLICE_BYTES) {
      this.#escape(at, Math.min(end, at + SLICE_BYTES));
      yield;
    }
    this.#byte(QUOTE);
  }

  *#base64(start: number, end: number): Steps<void> {
    this.#byte(QUOTE);
    for (let at = start; at < end; at += 3 * SLICE_BYTES) {
      const text = this.#bytes.toString('base64', at, Math.min(end, at + 3 * SLICE_BYTES));
      this.#reserve(text.length);
      this.#size += this.#json.write(text, this.#size, 'latin1');
      yield;
    }
    this.#byte(QUOTE);
  }

  #requireUtf8(start: number, end: number): void {
    if (!isUtf8(this.#bytes.subarray(start, end))) throw new Error('a string is not UTF-8');
  }

  #escape(start: number, end: number): void {
    const bytes = this.#bytes;
    for (let at = start; at < end; at++) {
      const stop = afterPlainText(bytes, at, end);
      this.#reserve(stop - at);
      if (stop - at > 64) this.#size += bytes.copy(this.#json, this.#size, at, stop);
      else while (at < stop) this.#json[this.#size++] = bytes[at++] as number;
      at = stop;
      if (at < end) this.#ascii(ESCAPES[bytes[at] as number] as string);
    }
  }

  #byte(byte: number): void {
    this.#reserve(1);
    this.#json[this.#size++] = byte;
  }

  #ascii(text: string): void {
    this.#reserve(text.length);
    for (let at = 0; at < text.length; at++) this.#json[this.#size++] = text.charCodeAt(at);
  }

  #reserve(bytes: number): void {
    const needed = this.#size + bytes;
    if (needed <= this.#json.length) return;
    if (needed > this.#room) throw new Error('its text is mostly control characters; send that as bytes');
    const grown = Buffer.allocUnsafe(Math.min(2 * needed, this.#room));
    this.#json.copy(grown, 0, 0, this.#size);
    this.#json = grown;
  }
}
