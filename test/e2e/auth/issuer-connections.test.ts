import { createPublicKey } from 'node:crypto';
import dns from 'node:dns';
import { once } from 'node:events';
import { copyFileSync, writeFileSync } from 'node:fs';
import https from 'node:https';
import { connect } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { describe, expect, test, vi } from 'vitest';
import { testCa } from '../../support/certificates.js';
import { cleanUp, tempFolder } from '../../support/cleanup.js';
import { server } from '../../support/http.js';
import { AUDIENCE, GATEWAY_CLIENT, openIdProvider, scriptedIssuer, signingKey } from '../../support/oidc.js';
import { as, bearer, guarded, INVALID, OUTAGE, requiring, skipTime } from './setup.js';

const ALICE = as('corp:alice');
const METADATA = '/.well-known/openid-configuration';
const [ca, otherCa] = [testCa(), testCa()];
const tls = ca.server(['DNS:login.corp.test', 'IP:127.0.0.1']);

async function trusting(corp, agent = {}) {
  const gw = await guarded({ a: { declares: requiring('oauth'), ...agent } }, { issuers: { corp } });
  return { ...gw, show: async (token) => gw.ask('a', bearer(await token)) };
}

function fileOf(content) {
  const file = join(tempFolder(), 'file');
  writeFileSync(file, content);
  return file;
}

describe('an issuer behind HTTPS_PROXY', () => {
  /** `tunnels` are those that the proxy opened. `lookups` are the names that the gateway resolved itself. */
  async function reach(noProxy) {
    const issuer = await scriptedIssuer({ tls });
    const iss = `https://login.corp.test:${issuer.port}`;
    const metadata = JSON.stringify(issuer.routes[METADATA]()).replaceAll(issuer.url, iss);
    issuer.routes[METADATA] = () => JSON.parse(metadata);
    issuer.routes['/token'] = () => ({ token_type: 'Bearer', access_token: 'granted' });
    issuer.opaque.set('opaque', { sub: 'alice', aud: AUDIENCE });

    const [tunnels, lookups] = [new Set(), new Set()];
    const proxy = await server(() => {});
    proxy.server.on('connect', ({ url }, socket) => {
      tunnels.add(url);
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      pipeline(socket, connect(issuer.port, '127.0.0.1'), socket, () => {});
      cleanUp(() => socket.destroy());
    });
    const { lookup } = dns;
    const resolver = vi.spyOn(dns, 'lookup').mockImplementation((name, ...rest) => {
      if (name.endsWith('.test')) lookups.add(name);
      return lookup('127.0.0.1', ...rest);
    });
    const variables = { https_proxy: '', no_proxy: '', HTTPS_PROXY: proxy.url, NO_PROXY: noProxy };
    for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
    cleanUp(() => {
      resolver.mockRestore();
      vi.unstubAllEnvs();
    });

    const gw = await trusting(
      { issuer: iss, audience: AUDIENCE, ca: ca.caFile, introspection: GATEWAY_CLIENT },
      { upstreamAuth: { clientCredentials: { issuer: 'corp', ...GATEWAY_CLIENT } } },
    );
    for (const token of [issuer.token({ iss }), 'opaque']) {
      expect(await gw.show(token)).toMatchObject({ ...ALICE, saw: { headers: { authorization: 'Bearer granted' } } });
    }
    return { tunnels: [...tunnels], lookups: [...lookups], port: issuer.port };
  }

  test('serves discovery, keys, introspection and grants through it', async () => {
    const { port, ...seen } = await reach('other.test');
    expect(seen).toEqual({ tunnels: [`login.corp.test:${port}`], lookups: [] });
  });

  test('is reached directly when NO_PROXY names it', async () => {
    expect(await reach('.corp.test')).toMatchObject({ tunnels: [], lookups: ['login.corp.test'] });
  });
});

describe('files that rotate', () => {
  test('`jwksFile` is read for a new key, at a reload, and after five minutes', async () => {
    const issuer = await scriptedIssuer();
    const [first, second, third, authority] = Array.from({ length: 4 }, () => signingKey());
    const bundle = ({ jwk }) =>
      `\uFEFF${JSON.stringify({
        keys: [
          { ...jwk, use: 'jwt-svid' },
          { ...authority.jwk, use: 'x509-svid' },
        ],
      })}\r\n`;
    const jwksFile = fileOf(bundle(first));
    const gw = await trusting({ ...issuer.settings, jwksFile });
    const tokens = await Promise.all([first, second, third, authority].map((key) => issuer.token({}, { key })));
    expect(await gw.show(tokens[0])).toMatchObject(ALICE);

    writeFileSync(jwksFile, bundle(second));
    expect(await gw.show(tokens[1])).toMatchObject(ALICE);
    expect(await gw.show(tokens[0])).toMatchObject(INVALID);
    expect(await gw.show(tokens[3])).toMatchObject(INVALID);

    expect(await gw.show(tokens[1])).toMatchObject(ALICE);
    writeFileSync(jwksFile, bundle(third));
    await gw.change({});
    expect(await gw.show(tokens[1])).toMatchObject(INVALID);
    expect(await gw.show(tokens[2])).toMatchObject(ALICE);

    // Half a file, as a reader may see while it is written, leaves the known keys in use.
    writeFileSync(jwksFile, '{"keys": [');
    skipTime(300);
    expect(await gw.show(tokens[2])).toMatchObject(ALICE);
    writeFileSync(jwksFile, bundle(first));
    skipTime(300);
    await expect.poll(() => gw.show(tokens[2])).toMatchObject(INVALID);
    expect(issuer.requests).toEqual([]);
  });

  test('`ca` and `tokenFile` are read for each fetch', async () => {
    const [issuer, apiServer] = [await scriptedIssuer({ tls }), await scriptedIssuer({ tls })];
    issuer.routes[METADATA] = () => ({ issuer: issuer.url, jwks_uri: `${apiServer.url}/jwks` });
    apiServer.routes['/jwks'] = (_form, { headers }) =>
      headers.authorization === 'Bearer second' ? issuer.routes['/jwks']() : [401, {}];
    const files = { ca: fileOf(otherCa.ca), tokenFile: fileOf('first\n') };
    const gw = await trusting({ ...issuer.settings, ...files });
    expect(await gw.show(issuer.token())).toMatchObject(OUTAGE);
    expect(issuer.requests).toEqual([]);

    copyFileSync(ca.caFile, files.ca);
    skipTime(2);
    expect(await gw.show(issuer.token())).toMatchObject(OUTAGE);
    expect(issuer.requests[0].headers.authorization).toBe('Bearer first');

    writeFileSync(files.tokenFile, '\uFEFFsecond\r\n');
    skipTime(2);
    expect(await gw.show(issuer.token())).toMatchObject(ALICE);
  });

  test('the token does not follow metadata to a host that nothing vouches for', async () => {
    const [issuer, elsewhere] = [await scriptedIssuer(), await scriptedIssuer()];
    issuer.routes[METADATA] = () => ({ issuer: issuer.url, jwks_uri: `${elsewhere.url}/jwks` });
    const gw = await trusting({ ...issuer.settings, tokenFile: fileOf('own') });
    expect(await gw.show(elsewhere.token({ iss: issuer.url }))).toMatchObject(ALICE);
    const sent = [issuer, elsewhere].map(({ requests }) => requests[0].headers.authorization);
    expect(sent).toEqual(['Bearer own', undefined]);
  });
});

describe("the gateway's own client", () => {
  const pemOf = ({ privateKey }) => privateKey.export({ type: 'pkcs8', format: 'pem' });

  test.each(['RS256', 'ES256', 'EdDSA'])('signs with %s for a real provider, and follows its key file', async (alg) => {
    const key = signingKey(alg);
    const jwks = { keys: [{ ...createPublicKey(key.privateKey).export({ format: 'jwk' }), kid: key.kid }] };
    const provider = await openIdProvider({ token_endpoint_auth_method: 'private_key_jwt', jwks });
    const clientKey = fileOf(pemOf(signingKey(alg)));
    const client = { clientId: 'gateway', clientAuth: 'private_key_jwt', clientKey, clientKeyId: key.kid };
    const grant = { ...client, issuer: 'corp', resource: 'urn:jwt:upstream', assertionAudience: provider.url };
    const gw = await trusting({ ...provider.settings, introspection: client });
    const token = await provider.token('alice', { format: 'opaque' });
    expect(await gw.show(token)).toMatchObject(OUTAGE);

    writeFileSync(clientKey, 'half a key');
    expect(await gw.show(token)).toMatchObject(OUTAGE);
    await expect.poll(() => JSON.stringify(gw.logs)).toContain(`${clientKey} cannot be used`);

    writeFileSync(clientKey, pemOf(key));
    await gw.change({}, { a: { upstreamAuth: { clientCredentials: grant } } });
    const saw = { headers: { authorization: expect.stringMatching(/^Bearer eyJ/) } };
    expect(await gw.show(token)).toMatchObject({ ...ALICE, saw });
  });

  test.each(['clientCredentials', 'tokenExchange', 'onBehalfOf'])('%s ignores an id_token', async (kind) => {
    const issuer = await scriptedIssuer();
    issuer.routes['/token'] = async () => ({
      token_type: 'Bearer',
      access_token: 'granted',
      id_token: await issuer.token(),
    });
    const upstreamAuth = { [kind]: { tokenUrl: `${issuer.url}/token`, ...GATEWAY_CLIENT } };
    const gw = await trusting(issuer.settings, { upstreamAuth });
    expect(await gw.show(issuer.token())).toMatchObject({ saw: { headers: { authorization: 'Bearer granted' } } });
  });
});

test('a pooled client whose certificate expires gets through with its new one', async () => {
  const DAY = 86_400;
  const renewed = ca.client('billing');
  skipTime(-1.5 * DAY);
  let held = ca.client('billing');
  skipTime(1.5 * DAY);
  const gw = await guarded(
    { a: { declares: requiring('mtls') } },
    {
      tls: { cert: tls.certFile, key: tls.keyFile, clientCa: ca.caFile },
      consumers: { billing: { certificates: ['CN=billing'] } },
    },
  );
  // It keeps TLS sessions as well as connections.
  const agent = new https.Agent({ keepAlive: true, maxSockets: 1, ca: ca.ca });
  agent.createConnection = (options) =>
    https.Agent.prototype.createConnection.call(agent, { ...options, cert: held.cert, key: held.key });
  cleanUp(() => agent.destroy());
  async function call() {
    const headers = { 'content-type': 'application/json', 'a2a-version': '1.0' };
    const params = { message: { messageId: 'm', role: 'ROLE_USER', parts: [{ text: 'hello' }] } };
    const request = https.request(gw.agentUrl('a'), { method: 'POST', headers, agent });
    request.end(JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'SendMessage', params }));
    const [response] = await once(request, 'response');
    await response.toArray();
    return [response.statusCode, response.headers.connection];
  }

  expect(await call()).toEqual([200, 'keep-alive']);
  held = renewed;
  skipTime(DAY);
  expect(await call()).toEqual([401, 'close']);
  expect(await call()).toEqual([200, 'keep-alive']);
});
