import { visit } from 'jsonc-parser';
import { type JsonObject, RawJson } from '../../util/json.js';

/** A number that a double may not hold, or the one key that the SDK's codecs drop. */
const MAY_CHANGE = /(?:^|[:,[])\s*-?(?:\d{16}|[\d.]+e\+?\d{3})|"__proto__"/i;

const BACKSLASH = 0x5c;

export interface PlainJson {
  readonly json: JsonObject;
  /** How many numbers and keys protobuf's Struct will not carry as they were written. */
  readonly changed: number;
}

/** A message of the model with its raw values built, as the SDK's encoders need it. Throws past `maxValues`. */
export function plainJson(message: unknown, maxValues: number): PlainJson {
  let changed = 0;
  let values = 0;
  const count = (more = 1) => {
    values += more;
    if (values > maxValues) throw new Error(`it has more than ${maxValues} values`);
  };

  /** A built value takes many times its text, so they are counted first. */
  const parse = (text: string): unknown => {
    const atMost = text.split(/[,[{]/, maxValues).length;
    if (values + atMost < maxValues && !MAY_CHANGE.test(text)) count(atMost);
    else {
      visit(text, {
        onObjectBegin: () => count(),
        onArrayBegin: () => count(),
        onObjectProperty(key) {
          if (key === '__proto__') changed++;
        },
        onLiteralValue(value, offset, length) {
          count();
          if (typeof value === 'number' && !survives(value, text.slice(offset, offset + length))) changed++;
        },
      });
    }
    return JSON.parse(text);
  };

  const build = (value: unknown): unknown => {
    if (typeof value !== 'object' || value === null) return value;
    if (value instanceof RawJson) return value.type === 'string' ? stringOf(value) : parse(value.toString());
    count();
    if (Symbol.iterator in value) return Array.from(value as Iterable<unknown>, build);
    const object: JsonObject = {};
    for (const [key, member] of Object.entries(value)) {
      if (key === '__proto__') changed++;
      else if (member !== undefined) object[key] = build(member);
    }
    return object;
  };
  const json = build(message) as JsonObject;
  return { json, changed };
}

/** Most long strings are base64, which has no escapes to parse. */
function stringOf(raw: RawJson): unknown {
  const inside = raw.bytes.subarray(raw.start + 1, raw.end - 1);
  return inside.includes(BACKSLASH) ? raw.toJSON() : inside.toString();
}

/** A fraction is expected to be rounded. An integer is not. */
function survives(number: number, written: string): boolean {
  if (!Number.isFinite(number)) return false;
  return /[.e]/i.test(written) || String(number) === written || BigInt(number) === BigInt(written);
}
