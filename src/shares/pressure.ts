import { constants, PerformanceObserver } from 'node:perf_hooks';
import { getHeapSpaceStatistics, getHeapStatistics } from 'node:v8';

const SAMPLE_INTERVAL_MS = 100;
/** From 80%, V8 gives up once it spends most of its time collecting. */
const MAX_HEAP_SHARE = 0.75;

/** Measures how far the event loop is behind, and whether the heap is full. */
export class Pressure {
  backlogMs = 0;
  /** The calls in flight when the heap was found full. Infinite while it is not. */
  callsAtFullHeap = Number.POSITIVE_INFINITY;
  readonly #calls: () => number;
  readonly #maxHeapBytes = oldSpaceLimit() * MAX_HEAP_SHARE;
  readonly #sampler = setInterval(() => this.#sampleDelay(), SAMPLE_INTERVAL_MS).unref();
  readonly #collections = new PerformanceObserver((entries) => {
    const kinds = entries.getEntries().map((entry) => Object(entry).detail?.kind);
    if (kinds.includes(constants.NODE_PERFORMANCE_GC_MAJOR)) this.#sampleHeap();
  });
  #sampledAt = performance.now();
  #lastDelayMs = 0;

  constructor(calls: () => number) {
    this.#calls = calls;
    this.#collections.observe({ type: 'gc' });
  }

  stop(): void {
    clearInterval(this.#sampler);
    this.#collections.disconnect();
  }

  #sampleDelay(): void {
    const now = performance.now();
    const delayMs = now - this.#sampledAt - SAMPLE_INTERVAL_MS;
    // One long pause, such as a reload, is over by the time it is measured. Two in a row are a backlog.
    this.backlogMs = Math.min(delayMs, this.#lastDelayMs);
    this.#lastDelayMs = delayMs;
    this.#sampledAt = now;
  }

  /**
   * Only just after a full collection is the heap free of garbage. The next may be far off while calls are shed, so
   * calls that end make room, and not a later reading.
   */
  #sampleHeap(): void {
    const old = getHeapSpaceStatistics().filter((space) => !space.space_name.startsWith('new_'));
    const isFull = old.reduce((sum, space) => sum + space.space_used_size, 0) > this.#maxHeapBytes;
    const calls = Math.min(this.callsAtFullHeap, Math.max(this.#calls(), 2));
    this.callsAtFullHeap = isFull ? calls : Number.POSITIVE_INFINITY;
  }
}

/** V8's own figure adds the young generation, which can be most of a heap that the flag has made small. */
function oldSpaceLimit(): number {
  const flags = [process.env.NODE_OPTIONS, ...process.execArgv].join(' ');
  const mebibytes = [...flags.matchAll(/--max[-_]old[-_]space[-_]size=(\d+)/g)].at(-1)?.[1];
  return Number(mebibytes) * 2 ** 20 || getHeapStatistics().heap_size_limit;
}
