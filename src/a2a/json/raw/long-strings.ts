/** A longer string is left raw. */
export const MAX_STRING_BYTES = 64 * 1024;

// A string in a list in a list is passed once for each list that is opened, and again when it has been written. These
// are the long ones that are known to be valid: where each ends, by where it starts.
const known = new WeakMap<Buffer, Map<number, number>>();

export function longStringsIn(bytes: Buffer): ReadonlyMap<number, number> | undefined {
  return bytes.length > MAX_STRING_BYTES ? known.get(bytes) : undefined;
}

/** `start` and `end` enclose the quotes. */
export function noteLongString(bytes: Buffer, start: number, end: number): void {
  known.set(bytes, (known.get(bytes) ?? new Map()).set(start, end));
}
