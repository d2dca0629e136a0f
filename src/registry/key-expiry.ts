/** A timer does not follow the wall clock, so a far expiry is approached in steps. */
const MAX_WAIT_MS = 60_000;

/** Says when an API key has expired, which ends its calls and webhooks as its removal would. */
export class KeyExpiry {
  readonly #next: () => number;
  readonly #onExpiry: () => void;
  #timer: NodeJS.Timeout | undefined;

  /** `next` gives the earliest expiry that is still ahead, or Infinity. */
  constructor(next: () => number, onExpiry: () => void) {
    this.#next = next;
    this.#onExpiry = onExpiry;
  }

  /** To be called whenever the keys have changed. */
  watch(): void {
    this.stop();
    const at = this.#next();
    if (at !== Infinity) this.#waitUntil(at);
  }

  stop(): void {
    clearTimeout(this.#timer);
  }

  #waitUntil(at: number): void {
    const left = at - Date.now();
    if (left > 0) {
      this.#timer = setTimeout(() => this.#waitUntil(at), Math.min(left, MAX_WAIT_MS)).unref();
      return;
    }
    this.watch();
    this.#onExpiry();
  }
}
