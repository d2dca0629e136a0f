import { expect, test } from 'vitest';
import { as, tally, times } from '../../support/fleet.js';
import { bodyOf, bodyWith, connection, post } from '../../support/heavy.js';
import { twoAgents } from './setup.js';

const maxConnections = (count) => ({
  overload: { maxConnections: count, maxEventLoopDelay: '0s' },
  requestTimeout: '1m',
});
const inFlight = async (gw) => (await gw.admin('/api/shares')).calls;

/** Writes `count` requests on one connection, without waiting for answers. */
async function pipeline(gw, body, count) {
  const head = `POST /agents/shared/ HTTP/1.1\r\nhost: gateway\r\ncontent-type: application/json\r\na2a-version: 1.0\r\n`;
  const state = await connection(gw.port);
  state.socket.removeAllListeners('data').resume();
  state.socket.write(`${head}content-length: ${body.length}\r\n\r\n${body}`.repeat(count));
  return state;
}

test('malformed calls that wait for their turn get nobody else refused', async () => {
  const { gw, send } = await twoAgents(maxConnections(128));
  const malformed = () => gw.metric('requests_total', { outcome: 'invalid' });
  await times(40, () => pipeline(gw, '{', 50));
  do expect(tally((await times(4, () => send('bob', 'other'))).map(({ verdict }) => verdict))).toEqual({ ok: 4 });
  while ((await malformed()) < 2000);
});

test('cancels that are never answered take no more than a share, and get nobody else refused', async () => {
  const { gw, held, send, expectBobServed } = await twoAgents(maxConnections(256), { ownership: 'off' });
  await times(8, () => pipeline(gw, '{"jsonrpc":"2.0","id":1,"method":"CancelTask","params":{"id":"hold"}}', 50));
  await expect
    .poll(async () => held.length + (await gw.metric('requests_total', { outcome: 'unavailable' })))
    .toBe(400);
  expect(held.length).toBeLessThanOrEqual(256 * (7 / 8) + 8);
  await expectBobServed();
  expect(tally((await times(16, () => send('bob', 'shared'))).map(({ verdict }) => verdict))).toEqual({ ok: 16 });
});

test('a connection that pipelines over 64 requests is closed, and its sender is named', async () => {
  const { gw, heldBack } = await twoAgents();
  const flooding = await pipeline(gw, bodyWith('{"text":"hold"}'), 1000);
  await expect.poll(() => flooding.isClosed).toBe(true);
  expect(heldBack()).toMatchObject([{ caller: '127.0.0.1', resource: 'connections', action: 'evicted' }]);
  await expect.poll(() => gw.metric('requests_total')).toBe(64);
  expect(await inFlight(gw)).toBe(0);
});

test('small uploads that pause take no more than a share of the connections', async () => {
  const { gw, expectBobServed } = await twoAgents(maxConnections(256));
  const body = bodyOf(1);
  await times(250, () => post(gw, 'shared', body, { sent: body.length - 1, ...as('mallory') }));
  await expect
    .poll(() => gw.metric('requests_total', { outcome: 'unavailable' }))
    .toBeGreaterThanOrEqual(250 - 224 - 8);
  expect(await inFlight(gw)).toBeLessThanOrEqual(224 + 8);
  await expectBobServed();
});
