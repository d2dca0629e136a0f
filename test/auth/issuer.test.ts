import { expect, test } from 'vitest';
import { Issuer } from '../../src/auth/issuer.js';
import { KeySet } from '../../src/auth/key-set.js';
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
