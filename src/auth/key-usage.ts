import { hash } from 'node:crypto';
import pLimit from 'p-limit';
import type { KeyValueStore } from '../model/key-value-store.js';

const TICK_MS = 2000;
const WRITE_GAP_MS = 60_000;
const KEEP_FOR_MS = 400 * 86_400_000;
const CONCURRENT_WRITES = 16;

// Hashed again, so that the store holds nothing that a config would accept.
const recordOf = (digest: string) => `key-used:${hash('sha256', digest).slice(0, 32)}`;

/** When each API key was last used, on any gateway. A call only notes the time, and each key is stored once a minute. */
export class KeyUsage {
  readonly #writtenAt = new Map<string, number>();
  readonly #unstored: () => Map<string, number>;
  readonly #keyValues: KeyValueStore;
  readonly #timer: NodeJS.Timeout;
  #storing: Promise<unknown> | undefined;

  /** `unstored` gives the times of the latest uses, by digest. Those that have been stored are taken out of it. */
  constructor(unstored: () => Map<string, number>, keyValues: KeyValueStore) {
    this.#unstored = unstored;
    this.#keyValues = keyValues;
    this.#timer = setInterval(() => {
      this.#storing ??= this.#store(WRITE_GAP_MS).finally(() => {
        this.#storing = undefined;
      });
    }, TICK_MS).unref();
  }

  /** In epoch milliseconds. Rejects while the store is down. */
  async lastUsed(digest: string): Promise<number | undefined> {
    const here = this.#unstored().get(digest) ?? 0;
    return Math.max(here, Number(await this.#keyValues.read(recordOf(digest))) || 0) || undefined;
  }

  async close(): Promise<void> {
    clearInterval(this.#timer);
    await this.#storing;
    await this.#store(0);
  }

  async #store(gapMs: number): Promise<void> {
    const unstored = this.#unstored();
    const now = performance.now();
    for (const [digest, at] of this.#writtenAt) if (now - at >= gapMs) this.#writtenAt.delete(digest);
    const due = [...unstored].filter(([digest]) => !this.#writtenAt.has(digest));
    const inTurn = pLimit(CONCURRENT_WRITES);
    const storeOne = async ([digest, at]: [string, number]) => {
      this.#writtenAt.set(digest, now);
      await this.#keyValues.write(recordOf(digest), String((await this.lastUsed(digest)) ?? at), KEEP_FOR_MS);
      if (unstored.get(digest) === at) unstored.delete(digest);
    };
    // The store reports its own outage, and what was not stored waits for a later turn.
    await Promise.all(due.map((use) => inTurn(storeOne, use))).catch(() => inTurn.clearQueue());
  }
}
