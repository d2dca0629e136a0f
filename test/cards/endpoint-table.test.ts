import { expect, test } from 'vitest';
import { fileOf, legacyCard, modernCard, startCards } from './support.js';

// Cards come from files here, so nothing is dialled.
const A = 'http://127.0.0.1:1';
const B = 'http://127.0.0.1:2';
const RPC = { binding: 'jsonrpc', version: '0.3' };
const REST = { binding: 'rest', version: '1.0' };

const withCard = (card, agent = {}, options = {}) => startCards({ card: { file: fileOf(card) }, ...agent }, options);

function targets(cards, dialect, tenant) {
  return cards.replicas.map((replica) => {
    const endpoint = cards.current.endpoint(dialect, replica, tenant);
    return endpoint && endpoint.origin + endpoint.path + (endpoint.query && `?${endpoint.query}`);
  });
}

test.each([
  ['', 'https://public.example/a2a/v1', '/a2a/v1'],
  ['', 'http://localhost:80', '/'],
  ['', 'http://[::1]:8080/x/', '/x/'],
  ['', 'http://0.0.0.0:{{PORT}}/rpc', '/rpc'],
  ['', '/rpc?id=7', '/rpc?id=7'],
  ['', 'http://public.example//elsewhere.example/x', '//elsewhere.example/x'],
  ['/mount', 'https://public.example/mount/', '/mount/'],
  ['/mount', './rpc', '/mount/rpc'],
  ['/mount', `${A}/rpc`, '/rpc'],
  ['/run/arn%3Aa%2Fb?q=1', 'https://public.example/run/arn%3Aa%2Fb/', '/run/arn%3Aa%2Fb/?q=1'],
])("with the base %j, the card's %s leads to %s", async (base, url, path) => {
  const cards = await withCard(legacyCard({ url }), { url: A + base });
  expect(targets(cards, RPC)).toEqual([A + path]);
  expect(cards.report.warnings).toEqual([]);
});

test.each(['', 'FILL_ME_IN', 'localhost:9999', 'http://localhost:8000/', 'https://public.example/mountain'])(
  'a url of %j leads to the base, with a warning',
  async (url) => {
    const cards = await withCard(legacyCard({ url }), { url: `${A}/mount` });
    expect(targets(cards, RPC)).toEqual([`${A}/mount`]);
    expect(cards.report.warnings[0].remedy).toContain('`endpoints.jsonrpc`');
  },
);

test("a card that names the gateway does not send the gateway's own path to the agent", async () => {
  const cards = await withCard(
    legacyCard({ url: 'https://gw.example/x/agents/a' }),
    {},
    { publicUrl: 'https://gw.example/x' },
  );
  expect(targets(cards, RPC)).toEqual([`${A}/`]);
});

test('each replica has the path under its own base', async () => {
  const cards = await withCard(legacyCard({ url: `${A}/one/rpc` }), { url: [`${A}/one`, `${B}/two/`] });
  expect(targets(cards, RPC)).toEqual([`${A}/one/rpc`, `${B}/two/rpc`]);
});

test('the version and the tenant choose among interfaces', async () => {
  const entry = (path, protocolVersion, tenant) => ({
    url: A + path,
    protocolBinding: 'HTTP+JSON',
    protocolVersion,
    tenant,
  });
  const supportedInterfaces = [entry('/old/', '0.3'), entry('/acme', '1.0', 'acme'), entry('/new', '1.0', '')];
  const cards = await withCard(modernCard({ supportedInterfaces }));
  expect(targets(cards, REST)).toEqual([`${A}/new`]);
  expect(targets(cards, REST, 'acme')).toEqual([`${A}/acme`]);
  expect(targets(cards, { ...REST, version: '0.3' })).toEqual([`${A}/old`]);
  expect(targets(cards, RPC)).toEqual([undefined]);
  expect([...cards.current.tenants]).toEqual(['acme']);
});

test('`endpoints` overrides the card, and mends one that offers no known binding', async () => {
  const card = legacyCard({ preferredTransport: 'WEBSOCKET' });
  const { error } = (await withCard(card)).report;
  expect(error).toEqual({
    message: expect.stringContaining('it offers WEBSOCKET'),
    remedy: expect.stringContaining('`endpoints.jsonrpc`'),
  });

  const cards = await withCard(card, { endpoints: { jsonrpc: '/call', rest: `${B}/api/` } });
  expect([...targets(cards, RPC), ...targets(cards, REST)]).toEqual([`${A}/call`, `${B}/api`]);
  expect(targets(await withCard(legacyCard(), { endpoints: { jsonrpc: '/call' } }), RPC)).toEqual([`${A}/call`]);
});
