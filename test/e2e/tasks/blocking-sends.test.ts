import { describe, expect, it } from 'vitest';
import { MAX_DETACHED_SENDS } from '../../../src/tasks/detached-sends.js';
import { plainCard, scriptedAgent } from '../../support/agents.js';
import { answerTo, as, consumersNamed, saying, sharedStore, times } from '../../support/fleet.js';
import { gateway } from '../../support/gateway.js';
import { rpc } from '../../support/http.js';
import { hasRedis, startRedis } from '../../support/redis.js';
import { notify, scriptedPush, update, webhook } from '../push/setup.js';
import { AT_ONCE, scopingAgent } from './scoping-agent.js';
import { KEY_CARD, taskMetrics } from './support.js';

const eventually = (read) => expect.poll(read, { timeout: 20_000 });

async function setUp(settings = {}, top = {}) {
  const agent = await scopingAgent([], KEY_CARD);
  const config = { consumers: consumersNamed('alice', 'bob'), agents: { a: { url: agent.url, ...settings } }, ...top };
  const gw = await gateway(config);
  const call = (method, params, caller = 'alice') => answerTo(gw.agentUrl('a'), method, params, as(caller));
  /** Sends, and hangs up once the agent has the request. */
  async function sendAndLeave(id, caller = 'alice', method = 'SendMessage') {
    const hangUp = new AbortController();
    const sent = rpc(gw.agentUrl('a'), method, saying(id), { ...as(caller), signal: hangUp.signal }).catch(() => {});
    await eventually(() => agent.tasks.has(id)).toBe(true);
    hangUp.abort();
    await sent;
  }
  return { agent, gw, config, call, sendAndLeave, metrics: () => eventually(() => taskMetrics(gw, 'a')) };
}

describe('a blocking send', () => {
  it('is open work while it runs, gets stuck, and leaves only its task', async () => {
    const { agent, gw, call, metrics } = await setUp({ tasks: { stuckAfter: '1s' } });
    const reply = call('SendMessage', saying('t'));
    await metrics().toEqual({ 'open working': 1, stuck: 1 });
    for (const query of ['', 'stuck=true', 'state=working', 'caller=alice']) {
      expect((await gw.admin(`/api/tasks?${query}`)).tasks).toMatchObject([
        { owner: 'alice', state: 'working', stuck: true, unnamed: true },
      ]);
    }
    expect((await gw.admin('/api/tasks?caller=bob')).tasks).toEqual([]);
    expect((await call('ListTasks', {})).result).toMatchObject({ tasks: [], totalSize: 0 });
    agent.finish('t', 'COMPLETED');
    await reply;
    expect(await taskMetrics(gw, 'a')).toEqual({ started: 1, 'finished completed': 1 });
    expect((await gw.admin('/api/tasks')).tasks).toMatchObject([{ id: 't' }]);
  });

  it('puts the task that it answers to work, and back if the agent declines', async () => {
    const { agent, call, metrics } = await setUp({ tasks: { stuckAfter: '1h', maxAge: '1s' } });
    await call('SendMessage', { ...saying('t'), ...AT_ONCE });
    agent.finish('t', 'INPUT_REQUIRED');
    await call('GetTask', { id: 't' });
    const reply = call('SendMessage', saying('yes', { taskId: 't' }));
    await metrics().toEqual({ started: 1, 'open working': 1, stuck: 1 });
    agent.tasks.get('t').decline(-32602);
    await reply;
    await metrics().toEqual({ started: 1, 'open input_required': 1, waiting: 1 });
  });

  it('is one open task when its webhook shows the task first', async () => {
    const [hook, { agent, site, send }] = [await webhook(), await scriptedPush()];
    const listed = () => eventually(async () => (await site.admin('/api/tasks')).tasks);
    let answer = () => {};
    agent.before = () => new Promise((resolve) => (answer = resolve));
    const sent = send({ url: hook.url });
    await listed().toMatchObject([{ unnamed: true }]);
    const { taskId, callback } = agent.last;
    expect(await notify(callback, update(taskId, 'working'))).toBe(200);
    await listed().toMatchObject([{ id: taskId }]);
    expect(await taskMetrics(site, 'echo')).toEqual({ started: 1, 'open working': 1 });
    answer();
    await sent;
  });

  it('is one open task when its caller polls the id that it picked', async () => {
    let answer = () => {};
    const agent = await scriptedAgent(({ json, result }) => {
      if (json.method === 'tasks/get') result({ id: 'mine', status: { state: 'working' } });
      else answer = () => result({ id: 'mine', status: { state: 'completed' } });
    });
    const gw = await gateway({ agents: { a: { url: agent.url } } });
    const listed = () => eventually(async () => (await gw.admin('/api/tasks')).tasks);
    const message = { role: 'user', parts: [{ type: 'text', text: 'hi' }] };
    const sent = rpc(gw.agentUrl('a'), 'tasks/send', { id: 'mine', message });
    await listed().toMatchObject([{ unnamed: true }]);
    await rpc(gw.agentUrl('a'), 'tasks/get', { id: 'mine' });
    await listed().toMatchObject([{ id: 'mine' }]);
    answer();
    await sent;
    await eventually(() => taskMetrics(gw, 'a')).toEqual({ started: 1, 'finished completed': 1 });
  });

  it.skipIf(!hasRedis)('is shown by every gateway on one Redis', async () => {
    const { agent, call, config } = await setUp({}, { store: sharedStore(await startRedis()) });
    const other = await gateway(config);
    const reply = call('SendMessage', saying('t'));
    await eventually(() => taskMetrics(other, 'a')).toEqual({ 'open working': 1 });
    agent.finish('t', 'FAILED');
    await reply;
    expect(await taskMetrics(other, 'a')).toEqual({});
  });
});

describe('a caller that leaves', () => {
  it("still has its blocking send's task recorded, as its own, and holds its quota until then", async () => {
    const { agent, gw, call, sendAndLeave, metrics } = await setUp({ maxOpenTasksPerCaller: 1 });
    await sendAndLeave('t');
    await metrics().toEqual({ 'open working': 1 });
    expect((await call('SendMessage', saying('more'))).verdict).toBe('TOO_MANY_OPEN_TASKS');
    agent.finish('t', 'FAILED');
    await metrics().toEqual({ started: 1, 'finished failed': 1 });
    expect((await call('GetTask', { id: 't' })).verdict).toBe('ok');
    expect((await call('GetTask', { id: 't' }, 'bob')).verdict).toBe('TASK_NOT_FOUND');
    expect(await gw.metric('requests_total', { outcome: 'client_closed' })).toBe(1);
  });

  it('has its task recorded, with the reason, when its send was translated', async () => {
    const interfaces = (url) => [{ url, protocolBinding: 'JSONRPC', protocolVersion: '1.0' }];
    const card = (url) => ({ ...plainCard(url), ...KEY_CARD, supportedInterfaces: interfaces(url) });
    const agent = await scopingAgent(['x-user-id'], card);
    const agents = { a: { url: agent.url, translate: true, tasks: { followUp: '100ms' } } };
    const gw = await gateway({ consumers: consumersNamed('alice'), agents });
    const hangUp = new AbortController();
    const message = { kind: 'message', messageId: 'm', role: 'user', parts: [{ kind: 'text', text: 't' }] };
    const options = { headers: { ...as('alice').headers, 'x-user-id': 'ann' }, signal: hangUp.signal };
    const sent = rpc(gw.agentUrl('a'), 'message/send', { message }, options).catch(() => {});
    await eventually(() => taskMetrics(gw, 'a')).toEqual({ 'open working': 1 });
    hangUp.abort();
    await sent;
    agent.finish('t', 'FAILED', 'No fuel');
    await eventually(() => gw.admin('/api/tasks/a/t')).toMatchObject({ owner: 'alice', reason: 'No fuel' });
  });

  it.each([
    [-32603, 'agent_error'],
    [-32602, 'caller_error'],
  ])("does not change whose doing the agent's error %i is", async (code, outcome) => {
    const { agent, gw, sendAndLeave, metrics } = await setUp();
    await sendAndLeave('t');
    await metrics().toEqual({ 'open working': 1 });
    agent.tasks.get('t').decline(code);
    await eventually(async () => (await gw.admin('/api/calls')).calls).toMatchObject([{ status: 499, outcome }]);
  });

  it("has a send that went well count for the agent's health", async () => {
    const { agent, gw, call, sendAndLeave, metrics } = await setUp();
    await sendAndLeave('t');
    await metrics().toEqual({ 'open working': 1 });
    agent.finish('t', 'COMPLETED');
    await eventually(() => gw.metric('requests_total')).toBe(1);
    await times(5, async (nth) => {
      const sent = call('SendMessage', saying(`bad${nth}`), 'bob');
      await eventually(() => agent.tasks.has(`bad${nth}`)).toBe(true);
      agent.tasks.get(`bad${nth}`).decline(-32603);
      await sent;
    });
    await eventually(() => gw.metric('requests_total', { outcome: 'agent_error' })).toBe(5);
    expect(await gw.metric('agent_up')).toBe(1);
  });

  it('is waited for at shutdown', async () => {
    const { agent, gw, sendAndLeave, metrics } = await setUp({}, { drainTimeout: '20s' });
    await sendAndLeave('t');
    await metrics().toEqual({ 'open working': 1 });
    const restarted = gw.restart();
    await eventually(() =>
      fetch(gw.url).then(
        () => 'open',
        () => 'closed',
      ),
    ).toBe('closed');
    agent.finish('t', 'COMPLETED');
    await restarted;
    expect((await gw.admin('/api/tasks')).tasks).toMatchObject([{ id: 't', state: 'completed', owner: 'alice' }]);
  });

  it('is waited for no longer than timeouts.response', async () => {
    const { agent, sendAndLeave, metrics } = await setUp({ timeouts: { response: '1s' } });
    await sendAndLeave('t');
    await eventually(() => agent.calls().find(({ body }) => body.includes('SendMessage')).closed).toBe(true);
    await metrics().toEqual({});
  });

  it('has its stream aborted, and its sends past its own share', async () => {
    const { agent, sendAndLeave, metrics } = await setUp();
    const sends = () => agent.calls().filter(({ body }) => body.includes('"Send'));
    await sendAndLeave('stream', 'alice', 'SendStreamingMessage');
    await eventually(() => sends()[0].closed).toBe(true);
    await times(MAX_DETACHED_SENDS.caller + 3, (nth) => sendAndLeave(`t${nth}`));
    await eventually(() => sends().filter(({ closed }) => closed).length).toBe(1 + 3);
    await sendAndLeave('of-bob', 'bob');
    for (const id of agent.tasks.keys())
      if (id !== 'stream') agent.finish(id, id === 'of-bob' ? 'FAILED' : 'COMPLETED');
    await metrics().toMatchObject({ 'finished completed': MAX_DETACHED_SENDS.caller, 'finished failed': 1 });
  });
});
