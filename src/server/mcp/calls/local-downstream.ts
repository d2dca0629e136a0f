import { once } from 'node:events';
import { PassThrough } from 'node:stream';
import type { PlainReply, ReplyHeaders } from '../../../model/http.js';
import { Refusal } from '../../../model/refusal.js';
import { ClientDisconnected, type Downstream } from '../../../pipeline/downstream.js';
import type { BufferLease } from '../../../shares/buffers.js';
import type { Share } from '../../../shares/shares.js';
import { overloaded } from '../../../shares/shortages.js';

const EMPTY = Buffer.alloc(0);

/** The caller's side of a call that is made inside this process. */
export class LocalDownstream implements Downstream {
  /** The reply's body. `status` and `headers` are set before its first byte. */
  readonly reply = new PassThrough().on('error', () => {});
  readonly hasWholeBody = true;
  status: number | undefined;
  headers: ReplyHeaders = {};
  outlivesCaller: (() => boolean) | undefined;
  readonly #aborter = new AbortController();
  #body: Buffer;
  #lease: BufferLease | undefined;

  constructor(body: Buffer) {
    this.#body = body;
  }

  get signal(): AbortSignal {
    return this.#aborter.signal;
  }

  get isBehind(): boolean {
    return this.reply.writableNeedDrain;
  }

  /** Does what closing a connection would. */
  leave(): void {
    const isOver = this.reply.writableEnded;
    this.reply.destroy();
    if (!isOver && (this.status !== undefined || !this.outlivesCaller?.()))
      this.#aborter.abort(new ClientDisconnected());
  }

  abort(refusal: Refusal): void {
    this.#aborter.abort(refusal);
  }

  chargeTo(share: Share): void {
    this.#lease = share.lease({ evict: () => this.abort(overloaded()) });
  }

  async readBody(maxBytes: number): Promise<Buffer> {
    if (this.#body.length > maxBytes) {
      const message = `The message is larger than ${maxBytes} bytes, the agent's maxBodySize. Send large files by URL.`;
      throw new Refusal('BODY_TOO_LARGE', message);
    }
    if (this.#lease?.resize(this.#body.length) === false) throw overloaded();
    if (this.#lease) this.#lease.isWhole = true;
    return this.#body;
  }

  async readBodyStart(): Promise<Buffer> {
    return this.#body.subarray(0, 1024);
  }

  releaseBody(): void {
    this.#body = EMPTY;
    this.#lease?.hold(0);
  }

  addHeaders(): void {}

  send({ status, headers, body }: PlainReply): void {
    if (this.reply.destroyed) return;
    this.start(status, headers);
    this.reply.end(body);
  }

  start(status: number, headers: ReplyHeaders): void {
    if (this.reply.destroyed) this.#aborter.abort(new ClientDisconnected());
    this.status = status;
    this.headers = headers;
  }

  write(bytes: Buffer): void {
    this.reply.write(bytes);
  }

  /** The reader waits for no peer, so it needs no timeout. */
  async drained(): Promise<void> {
    if (!this.isBehind) return;
    await once(this.reply, 'drain', { signal: this.signal }).catch(() => this.signal.throwIfAborted());
  }

  end(last?: Buffer): void {
    this.reply.end(last);
  }

  destroy(): void {
    this.reply.destroy();
  }
}
