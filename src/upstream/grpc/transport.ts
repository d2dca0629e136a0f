import { type ClientHttp2Stream, constants, type OutgoingHttpHeaders } from 'node:http2';
import type { HeaderMap } from '../../model/http.js';
import { causeOf } from '../../model/refusal.js';
import { FrameCursor, frame, metadataOf, statusOf, trailerFrame } from '../../util/grpc-frames.js';
import { BufferedResponse } from '../buffered-response.js';
import type { Connector } from '../connections/connector.js';
import { agentFailure, deadlineExceeded, unusableReply } from '../failures.js';
import type { Transport, TransportResponse, UpstreamRequest } from '../transport.js';
import { SessionPool } from './session-pool.js';

/** Many agents send their headers and then at once an error, which an HTTP caller should get as a status. */
const FIRST_FRAME_MS = 250;
const NO_BYTES = Buffer.alloc(0);
const HEALTH_CHECK = '/grpc.health.v1.Health/Check';
const NOT_SERVING = frame(Buffer.from([0x08, 2]));

/**
 * gRPC calls to one origin. A request's body is its one message. A reply's body is frames, the last of them its
 * trailers, and an error that comes before any message has the HTTP status that stands for it.
 */
export class GrpcTransport implements Transport {
  readonly #pool: SessionPool;
  readonly #connector: Connector;
  readonly #onConnectionError: (error: unknown) => void;

  constructor(origin: string, connector: Connector, onConnectionError: (error: unknown) => void) {
    this.#pool = new SessionPool(origin, connector);
    this.#connector = connector;
    this.#onConnectionError = onConnectionError;
  }

  async send(request: UpstreamRequest, signal: AbortSignal, onSent: () => void): Promise<TransportResponse> {
    const { headersTimeout, bodyTimeout } = this.#connector.options;
    const timeouts = { head: request.timeoutMs ?? headersTimeout, idle: request.timeoutMs ?? bodyTimeout };
    const response = new GrpcResponse(
      signal,
      timeouts,
      /^(\d{1,8})m$/.exec(String(request.headers['grpc-timeout']))?.[1],
      request.secret,
    );
    const start = this.#pool.withSession((session, release) => {
      try {
        if (response.end) return release();
        const stream = session.request(headersOf(request));
        response.follow(stream.once('close', release).end(frame(request.body ?? NO_BYTES)));
        onSent();
      } catch (error) {
        release();
        response.fail(agentFailure(error, false));
      }
    });
    start.catch((error) => {
      this.#onConnectionError(error);
      response.fail(agentFailure(error, false));
    });
    return response.head;
  }

  /** Asks the standard health service. An agent that has none, or keeps it private, passes by answering at all. */
  async check(): Promise<void> {
    const request = { method: 'POST', origin: '', path: HEALTH_CHECK, headers: {} };
    let response: TransportResponse | undefined;
    try {
      response = await this.send(request, AbortSignal.timeout(this.#connector.connectTimeout), () => {});
      const { value } = await response[Symbol.asyncIterator]().next();
      if (NOT_SERVING.equals(value.subarray(0, NOT_SERVING.length)))
        throw new Error('its gRPC health service says NOT_SERVING');
    } catch (error) {
      throw new Error(causeOf(error));
    } finally {
      response?.close();
    }
  }

  close(): void {
    this.#pool.close();
  }
}

function headersOf({ path, headers }: UpstreamRequest): OutgoingHttpHeaders {
  return {
    ':method': 'POST',
    ':path': path.replace(/\?.*/s, ''),
    ...metadataOf(headers, ['grpc-timeout']),
    'content-type': 'application/grpc',
    'grpc-accept-encoding': 'identity',
    te: 'trailers',
  };
}

type Timeouts = Record<'head' | 'idle', number | null | undefined>;

class GrpcResponse extends BufferedResponse {
  readonly #timeouts: Timeouts;
  readonly #secret: string | undefined;
  readonly #cursor = new FrameCursor();
  readonly #deadline: NodeJS.Timeout | undefined;
  #stream: ClientHttp2Stream | undefined;
  #timer: NodeJS.Timeout | undefined;
  #trailers: HeaderMap | undefined;

  /** The agent ends the call too after `deadlineMs`, and that must not count as its failure. */
  constructor(signal: AbortSignal, timeouts: Timeouts, deadlineMs: string | undefined, secret: string | undefined) {
    super(signal);
    if (deadlineMs) this.#deadline = setTimeout(() => this.fail(deadlineExceeded()), Number(deadlineMs));
    this.#timeouts = timeouts;
    this.#secret = secret;
  }

  follow(stream: ClientHttp2Stream): void {
    this.#stream = stream;
    this.#failAfter(this.#timeouts.head, 'UND_ERR_HEADERS_TIMEOUT');
    stream
      .on('response', (headers) => this.#onHeaders(headers))
      .on('data', (chunk: Buffer) => this.#onData(chunk))
      .on('trailers', (trailers) => {
        this.#trailers = withoutPseudoHeaders(trailers);
      })
      .on('end', () => this.#onEnd())
      .on('error', (error) => this.#onEnd(error))
      .on('close', () => this.#onEnd());
  }

  fail(error: Error): void {
    if (!this.end) this.finish(error);
  }

  protected resume(): void {
    this.#failAfter(this.#timeouts.idle, 'UND_ERR_BODY_TIMEOUT');
    this.#stream?.resume();
  }

  #onHeaders(all: HeaderMap): void {
    const headers = withoutPseudoHeaders(all);
    if (headers['grpc-status'] !== undefined) {
      this.#trailers = headers;
    } else if (Number(all[':status']) !== 200 || !String(headers['content-type']).startsWith('application/grpc')) {
      this.fail(unusableReply(`the answer (HTTP ${all[':status']}) is not gRPC; correct endpoints.grpc`));
    } else {
      this.headers = headers;
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.notify(), FIRST_FRAME_MS);
    }
  }

  #onData(chunk: Buffer): void {
    if (this.end || chunk.length === 0) return;
    const plain = this.#cursor.passMessages(chunk);
    if (plain > 0 && !this.push(chunk.subarray(0, plain))) this.#stream?.pause();
    if (plain < chunk.length) this.fail(unusableReply('a gRPC message is compressed, which was not asked for'));
  }

  #onEnd(error?: Error): void {
    if (this.end) return;
    const trailers = this.#trailers;
    if (error || trailers?.['grpc-status'] === undefined || !this.#cursor.isBetweenFrames) {
      const isRefused = this.#stream?.rstCode === constants.NGHTTP2_REFUSED_STREAM;
      // With this code, a read is sent again, as it is when an idle connection closes just as it is used.
      const cause = Object.assign(new Error(error?.message ?? 'the gRPC call ended with no status'), {
        code: 'ECONNRESET',
      });
      this.finish(agentFailure(cause, !isRefused));
      return;
    }
    this.status ||= statusOf(trailers).httpStatus;
    this.push(trailerFrame(withoutSecret(trailers, this.#secret)));
    this.finish();
  }

  #failAfter(ms: number | null | undefined, code: string): void {
    if (ms)
      this.#timer = setTimeout(
        () => this.fail(agentFailure(Object.assign(new Error('timed out'), { code }), true)),
        ms,
      );
  }

  protected override finish(error?: Error): void {
    clearTimeout(this.#deadline);
    super.finish(error);
    // A stream that is paused never closes.
    if (error || this.#stream?.writableFinished === false) this.#stream?.resume().close(constants.NGHTTP2_CANCEL);
  }

  protected override notify(): void {
    clearTimeout(this.#timer);
    // A reply that has not ended by the time its head is given out is taken as a success.
    if (!this.end) this.status ||= 200;
    super.notify();
  }
}

function withoutPseudoHeaders(headers: HeaderMap): HeaderMap {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !name.startsWith(':')));
}

function withoutSecret(trailers: HeaderMap, secret: string | undefined): HeaderMap {
  if (secret === undefined) return trailers;
  const kept = Object.entries(trailers).filter(
    ([name, value]) => name.startsWith('grpc-') || !String(value).includes(secret),
  );
  return Object.fromEntries(kept);
}
