import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scriptedAgent } from '../../support/agents.js';
import { tempFolder } from '../../support/cleanup.js';
import { gateway, gatewayProcess } from '../../support/gateway.js';
import { freePort, rpc, sendJson } from '../../support/http.js';
import { event, HELLO, KEY, OWNED, openStream, proxied, send, task, update } from './setup.js';

const FOLLOWED = { ...OWNED, tasks: { followUp: '100ms' } };

test.each([
  [401, 'UPSTREAM_AUTH_FAILED'],
  [302, 'AGENT_REPLY_UNUSABLE'],
])('a %i whose body never ends is refused, and its connection closed', async (status, reason) => {
  const upstreamAuth = { headers: { authorization: 'Bearer ours' } };
  const endless = ({ response }) => response.writeHead(status, { location: '/elsewhere' }).write('and on');
  const { agent, gw, url } = await proxied(endless, { upstreamAuth });
  expect(await (await rpc(url, 'SendMessage', HELLO)).text()).toContain(reason);
  await expect.poll(() => agent.calls().map(({ closed }) => closed)).toEqual([true]);
  expect((await gw.admin('/api/agents/a')).replicas[0].busy).toBe(0);
});

test('a passthrough request that one replica never got goes to the next, body and all', async () => {
  const agent = await scriptedAgent(({ response, body }) => response.end(body));
  const url = [`http://127.0.0.1:${await freePort()}`, agent.url];
  const card = { url: `${agent.url}/.well-known/agent-card.json` };
  const gw = await gateway({ agents: { a: { url, card, health: { interval: '0s' }, passthrough: ['/files/*'] } } });
  for (const body of ['first', 'second']) {
    expect(await send(`${gw.agentUrl('a')}files/up`, { method: 'PUT', body })).toMatchObject({
      status: 200,
      text: body,
    });
  }
  expect((await gw.admin('/api/agents/a')).replicas.map(({ busy }) => busy)).toEqual([0, 0]);
});

test("passthrough requests and a list's fetches count against a replica's health", async () => {
  const { gw, url } = await proxied(
    ({ json, request, result }) =>
      json?.method === 'SendMessage' ? result({ task: task('TASK_STATE_COMPLETED') }) : request.socket.destroy(),
    { ...OWNED, passthrough: ['/files/*'], health: { interval: '1h' } },
    { takesProbes: true },
  );
  const isHealthy = async () => (await gw.admin('/api/agents/a')).replicas[0].healthy;
  await rpc(url, 'SendMessage', HELLO, { headers: KEY });
  for (const _ of [1, 2]) expect((await send(`${url}files/a`, { method: 'GET', headers: KEY })).status).toBe(502);
  expect(await isHealthy()).toBe(true);
  expect((await rpc(url, 'ListTasks', {}, { headers: KEY })).status).toBe(502);
  await expect.poll(isHealthy, { timeout: 20_000 }).toBe(false);
});

test("a follow-up names the task's caller, so an agent that keeps callers apart finds it", async () => {
  const { gw, url } = await proxied(({ json, request, response, result }) => {
    if (json.method === 'SendMessage') return result({ task: task('TASK_STATE_WORKING') });
    if (request.headers['x-a2a-gateway-caller'] === 'app') return result(task('TASK_STATE_COMPLETED'));
    sendJson(response, { jsonrpc: '2.0', id: json.id, error: { code: -32001, message: 'Task not found' } });
  }, FOLLOWED);
  await rpc(url, 'SendMessage', HELLO, { headers: KEY });
  await expect.poll(() => gw.metric('tasks_finished_total', { state: 'completed' })).toBe(1);
});

test('events that came just before the connection broke are relayed, though the first waits for the store', async () => {
  const events = event({ task: task('TASK_STATE_WORKING') }) + event(update('TASK_STATE_COMPLETED'));
  const { gw, url } = await proxied(
    ({ response }) => openStream(response).write(events, () => response.destroy()),
    OWNED,
  );
  expect(await (await rpc(url, 'SendStreamingMessage', HELLO, { headers: KEY })).text()).toBe(events);
  await expect.poll(async () => (await gw.admin('/api/calls')).calls[0]?.streamEnd).toBe('completed');
});

test.each([
  ['a timer that throws', "setTimeout(() => { throw new Error('stray'); })"],
  ['a promise that nobody handles', "Promise.reject(new Error('stray'))"],
])('%s is logged, and open streams go on', async (_what, code) => {
  const preload = join(tempFolder(), 'stray.cjs');
  writeFileSync(preload, `process.on('SIGUSR2', () => { ${code}; });`);
  let stream = null;
  const agent = await scriptedAgent(({ response }) => {
    stream = openStream(response);
    stream.write(event({ task: task('TASK_STATE_WORKING') }));
  });
  const gw = await gatewayProcess(
    { agents: { a: { url: agent.url } } },
    { env: { NODE_OPTIONS: `--require ${preload}` } },
  );
  const response = await rpc(gw.agentUrl('a'), 'SendStreamingMessage', HELLO);
  gw.signal('SIGUSR2');
  await expect.poll(() => gw.logs).toContainEqual(expect.objectContaining({ level: 'error', error: 'stray' }));
  stream.end(event(update('TASK_STATE_COMPLETED')));
  expect(await response.text()).toContain('TASK_STATE_COMPLETED');
  expect(await gw.stop()).toBe(0);
});
