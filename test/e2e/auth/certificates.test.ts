import { X509Certificate } from 'node:crypto';
import { Agent } from 'undici';
import { expect, test } from 'vitest';
import { sdkAgent, sdkClient } from '../../support/agents.js';
import { testCa } from '../../support/certificates.js';
import { cleanUp } from '../../support/cleanup.js';
import { gateway } from '../../support/gateway.js';
import { scriptedIssuer } from '../../support/oidc.js';
import {
  as,
  bearer,
  CONSUMERS,
  guarded,
  INVALID,
  keyOf,
  MISSING,
  requiring,
  SCHEMES,
  skipTime,
  UNSCOPED,
} from './setup.js';

const [ca, otherCa] = [testCa(), testCa()];
const { certFile, keyFile } = ca.server();
const tls = { cert: certFile, key: keyFile, clientCa: ca.caFile };
const [billing, pinned] = [ca.client('billing'), ca.client('anything')];
const issuer = await scriptedIssuer();
const consumers = {
  ...CONSUMERS,
  billing: { certificates: ['CN=billing'], scopes: ['write'] },
  mail: { certificates: ['DNS:Mail.Example.com'] },
  mesh: { certificates: ['URI:spiffe://example.com/mesh'] },
  pinned: { certificates: [`sha256:${new X509Certificate(pinned.cert).fingerprint256}`] },
};
const fleet = () =>
  guarded(
    {
      a: { declares: requiring('mtls') },
      wrapped: { declares: { securitySchemes: { s: { mtlsSecurityScheme: {} } } } },
      scoped: { declares: requiring({ mtls: ['write'] }) },
      optional: { declares: requiring('mtls', {}) },
      paired: { declares: requiring({ mtls: [], oauth: [] }, 'key') },
      keyed: { declares: requiring('key') },
      either: { declares: requiring('mtls', 'key') },
    },
    { tls, consumers, issuers: { corp: issuer.settings } },
  );
const gw = await fleet();

function showing({ cert, key } = {}, options = {}) {
  const dispatcher = new Agent({ connect: { ca: ca.ca, cert, key }, ...options });
  cleanUp(() => dispatcher.destroy());
  return { dispatcher };
}

test.each([
  ['billing', billing],
  ['mail', ca.client('x', ['DNS:mail.example.COM'])],
  ['mesh', ca.client('x', ['DNS:other', 'URI:spiffe://example.com/mesh'])],
  ['pinned', pinned],
])('a certificate names the consumer %s', async (name, certificate) => {
  expect(await gw.ask('a', {}, showing(certificate))).toMatchObject(as(name));
  expect(await gw.ask('wrapped', {}, showing(certificate))).toMatchObject(as(name));
});

test('no certificate is 401, unless anonymous callers are admitted', async () => {
  expect(await gw.ask('a', {}, showing())).toMatchObject({ ...MISSING, challenges: ['MutualTLS realm="a"'] });
  expect(await gw.ask('optional', {}, showing())).toMatchObject(as(undefined));
});

test.each([
  ['from another CA of the same name', otherCa.client('billing')],
  ['of no consumer', ca.client('nobody')],
  ['of two consumers', ca.client('billing', ['DNS:mail.example.com'])],
  ['that is meant for a server', ca.server(['DNS:mail.example.com'])],
])('a certificate %s is bad, not absent', async (_title, certificate) => {
  // Each call has its own connection, and the second offers the TLS session of the first.
  const client = showing(certificate, { pipelining: 0 });
  expect(await gw.ask('a', {}, client)).toMatchObject(INVALID);
  expect(await gw.ask('optional', {}, client)).toMatchObject(INVALID);
  expect(await gw.ask('keyed', keyOf('bob'), client)).toMatchObject(as('bob'));
});

test('a client that offers an earlier TLS session is still known by its certificate', async () => {
  const [known, unknown] = [showing(billing, { pipelining: 0 }), showing({}, { pipelining: 0 })];
  for (let round = 0; round < 3; round++) {
    expect(await gw.ask('a', {}, known)).toMatchObject(as('billing'));
    expect(await gw.ask('a', {}, unknown)).toMatchObject(MISSING);
  }
});

test("a certificate has its consumer's scopes, and names the caller last", async () => {
  const token = bearer(await issuer.token());
  expect(await gw.ask('scoped', {}, showing(billing))).toMatchObject(as('billing'));
  expect(await gw.ask('scoped', {}, showing(pinned))).toMatchObject(UNSCOPED);
  expect(await gw.ask('either', keyOf('bob'), showing(billing))).toMatchObject(as('bob'));
  expect(await gw.ask('paired', token, showing(billing))).toMatchObject(as('corp:alice'));
  expect(await gw.ask('paired', token, showing())).toMatchObject(MISSING);
  expect(await gw.ask('paired', { ...token, ...keyOf('bob') }, showing())).toMatchObject(as('bob'));
});

test('a connection outlives neither its certificate nor the trust in its CA', async () => {
  const own = await fleet();
  const client = showing(billing, { connections: 1 });
  expect(await own.ask('a', {}, client)).toMatchObject(as('billing'));
  expect(await own.change({ tls: { ...tls, clientCa: otherCa.caFile } })).toBe(true);
  expect(await own.ask('a', {}, client)).toMatchObject(INVALID);
  expect(await own.ask('a', {}, showing(otherCa.client('billing')))).toMatchObject(as('billing'));

  skipTime(3 * 86_400);
  expect((await gw.ask('a', {}, showing(billing))).message).toContain('has expired');
});

test("an official client's tasks belong to its certificate", async () => {
  const agent = await sdkAgent({ security: { schemes: { mtls: SCHEMES.mtls }, requirements: [{ mtls: [] }] } });
  const own = await gateway({ tls, consumers, agents: { a: { url: agent.url } } });
  const [owner, stranger] = await Promise.all(
    [billing, pinned].map((one) => sdkClient(own.agentUrl('a'), showing(one))),
  );
  const { taskId } = await owner.send('hello');
  expect((await owner.get(taskId)).state).toBe('completed');
  await expect(stranger.get(taskId)).rejects.toThrow(/not found/i);
});
