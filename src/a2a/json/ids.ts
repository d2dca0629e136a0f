import { MAX_ID_BYTES } from '../../model/call.js';
import { Refusal } from '../../model/refusal.js';

const UNSTORABLE = /[\p{Cc}\p{Cs}]/u;

export function isUsableId(id: string): boolean {
  const fits = id.length <= MAX_ID_BYTES / 4 || Buffer.byteLength(id) <= MAX_ID_BYTES;
  return fits && id !== '' && !UNSTORABLE.test(id);
}

/** An id from a request. Null and the empty string mean that there is none. */
export function readId(value: unknown, name: string): string | undefined {
  if (value === undefined || value === null || value === '') return undefined;
  if (typeof value === 'string' && isUsableId(value)) return value;
  throw new Refusal(
    'INVALID_PARAMS',
    `The ${name} must be a string of at most ${MAX_ID_BYTES} bytes, with no control characters.`,
  );
}

/** The id that all of the values give. Refuses values that differ. */
export function agreedId(values: readonly unknown[], name: string): string | undefined {
  let agreed: string | undefined;
  for (const value of values) {
    const id = readId(value, name);
    if (id !== undefined && agreed !== undefined && id !== agreed) {
      throw new Refusal('INVALID_REQUEST', `The request gives more than one ${name}. Give it once.`);
    }
    agreed ??= id;
  }
  return agreed;
}
