import { expect, onTestFinished, test } from 'vitest';
import { scriptedAgent } from '../../support/agents.js';
import { answerTo, as, saying, sharedStore, taskIn } from '../../support/fleet.js';
import { gateway } from '../../support/gateway.js';
import { arrayOf, bodyOf, bodyWith, flood, post } from '../../support/heavy.js';
import { rpc } from '../../support/http.js';
import { hasRedis, startRedis } from '../../support/redis.js';
import { KiB, MiB, twoAgents } from './setup.js';

const oneCall = (more = {}) => ({ limits: [{ per: 'caller', requests: 1, window: '1h', ...more }] });

test('an agent that floods its streams is slowed and named, and other calls are served', async () => {
  const { gw, streams, send } = await twoAgents();
  for (let index = 0; index < 8; index++) {
    await post(gw, 'shared', bodyOf(1, 'SendStreamingMessage'), as('mallory')).then(({ socket }) => {
      socket.removeAllListeners('data').resume();
    });
  }
  await expect.poll(() => streams.length).toBe(8);
  for (const { response } of streams) flood(response, Buffer.from(':\n'.repeat(32 * KiB)));
  async function slowed() {
    for (const to of ['shared', 'other']) expect((await send('bob', to)).verdict).toBe('ok');
    return gw.metric('shortages_total', { agent: 'shared', consumer: 'mallory', resource: 'time', action: 'slowed' });
  }
  while ((await slowed()) === 0);
  for (const { response } of streams) response.destroy();
});

test('while the event loop is behind, only the heavy caller is shed, and it can still cancel', async () => {
  const { gw, send } = await twoAgents({ overload: { maxEventLoopDelay: '20ms' } });
  const { task } = (await send('mallory', 'shared')).result;
  // Malformed, so it is never a call, and is charged all the same.
  const body = bodyWith(`{"data":{"a":${arrayOf('[12.5,48.1]', 8 * MiB)}}}`).subarray(0, -1);
  const headers = { 'content-type': 'application/json', ...as('mallory').headers };
  const malformed = () => fetch(gw.agentUrl('shared'), { method: 'POST', headers, body }).then((it) => it.text());
  await expect.poll(malformed).toContain('PARSE_ERROR');
  const hog = setInterval(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 130));
  onTestFinished(() => clearInterval(hog));
  await expect.poll(async () => (await send('mallory', 'shared')).verdict).toBe('OVERLOADED');

  const [bob, cancel] = await Promise.all([
    send('bob', 'shared'),
    answerTo(gw.agentUrl('shared'), 'CancelTask', { id: task.id }, as('mallory')),
  ]);
  expect([bob.verdict, cancel.verdict]).toEqual(['ok', 'ok']);
});

test.each([
  ['every operation', {}, 100],
  ['sends only', { operations: ['SendMessage'] }, 100 * KiB],
])('a caller over a limit on %s is refused before its large body has come', async (_, limit, sent) => {
  const { gw, send } = await twoAgents({ requestTimeout: '1m' }, oneCall(limit));
  const { task } = (await send('mallory', 'shared', 'x'.repeat(MiB))).result;
  const upload = await post(gw, 'shared', bodyOf(15 * MiB), { sent, ...as('mallory') });
  await expect.poll(() => upload.text).toMatch(/^HTTP\/1.1 429.*retry-after: \d+.*"id":1,.*RATE_LIMITED/s);
  expect((await answerTo(gw.agentUrl('shared'), 'CancelTask', { id: task.id }, as('mallory'))).verdict).toBe('ok');
});

test.each(hasRedis ? ['embedded', 'redis'] : ['embedded'])(
  'refused and malformed calls use up no limit (%s)',
  async (kind) => {
    const store = kind === 'redis' ? { store: sharedStore(await startRedis()) } : {};
    const { gw, send } = await twoAgents(store, { ...oneCall(), maxStreamsPerCaller: 1 });
    const call = async (...rest) => (await answerTo(gw.agentUrl('shared'), ...rest, as('bob'))).verdict;
    expect(await call('GetTask', { id: 'not-his' })).toBe('TASK_NOT_FOUND');
    expect(await call('NoSuchMethod', saying('x'.repeat(MiB)))).toBe('METHOD_NOT_FOUND');
    expect(await call('SendStreamingMessage', saying('x'.repeat(MiB), { taskId: 'not-his' }))).toBe('TASK_NOT_FOUND');
    expect([(await send('bob', 'shared')).verdict, (await send('bob', 'shared')).verdict]).toEqual([
      'ok',
      'RATE_LIMITED',
    ]);
  },
);

test("an agent's own RateLimit header reaches the caller, before the gateway's", async () => {
  const agent = await scriptedAgent(({ response }) => {
    response.writeHead(429, { ratelimit: '"llm";r=0;t=30', 'retry-after': '30' }).end();
  });
  const gw = await gateway({ agents: { a: { url: agent.url, ...oneCall({ requests: 100 }) } } });
  const { headers } = await rpc(gw.agentUrl('a'), 'GetTask', { id: taskIn('WORKING').id });
  expect(headers.get('ratelimit')).toMatch(/^"llm";r=0;t=30, "caller";r=99;t=\d+$/);
  expect(headers.get('retry-after')).toBe('30');
});
