import type { ServerHttp2Stream } from 'node:http2';
import { SERVICE_NAMES } from '../../a2a/grpc/services.js';
import { frame, statusCode } from '../../util/grpc-frames.js';
import { GRPC_HEAD } from './downstream.js';

export const HEALTH_PATHS = ['/grpc.health.v1.Health/Check', '/grpc.health.v1.Health/Watch'];
const [SERVING, NOT_SERVING, SERVICE_UNKNOWN] = [1, 2, 3];
const POLL_MS = 500;
const MAX_WATCHES = 1000;

const reply = (status: number) => frame(Buffer.from([0x08, status]));

/** The standard health service. It says what `/readyz` says, for the whole server and for each version of A2A. */
export class HealthService {
  /** Each with whether its service is known. */
  readonly #watches = new Map<ServerHttp2Stream, boolean>();
  readonly #isReady: () => boolean;
  readonly #poller = setInterval(() => this.#update(), POLL_MS).unref();
  #isServing = false;

  constructor(isReady: () => boolean) {
    this.#isReady = isReady;
  }

  answer(stream: ServerHttp2Stream, path: string, service: string): void {
    if (stream.closed || stream.destroyed) return;
    this.#update();
    const isKnown = service === '' || SERVICE_NAMES.has(service);
    const isWatch = path.endsWith('/Watch');
    stream.resume();
    if (isWatch ? this.#watches.size >= MAX_WATCHES : !isKnown) {
      const status = statusCode(isWatch ? 'RESOURCE_EXHAUSTED' : 'NOT_FOUND');
      const message = isWatch ? 'Too many watches are open. Use Check.' : 'No such service is served.';
      stream.respond({ ...GRPC_HEAD, 'grpc-status': status, 'grpc-message': message }, { endStream: true });
      return;
    }
    stream.respond(GRPC_HEAD, { waitForTrailers: true });
    stream.once('wantTrailers', () =>
      stream.sendTrailers({ 'grpc-status': statusCode(isWatch ? 'UNAVAILABLE' : 'OK') }),
    );
    stream.write(reply(isKnown ? (this.#isServing ? SERVING : NOT_SERVING) : SERVICE_UNKNOWN));
    if (isWatch)
      this.#watches.set(
        stream.once('close', () => this.#watches.delete(stream)),
        isKnown,
      );
    else stream.end();
  }

  /** A watch would otherwise keep its connection open for all of `drainTimeout`. */
  stop(): void {
    clearInterval(this.#poller);
    this.#update();
    for (const stream of this.#watches.keys()) stream.end();
    this.#watches.clear();
  }

  #update(): void {
    if (this.#isReady() === this.#isServing) return;
    this.#isServing = !this.#isServing;
    const status = reply(this.#isServing ? SERVING : NOT_SERVING);
    for (const [stream, isKnown] of this.#watches) if (isKnown) stream.write(status);
  }
}
