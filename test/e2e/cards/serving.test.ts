import { beforeAll, describe, expect, test } from 'vitest';
import { fileOf, legacyCard, modernCard } from '../../cards/support.js';
import { sdkAgent, sdkClient } from '../../support/agents.js';
import { gateway } from '../../support/gateway.js';
import { freePort } from '../../support/http.js';
import { AS_MODERN, agentWith, cardOf, get, send } from './support.js';

describe('a fleet', () => {
  let gw = null;
  let hosted = null;

  beforeAll(async () => {
    hosted = await sdkAgent({ name: 'Hosted' });
    const named = (name, path) => agentWith(legacyCard({ name }), { path });
    const perVersion = ({ headers }) =>
      headers['a2a-version'] ? modernCard({ name: 'New' }) : legacyCard({ name: 'Old' });
    gw = await gateway({
      defaults: { translate: false },
      agents: {
        current: { url: (await named('current')).url },
        early: { url: (await named('early', '/.well-known/agent.json')).url },
        custom: { url: (await named('custom', '/v1/card?id=7')).url, card: { url: '/v1/card?id=7' } },
        filed: { url: (await agentWith(404)).url, card: { file: fileOf(legacyCard({ name: 'filed' })) } },
        split: { url: (await agentWith(perVersion)).url },
        hosted: { url: hosted.url, host: 'hosted.example' },
      },
    });
  });

  test.each(['current', 'early', 'custom', 'filed'])(
    'the card of %s is found, and served at every path',
    async (name) => {
      for (const path of ['/.well-known/agent-card.json', '/.well-known/agent.json', '/', '']) {
        const { json } = await get(`${gw.url}/agents/${name}${path}`);
        expect(json).toEqual(legacyCard({ name, url: gw.agentUrl(name) }));
      }
    },
  );

  test('a card comes with validators, and either one earns a 304', async () => {
    const { headers } = await cardOf(gw, 'current');
    expect(headers).toMatchObject({ 'cache-control': 'public, max-age=60', 'content-type': 'application/json' });
    expect(headers.vary).toContain('A2A-Version');
    const { etag, 'last-modified': modified } = headers;
    for (const condition of [{ 'if-none-match': `"other", W/${etag}` }, { 'if-modified-since': modified }]) {
      expect(await cardOf(gw, 'current', condition)).toMatchObject({ status: 304, body: '', headers: { etag } });
    }
    expect((await cardOf(gw, 'current', { 'if-none-match': '"other"', 'if-modified-since': modified })).status).toBe(
      200,
    );
    expect(await get(gw.agentUrl('current'), {}, 'HEAD')).toMatchObject({ status: 200, body: '', headers: { etag } });
  });

  test('each version gets its own card, by header or by query', async () => {
    const [older, newer] = [await cardOf(gw, 'split'), await cardOf(gw, 'split', AS_MODERN)];
    expect(older.json).toMatchObject({ name: 'Old', url: gw.agentUrl('split') });
    expect(newer.json).toMatchObject({ name: 'New', supportedInterfaces: [{ url: gw.agentUrl('split') }] });
    expect((await cardOf(gw, 'split', { ...AS_MODERN, 'if-none-match': older.headers.etag })).status).toBe(200);
    expect((await get(`${gw.agentUrl('split')}?A2A-Version=1.0`)).json.name).toBe('New');
  });

  test("an agent's host serves its card at the root, with endpoints on that host", async () => {
    const { json } = await get(`${gw.url}/.well-known/agent-card.json`, { host: 'Hosted.Example:8443' });
    expect(json.name).toBe('Hosted');
    expect(json.supportedInterfaces.map(({ url }) => url.toLowerCase())).toEqual([
      'http://hosted.example:8443/',
      'http://hosted.example:8443/rest',
    ]);
    expect((await cardOf(gw, 'hosted')).json.supportedInterfaces[0].url).toBe(gw.agentUrl('hosted'));
  });

  test("one caller's Host header never shows in another's card", async () => {
    expect((await cardOf(gw, 'current', { host: 'other.example' })).json.url).toBe(
      'http://other.example/agents/current/',
    );
    expect((await cardOf(gw, 'current')).json.url).toBe(gw.agentUrl('current'));
  });

  test('the 404 that the JS client gets without a trailing slash explains itself', async () => {
    await expect(sdkClient(`${gw.url}/agents/hosted`)).rejects.toThrow('/agents/.well-known/agent-card.json: 404');
    const { status, json } = await get(`${gw.url}/agents/.well-known/agent-card.json`);
    expect(status).toBe(404);
    expect(json.error.message).toContain('trailing slash');
  });

  test('the 404 at the root says where the cards are', async () => {
    const { status, json } = await get(`${gw.url}/.well-known/agent-card.json`);
    expect(status).toBe(404);
    expect(json.error.message).toContain('/agents/NAME/.well-known/agent-card.json');
  });
});

test("a lone agent's card is also at the root, and `publicUrl` overrules the Host header", async () => {
  const agent = await agentWith(legacyCard());
  const gw = await gateway({ publicUrl: 'https://gw.example/a2a/', agents: { a: { url: agent.url } } });
  for (const path of ['/.well-known/agent-card.json', '/.well-known/agent.json', '/a2a/agents/a/']) {
    expect((await get(gw.url + path, { host: 'other.example' })).json.url).toBe('https://gw.example/a2a/agents/a/');
  }
});

test('a card is cached, refreshed, and kept while the agent fails', async () => {
  const [agent, still] = [await agentWith(legacyCard()), await agentWith(legacyCard())];
  const gw = await gateway({ agents: { a: { url: agent.url, card: { refresh: '50ms' } }, still: { url: still.url } } });
  const fetches = still.requests.length;
  await Promise.all([cardOf(gw, 'still'), cardOf(gw, 'still', AS_MODERN)]);
  expect(still.requests).toHaveLength(fetches);

  const first = await cardOf(gw, 'a');
  agent.card = legacyCard({ version: '2.0.0', url: '/moved' });
  await expect.poll(async () => (await cardOf(gw, 'a')).json.version).toBe('2.0.0');
  const second = await cardOf(gw, 'a', { 'if-modified-since': first.headers['last-modified'] });
  expect(second.status).toBe(200);
  expect(second.headers.etag).not.toBe(first.headers.etag);

  for (const broken of [500, { error: 'not a card' }]) {
    const failures = () => gw.logs.filter(({ msg }) => msg.startsWith('card refresh failed')).length;
    const before = failures();
    agent.card = broken;
    await expect.poll(failures).toBeGreaterThan(before);
    expect((await cardOf(gw, 'a')).body).toBe(second.body);
  }
  expect((await send(gw.agentUrl('a'))).status).toBe(200);
  expect(agent.calls()).toEqual(['POST /moved']);
});

test('an agent that is down at start-up is served as soon as it appears', async () => {
  const port = await freePort();
  const gw = await gateway({ agents: { late: { url: `http://127.0.0.1:${port}` } } });
  expect((await fetch(`${gw.adminUrl}/readyz`)).status).toBe(200);
  const refused = await cardOf(gw, 'late');
  expect(refused).toMatchObject({ status: 503, headers: { 'retry-after': '1' } });
  expect(refused.body).toContain('cannot be reached');
  expect(refused.body).not.toContain(String(port));

  await sdkAgent({ port });
  const client = await sdkClient(gw.agentUrl('late'));
  expect((await client.send('hello')).text).toBe('echo: hello');
});
