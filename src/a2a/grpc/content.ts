import { randomBytes } from 'node:crypto';
import { WireType } from '@bufbuild/protobuf/wire';
import { isObject, type JsonObject, RawJson } from '../../util/json.js';
import { runAtOnce, type Steps } from '../../util/turns.js';
import { MAX_STRING_BYTES } from '../json/raw/long-strings.js';
import { itemsOf, open, textOf } from '../json/raw/open.js';
import { rawJson, writeJson } from '../json/raw/write.js';
import {
  isWellFormed,
  MAX_VALUES,
  tooManyValues,
  type WrittenContent,
  writeText,
  writeValue,
} from './content-from-json.js';
import { ContentReader } from './content-to-json.js';
import { FieldCursor, fieldHead, ITEM, KEY, NULL, STRING, VALUE } from './fields.js';
import type { ContentKind, Layout } from './layouts.js';
import type { ReadLimits } from './strict-reader.js';

// The SDK's codecs build a tree of all that they read or write, in one step. So they get only a message's outline, in
// which a placeholder stands for each piece of users' data and for each long text or file. That content goes straight
// between its JSON and its protobuf, in steps.

/** No peer sees it, so none can write a placeholder. */
const MARK = randomBytes(12).toString('base64');
const DIGITS = 8;
const FIELDS_PER_STEP = 1024;

export interface Outline {
  readonly bytes: Buffer;
  /** By its placeholder, as that reads in ProtoJSON. */
  readonly content: ReadonlyMap<string, RawJson>;
  readonly unreadFields: number;
}

/** A message around the field that is being read. */
interface Holder extends Pick<FieldCursor, 'tag' | 'start' | 'end'> {
  /** Where its tag starts. */
  readonly at: number;
  readonly layout: Layout;
  /** By how many bytes the whole had grown when this began. */
  readonly growth: number;
  /** Which piece is its tag and length, once something inside it has changed. */
  place?: number;
}

/** New bytes for a field, or undefined to keep it. */
type Replace = (kind: ContentKind, start: number, end: number) => Steps<Buffer> | Buffer | undefined;

function* replaceContent(bytes: Buffer, root: Layout, maxFields: number, replace: Replace): Steps<Buffer> {
  const field = new FieldCursor(bytes);
  const pieces: Buffer[] = [];
  let [fields, copied, growth] = [0, 0, 0];
  const around: Holder[] = [];
  const place = (at: number, end: number) => {
    if (at > copied) pieces.push(bytes.subarray(copied, at));
    copied = end;
    return pieces.push(bytes) - 1;
  };
  for (let at = 0; ; ) {
    const holder = around.at(-1);
    if (at === (holder?.end ?? bytes.length)) {
      if (!holder) break;
      around.pop();
      if (holder.place === undefined) continue;
      const head = fieldHead(holder.tag, holder.end - holder.start + growth - holder.growth);
      pieces[holder.place] = head;
      growth += head.length - (holder.start - holder.at);
      continue;
    }
    if (++fields > maxFields) throw new Error(`it has more than ${maxFields} fields`);
    if (fields % FIELDS_PER_STEP === 0) yield;
    field.read(at, holder?.end ?? bytes.length);
    const { tag, start, end } = field;
    const layout = (tag & 7) === WireType.LengthDelimited ? (holder?.layout ?? root)[tag >>> 3] : undefined;
    if (typeof layout === 'object') {
      around.push({ at, start, end, tag, layout, growth });
      at = start;
      continue;
    }
    const replacing = layout && replace(layout, start, end);
    if (replacing) {
      const replaced = Buffer.isBuffer(replacing) ? replacing : yield* replacing;
      for (const outer of around) outer.place ??= place(outer.at, outer.start);
      const head = fieldHead(tag, replaced.length);
      pieces[place(at, end)] = head;
      pieces.push(replaced);
      growth += head.length + replaced.length - (end - at);
    }
    at = end;
  }
  return pieces.length === 0 ? bytes : Buffer.concat([...pieces, bytes.subarray(copied)]);
}

function placeholder(kind: ContentKind, index: number): string {
  const text = MARK + String(index).padStart(DIGITS, '0');
  return kind === 'bytes' ? btoa(text) : text;
}

/** The placeholder as the field of a message. */
function placeholderField(kind: ContentKind, text: string): Buffer {
  const bytes = Buffer.from(text, kind === 'bytes' ? 'base64' : 'latin1');
  const { length } = bytes;
  if (kind === 'value') return Buffer.from([STRING, length, ...bytes]);
  return kind === 'struct' ? Buffer.from([ITEM, length + 6, KEY, length, ...bytes, VALUE, 2, NULL, 0]) : bytes;
}

/** Takes the content out of a protobuf message. Throws if that is malformed or past a limit. */
export function* readOutline(message: Buffer, layout: Layout | undefined, limits: ReadLimits): Steps<Outline> {
  const content = new Map<string, RawJson>();
  if (!layout) return { bytes: message, content, unreadFields: 0 };
  const reader = new ContentReader(message, limits.maxDepth);
  let unpaused = 0;
  function* take(kind: ContentKind, start: number, end: number): Steps<Buffer> {
    const text = placeholder(kind, content.size);
    content.set(text, yield* reader.read(kind, start, end));
    unpaused += end - start;
    if (unpaused > MAX_STRING_BYTES) {
      unpaused = 0;
      yield;
    }
    return placeholderField(kind, text);
  }
  const bytes = yield* replaceContent(message, layout, limits.maxFields, (kind, start, end) =>
    kind === 'struct' || kind === 'value' || end - start > MAX_STRING_BYTES ? take(kind, start, end) : undefined,
  );
  return { bytes, content, unreadFields: reader.unreadFields };
}

/** Puts the content back into the ProtoJSON of an outline. */
export function fillOutline(json: JsonObject, content: Outline['content']): void {
  for (const key in json) {
    const value = json[key];
    const text = isObject(value) && (key === 'metadata' || key === 'data') ? Object.keys(value)[0] : value;
    const raw = typeof text === 'string' && text.length <= 2 * (MARK.length + DIGITS) ? content.get(text) : undefined;
    // Readers take only a number, a long text and a container raw.
    if (raw) json[key] = key === 'data' && raw.size <= 5 && raw.type === 'number' ? raw.toJSON() : raw;
    else if (typeof value === 'object' && value !== null) fillOutline(value as JsonObject, content);
  }
}

const writtenEarlier = new WeakMap<RawJson, WrittenContent>();

/** Writes the users' data of a message of the model, so that encoding that message takes little time. */
export function* writeAhead(model: unknown): Steps<void> {
  let [values, unpaused] = [0, 0];
  for (const rest = [model]; rest.length > 0; ) {
    const holder = rest.pop() as JsonObject;
    for (const key in holder) {
      const value = holder[key];
      if (!(value instanceof RawJson)) {
        if (typeof value === 'object' && value !== null) rest.push(value);
      } else if ((key === 'data' || key === 'metadata') && values <= MAX_VALUES) {
        const written = yield* writeValue(value);
        writtenEarlier.set(value, written);
        values += written.values;
        unpaused += value.size + 64;
        if (unpaused < MAX_STRING_BYTES) continue;
        unpaused = 0;
        yield;
      }
    }
  }
}

export interface Encoded {
  readonly bytes: Buffer;
  /** How many numbers, texts and files protobuf cannot carry as they were written. */
  readonly changed: number;
  readonly outline: Outline;
}

/** `encode` is the SDK's, which gets the outline of `message`. That is ProtoJSON, with raw values anywhere. */
export function encodeWithContent(
  message: unknown,
  layout: Layout | undefined,
  isLegacy: boolean,
  encode: (json: JsonObject) => Buffer,
): Encoded {
  const content = new Map<string, RawJson>();
  const written: Buffer[] = [];
  let [changed, values] = [0, 0];

  function takeOut(kind: ContentKind, value: unknown): unknown {
    const raw = value instanceof RawJson ? value : rawJson(writeJson(value));
    const piece = writeContent(kind, raw);
    changed += piece.changed;
    values += piece.values;
    if (values > MAX_VALUES) throw tooManyValues();
    const text = placeholder(kind, written.push(piece.bytes) - 1);
    content.set(text, raw);
    return kind === 'struct' ? { [text]: null } : text;
  }

  function kindOf(key: string, holder: string, value: unknown): ContentKind | undefined {
    if (!layout || (value === null && key !== 'data')) return undefined;
    if (key === 'metadata' || (key === 'data' && holder === 'data')) return 'struct';
    if (key === 'data') return isLegacy ? undefined : 'value';
    if (key === 'raw' || key === 'fileWithBytes') return 'bytes';
    return key === 'text' && value instanceof RawJson ? 'text' : undefined;
  }

  function outlineOf(given: unknown, holder: string): unknown {
    const value = open(given);
    if (typeof value === 'string' && !isWellFormed(value)) changed++;
    if (typeof value !== 'object' || value === null) return value;
    const list = value instanceof RawJson && value.type === 'array' ? itemsOf(value) : value;
    if (list instanceof RawJson) return list.toJSON();
    if (Symbol.iterator in list) return Array.from(list as Iterable<unknown>, (item) => outlineOf(item, ''));
    const object: JsonObject = {};
    for (const key in value) {
      const member = (value as JsonObject)[key];
      if (member === undefined || key === '__proto__') continue;
      const kind = kindOf(key, holder, member);
      object[key] = kind ? takeOut(kind, member) : outlineOf(member, key);
    }
    return object;
  }

  const outline = { bytes: encode(outlineOf(message, '') as JsonObject), content, unreadFields: 0 };
  if (!layout || written.length === 0) return { bytes: outline.bytes, changed, outline };
  let missing = written.length;
  const bytes = runAtOnce(
    replaceContent(outline.bytes, layout, Number.POSITIVE_INFINITY, (kind, start) => {
      const at = start + (kind === 'struct' ? 4 : kind === 'value' ? 2 : 0);
      const text = outline.bytes.toString('latin1', at, at + MARK.length + DIGITS);
      if (!text.startsWith(MARK)) return undefined;
      missing--;
      return written[Number(text.slice(MARK.length))];
    }),
  );
  if (missing !== 0) throw new Error('it has data where protobuf has no field for any');
  return { bytes, changed, outline };
}

function writeContent(kind: ContentKind, raw: RawJson): WrittenContent {
  if (kind === 'text') return writeText(raw);
  if (kind === 'bytes') {
    const inside = raw.bytes.toString('latin1', raw.start + 1, raw.end - 1);
    const text = inside.includes('\\') ? (textOf(raw) ?? '') : inside;
    const bytes = Buffer.from(text, 'base64');
    // Decoding skips what is not base64.
    return { bytes, values: 1, changed: Number(bytes.length !== Buffer.byteLength(text, 'base64')) };
  }
  const value = writtenEarlier.get(raw) ?? runAtOnce(writeValue(raw));
  if (kind === 'value') return value;
  if (raw.type !== 'object') throw new Error('its metadata is no object');
  const struct = new FieldCursor(value.bytes);
  struct.read(0, value.bytes.length);
  return { ...value, bytes: value.bytes.subarray(struct.start) };
}
