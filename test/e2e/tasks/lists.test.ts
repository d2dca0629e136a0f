import { ListTasksRequest } from '@a2a-js/sdk';
import { describe, expect, it } from 'vitest';
import { API_KEY_SECURITY, sdkAgent, sdkClient } from '../../support/agents.js';
import { answerTo, as, consumersNamed, saying, times } from '../../support/fleet.js';
import { gateway } from '../../support/gateway.js';
import { KEY_CARD, puppetAgent, taskMetrics } from './support.js';

const consumers = consumersNamed('alice', 'bob', 'root');
const idsOf = ({ tasks }) => tasks.map(({ id }) => id);

describe.each(['jsonrpc', 'rest'])('the official client over %s', (binding) => {
  it('lists its own tasks by every filter, in pages', async () => {
    const agent = await sdkAgent({ security: API_KEY_SECURITY });
    const gw = await gateway({ consumers, agents: { a: { url: agent.url, seeAllTasks: ['root'] } } });
    const connect = (name) => sdkClient(gw.agentUrl('a'), { binding, ...as(name) });
    const [alice, bob, root] = await Promise.all(['alice', 'bob', 'root'].map(connect));
    const list = (client, query = {}) => client.sdk.listTasks(ListTasksRequest.fromJSON(query));
    async function later(act) {
      const now = Date.now();
      await expect.poll(() => Date.now()).toBeGreaterThan(now);
      return act();
    }
    const held = await alice.send('hold', { wait: false });
    const first = await later(() => alice.send('first'));
    const failed = await later(() => alice.send('fail', { contextId: first.contextId }));
    const others = await later(() => bob.send('other'));
    await later(() => agent.release(held.taskId));
    const [H, F, X] = [held, first, failed].map(({ taskId }) => taskId);

    expect(idsOf(await list(alice, { status: 'TASK_STATE_COMPLETED' }))).toEqual([H, F]);
    expect(idsOf(await list(alice, { statusTimestampAfter: failed.raw.status.timestamp }))).toEqual([H, X]);
    expect(await list(alice, { contextId: first.contextId })).toMatchObject({
      tasks: [{ id: X }, { id: F }],
      totalSize: 2,
    });
    expect(await list(bob, { contextId: first.contextId })).toMatchObject({ tasks: [], totalSize: 0 });
    expect(idsOf(await list(root))).toEqual([H, others.taskId, X, F]);

    const page = await list(alice, { pageSize: 2 });
    expect(page).toMatchObject({ tasks: [{ id: H, artifacts: [] }, { id: X }], pageSize: 2, totalSize: 3 });
    expect(page.tasks[0].history).not.toEqual([]);
    const rest = { pageSize: 2, pageToken: page.nextPageToken, includeArtifacts: true, historyLength: 0 };
    const last = { id: F, history: [], artifacts: [{ artifactId: 'result' }] };
    expect(await list(alice, rest)).toMatchObject({ tasks: [last], nextPageToken: '', totalSize: 3 });
    await expect(list(alice, { pageToken: 'made-up' })).rejects.toThrow('List again from the first page');
  });
});

async function withPuppet() {
  const agent = await puppetAgent(KEY_CARD);
  const gw = await gateway({ consumers, agents: { a: { url: agent.url, seeAllTasks: ['root'] } } });
  const call = (method, params = {}, name = 'alice') => answerTo(gw.agentUrl('a'), method, params, as(name));
  return { agent, gw, call };
}

it('fetches eight tasks at a time, and never asks the agent for its list', async () => {
  const { agent, call } = await withPuppet();
  await times(30, (nth) => call('SendMessage', saying(`t${nth}`)));
  let [active, most, open] = [0, 0, () => {}];
  const gate = new Promise<void>((resolve) => {
    open = resolve;
  });
  agent.beforeGet = async () => {
    most = Math.max(most, ++active);
    await gate;
    active--;
  };
  const listing = call('ListTasks');
  await expect.poll(() => active).toBeGreaterThanOrEqual(8);
  open();
  expect([(await listing).result.tasks.length, most]).toEqual([30, 8]);
  expect(agent.calls().filter(({ body }) => body.includes('ListTasks'))).toEqual([]);
});

it('stops counting tasks that the agent has forgotten', async () => {
  const { agent, gw, call } = await withPuppet();
  for (const id of ['done', 'open', 'kept']) await call('SendMessage', saying(id));
  agent.move('done', 'COMPLETED');
  await call('GetTask', { id: 'done' });
  for (const id of ['done', 'open']) agent.tasks.delete(id);
  for (const pageSize of [50, 1]) {
    const { result } = await call('ListTasks', { pageSize });
    expect(result).toMatchObject({ tasks: [{ id: 'kept' }], totalSize: 1, nextPageToken: '' });
  }
  await expect.poll(() => taskMetrics(gw, 'a')).toMatchObject({ abandoned: 1, 'finished completed': 1 });
});

it('keeps a task that the agent hides from a caller who sees all', async () => {
  const { agent, gw, call } = await withPuppet();
  await call('SendMessage', saying('t'));
  const hidden = agent.tasks.get('t');
  agent.tasks.clear();
  expect((await call('ListTasks', {}, 'root')).result.tasks).toEqual([]);
  agent.tasks.set('t', hidden);
  expect(idsOf((await call('ListTasks')).result)).toEqual(['t']);
  expect(await taskMetrics(gw, 'a')).not.toHaveProperty('abandoned');
});

it('fails, and does not come back short, when the agent is down', async () => {
  const { agent, call } = await withPuppet();
  await call('SendMessage', saying('t'));
  await agent.stop();
  expect((await call('ListTasks')).status).toBe(502);
});
