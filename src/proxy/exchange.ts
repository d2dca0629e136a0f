import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Call } from '../model/call.js';
import type { Arrival } from '../model/call-report.js';
import type { PlainReply } from '../model/plain-reply.js';
import type { Refusal, ReplyHeaders } from '../model/refusal.js';
import type { CallObserver } from '../telemetry/telemetry.js';
import type { Client } from './arrival.js';
import { type Capacity, SMALL_BODY_BYTES } from './capacity.js';
import { corsHeaders } from './cors.js';
import { Findings } from './findings.js';
import type { Services, Snapshot } from './snapshot.js';

/** How long a whole reply may sit unread while it counts against the buffer budget. */
const STALLED_READER_MS = 60_000;
const CLIENT_CLOSED_STATUS = 499;

export class CallerLeft extends Error {}

export type Interruption = Refusal | CallerLeft;

export interface ExchangeContext {
  readonly snapshot: Snapshot;
  readonly services: Services;
  readonly capacity: Capacity;
  readonly client: Client;
  readonly arrival: Arrival;
  /** Without the question mark. */
  readonly query: string;
}

/** One request and its response: the caller's side of a call. */
export class Exchange {
  readonly findings = new Findings();
  readonly observer: CallObserver;
  /** What the gateway adds to any answer. */
  readonly ownHeaders: ReplyHeaders;
  /** The request body, until it has been sent on. */
  body: Buffer | undefined;
  interruption: Interruption | undefined;
  /** Set by whichever phase is waiting on a socket. */
  onInterruption: ((interruption: Interruption) => void) | undefined;
  private heldBytes = 0;
  private closed = false;

  constructor(
    readonly request: IncomingMessage,
    readonly response: ServerResponse,
    readonly context: ExchangeContext,
    /** A guess from the route, until the request is decoded. */
    public call: Call,
  ) {
    this.observer = context.services.telemetry.observeCall(context.arrival, request.headers);
    this.ownHeaders = corsHeaders(request, context.snapshot.settings.cors.origins);
    this.ownHeaders['x-request-id'] = context.arrival.requestId;
    const onClose = () => this.onClose();
    response.on('close', onClose);
    // A pipelined response that is still queued is not told when its connection closes.
    if (!response.socket) {
      request.socket.setMaxListeners(0).once('close', onClose);
      response.once('close', () => request.socket.off('close', onClose));
      // The reply before it may leave its deadline for a stalled reader on the socket.
      response.once('socket', () => request.socket.setTimeout(0));
    }
  }

  interrupt(interruption: Interruption): void {
    if (this.interruption) return;
    this.interruption = interruption;
    this.onInterruption?.(interruption);
  }

  throwIfInterrupted(): void {
    if (this.interruption) throw this.interruption;
  }

  /** States how many bytes this call now buffers, and says whether the gateway has room for them. */
  holding(bytes: number): boolean {
    if (this.closed) return true;
    const fits = this.context.capacity.resize(this.heldBytes, bytes);
    this.heldBytes = bytes;
    return fits;
  }

  /** Takes over `headers`. */
  writeHead(status: number, headers: ReplyHeaders): void {
    const { vary } = headers;
    Object.assign(headers, this.ownHeaders);
    if (vary && this.ownHeaders.vary) headers.vary = `${vary}, ${this.ownHeaders.vary}`;
    this.response.writeHead(status, headers);
  }

  send({ status, headers, body = '' }: PlainReply): void {
    this.sendBytes(status, { ...headers }, typeof body === 'string' ? Buffer.from(body) : body);
  }

  /** Takes over `headers`. */
  sendBytes(status: number, headers: ReplyHeaders, body: Buffer): void {
    if (status !== 204 && status !== 304) headers['content-length'] = String(body.length);
    this.writeHead(status, headers);
    if (body.length <= SMALL_BODY_BYTES) {
      // Latin-1 keeps every byte, and Node joins a string to the head in one plain write.
      this.response.end(body.toString('latin1'), 'latin1');
      return;
    }
    this.holding(body.length);
    this.response.setTimeout(STALLED_READER_MS).end(body);
  }

  /** Reports the call. */
  finish(): void {
    const { arrival, services } = this.context;
    const status = this.response.headersSent ? this.response.statusCode : CLIENT_CLOSED_STATUS;
    const report = this.findings.report(arrival, this.call, status);
    report.trace = this.observer.finish(report);
    services.history.call(report);
  }

  private onClose(): void {
    this.holding(0);
    this.closed = true;
    if (!this.response.writableEnded) this.interrupt(new CallerLeft());
  }
}
