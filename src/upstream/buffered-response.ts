import type { HeaderMap } from '../model/http.js';
import { ByteList } from '../util/byte-list.js';
import type { TransportResponse } from './transport.js';

/** The agent is held back once this much of its reply waits unread. */
const HIGH_WATER_MARK = 16 * 1024;

/** Holds a reply between its connection and its reader. What came before a failure can still be read. */
export abstract class BufferedResponse implements TransportResponse {
  /** 0 until the head has come. */
  status = 0;
  headers: HeaderMap = {};
  readonly head: Promise<TransportResponse>;
  readonly #signal: AbortSignal;
  readonly #unread = new ByteList();
  #end: { readonly error?: Error } | undefined;
  /** Resumes whoever waits for the head or for more of the body. */
  #wake: (() => void) | undefined;

  constructor(signal: AbortSignal) {
    this.#signal = signal;
    this.head = this.#changed().then(() => (this.status === 0 ? Promise.reject(this.#end?.error) : this));
    signal.addEventListener('abort', this.#onAbort);
  }

  get end(): { readonly error?: Error } | undefined {
    return this.#end;
  }

  [Symbol.asyncIterator](): AsyncIterator<Buffer> {
    return this;
  }

  async next(): Promise<IteratorResult<Buffer>> {
    if (this.#unread.size === 0 && !this.#end) {
      const changed = this.#changed();
      this.resume();
      await changed;
    }
    if (this.#unread.size > 0) return { value: this.#unread.take() };
    if (this.#end?.error) throw this.#end.error;
    return { done: true, value: undefined };
  }

  close(): void {
    if (!this.#end) this.fail(new Error('the reply is no longer wanted'));
  }

  /** Ends the reply with an error, and stops its request. */
  abstract fail(error: Error): void;

  /** The reader waits for more. */
  protected abstract resume(): void;

  /** False when the connection should be paused. */
  protected push(chunk: Buffer): boolean {
    this.#unread.add(chunk);
    if (!this.#wake) return this.#unread.size < HIGH_WATER_MARK;
    this.notify();
    return true;
  }

  protected finish(error?: Error): void {
    this.#end = { error };
    this.#signal.removeEventListener('abort', this.#onAbort);
    this.notify();
  }

  protected notify(): void {
    this.#wake?.();
    this.#wake = undefined;
  }

  readonly #onAbort = () => this.fail(this.#signal.reason);

  #changed(): Promise<void> {
    return new Promise((resolve) => {
      this.#wake = resolve;
    });
  }
}
