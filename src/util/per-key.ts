// Counts and limits for each agent, caller or address. Nothing is kept for a key that is idle.
import pLimit, { type LimitFunction } from 'p-limit';

/** How many of something each key holds now. */
export class Counts {
  total = 0;
  readonly #counts = new Map<string, number>();

  /** How many keys hold any. */
  get size(): number {
    return this.#counts.size;
  }

  of(key: string): number {
    return this.#counts.get(key) ?? 0;
  }

  /** Counts one, and returns what takes it back. That does nothing a second time. */
  hold(key: string): () => void {
    let isHeld = true;
    this.#add(key, 1);
    return () => {
      if (isHeld) this.#add(key, -1);
      isHeld = false;
    };
  }

  #add(key: string, change: number): void {
    const count = this.of(key) + change;
    this.total += change;
    if (count > 0) this.#counts.set(key, count);
    else this.#counts.delete(key);
  }
}

/** Limits concurrency separately for each key, first come first served. */
export function keyedLimit(concurrency: number): <T>(key: string, work: () => Promise<T>) => Promise<T> {
  const limits = new Map<string, { limit: LimitFunction; users: number }>();
  return async (key, work) => {
    const entry = limits.get(key) ?? { limit: pLimit(concurrency), users: 0 };
    limits.set(key, entry);
    entry.users++;
    try {
      return await entry.limit(work);
    } finally {
      if (--entry.users === 0) limits.delete(key);
    }
  };
}
