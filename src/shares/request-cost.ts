const USUAL_MS = 0.25;
const MOST_MS = 2;
/** With fewer requests in a sample, the time that nobody was charged is mostly not theirs. */
const MIN_REQUESTS = 50;

/**
 * What a request costs in the steps that are too small to time. It is measured, because a flood that is charged a fixed
 * figure never looks heavy on a slow or busy machine.
 */
export class RequestCost {
  #ms = USUAL_MS;
  #requests = 0;
  #timedMs = 0;
  #activeMs = performance.eventLoopUtilization().active;

  get ms(): number {
    return this.#ms;
  }

  /** Counts one request, and returns what to charge for it. */
  next(): number {
    this.#requests++;
    return this.#ms;
  }

  /** Time that was charged in another way. */
  timed(ms: number): void {
    this.#timedMs += ms;
  }

  /** `activeMs` is how long the event loop has been busy since the process began. */
  sample(activeMs = performance.eventLoopUtilization().active): void {
    const untimedMs = activeMs - this.#activeMs - this.#timedMs;
    const measured = this.#requests < MIN_REQUESTS ? USUAL_MS : untimedMs / this.#requests;
    this.#ms = Math.min(Math.max(measured, USUAL_MS), MOST_MS);
    this.#activeMs = activeMs;
    this.#requests = this.#timedMs = 0;
  }
}
