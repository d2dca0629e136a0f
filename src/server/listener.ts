import { constants } from 'node:crypto';
import { readFileSync } from 'node:fs';
import * as http from 'node:http';
import * as https from 'node:https';
import type { Socket } from 'node:net';
import type { Writable } from 'node:stream';
import type { SecureContextOptions, TlsOptions } from 'node:tls';
import { type FastifyInstance, fastify } from 'fastify';
import type { Settings } from '../config/settings.js';
import type { Connections } from '../shares/connections.js';
import { type Logger, messageOf } from '../util/logger.js';
import { answerClientError } from './http1/client-error.js';
import { registerPassthrough } from './passthrough.js';
import type { RequestHandler } from './request-handler.js';

/** The data listener, ready to `listen`. */
export async function createListener(
  settings: Settings,
  handler: RequestHandler,
  log: Logger,
): Promise<FastifyInstance> {
  const app = fastify({
    serverFactory: (listener) => createServer(settings, listener),
    // Routes change with every reload and must see the path as it was sent, so Fastify's router is given just one.
    rewriteUrl: () => '/',
    return503OnClosing: false,
    clientErrorHandler: answerClientError,
  });
  app.addHook('onRequest', (request, reply, next) => {
    // Only a passthrough request that has passed every check goes on to Fastify's route.
    handler.handle(request.raw, reply.raw, request.originalUrl, passthrough(request, reply, next)).catch((error) => {
      log.error({ error: messageOf(error) }, 'a request could not be answered; please report this');
      reply.raw.destroy();
    });
  });
  const passthrough = await registerPassthrough(app);
  return app;
}

/** For a server whose requests do not pass through a RequestHandler. */
export function limitConnections(server: http.Server, connections: Connections): void {
  connections.watch(server);
  server.on('request', (request, response) => countRequest(connections, request.socket, response));
}

/** Has the connection count as in use until `reply` closes. */
export function countRequest(connections: Connections, socket: Socket, reply: Writable): void {
  const connection = connections.of(socket);
  if (!connection) return;
  connection.requests++;
  connection.usedAt = performance.now();
  reply.once('close', () => connection.requests--);
}

function createServer({ tls, requestTimeout, keepAliveTimeout }: Settings, handler: http.RequestListener): http.Server {
  const options = {
    keepAliveTimeout,
    headersTimeout: requestTimeout,
    // Bodies have their own deadline, which is refused in the caller's dialect.
    requestTimeout: 0,
    connectionsCheckingInterval: 1000,
  };
  return tls
    ? https.createServer({ ...options, ...tlsOptions(tls, requestTimeout) }, handler)
    : http.createServer(options, handler);
}

export function tlsOptions(tls: NonNullable<Settings['tls']>, handshakeTimeout: number): TlsOptions {
  // Each agent's requirements decide whether a certificate is needed, so the handshake only asks for one.
  return { ...readTls(tls), requestCert: tls.clientCa !== undefined, rejectUnauthorized: false, handshakeTimeout };
}

export function readTls({ cert, key, clientCa }: NonNullable<Settings['tls']>): SecureContextOptions {
  return {
    cert: readFileSync(cert),
    key: readFileSync(key),
    ca: clientCa === undefined ? undefined : readFileSync(clientCa),
    // After a renegotiation, a socket's `authorized` could describe an earlier certificate.
    // A resumed session keeps its first certificate, so a client could never show a renewed one.
    secureOptions: constants.SSL_OP_NO_RENEGOTIATION | (clientCa === undefined ? 0 : constants.SSL_OP_NO_TICKET),
  };
}
