import { expect, test } from 'vitest';
import { API_KEY_SECURITY, scriptedAgent, sdkAgent, sdkClient } from '../../support/agents.js';
import { answerTo, as, consumersNamed, saying, taskIn, times } from '../../support/fleet.js';
import { gateway } from '../../support/gateway.js';

const NO_CHECKS = { health: { interval: '0s' } };
const configFor = (replicas, settings = {}) => ({
  consumers: consumersNamed('ann'),
  agents: { a: { url: replicas.map(({ url }) => url), security: API_KEY_SECURITY, ...settings } },
});
const holderOf = (replicas, { taskId }) => replicas.find(({ turns }) => turns.some((turn) => turn.taskId === taskId));
const isUp = (gw, replica) => gw.metric('agent_up', { replica: replica.url });
const send = (gw, params = saying('hi')) => answerTo(gw.agentUrl('a'), 'SendMessage', params, as('ann'));

test('new work goes to the least busy replica', async () => {
  const replicas = await times(2, () => sdkAgent());
  const client = await sdkClient((await gateway(configFor(replicas))).agentUrl('a'), as('ann'));
  const stream = client.stream('hold');
  const held = (await stream.next()).value;
  const busy = holderOf(replicas, held);
  for (let i = 0; i < 4; i++) expect(holderOf(replicas, await client.send('hi'))).not.toBe(busy);

  busy.release(held.taskId);
  for await (const _event of stream);
  const holders = [await client.send('hi'), await client.send('hi')].map((task) => holderOf(replicas, task));
  expect(new Set(holders).size).toBe(2);
});

test('a reload that changes the agent forgets neither which replica is busy nor which is down', async () => {
  const replicas = await times(3, () => sdkAgent());
  const gw = await gateway(configFor(replicas, { health: { interval: '1h' } }));
  const client = await sdkClient(gw.agentUrl('a'), as('ann'));
  const busy = holderOf(replicas, (await client.stream('hold').next()).value);
  const [down, idle] = replicas.filter((replica) => replica !== busy);
  await down.stop();
  await times(4, () => send(gw));
  expect(await isUp(gw, down)).toBe(0);

  await gw.reload(configFor(replicas, NO_CHECKS));
  expect(await isUp(gw, down)).toBe(0);
  for (let i = 0; i < 4; i++) expect(holderOf(replicas, await client.send('hi')).url).toBe(idle.url);
  await down.start();
  await expect.poll(() => isUp(gw, down)).toBe(1);
});

test('a send that never left fails over, and its task stays with the replica that took it', async () => {
  const replicas = await times(3, () => sdkAgent());
  const gw = await gateway(configFor(replicas, { ...NO_CHECKS, maxOpenTasksPerCaller: 3 }));
  await Promise.all([replicas[0].stop(), replicas[1].stop()]);
  const client = await sdkClient(gw.agentUrl('a'), as('ann'));
  const tasks = await times(3, (i) => client.send('ask', { contextId: `picked-${i}` }));
  expect(replicas[2].turns).toHaveLength(3);
  expect(await times(3, (i) => isUp(gw, replicas[i]))).toEqual([0, 0, 1]);

  await Promise.all([replicas[0].start(), replicas[1].start()]);
  await expect.poll(() => gw.metric('agent_up')).toBe(3);
  for (const { taskId, contextId } of tasks) {
    expect((await client.send('yes', { taskId, contextId })).state).toBe('completed');
    expect(holderOf(replicas, await client.send('hi', { contextId }))).toBe(replicas[2]);
  }
});

test('a send that may have arrived is never repeated, and a replica that keeps failing is left out', async () => {
  const crashing = await scriptedAgent(({ request }) => request.socket.destroy());
  const sound = await scriptedAgent(({ result }) => result({ task: taskIn('COMPLETED') }));
  const gw = await gateway(configFor([crashing, sound], { health: { interval: '1h' } }));
  const statuses = [];
  for (let i = 0; i < 12; i++) statuses.push((await send(gw)).status);
  expect(statuses.filter((status) => status === 502)).toHaveLength(3);
  const sendsTo = (agent) => agent.calls().filter(({ body }) => body.includes('SendMessage')).length;
  expect([sendsTo(crashing), sendsTo(sound)]).toEqual([3, 9]);
  await expect.poll(() => isUp(gw, crashing)).toBe(0);
});

test("while a task's replica is down its calls fail and go nowhere else, and they work when it is back", async () => {
  const replicas = await times(2, () => sdkAgent());
  const gw = await gateway(configFor(replicas));
  const { id } = (await send(gw, saying('ask'))).result.task;
  const holder = holderOf(replicas, { taskId: id });
  const other = replicas.find((replica) => replica !== holder);
  const get = async () => (await answerTo(gw.agentUrl('a'), 'GetTask', { id }, as('ann'))).verdict;
  await holder.stop();
  expect([await get(), await get()]).toEqual(['AGENT_UNREACHABLE', 'AGENT_UNREACHABLE']);
  expect(other.calls()).toEqual([]);
  await holder.start();
  expect(await get()).toBe('ok');
});

test('a replica taken off the list is called no more, even for its tasks', async () => {
  const answer = ({ json, result }) =>
    result(json.method === 'GetTask' ? taskIn('WORKING', json.params.id) : { task: taskIn('WORKING') });
  const [old, fresh] = await times(2, () => scriptedAgent(answer));
  const gw = await gateway(configFor([old]));
  const { id } = (await send(gw)).result.task;
  await gw.reload(configFor([fresh]));
  expect((await answerTo(gw.agentUrl('a'), 'GetTask', { id }, as('ann'))).verdict).toBe('ok');
  expect([old.calls().length, fresh.calls().length]).toEqual([1, 1]);
});

test('a replica whose health.path fails gets no new work, and still serves its tasks', async () => {
  const draining = new Set();
  const replicas = await times(2, (index) =>
    scriptedAgent(({ request, response, json, result }) => {
      if (request.url === '/ready') return response.writeHead(draining.has(index) ? 503 : 200).end();
      const task = { ...taskIn('WORKING', json.params.id), metadata: { index } };
      result(json.method === 'GetTask' ? task : { task });
    }),
  );
  const gw = await gateway(configFor(replicas, { health: { path: '/ready', interval: '50ms' } }));
  const { id, metadata } = (await send(gw)).result.task;
  draining.add(metadata.index);
  await expect.poll(() => isUp(gw, replicas[metadata.index])).toBe(0);
  expect((await answerTo(gw.agentUrl('a'), 'GetTask', { id }, as('ann'))).result.metadata).toEqual(metadata);
  for (const { result } of await times(4, () => send(gw))) expect(result.task.metadata).not.toEqual(metadata);
  draining.clear();
  await expect.poll(() => gw.metric('agent_up')).toBe(2);
});

test('with every replica down the caller gets a 502, and the first one back is used at once', async () => {
  const replicas = await times(2, () => sdkAgent());
  const gw = await gateway(configFor(replicas));
  await Promise.all(replicas.map((replica) => replica.stop()));
  expect(await send(gw)).toMatchObject({ status: 502, verdict: 'AGENT_UNREACHABLE' });
  await replicas[1].start();
  expect((await send(gw)).verdict).toBe('ok');
});

test('agents on one host are called over the same connections', async () => {
  const sockets = new Set();
  const { url } = await scriptedAgent(({ response, result }) => {
    sockets.add(response.socket);
    result({ task: taskIn('COMPLETED') });
  });
  const names = Array.from({ length: 12 }, (_, nth) => `agent-${nth}`);
  const gw = await gateway({ agents: Object.fromEntries(names.map((name) => [name, { url }])) });
  for (const name of names) expect((await answerTo(gw.agentUrl(name), 'SendMessage', saying('hi'))).verdict).toBe('ok');
  expect(sockets.size).toBeLessThan(4);
});
