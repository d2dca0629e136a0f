import { exportJWK, generateKeyPair, SignJWT } from 'jose';
import { describe, expect, test } from 'vitest';
import { API_KEY_SECURITY, scriptedAgent } from '../../support/agents.js';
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
import { collect, freePort, rpc, sendJson, server, sseEvents } from '../../support/http.js';
import { hasRedis, startRedis } from '../../support/redis.js';

/** Completes sends at once, and leaves streams to the test. */
async function streamingAgent() {
  const streams = [];
  const agent = await scriptedAgent((call) => {
    if (call.json.method === 'SendStreamingMessage') streams.push(startStream(call));
    else call.result({ task: taskIn('COMPLETED') });
  });
  return { ...agent, streams };
}

const send = (gw, agent, options = as('ann')) => answerTo(gw.agentUrl(agent), 'SendMessage', saying('hi'), options);

/** Resolves once the stream's first event has come, to a function for the gist of all its events. */
async function openStream(gw, agent, options = as('ann')) {
  const response = await rpc(gw.agentUrl(agent), 'SendStreamingMessage', saying('hi'), options);
  expect(response.status).toBe(200);
  const events = sseEvents(response);
  const { value: first } = await events.next();
  const rest = collect(events);
  return async () => [first, ...(await rest)].map(gist);
}

async function issuer() {
  const { publicKey, privateKey } = await generateKeyPair('ES256');
  const keys = [await exportJWK(publicKey)];
  const { url } = await server((_request, response) => sendJson(response, { keys }));
  return {
    settings: { issuer: url, audience: 'agents', jwksUri: `${url}/keys` },
    async bearer(expiry = '1h') {
      const claims = new SignJWT({ iss: url, aud: 'agents', sub: 'svc' }).setExpirationTime(expiry);
      return {
        headers: { authorization: `Bearer ${await claims.setProtectedHeader({ alg: 'ES256' }).sign(privateKey)}` },
      };
    },
  };
}

const BEARER_SECURITY = { schemes: { token: { type: 'http', scheme: 'bearer' } }, requirements: [{ token: [] }] };

describe.each([
  ['the embedded store', 10, true, async () => ({})],
  ['Redis', 50, hasRedis, async () => ({ store: sharedStore(await startRedis()) })],
])('on %s', (_name, rounds, possible, storeSection) => {
  test.skipIf(!possible)(
    `${rounds} reloads under streaming load lose no event, fail no call and reset no counter`,
    async () => {
      const [agent, store] = [await streamingAgent(), await storeSection()];
      const config = (round) => ({
        ...store,
        consumers: consumersNamed('ann', `guest-${round}`),
        defaults: {
          security: API_KEY_SECURITY,
          limits: [{ requests: 1_000_000, window: '1h' }],
          maxStreamsPerCaller: 100,
        },
        // Every other round changes the agent under load, which gets new connections and fetches its card anew.
        agents: {
          a: { url: agent.url, timeouts: { idle: `${600 + (round >> 1)}s` } },
          [`extra-${round}`]: { url: agent.url },
        },
      });
      const gw = await gatewayProcess(config(0));
      const streams = await times(20, () => openStream(gw, 'a'));
      const verdicts = [];
      let [said, loading] = [0, true];
      const load = times(2, async () => {
        while (loading) {
          for (const stream of agent.streams) stream.say(`${said}`);
          said++;
          verdicts.push((await send(gw, 'a')).verdict);
        }
      });
      for (let round = 1; round <= rounds; round++) {
        gw.writeConfig(config(round));
        await gw.reload();
        await expect.poll(async () => (await fetch(gw.agentUrl(`extra-${round}`))).status).toBe(200);
      }
      loading = false;
      await load;
      for (const stream of agent.streams) stream.complete();

      const expected = ['WORKING', ...Array.from({ length: said }, (_, i) => `${i}`), 'COMPLETED'];
      for (const events of streams) expect(await events()).toEqual(expected);
      expect(tally(verdicts)).toEqual({ ok: said });
      const calls = 20 + said + 1;
      expect((await send(gw, 'a')).headers.get('ratelimit')).toContain(`;r=${1_000_000 - calls};`);
      await expect.poll(() => gw.metric('requests_total', { agent: 'a', outcome: 'ok' })).toBe(calls);
      await expect.poll(() => gw.metric('tasks_finished_total', { agent: 'a' })).toBe(calls);
      expect(await gw.metric('config_reloads_total', { result: 'ok' })).toBeGreaterThanOrEqual(rounds);
      expect(await gw.metric('config_reloads_total', { result: 'failed' })).toBe(0);
      expect(gw.process.stderr).toBe('');
    },
    120_000,
  );
});

test('agents are added, moved and removed while their streams carry on', async () => {
  const [first, second] = await times(2, streamingAgent);
  const gw = await gateway({ agents: { moved: { url: first.url }, removed: { url: first.url } } });
  const streams = [await openStream(gw, 'moved'), await openStream(gw, 'removed')];
  expect(await gw.reload({ agents: { moved: { url: second.url }, added: { url: second.url } } })).toBe(true);

  const statuses = await Promise.all(['moved', 'added', 'removed'].map(async (name) => (await send(gw, name)).status));
  expect(statuses).toEqual([200, 200, 404]);
  expect([first.calls().length, second.calls().length]).toEqual([2, 2]);
  expect(await gw.metric('agent_up', { replica: first.url })).toBe(0);
  for (const stream of first.streams) stream.complete();
  for (const events of streams) expect(await events()).toEqual(['WORKING', 'COMPLETED']);
});

test('a changed limit applies to what was counted, open streams included', async () => {
  const agent = await streamingAgent();
  const config = (size) => ({
    agents: {
      a: {
        url: agent.url,
        maxStreamsPerCaller: size,
        limits: [{ requests: size, window: '1h', operations: ['SendMessage'] }],
      },
    },
  });
  const gw = await gateway(config(1));
  await send(gw, 'a');
  await openStream(gw, 'a');
  await gw.reload(config(2));
  expect([(await send(gw, 'a')).verdict, (await send(gw, 'a')).verdict]).toEqual(['ok', 'RATE_LIMITED']);
  await openStream(gw, 'a');
  expect((await answerTo(gw.agentUrl('a'), 'SendStreamingMessage', saying('hi'))).verdict).toBe('TOO_MANY_STREAMS');
});

test.each([
  ['its consumer is removed', { consumers: consumersNamed('ann') }, {}],
  [
    'its key is replaced',
    { consumers: { ...consumersNamed('ann'), bob: { apiKeys: ['another-key-for-bob-from-now-on'] } } },
    {},
  ],
  ['it is left off `allow`', {}, { allow: ['ann'] }],
])("a caller's streams end when %s, and the others' go on", async (_case, top, settings) => {
  const agent = await streamingAgent();
  const a = { url: agent.url, security: API_KEY_SECURITY };
  const config = { consumers: consumersNamed('ann', 'bob'), agents: { a } };
  const gw = await gateway(config);
  const [anns, bobs] = [await openStream(gw, 'a', as('ann')), await openStream(gw, 'a', as('bob'))];
  await gw.reload({ ...config, ...top, agents: { a: { ...a, ...settings } } });

  expect(await bobs()).toEqual(['WORKING', 'CALLER_REVOKED']);
  await expect.poll(() => agent.calls().map(({ closed }) => closed)).toEqual([false, true]);
  expect([401, 403]).toContain((await send(gw, 'a', as('bob'))).status);
  agent.streams[0].complete();
  expect(await anns()).toEqual(['WORKING', 'COMPLETED']);
  expect(await gw.metric('streams_ended_total', { reason: 'revoked' })).toBe(1);
});

test('a caller revoked before the agent has answered gets no stream either', async () => {
  const waiting = [];
  const agent = await scriptedAgent((call) => waiting.push(call));
  const agents = { a: { url: agent.url, security: API_KEY_SECURITY } };
  const gw = await gateway({ consumers: consumersNamed('ann', 'bob'), agents });
  const response = rpc(gw.agentUrl('a'), 'SendStreamingMessage', saying('hi'), as('bob'));
  await expect.poll(() => waiting.length).toBe(1);
  await gw.reload({ consumers: consumersNamed('ann'), agents });
  startStream(waiting[0]).complete();
  expect(await (await response).text()).toContain('CALLER_REVOKED');
});

test("removing an issuer ends its callers' streams, and a token's expiry does not", async () => {
  const [agent, kept, dropped, added] = [await streamingAgent(), ...(await times(3, issuer))];
  const agents = { a: { url: agent.url, security: BEARER_SECURITY } };
  const gw = await gateway({ issuers: { kept: kept.settings, dropped: dropped.settings }, agents });
  const shortLived = await kept.bearer('4s');
  const [expiring, revoked] = [
    await openStream(gw, 'a', shortLived),
    await openStream(gw, 'a', await dropped.bearer()),
  ];
  await expect.poll(async () => (await send(gw, 'a', shortLived)).status, { interval: 250, timeout: 45_000 }).toBe(401);

  await gw.reload({ issuers: { renamed: kept.settings, added: added.settings }, agents });
  expect(await revoked()).toEqual(['WORKING', 'CALLER_REVOKED']);
  expect((await send(gw, 'a', await added.bearer())).status).toBe(200);
  expect((await send(gw, 'a', await dropped.bearer())).status).toBe(401);
  agent.streams[0].complete();
  expect(await expiring()).toEqual(['WORKING', 'COMPLETED']);
});

test('settings that need a restart say so, and the rest are applied', async () => {
  const agent = await streamingAgent();
  const gw = await gateway({ agents: { a: { url: agent.url } } });
  await gw.reload({
    listen: `127.0.0.1:${await freePort()}`,
    admin: { listen: `127.0.0.1:${await freePort()}` },
    store: { path: 'elsewhere' },
    agents: { b: { url: agent.url } },
  });
  const said = JSON.stringify(gw.logs.filter((line) => line.level !== 'info' && /restart/.test(JSON.stringify(line))));
  for (const key of ['listen', 'admin.listen', 'store']) expect(said).toContain(key);
  expect((await send(gw, 'b')).status).toBe(200);
});
