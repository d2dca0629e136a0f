import { LRUCache } from 'lru-cache';
import type { Limit, LimitResult, LimitStore, Rate } from '../../limits/limit-store.js';
import { Counts } from '../../util/per-key.js';
import { SlidingWindow } from '../../util/sliding-window.js';

const MAX_WINDOWS = 100_000;

/** One process's own counts. Past `maxWindows`, the count that has been idle longest is forgotten. */
export class MemoryLimitStore implements LimitStore {
  readonly #windows: LRUCache<string, SlidingWindow>;
  readonly #openStreams = new Counts();

  constructor(maxWindows = MAX_WINDOWS) {
    this.#windows = new LRUCache({ maxSize: maxWindows, sizeCalculation: () => 1 });
  }

  async take(rates: readonly Rate[], streams?: Limit): Promise<LimitResult> {
    const now = Math.floor(performance.now());
    const counts = rates.map((rate) => ({ rate, window: this.#windows.get(rate.key) ?? new SlidingWindow() }));
    const usage = () => counts.map(({ rate, window }) => window.usage(now, rate.max, rate.windowMs));
    const windows = usage();
    if (rates.some((rate, index) => (windows[index]?.used ?? 0) >= rate.max)) return { refusedBy: 'rate', windows };
    if (streams && this.#openStreams.of(streams.key) >= streams.max) return { refusedBy: 'streams', windows };

    for (const { rate, window } of counts) {
      window.add(now, rate.max, rate.windowMs);
      this.#windows.set(rate.key, window);
    }
    return { windows: usage(), release: streams && this.holdSlot(streams.key) };
  }

  refund(rates: readonly Rate[]): void {
    for (const { key } of rates) this.#windows.get(key)?.removeLatest();
  }

  /** Adopts a count made elsewhere, so as to carry on from it if that store fails. Its clock is `performance.now`. */
  remember(key: string, window: SlidingWindow): void {
    this.#windows.set(key, window);
  }

  /** Takes a stream slot whatever the limit, and returns what frees it. */
  holdSlot(key: string): () => void {
    return this.#openStreams.hold(key);
  }
}
