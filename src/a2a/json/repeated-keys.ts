import { RawJson } from '../../util/json.js';
import { type Meter, runAtOnce, runInTurns, type Steps } from '../../util/turns.js';
import { SLICE_BYTES } from './raw/read.js';

const TOKENS = /("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|[{}]/g;
const TOKENS_IN_A_STEP = 10_000;

const scanned = new WeakMap<RawJson, boolean>();

const isNested = (value: unknown): value is RawJson =>
  value instanceof RawJson && (value.type === 'object' || value.type === 'array');

/** Whether any object in a raw value has a key twice. A parser shows one of the two values, and the bytes hold both. */
export function repeatsKey(value: unknown): value is RawJson {
  return isNested(value) && (scanned.get(value) ?? runAtOnce(scan(value)));
}

/** Scans the large ones of these values in turns, so that `repeatsKey` then takes no time for them. */
export async function scanAhead(values: readonly unknown[], meter: Meter): Promise<void> {
  for (const value of values) {
    if (!isNested(value) || value.size <= SLICE_BYTES || scanned.has(value)) continue;
    scanned.set(value, await runInTurns(scan(value), meter));
  }
}

function* scan(value: RawJson): Steps<boolean> {
  const open: (Set<string> | undefined)[] = [];
  let count = 0;
  for (const [token, text = '', colon] of value.toString().matchAll(TOKENS)) {
    if (++count % TOKENS_IN_A_STEP === 0) yield;
    if (token === '{') open.push(undefined);
    else if (token === '}') open.pop();
    else if (colon) {
      const key = text.includes('\\') ? JSON.parse(text) : text.slice(1, -1);
      const keys = open.pop() ?? new Set();
      if (keys.has(key)) return true;
      open.push(keys.add(key));
    }
  }
  return false;
}
