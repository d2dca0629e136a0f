import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { Issuer } from '../../src/auth/verifiers/issuer.js';
import { KeySet } from '../../src/auth/verifiers/key-set.js';
import { verifyToken } from '../../src/auth/verifiers/token.js';
import { server } from '../support/http.js';
import { GATEWAY_CLIENT, scriptedIssuer } from '../support/oidc.js';

function entry(given) {
  const settings = { subjectClaim: 'sub', audienceClaim: 'aud', scopeClaims: [], ...given };
  return new Issuer('corp', settings, new KeySet(settings, { warn() {} }));
}

test('the cache of verified tokens is bounded, and the oldest go first', async () => {
  const remote = await scriptedIssuer();
  const issuer = entry(remote.settings);
  const tokens = [];
  for (let count = 0; count < 15; count++) {
    tokens.push(await remote.token({ padding: 'x'.repeat(2 ** 20) }));
    await issuer.verifyJwt(tokens.at(-1));
  }
  expect(issuer.cached(tokens[0])?.caller).toBeUndefined();
  expect(issuer.cached(tokens.at(-1)).caller.name).toBe('corp:alice');
});

test('a probe asks for keys, unless the entry names only an introspection endpoint', async () => {
  const remote = await scriptedIssuer();
  remote.routes = { '/introspect': remote.routes['/introspect'] };
  const introspection = { ...GATEWAY_CLIENT, url: `${remote.url}/introspect` };
  expect(await entry(remote.settings).probe()).toEqual([expect.stringMatching(/keys of .* HTTP 404/)]);
  expect(await entry({ ...remote.settings, introspection }).probe()).toEqual([]);
});

test('a probe tells when the issuer spells its name otherwise, as its tokens then do', async () => {
  const remote = await scriptedIssuer();
  expect(await entry(remote.settings).probe()).toEqual([]);
  expect(await entry({ ...remote.settings, issuer: `${remote.url}/` }).probe()).toEqual([
    expect.stringContaining(`calls itself "${remote.url}". Set \`issuers.corp.issuer\``),
  ]);
});

test('the cache counts what an issuer says of an opaque token', async () => {
  const remote = await scriptedIssuer();
  const issuer = entry({ ...remote.settings, introspection: GATEWAY_CLIENT });
  for (let count = 0; count < 40; count++) {
    remote.opaque.set(`t${count}`, { sub: 'alice', padding: 'x'.repeat(900_000) });
    await issuer.introspect(`t${count}`);
  }
  expect(['t0', 't39'].map((token) => issuer.vouchedFor(token))).toEqual([false, true]);
});

test('stored claims make a caller under the current settings, however old they are', () => {
  const settings = { issuer: 'https://corp.example', audience: 'agents', groupsClaim: 'a.b', teamClaim: 'team' };
  const claims = { iss: settings.issuer, aud: 'agents', sub: 'alice', exp: 1, 'a.b': 'whole', a: { b: 'path' } };
  expect(entry(settings).callerOf({ ...claims, team: ['payments'] })).toEqual({
    id: 'token:https://corp.example alice',
    name: 'corp:alice',
    account: 'corp',
    issuer: 'corp',
    groups: ['corp:whole'],
    team: 'payments',
  });
  for (const team of [['one', 'two'], 'a\nb', {}]) {
    expect(entry(settings).callerOf({ ...claims, team })).toMatchObject({ team: undefined });
  }
  for (const changed of [{ issuer: 'https://other.example' }, { audience: 'other' }, { subjectClaim: 'email' }]) {
    expect(entry({ ...settings, ...changed }).callerOf(claims)).toBeUndefined();
  }
});

test("Google's two spellings of its name make one caller", async () => {
  const remote = await scriptedIssuer();
  const issuer = entry({ ...remote.settings, issuer: 'https://accounts.google.com', jwksUri: `${remote.url}/jwks` });
  for (const iss of ['https://accounts.google.com', 'accounts.google.com']) {
    const { caller } = await verifyToken(await remote.token({ iss }), [issuer], async () => {});
    expect(caller.id).toBe('token:https://accounts.google.com alice');
  }
});

test.each(['identity', 'gzip'])("an issuer's answer over 1 MiB is not read (%s)", async (encoding) => {
  const json = JSON.stringify({ keys: [], padding: 'x'.repeat(2 ** 20) });
  const { url } = await server((_request, response) => {
    response.writeHead(200, { 'content-encoding': encoding }).end(encoding === 'gzip' ? gzipSync(json) : json);
  });
  expect(await entry({ issuer: url, jwksUri: url }).probe()).toEqual([expect.stringContaining('larger than 1 MiB')]);
});
