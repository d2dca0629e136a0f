import { describe, expect, it } from 'vitest';
import { settingsFrom } from '../../../src/config/load.js';
import { scriptedAgent } from '../../support/agents.js';
import { answerTo, consumersNamed, keyOf, saying } from '../../support/fleet.js';
import { gateway } from '../../support/gateway.js';
import { sendJson, server } from '../../support/http.js';
import { AT_ONCE, scopingAgent } from './scoping-agent.js';
import { KEY_CARD, taskMetrics } from './support.js';

const SESSION = 'x-amzn-bedrock-agentcore-runtime-session-id';
const PATIENCE = { timeout: 20_000 };

async function gatewayFor(agent, { tasks, ...settings } = {}) {
  const config = { url: agent.url, seeAllTasks: ['support'], tasks: { followUp: '100ms', ...tasks }, ...settings };
  const gw = await gateway({ consumers: consumersNamed('alice', 'support'), agents: { a: config } });
  const call = (method, params, headers = {}, caller = 'alice') =>
    answerTo(gw.agentUrl('a'), method, params, { headers: { 'x-api-key': keyOf(caller), ...headers } });
  return {
    gw,
    call,
    start: (id, headers) => call('SendMessage', { ...saying(id), ...AT_ONCE }, headers),
    followUps: (result) => gw.metric('task_follow_ups_total', { result }),
    metrics: () => expect.poll(() => taskMetrics(gw, 'a'), PATIENCE),
  };
}

const asked = (agent) => agent.calls().filter(({ body }) => body.includes('"GetTask"'));

describe('an agent that keeps tasks apart', () => {
  const context = {
    [SESSION]: 's-1',
    'x-amzn-bedrock-agentcore-runtime-user-id': 'u-1',
    'x-user-id': 'ann@example.com',
    'a2a-extensions': 'https://example.com/ext/v1',
    'a2a-version': '1.1',
  };
  const scopedBy = ['x-a2a-gateway-caller', ...Object.keys(context)];

  it('has its silent task followed to the end, after a restart too, and is shown no credential', async () => {
    const agent = await scopingAgent(scopedBy, KEY_CARD);
    const { gw, start, followUps, metrics } = await gatewayFor(agent, { maxOpenTasksPerCaller: 1 });
    await start('t', { ...context, cookie: 'login=secret' });
    await gw.restart();
    await expect.poll(() => followUps('answered'), PATIENCE).toBeGreaterThan(0);
    expect((await start('second', context)).verdict).toBe('TOO_MANY_OPEN_TASKS');
    agent.finish('t', 'COMPLETED');
    await metrics().toEqual({ 'finished completed': 1 });
    expect(JSON.stringify(asked(agent).map(({ headers }) => headers))).not.toMatch(/secret|alice-key/);
  });

  it('is asked as the owner about a task that a webhook showed first, and its reason is kept from one', async () => {
    const agent = await scopingAgent(scopedBy, KEY_CARD);
    const webhook = await server((_, response) => response.writeHead(204).end());
    const { gw, call, followUps } = await gatewayFor(agent);
    const push = { mode: 'relay', allowPrivate: true, callbackUrl: gw.url };
    const settings = { url: agent.url, push, recordContent: 'failures', tasks: { followUp: '100ms' } };
    await gw.reload({ consumers: consumersNamed('alice'), agents: { a: settings } });
    const configuration = { taskPushNotificationConfig: { url: webhook.url } };
    const reply = call('SendMessage', { ...saying('t'), configuration }, context);
    await expect.poll(() => agent.tasks.has('t'), PATIENCE).toBe(true);
    const sent = JSON.parse(agent.calls().find(({ body }) => body.includes('SendMessage')).body);
    const { url, token } = sent.params.configuration.taskPushNotificationConfig;
    const headers = { 'content-type': 'application/json', 'x-a2a-notification-token': token };
    const notify = (task) => fetch(url, { method: 'POST', headers, body: JSON.stringify({ task }) });
    const { task } = agent.tasks.get('t');
    await notify(task);
    await expect.poll(() => followUps('answered'), PATIENCE).toBeGreaterThan(0);
    await notify({ ...task, status: { state: 'TASK_STATE_FAILED', message: { parts: [{ text: 'No fuel' }] } } });
    expect(await gw.admin('/api/tasks/a/t?reason=stored')).toMatchObject({ reason: 'No fuel' });
    agent.finish('t', 'FAILED');
    await reply;
  });

  it('lists each task with its own headers, to its owner in another session and to whoever sees all', async () => {
    const agent = await scopingAgent(['x-a2a-gateway-caller', SESSION], KEY_CARD);
    const { call, start } = await gatewayFor(agent, { tasks: { followUp: '1h' } });
    await start('one', { [SESSION]: 's-1' });
    await start('two', { [SESSION]: 's-2' });
    await start('none');
    for (const caller of ['alice', 'support']) {
      const { result } = await call('ListTasks', {}, { [SESSION]: 's-3', 'a2a-version': '1.1' }, caller);
      expect(result.tasks.map(({ id }) => id).sort()).toEqual(['none', 'one', 'two']);
    }
    expect(new Set(asked(agent).map(({ headers }) => headers['a2a-version']))).toEqual(new Set(['1.1']));
  });

  it("is not believed when it tells the owner's other session that there is no such task", async () => {
    const agent = await scopingAgent([SESSION], KEY_CARD);
    const { call, start, metrics } = await gatewayFor(agent, { tasks: { followUp: '1h' } });
    for (const id of ['kept', 'lost']) await start(id, { [SESSION]: 's-1', 'x-source': 'app' });
    expect((await call('GetTask', { id: 'kept' }, { [SESSION]: 's-2', 'x-source': 'app' })).verdict).toBe(-32001);
    agent.forget('lost');
    await call('GetTask', { id: 'lost' }, { [SESSION]: 's-1', 'x-source': 'app' });
    await metrics().toEqual({ started: 2, 'open working': 1, abandoned: 1 });
  });

  it.each([
    ['a header that is not in tasks.headers', 'x-workspace', 'w-1'],
    ['a header too large to keep', SESSION, 's'.repeat(3000)],
  ])('has a task that it scopes by %s unobserved, and never abandoned', async (_, name, value) => {
    const agent = await scopingAgent([name], KEY_CARD);
    const { call, start, metrics } = await gatewayFor(agent);
    await start('t', { [name]: value });
    await metrics().toEqual({ started: 1, unobserved: 1 });
    agent.finish('t', 'FAILED');
    await call('GetTask', { id: 't' }, { [name]: value });
    await metrics().toEqual({ started: 1, 'finished failed': 1 });
  });
});

describe('tasks.headers', () => {
  it('adds a header, but never one that a card takes for a credential', async () => {
    const securitySchemes = { key: { apiKeySecurityScheme: { location: 'header', name: 'X-Pass' } } };
    const agent = await scopingAgent(['x-workspace'], { ...KEY_CARD, securitySchemes });
    const tasks = { headers: ['X-Workspace', 'X-Pass'] };
    const { start, followUps } = await gatewayFor(agent, { tasks, upstreamAuth: 'declared', seeAllTasks: [] });
    const plain = await gatewayFor(agent, { tasks });
    await start('forwarded', { 'x-workspace': 'w', 'x-pass': keyOf('alice') });
    await plain.start('t', { 'x-workspace': 'w', 'x-pass': keyOf('alice') });
    await expect.poll(() => plain.followUps('answered'), PATIENCE).toBeGreaterThan(0);
    expect(await followUps('answered')).toBe(0);
    expect(asked(agent).filter(({ headers }) => headers['x-pass'])).toEqual([]);
  });

  it.each([
    'Authorization',
    'Cookie',
    'X-API-Key',
    'X-Amz-Security-Token',
    'Ocp-Apim-Subscription-Key',
    'X-Functions-Key',
    'X-Access-Key',
    'X-Auth',
    'DPoP',
    'X-Amzn-Oidc-Data',
  ])('refuses %s', (name) => {
    const agents = { a: { url: 'http://127.0.0.1:1', tasks: { headers: [name] } } };
    expect(() => settingsFrom({ agents })).toThrow(/names a credential/);
  });
});

it('asks again in 1.0 when an agent answers a 0.3 question with an internal error', async () => {
  const agent = await scriptedAgent(({ json: { id, method }, response, result }) => {
    if (method === 'message/send') return result({ kind: 'task', id: 't', status: { state: 'working' } });
    sendJson(response, { jsonrpc: '2.0', id, error: { code: method === 'GetTask' ? -32001 : -32603, message: 'No' } });
  }, KEY_CARD);
  const { call, metrics } = await gatewayFor(agent);
  const message = { messageId: 'm', role: 'user', parts: [{ kind: 'text', text: 'hi' }] };
  await call('message/send', { message }, { 'x-a2a-extensions': 'urn:ext' });
  await metrics().toEqual({ started: 1, abandoned: 1 });
  expect(asked(agent)[0].headers).toMatchObject({ 'a2a-version': '1.0', 'a2a-extensions': 'urn:ext' });
});
