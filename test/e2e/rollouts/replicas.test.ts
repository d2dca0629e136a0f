import { describe, expect, test } from 'vitest';
import { scriptedAgent } from '../../support/agents.js';
import { testCa } from '../../support/certificates.js';
import { resolving } from '../../support/dns.js';
import { answerTo, as, consumersNamed, saying, tally, taskIn, times } from '../../support/fleet.js';
import { gateway } from '../../support/gateway.js';
import { grpcGateway } from '../../support/grpc.js';
import { collect, freePort, rpc } from '../../support/http.js';
import { withTeams } from '../sources/setup.js';
import { clientOf, configFor, holderOf, inTurn, replica } from './setup.js';

const urlsOf = (replicas) => replicas.map(({ url }) => url);
const call = (gw, method, params) => answerTo(gw.agentUrl('a'), method, params, as('ann'));
const idsOf = async (gw) => (await gw.admin('/api/agents/a')).replicas.map(({ id }) => id);

/** Replicas over one database: each knows every task. `seen` has the position of the one that took each call. */
async function sharingReplicas(options = () => ({})) {
  const seen = [];
  const replicas = await inTurn(2, (nth) =>
    scriptedAgent(
      ({ json: { method, params }, result, request }) => {
        seen.push(nth);
        const task = { ...taskIn('WORKING', params.id ?? params.message.taskId), contextId: 'shared' };
        task.metadata = { host: request.headers.host, servername: request.socket.servername };
        result(method === 'GetTask' ? task : { task });
      },
      {},
      options(nth),
    ),
  );
  return { replicas, seen };
}

describe.each(['jsonrpc', 'grpc'])('over %s', (binding) => {
  test('replicas come and go under open streams, which all end well', async () => {
    const replicas = await times(3, () => replica());
    const gw = await grpcGateway(configFor(urlsOf(replicas.slice(0, 2))));
    const client = await clientOf(gw, binding);
    const streams = [client.stream('hold'), client.stream('hold')];
    const held = await inTurn(2, async (nth) => (await streams[nth].next()).value);
    expect(held.map((task) => holderOf(replicas, task))).toEqual([0, 1]);

    await gw.reload(configFor(urlsOf(replicas.slice(1))));
    await expect.poll(async () => holderOf(replicas, await client.send('hi'))).toBe(2);
    for (const [nth, { taskId }] of held.entries()) {
      replicas[nth].release(taskId);
      expect((await collect(streams[nth])).at(-1).state).toBe('completed');
    }
  });

  test('resolve: addresses dials the address of a name that only the mock knows', async () => {
    const agent = await replica();
    resolving({ 'agent.test': ['127.0.0.1'] });
    const url = `http://agent.test:${agent.port}`;
    const gw = await grpcGateway(configFor(url, { resolve: 'addresses' }));
    expect((await (await clientOf(gw, binding)).send('hi')).state).toBe('completed');
    expect(agent.grpc.calls.map((it) => it.getHost())).toEqual(
      binding === 'grpc' ? [agent.grpc.address.replace('127.0.0.1', 'agent.test')] : [],
    );
  });
});

test('a change of weights keeps the connection and the card', async () => {
  const sockets = new Set();
  const answer = ({ request, result }) => sockets.add(request.socket) && result({ task: taskIn('COMPLETED') });
  const [agent, idle] = await times(2, () => scriptedAgent(answer));
  const settings = { timeouts: { keepAlive: '50s' } };
  const weighing = (weight) =>
    configFor(
      [
        { url: agent.url, weight },
        { url: idle.url, weight: 0 },
      ],
      settings,
    );
  const gw = await gateway(weighing(1));
  await call(gw, 'SendMessage', saying('hi'));
  await gw.reload(weighing(5));
  await call(gw, 'SendMessage', saying('hi'));
  expect([sockets.size, await gw.metric('card_fetches_total')]).toEqual([1, 1]);
});

test('with every weight at 0 new work is refused, and tasks are still served', async () => {
  const { url } = await replica();
  const gw = await gateway(configFor(url));
  const client = await clientOf(gw);
  const { taskId, contextId } = await client.send('ask');
  await gw.reload(configFor([{ url, weight: 0 }]));
  await expect(client.send('hi')).rejects.toThrow('no replica that takes new work');
  expect((await gw.metrics()).filter(({ name }) => name.endsWith('agent_up'))).toMatchObject([{ value: 0 }]);
  expect((await client.send('yes', { taskId, contextId })).state).toBe('completed');
});

test.each([
  ['context', { 0: 4 }, { 0: 4 }],
  ['task', { 0: 4 }, { 0: 2, 1: 2 }],
  ['off', { 0: 2, 1: 2 }, { 0: 2, 1: 2 }],
])('affinity: %s', async (affinity, polls, newTasks) => {
  const { replicas, seen } = await sharingReplicas();
  const gw = await gateway(configFor(urlsOf(replicas), { affinity }));
  const { id, contextId } = (await call(gw, 'SendMessage', saying('hi'))).result.task;
  await inTurn(4, () => call(gw, 'GetTask', { id }));
  expect(tally(seen.splice(0).slice(1))).toEqual(polls);
  await inTurn(4, () => call(gw, 'SendMessage', saying('hi', { contextId })));
  expect(tally(seen)).toEqual(newTasks);
});

describe('resolve: addresses', () => {
  const settings = { resolve: 'addresses', health: { interval: '50ms' } };

  // Only Linux routes all of 127.0.0.0/8.
  test.runIf(process.platform === 'linux')('follows DNS, and keeps Host and the TLS name', async () => {
    const ca = testCa();
    const tls = ca.server(['DNS:agent.test']);
    const port = await freePort();
    const { seen } = await sharingReplicas((nth) => ({ tls, port, host: `127.0.0.${nth + 1}` }));
    const zone = { 'agent.test': ['127.0.0.1'] };
    const lookups = resolving(zone);
    const url = `https://agent.test:${port}`;
    const gw = await gateway(configFor(url, { ...settings, affinity: 'task', tls: { ca: ca.caFile } }));
    const send = () => call(gw, 'SendMessage', saying('hi'));
    const { id, metadata } = (await send()).result.task;
    expect(metadata).toEqual({ host: `agent.test:${port}`, servername: 'agent.test' });

    zone['agent.test'] = ['127.0.0.2', '127.0.0.1'];
    await expect.poll(async () => (await send()) && seen.at(-1)).toBe(1);
    seen.length = 0;
    await inTurn(3, () => call(gw, 'GetTask', { id }));
    expect(seen).toEqual([0, 0, 0]);

    zone['agent.test'] = undefined;
    const asked = lookups.length;
    await expect.poll(() => lookups.length).toBeGreaterThan(asked + 2);
    expect(await idsOf(gw)).toEqual([`${url}#127.0.0.1`, `${url}#127.0.0.2`]);
    expect(gw.logs.filter(({ msg }) => msg.includes('does not resolve'))).toHaveLength(1);
    expect((await send()).verdict).toBe('ok');

    zone['agent.test'] = ['127.0.0.2'];
    await expect.poll(() => idsOf(gw)).toEqual([`${url}#127.0.0.2`]);
  });

  test("a team's file may use it, with weights, and still cannot reach the gateway's listener", async () => {
    const { port } = await replica();
    resolving({ 'agent.test': ['127.0.0.1'] });
    const at = (port) => ({ url: [{ url: `http://agent.test:${port}`, weight: 2, release: 'v1' }], ...settings });
    const gw = await withTeams({ t: { agents: { a: at(port) } } }, { consumers: consumersNamed('ann') });
    expect((await call(gw, 'SendMessage', saying('hi'))).verdict).toBe('ok');
    expect(await gw.metric('tasks_started_total', { release: 'v1' })).toBe(1);
    await gw.write('u', { agents: { b: at(new URL(gw.adminUrl).port) } });
    const problems = async () => JSON.stringify((await gw.admin('/api/agents/b')).problems);
    await expect.poll(problems).toContain("one of the gateway's own listeners");
  });

  test('an agent whose name does not resolve yet is down, says why, and is served once it does', async () => {
    const { port } = await replica();
    const zone = {};
    resolving(zone);
    const gw = await gateway(configFor(`http://agent.test:${port}`, settings));
    const refused = await rpc(gw.agentUrl('a'), 'SendMessage', saying('hi'), as('ann'));
    expect((await refused.json()).error.message).toContain('no replica running');
    expect((await gw.metrics()).filter(({ name }) => name.endsWith('agent_up'))).toMatchObject([{ value: 0 }]);
    expect(await gw.admin('/api/agents/a')).toMatchObject({
      health: 'down',
      problems: [{ message: 'It has no replica.' }],
    });
    zone['agent.test'] = ['127.0.0.1'];
    await expect.poll(async () => (await call(gw, 'SendMessage', saying('hi'))).verdict).toBe('ok');
  });
});
