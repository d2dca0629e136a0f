import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { API_KEY_SECURITY, scriptedAgent } from '../../support/agents.js';
import { answerTo, as, consumersNamed, saying, sharedStore, taskIn } from '../../support/fleet.js';
import { gateway } from '../../support/gateway.js';
import { hasRedis, startRedis } from '../../support/redis.js';

/** Stands before Redis. Once locked, commands pass only at a `turn`, which is therefore one round trip. */
async function turnstile(redis) {
  const waiting = [];
  let locked = false;
  const pass = () => {
    for (const { to, bytes } of waiting.splice(0)) to.write(bytes);
  };
  const relay = createServer((from) => {
    const to = connect(redis.port, '127.0.0.1').on('error', () => from.destroy());
    to.pipe(from);
    from.on('error', () => {}).on('close', () => to.destroy());
    from.on('data', (bytes) => (locked ? waiting.push({ to, bytes }) : to.write(bytes)));
  }).listen(0, '127.0.0.1');
  await once(relay, 'listening');
  onTestFinished(() => void relay.close());
  const sees = (text) => expect.poll(() => waiting.map(({ bytes }) => bytes).join('')).toContain(text);
  return {
    store: { redis: `redis://127.0.0.1:${relay.address().port}` },
    sees,
    turn: (text) => sees(text).then(pass),
    lock() {
      locked = true;
      onTestFinished(() => {
        locked = false;
        pass();
      });
    },
  };
}

test.skipIf(!hasRedis)('a call waits for Redis once before it is forwarded, and once for a new id', async () => {
  const task = taskIn('WORKING');
  const agent = await scriptedAgent(({ json, result }) => result(json.method === 'GetTask' ? task : { task }));
  const gate = await turnstile(await startRedis());
  const gw = await gateway({
    store: sharedStore(gate, { timeout: '1h' }),
    consumers: consumersNamed('ann'),
    agents: { a: { url: agent.url, security: API_KEY_SECURITY, limits: [{ requests: 9, window: '1h' }] } },
  });
  gate.lock();

  let sent = null;
  void answerTo(gw.agentUrl('a'), 'SendMessage', saying('hi'), as('ann')).then((answer) => (sent = answer));
  await gate.turn('limit:');
  await gate.sees(task.id);
  await fetch(gw.agentUrl('a'));
  expect([agent.calls().length, sent]).toEqual([1, null]);
  await gate.turn(task.id);
  await expect.poll(() => sent?.verdict).toBe('ok');

  const polled = answerTo(gw.agentUrl('a'), 'GetTask', { id: task.id }, as('ann'));
  await gate.turn('limit:');
  expect((await polled).verdict).toBe('ok');

  const headers = { ...as('ann').headers, traceparent: agent.calls()[0].headers.traceparent };
  void answerTo(gw.agentUrl('a'), 'SendMessage', saying('a child'), { headers }).catch(() => {});
  await gate.sees('{links}:sends:');
  await gate.turn('limit:');
  await expect.poll(() => agent.calls().length).toBe(3);
});
