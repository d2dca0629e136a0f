import dns from 'node:dns';
import { once } from 'node:events';
import http2 from 'node:http2';
import { buffer } from 'node:stream/consumers';
import { promisify } from 'node:util';
import * as client10 from '@a2a-js/sdk/client/grpc';
import * as server10 from '@a2a-js/sdk/server/grpc';
import * as grpc from '@grpc/grpc-js';
import * as client03 from 'a2a-sdk-v03/client/grpc';
import * as server03 from 'a2a-sdk-v03/server/grpc';
import { cleanUp } from './cleanup.js';
import { gateway } from './gateway.js';
import { freePort, isProbe } from './http.js';

const SDKS = { '1.0': { ...client10, ...server10 }, 0.3: { ...client03, ...server03 } };

export const SERVICES = { '1.0': server10.A2AService, 0.3: server03.A2AService };

// The official clients dial the name in the card, and take no option for how to resolve it.
dns.promises.lookup = async () => [{ address: '127.0.0.1', family: 4 }];
dns.promises.resolveTxt = async () => [];
process.env.no_grpc_proxy = 'localhost,127.0.0.1,agents.test';

/** A gateway with a gRPC listener, at `grpcPort`. `start` is `gateway` or `gatewayProcess`. */
export async function grpcGateway(config, start = gateway) {
  const grpcPort = await freePort();
  const complete = (place) => {
    const plain = typeof config === 'function' ? config(place) : config;
    return { ...plain, grpc: { listen: `127.0.0.1:${grpcPort}`, ...plain.grpc } };
  };
  return Object.assign(await start(complete), { grpcPort });
}

/** The official transport factory, which sends `headers` with every call. */
export function grpcTransport({ version = '1.0', headers = {}, tls, deadline }) {
  const addHeaders = (options, next) =>
    new grpc.InterceptingCall(next(options), {
      start(metadata, listener, proceed) {
        for (const [name, value] of Object.entries(headers)) metadata.set(name, value);
        proceed(metadata, listener);
      },
    });
  const pems = tls && [tls.ca, tls.key, tls.cert].map((pem) => pem && Buffer.from(pem));
  const factory = new SDKS[version].GrpcTransportFactory({
    grpcChannelCredentials: pems && grpc.credentials.createSsl(...pems),
    grpcCallOptions: { interceptors: [addHeaders], ...(deadline && { deadline }) },
  });
  const create = factory.create.bind(factory);
  factory.create = async (...args) => {
    const transport = await create(...args);
    cleanUp(() => transport.grpcClient.close());
    return transport;
  };
  return factory;
}

/** The official gRPC server, which answers once `serve` is given a request handler. */
export async function sdkGrpcServer(version = '1.0', tls) {
  const server = new grpc.Server();
  const pair = tls && { cert_chain: Buffer.from(tls.cert), private_key: Buffer.from(tls.key) };
  const credentials = pair ? grpc.ServerCredentials.createSsl(null, [pair]) : grpc.ServerCredentials.createInsecure();
  const port = await promisify(server.bindAsync.bind(server))('127.0.0.1:0', credentials);
  cleanUp(() => server.forceShutdown());
  const calls = [];
  const userBuilder = async (call) => {
    const headers = call.metadata.getMap();
    if (!isProbe({ headers })) calls.push(call);
    return { isAuthenticated: false, userName: '', headers };
  };
  const { A2AService, grpcService } = SDKS[version];
  const serve = (requestHandler) => server.addService(A2AService, grpcService({ requestHandler, userBuilder }));
  return { address: `127.0.0.1:${port}`, server, calls, serve };
}

export function framed(message, flags = 0) {
  const prefix = Buffer.from([flags, 0, 0, 0, 0]);
  prefix.writeUInt32BE(message.length, 1);
  return Buffer.concat([prefix, message]);
}

/** One length-delimited protobuf field. Each piece is text or bytes. */
export function field(number, ...pieces) {
  const varint = (n) => (n < 128 ? [n] : [(n & 127) | 128, ...varint(n >>> 7)]);
  const bytes = Buffer.concat(pieces.map((piece) => Buffer.from(piece)));
  return Buffer.concat([Buffer.from([...varint(number * 8 + 2), ...varint(bytes.length)]), bytes]);
}

/** A bare HTTP/2 connection. `open` starts a call, and `call` sends a whole body and reads the whole reply. */
export function rawClient(port) {
  const session = http2.connect(`http://127.0.0.1:${port}`).on('error', () => {});
  cleanUp(() => session.destroy());
  function open(path, metadata = {}) {
    const head = { ':method': 'POST', ':path': path, 'content-type': 'application/grpc', te: 'trailers' };
    const stream = session.request({ ...head, ...metadata }).on('error', () => {});
    const headers = {};
    stream.on('response', (it) => Object.assign(headers, it)).on('trailers', (it) => Object.assign(headers, it));
    async function reply() {
      const body = await buffer(stream.iterator({ destroyOnReturn: false }));
      const status = grpc.status[headers['grpc-status']];
      return { status, message: decodeURIComponent(headers['grpc-message'] ?? ''), headers, body };
    }
    return { stream, reply };
  }
  function call(path, body, metadata) {
    const { stream, reply } = open(path, metadata);
    stream.end(body);
    return reply();
  }
  return { session, open, call };
}

/**
 * A gRPC server on bare HTTP/2. `handler({ stream, headers, message, start, end })` gets each call but health checks,
 * which `health` answers with a serving status. `end(trailers)` follows `start(headers)` and any writes.
 * Probes are answered as by `server`, unless `takesProbes` is set. Other options are HTTP/2 settings.
 */
export async function rawGrpcServer(handler, { takesProbes = false, ...settings } = {}) {
  const calls = [];
  const sessions = [];
  const running = { calls, sessions, health: undefined };
  const server = http2.createServer({ settings }).on('session', (session) => sessions.push(session));
  server.on('stream', async (stream, headers) => {
    stream.on('error', () => {});
    const chunks = [];
    await once(
      stream.on('data', (chunk) => chunks.push(chunk)),
      'end',
    );
    const head = { ':status': 200, 'content-type': 'application/grpc' };
    const start = (own) => stream.respond({ ...head, ...own }, { waitForTrailers: true });
    function end(trailers = { 'grpc-status': 0 }) {
      if (!stream.headersSent) return stream.respond({ ...head, ...trailers }, { endStream: true });
      stream.once('wantTrailers', () => stream.sendTrailers(trailers)).end();
    }
    if (stream.closed) return;
    const call = { stream, headers, message: Buffer.concat(chunks).subarray(5), start, end };
    if (isProbe(call)) return takesProbes ? handler(call) : end({ 'grpc-status': grpc.status.NOT_FOUND });
    if (!headers[':path'].includes('Health')) {
      calls.push(call);
      return handler(call);
    }
    if (running.health === undefined) return end({ 'grpc-status': grpc.status.UNIMPLEMENTED });
    start();
    stream.write(framed(Buffer.from([8, running.health])));
    end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  function stop() {
    server.close();
    for (const session of sessions) session.destroy();
  }
  cleanUp(stop);
  return Object.assign(running, { address: `127.0.0.1:${server.address().port}`, stop });
}
