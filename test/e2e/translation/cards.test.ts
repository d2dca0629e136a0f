import { AgentCard } from '@a2a-js/sdk';
import { beforeAll, expect, it } from 'vitest';
import { scriptedAgent } from '../../support/agents.js';
import { gateway } from '../../support/gateway.js';
import { rpc } from '../../support/http.js';

const FLOW = { tokenUrl: 'https://id.test/token', scopes: { read: 'Read' } };
const legacy = (url) => ({
  name: 'Old',
  description: 'Speaks 0.3.',
  version: '1',
  protocolVersion: '0.3.0',
  url: `${url}/rest`,
  preferredTransport: 'HTTP+JSON',
  capabilities: { pushNotifications: true, stateTransitionHistory: true },
  supportsAuthenticatedExtendedCard: true,
  securitySchemes: {
    key: { type: 'apiKey', in: 'header', name: 'X-Key' },
    oauth: { type: 'oauth2', flows: { clientCredentials: FLOW, password: FLOW } },
  },
  security: [{ key: [] }],
  defaultInputModes: ['text/plain'],
  defaultOutputModes: ['text/plain'],
  skills: [{ id: 'a', name: 'A', description: 'a', tags: ['a'], security: [{ oauth: ['read'] }] }],
});
const modern = (url) => ({
  name: 'New',
  supportedInterfaces: [{ url: `${url}/rpc`, protocolBinding: 'JSONRPC', protocolVersion: '1.0', tenant: 'acme' }],
  capabilities: { extendedAgentCard: true },
  securitySchemes: { key: { apiKeySecurityScheme: { location: 'header', name: 'X-Key' } } },
  securityRequirements: [{ schemes: { key: {} } }],
  skills: [{ id: 'a', name: 'A' }],
});
const KEY = { 'x-key': 'the-key-of-the-app' };

let site = null;
beforeAll(async () => {
  const old = await scriptedAgent(({ response }) => response.end(JSON.stringify(legacy(old.url))), legacy);
  const current = await scriptedAgent(({ result }) => result(modern(current.url)), modern);
  const agents = { old: { url: old.url }, new: { url: current.url }, off: { url: current.url, translate: false } };
  site = await gateway({ consumers: { app: { apiKeys: [KEY['x-key']] } }, agents });
});

const cardOf = async (name, headers) =>
  (await fetch(`${site.agentUrl(name)}.well-known/agent-card.json`, { headers })).json();
const listed = ({ supportedInterfaces }) =>
  supportedInterfaces.map(({ protocolVersion, protocolBinding, tenant = '' }) =>
    `${protocolVersion} ${protocolBinding} ${tenant}`.trim(),
  );

it("gives a 1.0 client a 0.3 agent's card in 1.0, the agent's own interface first", async () => {
  const card = await cardOf('old', { 'a2a-version': '1.0' });
  expect(listed(card)).toEqual(['0.3 HTTP+JSON', '1.0 JSONRPC', '0.3 JSONRPC', '1.0 HTTP+JSON']);
  expect(card).toMatchObject({
    capabilities: { extendedAgentCard: true },
    securitySchemes: { key: { apiKeySecurityScheme: { location: 'header', name: 'X-Key' } } },
    securityRequirements: [{ schemes: { key: {} } }],
    skills: [{ securityRequirements: [{ schemes: { oauth: { list: ['read'] } } }] }],
  });
  const withoutEmptyLists = JSON.parse(JSON.stringify(card, (_, value) => (value?.length === 0 ? undefined : value)));
  expect(AgentCard.toJSON(AgentCard.fromJSON(card))).toEqual(withoutEmptyLists);
});

it('gives a client that names no version both shapes, with all that 0.3 requires', async () => {
  const card = await cardOf('new');
  expect(listed(card)).toEqual(['1.0 JSONRPC acme', '0.3 JSONRPC', '1.0 HTTP+JSON acme', '0.3 HTTP+JSON']);
  expect(card).toMatchObject({
    url: site.agentUrl('new'),
    preferredTransport: 'JSONRPC',
    protocolVersion: '0.3.0',
    additionalInterfaces: [{ transport: 'JSONRPC' }, { transport: 'HTTP+JSON', url: `${site.agentUrl('new')}rest` }],
    supportsAuthenticatedExtendedCard: true,
    securitySchemes: { key: { type: 'apiKey', in: 'header', apiKeySecurityScheme: { location: 'header' } } },
    security: [{ key: [] }],
    description: '',
    defaultInputModes: [],
    skills: [{ description: '', tags: [] }],
  });
  expect(await cardOf('old')).toMatchObject({ url: `${site.agentUrl('old')}rest`, preferredTransport: 'HTTP+JSON' });
});

it("gives only the agent's own interfaces with translate: false", async () => {
  expect(await cardOf('off')).toEqual({
    ...modern(''),
    supportedInterfaces: [{ ...modern('').supportedInterfaces[0], url: site.agentUrl('off') }],
  });
  expect((await fetch(`${site.agentUrl('off')}rest/tasks/t`, { headers: KEY })).status).toBe(404);
});

it("writes the extended card in the caller's shape alone, and counts what that lacks", async () => {
  const extended = async (name, method) =>
    (await (await rpc(site.agentUrl(name), method, {}, { headers: KEY })).json()).result;
  expect(await extended('old', 'GetExtendedAgentCard')).toEqual(await cardOf('old', { 'a2a-version': '1.0' }));
  expect(await site.metric('translation_drops_total', { agent: 'old', what: 'card_field' })).toBe(2);
  const json = await extended('new', 'agent/getAuthenticatedExtendedCard');
  const proto = await (await fetch(`${site.agentUrl('new')}rest/v1/card`, { headers: KEY })).json();
  expect([json.security, proto.security]).toEqual([[{ key: [] }], [{ schemes: { key: { list: [] } } }]]);
  for (const card of [json, proto])
    expect([card.url, card.supportedInterfaces]).toEqual([site.agentUrl('new'), undefined]);
});

it('tells the operator which dialects are translated', async () => {
  const pairs = ['0.3 JSONRPC → 1.0 JSONRPC', '1.0 HTTP+JSON → 1.0 JSONRPC', '0.3 HTTP+JSON → 1.0 JSONRPC'];
  expect((await site.admin('/api/agents/new')).translated).toEqual(expect.arrayContaining(pairs));
  expect((await site.admin('/api/agents/off')).translated).toEqual([]);
});
