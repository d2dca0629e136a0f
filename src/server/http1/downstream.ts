import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { PlainReply, ReplyHeaders } from '../../model/http.js';
import type { Refusal } from '../../model/refusal.js';
import { ClientDisconnected, type Downstream } from '../../pipeline/downstream.js';
import { withOwnHeaders } from '../../pipeline/reply-headers.js';
import { type BufferLease, SMALL_BODY_BYTES } from '../../shares/buffers.js';
import type { Connection } from '../../shares/connections.js';
import type { Share } from '../../shares/shares.js';
import { leaseUnsent, STALLED_READER_MS } from '../unsent-bytes.js';
import { RequestBody } from './request-body.js';

/** How long a stream's closing error waits for a reader that has stalled. */
const LAST_BYTES_MS = 5000;

/** One request and its response on an HTTP/1 connection. */
export class Http1Downstream implements Downstream {
  readonly signal: AbortSignal;
  /** Called once the reply has been sent or the connection has closed, even if the reply was never its turn. */
  onClosed: (() => void) | undefined;
  outlivesCaller: (() => boolean) | undefined;
  /** Counted as that of whoever last called on it. */
  connection: Connection | undefined;
  readonly #response: ServerResponse;
  readonly #aborter = new AbortController();
  readonly #body: RequestBody;
  /** The bytes of the reply that the caller has yet to take. */
  #unsent: BufferLease | undefined;
  #share: Share | undefined;
  readonly #ownHeaders: ReplyHeaders = {};
  #isClosed = false;

  constructor(request: IncomingMessage, response: ServerResponse, requestTimeout: number) {
    this.signal = this.#aborter.signal;
    this.#response = response;
    this.#body = new RequestBody(request, this.#aborter, requestTimeout);
    const onClose = () => this.#onClose();
    response.on('close', onClose);
    if (response.socket) return;
    // A pipelined response that is still queued is not told when its connection closes.
    request.socket.setMaxListeners(0).once('close', onClose);
    response.once('close', () => request.socket.off('close', onClose));
    // The reply before it may leave its deadline for a stalled reader on the socket.
    response.once('socket', () => request.socket.setTimeout(0));
  }

  get status(): number | undefined {
    return this.#response.headersSent ? this.#response.statusCode : undefined;
  }

  get isBehind(): boolean {
    return this.#isClosed || this.#response.writableNeedDrain || this.#response.socket?.writableNeedDrain === true;
  }

  get hasWholeBody(): boolean {
    return this.#response.req.complete;
  }

  abort(refusal: Refusal): void {
    this.#aborter.abort(refusal);
  }

  chargeTo(share: Share): void {
    this.#share = share;
    this.#body.chargeTo(share);
    if (!this.connection) return;
    this.connection.user = share.user;
    this.connection.usedAt = performance.now();
  }

  readBody(maxBytes: number, checkStart?: (start: Buffer) => Promise<void>): Promise<Buffer> {
    return this.#body.read(maxBytes, checkStart);
  }

  readBodyStart(): Promise<Buffer> {
    return this.#body.readStart();
  }

  releaseBody(): void {
    this.#body.release();
  }

  addHeaders(headers: ReplyHeaders): void {
    Object.assign(this.#ownHeaders, headers);
  }

  /** The headers with the gateway's own added. */
  withOwnHeaders(headers: ReplyHeaders): ReplyHeaders {
    return withOwnHeaders(headers, this.#ownHeaders);
  }

  send({ status, headers, body = '' }: PlainReply): void {
    if (this.#isClosed && !this.signal.aborted) return;
    const bytes = typeof body === 'string' ? Buffer.from(body) : body;
    const all = this.withOwnHeaders(headers);
    if (status !== 204 && status !== 304) all['content-length'] = String(bytes.length);
    this.#response.writeHead(status, all);
    if (bytes.length > SMALL_BODY_BYTES) {
      this.#hold(bytes.length);
      this.#response.setTimeout(STALLED_READER_MS);
    }
    this.#response.end(bytes);
    this.#body.discardRest();
  }

  start(status: number, headers: ReplyHeaders): void {
    if (this.#isClosed) this.#aborter.abort(new ClientDisconnected());
    // Unlike flushHeaders, this shares a packet with an event that came with the agent's head.
    // The head goes out in this write's encoding, and only Latin-1 keeps its bytes.
    this.#response.writeHead(status, this.withOwnHeaders(headers)).write('', 'latin1');
  }

  write(bytes: Buffer): void {
    this.#response.write(bytes);
  }

  async drained(timeoutMs: number): Promise<void> {
    const { signal } = this;
    const response = this.#response.setTimeout(timeoutMs);
    this.#hold(response.writableLength);
    try {
      // Node also emits `drain` whenever a reply is queued behind this one, while the socket is still full.
      while (this.isBehind)
        await once(response.writableNeedDrain ? response : (response.socket ?? response), 'drain', { signal });
    } catch {
      throw signal.aborted ? signal.reason : new ClientDisconnected();
    }
    response.setTimeout(0);
    this.#hold(0);
  }

  end(last?: Buffer): void {
    if (last && this.isBehind) this.#response.setTimeout(LAST_BYTES_MS);
    this.#response.end(last);
  }

  destroy(): void {
    this.#response.destroy();
  }

  #hold(bytes: number): void {
    if (this.#isClosed) return;
    this.#unsent ??= this.#share && leaseUnsent(this.#share, this, () => this.#response.req.socket.destroy());
    this.#unsent?.hold(bytes);
  }

  #onClose(): void {
    this.#isClosed = true;
    this.#unsent?.hold(0);
    if (this.#response.headersSent || this.signal.aborted || !this.outlivesCaller?.()) {
      if (!this.#response.writableEnded) this.#aborter.abort(new ClientDisconnected());
      this.#body.release();
    }
    this.onClosed?.();
  }
}
