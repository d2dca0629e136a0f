import { once } from 'node:events';
import { constants, type ServerHttp2Stream } from 'node:http2';
import type { Readable } from 'node:stream';
import { withTenant } from '../../a2a/grpc/tenant.js';
import type { PlainReply, ReplyHeaders } from '../../model/http.js';
import type { Refusal } from '../../model/refusal.js';
import { ClientDisconnected, type Downstream } from '../../pipeline/downstream.js';
import { type BufferLease, SMALL_BODY_BYTES } from '../../shares/buffers.js';
import type { Connection } from '../../shares/connections.js';
import type { Share } from '../../shares/shares.js';
import {
  FrameCursor,
  metadataOf,
  PREFIX_BYTES,
  readTrailerFrame,
  TRAILERS,
  type Trailers,
} from '../../util/grpc-frames.js';
import { RequestBody } from '../http1/request-body.js';
import { leaseUnsent, STALLED_READER_MS } from '../unsent-bytes.js';
import { declaredSize, ENCODINGS, messageStream, type Opening } from './request-message.js';

/** How long the rest of a refused request is discarded. A reset at once could overtake the answer. */
const LINGER_MS = 1000;
const STATUS_TRAILERS = ['grpc-status', 'grpc-message', 'grpc-status-details-bin'];
const NO_BYTES = Buffer.alloc(0);

export const GRPC_HEAD = {
  ':status': 200,
  'content-type': 'application/grpc',
  'grpc-accept-encoding': ENCODINGS.join(),
};

/** What the listener has learned of a request's message. */
export interface RequestStart {
  readonly opening: Opening;
  /** The value of `grpc-encoding`. */
  readonly encoding: unknown;
  /** The agent's own tenant, which takes the place of the one that named the agent. */
  readonly tenant: string;
}

/** One gRPC call on an HTTP/2 connection. It is given frames, and sends the one of trailers as HTTP/2's own. */
export class GrpcDownstream implements Downstream {
  readonly signal: AbortSignal;
  /** The HTTP status that stands for the reply's. On the wire it is always 200. */
  status: number | undefined;
  /** Counted as that of whoever last called on it. */
  connection: Connection | undefined;
  outlivesCaller: (() => boolean) | undefined;
  readonly #stream: ServerHttp2Stream;
  readonly #aborter = new AbortController();
  readonly #cursor = new FrameCursor();
  readonly #ownHeaders: ReplyHeaders = {};
  readonly #timeoutMs: number;
  #start: RequestStart | undefined;
  #message: Readable | undefined;
  #body: RequestBody | undefined;
  #share: Share | undefined;
  /** The bytes of the reply that the caller has yet to take. */
  #unsent: BufferLease | undefined;
  #trailers: Trailers | undefined;

  /** `start` is unset for a call that was refused before it named an agent. */
  constructor(stream: ServerHttp2Stream, start: RequestStart | undefined, timeoutMs: number) {
    this.#timeoutMs = timeoutMs;
    this.signal = this.#aborter.signal;
    this.#stream = stream;
    this.#start = start;
    // A stream that its caller has reset does not close while it has unread bytes.
    stream.on('aborted', () => stream.destroy()).on('close', () => this.#onClose());
    stream.on('timeout', () => this.destroy());
    if (this.#isClosed) this.#onClose();
  }

  get isBehind(): boolean {
    return this.#isClosed || this.#stream.writableNeedDrain;
  }

  get hasWholeBody(): boolean {
    const opening = this.#start?.opening;
    return (
      !opening || (opening.bytes.length >= PREFIX_BYTES + declaredSize(opening) && this.#stream.state.remoteClose === 1)
    );
  }

  get #isClosed(): boolean {
    return this.#stream.closed || this.#stream.destroyed;
  }

  abort(refusal: Refusal): void {
    this.#aborter.abort(refusal);
  }

  /** The caller's deadline has passed. A call that outlives its caller goes on after `answer` has been sent. */
  expire(refusal: Refusal, answer: PlainReply): void {
    if (this.#goesOn()) {
      this.send(answer);
      this.status = undefined;
    } else this.abort(refusal);
  }

  chargeTo(share: Share): void {
    this.#share = share;
    if (this.connection) this.connection.user = share.user;
  }

  async readBody(maxBytes: number, checkStart?: (start: Buffer) => Promise<void>): Promise<Buffer> {
    this.signal.throwIfAborted();
    if (!this.#start) return NO_BYTES;
    const { opening, encoding, tenant } = this.#start;
    this.#message = messageStream(this.#stream, opening, encoding, (refusal) => this.abort(refusal));
    const headers = { 'content-length': String(declaredSize(opening)) };
    this.#body = new RequestBody(
      Object.assign(this.#message, { headers, complete: false }),
      this.#aborter,
      this.#timeoutMs,
    );
    if (this.#share) this.#body.chargeTo(this.#share);
    const body = await this.#body.read(maxBytes, checkStart);
    return opening.tenant ? withTenant(body, opening.tenant, tenant) : body;
  }

  /** A gRPC refusal repeats nothing of its request. */
  async readBodyStart(): Promise<Buffer> {
    return NO_BYTES;
  }

  releaseBody(): void {
    this.#start = undefined;
    this.#body?.release();
    this.#message?.destroy();
  }

  addHeaders(headers: ReplyHeaders): void {
    Object.assign(this.#ownHeaders, headers);
  }

  send({ status, headers, body = NO_BYTES }: PlainReply): void {
    if ((this.#isClosed || this.#trailers) && !this.signal.aborted) return;
    const bytes = Buffer.isBuffer(body) ? body : Buffer.from(body);
    if (bytes[0] !== TRAILERS) {
      this.start(status, headers);
      this.end(bytes);
      return;
    }
    // Only an error that comes with no headers before it may be retried by a client's policy.
    this.status = status;
    if (this.#trailers) return;
    this.#trailers = metadataOf(readTrailerFrame(bytes), STATUS_TRAILERS);
    if (!this.#isClosed) this.#stream.respond({ ...this.#headOf(headers), ...this.#trailers }, { endStream: true });
    this.#discardRest();
  }

  start(status: number, headers: ReplyHeaders): void {
    this.status = status;
    if (this.#isClosed || this.#trailers) {
      this.#aborter.abort(new ClientDisconnected());
      return;
    }
    this.#stream.respond(this.#headOf(headers), { waitForTrailers: true });
    this.#stream.once('wantTrailers', () => {
      if (this.#trailers && !this.#isClosed) this.#stream.sendTrailers(this.#trailers);
    });
  }

  write(bytes: Buffer): void {
    if (this.#trailers || this.#isClosed) return;
    const end = this.#cursor.passMessages(bytes);
    if (end > 0) this.#stream.write(bytes.subarray(0, end));
    if (end < bytes.length) this.#finish(readTrailerFrame(bytes.subarray(end)));
  }

  async drained(timeoutMs: number): Promise<void> {
    const { signal } = this;
    if (this.#trailers) return;
    this.#stream.setTimeout(timeoutMs);
    this.#hold(this.#stream.writableLength);
    try {
      while (this.isBehind) await once(this.#stream, 'drain', { signal });
    } catch {
      throw signal.aborted ? signal.reason : new ClientDisconnected();
    }
    this.#stream.setTimeout(0);
    this.#hold(0);
  }

  end(last?: Buffer): void {
    // After part of a message, only an error can follow.
    if (last && !this.#cursor.isBetweenFrames) this.#finish(readTrailerFrame(last));
    else if (last) this.write(last);
    this.#finish({ 'grpc-status': '0' });
  }

  destroy(): void {
    this.#stream.destroy(new Error('the reply was broken off'));
  }

  #headOf(headers: ReplyHeaders) {
    return { ...GRPC_HEAD, ...metadataOf({ ...headers, ...this.#ownHeaders }, []) };
  }

  #finish(trailers: Trailers): void {
    if (this.#trailers) return;
    this.#trailers = metadataOf(trailers, STATUS_TRAILERS);
    const stream = this.#stream;
    if (this.#isClosed) return;
    if (stream.writableLength > SMALL_BODY_BYTES) this.#hold(stream.writableLength);
    stream.setTimeout(STALLED_READER_MS);
    stream.end();
  }

  #discardRest(): void {
    const stream = this.#stream;
    if (stream.readableEnded || stream.destroyed) return;
    const timer = setTimeout(() => stream.close(constants.NGHTTP2_NO_ERROR), LINGER_MS).unref();
    stream.unpipe().once('close', () => clearTimeout(timer));
    stream.on('data', (chunk: Buffer) => this.#share?.moved(chunk.length)).resume();
  }

  #hold(bytes: number): void {
    if (this.#isClosed) return;
    this.#unsent ??= this.#share && leaseUnsent(this.#share, this, () => this.destroy());
    this.#unsent?.hold(bytes);
  }

  #onClose(): void {
    this.#unsent?.hold(0);
    if (this.#goesOn()) return;
    if (!this.#trailers) this.#aborter.abort(new ClientDisconnected());
    this.releaseBody();
  }

  #goesOn(): boolean {
    return this.status === undefined && !this.signal.aborted && this.outlivesCaller?.() === true;
  }
}
