import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scriptedAgent } from '../../support/agents.js';
import { builtBinary } from '../../support/build.js';
import { tempFolder } from '../../support/cleanup.js';
import { answerTo, as, saying, tally, times } from '../../support/fleet.js';
import { gatewayProcess } from '../../support/gateway.js';
import { bodyOf, connection, post } from '../../support/heavy.js';
import { collect, freePort, rpc, server, sseEvents } from '../../support/http.js';
import { launch } from '../../support/programs.js';
import { taskWith, twoAgents } from './setup.js';

const maxConnections = (count) => ({ overload: { maxConnections: count, maxEventLoopDelay: '0s' } });

test('with more idle connections than descriptors on both listeners, calls, probes and metrics are answered', async () => {
  const agent = await scriptedAgent((call) => call.result(taskWith(1)));
  const [port, adminPort, folder] = [await freePort(), await freePort(), tempFolder()];
  const config = { listen: `127.0.0.1:${port}`, admin: { listen: `127.0.0.1:${adminPort}` } };
  const file = join(folder, 'gateway.json');
  writeFileSync(file, JSON.stringify({ ...config, store: { path: 'store' }, agents: { a: { url: agent.url } } }));
  const command = [process.execPath, await builtBinary(), '--config', file];
  const running = launch('sh', ['-c', 'ulimit -n 256 && exec "$@"', 'sh', ...command]);
  await running.prints(/"listening"/);

  const idle = [];
  for (const to of [port, adminPort]) idle.push(...(await times(300, () => connection(to))));
  await expect.poll(() => idle.filter(({ isClosed }) => !isClosed).length).toBeLessThan(128);
  const answers = await times(20, () => answerTo(`http://127.0.0.1:${port}/agents/a/`, 'SendMessage', saying('hi')));
  expect(tally(answers.map(({ verdict }) => verdict))).toEqual({ ok: 20 });
  expect((await fetch(`http://127.0.0.1:${adminPort}/healthz`)).status).toBe(200);
  expect(await (await fetch(`http://127.0.0.1:${adminPort}/metrics`)).text()).toMatch(/shortages_total.*"connections"/);
  await running.prints(/"caller":"127.0.0.1","resource":"connections","action":"evicted"/);
});

test("past maxConnections, the heaviest holder's idle connections close, and no one else's", async () => {
  const { gw, expectBobServed } = await twoAgents(maxConnections(16));
  const bobs = await post(gw, 'shared', bodyOf(1), as('bob'));
  await expect.poll(() => bobs.text).toContain('COMPLETED');
  const idle = await times(64, () => connection(gw.port));
  await expect.poll(() => idle.filter(({ isClosed }) => !isClosed).length).toBeLessThan(16);
  await expectBobServed();
  expect(bobs.isClosed).toBe(false);
});

test('a caller cannot take every connection with calls in flight', async () => {
  const { gw, streams, expectBobServed } = await twoAgents(maxConnections(32));
  const opened = [];
  for (let count = 0; count < 40; count++) {
    opened.push(await post(gw, 'shared', bodyOf(1, 'SendStreamingMessage'), as('mallory')));
    await expect.poll(() => opened.at(-1).text, { interval: 5 }).not.toBe('');
  }
  expect(tally(opened.map(({ text }) => text.slice(9, 12)))).toEqual({ 200: 28, 503: 12 });
  await expectBobServed();
  expect(streams.filter(({ response }) => response.destroyed)).toEqual([]);
});

test('at maxConcurrentCalls the heavy caller is refused, can cancel, and loses its next slot to a light one', async () => {
  const { gw, held, send } = await twoAgents({}, { maxConcurrentCalls: 3 });
  const { task } = (await send('mallory', 'shared')).result;
  const mallorys = times(3, () => send('mallory', 'shared', 'hold'));
  await expect.poll(() => held.length).toBe(3);
  const refused = await send('mallory', 'shared');
  expect([refused.verdict, refused.headers.get('retry-after')]).toEqual(['OVERLOADED', '1']);
  expect((await answerTo(gw.agentUrl('shared'), 'CancelTask', { id: task.id }, as('mallory'))).verdict).toBe('ok');

  const bobs = send('bob', 'shared', 'hold');
  await expect.poll(async () => (await gw.admin('/api/shares')).calls).toBe(4);
  expect(held.length).toBe(3);
  held[0].result(taskWith(1));
  await expect.poll(() => held.length).toBe(4);
  expect((await send('mallory', 'shared')).verdict).toBe('OVERLOADED');
  for (const call of held.slice(1)) call.result(taskWith(1));
  expect(tally([await bobs, ...(await mallorys)].map(({ verdict }) => verdict))).toEqual({ ok: 4 });
  expect(await gw.metric('shortages_total', { consumer: 'mallory', resource: 'calls' })).toBe(2);
});

test("a heavy caller's streams cannot keep a light one from maxConcurrentCalls: the newest ends, and its task stays", async () => {
  const { gw, streams, send } = await twoAgents({}, { maxConcurrentCalls: 3 });
  const opened = [];
  while (opened.length < 3) {
    const events = sseEvents(await rpc(gw.agentUrl('shared'), 'SendStreamingMessage', saying('hi'), as('mallory')));
    opened.push({ events, id: (await events.next()).value.result.task.id });
  }
  expect((await send('bob', 'shared')).verdict).toBe('ok');
  const { events, id } = opened[2];
  expect(await collect(events)).toMatchObject([{ error: { message: expect.stringContaining('may have acted') } }]);
  await expect.poll(() => streams.map(({ response }) => response.destroyed)).toEqual([false, false, true]);
  expect((await answerTo(gw.agentUrl('shared'), 'GetTask', { id }, as('mallory'))).verdict).toBe('ok');
  expect(await gw.metric('shortages_total', { consumer: 'mallory', resource: 'calls', action: 'evicted' })).toBe(1);
});

test('an idle connection is closed after keepAliveTimeout, which its answers announce', async () => {
  const { gw } = await twoAgents({ keepAliveTimeout: '1s' });
  const idle = await post(gw, 'shared', bodyOf(1));
  await expect.poll(() => idle.isClosed).toBe(true);
  expect(idle.text).toMatch(/keep-alive: timeout=1\r/i);
});

test('a head that is too large is told so, and that the connection closes', async () => {
  const { gw } = await twoAgents();
  const request = await post(gw, 'shared', bodyOf(200_000), { headers: { cookie: 'x'.repeat(20_000) } });
  await expect.poll(() => request.isClosed).toBe(true);
  expect(request.text).toMatch(/^HTTP\/1.1 431 .*connection: close\r.*headers are too large/is);
});

test('a card endpoint that hangs does not keep the gateway from being ready', async () => {
  const [hanging, agent] = [await server(() => {}), await scriptedAgent((call) => call.result(taskWith(1)))];
  const gw = await gatewayProcess({ agents: { hanging: { url: hanging.url }, a: { url: agent.url } } });
  expect(hanging.requests.map(({ closed }) => closed)).toEqual([false]);
  expect((await answerTo(gw.agentUrl('a'), 'SendMessage', saying('hi'))).verdict).toBe('ok');
});
