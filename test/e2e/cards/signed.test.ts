import { AgentCard, generateAgentCardSignature, verifyAgentCardSignature } from '@a2a-js/sdk';
import canonicalize from 'canonicalize';
import { base64url, createLocalJWKSet, decodeProtectedHeader, flattenedVerify } from 'jose';
import { beforeAll, describe, expect, test } from 'vitest';
import { fileOf, keyPair, legacyCard, modernCard, NEEDS_KEY } from '../../cards/support.js';
import { API_KEY_SECURITY, DIALECTS, scriptedAgent, sdkAgent, sdkClient } from '../../support/agents.js';
import { gateway } from '../../support/gateway.js';
import { rpc, sendJson } from '../../support/http.js';
import { AS_MODERN, agentWith, CONSUMERS, cardOf, get, send, WITH_KEY } from './support.js';

const agentKey = keyPair();
const signAsAgent = generateAgentCardSignature(agentKey.privateKey, agentKey.header);
const agents = {};
let gw = null;
let jwks = null;

beforeAll(async () => {
  for (const version of ['1.0', '0.3'])
    agents[`v${version[0]}`] = await sdkAgent({ version, security: API_KEY_SECURITY });
  const early = legacyCard({ ...NEEDS_KEY, protocolVersion: '0.2.5' });
  agents.early = await scriptedAgent(
    ({ response }) => sendJson(response, { ...early, name: 'More' }),
    () => early,
  );
  agents.garbled = await scriptedAgent(({ result }) => result({ url: agents.garbled.url }));
  const signed = await signAsAgent(modernCard());
  agents.trusted = await agentWith(signed);
  agents.altered = await agentWith({ ...signed, description: 'Altered.' });
  const trusting = { card: { trustedKeys: fileOf(agentKey.jwks) } };
  const entries = Object.entries(agents).map(([name, { url }]) => [
    name,
    { url, ...(['trusted', 'altered'].includes(name) && trusting) },
  ]);
  const key = fileOf(keyPair().pem);
  gw = await gateway(({ url }) => ({
    publicUrl: url,
    cardSigning: { key },
    consumers: CONSUMERS,
    agents: { ...Object.fromEntries(entries), plain: { url: agents.v0.url, translate: false } },
  }));
  jwks = (await get(`${gw.url}/.well-known/jwks.json`)).json;
});

/** The official verifier, which gets the key from where the signature says it is. */
const verifyOfficially = verifyAgentCardSignature(async (kid, jku) =>
  (await get(jku)).json.keys.find((key) => key.kid === kid),
);

/** JWS over JCS, with nothing of the gateway's or the SDK's in it. */
function verifyWhole({ signatures: [signature], ...card }) {
  return flattenedVerify({ ...signature, payload: base64url.encode(canonicalize(card)) }, createLocalJWKSet(jwks));
}

describe('the public card', () => {
  test('is accepted by the official verifier, as served and as the official client parses it', async () => {
    const { json } = await cardOf(gw, 'v1', AS_MODERN);
    await verifyOfficially(json);
    await verifyOfficially((await sdkClient(gw.agentUrl('v1'))).card);
    await verifyWhole(json);
    const supportedInterfaces = json.supportedInterfaces.map((it) => ({ ...it, url: agents.v1.url }));
    await expect(verifyOfficially({ ...json, supportedInterfaces })).rejects.toThrow('No valid signatures');
  });

  test("has the JS SDK's in-memory schemes in a form that the same SDK's client can read", async () => {
    const schemeIn = ({ card }) => card.securitySchemes.key.scheme;
    expect(schemeIn(await sdkClient(`${agents.v1.url}/`))).toBeUndefined();
    expect(schemeIn(await sdkClient(gw.agentUrl('v1')))).toMatchObject({ value: { name: 'X-API-Key' } });
  });

  test('of a 0.3 agent is signed whole, url included', async () => {
    const { json } = await cardOf(gw, 'v0');
    await verifyWhole(json);
    await expect(verifyWhole({ ...json, url: agents.v0.url })).rejects.toThrow('verification failed');
    await verifyOfficially((await cardOf(gw, 'v0', AS_MODERN)).json);
    // The official verifier's own form omits `url`, so no entry is made for a card that has only that.
    await expect(verifyOfficially((await cardOf(gw, 'plain')).json)).rejects.toThrow('No valid signatures');
  });

  test("that verifies against `card.trustedKeys` bears the gateway's signature in place of the agent's", async () => {
    const { json } = await cardOf(gw, 'trusted');
    await verifyOfficially(json);
    expect(new Set(json.signatures.map((it) => decodeProtectedHeader(it).kid))).toEqual(new Set([jwks.keys[0].kid]));
  });

  test('that does not is refused, and its agent is not called', async () => {
    const { status, json } = await cardOf(gw, 'altered');
    expect(status).toBe(503);
    expect(json.error.message).toMatch(/does not verify.*`card.trustedKeys`/);
    expect((await send(gw.agentUrl('altered'))).status).toBe(503);
    expect(agents.altered.calls()).toEqual([]);
  });
});

describe('the extended card', () => {
  function ask({ version, binding }, headers) {
    const url = gw.agentUrl(`v${version[0]}`);
    const modern = version === '1.0';
    if (binding === 'jsonrpc') {
      return rpc(url, modern ? 'GetExtendedAgentCard' : 'agent/getAuthenticatedExtendedCard', {}, { headers });
    }
    return fetch(url + (modern ? 'rest/extendedAgentCard' : 'rest/v1/card'), {
      headers: { ...headers, ...(modern && AS_MODERN) },
    });
  }

  test.each(DIALECTS)('in $version over $binding needs a credential, and is rewritten and signed', async (dialect) => {
    const name = `v${dialect.version[0]}`;
    expect((await ask(dialect, {})).status).toBe(401);
    const reply = await (await ask(dialect, WITH_KEY)).json();
    const card = reply.result ?? reply;
    expect(JSON.stringify(card)).not.toContain(agents[name].url);
    const urls = (card.supportedInterfaces ?? card.additionalInterfaces).map(({ url }) => url);
    expect([...new Set(urls)]).toEqual([gw.agentUrl(name), `${gw.agentUrl(name)}rest`]);
    await verifyWhole(card);

    const client = await sdkClient(gw.agentUrl(name), { ...dialect, headers: WITH_KEY });
    const parsed = await client.extendedCard();
    expect(parsed.skills.map(({ id }) => id)).toEqual(['echo', 'audit']);
    if (dialect.version === '1.0') await Promise.all([card, parsed, AgentCard.fromJSON(card)].map(verifyOfficially));
    // The client now goes by the extended card.
    expect((await client.send('hello')).text).toBe('echo: hello');
  });

  test('in 0.2 is at a path of its own', async () => {
    const url = `${gw.agentUrl('early')}agent/authenticatedExtendedCard`;
    expect((await get(url)).status).toBe(401);
    const { json } = await get(url, WITH_KEY);
    expect(json).toMatchObject({ name: 'More', url: gw.agentUrl('early') });
    await verifyWhole(json);
    expect(agents.early.calls().map((call) => call.url)).toEqual(['/agent/authenticatedExtendedCard']);
  });

  test('that cannot be rewritten is a 502 that shows nothing of it', async () => {
    const reply = await rpc(gw.agentUrl('garbled'), 'GetExtendedAgentCard', {}, { headers: WITH_KEY });
    expect(reply.status).toBe(502);
    expect(await reply.text()).not.toContain(agents.garbled.url);
  });
});

test('the key set holds the public key alone', () => {
  expect(jwks.keys).toEqual([expect.objectContaining({ alg: 'ES256', use: 'sig' })]);
  expect(jwks.keys[0]).not.toHaveProperty('d');
});
