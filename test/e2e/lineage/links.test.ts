import { beforeAll, describe, expect, it, vi } from 'vitest';
import { API_KEY_SECURITY, DIALECTS, sdkAgent, sdkClient } from '../../support/agents.js';
import { answerTo, as, keyOf, sharedStore, taskIn } from '../../support/fleet.js';
import { gateway } from '../../support/gateway.js';
import { grpcGateway } from '../../support/grpc.js';
import { server } from '../../support/http.js';
import { mcpClient } from '../../support/mcp.js';
import { collector } from '../../support/otlp.js';
import { hasRedis, startRedis } from '../../support/redis.js';
import { PUBLIC, puppet, STYLES, send, spanOf } from './agents.js';

const CALLERS_OWN = `00-${'a'.repeat(32)}-${'b'.repeat(16)}-00`;
const consumers = {
  alice: { apiKeys: [keyOf('alice')], team: 'sales' },
  bot: { apiKeys: [keyOf('bot')], team: 'platform' },
};
const agentsAt = (url) =>
  Object.fromEntries(['a', 'b', 'c'].map((name) => [name, { url, security: API_KEY_SECURITY }]));
const asBot = (headers) => ({ ...as('bot').headers, ...headers });
const copied = STYLES['only traceparent'];

const SETUPS = {
  'one gateway with no collector': async (config) => Array(2).fill(await gateway(config)),
  'a collector and sampling off': async (config) =>
    Array(2).fill(await gateway({ ...config, tracing: { endpoint: (await collector()).url, sampleRatio: 0 } })),
  ...(hasRedis && {
    async 'two gateways on Redis'(config) {
      const store = sharedStore(await startRedis());
      return [await gateway({ ...config, store }), await gateway({ ...config, store })];
    },
  }),
};

describe.each(Object.keys(SETUPS))('with %s', (setup) => {
  let [agent, one, other] = [];
  beforeAll(async () => {
    agent = await puppet();
    [one, other] = await SETUPS[setup]({ consumers, agents: agentsAt(agent.url) });
  });

  const detail = (name, id) => one.admin(`/api/tasks/${name}/${id}`);
  /** A send to another agent is behind whatever the gateway has already told its store. */
  const settled = (gw) => send(gw.agentUrl('c'), 'message', asBot({ traceparent: CALLERS_OWN }));

  async function begin(gw, name, headers, ids?) {
    const nth = agent.turns.length;
    const reply = send(gw.agentUrl(name), 'wait', headers, ids);
    const turn = await vi.waitUntil(() => agent.turns[nth], { timeout: 20_000, interval: 5 });
    await settled(gw);
    const end = async (state) => {
      turn.answer(state);
      return (await reply).result.task?.id;
    };
    return { headers: turn.headers, reply, end };
  }

  async function parentOfSend(headers) {
    await settled(one);
    const { result } = await send(other.agentUrl('b'), 'COMPLETED', asBot(headers));
    return (await detail('b', result.task.id)).parent;
  }

  it.each(Object.keys(STYLES))('builds a tree of blocking sends when an agent passes on %s', async (style) => {
    const root = await begin(one, 'a', { ...as('alice').headers, traceparent: CALLERS_OWN });
    const middle = await begin(other, 'b', asBot(STYLES[style](root.headers)));
    const leafOf = async (state) =>
      (await send(one.agentUrl('c'), state, asBot(STYLES[style](middle.headers)))).result.task.id;
    const [fine, failed] = [await leafOf('COMPLETED'), await leafOf('FAILED')];
    const [b, a] = [await middle.end('FAILED'), await root.end('FAILED')];

    const found = await detail('b', b);
    expect(found).toMatchObject({ parent: { agent: 'a', id: a }, owner: 'bot', rootCaller: 'alice', team: 'sales' });
    expect(found.children).toEqual([
      { agent: 'c', id: fine, state: 'completed' },
      { agent: 'c', id: failed, state: 'failed' },
    ]);
    const top = await detail('a', a);
    expect(top.parent).toBeUndefined();
    expect(top.tree.map(({ task, depth, beganFailure }) => [task.id, depth, beganFailure])).toEqual([
      [a, 0, undefined],
      [b, 1, undefined],
      [fine, 2, undefined],
      [failed, 2, true],
    ]);
    expect((await answerTo(one.agentUrl('b'), 'GetTask', { id: b }, as('alice'))).verdict).toBe('TASK_NOT_FOUND');
    expect((await answerTo(one.agentUrl('a'), 'GetTask', { id: a }, as('bot'))).verdict).toBe('TASK_NOT_FOUND');
  });

  it('keeps the place of a parent that answers with a message', async () => {
    const root = await begin(one, 'a', as('alice').headers);
    const middle = await begin(other, 'b', asBot(copied(root.headers)));
    const { result } = await send(one.agentUrl('c'), 'COMPLETED', asBot(copied(middle.headers)));
    await middle.end('message');
    const a = await root.end('COMPLETED');
    expect((await detail('c', result.task.id)).parent).toEqual({ agent: 'b' });
    expect((await detail('a', a)).tree.map(({ task }) => task?.id)).toEqual([a, undefined, result.task.id]);
  });

  it('links nothing that the caller knows, and nothing once the call is over', async () => {
    const root = await begin(one, 'a', { ...as('alice').headers, traceparent: CALLERS_OWN });
    expect(await parentOfSend({ traceparent: CALLERS_OWN, tracestate: `a2agw=${'b'.repeat(16)}` })).toBeUndefined();
    await root.end('COMPLETED');
    expect(JSON.stringify([...(await root.reply).headers])).not.toContain(spanOf(root.headers.traceparent));
    expect(await parentOfSend(STYLES['its own span'](root.headers))).toBeUndefined();
  });

  it('links to an open task by any of its sends, until any gateway sees it end', async () => {
    const first = await begin(one, 'a', as('alice').headers);
    const id = await first.end('INPUT_REQUIRED');
    const second = await begin(one, 'a', as('alice').headers, { taskId: id });
    await second.end('WORKING');
    for (const { headers } of [first, second]) expect(await parentOfSend(copied(headers))).toEqual({ agent: 'a', id });

    agent.tasks.set(id, taskIn('COMPLETED', id));
    await answerTo(other.agentUrl('a'), 'GetTask', { id }, as('alice'));
    await detail('a', id).then(() => expect.poll(async () => (await detail('a', id)).state).toBe('completed'));
    for (const { headers } of [first, second]) expect(await parentOfSend(copied(headers))).toBeUndefined();
  });

  it.each(Object.keys(STYLES))(
    "does not give a child's agent the link of a parent that passes on %s",
    async (style) => {
      const root = await begin(one, 'a', as('alice').headers);
      const headers = asBot(STYLES[style](root.headers));
      const { result } = await send(other.agentUrl('b'), 'COMPLETED', headers);
      await answerTo(other.agentUrl('b'), 'GetTask', { id: result.task.id }, { headers });
      await root.end('COMPLETED');
      expect(JSON.stringify(agent.calls().slice(-2))).not.toContain(spanOf(root.headers.traceparent));
    },
  );
});

it('links over every dialect, gRPC and MCP', async () => {
  const [parent, child] = [await puppet(), await sdkAgent()];
  const agents = { a: { url: parent.url, ...PUBLIC }, b: { url: child.url, host: 'b.agents.test', ...PUBLIC } };
  const gw = await grpcGateway({ agents, mcp: { enabled: true } });
  const { result } = await send(gw.agentUrl('a'), 'WORKING');
  const headers = STYLES['its own span'](parent.turns[0].headers);
  const dialects = [...DIALECTS, { version: '1.0', binding: 'grpc' }, { version: '0.3', binding: 'grpc' }];
  for (const dialect of dialects) await (await sdkClient(gw.agentUrl('b'), { ...dialect, headers })).send('hi');
  await (await mcpClient(gw, { headers })).call('call_agent', { agent: 'b', message: 'hi' });
  expect((await gw.admin(`/api/tasks/a/${result.task.id}`)).children).toHaveLength(dialects.length + 1);
  expect((await gw.admin('/api/fleet')).delegations).toMatchObject([{ caller: 'a', agent: 'b', calls: 7 }]);
});

it("charges a child to the root's team and budget, after a restart too", async () => {
  const agent = await puppet();
  const budgets = [{ per: 'team', tokens: 20, window: '1d' }];
  const gw = await gateway({ consumers, budgets, agents: agentsAt(agent.url) });
  await send(gw.agentUrl('a'), 'WORKING', as('alice').headers);
  await gw.restart();
  const asChild = () => send(gw.agentUrl('b'), 'COMPLETED', asBot(copied(agent.turns[0].headers)));
  expect((await asChild()).verdict).toBe('ok');
  expect((await gw.admin('/api/usage?by=team')).rows).toMatchObject([{ team: 'sales', tasks: 2, inputTokens: 20 }]);
  expect((await asChild()).verdict).toBe('BUDGET_EXHAUSTED');
  expect((await send(gw.agentUrl('b'), 'COMPLETED', asBot({}))).verdict).toBe('ok');
});

it('charges a send that continues a task to the tree that it is in, and to none that is over', async () => {
  const agent = await puppet();
  const gw = await gateway({
    consumers: { ...consumers, bob: { apiKeys: [keyOf('bob')] } },
    agents: agentsAt(agent.url),
  });
  await send(gw.agentUrl('a'), 'WORKING', as('alice').headers);
  await send(gw.agentUrl('a'), 'WORKING', as('bob').headers);
  const [alices, bobs] = agent.turns.map(({ headers }) => asBot(copied(headers)));
  const taskId = (await send(gw.agentUrl('b'), 'INPUT_REQUIRED', alices)).result.task.id;
  async function resume(headers, state, inputTokens) {
    const nth = agent.turns.length;
    const reply = send(gw.agentUrl('b'), 'wait', headers, { taskId });
    (await vi.waitUntil(() => agent.turns[nth], { timeout: 20_000 })).answer(state, inputTokens);
    expect((await reply).verdict).toBe('ok');
  }
  await resume(asBot({}), 'INPUT_REQUIRED', 110);
  await resume(bobs, 'COMPLETED', 1110);
  await resume(asBot({}), 'COMPLETED', 11_110);
  const { rows } = await gw.admin('/api/usage?by=caller&agent=b');
  expect(Object.fromEntries(rows.map((row) => [row.caller, row.inputTokens]))).toEqual({
    alice: 110,
    bob: 1000,
    bot: 10_000,
  });
});

it("keeps a send's span id from its caller's webhook", async () => {
  const [agent, webhook] = [await sdkAgent(), await server((_request, response) => response.end())];
  const gw = await gateway(({ url }) => ({
    agents: { a: { url: agent.url, ...PUBLIC, push: { mode: 'relay', allowPrivate: true, callbackUrl: url } } },
  }));
  await (await sdkClient(gw.agentUrl('a'))).send('ask', { push: { url: webhook.url } });
  const { headers } = await vi.waitUntil(() => webhook.requests[0], { timeout: 20_000 });
  const [, traceId, spanId] = agent.turns[0].headers.traceparent.split('-');
  expect(headers.traceparent).toContain(traceId);
  expect(JSON.stringify(headers)).not.toContain(spanId);
});

it('places a blocking send in its tree as soon as a notification names its task', async () => {
  const [parent, child, webhook] = [await puppet(), await sdkAgent(), await server((_request, reply) => reply.end())];
  const gw = await gateway(({ url }) => ({
    defaults: { ...PUBLIC, push: { mode: 'relay', allowPrivate: true, callbackUrl: url } },
    agents: { a: { url: parent.url }, b: { url: child.url } },
  }));
  const { result } = await send(gw.agentUrl('a'), 'WORKING');
  const client = await sdkClient(gw.agentUrl('b'), { headers: copied(parent.turns[0].headers) });
  const reply = client.send('hold', { push: { url: webhook.url } });
  const { taskId } = await vi.waitUntil(() => child.turns[0], { timeout: 20_000 });
  const children = async () => (await gw.admin(`/api/tasks/a/${result.task.id}`)).children;
  await expect.poll(children, { timeout: 20_000 }).toEqual([{ agent: 'b', id: taskId, state: 'working' }]);
  child.release(taskId);
  await reply;
});

it.skipIf(!hasRedis)('removes a link once Redis takes writes again', async () => {
  const [agent, redis] = [await puppet(), await startRedis()];
  const gw = await gateway({ store: sharedStore(redis), agents: { a: { url: agent.url, ...PUBLIC } } });
  const links = async () => Object.keys(await redis.keys()).filter((key) => key.includes('lineage'));
  const reply = send(gw.agentUrl('a'), 'wait');
  await expect.poll(async () => agent.turns.length + (await links()).length, { timeout: 20_000 }).toBe(2);
  await redis.command('CONFIG', 'SET', 'min-replicas-to-write', 1);
  agent.turns[0].answer('message');
  await reply;
  await expect.poll(() => gw.metric('store_errors_total', { operation: 'write' })).toBeGreaterThan(0);
  expect(await links()).toHaveLength(1);
  await redis.command('CONFIG', 'SET', 'min-replicas-to-write', 0);
  await expect.poll(links, { timeout: 20_000 }).toEqual([]);
});
