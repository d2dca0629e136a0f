import { beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { API_KEY_SECURITY, scriptedAgent, sdkAgent, sdkClient } from '../support/agents.js';
import { gateway } from '../support/gateway.js';
import { collect, freePort, rpc, sendJson, server } from '../support/http.js';

const ODD_ID = `a/b?c#d %2F é${'/'.repeat(400)}`;
const message = { messageId: 'm', role: 'ROLE_USER', parts: [{ text: 'hello' }] };

let [site, echo, alice, bob, openapi] = [];
const tasks = {};

/** Every reply in this file is also held to the OpenAPI description, which allows no field that it does not name. */
async function api(path, status = 200) {
  const response = await fetch(site.adminUrl + path);
  const body = await response.json();
  expect(response.status, JSON.stringify(body)).toBe(status);
  const route = Object.keys(openapi.paths).find((template) =>
    new RegExp(`^${template.replace(/{\w+}/g, '[^/]+')}(\\?|$)`).test(path),
  );
  const { responses } = openapi.paths[route].get;
  z.fromJSONSchema((responses[status] ?? responses.default).content['application/json'].schema).parse(body);
  return body;
}

const idsAt = async (path) => (await api(path)).tasks.map(({ id }) => id).sort();
const idsOf = (...names) => names.map((name) => tasks[name].taskId).sort();

async function callWith(requestId) {
  await expect.poll(async () => (await api(`/api/calls?search=${requestId}`)).calls).toHaveLength(1);
  return (await api(`/api/calls?search=${requestId}`)).calls[0];
}

beforeAll(async () => {
  echo = await sdkAgent({ security: API_KEY_SECURITY });
  const slow = await sdkAgent({ version: '0.3' });
  const odd = await scriptedAgent(({ json, result, response }) =>
    json.method === 'SendMessage'
      ? result({ task: { id: ODD_ID, contextId: 'c', status: { state: 'TASK_STATE_COMPLETED' } } })
      : sendJson(response, {}, 401),
  );
  const nowhere = `http://127.0.0.1:${await freePort()}`;
  site = await gateway(({ url }) => ({
    admin: { traceUrl: 'http://localhost:16686/trace/{traceId}' },
    consumers: { alice: { apiKeys: ['alice-secret-key-0123'] }, bob: { apiKeys: ['bob-secret-key-0123'] } },
    agents: {
      echo: { url: echo.url, push: { mode: 'relay', allowPrivate: true, callbackUrl: url } },
      slow: { url: slow.url, security: { requirements: [] }, tasks: { stuckAfter: '300ms', followUp: '100ms' } },
      // With `forward`, its 401 is about the caller's credential and is passed on.
      odd: { url: [odd.url, nowhere], security: { requirements: [] }, upstreamAuth: 'forward' },
      gone: { url: nowhere },
    },
  }));
  openapi = await site.admin('/api/openapi.json');
  const client = (name) => sdkClient(site.agentUrl('echo'), { headers: { 'x-api-key': `${name}-secret-key-0123` } });
  [alice, bob] = [await client('alice'), await client('bob')];
  tasks.done = await alice.send('one');
  tasks.sibling = await alice.send('fail', { contextId: tasks.done.contextId });
  tasks.asking = await bob.send('ask');
  tasks.stuck = await (await sdkClient(site.agentUrl('slow'), { version: '0.3' })).send('hold', { wait: false });
});

describe('agents', () => {
  test('each has its health, versions, bindings, auth, traffic and open tasks', async () => {
    await expect
      .poll(async () => (await api('/api/agents')).agents.map(({ name, health }) => `${name} ${health}`))
      .toEqual(['echo up', 'slow up', 'odd degraded', 'gone down']);
    const [first, second, , last] = (await api('/api/agents')).agents;
    expect(first).toMatchObject({
      url: site.agentUrl('echo'),
      versions: expect.arrayContaining(['1.0']),
      bindings: ['JSONRPC', 'HTTP+JSON'],
      auth: expect.stringContaining('X-API-Key'),
      traffic: { calls: 3, failed: 0, refused: 0, p95Ms: expect.any(Number) },
      tasks: { open: { input_required: 1 } },
    });
    expect(second.versions).toEqual(['0.3']);
    expect(last.problems[0]).toMatchObject({ message: expect.stringContaining('ECONNREFUSED') });
  });

  test('they can be searched and paged', async () => {
    expect(await api('/api/agents?search=SCRIPT')).toMatchObject({ total: 1, agents: [{ name: 'odd' }] });
    expect(await api('/api/agents?offset=1&limit=1')).toMatchObject({ total: 4, agents: [{ name: 'slow' }] });
  });

  test.each([
    ['search=down', 'gone'],
    ['search=x-api-key+http%2Bjson', 'echo'],
    ['search=public', 'slow odd'],
    ['sort=health', 'gone odd echo slow'],
    ['sort=name&reverse=true&limit=2', 'slow odd'],
    ['sort=calls&limit=2', 'echo slow'],
  ])('%s gives %s', async (query, names) => {
    expect((await api(`/api/agents?${query}`)).agents.map(({ name }) => name).join(' ')).toBe(names);
  });

  test('one has its skills, replicas and callers', async () => {
    expect(await api('/api/agents/echo')).toMatchObject({
      skills: [{ id: 'echo' }],
      replicas: [{ url: echo.url, healthy: true }],
      ownership: 'strict',
      callers: [
        { caller: 'alice', calls: 2 },
        { caller: 'bob', calls: 1 },
      ],
    });
    expect((await api('/api/agents/slow')).ownership).toBe('off');
    expect((await api('/api/agents/constructor', 404)).error).toMatch(/no agent/);
  });

  test.each(['1.0', '0.3'])('the published card is the one that %s clients get', async (version) => {
    const { original, published } = await api(`/api/agents/echo/card?version=${version}`);
    const headers = { 'a2a-version': version };
    const cardAt = async (base) => (await fetch(`${base}.well-known/agent-card.json`, { headers })).json();
    expect(published).toEqual(await cardAt(site.agentUrl('echo')));
    expect(JSON.stringify(original)).toContain(echo.url);
    await api('/api/agents/gone/card', 404);
  });

  test('the fleet sums them up, and says who calls which', async () => {
    const fleet = await api('/api/fleet');
    expect(fleet.agents).toEqual({ up: 2, degraded: 1, down: 1, starting: 0 });
    expect(fleet.troubled.map(({ name }) => name)).toEqual(['gone', 'odd']);
    expect(fleet.traffic.calls).toBe(4);
    expect(fleet.tasks).toMatchObject({ open: { input_required: 1 }, waiting: 1 });
    expect(fleet.uses.map(({ caller, agent }) => `${caller} ${agent}`)).toEqual([
      'alice echo',
      'bob echo',
      '(anonymous) slow',
    ]);
    expect(await api('/api/gateway')).toMatchObject({ store: 'embedded', publicUrl: site.url });
  });
});

describe('tasks', () => {
  test('are filtered by agent, state, caller, context and stuck, and searched by id', async () => {
    expect(await idsAt('/api/tasks?agent=&state=')).toEqual(idsOf('done', 'sibling', 'asking', 'stuck'));
    expect(await idsAt('/api/tasks?agent=slow')).toEqual(idsOf('stuck'));
    expect(await idsAt('/api/tasks?caller=alice')).toEqual(idsOf('done', 'sibling'));
    expect(await idsAt('/api/tasks?caller=alice&state=failed')).toEqual(idsOf('sibling'));
    expect(await idsAt(`/api/tasks?context=${tasks.done.contextId}`)).toEqual(idsOf('done', 'sibling'));
    expect(await idsAt(`/api/tasks?search=${tasks.done.taskId.slice(0, 8)}`)).toEqual(idsOf('done'));
    await expect.poll(() => idsAt('/api/tasks?stuck=true')).toEqual(idsOf('stuck'));
    expect((await api('/api/tasks?agent=echo&state=input_required')).tasks).toMatchObject([
      { agent: 'echo', id: tasks.asking.taskId, state: 'input_required', owner: 'bob' },
    ]);
  });

  test.each([
    ['caller=(anonymous)', ['stuck']],
    ['open=true', ['asking', 'stuck']],
    ['search=Input+required', ['asking']],
    ['search=alice+FAILED', ['sibling']],
    ['search=slow+anonymous+stuck', ['stuck']],
  ])('%s finds %s', async (query, names) => {
    expect(await idsAt(`/api/tasks?${query}`)).toEqual(idsOf(...names));
  });

  test('are paged', async () => {
    const first = await api('/api/tasks?agent=echo&limit=2');
    const second = await api(`/api/tasks?agent=echo&limit=2&cursor=${first.next}`);
    expect([...first.tasks, ...second.tasks].map(({ id }) => id).sort()).toEqual(idsOf('done', 'sibling', 'asking'));
    expect(second.next).toBeUndefined();
  });

  test('one has its states with the time in each, its calls and its stream events', async () => {
    const [{ taskId }] = await collect(bob.stream('ask'));
    await expect(alice.get(taskId)).rejects.toThrow();
    await collect(bob.stream('answer', { taskId }));
    await expect.poll(async () => (await api(`/api/tasks/echo/${taskId}`)).calls).toHaveLength(3);
    const { timeline, calls, events } = await api(`/api/tasks/echo/${taskId}`);
    expect(timeline.map(({ state }) => state).join()).toBe('submitted,working,input_required,working,completed');
    expect(timeline[2].durationMs).toBe(timeline[3].at - timeline[2].at);
    expect(calls.map(({ caller, outcome }) => `${caller} ${outcome}`)).toEqual(['bob ok', 'alice not_found', 'bob ok']);
    expect(events.at(-1)).toMatchObject({ kind: 'status', state: 'completed', requestId: calls[2].requestId });
  });

  test("one has its deliveries, without the webhook's secrets", async () => {
    const webhook = await server((_request, response) => response.writeHead(204).end());
    const { taskId } = await alice.send('two', { push: { url: `${webhook.url}/secret-path`, token: 'secret-token' } });
    await expect
      .poll(async () => (await api(`/api/tasks/echo/${taskId}`)).deliveries)
      .toContainEqual(expect.objectContaining({ webhook: webhook.url, state: 'completed', result: 'delivered' }));
    const everything = [await api(`/api/tasks/echo/${taskId}`), await api('/api/calls'), await api('/api/agents/echo')];
    expect(JSON.stringify(everything)).not.toContain('secret-');
  });

  test('a long id full of URL syntax is found', async () => {
    await rpc(site.agentUrl('odd'), 'SendMessage', { message });
    expect((await api(`/api/tasks/odd/${encodeURIComponent(ODD_ID)}`)).id).toBe(ODD_ID);
    expect((await api('/api/tasks/odd/other', 404)).error).toMatch(/no such task/);
  });
});

describe('calls', () => {
  const send = (agent, method, requestId, headers = {}) =>
    rpc(site.agentUrl(agent), method, method === 'SendMessage' ? { message } : { id: 't' }, {
      headers: { 'x-request-id': requestId, ...headers },
    });

  test('a 401 is explained, whoever gave it', async () => {
    await send('echo', 'SendMessage', 'no-key');
    await send('echo', 'SendMessage', 'bad-key', { 'x-api-key': 'mistyped-secret' });
    await send('odd', 'GetTask', 'own-401');
    expect(await callWith('no-key')).toMatchObject({
      status: 401,
      reason: 'CREDENTIAL_MISSING',
      explanation: expect.stringContaining('an API key in the X-API-Key header'),
      remedy: expect.stringContaining('keys new'),
    });
    expect(await callWith('bad-key')).toMatchObject({ status: 401, reason: 'CREDENTIAL_INVALID' });
    expect((await callWith('own-401')).explanation).toMatch(/the agent itself refused/);
    const { calls } = await api('/api/calls?search=401');
    expect(calls.map(({ requestId }) => requestId)).toEqual(['own-401', 'bad-key', 'no-key']);
    expect(JSON.stringify(calls)).not.toContain('mistyped');
  });

  test("an agent's own error and a wrong path are explained", async () => {
    await send('slow', 'tasks/get', 'own-error');
    await send('nobody', 'SendMessage', 'astray');
    expect((await callWith('own-error')).explanation).toBe(
      'The agent answered with error -32001: it has no such task.',
    );
    const astray = await callWith('astray');
    expect(astray).toMatchObject({ status: 404, path: '/agents/nobody/' });
    expect(astray.agent).toBeUndefined();
    expect(astray.remedy).toMatch(/URL on the agent's page/);
    await fetch(`${site.url}/push/old`, { method: 'POST', body: '{}', headers: { 'x-request-id': 'late-push' } });
    expect((await callWith('late-push')).remedy).toBeUndefined();
  });

  test.each([
    ['needs an API key', 'no-key'],
    ['-32001', 'own-error'],
    ['401 Unauthenticated', 'no-key'],
    ['it has no such task', 'own-error'],
    ["slow (anonymous) caller's mistake", 'own-error'],
  ])('are found by what is said of them: %s', async (search, requestId) => {
    const { calls } = await api(`/api/calls?${new URLSearchParams({ search })}`);
    expect(calls.map((call) => call.requestId)).toContain(requestId);
    expect(calls.filter(({ outcome }) => outcome === 'ok')).toEqual([]);
  });

  test('are filtered and paged', async () => {
    const { calls } = await api('/api/calls?agent=echo&caller=alice&outcome=errors');
    expect(calls).toMatchObject([
      { method: 'GetTask', reason: 'TASK_NOT_FOUND', explanation: expect.stringMatching(/another caller/) },
    ]);
    const all = await api('/api/calls?outcome=ok&caller=bob');
    const first = await api('/api/calls?outcome=ok&caller=bob&limit=2');
    const second = await api(`/api/calls?outcome=ok&caller=bob&limit=2&cursor=${first.next}`);
    expect([...first.calls, ...second.calls]).toEqual(all.calls);
    expect(second.next).toBeUndefined();
  });
});

test.each([
  ['/api/tasks?state=done', /state.*input_required/],
  ['/api/tasks?status=working', /no parameter status\. Use agent, state/],
  ['/api/tasks?limit=501', /limit.*500/],
  ['/api/tasks?cursor=nonsense', /first page/],
  ['/api/tasks?agent=a&agent=b', /agent/],
  ['/api/tasks/echo/%zz', /not a valid url/],
])('%s is refused with its cause', async (path, cause) => {
  expect((await api(path, 400)).error).toMatch(cause);
});

test('an abandoned task can be filtered for, and old failures leave the count and its list together', async () => {
  const forgetful = await scriptedAgent(({ json, result, response }) => {
    if (json.method !== 'SendMessage')
      return sendJson(response, { jsonrpc: '2.0', id: json.id, error: { code: -32001, message: 'Task not found' } });
    const id = json.params.message.messageId;
    result({
      task: { id, contextId: id, status: { state: id === 'lost' ? 'TASK_STATE_WORKING' : 'TASK_STATE_FAILED' } },
    });
  });
  const own = await gateway({ agents: { a: { url: forgetful.url, tasks: { followUp: '100ms' } } } });
  const send = (messageId) => rpc(own.agentUrl('a'), 'SendMessage', { message: { ...message, messageId } });
  const ids = async (query) => (await own.admin(`/api/tasks?${query}`)).tasks.map(({ id }) => id);
  await send('lost');
  await send('old');
  await expect.poll(() => ids('abandoned=true')).toEqual(['lost']);
  expect(await ids('open=true')).toEqual([]);

  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 301_000 });
  onTestFinished(() => vi.useRealTimers());
  await send('new');
  expect(await own.admin('/api/fleet')).toMatchObject({ tasks: { failed: 1 }, traffic: { calls: 1 } });
  expect([await ids('state=failed&recent=true'), await ids('state=failed')]).toEqual([['new'], ['new', 'old']]);
  expect([(await own.admin('/api/calls?recent=true')).total, (await own.admin('/api/calls')).total]).toEqual([1, 3]);
});

test('an agent whose clock is hours behind is still seen to fail', async () => {
  const timestamp = new Date(Date.now() - 8 * 3_600_000).toISOString();
  const behind = await scriptedAgent(({ result }) =>
    result({ task: { id: crypto.randomUUID(), contextId: 'c', status: { state: 'TASK_STATE_FAILED', timestamp } } }),
  );
  const own = await gateway({ agents: { a: { url: behind.url } } });
  for (let nth = 0; nth < 3; nth++) await rpc(own.agentUrl('a'), 'SendMessage', { message });
  await expect.poll(() => own.admin('/api/agents/a')).toMatchObject({ health: 'degraded', tasks: { failed: 3 } });
  for (const query of ['state=failed&recent=true', 'state=failed']) {
    expect((await own.admin(`/api/tasks?${query}`)).tasks, query).toHaveLength(3);
  }
});

test('the description names every route with its parameters, and only actions are not a GET', async () => {
  expect(Object.keys(openapi.paths)).toHaveLength(19);
  const { parameters } = openapi.paths['/api/tasks'].get;
  expect(parameters.find(({ name }) => name === 'state').schema.enum).toContain('working');
  expect(parameters.filter(({ required }) => required)).toEqual([]);
  for (const [path, operations] of Object.entries(openapi.paths)) {
    expect(Object.keys(operations)).toEqual([/\/(cancel|block|unblock|drain|restore)$/.test(path) ? 'post' : 'get']);
  }
  expect((await fetch(`${site.adminUrl}/api/tasks`, { method: 'DELETE' })).status).toBe(404);
});
