import type { Dispatcher } from 'undici';
import type { HeaderMap } from '../model/http.js';
import { BufferedResponse } from './buffered-response.js';
import { agentFailure } from './failures.js';
import type { Transport, UpstreamRequest } from './transport.js';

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
class Http1Response extends BufferedResponse implements Dispatcher.DispatchHandler {
  readonly #onSent: () => void;
  #controller: Dispatcher.DispatchController | undefined;

  constructor(signal: AbortSignal, onSent: () => void) {
    super(signal);
    this.#onSent = onSent;
  }

  fail(error: Error): void {
    this.finish(error);
    this.#controller?.abort(error);
  }

  protected resume(): void {
    this.#controller?.resume();
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    this.#controller = controller;
    if (this.end?.error) controller.abort(this.end.error);
    else this.#onSent();
  }

  onResponseStart(_controller: Dispatcher.DispatchController, status: number, headers: HeaderMap): void {
    if (status < 200) return;
    this.status = status;
    this.headers = headers;
    this.notify();
  }

  onResponseData(controller: Dispatcher.DispatchController, chunk: Buffer): void {
    if (chunk.length > 0 && !this.push(chunk)) controller.pause();
  }

  onResponseEnd(): void {
    this.finish();
  }

  onResponseError(_controller: Dispatcher.DispatchController, error: Error): void {
    if (!this.end) this.finish(agentFailure(error, this.#controller !== undefined));
  }
}
