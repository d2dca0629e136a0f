import { LRUCache } from 'lru-cache';
import type { Allowance, LimitStore, Rate, Verdict, WindowUsage } from '../../limits/limit-store.js';

const MAX_WINDOWS = 100_000;

interface Window {
  used: number;
  endsAt: number;
}

/** One process's own counts. Past `maxWindows`, the count that has been idle longest is forgotten. */
export class MemoryLimitStore implements LimitStore {
  readonly #windows: LRUCache<string, Window>;
  readonly #openStreams = new Map<string, number>();

  constructor(maxWindows = MAX_WINDOWS) {
    this.#windows = new LRUCache({ maxSize: maxWindows, sizeCalculation: () => 1 });
  }

  take(rates: readonly Rate[], streams?: Allowance): Verdict {
    const now = Math.floor(performance.now());
    const windows = rates.map((rate) => this.#usage(rate, now));
    if (rates.some((rate, index) => (windows[index]?.used ?? 0) >= rate.max)) return { refusedBy: 'rate', windows };
    if (streams && (this.#openStreams.get(streams.key) ?? 0) >= streams.max) return { refusedBy: 'streams', windows };

    for (const window of windows) window.used++;
    this.remember(rates, windows, now);
    return { windows, release: streams && this.holdSlot(streams.key) };
  }

  /** Adopts counts made elsewhere, so as to carry on from them if that store fails. */
  remember(rates: readonly Rate[], usages: readonly WindowUsage[], now = Math.floor(performance.now())): void {
    for (let index = 0; index < rates.length; index++) {
      const rate = rates[index];
      const usage = usages[index];
      if (!rate || !usage?.used) continue;
      const window = this.#windows.get(rate.key) ?? this.#open(rate.key);
      window.used = usage.used;
      window.endsAt = now + usage.resetsInMs;
    }
  }

  /** Takes a stream slot whatever the limit, and returns what frees it. */
  holdSlot(key: string): () => void {
    const open = this.#openStreams;
    open.set(key, (open.get(key) ?? 0) + 1);
    let held = true;
    return () => {
      if (!held) return;
      held = false;
      const left = (open.get(key) ?? 0) - 1;
      if (left > 0) open.set(key, left);
      else open.delete(key);
    };
  }

  #open(key: string): Window {
    const window = { used: 0, endsAt: 0 };
    this.#windows.set(key, window);
    return window;
  }

  #usage({ key, windowMs }: Rate, now: number): { used: number; resetsInMs: number } {
    const window = this.#windows.get(key);
    if (window && window.endsAt > now) return { used: window.used, resetsInMs: window.endsAt - now };
    return { used: 0, resetsInMs: windowMs };
  }
}
