import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { Connections } from '../../src/shares/connections.js';
import { endOfTurn } from '../../src/util/end-of-turn.js';

/** How many of a burst of connections are accepted before the calls of the first one's turn go on. */
async function acceptedOf(count) {
  const server = createServer().listen(0, '127.0.0.1');
  const connections = new Connections(
    () => 1000,
    (key) => ({ key }),
  );
  connections.watch(server);
  await once(server, 'listening');
  const sockets = Array.from({ length: count }, () =>
    connect(server.address().port, '127.0.0.1').on('error', () => {}),
  );
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  await once(server, 'connection');
  await endOfTurn();
  return connections.size;
}

test('a burst of connections is accepted before calls make the turn long', async () => {
  expect(await acceptedOf(20)).toBe(20);
});
