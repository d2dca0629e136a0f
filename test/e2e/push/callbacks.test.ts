import { randomBytes } from 'node:crypto';
import { describe, expect, it } from 'vitest';
import { gateway } from '../../support/gateway.js';
import { rpc, sendJson } from '../../support/http.js';
import { hasRedis, startRedis } from '../../support/redis.js';
import { ANN, BOB, message, notify, relayConfig, scriptedPush, stores, update, webhook } from './setup.js';

describe.each(stores())('on $store', ({ fresh }) => {
  it('refuses forged, cross-task and garbled callbacks', async () => {
    const [hook, { site, send, count }] = [
      await webhook(),
      await scriptedPush({ ...fresh(), settings: { maxBodySize: '8KiB' } }),
    ];
    const [mine, other] = [await send({ url: hook.url }), await send({ url: hook.url })];
    const ending = update(mine.taskId, 'failed');

    expect(await notify(`${site.url}/push/${randomBytes(32).toString('base64url')}`, ending)).toBe(404);
    expect(await notify(mine.callback.slice(0, -1), ending)).toBe(404);
    expect(await notify(other.callback, ending)).toBe(403);
    expect(await notify(mine.callback, '<html>')).toBe(400);
    expect(await notify(mine.callback, { statusUpdate: { status: {} } })).toBe(400);
    expect(await mine.push('failed', { padding: 'x'.repeat(10_000) })).toBe(413);
    expect(await count('refused')).toBe(6);

    expect(await mine.push('working')).toBe(200);
    await expect.poll(hook.states).toEqual(['working']);
    expect(await site.metric('tasks_finished_total')).toBe(0);
    const shown = JSON.stringify([site.logs, await site.metrics()]);
    expect(shown).not.toContain(mine.callback.slice(-40, -1));
  });

  it("takes a notification that overtakes the send's reply, as the caller's task", async () => {
    const [hook, { agent, site, send, call }] = [await webhook(), await scriptedPush(fresh())];
    const seen = {};
    agent.before = async ({ callback, taskId }) => {
      agent.before = undefined;
      seen.status = await notify(callback, update(taskId, 'completed'));
      await expect.poll(hook.states).toEqual(['completed']);
      seen.stranger = (await call('GetTask', { id: taskId }, BOB)).error?.code;
      seen.owner = (await call('GetTask', { id: taskId })).error?.code;
      seen.next = await notify(callback, update('another', 'working'));
    };
    const { reply } = await send({ url: hook.url });
    expect(seen).toEqual({ status: 200, stranger: -32001, owner: undefined, next: 403 });
    expect(await site.admin(`/api/tasks/echo/${reply.result.task.id}`)).toMatchObject({
      state: 'completed',
      owner: 'ann',
    });
    expect([await site.metric('tasks_started_total'), await site.metric('tasks_finished_total')]).toEqual([1, 1]);
  });

  it('does not let an early notification claim a task that another send started', async () => {
    const [hook, { agent, site, send }] = [await webhook(), await scriptedPush(fresh())];
    const older = [await send(undefined, {}, BOB), await send(undefined)];
    let statuses = [];
    agent.before = async ({ callback }) => {
      statuses = await Promise.all(older.map(({ taskId }) => notify(callback, update(taskId, 'failed'))));
    };
    const { push } = await send({ url: hook.url });
    expect([...statuses, await push('working')]).toEqual([403, 403, 200]);
    await expect.poll(hook.states).toEqual(['working']);
    expect(await site.metric('tasks_finished_total')).toBe(0);
  });
});

it('drops what an early notification queued for a task that the reply then disowns', async () => {
  const [hook, { agent, send, count }] = [await webhook(), await scriptedPush()];
  hook.answer = ({ taskId }) => (taskId === 'wrong' ? 503 : 200);
  agent.before = ({ callback }) => notify(callback, update('wrong', 'working'));
  const { callback, push } = await send({ url: hook.url });
  expect([await notify(callback, update('wrong', 'working')), await push('completed')]).toEqual([403, 200]);
  await expect.poll(hook.states).toEqual(['completed']);
  expect(await count('canceled')).toBe(1);
});

it('relays for a 0.1 caller, who chooses the task id', async () => {
  const [hook, { agent, site, call }] = [await webhook(), await scriptedPush()];
  const task = (state) => ({ id: 'chosen', sessionId: 'session', status: { state } });
  const config = { url: hook.url, token: 'secret', authentication: { schemes: ['Bearer'], credentials: 'secret' } };
  let saved = null;
  agent.before = ({ json: { params }, result }) => {
    saved ??= params.pushNotification;
    result(params.message ? task('working') : { id: params.id, pushNotificationConfig: saved });
  };
  await call('tasks/send', { id: 'chosen', message: { role: 'user', parts: [] }, pushNotification: config });
  expect(Object.keys(saved)).toEqual(['url']);
  expect((await call('tasks/pushNotification/get', { id: 'chosen' })).result.pushNotificationConfig).toEqual(config);

  expect(await notify(saved.url, { ...task('completed'), id: 'another' })).toBe(403);
  expect(await notify(saved.url, task('completed'))).toBe(200);
  await expect.poll(hook.states).toEqual(['completed']);
  await expect.poll(() => site.metric('tasks_finished_total')).toBe(1);
});

it("lets nobody put a webhook on someone else's task", async () => {
  const { agent, site, send, call } = await scriptedPush();
  const [theirs, own] = [await send(undefined), await send(undefined, {}, BOB)];
  const config = { url: 'https://hooks.example.test/' };
  const created = await call('CreateTaskPushNotificationConfig', { taskId: theirs.taskId, ...config }, BOB);
  const sent = await send(config, { taskId: theirs.taskId }, BOB);
  // A 0.3 agent takes the task from `parent`, not from the path.
  const disguised = await fetch(`${site.agentUrl('echo')}rest/v1/tasks/${own.taskId}/pushNotificationConfigs`, {
    method: 'POST',
    headers: { ...BOB, 'content-type': 'application/json' },
    body: JSON.stringify({ parent: `tasks/${theirs.taskId}`, config: { pushNotificationConfig: config } }),
  });
  expect([created.error.code, sent.reply.error.code, disguised.status]).toEqual([-32001, -32001, 400]);
  expect(agent.calls()).toHaveLength(2);
});

it("shows the caller's URL where an error or an event quotes the callback", async () => {
  const { agent, site, send, call } = await scriptedPush();
  const url = 'https://hooks.example.test/$&?a=b';
  const { taskId } = await send(undefined);
  const failure = (callback) => ({
    jsonrpc: '2.0',
    id: 1,
    error: { code: -32602, message: `Cannot reach ${callback}!` },
  });

  agent.before = ({ callback, response }) => sendJson(response, failure(callback));
  expect((await send({ url })).reply).toEqual(failure(url));
  expect(await call('CreateTaskPushNotificationConfig', { taskId, url })).toEqual(failure(url));
  expect(await notify(agent.last.callback, update('any', 'working'))).toBe(404);

  agent.before = ({ callback, response }) => {
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    response.end(`data: ${JSON.stringify(failure(callback)).replaceAll('/', '\\/')}\n\n`);
  };
  const params = { message: message(), configuration: { taskPushNotificationConfig: { url } } };
  const stream = await rpc(site.agentUrl('echo'), 'SendStreamingMessage', params, { headers: ANN });
  expect(await stream.text()).toContain(JSON.stringify(failure(url)));
});

it("shows neither the config nor the callback of another task's webhook", async () => {
  const { agent, send, call } = await scriptedPush();
  const { callback } = await send({ url: 'https://hooks.example.test/', token: 'secret' });
  const { taskId } = await send(undefined, {}, BOB);
  agent.before = ({ result }) => result({ configs: [{ id: 'a', url: callback }] });
  const { result } = await call('ListTaskPushNotificationConfigs', { taskId }, BOB);
  expect(result).toEqual({ configs: [{ id: 'a', url: '' }] });
});

it("bounds a task's configs, but not how often one is repeated", async () => {
  const { send, call } = await scriptedPush();
  const { taskId } = await send(undefined);
  const create = (id) => call('CreateTaskPushNotificationConfig', { taskId, id, url: 'https://hooks.example.test/' });
  for (let turn = 0; turn < 55; turn++) expect((await create('same')).error).toBeUndefined();
  for (let other = 0; other < 49; other++) expect((await create(`other-${other}`)).error).toBeUndefined();
  expect((await create('one-more')).error.message).toContain('at most 50');
  await call('DeleteTaskPushNotificationConfig', { taskId, id: 'other-0' });
  expect((await create('one-more')).error).toBeUndefined();
});

it('makes room among the repeats of a config, and not at the cost of another webhook', async () => {
  const [hook, { send }] = [await webhook(), await scriptedPush()];
  const { taskId, push } = await send({ url: `${hook.url}/once` });
  for (let turn = 0; turn < 50; turn++) await send({ url: `${hook.url}/every-turn` }, { taskId });
  expect(await push('completed')).toBe(200);
});

describe.skipIf(!hasRedis)('in a fleet', () => {
  it('takes callbacks at any gateway, and delivers each once and in order', async () => {
    const [hook, redis] = [await webhook(), await startRedis()];
    const options = { store: { ...redis.store, timeout: '20s' } };
    const { agent, site, send } = await scriptedPush(options);
    const second = await gateway(relayConfig(agent, options));
    const numbers = Array.from({ length: 20 }, (_, n) => n);
    agent.before = ({ callback, taskId }) =>
      notify(callback.replace(site.url, second.url), update(taskId, 'working', { n: 0 }));
    const { callback, taskId } = await send({ url: hook.url });
    for (const n of numbers.slice(1)) {
      const url = callback.replace(site.url, [site, second][n % 2].url);
      expect(await notify(url, update(taskId, n < 18 ? 'working' : 'completed', { n }))).toBe(200);
    }
    await expect.poll(() => hook.taken.map(({ body }) => JSON.parse(body).statusUpdate.metadata.n)).toEqual(numbers);
    for (const name of ['tasks_started_total', 'tasks_finished_total']) {
      await expect.poll(async () => (await site.metric(name)) + (await second.metric(name))).toBe(1);
    }
    expect(Object.values(await redis.keys()).filter((life) => life < 0)).toEqual([]);
  });

  it("stores no callback token, and erases a deleted config's secrets", async () => {
    const redis = await startRedis({ config: ['rdbcompression no'] });
    const { send, call } = await scriptedPush({ store: { ...redis.store, timeout: '20s' } });
    const stored = async () => {
      const values = Object.keys(await redis.keys()).map(async (key) => key + (await redis.command('DUMP', key)));
      return (await Promise.all(values)).join();
    };
    const { taskId, callback } = await send({ id: 'mine', url: 'https://hooks.example.test/secret', token: 'secret' });
    expect(await stored()).toContain('secret');
    expect(await stored()).not.toContain(callback.slice(-43));
    await call('DeleteTaskPushNotificationConfig', { taskId, id: 'mine' });
    expect(await stored()).not.toContain('secret');
  });

  it('acknowledges nothing while Redis is down, and carries on when it is back', async () => {
    const [hook, redis] = [await webhook(), await startRedis()];
    const { agent, send, count } = await scriptedPush({
      store: { ...redis.store, timeout: '20s' },
      settings: { ownership: 'off' },
    });
    const { push } = await send({ url: hook.url });
    hook.answer = () => 503;
    expect(await push('working')).toBe(200);

    await redis.kill();
    expect([await push('failed'), await count('not_stored')]).toEqual([503, 1]);
    expect(JSON.stringify((await send({ url: hook.url })).reply)).toContain('STORE_UNAVAILABLE');
    expect(agent.calls()).toHaveLength(1);

    await redis.restart();
    hook.answer = () => 200;
    await expect.poll(() => push('completed')).toBe(200);
    await expect.poll(() => [...new Set(hook.states())], { timeout: 40_000 }).toEqual(['working', 'completed']);
  });
});
