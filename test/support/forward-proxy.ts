import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { connect } from 'node:net';
import { cleanUp } from './cleanup.js';

/**
 * A CONNECT proxy that ends with the test. It takes any `NAME.test:PORT` to that port on loopback, and resolves nothing.
 * `tunnels` lists what it was asked for. Options: `credentials` (`user:password`), `status` (its answer to all), `tls`.
 */
export async function forwardProxy({ credentials, status, tls } = {}) {
  const tunnels = [];
  const sockets = new Set();
  const proxy = tls ? createTlsServer(tls) : createServer();
  proxy.on('connection', (socket) => sockets.add(socket));
  proxy.on('connect', ({ url, headers }, client) => {
    tunnels.push(url);
    client.on('error', () => {});
    const refuse = (code) => client.end(`HTTP/1.1 ${code} No\r\ncontent-length: 0\r\n\r\n`);
    const [, port] = /\.test:(\d+)$/.exec(url) ?? [];
    if (status || !port) return refuse(status ?? 403);
    if (credentials && headers['proxy-authorization'] !== `Basic ${btoa(credentials)}`) return refuse(407);
    const target = connect(Number(port), '127.0.0.1', () => {
      client.write('HTTP/1.1 200 OK\r\n\r\n');
      client.pipe(target).pipe(client);
    });
    sockets.add(target.on('error', () => refuse(502)));
  });
  await new Promise((resolve) => proxy.listen(0, '127.0.0.1', resolve));
  cleanUp(() => {
    for (const socket of sockets) socket.destroy();
    proxy.close();
  });
  const host = `127.0.0.1:${proxy.address().port}`;
  return { host, url: `${tls ? 'https' : 'http'}://${host}`, tunnels };
}

/** The URL of a loopback server under a name that only the proxy knows. */
export const behindProxy = (url, name) => url.replace(/127\.0\.0\.1|localhost/, `${name}.test`);
