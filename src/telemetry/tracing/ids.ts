import { randomFillSync } from 'node:crypto';

const pool = Buffer.allocUnsafeSlow(4096);
let used = pool.length;

function randomHex(bytes: number): string {
  if (used + bytes > pool.length) {
    randomFillSync(pool);
    used = 0;
  }
  used += bytes;
  return pool.toString('hex', used - bytes, used);
}

/** A span id links a child to its parent, so it must not be guessable, as those of the SDK's `Math.random` are. */
export const idGenerator = { generateTraceId: () => randomHex(16), generateSpanId: () => randomHex(8) };
