import * as http2 from 'node:http2';
import type { Socket } from 'node:net';
import { setTimeout as delay } from 'node:timers/promises';
import type { Settings } from '../../config/settings.js';
import type { Snapshot } from '../../registry/snapshot.js';
import { messageOf } from '../../util/logger.js';
import { FLUSH_MS, shuttingDown, within } from '../drain.js';
import { countRequest, tlsOptions } from '../listener.js';
import type { HandlerDeps } from '../request-handler.js';
import { CallHandler, type GrpcRequest } from './call-handler.js';
import { HEALTH_PATHS, HealthService } from './health.js';

/** A quiet connection is pinged this often, which keeps load balancers from closing it and finds a peer that is gone. */
const PING_AFTER_MS = 30_000;
const PING_TIMEOUT_MS = 20_000;
/** Each stream has a window of its own, which is what holds a caller back. */
const CONNECTION_WINDOW_BYTES = 4 * 2 ** 20;
/** A client queues the calls beyond this, or opens another connection. */
const MAX_STREAMS = 10_000;
const GRPC_TYPE = /^application\/grpc(?:\+proto)?\s*(?:;|$)/;

/** The gRPC listener. Its server is ready to `listen`. */
export class GrpcListener {
  readonly server: http2.Http2Server | http2.Http2SecureServer;
  readonly #health: HealthService;
  readonly #services: HandlerDeps;
  readonly #calls: CallHandler;
  readonly #sessions = new Map<http2.ServerHttp2Session, Socket>();

  constructor(current: () => Snapshot, services: HandlerDeps, dataPort: number, isReady: () => boolean) {
    this.#health = new HealthService(isReady);
    const { tls, requestTimeout } = current().settings;
    this.#services = services;
    this.#calls = new CallHandler(current, services, dataPort);
    // The buffer budget bounds what waits to be sent. Node's own limit would refuse streams while any reply is large.
    const options = { maxSessionMemory: 2 ** 20, settings: { maxConcurrentStreams: MAX_STREAMS } };
    const server = tls
      ? http2.createSecureServer({ ...options, ...tlsOptions(tls, requestTimeout) })
      : http2.createServer(options);
    this.server = server;
    // A session's own `socket` is a proxy that throws once the connection has closed.
    let accepted: Socket;
    server.prependListener(tls ? 'secureConnection' : 'connection', (socket: Socket) => {
      accepted = socket;
    });
    server.on('session', (session) => this.#serve(session, accepted, current().settings.requestTimeout));
    services.shares.connections.watch(server);
  }

  /** Sends each client a GOAWAY, lets calls finish, and ends those that outlast `drainTimeout`. */
  async drain({ shutdownDelay, drainTimeout }: Settings): Promise<void> {
    await delay(shutdownDelay);
    const closed = new Promise((resolve) => this.server.close(resolve));
    this.#health.stop();
    for (const session of this.#sessions.keys()) session.close();
    // A blocking send can outlive its connection.
    const finished = closed.then(() => this.#calls.allEnded());
    await within(drainTimeout, finished);
    this.#calls.abortAll(shuttingDown());
    await within(FLUSH_MS, finished);
    this.close();
    // Each call is reported as it ends.
    await within(FLUSH_MS, finished);
  }

  close(): void {
    this.#health.stop();
    if (this.server.listening) this.server.close();
    for (const socket of this.#sessions.values()) socket.destroy();
  }

  #serve(session: http2.ServerHttp2Session, socket: Socket, requestTimeout: number): void {
    this.#sessions.set(session, socket);
    socket.once('close', () => this.#sessions.delete(session));
    session.setLocalWindowSize(CONNECTION_WINDOW_BYTES);
    keepAlive(session, socket, requestTimeout);
    session.on(
      'stream',
      (stream: http2.ServerHttp2Stream, headers: http2.IncomingHttpHeaders, _flags: number, rawHeaders: string[]) => {
        // A stream's failure is told by its close.
        stream.on('error', () => {});
        countRequest(this.#services.shares.connections, socket, stream);
        this.#answer({ stream, headers, rawHeaders, socket }).catch((error) => {
          this.#services.log.error({ error: messageOf(error) }, 'a request could not be answered; please report this');
          stream.destroy(error);
        });
      },
    );
    if (!this.server.listening) session.close();
  }

  async #answer(request: GrpcRequest): Promise<void> {
    const { stream, headers, socket } = request;
    const path = headers[':path'] ?? '';
    if (headers[':method'] !== 'POST' || !GRPC_TYPE.test(headers['content-type'] ?? '')) {
      stream.respond({ ':status': 415, 'content-type': 'text/plain' });
      const advice = 'This port serves gRPC: POST application/grpc. Cards and the JSON bindings are on the other.\n';
      stream.resume().end(headers[':method'] === 'HEAD' ? undefined : advice);
    } else if (HEALTH_PATHS.includes(path)) {
      // The service's name is the request's first field, as a tenant is.
      const address = socket.remoteAddress ?? '';
      const opening = await this.#calls.openingOf(stream, 1, address).catch(() => undefined);
      if (opening) this.#health.answer(stream, path, opening.tenant?.value ?? '', address);
      else stream.destroy(new Error('the request did not arrive'));
    } else await this.#calls.handle(request);
  }
}

/** Closes a connection that never speaks HTTP/2, or that stops answering pings. */
function keepAlive(session: http2.ServerHttp2Session, socket: Socket, requestTimeout: number): void {
  let timer = setTimeout(() => socket.destroy(), requestTimeout).unref();
  const wait = () => {
    clearTimeout(timer);
    if (!session.destroyed) timer = setTimeout(ping, PING_AFTER_MS).unref();
  };
  const ping = () => {
    if (session.destroyed) return;
    timer = setTimeout(() => socket.destroy(), PING_TIMEOUT_MS).unref();
    session.ping(wait);
  };
  session.once('remoteSettings', wait).once('close', () => clearTimeout(timer));
}
