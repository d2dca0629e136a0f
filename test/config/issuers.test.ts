import { generateKeyPairSync } from 'node:crypto';
import { expect, test } from 'vitest';
import { filesOf } from '../../src/config/load.js';
import { testCa } from '../support/certificates.js';
import { AGENTS, configFile, load, problemsIn } from './support.js';

const ca = testCa();
const [client, other] = [ca.client('gateway'), ca.client('other')];
const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 1024 });
const weakKey = configFile(privateKey.export({ type: 'pkcs8', format: 'pem' }));
const jwksFile = configFile('{"keys": [{}]}');
const signing = { clientId: 'gateway', clientAuth: 'private_key_jwt', clientKey: client.keyFile };

const withIssuer = (keys) =>
  `${AGENTS}issuers: ${JSON.stringify({ corp: { issuer: 'https://login.example.com', audience: 'a', ...keys } })}`;

test.each([
  ['issuer', 'list the tenants', { issuer: 'https://login.microsoftonline.com/{tenantid}/v2.0' }],
  ['issuer', 'list the tenants', { issuer: 'https://sts.windows.net/{tenantId}/', jwksFile }],
  ['issuer', 'list the tenants', { issuer: 'https://login.microsoftonline.com/common/v2.0' }],
  ['issuer', 'jwksUri or jwksFile', { issuer: 'spiffe://example.org' }],
  ['jwksFile', 'one source', { jwksFile, jwksUri: 'https://login.example.com/keys' }],
  ['jwksFile', 'a JWKS', { jwksFile: ca.caFile }],
  ['ca', 'a PEM certificate', { ca: jwksFile }],
  ['tokenFile', 'a token on one line', { tokenFile: ca.caFile }],
  ['tokenFile', 'cannot be read', { tokenFile: 'absent' }],
])('%s: %s', (key, words, keys) => {
  expect(problemsIn(withIssuer(keys))).toEqual([expect.stringMatching(`issuers.corp.${key}: .*${words}`)]);
});

test.each([
  ['clientSecret', 'is required', { clientId: 'gateway' }],
  ['clientKey', 'is required', { ...signing, clientKey: undefined }],
  ['clientSecret', 'is not used with', { ...signing, clientSecret: 'secret' }],
  ['clientKey', 'is not used without', { ...signing, clientAuth: 'post', clientSecret: 'secret' }],
  ['clientKey', '2048 bits', { ...signing, clientKey: weakKey }],
  ['clientKey', 'matching pair', { ...signing, clientCertificate: other.certFile }],
])("a client's %s: %s", (key, words, keys) => {
  const grant = `${AGENTS}    upstreamAuth: ${JSON.stringify({ onBehalfOf: { tokenUrl: 'https://t.example', ...keys } })}`;
  expect(problemsIn(grant)).toEqual([expect.stringMatching(`agents.a.upstreamAuth.onBehalfOf.${key}: .*${words}`)]);
  expect(problemsIn(withIssuer({ introspection: keys }))).toEqual([
    expect.stringMatching(`issuers.corp.introspection.${key}: .*${words}`),
  ]);
});

test('onBehalfOf needs a token endpoint', () => {
  const problemsOf = (keys) => problemsIn(`${AGENTS}    upstreamAuth: ${JSON.stringify({ onBehalfOf: keys })}`);
  expect(problemsOf(signing)).toEqual([expect.stringContaining('set issuer or tokenUrl')]);
  expect(problemsOf({ ...signing, issuer: 'absent' })).toEqual([expect.stringContaining('names no entry')]);
});

test('a change to the keys causes a reload, and a change to the token does not', () => {
  const settings = load(withIssuer({ jwksFile, ca: ca.caFile, tokenFile: configFile('token') }));
  expect(filesOf(settings)).toEqual([jwksFile, ca.caFile]);
});
