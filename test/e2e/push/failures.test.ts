import { expect, it, onTestFinished, vi } from 'vitest';
import { EmbeddedPushStore } from '../../../src/stores/embedded/push-store.js';
import { resolving } from '../../support/dns.js';
import { freePort } from '../../support/http.js';
import { relayConfig, scriptedPush, webhook } from './setup.js';

/** The errors that would end a gateway's process. */
function uncaught() {
  const errors = [];
  const record = (error) => errors.push(error);
  process.on('uncaughtException', record).on('unhandledRejection', record);
  onTestFinished(() => void process.off('uncaughtException', record).off('unhandledRejection', record));
  return errors;
}

function failing(method, how) {
  const spy = vi.spyOn(EmbeddedPushStore.prototype, method).mockImplementation(() => {
    if (how === 'throws') throw new Error('broken');
    return Promise.reject(new Error('broken'));
  });
  onTestFinished(() => spy.mockRestore());
  return spy;
}

it.each([
  ...['read', 'ofTask', 'notification', 'commit', 'due'].flatMap((method) => [
    [method, 'throws'],
    [method, 'rejects'],
  ]),
  ['ids', 'throws'],
])("background work survives when the store's %s %s, and loses nothing", async (method, how) => {
  const errors = uncaught();
  const [hook, { site, send, count }] = [await webhook(), await scriptedPush({ push: { timeout: '500ms' } })];
  hook.answer = () => 503;
  await (await send({ url: hook.url })).push('completed');
  await expect.poll(() => count('retried')).toBeGreaterThan(0);

  const spy = failing(method, how);
  await site.reload();
  await expect.poll(() => spy.mock.calls.length).toBeGreaterThan(0);
  spy.mockRestore();
  hook.answer = () => 200;
  await expect.poll(hook.states).toContain('completed');
  await site.stop();
  expect(errors).toEqual([]);
});

it('survives a store that fails while it discards the webhook of a call that was never sent', async () => {
  const errors = uncaught();
  const [hook, { agent, site, send }] = [await webhook(), await scriptedPush()];
  await agent.stop();
  failing('read', 'throws');
  expect((await send({ url: hook.url })).reply.error).toBeDefined();
  await expect.poll(() => site.logs.map(({ msg }) => msg)).toContain('a webhook record could not be updated');
  expect(errors).toEqual([]);
});

it('survives a name that resolves to nothing', async () => {
  const errors = uncaught();
  resolving({ 'empty.test': [] });
  const { send, count } = await scriptedPush();
  for (const host of ['empty.test', 'unknown.test']) await (await send({ url: `http://${host}/` })).push('completed');
  await expect.poll(() => count('retried')).toBeGreaterThanOrEqual(2);
  expect(errors).toEqual([]);
});

it("cuts off a revoked caller's delivery while the store is down, and ends its webhook afterwards", async () => {
  const errors = uncaught();
  const options = { push: { timeout: '5m' } };
  const [hook, { agent, site, send, count }] = [await webhook(), await scriptedPush(options)];
  hook.answer = () => new Promise(() => {});
  await (await send({ url: hook.url })).push('working');
  await expect.poll(() => hook.requests).toMatchObject([{ closed: false }]);

  const spy = failing('read', 'rejects');
  await site.reload(relayConfig(agent, { ...options, settings: { allow: ['bob'] } }));
  await expect.poll(() => hook.requests).toMatchObject([{ closed: true }]);
  spy.mockRestore();
  await expect.poll(() => count('canceled')).toBe(1);
  expect([hook.requests.length, errors]).toEqual([1, []]);
});

it("delivers nothing and drops nothing while the agent's requirements are unknown", async () => {
  const log = { level: 'debug' };
  const [hook, { agent, site, send, deliveries }] = [await webhook(), await scriptedPush({ log })];
  const { taskId, push } = await send({ url: hook.url });
  await site.restart(relayConfig({ url: `http://127.0.0.1:${await freePort()}` }, { log }));
  expect(await push('completed')).toBe(200);
  const checks = () => site.logs.filter(({ msg }) => msg === "a webhook's caller could not be checked").length;
  const before = checks();
  await expect.poll(checks).toBeGreaterThan(before + 2);
  expect(await deliveries(taskId)).toMatchObject([{ result: 'queued', attempts: 0 }]);
  expect(hook.requests).toEqual([]);

  await site.reload(relayConfig(agent, { log }));
  await expect.poll(hook.states).toEqual(['completed']);
});
