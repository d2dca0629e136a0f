import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { scriptedAgent } from '../../support/agents.js';
import { as, gist, OPERATIONS_PAGE, saying, taskIn, times } from '../../support/fleet.js';
import { gatewayProcess } from '../../support/gateway.js';
import { arrayOf, bodyOf, bodyWith, post } from '../../support/heavy.js';
import { collect, rpc, server, sseEvents } from '../../support/http.js';
import { KiB, MiB, taskWith, twoAgents } from './setup.js';

const budget = (size, more = {}) => ({ overload: { maxBufferedBytes: size, maxEventLoopDelay: '0s' }, ...more });
const buffered = async (gw) => (await gw.admin('/api/shares')).bytes.used;

test('paused uploads that fill the buffers are evicted for another caller, and their sender is named', async () => {
  const { gw, expectBobServed, heldBack } = await twoAgents(budget('2MiB', { requestTimeout: '1m' }));
  const body = bodyOf(60 * KiB);
  const uploads = await times(34, () => post(gw, 'shared', body, { sent: body.length - 1 }));
  await expect.poll(() => buffered(gw)).toBe(34 * (body.length - 1));

  await expectBobServed();
  await expect.poll(() => uploads.some(({ text }) => /^HTTP\/1.1 503.*retry-after: 1/s.test(text))).toBe(true);
  expect(heldBack()).toContainEqual(
    expect.objectContaining({ agent: 'shared', caller: '127.0.0.1', resource: 'bytes', action: 'evicted' }),
  );
  const labels = { agent: 'shared', consumer: '_ANONYMOUS', resource: 'bytes', action: 'evicted' };
  expect(await gw.metric('shortages_total', labels)).toBeGreaterThan(0);
  expect((await gw.admin('/api/shares')).shortages[0]).toMatchObject({ caller: '127.0.0.1', resource: 'bytes' });

  for (const { socket } of uploads) socket.destroy();
  await expect.poll(() => buffered(gw)).toBe(0);
});

test('an upload that stalls times out, however much of it has come', async () => {
  const { gw } = await twoAgents({ requestTimeout: '300ms' });
  const body = bodyOf(8 * MiB);
  const upload = await post(gw, 'shared', body, { sent: body.length - 1 });
  await expect.poll(() => upload.text).toMatch(/^HTTP\/1.1 408/);
  expect(await buffered(gw)).toBe(0);
});

test('unread streams give up their room to another caller', async () => {
  const { gw, streams, send } = await twoAgents(budget('26MiB'));
  for (const count of [1, 2]) {
    await post(gw, 'shared', bodyOf(1, 'SendStreamingMessage'), { unread: true, ...as('mallory') });
    await expect.poll(() => streams.length).toBe(count);
    streams.at(-1).say('x'.repeat(12 * MiB));
    await expect.poll(() => gw.metric('stream_events_total', { kind: 'artifact' })).toBe(count);
  }
  expect((await send('bob', 'shared', 'x'.repeat(3 * MiB))).verdict).toBe('ok');
  await expect.poll(() => streams.map(({ response }) => response.destroyed)).toEqual([true, false]);
  expect(await gw.metric('shortages_total', { consumer: 'mallory', action: 'evicted' })).toBe(1);
});

test("many callers' sends to a silent agent make room for another agent's, and are not told to try again", async () => {
  const { gw, held, send } = await twoAgents(budget('2MiB'));
  const body = bodyWith(`{"text":"hold${'x'.repeat(60 * KiB)}"}`);
  const sends = await times(34, (index) => post(gw, 'shared', body, { localAddress: `127.0.0.${index + 2}` }));
  await expect.poll(() => held.length).toBe(34);

  expect((await send('bob', 'other', 'x'.repeat(100_000))).verdict).toBe('ok');
  const answers = () => sends.map(({ text }) => text).filter((text) => text.endsWith('}'));
  await expect.poll(() => answers().length).toBeGreaterThan(0);
  for (const text of answers()) {
    expect(text).toContain('may have acted');
    expect(text).not.toMatch(/retry-after|try again/i);
  }
});

test('a caller whose uploads are refused still gets the replies and last events of what was forwarded', async () => {
  const { gw, held, streams, send } = await twoAgents(budget('4MiB'));
  const stream = await rpc(gw.agentUrl('shared'), 'SendStreamingMessage', saying('hi'), as('mallory'));
  for (const count of [1, 2, 3]) {
    send('mallory', 'shared', `hold${'x'.repeat(1_200_000)}`).catch(() => {});
    await expect.poll(() => held.length).toBe(count);
  }
  expect((await send('mallory', 'shared', 'x'.repeat(200_000))).verdict).toBe('OVERLOADED');

  const { result } = await send('mallory', 'shared', 'reply 200000');
  expect((await gw.admin(`/api/tasks/shared/${result.task.id}`)).owner).toBe('mallory');
  streams[0].say('y'.repeat(200_000));
  streams[0].complete();
  expect((await collect(sseEvents(stream))).map((event) => gist(event).length)).toEqual([7, 200_000, 9]);
  await expect.poll(() => gw.metric('tasks_finished_total', { state: 'completed' })).toBe(2);
});

test.each(['mallory', undefined])(
  "a send's reply that cannot fit says that the agent may have acted (%s)",
  async (who) => {
    const { gw, held } = await twoAgents(budget('1MiB'));
    const pending = rpc(gw.agentUrl('shared'), 'SendMessage', saying('hold'), who && as(who));
    await expect.poll(() => held.length).toBe(1);
    held[0].result(taskWith(2 * MiB));
    const response = await pending;
    expect([response.status, response.headers.get('retry-after')]).toEqual([503, null]);
    expect((await response.json()).error.message).toMatch(/no room for this call\. The agent may have acted/);
  },
);

test('at a heap of 256 MiB, no body within the limits ends the process or breaks the sizing rule', async () => {
  expect(OPERATIONS_PAGE).toContain('plus twice `overload.maxBufferedBytes` for copies, plus 256 MiB');
  const task = JSON.stringify({
    ...taskIn('COMPLETED'),
    artifacts: [{ artifactId: 'a', parts: [{ data: { a: 0 } }] }],
  });
  const result = task.replace('"a":0', () => `"a":${arrayOf('[12.5,48.1]', 60 * MiB)}`);
  const reply = Buffer.from(`{"jsonrpc":"2.0","id":1,"result":{"task":${result}}}`);
  const endpoint = await server((request, response) => {
    request.resume().on('end', () => response.writeHead(200, { 'content-type': 'application/json' }).end(reply));
  });
  const supportedInterfaces = [{ url: `${endpoint.url}/rpc`, protocolBinding: 'JSONRPC', protocolVersion: '1.0' }];
  const agent = await scriptedAgent(() => {}, { supportedInterfaces });
  const agents = { a: { url: agent.url, endpoints: { jsonrpc: `${endpoint.url}/rpc` } } };
  const env = { NODE_OPTIONS: '--max-old-space-size=256' };
  const gw = await gatewayProcess({ ...budget('128MiB'), agents }, { env });

  const body = bodyWith(`{"data":{"a":${arrayOf('{}', 15.9 * MiB)}}}`);
  const headers = { 'content-type': 'application/json', 'a2a-version': '1.0' };
  const response = await fetch(gw.agentUrl('a'), { method: 'POST', headers, body });
  expect([response.status, reply.equals(Buffer.from(await response.arrayBuffer()))]).toEqual([200, true]);
  await expect.poll(() => gw.metric('tasks_finished_total', { state: 'completed' })).toBe(1);
  if (process.platform !== 'linux') return;
  const peakKiB = Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${gw.process.child.pid}/status`, 'utf8'))[1]);
  expect(peakKiB / KiB).toBeLessThan(256 + 2 * 128 + 256);
});

test("room for another agent's reply comes from a heavy agent's main caller, and not from its light one", async () => {
  const { gw, held, send } = await twoAgents(budget('4MiB', { requestTimeout: '1m' }));
  const mallorys = times(3, () => send('mallory', 'shared', `hold${'x'.repeat(1_150_000)}`));
  mallorys.catch(() => {});
  await expect.poll(() => held.length).toBe(3);
  const body = bodyOf(100 * KiB);
  const bobs = await post(gw, 'shared', body, { sent: body.length - 1, ...as('bob') });
  await expect.poll(() => buffered(gw)).toBeGreaterThan(3 * 1_150_000 + 100 * KiB);

  expect((await send(undefined, 'other', 'reply 1000000')).verdict).toBe('ok');
  bobs.socket.write(body.subarray(-1));
  await expect.poll(() => bobs.text).toMatch(/^HTTP\/1.1 200/);
  expect(await gw.metric('shortages_total', { consumer: 'mallory', action: 'evicted' })).toBe(1);
});

test('a last event for which there is no room is delivered, and its task keeps its owner and is followed to its end', async () => {
  const { gw, streams } = await twoAgents(budget('1MiB'), { tasks: { followUp: '1s' } });
  const events = sseEvents(await rpc(gw.agentUrl('shared'), 'SendStreamingMessage', saying('hi'), as('mallory')));
  const { id, contextId } = (await events.next()).value.result.task;
  const result = { task: { ...taskWith(2 * MiB).task, id, contextId } };
  streams[0].response.end(`data: ${JSON.stringify({ jsonrpc: '2.0', id: 1, result })}\n\n`);
  expect((await collect(events)).map((event) => event.result)).toEqual([result]);
  await expect.poll(() => gw.admin(`/api/tasks/shared/${id}`)).toMatchObject({ owner: 'mallory', state: 'completed' });
  expect(await gw.metric('tasks_finished_total', { state: 'completed' })).toBe(1);
  expect(await buffered(gw)).toBe(0);
});

test("a stream's first event for which there is no room is refused, so no caller learns of a task without an owner", async () => {
  const agent = await scriptedAgent(({ response }) => {
    const event = JSON.stringify({ jsonrpc: '2.0', id: 1, result: taskWith(2 * MiB) });
    response.writeHead(200, { 'content-type': 'text/event-stream' }).end(`data: ${event}\n\n`);
  });
  const { gw } = await twoAgents(budget('1MiB'), { url: agent.url });
  const stream = await rpc(gw.agentUrl('shared'), 'SendStreamingMessage', saying('hi'), as('mallory'));
  expect(await collect(sseEvents(stream))).toMatchObject([
    { error: { message: expect.stringContaining('may have acted') } },
  ]);
});
