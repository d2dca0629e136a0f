import type { IncomingMessage } from 'node:http';
import type { Readable } from 'node:stream';
import { Refusal } from '../../model/refusal.js';
import { type BufferLease, SMALL_BODY_BYTES } from '../../shares/buffers.js';
import type { Share } from '../../shares/shares.js';
import { overloaded } from '../../shares/shortages.js';
import { ByteList } from '../../util/byte-list.js';
import { endOfTurn } from '../../util/end-of-turn.js';

const EMPTY = Buffer.alloc(0);
/** The slowest upload that is waited for, beyond `requestTimeout`. */
const MIN_BYTES_PER_MS = (32 * 1024) / 1000;
/** A body sent a byte at a time would otherwise keep the event loop from other calls. */
const CHUNKS_PER_TURN = 1024;
const BODY_START_TIMEOUT_MS = 1000;
/** How long the rest of a refused body is discarded. Closing at once could reset the answer before it is read. */
const LINGER_MS = 5000;

type CheckStart = (start: Buffer) => Promise<void>;

/** An HTTP/1 request, or the message of a gRPC one. */
type Source = Readable & Pick<IncomingMessage, 'headers' | 'complete'>;

/** Receives one request's body within its limits of size and time. */
export class RequestBody {
  readonly #request: Source;
  readonly #aborter: AbortController;
  readonly #timeoutMs: number;
  #share: Share | undefined;
  #lease: BufferLease | undefined;
  /** The whole body, or its start if it was refused. */
  #received: Buffer | undefined;

  constructor(request: Source, aborter: AbortController, timeoutMs: number) {
    this.#request = request;
    this.#aborter = aborter;
    this.#timeoutMs = timeoutMs;
  }

  chargeTo(share: Share): void {
    this.#share = share;
  }

  async read(maxBytes: number, checkStart?: CheckStart): Promise<Buffer> {
    const request = this.#request;
    const declared = Number(request.headers['content-length'] ?? 0);
    const lease = this.#share?.lease({ upload: declared, evict: () => this.#aborter.abort(overloaded()) });
    this.#lease = lease;
    const check = (size: number) => {
      if (size > maxBytes) return tooLarge(maxBytes);
      return lease?.resize(size) === false ? overloaded() : undefined;
    };
    if (declared > maxBytes) throw tooLarge(maxBytes);
    if (!request.complete || this.#aborter.signal.aborted) {
      const body = await this.#receive(this.#timeoutMs, check, checkStart);
      if (lease) lease.isWhole = true;
      return body;
    }
    // Most bodies come with their head, and need no listeners or deadline.
    const body: Buffer = request.read() ?? EMPTY;
    this.#received = body;
    const refusal = check(body.length);
    if (refusal) throw refusal;
    if (lease) lease.isWhole = true;
    return body;
  }

  async readStart(): Promise<Buffer> {
    const enough = (size: number) => (size >= SMALL_BODY_BYTES ? tooLarge(SMALL_BODY_BYTES) : undefined);
    if (!this.#received) await this.#receive(BODY_START_TIMEOUT_MS, enough).catch(() => {});
    return this.#received?.subarray(0, SMALL_BODY_BYTES) ?? EMPTY;
  }

  release(): void {
    this.#received = EMPTY;
    this.#lease?.hold(0);
  }

  /** For a request that is answered before all of its body has come. */
  discardRest(): void {
    const request = this.#request;
    if (request.complete) {
      if (request.isPaused()) request.resume();
      return;
    }
    // That destroys the socket too.
    const timer = setTimeout(() => request.destroy(), LINGER_MS).unref();
    request.once('end', () => clearTimeout(timer));
    request.on('data', (chunk: Buffer) => {
      const turn = this.#turnAfter(chunk);
      if (!turn) return;
      request.pause();
      void turn.then(() => request.resume());
    });
    request.resume();
  }

  #turnAfter(chunk: Buffer): Promise<void> | undefined {
    this.#share?.moved(chunk.length);
    return this.#share?.turn();
  }

  #receive(timeoutMs: number, check: (size: number) => Refusal | undefined, checkStart?: CheckStart): Promise<Buffer> {
    const request = this.#request;
    const { signal } = this.#aborter;
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const chunks = new ByteList();
      let count = 0;
      let isSettled = false;
      /** Time that the gateway kept the caller waiting is not the caller's, so it moves both of these on. */
      let began = performance.now();
      let heardAt = began;
      let wait: Promise<void> | undefined;

      const onData = (chunk: Buffer) => {
        heardAt = performance.now();
        chunks.add(chunk);
        const refusal = check(chunks.size);
        if (refusal) return settle(refusal);
        wait = this.#turnAfter(chunk) ?? (++count % CHUNKS_PER_TURN === 0 ? endOfTurn() : undefined);
        if (checkStart && chunks.size > SMALL_BODY_BYTES && chunks.size - chunk.length <= SMALL_BODY_BYTES) {
          const start = chunks.take();
          chunks.add(start);
          wait = checkStart(start.subarray(0, SMALL_BODY_BYTES));
        }
        if (!wait) return;
        request.pause();
        wait.then(onWaited, settle);
      };
      const onWaited = () => {
        wait = undefined;
        began += performance.now() - heardAt;
        heardAt = performance.now();
        if (!isSettled) request.resume();
      };
      const leftMs = () => {
        if (wait) return timeoutMs;
        return Math.min(began + chunks.size / MIN_BYTES_PER_MS, heardAt) + timeoutMs - performance.now();
      };
      const onTimer = () => {
        const seen = chunks.size;
        const ms = leftMs();
        // One more turn lets bytes that arrived while the event loop was busy be read first.
        timer = setTimeout(() => (ms > 0 || chunks.size > seen ? onTimer() : settle(tooSlow())), Math.max(ms, 1));
      };
      const onAbort = () => settle(signal.reason);
      const settle = (error?: Error) => {
        if (isSettled) return;
        isSettled = true;
        clearTimeout(timer);
        request.off('data', onData).off('end', settle);
        signal.removeEventListener('abort', onAbort);
        this.#received = chunks.take(error ? SMALL_BODY_BYTES : undefined);
        if (!error) return resolve(this.#received);
        request.pause();
        this.#lease?.hold(0);
        reject(error);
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

export function tooSlow(): Refusal {
  return new Refusal('REQUEST_TIMEOUT', 'The request body arrived too slowly. Send it without pausing.', {
    headers: { connection: 'close' },
    detail: 'raise requestTimeout for callers on slow links',
  });
}
