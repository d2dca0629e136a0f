import type { IncomingMessage } from 'node:http';
import { Refusal } from '../../model/refusal.js';
import { type BufferLease, overloaded, SMALL_BODY_BYTES } from '../../pipeline/overload.js';
import { ByteList } from '../../util/byte-list.js';

const EMPTY = Buffer.alloc(0);
/** The slowest upload that is waited for, beyond `requestTimeout`. */
const MIN_BYTES_PER_MS = (32 * 1024) / 1000;
/** A body sent a byte at a time would otherwise keep the event loop from other calls. */
const CHUNKS_PER_TURN = 1024;
const BODY_START_TIMEOUT_MS = 1000;
/** How long the rest of a refused body is discarded. Closing at once could reset the answer before it is read. */
const LINGER_MS = 5000;

/** Receives one request's body within its limits of size and time. */
export class RequestBody {
  readonly #request: IncomingMessage;
  readonly #signal: AbortSignal;
  readonly #lease: BufferLease;
  readonly #timeoutMs: number;
  /** The whole body, or its start if it was refused. */
  #received: Buffer | undefined;

  constructor(request: IncomingMessage, signal: AbortSignal, lease: BufferLease, timeoutMs: number) {
    this.#request = request;
    this.#signal = signal;
    this.#lease = lease;
    this.#timeoutMs = timeoutMs;
  }

  async read(maxBytes: number): Promise<Buffer> {
    const request = this.#request;
    const check = (size: number) => {
      if (size > maxBytes) return tooLarge(maxBytes);
      return this.#lease.resize(size) ? undefined : overloaded();
    };
    if (Number(request.headers['content-length']) > maxBytes) throw tooLarge(maxBytes);
    if (!request.complete || this.#signal.aborted) return this.#receive(this.#timeoutMs, check);
    // Most bodies come with their head, and need no listeners or deadline.
    const body: Buffer = request.read() ?? EMPTY;
    this.#received = body;
    const refusal = check(body.length);
    if (refusal) throw refusal;
    return body;
  }

  async readStart(): Promise<Buffer> {
    const enough = (size: number) => (size >= SMALL_BODY_BYTES ? tooLarge(SMALL_BODY_BYTES) : undefined);
    if (!this.#received) await this.#receive(BODY_START_TIMEOUT_MS, enough).catch(() => {});
    return this.#received?.subarray(0, SMALL_BODY_BYTES) ?? EMPTY;
  }

  release(): void {
    this.#received = EMPTY;
    this.#lease.resize(0);
  }

  /** For a request that is answered before all of its body has come. */
  discardRest(): void {
    const request = this.#request;
    if (request.complete) return;
    const { socket } = request;
    const timer = setTimeout(() => socket.destroy(), LINGER_MS).unref();
    request.once('end', () => clearTimeout(timer)).resume();
  }

  #receive(timeoutMs: number, check: (size: number) => Refusal | undefined): Promise<Buffer> {
    const request = this.#request;
    const signal = this.#signal;
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const began = performance.now();
      const chunks = new ByteList();
      let count = 0;

      const onData = (chunk: Buffer) => {
        chunks.add(chunk);
        const refusal = check(chunks.size);
        if (refusal) settle(refusal);
        else if (++count % CHUNKS_PER_TURN === 0) {
          request.pause();
          setImmediate(() => request.resume());
        }
      };
      const onTimer = () => {
        const seen = chunks.size;
        const earnedMs = began + timeoutMs + seen / MIN_BYTES_PER_MS - performance.now();
        // One more turn lets bytes that arrived while the event loop was busy be read first.
        timer = setTimeout(
          () => (earnedMs > 0 || chunks.size > seen ? onTimer() : settle(tooSlow())),
          Math.max(earnedMs, 1),
        );
      };
      const onAbort = () => settle(signal.reason);
      const settle = (error?: Error) => {
        clearTimeout(timer);
        request.off('data', onData).off('end', settle);
        signal.removeEventListener('abort', onAbort);
        this.#received = chunks.take(error ? SMALL_BODY_BYTES : undefined);
        if (error) reject(error);
        else resolve(this.#received);
      };

      let timer = setTimeout(onTimer, timeoutMs);
      signal.addEventListener('abort', onAbort);
      request.on('data', onData).on('end', settle);
    });
  }
}

function tooLarge(maxBytes: number): Refusal {
  const message = `The request is larger than ${maxBytes} bytes, the agent's maxBodySize. Send large files by URL.`;
  return new Refusal('BODY_TOO_LARGE', message);
}

function tooSlow(): Refusal {
  return new Refusal('REQUEST_TIMEOUT', 'The request body arrived too slowly. Send it without pausing.', {
    headers: { connection: 'close' },
    detail: 'raise requestTimeout for callers on slow links',
  });
}
