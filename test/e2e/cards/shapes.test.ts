import { beforeAll, expect, test } from 'vitest';
import { KEY, legacyCard, modernCard } from '../../cards/support.js';
import { gateway } from '../../support/gateway.js';
import { API_KEY, agentWith, CONSUMERS, cardOf, send, WITH_KEY } from './support.js';

const INSIDE = 'https://inside.example';
const BEARER = { authorization: `Bearer ${API_KEY}` };
const entry = (path, protocolBinding, protocolVersion) => ({ url: INSIDE + path, protocolBinding, protocolVersion });

/** Cards as agents really write them: where JSON-RPC and HTTP+JSON calls must arrive, and the credential needed. */
const SERVED = {
  'empty-url': { card: legacyCard({ url: '', authentication: {} }), rpc: '/' },
  'no-url': { card: legacyCard({ url: undefined }), rpc: '/' },
  placeholder: { card: legacyCard({ url: 'PUT_YOUR_URL_HERE' }), rpc: '/' },
  'unexpanded-port': { card: legacyCard({ url: 'http://inside.example:{{PORT}}/a2a' }), rpc: '/a2a' },
  'sub-path': { card: legacyCard({ url: `${INSIDE}:443/a2a/billing/` }), rpc: '/a2a/billing/' },
  'rest-only': {
    card: legacyCard({ url: `${INSIDE}/`, preferredTransport: 'REST', protocolVersion: '1.0' }),
    rest: '',
  },
  'grpc-first': {
    card: legacyCard({
      url: `${INSIDE}/grpc`,
      preferredTransport: 'GRPC',
      additionalInterfaces: [
        { url: `${INSIDE}/grpc`, transport: 'GRPC' },
        { url: `${INSIDE}/json`, transport: 'HTTP+JSON' },
        { url: `${INSIDE}/v1`, transport: 'JSONRPC' },
      ],
      signatures: [{ protected: 'e30', signature: 'c2ln' }],
    }),
    rpc: '/v1',
    rest: '/json',
  },
  'both-spellings': {
    card: modernCard({
      supportedInterfaces: [entry('/a2a', 'jsonrpc', '1.0.0')],
      supported_interfaces: [{ url: `${INSIDE}/a2a`, protocol_binding: 'http+json' }],
    }),
    rpc: '/a2a',
    rest: '/a2a',
  },
  'empty-security': { card: legacyCard({ securitySchemes: {}, security: [], signatures: [] }), rpc: '/rpc' },
  'early-key': {
    card: legacyCard({ authentication: { schemes: ['apiKey'], apiKeyHeader: 'X-API-Key' } }),
    rpc: '/rpc',
    needs: WITH_KEY,
  },
  'flat-bearer': { card: legacyCard({ authentication: { type: 'bearer' } }), rpc: '/rpc', needs: BEARER },
  'wrapper-as-name': {
    card: legacyCard({ securitySchemes: { apiKeySecurityScheme: KEY }, security: [{ apiKeySecurityScheme: [] }] }),
    rpc: '/rpc',
    needs: WITH_KEY,
  },
  'mixed-versions': {
    card: modernCard({
      securitySchemes: { token: { type: 'httpAuth', scheme: 'Bearer' }, unused: KEY },
      securityRequirements: [{ token: [] }],
    }),
    rpc: '/rpc',
    needs: BEARER,
  },
};

/** The cause and the config key that the log must name. */
const REFUSED = {
  dangling: [legacyCard({ securitySchemes: {}, security: [{ token: [] }] }), /"token".*not defined.*`security`/],
  'no-issuer': [legacyCard({ authentication: { schemes: ['OAuth2'] } }), /Nothing verifies.*`issuers`/],
  'grpc-only': [modernCard({ supportedInterfaces: [entry('', 'GRPC', '1.0')] }), /only gRPC.*`grpc.listen`/],
};

const agents = {};
let gw = null;

beforeAll(async () => {
  for (const [name, { card }] of Object.entries(SERVED)) agents[name] = await agentWith({ ...card, 'x-own': [1] });
  for (const [name, [card]] of Object.entries(REFUSED)) agents[name] = await agentWith(card);
  const urls = Object.entries(agents).flatMap(([name, { url }]) => [
    [name, { url, translate: false }],
    [`${name}-translated`, { url }],
  ]);
  gw = await gateway({ consumers: CONSUMERS, agents: Object.fromEntries(urls) });
});

test.each(Object.entries(SERVED))('%s is served', async (name, { rpc, rest, needs }) => {
  const url = gw.agentUrl(name);
  const { json, body } = await cardOf(gw, name);
  const published = new Set(Array.from(body.matchAll(/"url":"(.*?)"/g), ([, found]) => found));
  expect(published).toEqual(new Set([rpc !== undefined && url, rest !== undefined && `${url}rest`].filter(Boolean)));
  expect(body).not.toMatch(/GRPC|"signature"/);
  expect(json['x-own']).toEqual([1]);

  if (needs) expect((await send(url, needs === BEARER ? WITH_KEY : BEARER)).status).toBe(401);
  // A card that declares nothing gets the default, which takes this key.
  const credential = needs ?? WITH_KEY;
  const overRpc = await send(url, credential);
  const overRest = await fetch(`${url}rest/v1/message:send`, {
    method: 'POST',
    headers: { ...credential, 'content-type': 'application/json' },
    body: JSON.stringify({ message: { messageId: 'm' } }),
  });
  expect([overRpc.status, overRest.status]).toEqual([rpc, rest].map((path) => (path === undefined ? 404 : 200)));
  const paths = [rpc, rest === undefined ? undefined : `${rest}/v1/message:send`].filter(Boolean);
  expect(agents[name].calls()).toEqual(paths.map((path) => `POST ${path}`));
});

test.each(Object.keys(SERVED))('%s leads both versions to the gateway when it is translated', async (name) => {
  const url = gw.agentUrl(`${name}-translated`);
  for (const headers of [{}, { 'a2a-version': '1.0' }]) {
    const { json, body } = await cardOf(gw, `${name}-translated`, headers);
    const published = Array.from(body.matchAll(/"url":"(.*?)"/g), ([, found]) => found);
    expect(published.filter((it) => it !== url && it !== `${url}rest`)).toEqual([]);
    expect(json['x-own']).toEqual([1]);
    // That card is 0.1's, which is only passed through.
    if (name !== 'early-key') expect(new Set(published).size).toBe(2);
  }
});

test.each(Object.entries(REFUSED))('%s is refused, with the cause and the key', async (name, [, explanation]) => {
  expect((await send(gw.agentUrl(name), WITH_KEY)).status).toBe(503);
  expect(agents[name].calls()).toEqual([]);
  const { problem = '', remedy } = gw.logs.find((line) => line.agent === name && line.remedy);
  expect(`${problem} ${remedy}`).toMatch(explanation);
});
