import { once } from 'node:events';
import { connect } from 'node:net';
import { cleanUp } from './cleanup.js';
import { saying } from './fleet.js';

/** A JSON-RPC request's bytes, whose message has `part` as its only part. */
export function bodyWith(part: string, method = 'SendMessage') {
  const request = JSON.stringify({ jsonrpc: '2.0', id: 1, method, params: saying('') });
  return Buffer.from(request.replace('{"text":""}', () => part));
}

export const bodyOf = (bytes, method?) => bodyWith(`{"text":"${'x'.repeat(bytes)}"}`, method);

/** A JSON array of about this many bytes. */
export const arrayOf = (item, bytes) => `[${`${item},`.repeat(bytes / (item.length + 1))}${item}]`;

/** A bare connection to a loopback port. `text` is what has been read, and `isClosed` whether it has ended. */
export async function connection(port, { localAddress = '127.0.0.1' } = {}) {
  const socket = connect({ port: Number(port), host: '127.0.0.1', localAddress });
  const state = { socket, text: '', isClosed: false };
  socket.on('error', () => {}).on('close', () => Object.assign(state, { isClosed: true }));
  socket.on('data', (chunk) => Object.assign(state, { text: state.text + chunk.toString('latin1', 0, 4096) }));
  cleanUp(() => socket.destroy());
  await once(socket, 'connect');
  return state;
}

/** Posts the first `sent` bytes of a body, on a connection of its own. With `unread`, the answer is not taken. */
export async function post(gw, agent, body, { sent = body.length, headers = {}, unread = false, ...options } = {}) {
  const state = await connection(gw.port, options);
  if (unread) state.socket.pause();
  const all = { host: 'gateway', 'content-type': 'application/json', 'a2a-version': '1.0', ...headers };
  const lines = Object.entries({ ...all, 'content-length': body.length }).map(([name, value]) => `${name}: ${value}`);
  state.socket.write(`POST /agents/${agent}/ HTTP/1.1\r\n${lines.join('\r\n')}\r\n\r\n`);
  state.socket.write(body.subarray(0, sent));
  return state;
}

/** Writes `bytes` again and again, as fast as they are taken, until the response closes. */
export function flood(response, bytes) {
  const write = () => {
    if (response.write(bytes)) setImmediate(write);
  };
  response.on('drain', write);
  write();
}
