import { hash } from 'node:crypto';
import { request as httpRequest } from 'node:http';
import { json } from 'node:stream/consumers';
import { describe, expect, test } from 'vitest';
import { scriptedIssuer } from '../../support/oidc.js';
import {
  as,
  basic,
  bearer,
  CONSUMERS,
  guarded,
  INVALID,
  KEYS,
  keyOf,
  MISCONFIGURED,
  MISSING,
  PUBLIC,
  requiring,
  SCHEMES,
  skipTime,
  times,
  UNSCOPED,
} from './setup.js';

const issuer = await scriptedIssuer();
const issuers = { corp: issuer.settings };
const token = await issuer.token({ scope: 'read' });

describe('every scheme, in every spelling', async () => {
  const apiKey = (where, name) => `ApiKey realm="REALM", in="${where}", name="${name}"`;
  const WAYS = {
    header: [KEYS.alice, (key) => [{ 'x-key': key }], 'alice', apiKey('header', 'X-Key')],
    query: [KEYS.alice, (key) => [{}, { query: `a=1&k=${key}` }], 'alice', apiKey('query', 'k')],
    cookie: [KEYS.alice, (key) => [{ cookie: `a=1; k=${key}` }], 'alice', apiKey('cookie', 'k')],
    bare: [KEYS.alice, (key) => [{ authorization: key }], 'alice', apiKey('header', 'Authorization')],
    worded: [KEYS.alice, (key) => [{ authorization: `ApiKey ${key}` }], 'alice', apiKey('header', 'Authorization')],
    basic: [KEYS.alice, (key) => [basic('alice', key)], 'alice', 'Basic realm="REALM", charset="UTF-8"'],
    bearerKey: [KEYS.alice, (key) => [bearer(key)], 'alice', 'Bearer realm="REALM"'],
    token: [token, (value) => [{ authorization: `bearer ${value}` }], 'corp:alice', 'Bearer realm="REALM"'],
  };
  const header = { type: 'apiKey', in: 'header', name: 'X-Key' };
  const scheme = (s) => ({ securitySchemes: { s }, security: [{ s: [] }] });
  const listed = (requirement) => ({ securitySchemes: { s: header }, securityRequirements: [requirement] });
  const SPELLINGS = [
    ['header', scheme(header)],
    ['header', scheme({ type: 'apiKey', location: 'header', name: 'X-Key' })],
    ['header', scheme({ apiKeySecurityScheme: { location: 'header', name: 'X-Key' } })],
    ['header', scheme({ location: 'header', name: 'X-Key' })],
    ['header', listed({ s: [] })],
    ['header', listed({ schemes: { s: [] } })],
    ['header', listed({ schemes: { s: { list: [] } } })],
    ['header', listed({ schemes: { s: {} } })],
    ['header', { security_schemes: { s: header }, security_requirements: [{ s: [] }] }],
    ['header', { securitySchemes: { s: header } }],
    ['header', { securitySchemes: { s: header }, security: [] }],
    ['header', { authentication: { schemes: ['ApiKey'], credentials: '{"in":"header","name":"X-Key"}' } }],
    ['query', scheme({ type: 'apiKey', in: 'query', name: 'k' })],
    ['cookie', scheme({ type: 'apiKey', in: 'cookie', name: 'k' })],
    ['bare', scheme({ ...header, name: 'Authorization' })],
    ['worded', scheme({ ...header, name: 'Authorization' })],
    ['basic', scheme({ type: 'http', scheme: 'Basic' })],
    ['basic', { authentication: { schemes: ['Basic'] } }],
    ['bearerKey', scheme({ type: 'http', scheme: 'bearer' })],
    ['token', scheme({ type: 'http', scheme: 'bearer', bearerFormat: 'JWT' })],
    ['token', scheme({ type: 'httpAuth', scheme: 'Bearer' })],
    ['token', scheme({ httpAuthSecurityScheme: { scheme: 'Bearer' } })],
    ['token', scheme({ scheme: 'bearer' })],
    ['token', scheme({ type: 'oauth2', flows: {} })],
    ['token', scheme({ oauth2SecurityScheme: { flows: {} } })],
    ['token', scheme({ type: 'openIdConnect', openIdConnectUrl: issuer.url })],
    ['token', scheme({ openIdConnectSecurityScheme: { openIdConnectUrl: issuer.url } })],
    ['token', { authentication: { schemes: ['Bearer'] } }],
    ['token', { authentication: { schemes: ['OAuth2'] } }],
  ].map(([way, declares], index) => [JSON.stringify(declares), way, declares, `a${index}`]);
  const gw = await guarded(Object.fromEntries(SPELLINGS.map(([, , declares, name]) => [name, { declares }])), {
    issuers,
  });

  test.each(SPELLINGS)('%s by %s', async (_title, way, _declares, name) => {
    const [secret, send, caller, challenge] = WAYS[way];
    expect(await gw.ask(name)).toMatchObject({ ...MISSING, challenges: [challenge.replace('REALM', name)] });
    expect(await gw.ask(name, ...send('wrong'))).toMatchObject(INVALID);
    expect(gw.mirrors[name].calls()).toEqual([]);
    expect(await gw.ask(name, ...send(secret))).toMatchObject(as(caller));
  });
});

describe('requirements', async () => {
  const odd = 'a+b/c=d:é-0123456789';
  const gw = await guarded(
    {
      either: { declares: requiring('key', 'oauth', 'basic', 'query', 'cookie') },
      both: { declares: requiring({ key: [], oauth: [] }) },
      scoped: { declares: requiring({ oauth: ['read', 'write'] }, { key: ['write'] }) },
      optional: { declares: requiring('key', 'oauth', {}) },
      unlisted: { declares: { securitySchemes: { key: SCHEMES.key, basic: SCHEMES.basic } } },
      open: PUBLIC,
      opened: { security: { schemes: { key: SCHEMES.key }, requirements: [] } },
      stated: { declares: requiring('basic'), security: { schemes: { key: SCHEMES.key } } },
      allowing: { declares: requiring('key', 'oauth', {}), allow: ['alice', 'corp:svc'] },
      nobody: { declares: requiring('key'), allow: [] },
      operations: { declares: requiring('key', 'oauth', {}), operationScopes: { SendMessage: ['write'] } },
      quoted: { declares: requiring({ oauth: ['a"b\r\nX-Injected: é'] }) },
    },
    {
      issuers,
      consumers: { ...CONSUMERS, hashed: { apiKeys: [`sha256:${hash('sha256', 'plain')}`] }, odd: { apiKeys: [odd] } },
    },
  );

  test('any one alternative admits, and a 401 names them all', async () => {
    expect(await gw.ask('either', keyOf('bob'))).toMatchObject(as('bob'));
    expect(await gw.ask('either', bearer(token))).toMatchObject(as('corp:alice'));
    const { challenges, message } = await gw.ask('either');
    expect(challenges.map((one) => one.split(' ')[0])).toEqual(['ApiKey', 'Bearer', 'Basic', 'ApiKey', 'ApiKey']);
    expect(message).toContain('an API key in the X-API-Key header, or an OAuth access token');
  });

  test('a set needs all of its schemes, and the token names the caller', async () => {
    expect(await gw.ask('both', keyOf('bob'))).toMatchObject(MISSING);
    expect(await gw.ask('both', bearer(token))).toMatchObject(MISSING);
    expect(await gw.ask('both', { ...keyOf('bob'), ...bearer(token) })).toMatchObject(as('corp:alice'));
  });

  test.each([{ scope: 'write other read' }, { scp: ['read', 'write'] }, { scp: 'read write' }])(
    'scopes come from %j',
    async (claims) => {
      expect(await gw.ask('scoped', bearer(await issuer.token(claims)))).toMatchObject(as('corp:alice'));
    },
  );

  test('a missing scope is 403, with a challenge for a token', async () => {
    const challenges = ['Bearer realm="scoped", error="insufficient_scope", scope="read write"'];
    expect(await gw.ask('scoped', bearer(token))).toMatchObject({ ...UNSCOPED, challenges });
    expect(await gw.ask('scoped', bearer(await issuer.token({ scope: 'read writer' })))).toMatchObject(UNSCOPED);
    expect(await gw.ask('scoped', keyOf('bob'))).toMatchObject({ ...UNSCOPED, challenges: [] });
    expect(await gw.ask('scoped', keyOf('alice'))).toMatchObject(as('alice'));
  });

  test("a card's text stays text in a challenge", async () => {
    const { challenges, headers } = await gw.ask('quoted', bearer(token));
    expect(challenges).toEqual(['Bearer realm="quoted", error="insufficient_scope", scope="a\\"b??X-Injected: ?"']);
    expect(headers['x-injected']).toBeUndefined();
  });

  test('an empty alternative admits anonymous callers, but no bad credential', async () => {
    expect(await gw.ask('optional')).toMatchObject(as(undefined));
    expect(await gw.ask('optional', keyOf('bob'))).toMatchObject(as('bob'));
    for (const headers of [
      { 'x-api-key': 'wrong' },
      { 'x-api-key': '' },
      { authorization: 'Bearer' },
      basic('a', 'b'),
    ]) {
      expect(await gw.ask('optional', headers)).toMatchObject(INVALID);
    }
    const refused = await gw.ask('optional', bearer('wrong'));
    expect(refused.challenges).toContain('Bearer realm="optional", error="invalid_token"');
  });

  test('a good credential does not excuse a bad one', async () => {
    expect(await gw.ask('either', { ...keyOf('bob'), ...bearer('wrong') })).toMatchObject(INVALID);
    expect(await gw.ask('either', { 'x-api-key': 'wrong', ...bearer(token) })).toMatchObject(INVALID);
  });

  test.each([
    ['a header twice', { 'x-api-key': [KEYS.alice, KEYS.bob] }],
    ['Authorization twice', { authorization: [`Bearer ${token}`, 'Bearer other'] }],
    ['a cookie twice', { cookie: `session=${KEYS.alice}; session=other` }],
    ['a parameter twice', {}, { query: `api_key=${KEYS.alice}&api%5Fkey=other` }],
    ['keys of two consumers', keyOf('alice'), { query: `api_key=${KEYS.bob}` }],
    ["another consumer's name", basic('bob', KEYS.alice)],
    ["a key's hash", { 'x-api-key': `sha256:${hash('sha256', 'plain')}` }],
    ['a key where OAuth is asked for', bearer(KEYS.alice)],
  ])('refuses %s', async (_title, headers, options = {}) => {
    expect(await gw.ask('either', headers, options)).toMatchObject(INVALID);
  });

  test('keys may be hashed in the config, and encoded on the wire', async () => {
    expect(await gw.ask('either', { 'x-api-key': 'plain' })).toMatchObject(as('hashed'));
    expect(await gw.ask('either', basic('odd', odd))).toMatchObject(as('odd'));
    expect(await gw.ask('either', {}, { query: `api_key=${encodeURIComponent(odd)}` })).toMatchObject(as('odd'));
    expect(await gw.ask('either', { cookie: `session="${KEYS.bob}"` })).toMatchObject(as('bob'));
  });

  test('schemes with no requirement list mean any one of them', async () => {
    expect(await gw.ask('unlisted')).toMatchObject(MISSING);
    expect(await gw.ask('unlisted', keyOf('bob'))).toMatchObject(as('bob'));
    expect(await gw.ask('unlisted', basic('bob', KEYS.bob))).toMatchObject(as('bob'));
  });

  test("`security` replaces the card's requirements", async () => {
    expect(await gw.ask('stated', basic('bob', KEYS.bob))).toMatchObject(MISSING);
    expect(await gw.ask('stated', keyOf('bob'))).toMatchObject(as('bob'));
  });

  test.each(['optional', 'opened'])('the extended card of "%s" needs a credential on every route', async (name) => {
    const statuses = async (headers) => {
      const paths = ['rest/extendedAgentCard', 'rest/v1/card', 'agent/authenticatedExtendedCard'];
      const replies = await Promise.all([
        ...['GetExtendedAgentCard', 'agent/getAuthenticatedExtendedCard'].map((method) =>
          gw.ask(name, headers, { method, params: {} }),
        ),
        ...paths.map((path) => fetch(gw.agentUrl(name) + path, { headers })),
      ]);
      return replies.map(({ status }) => status);
    };
    expect(await gw.ask(name)).toMatchObject(as(undefined));
    expect(await statuses({})).toEqual(Array(5).fill(401));
    expect(await statuses(keyOf('bob'))).toEqual(Array(5).fill(200));
  });

  test('a public agent checks nothing, and nobody can name the caller', async () => {
    const forged = { 'x-a2a-gateway-caller': 'root', x_a2a_gateway_caller: 'root' };
    const reply = await gw.ask('open', { ...bearer('wrong'), ...forged });
    expect(reply).toMatchObject(as(undefined));
    expect(reply.text).not.toContain('root');
    expect(await gw.ask('either', { ...keyOf('bob'), ...forged })).toMatchObject(as('bob'));
  });

  test('`allow` admits the listed callers alone, and never an anonymous one', async () => {
    const forbidden = { status: 403, reason: 'CALLER_NOT_ALLOWED' };
    expect(await gw.ask('allowing', keyOf('alice'))).toMatchObject(as('alice'));
    expect(await gw.ask('allowing', bearer(await issuer.token({ sub: 'svc' })))).toMatchObject(as('corp:svc'));
    expect(await gw.ask('allowing', keyOf('bob'))).toMatchObject(forbidden);
    // Its subject is spelled like the allowed consumer.
    expect(await gw.ask('allowing', bearer(token))).toMatchObject(forbidden);
    expect(await gw.ask('allowing')).toMatchObject(MISSING);
    expect(await gw.ask('nobody', keyOf('alice'))).toMatchObject(forbidden);
  });

  test("an operation's scopes apply to it alone, in every version", async () => {
    for (const method of ['SendMessage', 'message/send', 'tasks/send']) {
      const options = { method, params: { id: 'picked', message: {} } };
      expect((await gw.ask('operations', keyOf('bob'), options)).status).toBe(403);
      expect((await gw.ask('operations', {}, options)).status).toBe(401);
    }
    const overRest = await fetch(`${gw.agentUrl('operations')}rest/message:send`, {
      method: 'POST',
      headers: bearer(token),
    });
    expect(overRest.headers.get('www-authenticate')).toContain('error="insufficient_scope", scope="write"');
    expect(gw.mirrors.operations.calls()).toEqual([]);
    expect(await gw.ask('operations', keyOf('alice'))).toMatchObject(as('alice'));
    expect(await gw.ask('operations', keyOf('bob'), { method: 'ListTasks', params: {} })).toMatchObject(as(undefined));
  });

  test('a stranger is refused before its body has arrived', async () => {
    const headers = { 'content-type': 'application/json', 'content-length': 8 * 2 ** 20 };
    const sending = httpRequest(gw.agentUrl('either'), { method: 'POST', headers });
    sending.write(`{"jsonrpc":"2.0","id":"early","method":"SendMessage","params":{"x":"${'x'.repeat(70_000)}`);
    const reply = await new Promise((resolve) => sending.on('response', resolve));
    expect([reply.statusCode, (await json(reply)).id]).toEqual([401, 'early']);
    sending.destroy();
  });
});

describe('failing closed', async () => {
  const only = (s) => ({ securitySchemes: { s }, security: [{ s: [] }] });
  const BROKEN = {
    dangling: [{ declares: { security: [{ ghost: [] }] } }, /"ghost".*`security`.*`auth: delegate`/],
    unreadable: [{ declares: { security: 'yes' } }, /cannot be read.*`security`/],
    scopes: [{ declares: { ...requiring('key'), security: [{ key: 'read' }] } }, /scopes cannot be read/],
    nothing: [{ declares: only(null) }, /type cannot be told.*agents\.nothing\.security/],
    digest: [{ declares: only({ type: 'http', scheme: 'digest' }) }, /"digest".*auth: delegate/],
    reserved: [{ declares: only({ ...SCHEMES.key, name: 'Content-Type' }) }, /protocol itself uses Content-Type/],
    keyless: [{ declares: requiring('key') }, /`consumers`/],
    passwordless: [{ declares: requiring('basic') }, /`consumers`/],
    issuerless: [{ declares: requiring('oauth') }, /`issuers`/],
    bearer: [{ declares: requiring('bearer') }, /`issuers`.*`consumers`/],
    plain: [{ declares: requiring('mtls') }, /tls\.clientCa/],
    public: [{ ...PUBLIC, allow: ['root'] }, /allow is set, but the agent is public/],
    delegated: [{ declares: requiring('key'), auth: 'delegate', allow: ['root'] }, /auth: delegate.*Remove one/],
    scoped: [
      { ...PUBLIC, operationScopes: { CancelTask: ['write'] } },
      /operationScopes is set, but the agent is public/,
    ],
  };
  const agents = Object.entries(BROKEN).map(([name, [settings]]) => [name, settings]);
  const gw = await guarded(Object.fromEntries(agents), { consumers: { root: {} } });
  const remedies = (logs, name) =>
    logs.filter(({ agent, remedy }) => agent === name && remedy).map(({ remedy }) => remedy);

  test.each(Object.keys(BROKEN))('"%s" refuses every call and logs its remedy once', async (name) => {
    expect(await gw.ask(name)).toMatchObject(MISCONFIGURED);
    expect(await gw.ask(name, { ...keyOf('root'), ...bearer(token) })).toMatchObject(MISCONFIGURED);
    expect(gw.mirrors[name].calls()).toEqual([]);
    expect(remedies(gw.logs, name)).toEqual([expect.stringMatching(BROKEN[name][1])]);
  });

  test('each remedy works', async () => {
    const mended = { dangling: { security: { schemes: { key: SCHEMES.key } } }, unreadable: { auth: 'delegate' } };
    await gw.change({ consumers: CONSUMERS, issuers }, mended);
    expect(await gw.ask('keyless', keyOf('bob'))).toMatchObject(as('bob'));
    expect(await gw.ask('issuerless', bearer(token))).toMatchObject(as('corp:alice'));
    expect(await gw.ask('dangling', keyOf('bob'))).toMatchObject(as('bob'));
    expect(await gw.ask('unreadable')).toMatchObject(as(undefined));
  });

  test('an alternative that cannot be verified admits nobody, and is logged once however often the card is read', async () => {
    const skills = [{ id: 'payroll', security: [{ key: ['write'] }] }];
    const partly = await guarded({
      a: { declares: { ...requiring('key', 'oauth'), skills }, card: { refresh: '100ms' } },
    });
    expect(await partly.ask('a', keyOf('bob'))).toMatchObject(as('bob'));
    expect(await partly.ask('a', bearer(token))).toMatchObject(MISCONFIGURED);
    await expect.poll(() => partly.mirrors.a.requests.length).toBeGreaterThan(8);
    expect((await partly.ask('a')).challenges).toEqual([expect.stringMatching(/^ApiKey/)]);
    expect(remedies(partly.logs, 'a').filter((remedy) => remedy.includes('`issuers`'))).toHaveLength(1);
    expect(partly.logs.filter((line) => JSON.stringify(line).includes('single skills (payroll)'))).toHaveLength(1);
  });
});

test('repeated failures are throttled by address, and lock out nobody who is valid', async () => {
  const gw = await guarded(
    { a: { declares: requiring('key', 'oauth') } },
    { issuers, trustedProxies: ['127.0.0.1/32'] },
  );
  const from = (address, headers) => gw.ask('a', { 'x-forwarded-for': address, ...headers });
  const wrong = { 'x-api-key': 'wrong' };
  const replies = await times(62, () => from('192.0.2.1', wrong));
  expect(replies.filter(({ status }) => status === 401)).toHaveLength(60);

  const throttled = await from('192.0.2.1', wrong);
  expect(throttled).toMatchObject({ status: 429, reason: 'TOO_MANY_FAILURES' });
  expect(Number(throttled.headers['retry-after'])).toBeGreaterThan(0);
  expect(await from('192.0.2.1', keyOf('bob'))).toMatchObject(as('bob'));
  expect(await from('192.0.2.1', bearer(token))).toMatchObject(as('corp:alice'));
  expect(await from('192.0.2.1', {})).toMatchObject(MISSING);
  expect(await from('192.0.2.2', wrong)).toMatchObject(INVALID);
  skipTime(61);
  expect(await from('192.0.2.1', wrong)).toMatchObject(INVALID);
});
