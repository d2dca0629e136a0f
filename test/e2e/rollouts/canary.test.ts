import { describe, expect, test } from 'vitest';
import { scriptedAgent } from '../../support/agents.js';
import { hasChromium, openConsole, shows, startBrowser, textsOf } from '../../support/browser.js';
import { answerTo, as, saying, sharedStore, sumOver, tally, taskIn, times } from '../../support/fleet.js';
import { gateway, gatewayProcess } from '../../support/gateway.js';
import { grpcGateway } from '../../support/grpc.js';
import { collect } from '../../support/http.js';
import { hasRedis, startRedis } from '../../support/redis.js';
import { clientOf, configFor, holderOf, inTurn, replica } from './setup.js';

const failing = () =>
  replica({
    behave(turn) {
      turn.status('working');
      turn.status(turn.text === 'ask' ? 'input_required' : 'failed');
    },
  });
const isSend = ({ body }) => body.includes('SendMessage');
const released = (replicas, ...weights) =>
  replicas.map(({ url }, nth) => ({ url, weight: weights[nth], release: `v${nth + 1}` }));

test.each(['jsonrpc', 'grpc'])('a 90/10 canary shows its failing release in the metrics, over %s', async (binding) => {
  const replicas = [await replica(), await failing()];
  const gw = await grpcGateway(configFor(released(replicas, 9, 1)));
  const client = await clientOf(gw, binding);
  // The stable release is the busier one throughout.
  const held = (await client.stream('hold').next()).value;
  expect(holderOf(replicas, held)).toBe(0);
  await times(29, () => client.send('hi'));

  const finished = (release, state) => gw.metric('tasks_finished_total', { release, state });
  expect([await finished('v1', 'completed'), await finished('v1', 'failed')]).toEqual([26, 0]);
  expect([await finished('v2', 'completed'), await finished('v2', 'failed')]).toEqual([0, 3]);
  expect(await gw.metric('tasks_started_total')).toBe(30);
  expect(await gw.metric('task_duration_seconds_count', { release: 'v2' })).toBe(3);
  expect(await gw.metric('requests_total', { release: 'v2', binding, outcome: 'ok' })).toBe(3);
  expect((await gw.admin('/api/agents/a')).rollout.releases).toMatchObject([
    { name: 'v1', share: 0.9, open: 1, completed: 26, failed: 0 },
    { name: 'v2', share: 0.1, open: 0, completed: 0, failed: 3 },
  ]);
});

test('polls between sends take none of their turns, and a release that is down loses its share', async () => {
  const replicas = await times(3, () => replica());
  const gw = await gateway(configFor(released(replicas, 3, 1, 4), { affinity: 'off' }));
  const client = await clientOf(gw);
  await replicas[2].stop();
  await inTurn(2, () => client.send('hi'));
  const holders = await inTurn(12, async () => {
    const task = await client.send('hi');
    await client.get(task.taskId).catch(() => {});
    return holderOf(replicas, task);
  });
  expect(tally(holders)).toEqual({ 0: 9, 1: 3 });
});

describe.each(['embedded', ...(hasRedis ? ['Redis'] : [])])('on the %s store', (kind) => {
  /** On Redis, two gateways. */
  async function fleet(url, settings) {
    const store = kind === 'Redis' ? sharedStore(await startRedis()) : undefined;
    const gateways = await inTurn(store ? 2 : 1, () => gateway(configFor(url, settings, store)));
    const reload = (next) => Promise.all(gateways.map((gw) => gw.reload(configFor(next, settings, store))));
    return { gateways, first: gateways[0], last: gateways.at(-1), reload };
  }

  test('a weight of 0 drains a replica with no alert, while its tasks and contexts stay', async () => {
    const replicas = await times(2, () => replica());
    const { first, last, reload } = await fleet(released(replicas, 1, 0), { health: { interval: '50ms' } });
    const [before, after] = [await clientOf(first), await clientOf(last)];
    const waiting = await times(2, () => before.send('ask'));
    const stream = before.stream('hold');
    const held = (await stream.next()).value;
    await reload(released(replicas, 0, 1));
    const open = async () => Object.values((await last.admin('/api/agents/a')).rollout.openTasks);
    expect(await open()).toEqual([3, 0]);

    for (const task of await times(3, () => after.send('hi'))) expect(holderOf(replicas, task)).toBe(1);
    expect(holderOf(replicas, await after.send('hi', { contextId: held.contextId }))).toBe(0);
    for (const { taskId, contextId } of waiting)
      expect((await after.send('yes', { taskId, contextId })).state).toBe('completed');
    replicas[0].release(held.taskId);
    expect((await collect(stream)).at(-1).state).toBe('completed');
    await expect.poll(open).toEqual([0, 0]);

    await replicas[0].stop();
    await expect.poll(async () => (await last.admin('/api/agents/a')).replicas[0].healthy).toBe(false);
    expect(await last.admin('/api/agents/a')).toMatchObject({ health: 'up', problems: [] });
    const ups = (await last.metrics()).filter(({ name }) => name === 'a2a_gateway_agent_up');
    expect(ups).toMatchObject([{ labels: { replica: replicas[1].url }, value: 1 }]);
  });

  test('a task counts under the release where it began, though its replica now has another', async () => {
    const { url } = await replica();
    const { gateways, first, last, reload } = await fleet([{ url, release: 'v1' }]);
    const { taskId, contextId } = await (await clientOf(first)).send('ask');
    await reload([{ url, release: 'v2' }]);
    await (await clientOf(last)).send('fail', { taskId, contextId });
    const failed = (release) => sumOver(gateways, 'tasks_finished_total', { release, state: 'failed' });
    expect([await failed('v1'), await failed('v2')]).toEqual([1, 0]);
    expect(await last.metric('requests_total', { release: 'v2' })).toBe(1);
    expect((await first.admin('/api/tasks')).tasks).toMatchObject([{ release: 'v1', state: 'failed' }]);
  });

  test('when a replica leaves, its context moves once, and its open task is abandoned under its release', async () => {
    const replicas = await times(3, () => replica());
    const { gateways, first, last, reload } = await fleet(released(replicas, 1, 0, 0), { tasks: { followUp: '1s' } });
    const { taskId, contextId } = await (await clientOf(first)).send('ask');
    await reload(released(replicas, 1, 1, 1).slice(1));
    const client = await clientOf(last);
    const holders = await inTurn(4, async () => holderOf(replicas, await client.send('hi', { contextId })));
    expect(holders).toEqual([1, 1, 1, 1]);
    await expect(client.get(taskId)).rejects.toThrow(/not found/i);
    await expect.poll(() => sumOver(gateways, 'tasks_abandoned_total', { release: 'v1' }), { timeout: 20_000 }).toBe(1);
    await reload(released(replicas, 0, 1, 1));
    expect((await last.admin('/api/agents/a')).rollout.releases[0]).toMatchObject({ open: 0, abandoned: 1 });
  });

  test('open tasks are counted past one batch of records', async () => {
    const replicas = await times(2, () => scriptedAgent(({ result }) => result({ task: taskIn('WORKING') })));
    const { first, last } = await fleet(released(replicas, 9, 1));
    await inTurn(10, () => times(30, () => answerTo(first.agentUrl('a'), 'SendMessage', saying('hi'), as('ann'))));
    const { openTasks } = (await last.admin('/api/agents/a')).rollout;
    expect(Object.values(openTasks)).toEqual(replicas.map((it) => it.calls().filter(isSend).length));
  });

  test("a public agent's context stays on its only replica when a canary is added", async () => {
    const replicas = await times(2, () => replica());
    const { first, last, reload } = await fleet(replicas[0].url, { security: { requirements: [] } });
    const { contextId } = await (await clientOf(first)).send('hi');
    await reload(released(replicas, 0, 1));
    expect(holderOf(replicas, await (await clientOf(last)).send('hi', { contextId }))).toBe(0);
  });
});

test.skipIf(!hasChromium)('the console compares releases, and shows what a draining replica holds', async () => {
  const replicas = [await replica(), await failing()];
  const gw = await gatewayProcess(configFor(released(replicas, 1, 1)));
  const client = await clientOf(gw);
  for (const text of ['hi', 'hi', 'ask', 'ask']) await client.send(text);
  await gw.reload(configFor(released(replicas, 1, 0)));
  const page = await openConsole(await startBrowser(), gw, '/agents/a');
  await textsOf(page, '.releases tbody td').toEqual([
    ...['v11 replica', '100%', '1', '1', '0', '0', '0', '0', '0%'],
    ...['v21 replica', '0%', '1', '0', '1', '0', '0', '0', '100%'],
  ]);
  await shows(page, 'v2 · weight 0 · 1 open task');
  await shows(page, 'Draining');
});
