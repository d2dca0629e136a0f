import type { Dispatcher } from 'undici';
import type { HeaderMap } from '../model/http.js';
import { ByteList } from '../util/byte-list.js';
import { agentFailure } from './failures.js';
import type { Transport, TransportResponse, UpstreamRequest } from './transport.js';

/** The agent is held back once this much of its reply waits unread. */
const HIGH_WATER_MARK = 16 * 1024;
const LARGE_BODY_BYTES = 64 * 1024;

export function http1Transport(dispatcher: Dispatcher): Transport {
  return {
    send(request, signal, onSent) {
      const response = new Http1Response(signal, onSent);
      dispatcher.dispatch(optionsOf(request), response);
      return response.head;
    },
  };
}

function optionsOf(request: UpstreamRequest): Dispatcher.DispatchOptions {
  const { method, path, headers, body, timeoutMs, ownConnection: reset } = request;
  const options = {
    method,
    path,
    headers,
    body,
    headersTimeout: timeoutMs,
    bodyTimeout: timeoutMs,
    idempotent: false,
    reset,
  };
  if (!body || body.length <= LARGE_BODY_BYTES) return options;
  // undici keeps a request until its reply ends, which for a stream can be hours. This body empties as it is sent.
  const chunks = [body];
  const once = { [Symbol.iterator]: () => chunks.splice(0).values() } as unknown as Buffer;
  return { ...options, headers: { ...headers, 'content-length': String(body.length) }, body: once };
}

/** undici's own body stream discards what is unread when the connection breaks, which may be a task's last event. */
class Http1Response implements Dispatcher.DispatchHandler, TransportResponse {
  status = 0;
  headers: HeaderMap = {};
  readonly head: Promise<TransportResponse>;
  readonly #signal: AbortSignal;
  readonly #onSent: () => void;
  readonly #unread = new ByteList();
  #controller: Dispatcher.DispatchController | undefined;
  #end: { readonly error?: Error } | undefined;
  /** Resumes whoever waits for the head or for more of the body. */
  #wake: (() => void) | undefined;

  constructor(signal: AbortSignal, onSent: () => void) {
    this.#signal = signal;
    this.#onSent = onSent;
    this.head = this.#changed().then(() => (this.status === 0 ? Promise.reject(this.#end?.error) : this));
    signal.addEventListener('abort', this.#onAbort);
  }

  [Symbol.asyncIterator](): AsyncIterator<Buffer> {
    return this;
  }

  async next(): Promise<IteratorResult<Buffer>> {
    if (this.#unread.size === 0 && !this.#end) {
      const changed = this.#changed();
      this.#controller?.resume();
      await changed;
    }
    if (this.#unread.size > 0) return { value: this.#unread.take() };
    if (this.#end?.error) throw this.#end.error;
    return { done: true, value: undefined };
  }

  close(): void {
    if (!this.#end) this.#abort(new Error('the reply is no longer wanted'));
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    this.#controller = controller;
    if (this.#end?.error) controller.abort(this.#end.error);
    else this.#onSent();
  }

  onResponseStart(_controller: Dispatcher.DispatchController, status: number, headers: HeaderMap): void {
    if (status < 200) return;
    this.status = status;
    this.headers = headers;
    this.#notify();
  }

  onResponseData(controller: Dispatcher.DispatchController, chunk: Buffer): void {
    if (chunk.length === 0) return;
    this.#unread.add(chunk);
    if (this.#wake) this.#notify();
    else if (this.#unread.size >= HIGH_WATER_MARK) controller.pause();
  }

  onResponseEnd(): void {
    this.#finish();
  }

  onResponseError(_controller: Dispatcher.DispatchController, error: Error): void {
    if (!this.#end) this.#finish(agentFailure(error, this.#controller !== undefined));
  }

  readonly #onAbort = () => this.#abort(this.#signal.reason);

  #abort(error: Error): void {
    this.#finish(error);
    this.#controller?.abort(error);
  }

  #finish(error?: Error): void {
    this.#end = { error };
    this.#signal.removeEventListener('abort', this.#onAbort);
    this.#notify();
  }

  #changed(): Promise<void> {
    return new Promise((resolve) => {
      this.#wake = resolve;
    });
  }

  #notify(): void {
    this.#wake?.();
    this.#wake = undefined;
  }
}
