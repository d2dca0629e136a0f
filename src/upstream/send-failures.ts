const FAILURES_IN_A_ROW = 5;
/** A caller is steered to another replica after this many, so no more come. */
const FAILURES_BESIDE_PEER = 3;
/** While anyone's sends succeed, the failures may lie in one caller's input. */
const SUCCESS_COUNTS_MS = 30_000;
/** Shorter than the alert's wait, so that one burst at an idle agent wakes nobody. */
const FAILURE_COUNTS_MS = 60_000;

/**
 * Finds a replica that passes probes and fails every send, as one does whose model provider is down. One caller could
 * stage that at an idle agent, so it is reported, and moves no call.
 */
export class SendFailures {
  #inARow = 0;
  #enough = FAILURES_IN_A_ROW;
  #cause = '';
  #failedAt = Number.NEGATIVE_INFINITY;
  #succeededAt = Number.NEGATIVE_INFINITY;

  succeeded(): void {
    this.#inARow = 0;
    this.#enough = FAILURES_IN_A_ROW;
    this.#succeededAt = performance.now();
  }

  failed(cause: string): void {
    this.#inARow++;
    this.#cause = cause;
    this.#failedAt = performance.now();
  }

  /** A caller whose sends failed here has had one served by another replica, so the fault is not in its input. */
  succeededElsewhere(): void {
    if (this.#inARow < FAILURES_BESIDE_PEER) return;
    this.#enough = FAILURES_BESIDE_PEER;
    this.#failedAt = performance.now();
  }

  get problem(): string | undefined {
    if (this.#inARow < this.#enough || this.#failedAt - this.#succeededAt < SUCCESS_COUNTS_MS) return undefined;
    if (performance.now() - this.#failedAt >= FAILURE_COUNTS_MS) return undefined;
    return `calls fail: ${this.#inARow} sends in a row, the last with ${this.#cause}`;
  }
}
