import { setTimeout as elapse } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { API_KEY_SECURITY, plainCard, scriptedAgent, sdkAgent } from '../../support/agents.js';
import {
  answerTo,
  as,
  consumersNamed,
  gist,
  saying,
  sharedStore,
  startStream,
  tally,
  taskIn,
  times,
} from '../../support/fleet.js';
import { gateway, gatewayProcess } from '../../support/gateway.js';
import { collect, rpc, sseEvents } from '../../support/http.js';
import { hasRedis, startRedis } from '../../support/redis.js';
import { KEY_CARD, puppetAgent, taskMetrics } from './support.js';

const CARD_PATH = '.well-known/agent-card.json';
const consumers = consumersNamed('alice', 'bob');
const caller = (gw, name?) => (method, params) => answerTo(gw.agentUrl('a'), method, params, name && as(name));

it('forwards the sends of only one of the callers who pick the same id at once', async () => {
  const names = Array.from({ length: 20 }, (_, nth) => `caller-${nth}`);
  const agent = await scriptedAgent(({ result }) => result({ id: 'picked', status: { state: 'working' } }), KEY_CARD);
  const gw = await gateway({ consumers: consumersNamed(...names), agents: { a: { url: agent.url } } });
  const params = { id: 'picked', message: { role: 'user', parts: [] } };
  const answers = await times(20, (nth) => caller(gw, names[nth])('tasks/send', params));
  expect(tally(answers.map(({ verdict }) => verdict))).toEqual({ ok: 1, TASK_NOT_FOUND: 19 });
  expect(agent.calls()).toHaveLength(1);
});

it("answers a counted 502, with the remedy, when an agent hands out another caller's task", async () => {
  const agent = await puppetAgent(KEY_CARD);
  const gw = await gateway({ consumers, agents: { a: { url: agent.url } } });
  await caller(gw, 'alice')('SendMessage', saying('reused'));
  const refusal = await rpc(gw.agentUrl('a'), 'SendMessage', saying('reused'), as('bob'));
  const text = await refusal.text();
  expect([refusal.status, text]).toEqual([502, expect.stringContaining('give each task a unique id')]);
  expect(text).not.toMatch(/reused|alice/);
  await expect.poll(() => gw.metric('requests_total', { outcome: 'upstream_failure' })).toBe(1);
  expect((await caller(gw, 'alice')('GetTask', { id: 'reused' })).verdict).toBe('ok');
});

it('goes before a running agent under adopt, and keeps the owners under strict', async () => {
  const agent = await sdkAgent({ security: API_KEY_SECURITY });
  const direct = () => answerTo(`${agent.url}/a2a/jsonrpc`, 'SendMessage', saying('old'));
  const [taken, untaken] = (await times(2, direct)).map(({ result }) => ({ id: result.task.id }));
  const config = (ownership) => ({ consumers, agents: { a: { url: agent.url, ownership } } });
  const gw = await gateway(config('strict'));
  const get = async (name, task) => (await caller(gw, name)('GetTask', task)).verdict;
  expect(await get('alice', taken)).toBe('TASK_NOT_FOUND');
  await gw.reload(config('adopt'));
  expect([await get('alice', taken), await get('bob', taken)]).toEqual(['ok', 'TASK_NOT_FOUND']);
  await gw.restart(config('strict'));
  const verdicts = [await get('alice', taken), await get('bob', taken), await get('alice', untaken)];
  expect(verdicts).toEqual(['ok', 'TASK_NOT_FOUND', 'TASK_NOT_FOUND']);
});

it("serves an anonymous caller's task by id to anyone, and lists it for nobody", async () => {
  const agent = await puppetAgent({ ...KEY_CARD, securityRequirements: [...KEY_CARD.securityRequirements, {}] });
  const gw = await gateway({ consumers, agents: { a: { url: agent.url, ownership: 'adopt' } } });
  await caller(gw)('SendMessage', saying('open'));
  for (const name of ['alice', 'bob', undefined]) {
    expect((await caller(gw, name)('GetTask', { id: 'open' })).verdict).toBe('ok');
    expect((await caller(gw, name)('ListTasks', {})).result).toMatchObject({ tasks: [], totalSize: 0 });
  }
});

it('keeps owners and gauges through SIGTERM, and through kill -9 but for the last second', async () => {
  const agent = await puppetAgent(KEY_CARD);
  const gw = await gatewayProcess({ consumers, agents: { a: { url: agent.url } } });
  const [alice, bob] = [caller(gw, 'alice'), caller(gw, 'bob')];
  await alice('SendMessage', saying('drained'));
  await gw.restart();
  await times(50, (nth) => alice('SendMessage', saying(`killed-${nth}`)));
  await elapse(1_000);
  await gw.stop('SIGKILL');
  await gw.restart();

  expect(await taskMetrics(gw, 'a')).toEqual({ 'open working': 51 });
  for (const id of ['drained', 'killed-49']) {
    const answers = [
      alice('GetTask', { id }),
      bob('GetTask', { id }),
      bob('SendMessage', saying('x', { contextId: `of-${id}` })),
    ];
    expect((await Promise.all(answers)).map(({ verdict }) => verdict)).toEqual([
      'ok',
      'TASK_NOT_FOUND',
      'TASK_NOT_FOUND',
    ]);
  }
});

it("keeps a task its owner's when the card drops its security, and when the config then makes the agent public", async () => {
  let security = { ...KEY_CARD, securityRequirements: [...KEY_CARD.securityRequirements, {}] };
  const tasks = new Map();
  const agent = await scriptedAgent(
    ({ json: { method, params }, result }) => {
      if (method === 'ListTasks') return result({ tasks: [...tasks.values()], totalSize: tasks.size });
      if (method !== 'SendMessage') return result(tasks.get(params.id));
      const task = taskIn('WORKING', params.message.parts[0].text);
      tasks.set(task.id, task);
      result({ task });
    },
    (url) => ({ ...plainCard(url), version: security ? '1.0.0' : '2.0.0', ...security }),
  );
  const config = (more = {}) => ({ consumers, agents: { a: { url: agent.url, card: { refresh: '50ms' }, ...more } } });
  const gw = await gateway(config());
  const [alice, anyone] = [caller(gw, 'alice'), caller(gw)];
  await alice('SendMessage', saying('hers'));
  security = undefined;
  await expect.poll(async () => (await fetch(gw.agentUrl('a') + CARD_PATH)).text()).toContain('"2.0.0"');
  expect((await anyone('GetTask', { id: 'hers' })).verdict).not.toBe('ok');

  for (const apply of [gw.reload, gw.restart]) {
    await apply(config({ security: { requirements: [] } }));
    await expect.poll(async () => (await anyone('SendMessage', saying('open'))).verdict).toBe('ok');
    const reached = agent.calls().length;
    const attempts = [
      ['GetTask', { id: 'hers' }],
      ['CancelTask', { id: 'hers' }],
      ['SendMessage', saying('x', { taskId: 'hers' })],
      ['SendMessage', saying('x', { contextId: 'context-of-hers' })],
      ['SendMessage', saying('x', { referenceTaskIds: ['hers'] })],
      ['SubscribeToTask', { id: 'hers' }],
      ['ListTaskPushNotificationConfigs', { taskId: 'hers' }],
      ['CreateTaskPushNotificationConfig', { taskId: 'hers', url: 'https://hooks.example/a' }],
    ];
    for (const [method, params] of attempts) {
      expect([method, await (await rpc(gw.agentUrl('a'), method, params)).text()]).toEqual([
        method,
        expect.stringContaining('TASK_NOT_FOUND'),
      ]);
    }
    expect(agent.calls()).toHaveLength(reached);
    expect((await anyone('GetTask', { id: 'open' })).verdict).toBe('ok');
    expect((await anyone('ListTasks', {})).result).toEqual({ tasks: [tasks.get('open')], totalSize: 1 });
  }
  await gw.reload(config({ security: API_KEY_SECURITY }));
  await expect.poll(async () => (await alice('GetTask', { id: 'hers' })).verdict).toBe('ok');
});

it.for(['embedded', 'Redis'])("keeps a context its owner's after contextRetention, on %s", async (kind, { skip }) => {
  skip(kind === 'Redis' && !hasRedis);
  const agent = await scriptedAgent(
    ({ json, result }) => result({ task: { ...taskIn('COMPLETED'), contextId: json.params.message.contextId } }),
    KEY_CARD,
  );
  const gw = await gateway({
    ...(kind === 'Redis' && { store: sharedStore(await startRedis()) }),
    consumers,
    agents: { a: { url: agent.url, tasks: { retention: '1s', contextRetention: '1s' } } },
  });
  const talk = (name, contextId) => caller(gw, name)('SendMessage', saying('hi', { contextId }));
  const listed = async () => (await gw.admin('/api/tasks')).tasks;
  await talk('alice', 'chat-17');
  await expect.poll(listed).toEqual([]);
  // Nothing shows a context's record, which is due just after its task's. So wait for a later task to go too.
  await talk('alice', 'other');
  expect(await listed()).toHaveLength(1);
  await expect.poll(listed).toEqual([]);
  expect([(await talk('bob', 'chat-17')).verdict, (await talk('alice', 'chat-17')).verdict]).toEqual([
    'TASK_NOT_FOUND',
    'ok',
  ]);
});

it.skipIf(!hasRedis)(
  'ends a stream whose task another caller adopts after Redis is flushed, and lives on',
  async () => {
    const redis = await startRedis();
    const agent = await scriptedAgent((call) => {
      return call.json.method === 'GetTask' ? call.result(taskIn('WORKING', call.json.params.id)) : startStream(call);
    }, KEY_CARD);
    const gw = await gatewayProcess({
      store: sharedStore(redis),
      consumers,
      agents: { a: { url: agent.url, ownership: 'adopt', tasks: { followUp: '0s', stuckAfter: '2s' } } },
    });
    const events = sseEvents(await rpc(gw.agentUrl('a'), 'SendStreamingMessage', saying('hold'), as('alice')));
    const { id } = (await events.next()).value.result.task;
    // The stream's keep-alive can give the task back to Alice before Bob asks.
    await expect
      .poll(async () => {
        await redis.command('flushall');
        return (await caller(gw, 'bob')('GetTask', { id })).verdict;
      })
      .toBe('ok');
    expect((await collect(events)).map(gist)).toEqual(['OWNER_CONFLICT']);
    expect((await caller(gw, 'bob')('GetTask', { id })).verdict).toBe('ok');
    expect(await gw.stop()).toBe(0);
  },
);
