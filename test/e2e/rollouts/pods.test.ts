import { expect, onTestFinished, test, vi } from 'vitest';
import { Upstream } from '../../../src/upstream/upstream.js';
import { answerTo, as, times } from '../../support/fleet.js';
import { gateway } from '../../support/gateway.js';
import { clientOf, configFor, holderOf, inTurn, replica } from './setup.js';

/** A gateway with two replicas, and its `Upstream`, for a test that plays the part of discovery. */
async function discovered() {
  const start = vi.spyOn(Upstream.prototype, 'start');
  onTestFinished(() => start.mockRestore());
  const replicas = await times(2, () => replica());
  const config = (settings) =>
    configFor(
      replicas.map(({ url }) => url),
      settings,
    );
  const gw = await gateway(config());
  const pod = (id, nth, fields) => ({ id, name: `pod-${id}`, url: replicas[nth].url, ...fields });
  return { gw, config, replicas, pod, upstream: start.mock.contexts[0], client: await clientOf(gw) };
}

test('a terminating pod serves its tasks, and its context moves for good', async () => {
  const { upstream, client, replicas, pod } = await discovered();
  upstream.setReplicas([pod('old', 0)]);
  const { taskId, contextId } = await client.send('ask');
  upstream.setReplicas([pod('old', 0, { terminating: true }), pod('new', 1)]);
  expect(holderOf(replicas, await client.send('hi', { contextId }))).toBe(1);
  expect((await client.send('yes', { taskId, contextId })).state).toBe('completed');

  upstream.setReplicas([pod('old', 0), pod('new', 1)]);
  expect(holderOf(replicas, await client.send('hi', { contextId }))).toBe(1);
});

test('a pod that takes over an address inherits no task and no context', async () => {
  const { gw, upstream, client, replicas, pod } = await discovered();
  upstream.setReplicas([pod('old', 0)]);
  const { contextId } = await client.send('ask');
  upstream.setReplicas([pod('reuser', 0, { weight: 0 }), pod('other', 1)]);
  expect(holderOf(replicas, await client.send('hi', { contextId }))).toBe(1);
  expect((await gw.admin('/api/agents/a')).rollout).toMatchObject({ openTasks: { reuser: 0 }, orphanedTasks: 1 });
  expect(await gw.metric('agent_up', { replica: 'pod-other' })).toBe(1);
});

test('an agent with no replica keeps its card, and refuses every call with the cause', async () => {
  const { gw, upstream, client, pod } = await discovered();
  const { taskId } = await client.send('ask');
  upstream.setReplicas([]);
  expect((await fetch(`${gw.agentUrl('a')}.well-known/agent-card.json`)).status).toBe(200);
  await expect(client.send('hi')).rejects.toThrow('no replica running');
  for (const [method, params] of Object.entries({ GetTask: { id: taskId }, ListTasks: {} }))
    expect((await answerTo(gw.agentUrl('a'), method, params, as('ann'))).verdict, method).toBe('AGENT_UNREACHABLE');
  expect(await gw.metric('requests_total', { outcome: 'upstream_failure' })).toBe(3);
  upstream.setReplicas([pod('new', 1)]);
  expect((await client.send('hi')).state).toBe('completed');
});

test('an overridden weight outlasts a reload that rebuilds the agent', async () => {
  const { gw, config, upstream, client, replicas } = await discovered();
  upstream.overrideWeight(replicas[0].url, 0);
  await gw.reload(config({ timeouts: { idle: '2h' } }));
  expect(await inTurn(3, async () => holderOf(replicas, await client.send('hi')))).toEqual([1, 1, 1]);
});
