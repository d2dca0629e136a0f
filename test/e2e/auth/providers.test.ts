import { createHash, X509Certificate } from 'node:crypto';
import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { jwtVerify } from 'jose';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { testCa } from '../../support/certificates.js';
import { gateway } from '../../support/gateway.js';
import { scriptedIssuer, signingKey } from '../../support/oidc.js';
import { as, ask, bearer, INVALID, mirrorAgent, UNSCOPED } from './setup.js';

const PAGE = readFileSync('docs/providers.md', 'utf8');
const CONFIGS = new Map(
  PAGE.split(/^##+ /m).flatMap((section) =>
    Array.from(section.matchAll(/```yaml\n(.*?)```/gs), ([, yaml]) => [section.split('\n')[0], yaml]),
  ),
);
const NOT_ALLOWED = { status: 403, reason: 'CALLER_NOT_ALLOWED' };
const ca = testCa();
const [serverCertificate, client] = [ca.server(), ca.client('gateway')];
const key = signingKey('RS256');

/** Runs a section's config with its hosts moved to loopback and its files to a folder of the test's. */
async function run(section) {
  const issuer = await scriptedIssuer(section.startsWith('Kubernetes') ? { tls: serverCertificate } : {});
  const agent = await mirrorAgent({});
  const yaml = CONFIGS.get(section)
    .replace(/(issuer|jwksUri): https:\/\/[^/\n]+/g, `$1: ${issuer.url}`)
    .replace('http://127.0.0.1:9999', agent.url)
    .replace(/\$\{CLIENT_SECRET}/, 'secret')
    .replaceAll('/var/run/secrets/kubernetes.io/serviceaccount/', '');
  const config = parse(yaml);
  const iss = Object.values(config.issuers)[0].issuer;
  const metadata = { ...issuer.routes['/.well-known/openid-configuration'](), issuer: iss };
  issuer.keys = [key];
  issuer.routes[`${new URL(iss).pathname.replace(/\/$/, '')}/.well-known/openid-configuration`] = () => metadata;
  issuer.routes['/openid/v1/jwks'] = (_form, { headers }) =>
    headers.authorization === 'Bearer own-token' ? { keys: [key.jwk] } : [401, {}];
  const gw = await gateway(({ folder }) => {
    copyFileSync(ca.caFile, join(folder, 'ca.crt'));
    copyFileSync(client.keyFile, join(folder, 'gateway.key'));
    copyFileSync(client.certFile, join(folder, 'gateway.crt'));
    writeFileSync(join(folder, 'token'), 'own-token');
    const keys = [{ ...key.jwk, alg: undefined, use: 'jwt-svid' }];
    writeFileSync(join(folder, 'bundle.json'), JSON.stringify({ keys, spiffe_sequence: 1 }));
    return config;
  });
  const token = (claims) => issuer.token({ iss, aud: undefined, sub: undefined, ...claims }, { typ: 'JWT' });
  const send = (jwt, options) => ask(gw.agentUrl('invoices'), bearer(jwt), options);
  return { issuer, token, send, show: async (claims, options) => send(await token(claims), options) };
}

const APP = '22222222-2222-2222-2222-222222222222';
const ENTRA = { aud: APP, azp: 'portal', tid: '11111111-1111-1111-1111-111111111111', ver: '2.0' };
const ENTRA_USER = {
  ...ENTRA,
  sub: 'pairwise',
  oid: 'user-oid',
  preferred_username: 'a@example.com',
  scp: 'Agent.Invoke',
};

const CHECKS = {
  async 'Entra users'({ show }) {
    const user = { ...ENTRA_USER, groups: ['33333333-3333-3333-3333-333333333333'] };
    expect(await show(user)).toMatchObject(as('entra:user-oid'));
    expect(await show({ ...user, groups: ['other'] })).toMatchObject(NOT_ALLOWED);
    expect(await show({ ...user, scp: undefined, nonce: 'of an ID token' })).toMatchObject(UNSCOPED);
    const overage = { _claim_names: { groups: 'src1' }, _claim_sources: { src1: { endpoint: 'graph' } } };
    expect(await show({ ...ENTRA_USER, ...overage })).toMatchObject(INVALID);
  },
  async 'Entra applications'({ show }) {
    const app = { ...ENTRA, sub: 'app-oid', oid: 'app-oid', idtyp: 'app', roles: ['Agent.Invoke'] };
    const cancel = { method: 'CancelTask', params: { id: 'unknown' } };
    expect(await show(app)).toMatchObject(as('entra:app-oid'));
    expect(await show(ENTRA_USER)).toMatchObject(as('entra:user-oid'));
    expect(await show({ ...app, roles: undefined })).toMatchObject(UNSCOPED);
    expect(await show(app, cancel)).toMatchObject(UNSCOPED);
    expect(await show({ ...app, roles: ['Agent.Admin'] }, cancel)).toMatchObject({ reason: 'TASK_NOT_FOUND' });
  },
  async 'Entra on-behalf-of'({ issuer, token, send }) {
    const forms = [];
    issuer.routes['/token'] = (form) => {
      forms.push(form);
      return { token_type: 'Bearer', access_token: 'for-invoices', expires_in: 3599, ext_expires_in: 3599 };
    };
    const assertion = await token(ENTRA_USER);
    for (const _ of [1, 2]) expect((await send(assertion)).saw.headers.authorization).toBe('Bearer for-invoices');
    expect(forms).toEqual([
      {
        grant_type: 'urn:ietf:params:oauth:grant-type:jwt-bearer',
        requested_token_use: 'on_behalf_of',
        assertion,
        scope: 'api://invoices/.default',
        client_id: APP,
        client_assertion_type: 'urn:ietf:params:oauth:client-assertion-type:jwt-bearer',
        client_assertion: expect.any(String),
      },
    ]);
    const { publicKey, raw } = new X509Certificate(client.cert);
    const expected = { issuer: APP, subject: APP, audience: `${issuer.url}/token`, requiredClaims: ['jti', 'exp'] };
    const { protectedHeader } = await jwtVerify(forms[0].client_assertion, publicKey, expected);
    const thumbprint = createHash('sha256').update(raw).digest('base64url');
    expect(protectedHeader).toEqual({ alg: 'PS256', typ: 'JWT', 'x5t#S256': thumbprint });
  },
  async 'Amazon Cognito'({ show }) {
    const user = { sub: 'uuid', username: 'alice', 'cognito:groups': ['finance'] };
    const access = { ...user, token_use: 'access', client_id: '1example23456789', scope: 'openid agents/invoke' };
    expect(await show(access)).toMatchObject(as('cognito:uuid'));
    expect(await show({ ...access, client_id: 'another' })).toMatchObject(INVALID);
    expect(await show({ ...access, 'cognito:groups': undefined })).toMatchObject(NOT_ALLOWED);
    expect(await show({ ...user, token_use: 'id', aud: '1example23456789' })).toMatchObject(INVALID);
  },
  async Keycloak({ show }) {
    const roles = { realm_access: { roles: ['finance'] }, resource_access: { agents: { roles: ['invoke'] } } };
    const access = {
      typ: 'Bearer',
      sub: 'uuid',
      azp: 'portal',
      aud: ['agents', 'account'],
      scope: 'profile',
      ...roles,
    };
    expect(await show(access)).toMatchObject(as('keycloak:uuid'));
    expect(await show({ ...access, typ: 'ID' })).toMatchObject(INVALID);
    expect(await show({ ...access, aud: 'account' })).toMatchObject(INVALID);
    expect(await show({ ...access, resource_access: { account: { roles: ['invoke'] } } })).toMatchObject(UNSCOPED);
    expect(await show({ ...access, realm_access: { roles: ['other'] } })).toMatchObject(NOT_ALLOWED);
  },
  async 'Keycloak lightweight tokens'({ issuer, token, send, show }) {
    const light = { typ: 'Bearer', azp: 'portal', sid: 'session', scope: 'profile' };
    const known = await token(light);
    issuer.opaque.set(known, { ...light, sub: 'uuid', aud: 'agents', realm_access: { roles: ['finance'] } });
    expect(await send(known)).toMatchObject(as('keycloak:uuid'));
    expect(await show(light)).toMatchObject(INVALID);
  },
  async Auth0({ show }) {
    const access = {
      sub: 'auth0|123',
      aud: ['https://agents.example.com', 'https://example.eu.auth0.com/userinfo'],
      scope: 'openid profile',
      permissions: ['invoke:agents'],
      'https://example.com/groups': ['finance'],
      'https://example.com/team': 'payments',
    };
    const reply = await show(access);
    expect([reply.status, decodeURIComponent(reply.caller)]).toEqual([200, 'auth0:auth0|123']);
    expect(await show({ ...access, permissions: [] })).toMatchObject(UNSCOPED);
    expect(await show({ ...access, 'https://example.com/team': 'other' })).toMatchObject(NOT_ALLOWED);
  },
  async Okta({ show }) {
    const user = { ver: 1, aud: 'api://default', cid: '0oa1', uid: '00u1', sub: 'a@example.com' };
    const access = { ...user, scp: ['openid', 'agents.invoke'], groups: ['Everyone', 'Finance Team'] };
    expect(await show(access)).toMatchObject(as('okta:a@example.com'));
    expect(await show({ ...access, groups: ['Finance'] })).toMatchObject(NOT_ALLOWED);
    expect(await show({ ...access, scp: ['openid'] })).toMatchObject(UNSCOPED);
  },
  async Google({ show }) {
    const aud = '1234567890-example.apps.googleusercontent.com';
    const user = { aud, azp: aud, sub: '1101', email: 'a@example.com', email_verified: true, hd: 'example.com' };
    const service = { aud: 'https://agents.example.com', sub: '104200000000000000001' };
    expect(await show(user)).toMatchObject(as('google:1101'));
    expect(await show(service)).toMatchObject(as('google:104200000000000000001'));
    expect(await show({ ...service, sub: '104200000000000000002' })).toMatchObject(NOT_ALLOWED);
  },
  async 'Kubernetes service accounts'({ show }) {
    const account = (namespace, name) => ({
      aud: ['a2a-gateway'],
      sub: `system:serviceaccount:${namespace}:${name}`,
      'kubernetes.io': { namespace, serviceaccount: { name, uid: 'uid' }, pod: { name: 'pod', uid: 'uid' } },
    });
    expect(await show(account('finance', 'api'))).toMatchObject(as('cluster:system:serviceaccount:finance:api'));
    expect(await show(account('reports', 'nightly'))).toMatchObject({ status: 200 });
    expect(await show(account('reports', 'default'))).toMatchObject(NOT_ALLOWED);
    expect(await show({ ...account('finance', 'api'), aud: ['the-api-server'] })).toMatchObject(INVALID);
  },
  async SPIFFE({ show }) {
    const svid = (sub) => ({ iss: undefined, aud: ['a2a-gateway'], sub });
    expect(await show(svid('spiffe://example.org/billing'))).toMatchObject(as('spire:spiffe://example.org/billing'));
    expect(await show(svid('spiffe://example.org/other'))).toMatchObject(NOT_ALLOWED);
    expect(await show(svid('spiffe://example.org.other/billing'))).toMatchObject(INVALID);
  },
};

test('every config in docs/providers.md is checked', () => {
  expect(Object.keys(CHECKS)).toEqual([...CONFIGS.keys()]);
  expect(PAGE.match(/```yaml/g)).toHaveLength(CONFIGS.size);
});

test.each(Object.keys(CHECKS))("the config under %s admits that provider's tokens", async (section) => {
  await CHECKS[section](await run(section));
});
