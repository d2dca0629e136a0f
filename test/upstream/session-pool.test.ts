import { once } from 'node:events';
import { createServer } from 'node:http2';
import { expect, onTestFinished, test, vi } from 'vitest';
import { agentSchema } from '../../src/config/schemas/agent.js';
import { connectorFor } from '../../src/upstream/connections/connector.js';
import { SessionPool } from '../../src/upstream/grpc/session-pool.js';

/** A pool, and a server that answers each request with the number of its connection. */
async function site() {
  const sessions = [];
  const server = createServer((request, response) => response.end(String(sessions.indexOf(request.stream.session))));
  await once(server.on('session', (session) => sessions.push(session)).listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${server.address().port}`;
  const pool = new SessionPool(url, connectorFor({ ...agentSchema.parse({ url }), name: 'a' }));
  onTestFinished(() => {
    pool.close();
    server.close();
  });
  const ask = () =>
    pool.withSession(async (session, release) => String(await session.request().once('close', release).toArray()));
  return { pool, ask, openSessions: () => sessions.filter(({ destroyed }) => !destroyed).length };
}

test('calls that begin just before and just after a pool closes are answered', async () => {
  const { pool, ask, openSessions } = await site();
  await ask();
  const before = ask();
  pool.close();
  expect(await Promise.all([before, ask()])).toEqual(['0', '1']);
  await expect.poll(openSessions).toBe(0);
});

test('a connection that was closed leaves no timer to keep it in memory', async () => {
  const { pool } = await site();
  const session = await pool.withSession((session, release) => {
    release();
    return session;
  });
  expect(session.timeout).toBeGreaterThan(0);
  pool.close();
  await once(session, 'close');
  expect(session.timeout).toBe(0);
});

test('an old connection gets no new call, so a name that has moved is followed', async () => {
  const { ask } = await site();
  expect(await ask()).toBe('0');
  const now = performance.now.bind(performance);
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => now() + 10_000);
  onTestFinished(() => clock.mockRestore());
  expect(await ask()).toBe('1');
});
