import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { resolving } from '../../support/dns.js';
import { sendJson, server } from '../../support/http.js';
import { BOB, notify, relayConfig, scriptedPush, stores, webhook } from './setup.js';

const never = () => new Promise(() => {});

describe.each(stores())('on $store', ({ fresh }) => {
  it('retries in order, with the body unchanged and no credential of the agent', async () => {
    const [hook, { send, count, deliveries }] = [await webhook(), await scriptedPush(fresh())];
    const { taskId, callback } = await send({ url: hook.url });
    const bodies = [1, 2, 3].map(
      (n) => `{ "artifactUpdate": {"taskId":"${taskId}",\n"artifact":{"n":900719925474099${n}0,"t":"é\\u00e9"}}}\n`,
    );
    hook.answer = () => 503;
    for (const body of bodies) expect(await notify(callback, body, { authorization: 'Bearer agent' })).toBe(200);
    await expect
      .poll(() => deliveries(taskId))
      .toMatchObject([
        { result: 'retrying', problem: 'the webhook answered 503' },
        { result: 'queued' },
        { result: 'queued' },
      ]);

    hook.answer = () => 204;
    await expect.poll(() => count('delivered')).toBe(3);
    expect(hook.taken.map(({ body }) => body)).toEqual(bodies);
    expect(hook.taken[0].headers['content-type']).toBe('application/a2a+json');
    expect(hook.taken[0].headers.authorization).toBeUndefined();
    const ids = hook.requests.map(({ headers }) => headers['x-a2a-gateway-delivery']);
    expect([ids[0] === ids[1], new Set(ids).size]).toEqual([true, 3]);
  });

  it('stops at once when the config is deleted, but not when the agent refuses the deletion', async () => {
    const [hook, { agent, send, call, count, deliveries }] = [
      await webhook(),
      await scriptedPush({ ...fresh(), push: { timeout: '5m' } }),
    ];
    hook.answer = never;
    const { taskId, push } = await send({ id: 'mine', url: hook.url });
    await push('working');
    await expect.poll(() => hook.requests).toHaveLength(1);
    const remove = (id, headers) => call('DeleteTaskPushNotificationConfig', { taskId, id }, headers);

    await remove('mine', BOB);
    await remove('another');
    agent.before = ({ response }) =>
      sendJson(response, { jsonrpc: '2.0', id: 1, error: { code: -32603, message: 'No' } });
    await remove('mine');
    expect(await push('working')).toBe(200);

    agent.before = undefined;
    await remove('mine');
    expect([await count('canceled'), await push('completed')]).toEqual([2, 404]);
    expect(await deliveries(taskId)).toMatchObject([{ result: 'canceled' }, { result: 'canceled' }]);
    await expect.poll(() => hook.requests.map(({ closed }) => closed)).toEqual([true]);
  });

  it('gives up visibly, and goes on to the next notification', async () => {
    const [hook, { site, send, count, deliveries }] = [
      await webhook(),
      await scriptedPush({ ...fresh(), push: { giveUpAfter: '200ms' } }),
    ];
    hook.answer = ({ state }) => (state === 'working' ? 500 : 200);
    const { taskId, push } = await send({ url: `${hook.url}/secret` });
    await push('working');
    await push('completed');
    await expect
      .poll(() => deliveries(taskId))
      .toMatchObject([{ result: 'gave_up', problem: 'the webhook answered 500' }, { result: 'delivered' }]);
    expect(await count('gave_up')).toBe(1);
    expect(site.logs).toContainEqual(expect.objectContaining({ level: 'error', taskId, webhook: hook.url }));
    expect(JSON.stringify(site.logs)).not.toContain('secret');
  });

  it('refuses what a full queue cannot hold, except the ending', async () => {
    const [hook, { send, count }] = [await webhook(), await scriptedPush({ ...fresh(), push: { maxQueued: 2 } })];
    hook.answer = () => 503;
    const { push } = await send({ url: hook.url });
    const statuses = [];
    for (const state of ['submitted', 'working', 'working', 'completed']) statuses.push(await push(state));
    expect(statuses).toEqual([200, 200, 503, 200]);
    expect([await count('not_stored'), await count('refused')]).toEqual([1, 0]);
    hook.answer = () => 200;
    await expect.poll(hook.states).toEqual(['submitted', 'working', 'completed']);
  });

  it('delivers to one webhook while another on the same host hangs with many tasks', async () => {
    const [hook, { send }] = [await webhook(), await scriptedPush({ ...fresh(), push: { timeout: '5m' } })];
    const hung = [];
    hook.answer = ({ url }) => (url === '/slow' ? new Promise((resolve) => hung.push(resolve)) : 200);
    for (let task = 0; task < 34; task++) await (await send({ url: `${hook.url}/slow` })).push('working');
    await (await send({ url: `${hook.url}/quick` })).push('completed');
    await expect.poll(hook.states).toEqual(['completed']);
    await expect.poll(() => hung.length).toBe(32);

    hook.answer = () => 200;
    for (const answer of hung) answer(200);
    await expect.poll(() => hook.taken.length).toBe(35);
  });

  it('keeps the order when a later turn repeats the config, and retries with its new token', async () => {
    const [hook, { send }] = [await webhook(), await scriptedPush(fresh())];
    hook.answer = ({ headers }) => (headers['x-a2a-notification-token'] === 'new' ? 200 : 401);
    const first = await send({ id: 'mine', url: hook.url, token: 'old' });
    await first.push('input_required');
    await expect.poll(() => hook.requests.length).toBeGreaterThan(0);
    const second = await send({ id: 'mine', url: hook.url, token: 'new' }, { taskId: first.taskId });
    await second.push('working');
    await second.push('completed');
    await expect.poll(hook.states).toEqual(['input_required', 'working', 'completed']);
  });

  it('forgets a webhook after the retention', async () => {
    const options = { push: { giveUpAfter: '1ms' }, settings: { tasks: { retention: '1s', followUp: '0s' } } };
    const [hook, { site, send }] = [await webhook(), await scriptedPush({ ...fresh(), ...options })];
    const { callback } = await send({ url: hook.url });
    await expect.poll(() => notify(callback, '{}')).toBe(404);
    // Once the record is gone, nothing says whose the callback was.
    const unowned = async () => {
      await notify(callback, '{}');
      return site.metric('push_notifications_total', { agent: '_NONE' });
    };
    await expect.poll(unowned).toBeGreaterThan(0);
  });

  it("goes straight on to a later turn's notification once the earlier one is delivered", async () => {
    const [hook, { send, deliveries }] = [await webhook(), await scriptedPush({ ...fresh(), push: { timeout: '5m' } })];
    const held = [];
    hook.answer = ({ state }) => (state === 'input_required' ? new Promise((resolve) => held.push(resolve)) : 200);
    const first = await send({ url: hook.url });
    await first.push('input_required');
    await expect.poll(() => held).toHaveLength(1);
    await (await send({ url: hook.url }, { taskId: first.taskId })).push('completed');
    expect(await deliveries(first.taskId)).toMatchObject([{ attempts: 1 }, { attempts: 0 }]);
    held[0](200);
    await expect.poll(hook.states).toEqual(['input_required', 'completed']);
  });
});

it('lets a caller stop the retries for a task that its agent has forgotten', async () => {
  const [hook, { agent, send, call, count }] = [await webhook(), await scriptedPush()];
  hook.answer = () => 503;
  const { taskId, push } = await send({ id: 'mine', url: hook.url });
  await push('working');
  agent.before = ({ response }) =>
    sendJson(response, { jsonrpc: '2.0', id: 1, error: { code: -32001, message: 'Gone' } });
  await call('DeleteTaskPushNotificationConfig', { taskId, id: 'mine' });
  expect(await count('canceled')).toBe(1);
});

it('goes straight on to another config for the same URL when the one ahead of it is deleted', async () => {
  const [hook, { send, call }] = [await webhook(), await scriptedPush({ push: { timeout: '5m' } })];
  hook.answer = ({ state }) => (state === 'working' ? never() : 200);
  const { taskId, push } = await send({ id: 'old', url: hook.url });
  await push('working');
  await expect.poll(() => hook.requests).toHaveLength(1);
  await (await send({ id: 'new', url: hook.url }, { taskId })).push('completed');
  await call('DeleteTaskPushNotificationConfig', { taskId, id: 'old' });
  await expect.poll(hook.states).toEqual(['completed']);
});

it("keeps the relay's default against private addresses after a change to passthrough", async () => {
  const [hook, { agent, site, send, deliveries }] = [await webhook(), await scriptedPush()];
  const { taskId, push } = await send({ url: hook.url });
  await site.reload(relayConfig(agent, { push: { mode: 'passthrough', allowPrivate: undefined } }));
  await push('working');
  await expect
    .poll(() => deliveries(taskId))
    .toMatchObject([{ problem: expect.stringContaining('push.allowPrivate') }]);
  expect(hook.requests).toEqual([]);
});

it('sends under the rules in force, and keeps relaying old configs after a change of mode', async () => {
  const [hook, { agent, site, send, call, deliveries }] = [await webhook(), await scriptedPush()];
  const { taskId, callback, push } = await send({ url: hook.url });
  await site.reload(relayConfig(agent, { push: { allowPrivate: false } }));
  await push('working');
  await expect
    .poll(() => deliveries(taskId))
    .toMatchObject([{ problem: expect.stringContaining('push.allowPrivate') }]);
  expect(hook.requests).toEqual([]);

  await site.reload(relayConfig(agent, { push: { mode: 'passthrough' } }));
  await expect.poll(hook.states).toEqual(['working']);
  agent.before = ({ result }) => result({ url: callback });
  expect((await call('GetTaskPushNotificationConfig', { taskId, id: 'a' })).result).toEqual({ url: hook.url });

  await site.reload(relayConfig(agent, { push: { mode: 'off' } }));
  expect(await push('completed')).toBe(404);
});

it('does not make a first attempt wait for the connections that retries hold', async () => {
  const [hook, { send }] = [await webhook(), await scriptedPush({ push: { timeout: '5m' } })];
  const [failed, hung] = [new Set(), []];
  hook.answer = ({ taskId, state }) => {
    if (state === 'completed') return 200;
    if (failed.has(taskId)) return new Promise((resolve) => hung.push(resolve));
    failed.add(taskId);
    return 503;
  };
  for (let task = 0; task < 32; task++) await (await send({ url: hook.url })).push('working');
  await expect.poll(() => hung).toHaveLength(32);
  await (await send({ url: hook.url })).push('completed');
  await expect.poll(hook.states).toEqual(['completed']);
  for (const answer of hung) answer(200);
});

it('delivers past the proxy that the environment names', async () => {
  const [hook, proxy] = [await webhook(), await server((_request, response) => response.end())];
  resolving({ 'hooks.example.test': ['127.0.0.1'] });
  for (const name of ['HTTP_PROXY', 'HTTPS_PROXY', 'http_proxy', 'https_proxy']) vi.stubEnv(name, proxy.url);
  for (const name of ['NO_PROXY', 'no_proxy']) vi.stubEnv(name, '');
  onTestFinished(() => vi.unstubAllEnvs());
  const { send } = await scriptedPush();
  await (await send({ url: hook.url.replace('127.0.0.1', 'hooks.example.test') })).push('completed');
  await expect.poll(hook.states).toEqual(['completed']);
  expect(proxy.requests).toEqual([]);
});

it('follows no redirect', async () => {
  const [elsewhere, { send, deliveries }] = [await webhook(), await scriptedPush()];
  const hook = await server((_request, response) => response.writeHead(307, { location: elsewhere.url }).end());
  const { taskId, push } = await send({ url: hook.url });
  await push('completed');
  await expect.poll(() => deliveries(taskId)).toMatchObject([{ problem: expect.stringContaining('redirects') }]);
  expect(elsewhere.requests).toEqual([]);
});
