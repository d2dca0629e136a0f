import { messageOf } from '../util/logger.js';

const FIRST_RECHECK_MS = 250;
/** With active checks off, a replica that is down is still checked, or it would never be picked again. */
const FALLBACK_INTERVAL_MS = 10_000;
const LONGEST_RECHECK_MS = 2_000;

/** Decides whether a replica takes connections and wants work, from periodic checks. It starts as up. */
export class Health {
  problem: string | undefined;
  readonly #check: () => Promise<void>;
  readonly #interval: number;
  readonly #onChange: (problem: string | undefined) => void;
  #failedChecks = 0;
  #running = false;
  #checking = false;
  #checkedAt = Number.NEGATIVE_INFINITY;
  #timer: NodeJS.Timeout | undefined;

  constructor(check: () => Promise<void>, interval: number, onChange: (problem: string | undefined) => void) {
    this.#check = check;
    this.#interval = interval;
    this.#onChange = onChange;
  }

  /** A replica that was down stays so until a check passes. */
  inherit(previous: Health): void {
    this.problem = previous.problem;
    this.#failedChecks = previous.#failedChecks;
  }

  start(): void {
    this.#running = true;
    if (this.#interval > 0 || this.problem !== undefined) this.#checkIn(0);
  }

  stop(): void {
    this.#running = false;
    clearTimeout(this.#timer);
  }

  answered(): void {
    if (this.problem === undefined) return;
    // A draining replica still answers for its tasks, so after a failed check only a passing check brings it up.
    if (this.#failedChecks === 0) this.#set(undefined);
    else this.#checkIn(Math.max(this.#checkedAt + FIRST_RECHECK_MS - performance.now(), 0));
  }

  unreachable(problem: string): void {
    if (this.problem !== undefined) return;
    this.#set(problem);
    this.#checkIn(FIRST_RECHECK_MS);
  }

  #checkIn(delay: number): void {
    if (!this.#running || this.#checking) return;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => void this.#runCheck(), delay).unref();
  }

  async #runCheck(): Promise<void> {
    this.#checking = true;
    const problem = await this.#check().then(() => undefined, messageOf);
    this.#checking = false;
    this.#checkedAt = performance.now();
    if (!this.#running) return;
    this.#failedChecks = problem === undefined ? 0 : this.#failedChecks + 1;
    this.#set(problem);
    const interval = this.#interval || FALLBACK_INTERVAL_MS;
    if (problem !== undefined) {
      this.#checkIn(Math.min(FIRST_RECHECK_MS * 2 ** (this.#failedChecks - 1), LONGEST_RECHECK_MS, interval));
    } else if (this.#interval > 0) {
      // Jitter keeps a large fleet's checks from all falling in one turn of the event loop.
      this.#checkIn(interval * (0.8 + Math.random() * 0.2));
    }
  }

  #set(problem: string | undefined): void {
    const changed = (problem === undefined) !== (this.problem === undefined);
    this.problem = problem;
    if (changed) this.#onChange(problem);
  }
}
