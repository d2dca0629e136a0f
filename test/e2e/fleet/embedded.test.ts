import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { API_KEY_SECURITY, scriptedAgent } from '../../support/agents.js';
import { answerTo, as, consumersNamed, saying, startStream, tally, taskIn, times } from '../../support/fleet.js';
import { gateway, gatewayProcess } from '../../support/gateway.js';
import { rpc, sseEvents } from '../../support/http.js';
import { program } from '../../support/programs.js';

async function config() {
  const { url } = await scriptedAgent(({ json, response, result }) => {
    if (json.method === 'SendStreamingMessage') return startStream({ json, response });
    result(json.method === 'GetTask' ? taskIn('COMPLETED', json.params.id) : { task: taskIn('COMPLETED') });
  });
  return {
    consumers: consumersNamed('ann', 'bob'),
    agents: { owned: { url, security: API_KEY_SECURITY }, open: { url, security: { requirements: [] } } },
  };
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

async function startStreaming(gw) {
  const response = await rpc(gw.agentUrl('owned'), 'SendStreamingMessage', saying('hi'), as('ann'));
  return (await sseEvents(response).next()).value;
}

test.each([
  ['sends', (gw) => send(gw, 'owned')],
  ['streams', startStreaming],
])('no owner is lost when the gateway is killed as the last of 20 %s gets its id', async (_, start) => {
  const gw = await gatewayProcess(await config());
  const tasks = await times(20, async () => (await start(gw)).result.task);
  await gw.stop('SIGKILL');
  await gw.restart();
  const verdicts = async (who, method, paramsFor) =>
    tally(
      await times(
        20,
        async (nth) => (await answerTo(gw.agentUrl('owned'), method, paramsFor(tasks[nth]), as(who))).verdict,
      ),
    );
  expect(await verdicts('bob', 'SendMessage', ({ contextId }) => saying('hi', { contextId }))).toEqual({
    TASK_NOT_FOUND: 20,
  });
  expect(await verdicts('ann', 'GetTask', ({ id }) => ({ id }))).toEqual({ ok: 20 });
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
  const line = /^the store at \S+ cannot be written \(File too large.*\): make room on its disk/;
  await expect.poll(() => gw.logs.filter(({ msg }) => line.test(msg))).toHaveLength(1);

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
