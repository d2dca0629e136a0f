import type { ServerHttp2Stream } from 'node:http2';
import { SERVICE_NAMES } from '../../a2a/grpc/services.js';
import { addressKey } from '../../model/client-key.js';
import { frame, statusCode } from '../../util/grpc-frames.js';
import { Counts } from '../../util/per-key.js';
import { GRPC_HEAD } from './downstream.js';

export const HEALTH_PATHS = ['/grpc.health.v1.Health/Check', '/grpc.health.v1.Health/Watch'];
const [SERVING, NOT_SERVING, SERVICE_UNKNOWN] = [1, 2, 3];
const POLL_MS = 500;
const MAX_WATCHES = 10_000;
const MAX_WATCHES_PER_ADDRESS = 1000;

const reply = (status: number) => frame(Buffer.from([0x08, status]));

/** The standard health service. It says what `/readyz` says, for the whole server and for each version of A2A. */
export class HealthService {
  /** Each with whether its service is known. */
  readonly #watches = new Map<ServerHttp2Stream, boolean>();
  readonly #watchesByAddress = new Counts();
  readonly #isReady: () => boolean;
  readonly #poller = setInterval(() => this.#update(), POLL_MS).unref();
  #isServing = false;

  constructor(isReady: () => boolean) {
    this.#isReady = isReady;
  }

  answer(stream: ServerHttp2Stream, path: string, service: string, address: string): void {
    if (stream.closed || stream.destroyed) return;
    this.#update();
    const isKnown = service === '' || SERVICE_NAMES.has(service);
    const isWatch = path.endsWith('/Watch');
    stream.resume();
    const key = addressKey(address);
    const isFull = this.#watches.size >= MAX_WATCHES || this.#watchesByAddress.of(key) >= MAX_WATCHES_PER_ADDRESS;
    if (isWatch ? isFull : !isKnown) {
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
    if (!isWatch) return void stream.end();
    this.#watches.set(stream, isKnown);
    stream.once('close', this.#watchesByAddress.hold(key)).once('close', () => this.#watches.delete(stream));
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
