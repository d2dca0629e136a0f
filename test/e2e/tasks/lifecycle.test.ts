import { beforeAll, describe, expect, it } from 'vitest';
import { DIALECTS, scriptedAgent, sdkAgent, sdkClient } from '../../support/agents.js';
import { answerTo, as, consumersNamed, saying, times } from '../../support/fleet.js';
import { gateway } from '../../support/gateway.js';
import { collect } from '../../support/http.js';
import { KEY_CARD, puppetAgent, taskMetrics } from './support.js';

// A reply about a task that is already known does not wait for the store, so the metrics can trail it.
describe.each(DIALECTS)('with the official $version SDK over $binding', ({ version, binding }) => {
  let [agent, gw] = [];
  beforeAll(async () => {
    agent = await sdkAgent({ version });
    const { url } = agent;
    gw = await gateway({ agents: { watched: { url }, asking: { url }, left: { url, tasks: { followUp: '50ms' } } } });
  });
  const connect = (name) => sdkClient(gw.agentUrl(name), { version, binding });

  it('counts a task once, however many poll and subscribe, and a direct message not at all', async () => {
    const client = await connect('watched');
    await client.send('reply');
    const { taskId } = await client.send('hold', { wait: false });
    await times(5, () => client.get(taskId));
    const subscribers = [client.subscribe(taskId), client.subscribe(taskId)];
    await Promise.all(subscribers.map((stream) => stream.next()));
    await expect.poll(() => taskMetrics(gw, 'watched')).toEqual({ started: 1, 'open working': 1 });
    agent.release(taskId);
    await Promise.all(subscribers.map(collect));
    await times(5, () => client.get(taskId));
    await client.send('fail');
    await client.cancel((await client.send('hold', { wait: false })).taskId);
    await expect
      .poll(() => taskMetrics(gw, 'watched'))
      .toEqual({
        started: 3,
        'finished completed': 1,
        'finished failed': 1,
        'finished canceled': 1,
      });
    expect(await gw.metric('task_duration_seconds_count', { agent: 'watched' })).toBe(3);
  });

  it('reports waiting on the caller apart from work', async () => {
    const client = await connect('asking');
    const [{ taskId, contextId }] = await collect(client.stream('ask'));
    await expect.poll(() => taskMetrics(gw, 'asking')).toEqual({ started: 1, waiting: 1, 'open input_required': 1 });
    await client.send('the answer', { taskId, contextId });
    await expect.poll(() => taskMetrics(gw, 'asking')).toEqual({ started: 1, 'finished completed': 1 });
    const spells = (state) => gw.metric('task_state_duration_seconds_count', { agent: 'asking', state });
    expect([await spells('input_required'), await spells('working')]).toEqual([1, 2]);
  });

  it('takes a disconnect for no outcome, and finds out the real one by itself', async () => {
    const leave = new AbortController();
    const stream = (await connect('left')).stream('hold', { signal: leave.signal });
    const { taskId } = (await stream.next()).value;
    await stream.next();
    leave.abort();
    await expect.poll(() => gw.metric('task_follow_ups_total', { result: 'answered' })).toBeGreaterThan(0);
    expect(await taskMetrics(gw, 'left')).toEqual({ started: 1, 'open working': 1 });
    agent.release(taskId);
    await expect.poll(() => taskMetrics(gw, 'left')).toEqual({ started: 1, 'finished completed': 1 });
  });
});

async function withPuppet(settings, card = {}) {
  const agent = await puppetAgent(card);
  const gw = await gateway({ consumers: consumersNamed('alice'), agents: { a: { url: agent.url, ...settings } } });
  const call = (method, params) => answerTo(gw.agentUrl('a'), method, params, as('alice'));
  return { agent, gw, call, metrics: () => taskMetrics(gw, 'a') };
}

it('tells stuck, waiting and abandoned tasks apart, and has the same gauges after a restart', async () => {
  const { agent, gw, call, metrics } = await withPuppet({
    security: { requirements: [] },
    tasks: { followUp: '20ms', stuckAfter: '500ms' },
  });
  for (const id of ['stuck', 'waiting', 'lost']) await call('SendMessage', saying(id));
  agent.move('waiting', 'INPUT_REQUIRED');
  agent.tasks.delete('lost');
  const gauges = { stuck: 1, waiting: 1, 'open working': 1, 'open input_required': 1 };
  await expect.poll(metrics).toEqual({ started: 3, abandoned: 1, ...gauges });
  await gw.restart({ agents: { a: { url: agent.url } } });
  expect(await metrics()).toEqual(gauges);
  agent.move('stuck', 'FAILED');
  await call('GetTask', { id: 'stuck' });
  await expect.poll(metrics).toEqual({ 'finished failed': 1, waiting: 1, 'open input_required': 1 });
});

it('does not call a task stuck while its artifacts grow', async () => {
  const { agent, call, metrics } = await withPuppet({ tasks: { followUp: '0s', stuckAfter: '400ms' } });
  await call('SendMessage', saying('t'));
  const afterPoll = () => call('GetTask', { id: 't' }).then(metrics);
  await expect.poll(afterPoll).toMatchObject({ stuck: 1 });
  const parts = [];
  agent.tasks.get('t').artifacts = [{ artifactId: 'report', parts }];
  function afterGrowth() {
    parts.push({ text: 'Another chapter' });
    return afterPoll();
  }
  await expect.poll(afterGrowth).toEqual({ started: 1, 'open working': 1 });
});

it("never asks with the caller's credential: the task is unobserved, and its slot is free", async () => {
  const settings = { tasks: { followUp: '50ms' }, maxOpenTasksPerCaller: 1, upstreamAuth: 'declared' };
  const { agent, call, metrics } = await withPuppet(settings, KEY_CARD);
  await call('SendMessage', saying('first'));
  await expect.poll(metrics).toEqual({ started: 1, unobserved: 1 });
  expect(agent.calls()).toHaveLength(1);
  expect((await call('SendMessage', saying('second'))).verdict).toBe('ok');
});

it("asks a protected agent with the gateway's own credential", async () => {
  const upstreamAuth = { headers: { 'x-api-key': 'the-key-of-the-gateway' } };
  const { agent, call, metrics } = await withPuppet({ tasks: { followUp: '50ms' }, upstreamAuth }, KEY_CARD);
  await call('SendMessage', saying('t'));
  agent.move('t', 'COMPLETED');
  await expect.poll(metrics).toEqual({ started: 1, 'finished completed': 1 });
  expect(agent.calls().at(-1).headers['x-api-key']).toBe('the-key-of-the-gateway');
});

it('abandons and forgets a task that is never seen to end within retention', async () => {
  const { call, metrics } = await withPuppet({ tasks: { retention: '200ms' } }, KEY_CARD);
  await call('SendMessage', saying('t'));
  await expect.poll(metrics).toEqual({ started: 1, abandoned: 1 });
  expect((await call('GetTask', { id: 't' })).verdict).toBe('TASK_NOT_FOUND');
});

it("times a task by the agent's timestamp, however late the poll", async () => {
  const { agent, gw, call } = await withPuppet({});
  const sentAt = Date.now();
  await call('SendMessage', saying('t'));
  const endedAt = Date.now();
  agent.move('t', 'COMPLETED', new Date(endedAt).toISOString());
  await expect.poll(() => Date.now()).toBeGreaterThan(endedAt + (endedAt - sentAt) + 50);
  await call('GetTask', { id: 't' });
  await expect.poll(() => gw.metric('task_duration_seconds_count')).toBe(1);
  expect(await gw.metric('task_duration_seconds_sum')).toBeLessThanOrEqual((endedAt - sentAt) / 1_000);
});

it("learns from a public agent's own list, whatever states it invents", async () => {
  const listed = ['TASK_STATE_FAILED', 'PONDERING'].map((state) => ({ id: state, status: { state } }));
  const agent = await scriptedAgent(({ result }) => result({ tasks: listed }));
  const gw = await gateway({ agents: { a: { url: agent.url } } });
  await times(3, () => answerTo(gw.agentUrl('a'), 'ListTasks'));
  await expect.poll(() => taskMetrics(gw, 'a')).toEqual({ started: 2, 'finished failed': 1, 'open unknown': 1 });
});

it('counts each run of a 0.1 task that its client reopens', async () => {
  const agent = await scriptedAgent(({ json, result }) =>
    result({ id: json.params.id, status: { state: 'completed' } }),
  );
  const gw = await gateway({ agents: { a: { url: agent.url } } });
  const params = { id: 't', message: { role: 'user', parts: [{ type: 'text', text: 'again' }] } };
  for (const method of ['tasks/send', 'tasks/get', 'tasks/send', 'tasks/get']) {
    await answerTo(gw.agentUrl('a'), method, params);
  }
  await expect.poll(() => taskMetrics(gw, 'a')).toEqual({ started: 2, 'finished completed': 2 });
});
