import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Database, Key } from 'lmdb';

const KEYS_PER_TURN = 10_000;

/** The keys at ascending positions of a range. LMDB can only walk to them, so calls get their turn in between. */
export async function keysAt<K extends Key>(db: Database<unknown, K>, start: K, end: K, positions: readonly number[]) {
  const keys: K[] = [];
  let [at, walked] = [0, 0];
  for (const position of positions) {
    const [key] = db.getKeys({ start: keys.at(-1) ?? start, end, offset: position - at, limit: 1 });
    if (key === undefined) break;
    keys.push(key);
    walked += position - at + 50;
    at = position;
    if (walked < KEYS_PER_TURN) continue;
    walked = 0;
    await nextTurn();
  }
  return keys;
}
