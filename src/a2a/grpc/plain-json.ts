import { visit } from 'jsonc-parser';
import type { JsonObject } from '../../util/json.js';
import { writeJson } from '../json/raw/write.js';

/** A number that a double may not hold, or the one key that the SDK's codecs drop. */
const MAY_CHANGE = /[:,[]\s*-?(?:\d{16}|[\d.]+e\+?\d{3})|"__proto__"/i;

export interface PlainJson {
  readonly json: JsonObject;
  /** How many numbers and keys protobuf's Struct will not carry as they were written. */
  readonly changed: number;
}

/** A message of the model with its raw values built, as the SDK's encoders need it. Throws past `maxValues`. */
export function plainJson(message: unknown, maxValues: number): PlainJson {
  const text = writeJson(message).toString();
  let changed = 0;
  let values = 0;
  const count = () => {
    if (++values > maxValues) throw new Error(`it has more than ${maxValues} values`);
  };
  if (MAY_CHANGE.test(text) || (text.length > maxValues && text.split(/[,[{]/, maxValues).length === maxValues)) {
    visit(text, {
      onObjectBegin: count,
      onArrayBegin: count,
      onObjectProperty(key) {
        if (key === '__proto__') changed++;
      },
      onLiteralValue(value, offset, length) {
        count();
        if (typeof value === 'number' && !survives(value, text.slice(offset, offset + length))) changed++;
      },
    });
  }
  return { json: JSON.parse(text), changed };
}

/** A fraction is expected to be rounded. An integer is not. */
function survives(number: number, written: string): boolean {
  if (!Number.isFinite(number)) return false;
  return (
    /[.e]/i.test(written) ||
    Number.isSafeInteger(number) ||
    String(number) === written ||
    BigInt(number) === BigInt(written)
  );
}
