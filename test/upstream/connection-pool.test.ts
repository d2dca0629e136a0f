import { setImmediate as nextTurn } from 'node:timers/promises';
import { buildConnector } from 'undici';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Hosts } from '../../src/upstream/connections/hosts.js';
import { server } from '../support/http.js';

/** Answers with the caller's port. `/hold` gets its head and no end, and `/close` ends the connection. */
async function poolToAgent() {
  const held = [];
  const sockets = new Set();
  const agent = await server((request, response) => {
    sockets.add(request.socket);
    if (request.url === '/close') response.setHeader('connection', 'close');
    response.write(String(request.socket.remotePort));
    if (request.url === '/hold') held.push(response);
    else response.end();
  });
  const onConnectionError = vi.fn();
  const pool = new Hosts().lease(agent.url, { options: {} }, onConnectionError);
  onTestFinished(() => {
    for (const response of held) response.end();
    return pool.release();
  });
  const open = (path, more) => pool.request({ method: 'GET', path, ...more });
  async function port(path = '/') {
    const text = await (await open(path)).body.text();
    // undici frees a connection a turn after its reply.
    await nextTurn();
    await nextTurn();
    return text;
  }
  return { agent, pool, held, sockets, open, port, onConnectionError };
}

test('calls in turn share a connection, and none waits behind a stream', async () => {
  const { open, port, sockets } = await poolToAgent();
  for (let nth = 0; nth < 3; nth++) await open('/hold');
  expect(new Set([await port(), await port(), await port()]).size).toBe(1);
  expect(sockets.size).toBe(4);
});

test('after a burst, light traffic stays on one connection so that the others can time out', async () => {
  const { port } = await poolToAgent();
  expect(new Set(await Promise.all([port(), port(), port()])).size).toBe(3);
  expect(new Set([await port(), await port(), await port()]).size).toBe(1);
});

test('a request that is refused as invalid gives its connection back', async () => {
  const { open, port } = await poolToAgent();
  const before = await port();
  await expect(open('/', { headers: { bad: 'line\nbreak' } })).rejects.toMatchObject({ code: 'UND_ERR_INVALID_ARG' });
  expect(await port()).toBe(before);
});

test('a connection that was closed or aborted does not hide a live one', async () => {
  const { open, port, sockets } = await poolToAgent();
  const stop = new AbortController();
  const { body } = await open('/hold', { signal: stop.signal });
  const [live] = await Promise.all([port(), port('/close')]);
  stop.abort();
  await expect(body.text()).rejects.toMatchObject({ code: DOMException.ABORT_ERR });
  await expect.poll(() => [...sockets].filter((socket) => !socket.closed).length).toBe(1);
  expect(await port()).toBe(live);
});

test('a failed connection is reported, and the next request connects anew', async () => {
  const { agent, port, onConnectionError } = await poolToAgent();
  await agent.stop();
  await expect(port()).rejects.toMatchObject({ code: 'ECONNREFUSED' });
  expect(onConnectionError).toHaveBeenCalledExactlyOnceWith(expect.objectContaining({ code: 'ECONNREFUSED' }));
  await agent.start();
  expect(await port()).toMatch(/^\d+$/);
});

test('closing waits for a stream, and leaves no socket open', async () => {
  const { pool, open, port, held, sockets } = await poolToAgent();
  const { body } = await open('/hold');
  await port();
  const closed = vi.fn();
  const closing = pool.release().then(closed);
  const openSockets = () => [...sockets].filter((socket) => !socket.closed).length;
  await expect.poll(openSockets).toBe(1);
  expect(closed).not.toHaveBeenCalled();
  held[0].end();
  await Promise.all([body.text(), closing]);
  await expect.poll(openSockets).toBe(0);
});

test('a connection in constant use is replaced, so a name that has moved is followed', async () => {
  const [before, after] = await Promise.all(['old', 'new'].map((name) => server((_, response) => response.end(name))));
  let current = before;
  const dial = buildConnector({});
  const connect = (options, done) => dial({ ...options, hostname: '127.0.0.1', port: new URL(current.url).port }, done);
  const pool = new Hosts().lease('http://agent.test', { options: { connect } }, () => {});
  onTestFinished(() => pool.release());
  async function ask() {
    const text = await (await pool.request({ method: 'GET', path: '/' })).body.text();
    await nextTurn();
    await nextTurn();
    return text;
  }
  await ask();
  current = after;
  expect(await ask()).toBe('old');
  const now = performance.now.bind(performance);
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => now() + 10_000);
  onTestFinished(() => clock.mockRestore());
  expect(await ask()).toBe('new');
});
