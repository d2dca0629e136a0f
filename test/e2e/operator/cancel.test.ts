import { setTimeout as delay } from 'node:timers/promises';
import { beforeAll, expect, test } from 'vitest';
import { API_KEY_SECURITY, DIALECTS, scriptedAgent, sdkAgent, sdkClient } from '../../support/agents.js';
import { answerTo, as, consumersNamed, saying, taskIn } from '../../support/fleet.js';
import { grpcGateway } from '../../support/grpc.js';
import { rpc, sendJson } from '../../support/http.js';
import { act, audited, LOCAL_OPERATOR } from './support.js';

const ALL = [...DIALECTS, { version: '1.0', binding: 'grpc' }, { version: '0.3', binding: 'grpc' }];
const PUBLIC = { security: { requirements: [] } };
const agents = {};
/** The task of each node of the tree, by its path. */
const nodes = {};
let [site, onCancel] = [];

/** `r` starts `r0` and `r1`, and each of those two more. `r1` completes, and the others go on. */
async function branch(turn) {
  turn.status('working');
  const client = await sdkClient(site.agentUrl('tree'), { headers: { traceparent: turn.headers.traceparent } });
  if (turn.text.length < 3) for (const nth of [0, 1]) await client.send(turn.text + nth, { wait: false });
  nodes[turn.text] = turn.taskId;
  if (turn.text !== 'r1') await new Promise(() => {});
  await expect.poll(() => nodes.r10 && nodes.r11, { timeout: 20_000 }).toBeTruthy();
  turn.status('completed');
}

/** With blocking sends only, `top` calls `middle`, which calls until it is refused. */
async function keepDelegating({ text, headers, reply }) {
  if (text === 'leaf') return reply('ok');
  const call = (next) =>
    answerTo(site.agentUrl('loop'), 'SendMessage', saying(next), { headers: { traceparent: headers.traceparent } });
  if (text === 'top') return reply((await call('middle')).result.message.parts[0].text);
  let verdict = 'ok';
  while (verdict === 'ok') ({ verdict } = await delay(50).then(() => call('leaf')));
  reply(verdict);
}

beforeAll(async () => {
  for (const version of ['1.0', '0.3'])
    agents[version] = await sdkAgent({ version, bindings: ['jsonrpc', 'rest', 'grpc'] });
  agents.tree = await sdkAgent({ behave: branch });
  agents.scripted = await scriptedAgent((call) =>
    call.json.method === 'CancelTask' ? onCancel(call) : call.result({ task: taskIn('WORKING') }),
  );
  agents.loop = await sdkAgent({ behave: keepDelegating });
  site = await grpcGateway({
    ...LOCAL_OPERATOR,
    delegation: { maxCalls: 100_000 },
    consumers: consumersNamed('ann'),
    agents: {
      '1.0': { url: agents['1.0'].url, security: API_KEY_SECURITY },
      0.3: { url: agents['0.3'].url, security: API_KEY_SECURITY, host: 'localhost' },
      loop: { url: agents.loop.url, ...PUBLIC },
      tree: { url: agents.tree.url, ...PUBLIC },
      scripted: { url: agents.scripted.url, security: API_KEY_SECURITY },
    },
  });
});

const urlOf = (name) => (name === '0.3' ? `http://localhost:${site.port}/` : site.agentUrl(name));

test.each([...ALL.map((it) => ({ ...it, name: it.version })), { version: '1.0', binding: 'rest', name: '0.3' }])(
  'a task begun in $version $binding on a $name agent is canceled',
  async ({ name, ...dialect }) => {
    const client = await sdkClient(urlOf(name), { ...dialect, ...as('ann') });
    const stream = client.stream('hold');
    const { taskId: id } = (await stream.next()).value;
    const path = `/tasks/${name}/${id}/cancel`;
    expect(await act(site, path)).toEqual({
      status: 200,
      results: [{ agent: name, id, result: 'canceled', state: 'canceled' }],
      partial: false,
    });
    expect(agents[name].canceled).toContain(id);
    for await (const event of stream) stream.last = event.state;
    expect(stream.last).toBe('canceled');
    expect((await act(site, path)).results).toMatchObject([{ result: 'already_ended', state: 'canceled' }]);
  },
);

test("the agent sees the task's owner and session, and its answer decides the result", async () => {
  const headers = { ...as('ann').headers, 'x-session-id': 'session-7' };
  const { id } = (await (await rpc(site.agentUrl('scripted'), 'SendMessage', saying('go'), { headers })).json()).result
    .task;
  const resultOf = async (answer) => {
    onCancel = answer;
    return (await act(site, `/tasks/scripted/${id}/cancel`, { note: 'ticket 12' })).results[0];
  };
  const error =
    (code) =>
    ({ response, json }) =>
      sendJson(response, { jsonrpc: '2.0', id: json.id, error: { code, message: 'no' } });
  expect(await resultOf(error(-32002))).toMatchObject({
    result: 'failed',
    error: expect.stringMatching(/cannot be canceled/),
  });
  expect(await resultOf(({ result }) => result(taskIn('CANCELED')))).toMatchObject({
    result: 'failed',
    state: 'working',
  });
  expect(await resultOf(({ result }) => result(taskIn('WORKING', id)))).toMatchObject({ result: 'requested' });
  expect(await resultOf(({ result }) => result(taskIn('CANCELED', id)))).toMatchObject({ result: 'canceled' });
  expect((await site.admin(`/api/tasks/scripted/${id}`)).state).toBe('canceled');

  const [sent, ...cancels] = agents.scripted.calls().map(({ headers }) =>
    Object.entries(headers)
      .filter(([, value]) => ['ann', 'session-7'].includes(value))
      .sort(),
  );
  expect(sent).toHaveLength(2);
  for (const seen of cancels) expect(seen).toEqual(sent);
  expect(await audited(site, 'limit=2')).toMatchObject([
    { action: 'cancel', actor: '(local)', agent: 'scripted', target: id, note: 'ticket 12', result: '1 canceled' },
    { result: '1 requested' },
  ]);
  expect((await act(site, '/tasks/scripted/unknown/cancel')).status).toBe(404);
});

test('a tree is canceled from the task down, also below a task that has ended', async () => {
  const client = await sdkClient(site.agentUrl('tree'));
  await client.send('r', { wait: false });
  await expect.poll(() => Object.keys(nodes), { timeout: 20_000 }).toHaveLength(7);
  await expect.poll(async () => (await client.get(nodes.r1)).state).toBe('completed');
  const cancel = async (name) => {
    const { results } = await act(site, `/tasks/tree/${nodes[name]}/cancel`, { descendants: true });
    return results.map(({ id, result }) => `${Object.keys(nodes).find((it) => nodes[it] === id)} ${result}`);
  };
  expect((await cancel('r0')).sort()).toEqual(['r0 canceled', 'r00 canceled', 'r01 canceled']);
  expect(agents.tree.canceled[0]).toBe(nodes.r0);
  expect(agents.tree.canceled).toHaveLength(3);
  expect((await cancel('r')).filter((it) => it.endsWith('canceled')).sort()).toEqual([
    'r canceled',
    'r10 canceled',
    'r11 canceled',
  ]);
  expect(await audited(site, 'limit=1')).toMatchObject([
    { action: 'cancel_tree', result: '3 canceled, 4 already ended' },
  ]);
});

test('a canceled tree of blocking sends can delegate no more, and unwinds', async () => {
  const client = await sdkClient(site.agentUrl('loop'));
  const answer = client.send('top');
  const running = async () => (await site.admin('/api/tasks?agent=loop&open=true')).tasks;
  await expect.poll(async () => (await running()).length, { timeout: 20_000 }).toBeGreaterThan(1);
  const [top] = (await running()).sort((a, b) => a.startedAt - b.startedAt);
  expect((await act(site, `/tasks/loop/${top.id}/cancel`, { descendants: true })).status).toBe(200);
  expect((await answer).text).toBe('DELEGATION_LIMIT');
  expect((await client.send('leaf')).text).toBe('ok');
});
