import { hash } from 'node:crypto';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { filesOf, settingsFrom } from '../../../src/config/load.js';
import { scriptedAgent } from '../../support/agents.js';
import { gateway } from '../../support/gateway.js';
import { collect, rpc, sseEvents } from '../../support/http.js';
import { as, ask, INVALID, mirrorAgent, skipTime } from '../auth/setup.js';
import { ANN, relayConfig, scriptedPush, stores, webhook } from '../push/setup.js';
import { folderWith, holding, keyFor, PATIENCE, save } from './setup.js';

const HELLO = { message: { messageId: 'm', role: 'ROLE_USER', parts: [{ text: 'hello' }] } };
const idOf = (name) => hash('sha256', keyFor(name)).slice(0, 8);
const inSeconds = (seconds) => new Date(Date.now() + seconds * 1000).toISOString();

test('a stream ends when its key expires or is disabled, and the log names no key', async () => {
  const agent = await scriptedAgent(({ response }) =>
    response.writeHead(200, { 'content-type': 'text/event-stream' }).write(':\n\n'),
  );
  const configOf = (old, other, disabled = false) => ({
    consumers: {
      partner: {
        apiKeys: [{ key: keyFor('old'), ...old }, { key: keyFor('other'), ...other }, keyFor('new')],
        disabled,
      },
    },
    agents: { a: { url: agent.url } },
  });
  const gw = await gateway(configOf());
  const open = (name) => rpc(gw.agentUrl('a'), 'SendStreamingMessage', HELLO, { headers: holding(name) });
  const endOf = async (response) => (await collect(sseEvents(response))).at(-1).error.data[0].reason;
  const [old, other, latest] = [await open('old'), await open('other'), await open('new')];

  const expires = inSeconds(0.5);
  await gw.reload(configOf({ expires }, { disabled: true }));
  expect([await endOf(other), await endOf(old)]).toEqual(['CALLER_REVOKED', 'CALLER_REVOKED']);
  expect(Date.now()).toBeGreaterThanOrEqual(Date.parse(expires));
  await expect.poll(() => agent.calls().map(({ closed }) => Boolean(closed))).toEqual([true, true, false]);
  expect(await ask(gw.agentUrl('a'), holding('old'))).toMatchObject({
    ...INVALID,
    message: expect.stringContaining('expired'),
  });
  expect(await ask(gw.agentUrl('a'), { authorization: `Bearer ${keyFor('other')}` })).toMatchObject(INVALID);
  expect(await gw.metric('key_expiry_timestamp_seconds', { consumer: 'partner', key: idOf('old') })).toBe(
    Date.parse(expires) / 1000,
  );

  await gw.reload({ ...configOf({ expires }, { disabled: true }, true), admin: { token: 'a-secret-token' } });
  expect(await endOf(latest)).toBe('CALLER_REVOKED');
  expect(gw.logs.flatMap(({ changes }) => changes ?? [])).toEqual([
    `changed consumers.partner: apiKeys (${['old', 'other'].map((name) => `changed ${idOf(name)}`).join(', ')})`,
    'changed admin',
    'changed consumers.partner: disabled',
  ]);
  expect(JSON.stringify(gw.logs)).not.toMatch(/key-of-|a-secret-token/);
});

test('a webhook ends with the key that registered it, and outlives a rotation', async () => {
  const [hook, { site, agent, send }] = [await webhook(), await scriptedPush()];
  const withKeys = (...apiKeys) => site.reload(relayConfig(agent, { consumers: { ann: { apiKeys } } }));
  const ended = () => site.logs.filter(({ msg }) => msg.startsWith('ended the webhook')).map(({ taskId }) => taskId);
  const rotated = await send({ url: hook.url });
  await withKeys({ key: keyFor('next'), expires: inSeconds(3600) }, keyFor('last'));
  const expiring = await send({ url: hook.url }, {}, holding('next'));

  skipTime(3601);
  await expiring.push('working');
  await expect.poll(ended, PATIENCE).toEqual([expiring.taskId]);
  await rotated.push('completed');
  await expect.poll(hook.states, PATIENCE).toEqual(['completed']);
});

test("a suspended consumer's webhook waits until its file is mended", async () => {
  const folder = folderWith({ 't.yaml': { consumers: { own: { apiKeys: [keyFor('own')] } } } });
  const file = join(folder, 't.yaml');
  const hook = await webhook();
  const { site, send } = await scriptedPush({ include: [file], settings: { allow: [`${folder}/t/own`] } });
  const task = await send({ url: hook.url }, {}, holding('own'));

  save(file, 'consumers: [');
  await site.reload();
  await task.push('completed');
  await expect.poll(() => site.metric('push_notifications_total', { result: 'queued' })).toBe(1);
  expect(hook.states()).toEqual([]);
  save(file, { consumers: { own: { apiKeys: [keyFor('own')] } } });
  await expect.poll(hook.states, PATIENCE).toEqual(['completed']);
});

test('a key comes from a file, must be usable, and ends when the file no longer holds it', async () => {
  const folder = folderWith({ key: `\uFEFF${keyFor('one')}\r\n`, short: 'abc' });
  const file = join(folder, 'key');
  const configOf = (apiKeys, url = 'http://a.test') => ({
    consumers: { partner: { apiKeys } },
    agents: { a: { url } },
  });
  const gw = await gateway(configOf([{ file }, keyFor('kept')], (await mirrorAgent()).url));
  expect(await ask(gw.agentUrl('a'), holding('one'))).toMatchObject(as('partner'));
  save(file, `sha256:${hash('sha256', keyFor('two'))}`);
  await gw.reload();
  expect(await ask(gw.agentUrl('a'), holding('one'))).toMatchObject(INVALID);
  expect(await ask(gw.agentUrl('a'), holding('two'))).toMatchObject(as('partner'));

  rmSync(file);
  expect(await gw.reload()).toBe(false);
  expect((await ask(gw.agentUrl('a'), holding('two'))).status).toBe(401);
  expect(await ask(gw.agentUrl('a'), holding('kept'))).toMatchObject(as('partner'));
  save(file, keyFor('two'));
  await gw.reload();
  expect(await ask(gw.agentUrl('a'), holding('two'))).toMatchObject(as('partner'));
  save(file, keyFor('three'));
  expect(await gw.reload(configOf([{ file }], 'a mistake'))).toBe(false);
  expect(await ask(gw.agentUrl('a'), holding('two'))).toMatchObject(INVALID);

  expect(filesOf(settingsFrom(configOf([{ file: 'key' }]), folder))).toEqual([file]);
  for (const [entry, problem] of [
    [{ file: 'short' }, 'must hold an API key'],
    [{ file: 'missing' }, 'cannot be read'],
    [{ file: 'key', key: keyFor('one') }, 'exactly one of key and file'],
    [{ key: keyFor('one'), expires: '2027-02-30' }, 'write a date'],
    [{ key: keyFor('one'), expires: '2027-03-01T10:00:00' }, 'with its offset'],
  ]) {
    expect(() => settingsFrom(configOf([entry]), folder)).toThrow(problem);
  }
});

describe.each(stores())('on $store', ({ store, fresh }) => {
  test('the last use of a key outlives the gateway that saw it', async () => {
    const agent = await mirrorAgent();
    const apiKeys = [keyFor('idle'), { key: ANN['x-api-key'], expires: '2999-03-01' }];
    const config = { ...fresh(), consumers: { ann: { apiKeys } }, agents: { a: { url: agent.url } } };
    const first = await gateway(config);
    const before = Date.now();
    await ask(first.agentUrl('a'), ANN);
    const reader = store === 'Redis' ? await gateway(config) : await first.restart().then(() => first);
    const keys = async () => (await reader.admin('/api/keys')).keys;
    await vi.waitUntil(async () => (await keys())[0].lastUsedAt >= before, PATIENCE);
    expect(await keys()).toEqual([
      {
        consumer: 'ann',
        id: idOf('ann'),
        state: 'active',
        expires: Date.UTC(2999, 2, 1),
        lastUsedAt: expect.any(Number),
      },
      { consumer: 'ann', id: idOf('idle'), state: 'active' },
    ]);
  });
});
