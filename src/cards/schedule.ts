import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';

const FIRST_RETRY_MS = 500;
const LONGEST_RETRY_MS = 30_000;
const ON_DEMAND_GAP_MS = 250;

/** Shared by all agents, so that starting a large fleet does not open every connection at once. */
const inBackground = pLimit(128);

/** Repeats a job, one run at a time: at an interval, with backoff after a failure, and on demand with a minimum gap. */
export class Schedule {
  readonly #job: () => Promise<boolean>;
  readonly #intervalMs: number;
  #running: Promise<void> | undefined;
  #timer: NodeJS.Timeout | undefined;
  #endedAt = Number.NEGATIVE_INFINITY;
  #failures = 0;
  #stopped = false;

  /** The job never rejects; it resolves false to be retried. */
  constructor(job: () => Promise<boolean>, intervalMs: number) {
    this.#job = job;
    this.#intervalMs = intervalMs;
  }

  get stopped(): boolean {
    return this.#stopped;
  }

  /** Queues a run behind those of other agents. */
  enqueue(): Promise<void> {
    return inBackground(() => this.runNow());
  }

  runNow(): Promise<void> {
    this.#running ??= this.#run().finally(() => {
      this.#running = undefined;
    });
    return this.#running;
  }

  /** Whether the last run went well, and no other is under way. */
  get isAtRest(): boolean {
    return !this.#running && this.#failures === 0;
  }

  /** In place of a first run, goes on from one that ended this long ago. */
  resume(ageMs: number): void {
    if (!this.#running) this.#runIn(Math.min(this.#intervalMs, this.#intervalMs - ageMs));
  }

  stop(): void {
    this.#stopped = true;
    clearTimeout(this.#timer);
  }

  async #run(): Promise<void> {
    clearTimeout(this.#timer);
    const wait = this.#endedAt + ON_DEMAND_GAP_MS - performance.now();
    if (wait > 0) await sleep(wait);
    if (this.#stopped) return;
    this.#failures = (await this.#job()) ? 0 : this.#failures + 1;
    this.#endedAt = performance.now();

    const retry = Math.min(FIRST_RETRY_MS * 2 ** (this.#failures - 1), LONGEST_RETRY_MS);
    this.#runIn(this.#failures > 0 ? Math.min(retry, this.#intervalMs) : this.#intervalMs);
  }

  #runIn(delay: number): void {
    clearTimeout(this.#timer);
    if (this.#stopped) return;
    // Jitter keeps a fleet that started together from refreshing together.
    const jittered = Math.max(0, delay) * (0.75 + Math.random() / 4);
    this.#timer = setTimeout(() => this.enqueue(), jittered).unref();
  }
}
