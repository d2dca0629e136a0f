import { beforeAll, expect, test } from 'vitest';
import { legacyCard, modernCard, NEEDS_KEY } from '../../cards/support.js';
import { gateway } from '../../support/gateway.js';
import { agentWith, CONSUMERS, cardOf, get, send, WITH_KEY } from './support.js';

const FORECAST = { id: 'forecast', name: 'Météo', description: 'Tells of <b>rain</b>.', tags: ['Weather', 'maps'] };
const LISTED = ['maps', 'weather', 'secret', 'cardless'];
let gw = null;

beforeAll(async () => {
  const at = async (card, extra) => ({ url: (await agentWith(card)).url, ...extra });
  gw = await gateway({
    consumers: { ...CONSUMERS, other: { apiKeys: ['other-key-0123456789'] } },
    agents: {
      maps: await at(legacyCard()),
      weather: await at(modernCard({ name: 'Sky', description: 'Looks up.', skills: [FORECAST] })),
      hidden: await at(legacyCard(), { listed: false }),
      secret: await at(legacyCard({ ...NEEDS_KEY, name: 'Payroll' }), {
        card: { requireCredential: true },
        allow: ['billing'],
      }),
      cardless: await at(500),
    },
  });
});

const namesFor = async (query) => (await get(`${gw.url}/agents?${query}`)).json.agents.map(({ name }) => name);

test('the catalog gives each listed agent with its URLs and what its card says', async () => {
  const { json, body } = await get(`${gw.url}/agents`);
  expect(json.agents.map(({ name }) => name)).toEqual(LISTED);
  expect(json.agents[1]).toEqual({
    name: 'weather',
    url: gw.agentUrl('weather'),
    cardUrl: `${gw.agentUrl('weather')}.well-known/agent-card.json`,
    card: {
      name: 'Sky',
      description: 'Looks up.',
      version: '1.0.0',
      protocolVersions: ['1.0'],
      bindings: ['JSONRPC'],
      skills: [FORECAST],
    },
  });
  expect(json.agents.slice(2).map(({ card }) => card)).toEqual([null, null]);
  expect(body).not.toContain('inside.example');
});

test.each([
  ['skill=forecast', ['weather']],
  ['skill=M%C3%89T%C3%89O', ['weather']],
  ['skill=fore', []],
  ['tag=maps', ['maps', 'weather']],
  ['tag=maps&tag=weather', ['weather']],
  ['tag=maps&skill=route', ['maps']],
  ['q=RAIN+looks', ['weather']],
  ['q=cardl', ['cardless']],
  ['q=.*', []],
  ['q=payroll', []],
  ['q=hidden', []],
  ['q=&tag=', LISTED],
])('?%s finds %j', async (query, names) => {
  expect(await namesFor(query)).toEqual(names);
});

test('too many filters are refused with the limit', async () => {
  const { status, json } = await get(`${gw.url}/agents?q=${'a+'.repeat(17)}`);
  expect(status).toBe(400);
  expect(json.error.message).toContain('at most 16');
});

test('a misspelt filter is refused, rather than matching every agent', async () => {
  const { status, json } = await get(`${gw.url}/agents?tags=weather`);
  expect([status, json.error.message]).toEqual([400, 'The query has an unknown filter. Use skill, tag, q.']);
});

test('the linkset leads to each listed card', async () => {
  const anchor = `${gw.url}/.well-known/api-catalog`;
  const { headers, json } = await get(anchor);
  expect(headers['content-type']).toMatch(/^application\/linkset\+json; profile=".*rfc9727"/);
  const [catalog, ...agents] = json.linkset;
  expect(catalog).toEqual({ anchor, item: LISTED.map((name) => ({ href: gw.agentUrl(name), title: name })) });
  expect(agents.map((it) => it.anchor)).toEqual(LISTED.map(gw.agentUrl));
  expect((await get(agents[1]['service-desc'][0].href)).json.name).toBe('Sky');
  expect((await get(anchor, {}, 'HEAD')).headers.link).toBe(`<${anchor}>; rel="api-catalog"`);
});

test('an unlisted agent is still served to those who know its name', async () => {
  expect((await cardOf(gw, 'hidden')).status).toBe(200);
  expect((await send(gw.agentUrl('hidden'), WITH_KEY)).status).toBe(200);
});

test('a card that needs a credential is shown to allowed callers only, and kept out of shared caches', async () => {
  const { json, headers } = await cardOf(gw, 'secret', WITH_KEY);
  expect(json.name).toBe('Payroll');
  expect(headers['cache-control']).toMatch(/^private/);
  for (const path of ['', '.well-known/agent.json', '.well-known/agent-card.json']) {
    const refused = await get(gw.agentUrl('secret') + path, { 'if-none-match': headers.etag });
    expect(refused.status).toBe(401);
    expect(refused.headers).toHaveProperty('www-authenticate');
  }
  expect((await cardOf(gw, 'secret', { 'x-api-key': 'wrong' })).status).toBe(401);
  expect((await cardOf(gw, 'secret', { 'x-api-key': 'other-key-0123456789' })).status).toBe(403);
});

test('without `cardSigning` the key set is a 404 that says why', async () => {
  const { status, json } = await get(`${gw.url}/.well-known/jwks.json`);
  expect(status).toBe(404);
  expect(json.error.message).toContain('cardSigning');
});
