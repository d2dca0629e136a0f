import { randomUUID } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { API_KEY_SECURITY, scriptedAgent, sdkAgent, sdkClient } from '../../support/agents.js';
import { gateway } from '../../support/gateway.js';
import { collect, rpc, sseEvents } from '../../support/http.js';
import { scriptedIssuer } from '../../support/oidc.js';
import { ask, bearer, CONSUMERS, keyOf, requiring, SCHEMES, times } from './setup.js';
import { exchange, firstVersionAgent, WIRE } from './wire.js';

const OPTIONAL = { ...API_KEY_SECURITY, requirements: [{ key: [] }, {}] };
const NOT_FOUND = { ok: false, text: expect.stringContaining('TASK_NOT_FOUND') };
const MODERN = WIRE['1.0 JSON-RPC'];

const idsOf = ({ result }) => result.tasks.map(({ id }) => id);

const legacy = await sdkAgent({ version: '0.3', security: API_KEY_SECURITY });
const modern = await sdkAgent({ security: API_KEY_SECURITY });
const agents = { 0.1: await firstVersionAgent(), 0.2: legacy, 0.3: legacy, '1.0': modern };
const nameOf = (kind, version = '1.0') => `${kind}-${version.replace('.', '')}`;
const entries = Object.entries(agents).flatMap(([version, { url }]) => [
  [nameOf('closed', version), { url }],
  [nameOf('optional', version), { url, security: OPTIONAL }],
]);
// The gateway's own questions would count as calls to the agent.
const defaults = { tasks: { followUp: '0s' }, seeAllTasks: ['root'], push: { allowPrivate: true } };
const gw = await gateway({
  consumers: CONSUMERS,
  defaults,
  agents: {
    ...Object.fromEntries(entries),
    [nameOf('adopting')]: { url: modern.url, security: OPTIONAL, ownership: 'adopt' },
    [nameOf('listing')]: { url: modern.url, security: OPTIONAL },
    [nameOf('off')]: { url: modern.url, ownership: 'off' },
    [nameOf('delegated')]: { url: modern.url, auth: 'delegate' },
    [nameOf('public')]: { url: modern.url, security: { requirements: [] } },
  },
});

/** Calls as a consumer, or as nobody. `reached` says whether the agent was called. */
function callers(kind, dialect = MODERN) {
  return async (who, request) => {
    const agent = agents[dialect.version];
    const before = agent.calls().length;
    const reply = await exchange(gw.agentUrl(nameOf(kind, dialect.version)), dialect, request, keyOf(who));
    return { ...reply, reached: agent.calls().length > before };
  };
}

describe.each(Object.entries(WIRE))('%s', (_name, dialect) => {
  const { operations, start } = dialect;
  const [closed, optional] = [callers('closed', dialect), callers('optional', dialect)];

  test.each(Object.keys(operations))('%s: for the owner alone', async (name) => {
    const operation = operations[name];
    const { task } = await optional('alice', start('ask'));
    if (/(get|delete) a push/.test(name)) await optional('alice', operations['set a push config'](task));
    // An unknown id is free to take where the client picks it, so those are compared with a send to an unknown task.
    const picks = name.includes('context') || (dialect.version === '0.1' && /^s(end|tream)/.test(name));
    const like =
      dialect.version === '0.1' ? (name.startsWith('send') ? 'get' : 'subscribe') : `${name.split(' ')[0]} to the task`;
    const unknown = await optional('bob', operations[picks ? like : name]({ id: randomUUID() }));
    expect(unknown).toMatchObject({ ...NOT_FOUND, status: dialect.binding === 'rest' ? 404 : 200, reached: false });

    expect(await optional('bob', operation(task))).toEqual(unknown);
    expect(await optional('nobody', operation(task))).toEqual(unknown);
    expect(await closed('nobody', operation(task))).toMatchObject({ status: 401, reached: false });
    const allowed = await optional('alice', operation(task));
    expect(allowed, allowed.text).toMatchObject({ ok: true, reached: true });
  });

  test('a list shows a task to its owner alone', async () => {
    const { task } = await optional('alice', start('ask'));
    const listed = async (who) => idsOf(await optional(who, dialect.list));
    expect(await listed('alice')).toContain(task.id);
    expect(await listed('bob')).not.toContain(task.id);
    expect(await listed('nobody')).toEqual([]);
    expect(await closed('nobody', dialect.list)).toMatchObject({ status: 401, reached: false });
  });

  test('an id that the client picks goes to exactly one of those who race for it', async () => {
    for (const key of dialect.version === '0.1' ? ['taskId', 'contextId'] : ['contextId']) {
      const id = randomUUID();
      const racers = ['alice', 'bob', 'bob', 'alice', 'alice', 'bob'];
      const replies = await Promise.all(racers.map((who) => closed(who, start('ask', { [key]: id }))));
      const winner = racers[replies.findIndex(({ ok }) => ok)];
      expect(replies.map(({ ok }) => ok)).toEqual(racers.map((who) => who === winner));
      const sent = agents[dialect.version].calls().filter(({ body }) => body.includes(id));
      expect(sent.map(({ headers }) => headers['x-a2a-gateway-caller'])).toEqual([winner, winner, winner]);
    }
  });
});

const { get, cancel } = MODERN.operations;
const list = (params = {}) => ['POST', '', { jsonrpc: '2.0', id: 1, method: 'ListTasks', params }];
const startedDirectly = async () => ({ id: (await (await sdkClient(modern.url)).send('ask')).taskId });

test("one of the caller's own ids does not carry another's", async () => {
  const call = callers('closed');
  const [{ task: hers }, { task: his }] = [
    await call('alice', MODERN.start('ask')),
    await call('bob', MODERN.start('ask')),
  ];
  for (const ids of [
    { taskId: his.id, contextId: hers.contextId },
    { taskId: hers.id, contextId: his.contextId },
    { taskId: his.id, referenceTaskIds: [his.id, hers.id] },
  ]) {
    expect(await call('bob', MODERN.start('more', ids))).toMatchObject({ ...NOT_FOUND, reached: false });
  }
});

test('a task is owned by the time that its first event arrives', async () => {
  const [alice, bob] = await Promise.all(
    ['alice', 'bob'].map((who) => sdkClient(gw.agentUrl(nameOf('adopting')), { headers: keyOf(who) })),
  );
  const { taskId } = (await alice.stream('hold').next()).value;
  await expect(bob.cancel(taskId)).rejects.toThrow(/not found/i);
  expect((await alice.cancel(taskId)).state).toBe('canceled');
});

test('a task that began without the gateway is refused, unless it may be adopted', async () => {
  const task = await startedDirectly();
  const call = callers('adopting');
  expect(await callers('closed')('alice', get(task))).toMatchObject({ ...NOT_FOUND, reached: false });
  expect(await call('nobody', get(task))).toMatchObject({ ...NOT_FOUND, reached: false });
  // Neither a failed call nor one who sees all tasks takes it.
  expect(await call('bob', MODERN.operations['get a push config'](task))).toMatchObject({ ok: false, reached: true });
  expect(await call('root', get(task))).toMatchObject({ ok: true });

  const { task: adopted } = await call('alice', get(task));
  expect(adopted.id).toBe(task.id);
  expect(await call('bob', get(task))).toMatchObject({ ...NOT_FOUND, reached: false });
  expect(await call('bob', MODERN.start('more', { contextId: adopted.contextId }))).toMatchObject(NOT_FOUND);
});

test.each([
  ['closed', 'bob'],
  ['adopting', 'nobody'],
])(
  'on the agent "%s", a 0.1 send that fails does not give %s a task that began without the gateway',
  async (kind, who) => {
    const task = await startedDirectly();
    const call = callers(kind);
    const picking = WIRE['0.1 JSON-RPC'].start('mine', { taskId: task.id });
    expect(await call(who, picking)).toMatchObject({ ok: false, reached: true });
    for (const name of ['get', 'cancel', 'send to the task', 'send with a reference']) {
      expect(await call(who, MODERN.operations[name](task)), name).toMatchObject({ ...NOT_FOUND, reached: false });
    }
  },
);

test('a 0.1 caller can cancel its task before its send has returned', async () => {
  const agent = await firstVersionAgent({ holdsSends: true });
  const own = await gateway({ consumers: CONSUMERS, defaults, agents: { a: { url: agent.url } } });
  const first = WIRE['0.1 JSON-RPC'];
  const call = (who, request) => exchange(own.agentUrl('a'), first, request, keyOf(who));
  const sending = call('alice', first.start('slow', { taskId: 'picked' }));
  await expect.poll(() => agent.calls()).toHaveLength(1);
  expect(await call('bob', first.operations.cancel({ id: 'picked' }))).toMatchObject(NOT_FOUND);
  expect(await call('alice', first.operations.cancel({ id: 'picked' }))).toMatchObject({ ok: true });
  expect(await sending).toMatchObject({ ok: true });
});

test("an anonymous caller's task is reachable by id, and is never listed or adopted", async () => {
  const call = callers('adopting');
  const { task } = await call('nobody', MODERN.start('ask'));
  for (const who of ['bob', 'alice', 'nobody', 'root']) {
    expect(await call(who, get(task))).toMatchObject({ ok: true });
    expect(idsOf(await call(who, list()))).not.toContain(task.id);
  }
});

test('a caller who sees all tasks can act on them, and leaves them with their owners', async () => {
  const call = callers('closed');
  const { task } = await call('alice', MODERN.start('ask'));
  expect(await call('root', cancel(task))).toMatchObject({ ok: true });
  expect(await call('alice', get(task))).toMatchObject({ ok: true });
  expect(await call('bob', get(task))).toMatchObject(NOT_FOUND);
});

test.each(['off', 'delegated', 'public'])('the agent "%s" has no ownership', async (kind) => {
  const call = callers(kind);
  const { task } = await call('alice', MODERN.start('ask'));
  expect(await call('bob', get(task))).toMatchObject({ ok: true });
  expect(await call('bob', get(await startedDirectly()))).toMatchObject({ ok: true });
});

test("a list holds the caller's own tasks, with the gateway's cursor and totals", async () => {
  const call = callers('listing');
  const started = [];
  for (const text of ['one', 'ask', 'three']) started.push((await call('alice', MODERN.start(text))).task);
  const { task: his } = await call('bob', MODERN.start('his'));
  const hers = started.map(({ id }) => id).sort();

  const overRest = (params) => ['GET', `rest/tasks?${new URLSearchParams(params)}`];
  for (const request of [list, overRest]) {
    const listed = async (who, params = {}) => idsOf(await call(who, request(params))).sort();
    const page = await call('alice', request({ pageSize: 2 }));
    const pageToken = page.result.nextPageToken;
    expect(page.result.totalSize).toBe(3);
    expect([...idsOf(page), ...(await listed('alice', { pageToken }))].sort()).toEqual(hers);
    expect(await listed('alice', { status: 'TASK_STATE_INPUT_REQUIRED' })).toEqual([started[1].id]);
    expect(await listed('alice', { contextId: started[0].contextId })).toEqual([started[0].id]);
    expect(await listed('alice', { statusTimestampAfter: '2999-01-01T00:00:00Z' })).toEqual([]);
    expect((await call('alice', request({}))).text).not.toContain('echo: one');
    expect((await call('alice', request({ includeArtifacts: true }))).text).toContain('echo: one');

    expect(await listed('bob')).toEqual([his.id]);
    expect((await listed('bob', { pageToken })).filter((id) => id !== his.id)).toEqual([]);
    const inContext = (contextId) => call('bob', request({ contextId }));
    expect(await inContext(started[0].contextId)).toEqual(await inContext(randomUUID()));
    expect(await listed('nobody')).toEqual([]);
    expect(await listed('root')).toEqual([...hers, his.id].sort());
  }
});

test("the fetches for a list carry no id from the caller's query", async () => {
  const call = callers('closed');
  const { task } = await call('root', MODERN.start('ask'));
  await call('root', ['GET', `rest/tasks?contextId=${task.contextId}&id=x&Task%5FId[]=x&%70ageSize=1&page_key=kept`]);
  expect(modern.calls().at(-1).url).toBe(`/a2a/rest/tasks/${task.id}?page_key=kept`);
});

test.each(['task', 'context'])(
  "a reply with another caller's %s is a counted 502 that names the remedy",
  async (what) => {
    const agent = await scriptedAgent(({ json, response, result }) => {
      const ids = { id: randomUUID(), contextId: randomUUID(), [what === 'task' ? 'id' : 'contextId']: 'shared' };
      const task = { ...ids, status: { state: 'TASK_STATE_COMPLETED' }, metadata: { note: 'private' } };
      if (json.method === 'SendMessage') return result({ task });
      const event = JSON.stringify({ jsonrpc: '2.0', id: json.id, result: { task } });
      response.writeHead(200, { 'content-type': 'text/event-stream' }).end(`data: ${event}\n\n`);
    }, requiring('key'));
    const own = await gateway({ consumers: CONSUMERS, defaults, agents: { a: { url: agent.url } } });
    const url = own.agentUrl('a');
    expect(await ask(url, keyOf('alice'))).toMatchObject({ status: 200 });

    const refused = await ask(url, keyOf('bob'));
    expect(refused).toMatchObject({
      status: 502,
      reason: 'OWNER_CONFLICT',
      message: expect.stringContaining('ownership: off'),
    });
    const streamed = await (await rpc(url, 'SendStreamingMessage', { message: {} }, { headers: keyOf('bob') })).text();
    expect(streamed).toContain('OWNER_CONFLICT');
    expect(refused.text + streamed).not.toMatch(/private|shared/);
    await expect.poll(() => own.metric('requests_total', { outcome: 'upstream_failure' })).toBe(2);
    expect(await ask(url, keyOf('alice'))).toMatchObject({ status: 200 });
  },
);

test('an owner outlasts a restart, a new token and a renamed issuer, and is not any namesake', async () => {
  const [issuer, other] = await times(2, scriptedIssuer);
  const security = { schemes: { key: SCHEMES.key, oauth: SCHEMES.oauth } };
  const config = (issuers) => ({ consumers: CONSUMERS, issuers, agents: { a: { url: modern.url, security } } });
  const own = await gateway(config({ corp: issuer.settings }));
  const call = (headers, request) => exchange(own.agentUrl('a'), MODERN, request, headers);
  const { task } = await call(bearer(await issuer.token()), MODERN.start('hello'));

  await own.restart(config({ renamed: issuer.settings, corp: other.settings }));
  expect(await call(bearer(await issuer.token()), get(task))).toMatchObject({ ok: true });
  expect(await call(bearer(await other.token()), get(task))).toMatchObject(NOT_FOUND);
  expect(await call(keyOf('alice'), get(task))).toMatchObject(NOT_FOUND);
});

test('a reload ends the streams of the tokens that it no longer trusts, and no others', async () => {
  const issuer = await scriptedIssuer();
  const agentsOf = { a: { url: modern.url, security: { schemes: { oauth: SCHEMES.oauth } } } };
  const config = (audience) => ({ issuers: { corp: { issuer: issuer.url, audience } }, agents: agentsOf });
  const own = await gateway(config(['kept', 'dropped']));
  const [kept, dropped] = await Promise.all(
    ['kept', 'dropped'].map(async (aud) => {
      const headers = bearer(await issuer.token({ aud }));
      const reply = await rpc(own.agentUrl('a'), 'SendStreamingMessage', MODERN.start('hold')[2].params, { headers });
      const events = sseEvents(reply);
      return { events, id: (await events.next()).value.result.task.id };
    }),
  );
  const lastOf = async ({ events }) => JSON.stringify((await collect(events)).at(-1));
  await own.reload(config('kept'));
  expect(await lastOf(dropped)).toContain('CALLER_REVOKED');
  modern.release(kept.id);
  expect(await lastOf(kept)).toContain('TASK_STATE_COMPLETED');
});
