import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { openEmbedded } from '../../../src/stores/embedded/database.js';
import { API_KEY_SECURITY, scriptedAgent } from '../../support/agents.js';
import { answerTo, as, consumersNamed, saying, taskIn } from '../../support/fleet.js';
import { gateway, gatewayProcess } from '../../support/gateway.js';
import { program } from '../../support/programs.js';

async function config() {
  const { url } = await scriptedAgent(({ json, result }) =>
    result(json.method === 'GetTask' ? taskIn('COMPLETED', json.params.id) : { task: taskIn('COMPLETED') }),
  );
  return { consumers: consumersNamed('ann'), agents: { owned: { url, security: API_KEY_SECURITY }, open: { url } } };
}

const send = (gw, agent) => answerTo(gw.agentUrl(agent), 'SendMessage', saying('hi'), as('ann'));

test('a folder is refused to a second gateway for as long as the first lives', async () => {
  const settings = await config();
  const first = await gatewayProcess(settings);
  const second = () => gateway({ ...settings, store: { path: join(first.folder, 'store') } });
  await expect(second()).rejects.toThrow(`in use by another gateway (process ${first.process.child.pid})`);
  expect((await send(first, 'owned')).verdict).toBe('ok');
  await first.stop('SIGKILL');
  expect((await send(await second(), 'owned')).verdict).toBe('ok');
});

test('a killed gateway leaves a journal, from which the next lists its tasks, and a clean stop leaves format 1', async () => {
  const settings = await config();
  const first = await gatewayProcess(settings);
  const path = join(first.folder, 'store');
  async function format() {
    const root = openEmbedded(path, { readOnly: true });
    const found = root.openDB({ name: 'meta', encoding: 'json' }).get('format');
    await root.close();
    return found;
  }
  const { id } = (await send(first, 'owned')).result.task;
  await expect.poll(format).toBe(2);
  await first.stop('SIGKILL');
  const second = await gateway({ ...settings, store: { path } });
  const { result } = await answerTo(second.agentUrl('owned'), 'ListTasks', {}, as('ann'));
  expect(result.tasks.map((task) => task.id)).toEqual([id]);
  await second.stop();
  expect(await format()).toBe(1);
});

test.skipIf(!program('prlimit'))('a full disk stops only agents with ownership, and holds up no exit', async () => {
  const settings = await config();
  const gw = await gatewayProcess(settings);
  const limitFiles = (bytes) => execFileSync('prlimit', [`--pid=${gw.process.child.pid}`, `--fsize=${bytes}:`]);
  const untilOwnedIs = (verdict) => expect.poll(async () => (await send(gw, 'owned')).verdict).toBe(verdict);

  limitFiles(0);
  const { id } = (await send(gw, 'owned')).result.task;
  await untilOwnedIs('STORE_UNAVAILABLE');
  expect((await send(gw, 'open')).verdict).toBe('ok');

  limitFiles('unlimited');
  await untilOwnedIs('ok');
  expect((await answerTo(gw.agentUrl('owned'), 'GetTask', { id }, as('ann'))).verdict).toBe('ok');

  limitFiles(0);
  // This agent's note is a write of another kind.
  await gw.reload({
    ...settings,
    agents: { ...settings.agents, added: { ...settings.agents.open, security: { requirements: [] } } },
  });
  await untilOwnedIs('STORE_UNAVAILABLE');
  expect(await gw.stop()).toBe(0);
});
