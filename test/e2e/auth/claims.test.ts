import { describe, expect, test } from 'vitest';
import { sdkAgent } from '../../support/agents.js';
import { gateway } from '../../support/gateway.js';
import { AUDIENCE, GATEWAY_CLIENT, scriptedIssuer } from '../../support/oidc.js';
import { as, ask, bearer, guarded, INVALID, keyOf, requiring, SCHEMES, skipTime, UNSCOPED } from './setup.js';

const issuer = await scriptedIssuer();
const NOT_ALLOWED = { status: 403, reason: 'CALLER_NOT_ALLOWED' };

/** A gateway whose agent `a` asks for `scopes`. `show` sends a JWT with these claims, `answer` an opaque token. */
async function trusting(settings = {}, { scopes = [], ...agent } = {}) {
  const gw = await guarded(
    { a: { declares: requiring({ oauth: scopes }), ...agent } },
    { issuers: { corp: { ...issuer.settings, ...settings } } },
  );
  return {
    ...gw,
    show: async (claims, header) => gw.ask('a', bearer(await issuer.token(claims, header))),
    answer(claims) {
      const token = crypto.randomUUID();
      issuer.opaque.set(token, { aud: AUDIENCE, ...claims });
      return gw.ask('a', bearer(token));
    },
  };
}

describe('a missing subject claim', () => {
  test("two users of one client cannot read each other's tasks", async () => {
    const agent = await sdkAgent({ security: { schemes: { bearer: SCHEMES.bearer }, requirements: [{ bearer: [] }] } });
    const corp = { ...issuer.settings, subjectClaim: 'email' };
    const config = { agents: { a: { url: agent.url } } };
    const gw = await gateway({ ...config, issuers: { corp } });
    const call = async (sub, options) =>
      ask(gw.agentUrl('a'), bearer(await issuer.token({ sub, client_id: 'portal' })), options);
    expect(await call('alice')).toMatchObject(INVALID);

    await gw.reload({ ...config, issuers: { corp, bySub: issuer.settings } });
    const get = { method: 'GetTask', params: { id: (await call('alice')).result.task.id } };
    expect((await call('alice', get)).result.id).toBe(get.params.id);
    expect(await call('bob', get)).toMatchObject({ reason: 'TASK_NOT_FOUND' });
  });

  test("a client's own token keeps its name, and no user's token takes it", async () => {
    const gw = await trusting({ subjectClaim: 'email', introspection: GATEWAY_CLIENT });
    for (const own of [
      { sub: 'svc' },
      { sub: 'svc@clients' },
      { sub: undefined, gty: 'client-credentials' },
      { sub: undefined, grant_type: 'client_credentials' },
    ]) {
      expect(await gw.show({ ...own, client_id: 'svc' })).toMatchObject(as('corp:svc'));
    }
    expect(await gw.show({ sub: undefined, client_id: 'svc' })).toMatchObject(INVALID);
    for (const user of [{ sub: 'alice', email: null }, { email: '' }, { username: 'alice' }, { sid: 'session' }]) {
      expect(await gw.answer({ client_id: 'svc', ...user }), JSON.stringify(user)).toMatchObject(INVALID);
    }
  });

  test.each(['email', 'sub'])('under %s, a user whom any other claim names is not the client', async (subjectClaim) => {
    const gw = await trusting({ subjectClaim, introspection: GATEWAY_CLIENT });
    for (const claim of [
      'oid',
      'unique_name',
      'cognito:username',
      'userId',
      'https://corp.example/who',
      'grant_type',
    ]) {
      const claims = { sub: undefined, client_id: 'web', [claim]: 'u1' };
      expect([await gw.show(claims), await gw.answer(claims)], claim).toMatchObject([INVALID, INVALID]);
    }
  });

  test('the same holds for `sub`', async () => {
    const gw = await trusting({ introspection: GATEWAY_CLIENT });
    expect(await gw.answer({ client_id: 'svc' })).toMatchObject(as('corp:svc'));
    expect(await gw.answer({ client_id: 'svc', username: 'alice' })).toMatchObject(INVALID);
  });
});

describe('types', async () => {
  const gw = await trusting({ introspection: GATEWAY_CLIENT });

  test.each([{ token_use: 'id' }, { typ: 'ID' }, { typ: 'Refresh' }, { typ: ['ID'] }, { token_type: 'refresh_token' }])(
    '%j is refused',
    async (claims) => {
      const refused = { ...INVALID, message: expect.stringContaining('not a bearer access token') };
      expect(await gw.show(claims)).toMatchObject(refused);
      expect(await gw.answer({ sub: 'alice', ...claims })).toMatchObject(refused);
    },
  );

  test.each([
    ['JWT', 200],
    ['JOSE', 200],
    ['at+jwt', 200],
    ['application/at+JWT', 200],
    ['logout+jwt', 401],
    ['id_token+jwt', 401],
    ['dpop+jwt', 401],
  ])('a header with typ %s gets %i', async (typ, status) => {
    expect(await gw.show({}, { typ })).toMatchObject({ status });
  });
});

describe('scopes', () => {
  test.each(['Agent.Invoke', 'api://app/.default'])('a role meets %s once scopeClaims names roles', async (scope) => {
    const roles = ['Agent.Invoke'];
    expect(await (await trusting({}, { scopes: [scope] })).show({ roles })).toMatchObject(UNSCOPED);
    const gw = await trusting({ scopeClaims: ['scp', 'roles'] }, { scopes: [scope] });
    expect(await gw.show({ roles })).toMatchObject(as('corp:alice'));
    for (const none of [{}, { roles: [] }, { scp: '' }, { scp: ' ' }])
      expect(await gw.show(none)).toMatchObject(UNSCOPED);
  });

  test("OpenID's scopes are not demanded, and a role with a space is one role", async () => {
    const gw = await trusting({ scopeClaims: ['roles'] }, { scopes: ['openid', 'profile', 'email', 'admin'] });
    expect(await gw.show({ roles: ['admin'] })).toMatchObject(as('corp:alice'));
    expect(await gw.show({ roles: ['former admin'] })).toMatchObject(UNSCOPED);
  });
});

describe('groups', async () => {
  const gw = await trusting({ groupsClaim: 'groups', introspection: GATEWAY_CLIENT }, { allow: [{ group: 'ops' }] });
  const many = (count) => Array.from({ length: count }, (_, index) => (index ? index : 'ops'));

  test.each([
    ['one string', { groups: 'ops' }, as('corp:alice')],
    ['one string that holds the name', { groups: 'former ops,ops' }, NOT_ALLOWED],
    ['none', {}, NOT_ALLOWED],
    ['1,000', { groups: many(1000) }, as('corp:alice')],
    ['1,001', { groups: many(1001) }, INVALID],
    ['left out', { hasgroups: true }, INVALID],
    ['kept elsewhere', { _claim_names: { groups: 'src1' } }, INVALID],
    ['objects', { groups: ['ops', { name: 'contractors' }] }, INVALID],
  ])('%s', async (_title, claims, expected) => {
    expect(await gw.answer({ sub: 'alice', ...claims })).toMatchObject(expected);
  });

  test('an overage does not matter to an entry that reads no groups', async () => {
    expect(await (await trusting()).show({ hasgroups: true })).toMatchObject(as('corp:alice'));
  });

  test("a consumer's groups and team come from the config", async () => {
    const own = await guarded({ a: { declares: requiring('key') } });
    const consumer = (name, rest) => ({ apiKeys: Object.values(keyOf(name)), ...rest });
    const consumers = {
      alice: consumer('alice', { groups: ['ops'], team: 'payments' }),
      bob: consumer('bob', { groups: ['ops'] }),
    };
    await own.change({ consumers }, { a: { allow: [{ group: 'ops', team: 'payments' }] } });
    expect(await own.ask('a', keyOf('alice'))).toMatchObject(as('alice'));
    expect(await own.ask('a', keyOf('bob'))).toMatchObject(NOT_ALLOWED);
  });
});

describe('introspection', () => {
  test('an empty list of audiences is no audience', async () => {
    const lenient = await trusting({ introspection: { ...GATEWAY_CLIENT, requireAudience: false } });
    expect(await lenient.answer({ sub: 'alice', aud: [] })).toMatchObject(as('corp:alice'));
    expect(await lenient.answer({ sub: 'alice', aud: ['other'] })).toMatchObject(INVALID);
    expect(await lenient.show({ aud: [] })).toMatchObject(INVALID);
    expect(await (await trusting({ introspection: GATEWAY_CLIENT })).answer({ sub: 'a', aud: [] })).toMatchObject(
      INVALID,
    );
  });

  test("with `jwt`, a JWT can be revoked, and neither an ID token nor another issuer's is sent", async () => {
    const gw = await trusting({ introspection: { ...GATEWAY_CLIENT, jwt: true } });
    const [token, ...others] = await Promise.all([{}, { typ: 'ID' }, { iss: 'other' }].map((one) => issuer.token(one)));
    for (const one of [token, ...others]) issuer.opaque.set(one, { sub: 'alice', aud: AUDIENCE });
    const before = issuer.hits('/introspect');
    for (const _ of [1, 2]) expect(await gw.ask('a', bearer(token))).toMatchObject(as('corp:alice'));
    for (const other of others) expect(await gw.ask('a', bearer(other))).toMatchObject(INVALID);
    expect(issuer.hits('/introspect') - before).toBe(1);
    issuer.opaque.delete(token);
    skipTime(30);
    expect(await gw.ask('a', bearer(token))).toMatchObject(INVALID);
  });
});

test.each([
  [{}, [], { iss: 'https://other.example' }, ['"https://other.example"', 'issuers.corp.issuer']],
  [{}, [], { aud: 'account' }, ['"account"', 'issuers.corp.audience']],
  [{}, [], { aud: undefined, client_id: AUDIENCE }, ['issuers.corp.audienceClaim: client_id']],
  [{}, [], { aud: undefined }, ['issuers.corp.introspection.jwt']],
  [{ subjectClaim: 'email' }, [], {}, ['issuers.corp.subjectClaim', 'such as sub']],
  [{ algorithms: ['RS256'] }, [], {}, ['"ES256"', 'issuers.corp.algorithms']],
  [{ groupsClaim: 'groups' }, [], { hasgroups: true }, ['overage', 'issuers.corp.groupsClaim']],
  [{}, ['api://app/.default'], { roles: ['Invoke'] }, ['issuers.corp.scopeClaims: ["scope","scp","roles"]']],
  [{}, ['api://app/Invoke'], { scp: 'Invoke' }, ['issuers.corp.scopePrefix: "api://app/"']],
  [{}, ['app/run'], { realm_access: { roles: ['run'] } }, ['"realm_access.roles"]', 'scopePrefix: "app/"']],
])('under %j and scopes %j, the operator alone is told why %j is refused', async (settings, scopes, claims, words) => {
  const gw = await trusting(settings, { scopes });
  expect((await gw.show(claims)).text).not.toContain('issuers.');
  const logged = () => gw.logs.findLast(({ msg }) => msg === 'call')?.detail;
  const shown = async () => (await gw.admin('/api/calls')).calls[0]?.detail;
  for (const word of words) for (const read of [logged, shown]) await expect.poll(read).toContain(word);
});
