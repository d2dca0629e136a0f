import { beforeAll, describe, expect, test } from 'vitest';
import { API_KEY_SECURITY, scriptedAgent, sdkAgent, sdkClient } from '../../support/agents.js';
import { testCa } from '../../support/certificates.js';
import {
  answerTo,
  as,
  consumersNamed,
  STORAGE_PAGE,
  saying,
  sharedStore,
  sumOver,
  tally,
  taskIn,
  times,
  twoGateways,
} from '../../support/fleet.js';
import { collect } from '../../support/http.js';
import { hasRedis, startCluster, startRedis } from '../../support/redis.js';

const ACL = STORAGE_PAGE.match(/^user gateway on >PASSWORD (.*)/m)[1].replace('~a2a-gateway:', '~fleet:');
const LOGIN = { username: 'admin', password: 'admin' };
const USERS = ['user default off', 'user admin on >admin ~* +@all', `user gateway on >secret ${ACL}`];

describe.skipIf(!hasRedis).each([
  ['one Redis', startRedis],
  ['a Cluster', startCluster],
])('two gateway processes on %s, with TLS and an ACL', (_name, start) => {
  let [redis, replicas, forgotten, gateways, config] = [null, null, null, null, null];
  let forgottenState = 'WORKING';

  beforeAll(async () => {
    const ca = testCa();
    redis = await start({ tls: ca, config: USERS, login: LOGIN });
    replicas = await times(3, () => sdkAgent());
    forgotten = await scriptedAgent(({ json, result }) =>
      result(json.method === 'GetTask' ? taskIn(forgottenState, json.params.id) : { task: taskIn('WORKING') }),
    );
    const urls = [redis.store.redis].flat().map((url) => url.replace('//', '//gateway:secret@'));
    const limits = [{ requests: 10_000, window: '1h' }];
    config = (order) => ({
      store: sharedStore(redis, { redis: urls, ca: ca.caFile, prefix: 'fleet:' }),
      consumers: consumersNamed('ann', 'bob', 'cy'),
      defaults: { limits, maxStreamsPerCaller: 50, maxOpenTasksPerCaller: 50, tasks: { followUp: '0s' } },
      agents: {
        owned: { url: order.map(({ url }) => url), security: API_KEY_SECURITY },
        open: { url: order.map(({ url }) => url), security: { requirements: [] } },
        counted: { url: replicas[0].url, security: { requirements: [] } },
        forgotten: { url: forgotten.url, security: { requirements: [] }, tasks: { followUp: '1s' } },
      },
    });
    gateways = await twoGateways(config(replicas));
  });

  const clients = (agent, who, dialect = {}) =>
    times(2, (i) => sdkClient(gateways[i].agentUrl(agent), { ...as(who), ...dialect }));
  const holderOf = (taskId) => replicas.findIndex(({ turns }) => turns.some((turn) => turn.taskId === taskId));

  test('a task started through one is its owner’s, and nobody else’s, through the other', async () => {
    const [one, two] = await clients('owned', 'ann');
    const { taskId, contextId } = await one.send('ask');
    const callsBefore = replicas.flatMap((replica) => replica.calls()).length;
    for (const [method, params] of [
      ['GetTask', { id: taskId }],
      ['CancelTask', { id: taskId }],
      ['SendMessage', saying('mine now', { taskId })],
      ['SendMessage', saying('mine now', { contextId })],
    ]) {
      expect((await answerTo(gateways[1].agentUrl('owned'), method, params, as('bob'))).verdict).toBe('TASK_NOT_FOUND');
    }
    expect(replicas.flatMap((replica) => replica.calls())).toHaveLength(callsBefore);
    expect((await two.send('yes', { taskId, contextId })).state).toBe('completed');
  });

  test('of two callers who pick one new context id at once, one gets it', async () => {
    const pairs = await times(10, (round) =>
      times(2, async (i) => {
        const params = saying('hi', { contextId: `picked-${round}` });
        return (await answerTo(gateways[i].agentUrl('owned'), 'SendMessage', params, as(['ann', 'bob'][i]))).verdict;
      }),
    );
    expect(pairs.map((pair) => pair.sort())).toEqual(Array(10).fill(['TASK_NOT_FOUND', 'ok']));
  });

  test.each(['owned', 'open'])('calls reach the replica that holds the task or context (%s)', async (agent) => {
    await Promise.all(
      gateways.map((gateway) =>
        gateway.reload(config(agent === 'open' ? replicas.toReversed() : [replicas[1], replicas[0], replicas[2]])),
      ),
    );
    const [one, two] = await clients(agent, 'ann', { binding: 'rest' });
    const tasks = [];
    for (let i = 0; i < 6; i++) tasks.push(await one.send('ask'));
    expect(new Set(tasks.map(({ taskId }) => holderOf(taskId))).size).toBe(3);
    expect(await gateways[1].reload(config([replicas[2], replicas[0], replicas[1]]))).toBe(true);

    // Backwards, so that taking turns cannot hit the right replicas by chance.
    for (const { taskId, contextId } of tasks.toReversed()) {
      expect((await two.get(taskId)).state).toBe('input_required');
      const sibling = await two.send('hi', { contextId });
      expect(holderOf(sibling.taskId)).toBe(holderOf(taskId));
      expect((await collect(two.stream('yes', { taskId, contextId }))).at(-1).state).toBe('completed');
    }
  });

  test("a caller's task list covers all replicas and both gateways", async () => {
    const both = await clients('owned', 'cy');
    const ids = [];
    for (let i = 0; i < 6; i++) ids.push((await both[i % 2].send('hi')).taskId);
    expect(new Set(ids.map(holderOf)).size).toBe(3);
    const { result } = await answerTo(gateways[1].agentUrl('owned'), 'ListTasks', {}, as('cy'));
    expect([result.totalSize, result.tasks.map(({ id }) => id).sort()]).toEqual([6, ids.sort()]);
  });

  test('a task started through one and polled through both is counted once', async () => {
    const both = await clients('counted', 'ann');
    const { taskId } = await both[0].send('hold', { wait: false });
    await expect.poll(async () => (await both[1].get(taskId)).state).toBe('working');
    for (const gateway of gateways) await expect.poll(() => gateway.metric('tasks_open', { agent: 'counted' })).toBe(1);
    replicas[0].release(taskId);
    const polls = async () => tally(await times(20, async (i) => (await both[i % 2].get(taskId)).state));
    await expect.poll(polls).toEqual({ completed: 20 });
    for (const gateway of gateways) await expect.poll(() => gateway.metric('tasks_open', { agent: 'counted' })).toBe(0);
    expect(await sumOver(gateways, 'tasks_started_total', { agent: 'counted' })).toBe(1);
    expect(await sumOver(gateways, 'tasks_finished_total', { agent: 'counted' })).toBe(1);
  });

  test('only one of them follows up a task that nobody comes back for', async () => {
    forgottenState = 'COMPLETED';
    await times(20, (i) => answerTo(gateways[i % 2].agentUrl('forgotten'), 'SendMessage', saying('hi')));
    await expect.poll(() => sumOver(gateways, 'tasks_finished_total', { agent: 'forgotten' })).toBe(20);
    const requests = forgotten.calls().map(({ body }) => JSON.parse(body));
    const asked = requests.filter(({ method }) => method === 'GetTask').map(({ params }) => params.id);
    expect(Object.values(tally(asked))).toEqual(Array(20).fill(1));
  });

  test('every key has the prefix and expires, and the ACL refused nothing', async () => {
    const [client] = await clients('owned', 'ann');
    await client.stream('hold').next();
    const nodes = redis.nodes ?? [redis];
    const keys = Object.entries(Object.assign({}, ...(await Promise.all(nodes.map((node) => node.keys())))));
    expect(keys.length).toBeGreaterThan(5);
    expect(keys.filter(([key, life]) => !key.startsWith('fleet:') || life === -1)).toEqual([]);
    for (const node of nodes) expect(await node.command('acl', 'log')).toEqual([]);
    expect(await sumOver(gateways, 'store_errors_total')).toBe(0);
    expect(gateways.map(({ process }) => process.stdout).join()).not.toContain('secret');
  });
});
