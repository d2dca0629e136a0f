import { constants, PerformanceObserver } from 'node:perf_hooks';
import { getHeapSpaceStatistics, getHeapStatistics } from 'node:v8';
import type { Settings } from '../config/settings.js';
import { Refusal } from '../model/refusal.js';

/** A body up to this size may use the share of the buffer budget that is kept from larger ones. */
export const SMALL_BODY_BYTES = 64 * 1024;
const SHARE_FOR_LARGE_BODIES = 7 / 8;
const SAMPLE_INTERVAL_MS = 100;
/** From 80%, V8 gives up once it spends most of its time collecting. */
const MAX_HEAP_SHARE = 0.75;
/** With a full heap, new calls are admitted once this share of the requests that filled it is left. */
const RESUME_AT_SHARE = 0.9;

interface BufferBudget {
  usedBytes: number;
  readonly limits: () => Settings['overload'];
}

/** One holder's part of the buffer budget. */
export class BufferLease {
  readonly #budget: BufferBudget;
  #bytes = 0;

  constructor(budget: BufferBudget) {
    this.#budget = budget;
  }

  /** States how many bytes it now holds, and says whether they fit. 0 gives them all back. */
  resize(bytes: number): boolean {
    this.#budget.usedBytes += bytes - this.#bytes;
    this.#bytes = bytes;
    const share = bytes > SMALL_BODY_BYTES ? SHARE_FOR_LARGE_BODIES : 1;
    return this.#budget.usedBytes <= this.#budget.limits().maxBufferedBytes * share;
  }
}

/** Decides whether this process has room for more work. */
export class OverloadManager {
  readonly #budget: BufferBudget;
  readonly #openRequests: () => number;
  readonly #maxHeapBytes = oldSpaceLimit() * MAX_HEAP_SHARE;
  readonly #sampler = setInterval(() => this.#sampleDelay(), SAMPLE_INTERVAL_MS).unref();
  readonly #collections = new PerformanceObserver((entries) => {
    const kinds = entries.getEntries().map((entry) => Object(entry).detail?.kind);
    if (kinds.includes(constants.NODE_PERFORMANCE_GC_MAJOR)) this.#sampleHeap();
  });
  #maxOpenRequests = Number.POSITIVE_INFINITY;
  #sampledAt = performance.now();
  #lastDelayMs = 0;
  #backlogMs = 0;

  constructor(limits: () => Settings['overload'], openRequests: () => number) {
    this.#budget = { usedBytes: 0, limits };
    this.#openRequests = openRequests;
    this.#collections.observe({ type: 'gc' });
  }

  admitCall(): void {
    const { maxEventLoopDelay } = this.#budget.limits();
    if (maxEventLoopDelay > 0 && this.#backlogMs > maxEventLoopDelay) {
      const behind = `${Math.round(this.#backlogMs)} ms behind`;
      throw overloaded(`the event loop is ${behind}, past overload.maxEventLoopDelay; add gateways`);
    }
    if (this.#openRequests() > this.#maxOpenRequests) {
      throw overloaded('the heap is nearly full; raise --max-old-space-size or add gateways');
    }
  }

  lease(): BufferLease {
    return new BufferLease(this.#budget);
  }

  stop(): void {
    clearInterval(this.#sampler);
    this.#collections.disconnect();
  }

  #sampleDelay(): void {
    const now = performance.now();
    const delayMs = now - this.#sampledAt - SAMPLE_INTERVAL_MS;
    // One long pause, such as a reload, is over by the time it is measured. Two in a row are a backlog.
    this.#backlogMs = Math.min(delayMs, this.#lastDelayMs);
    this.#lastDelayMs = delayMs;
    this.#sampledAt = now;
  }

  /**
   * Only just after a full collection is the heap free of garbage. The next may be far off while calls are shed, so
   * requests that end make room, and not a later reading.
   */
  #sampleHeap(): void {
    const old = getHeapSpaceStatistics().filter((space) => !space.space_name.startsWith('new_'));
    const isFull = old.reduce((sum, space) => sum + space.space_used_size, 0) > this.#maxHeapBytes;
    this.#maxOpenRequests = isFull ? Math.max(this.#openRequests() * RESUME_AT_SHARE, 1) : Number.POSITIVE_INFINITY;
  }
}

/** V8's own figure adds the young generation, which can be most of a heap that the flag has made small. */
function oldSpaceLimit(): number {
  const flags = [process.env.NODE_OPTIONS, ...process.execArgv].join(' ');
  const mebibytes = [...flags.matchAll(/--max[-_]old[-_]space[-_]size=(\d+)/g)].at(-1)?.[1];
  return Number(mebibytes) * 2 ** 20 || getHeapStatistics().heap_size_limit;
}

export function overloaded(detail = 'too many bytes are buffered; raise overload.maxBufferedBytes'): Refusal {
  const headers = { 'retry-after': '1' };
  return new Refusal('OVERLOADED', 'The gateway is overloaded. Try again shortly.', { headers, detail });
}
