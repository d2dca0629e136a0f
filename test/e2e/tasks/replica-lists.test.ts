import { ListTasksRequest } from '@a2a-js/sdk';
import { expect, it } from 'vitest';
import { sdkAgent, sdkClient } from '../../support/agents.js';
import { answerTo, as, consumersNamed, saying, times } from '../../support/fleet.js';
import { gateway } from '../../support/gateway.js';
import { KEY_CARD, puppetAgent } from './support.js';

const idsOf = (tasks) => tasks.map(({ id }) => id);

async function allPages(list) {
  const pages = [await list(undefined)];
  while (pages.at(-1).nextPageToken) pages.push(await list(pages.at(-1).nextPageToken));
  return pages;
}

it.each(['jsonrpc', 'rest'])(
  "a public agent's list over %s has every replica's tasks, newest first",
  async (binding) => {
    const replicas = await times(2, () => sdkAgent());
    const gw = await gateway({ agents: { a: { url: replicas.map(({ url }) => url) } } });
    const client = await sdkClient(gw.agentUrl('a'), { binding });
    const sent = [];
    for (let nth = 0; nth < 11; nth++) {
      const now = Date.now();
      await expect.poll(Date.now, { interval: 1 }).toBeGreaterThan(now);
      sent.unshift((await client.send(nth % 3 ? 'hi' : 'fail')).taskId);
    }
    const list = (query) => client.sdk.listTasks(ListTasksRequest.fromJSON(query));
    expect(replicas.map(({ turns }) => turns.length > 0)).toEqual([true, true]);
    expect(await list({})).toMatchObject({ tasks: sent.map((id) => ({ id })), totalSize: 11, nextPageToken: '' });
    expect((await list({ status: 'TASK_STATE_FAILED' })).tasks).toHaveLength(4);

    const pages = await allPages((pageToken) => list({ pageSize: 3, pageToken }));
    expect(pages.map(({ tasks, totalSize }) => [tasks.length, totalSize]).join(' ')).toBe('3,11 3,11 3,11 2,11');
    expect(pages.flatMap(({ tasks }) => idsOf(tasks))).toEqual(sent);
    expect(Buffer.from(pages[0].nextPageToken, 'base64url').toString()).not.toContain('127.0.0.1');
    await expect(list({ pageToken: 'made-up' })).rejects.toThrow('List again from the first page');

    await replicas[0].stop();
    expect(idsOf((await list({})).tasks)).toEqual(replicas[1].turns.map(({ taskId }) => taskId).reverse());
  },
);

it("every page of a merged list that lacks a replica's tasks says so", async () => {
  const replicas = await times(2, () => sdkAgent());
  const gw = await gateway({ agents: { a: { url: replicas.map(({ url }) => url) } } });
  for (let nth = 0; nth < 4; nth++) await answerTo(gw.agentUrl('a'), 'SendMessage', saying('hi'));
  async function missingByPage() {
    const pages = await allPages(async (pageToken) => {
      const { result, headers } = await answerTo(gw.agentUrl('a'), 'ListTasks', { pageSize: 1, pageToken });
      return { ...result, missing: headers.get('x-a2a-gateway-missing-replicas') };
    });
    return pages.map(({ missing }) => missing);
  }
  expect(await missingByPage()).toEqual([null, null, null, null]);
  await replicas[0].stop();
  expect(await missingByPage()).toEqual(['1', '1']);
});

it('a merged list shows a task once when replicas share a database, and hides those that have an owner', async () => {
  const agent = await sdkAgent();
  const consumers = consumersNamed('alice');
  const gw = await gateway({ consumers, agents: { a: { url: agent.url } } });
  const call = async (...call) => (await answerTo(gw.agentUrl('a'), ...call)).result;
  await call('SendMessage', saying('private'), as('alice'));
  const twice = {
    url: [agent.url, `${agent.url}/again`],
    card: { url: `${agent.url}/.well-known/agent-card.json` },
    endpoints: { jsonrpc: new URL(agent.calls()[0].url, agent.url).href },
    security: { requirements: [] },
  };
  expect(await gw.reload({ consumers, agents: { a: twice } })).toBe(true);
  const sent = await times(5, async () => (await call('SendMessage', saying('hi'))).task);
  const pages = await allPages((pageToken) => call('ListTasks', { pageSize: 2, pageToken }));
  expect(pages.flatMap(({ tasks }) => idsOf(tasks)).sort()).toEqual(idsOf(sent).sort());
  expect(pages.at(-1).totalSize).toBe(5);
});

it('a merged list takes in a replica that needs translation, and does without one that has no lists', async () => {
  const replicas = await Promise.all(
    [{ bindings: ['jsonrpc'] }, { bindings: ['rest'] }, { version: '0.3' }].map(sdkAgent),
  );
  const sendTo = async ({ url }, binding) => (await (await sdkClient(url, { binding })).send('hi')).taskId;
  const sent = [await sendTo(replicas[0], 'jsonrpc'), await sendTo(replicas[1], 'rest')];
  const gw = await gateway({ agents: { a: { url: replicas.map(({ url }) => url) } } });
  const pages = await allPages(
    async (pageToken) => (await answerTo(gw.agentUrl('a'), 'ListTasks', { pageSize: 1, pageToken })).result,
  );
  expect(pages.flatMap(({ tasks }) => idsOf(tasks)).sort()).toEqual(sent.sort());
});

async function owned(replicaCount, taskCount, settings = {}) {
  const replicas = await times(replicaCount, () => puppetAgent(KEY_CARD));
  const agent = { url: replicas.map(({ url }) => url), tasks: { followUp: '0s' }, ...settings };
  const gw = await gateway({ consumers: consumersNamed('alice'), agents: { a: agent } });
  const call = async (method, params) => (await answerTo(gw.agentUrl('a'), method, params, as('alice'))).result;
  for (let nth = 0; nth < taskCount; nth++) await call('SendMessage', saying(`t${nth}`));
  return { replicas, list: (query = {}) => call('ListTasks', query) };
}

it.each([
  ['dead', (replica) => replica.stop()],
  ['frozen', (replica) => Object.assign(replica, { beforeGet: () => new Promise(() => {}) })],
])("a caller's list survives a replica that is %s, whose tasks are shown as last seen", async (_, disable) => {
  const { replicas, list } = await owned(2, 24);
  await disable(replicas[0]);
  const { tasks, totalSize } = await list();
  const incomplete = tasks.filter(({ metadata }) => metadata?.['a2a-gateway.dev/incomplete']);
  expect([tasks.length, totalSize]).toEqual([24, 24]);
  expect(idsOf(incomplete).sort()).toEqual([...replicas[0].tasks.keys()].sort());
  expect(incomplete[0]).toMatchObject({ contextId: `of-${incomplete[0].id}`, status: { state: 'TASK_STATE_WORKING' } });
});

it('artifacts that nobody asked for do not fill a page, and those asked for shorten it', async () => {
  const { replicas, list } = await owned(1, 12, { maxResponseSize: '1MiB' });
  const artifacts = [{ artifactId: 'a', parts: [{ text: 'x'.repeat(300_000) }] }];
  for (const task of replicas[0].tasks.values()) task.artifacts = artifacts;
  const { tasks } = await list();
  expect(tasks.filter(({ artifacts, metadata }) => !artifacts && !metadata)).toHaveLength(12);

  const pages = await allPages((pageToken) => list({ includeArtifacts: true, pageToken }));
  expect(pages.map((page) => page.tasks.length)).toEqual([3, 3, 3, 3]);
  const sizes = pages.flatMap((page) => page.tasks).map((task) => [task.id, task.artifacts[0].parts[0].text.length]);
  expect(sizes.sort()).toEqual(tasks.map(({ id }) => [id, 300_000]).sort());
});

it('a list asks for no task twice, and for at most 25 beyond its page', async () => {
  const { replicas, list } = await owned(1, 40);
  const asked = [];
  replicas[0].beforeGet = (id) => asked.push(id);
  expect((await list()).tasks).toHaveLength(40);
  expect(asked.splice(0)).toHaveLength(40);
  await list({ pageSize: 2 });
  expect(asked.length).toBeLessThanOrEqual(27);
});
