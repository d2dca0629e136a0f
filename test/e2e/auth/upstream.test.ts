import { describe, expect, test } from 'vitest';
import { API_KEY_SECURITY, scriptedAgent, sdkAgent } from '../../support/agents.js';
import { gateway } from '../../support/gateway.js';
import { sendJson } from '../../support/http.js';
import { AUDIENCE, GATEWAY_CLIENT, openIdProvider, scriptedIssuer } from '../../support/oidc.js';
import { collector } from '../../support/otlp.js';
import {
  as,
  ask,
  basic,
  bearer,
  CONSUMERS,
  guarded,
  KEYS,
  keyOf,
  OUTAGE,
  PUBLIC,
  requiring,
  SCHEMES,
  skipTime,
  times,
} from './setup.js';

const REFUSED = { status: 502, reason: 'UPSTREAM_AUTH_FAILED' };

describe("the caller's credentials", async () => {
  const issuer = await scriptedIssuer();
  const token = await issuer.token();
  const stated = { schemes: { key: SCHEMES.key } };
  const everywhere = requiring('key', 'query', 'cookie', 'bearer');
  const gw = await guarded(
    {
      ...Object.fromEntries(['key', 'query', 'cookie', 'bearer'].map((name) => [name, { declares: requiring(name) }])),
      open: PUBLIC,
      stated: { security: stated, passthrough: ['/files/*'] },
      behind: { declares: requiring('bearer'), security: stated },
      password: { declares: requiring('basic'), security: stated },
      none: { declares: everywhere, upstreamAuth: 'none' },
      forward: { security: stated, upstreamAuth: 'forward' },
      delegate: { declares: requiring('key'), auth: 'delegate' },
      fixed: { declares: everywhere, upstreamAuth: { headers: { 'X-API-Key': 'own-key', 'X-Team': 'own-team' } } },
    },
    { issuers: { corp: issuer.settings }, defaults: { upstreamAuth: 'declared' } },
  );
  const headers = { ...keyOf('alice'), ...bearer(token), cookie: `theme=dark; session=${KEYS.alice}` };
  const query = `a=%7e&api_key=${KEYS.alice}&b`;
  const ALL = ['key', 'query', 'cookie', 'bearer'];

  test.each([
    ...ALL.map((name) => [name, [name]]),
    ['open', []],
    ['stated', []],
    ['behind', ['bearer']],
    ['password', []],
    ['none', []],
    ['fixed', []],
    ['forward', ALL],
    ['delegate', ALL],
  ])('the agent "%s" is shown %j, and all that is no credential', async (name, expected) => {
    const { saw, text } = await gw.ask(name, headers, { query });
    const places = [saw.headers['x-api-key'], saw.url, saw.headers.cookie, saw.headers.authorization];
    const holds = (place) => place?.includes(KEYS.alice) || place?.includes(token);
    expect(ALL.filter((_name, index) => holds(places[index]))).toEqual(expected);
    expect(text.split(KEYS.alice).length + text.split(token).length - 2).toBe(expected.length);
    expect(saw.url).toMatch(/\?a=%7e&(.*&)?b$/);
    expect(saw.headers.cookie).toMatch(/^theme=dark/);
  });

  test('they are withheld in other spellings, over HTTP+JSON and on passthrough paths', async () => {
    const spelled = { ...headers, x_api_key: KEYS.alice, 'x-api_key': KEYS.alice, cookie: `Session=${KEYS.alice}` };
    for (const path of ['rest/message:send', 'files/a']) {
      const url = `${gw.agentUrl('stated')}${path}?API_KEY=${KEYS.alice}&api%5fkey=${KEYS.alice}`;
      const reply = await fetch(url, {
        method: 'POST',
        headers: { ...spelled, 'content-type': 'application/json' },
        body: '{}',
      });
      const { metadata } = (await reply.json()).message;
      expect(metadata.url).toBe(`/${path}`);
      expect(JSON.stringify(metadata)).not.toMatch(new RegExp(`${KEYS.alice}|authorization|cookie`));
    }
  });

  test('fixed headers go with calls and card fetches', async () => {
    await gw.ask('fixed', headers);
    expect(gw.mirrors.fixed.requests[0].url).toContain('.well-known');
    for (const sent of gw.mirrors.fixed.requests) {
      expect(sent.headers).toMatchObject({ 'x-api-key': 'own-key', 'x-team': 'own-team' });
    }
  });
});

/** An issuer that grants `granted-1`, `granted-2` and so on, before one agent with this kind of `upstreamAuth`. */
async function granting(kind, grant = {}) {
  const issuer = await scriptedIssuer();
  const forms = [];
  issuer.routes['/token'] = (form) => ({
    access_token: `granted-${forms.push(form)}`,
    token_type: 'Bearer',
    expires_in: 600,
  });
  const upstreamAuth = { [kind]: { tokenUrl: `${issuer.url}/token`, ...GATEWAY_CLIENT, ...grant } };
  const gw = await guarded(
    { a: { declares: requiring('key', 'oauth'), upstreamAuth } },
    { issuers: { corp: issuer.settings } },
  );
  const shown = async (headers = keyOf('bob')) => (await gw.ask('a', headers)).saw.headers.authorization;
  return { issuer, forms, gw, shown };
}

describe('client credentials', () => {
  test("a real provider's token serves the card fetch and every call", async () => {
    const provider = await openIdProvider();
    const clientCredentials = { issuer: 'corp', ...GATEWAY_CLIENT, scopes: ['write'], resource: `urn:jwt:${AUDIENCE}` };
    const issuers = { corp: provider.settings };
    // A second gateway stands for an agent that verifies tokens.
    const inner = await guarded(
      { a: { declares: requiring({ oauth: ['write'] }), card: { requireCredential: true } } },
      { issuers },
    );
    const agents = { a: { url: inner.agentUrl('a'), security: API_KEY_SECURITY, upstreamAuth: { clientCredentials } } };
    const outer = await gateway({ issuers, consumers: CONSUMERS, agents });
    for (const reply of await times(5, () => ask(outer.agentUrl('a'), keyOf('bob'))))
      expect(reply).toMatchObject(as('corp:gateway'));
    expect(provider.hits('/token')).toBe(1);
  });

  test('the token is renewed ahead of time, and by one request however many calls wait', async () => {
    const { forms, shown } = await granting('clientCredentials', {
      clientAuth: 'post',
      audience: 'x',
      scopes: ['a', 'b'],
    });
    expect(forms).toMatchObject([
      { grant_type: 'client_credentials', client_id: 'gateway', audience: 'x', scope: 'a b' },
    ]);
    skipTime(540);
    expect(await shown()).toBe('Bearer granted-1');
    await expect.poll(shown).toBe('Bearer granted-2');
    skipTime(600);
    expect(new Set(await times(20, () => shown()))).toEqual(new Set(['Bearer granted-3']));
    expect(forms).toHaveLength(3);
  });

  test('an outage is 503 once the token has run out, a refusal is 502, and each is logged once', async () => {
    const { issuer, gw, shown } = await granting('clientCredentials');
    issuer.routes['/token'] = () => [500, {}];
    skipTime(540);
    expect(await shown()).toBe('Bearer granted-1');
    skipTime(60);
    expect(await gw.ask('a', keyOf('bob'))).toMatchObject(OUTAGE);
    issuer.routes['/token'] = () => [400, { error: 'invalid_client' }];
    for (let round = 0; round < 3; round++) {
      skipTime(2);
      expect(await gw.ask('a', keyOf('bob'))).toMatchObject(REFUSED);
    }
    expect(gw.mirrors.a.calls()).toHaveLength(1);
    expect(gw.logs.filter(({ msg }) => msg === 'no token for the agent').map(({ detail }) => detail)).toEqual([
      expect.stringContaining('HTTP 500'),
      expect.stringMatching(/agents\.a\.upstreamAuth.*invalid_client/),
    ]);
  });
});

test("token exchange gives each caller's token its own, and lends the gateway's to nobody", async () => {
  const { issuer, forms, gw, shown } = await granting('tokenExchange', { audience: 'a' });
  const [alice, bob] = [await issuer.token(), await issuer.token({ sub: 'bob' })];
  expect(gw.mirrors.a.requests[0].headers.authorization).toBe('Bearer granted-1');
  expect(new Set(await times(10, () => shown(bearer(alice))))).toEqual(new Set(['Bearer granted-2']));
  expect(await shown(bearer(bob))).toBe('Bearer granted-3');
  expect(await shown(keyOf('bob'))).toBeUndefined();
  const grant_type = 'urn:ietf:params:oauth:grant-type:token-exchange';
  expect(forms.slice(1)).toMatchObject(
    [alice, bob].map((subject_token) => ({ grant_type, subject_token, audience: 'a' })),
  );

  issuer.routes['/token'] = () => [400, { error: 'invalid_grant' }];
  expect(await gw.ask('a', bearer(await issuer.token()))).toMatchObject(REFUSED);
  expect(await shown(bearer(alice))).toBe('Bearer granted-2');
});

test("an agent's 401 is the caller's only if the credential was, and it drops a granted token", async () => {
  const issuer = await scriptedIssuer();
  let granted = 0;
  issuer.routes['/token'] = () => ({ access_token: `granted-${++granted}`, token_type: 'Bearer' });
  const agent = await scriptedAgent(({ request, response }) =>
    sendJson(response, { bad: request.headers.authorization }, 401),
  );
  const clientCredentials = { tokenUrl: `${issuer.url}/token`, ...GATEWAY_CLIENT };
  const gw = await gateway({
    defaults: { passthrough: ['/files/*'] },
    agents: {
      granted: { url: agent.url, upstreamAuth: { clientCredentials } },
      fixed: { url: agent.url, upstreamAuth: { headers: { Authorization: 'own-secret' } } },
      delegate: { url: agent.url, auth: 'delegate' },
    },
  });
  for (const url of [gw.agentUrl('granted'), gw.agentUrl('granted'), gw.agentUrl('fixed')]) {
    expect(await ask(url)).toMatchObject(REFUSED);
  }
  expect(agent.calls().map(({ headers }) => headers.authorization)).toEqual([
    'Bearer granted-1',
    'Bearer granted-2',
    'own-secret',
  ]);
  const file = await fetch(`${gw.agentUrl('fixed')}files/a`);
  expect([file.status, await file.text()]).toEqual([502, expect.not.stringContaining('own-secret')]);
  expect(await ask(gw.agentUrl('delegate'), bearer('theirs'))).toMatchObject({
    status: 401,
    text: '{"bad":"Bearer theirs"}',
  });
});

test("a task list also tells when the agent refuses the gateway's credential", async () => {
  const agent = await scriptedAgent(({ json, response, result }) =>
    json.method === 'SendMessage'
      ? result({ task: { id: 't', contextId: 'c', status: { state: 'TASK_STATE_COMPLETED' } } })
      : sendJson(response, {}, 401),
  );
  const a = { url: agent.url, security: API_KEY_SECURITY, upstreamAuth: { headers: { 'X-Own': 'own' } } };
  const url = (await gateway({ consumers: CONSUMERS, agents: { a } })).agentUrl('a');
  await ask(url, keyOf('bob'));
  expect(await ask(url, keyOf('bob'), { method: 'ListTasks', params: {} })).toMatchObject(REFUSED);
});

test('no credential appears in a log, span, metric, admin answer or error', async () => {
  const [issuer, spans] = [await scriptedIssuer(), await collector()];
  const echo = (form, { headers }) => [
    400,
    { error: 'invalid_grant', error_description: JSON.stringify([form, headers]) },
  ];
  issuer.routes['/token'] = echo;
  issuer.routes['/introspect'] = (form, request) =>
    form.token.includes('echoed')
      ? echo(form, request)
      : { active: form.token.includes('good'), sub: 'svc', aud: AUDIENCE };
  const [agent, gone] = [await sdkAgent(), await scriptedAgent(() => {})];
  const { securitySchemes: schemes, security: requirements } = requiring('key', 'query', 'cookie', 'basic', 'bearer');
  const client = { clientId: 'gateway', clientSecret: 'SECRET-client' };
  const gw = await gateway({
    log: { level: 'debug' },
    tracing: { endpoint: spans.url },
    consumers: { alice: { apiKeys: ['SECRET-key-0123456789'] } },
    issuers: { corp: { ...issuer.settings, introspection: client } },
    defaults: { security: { schemes, requirements }, recordContent: true },
    agents: {
      forward: { url: agent.url, upstreamAuth: 'forward' },
      fixed: { url: agent.url, upstreamAuth: { headers: { 'X-Own': 'SECRET-own' } } },
      exchange: { url: agent.url, upstreamAuth: { tokenExchange: { issuer: 'corp', ...client } } },
      gone: { url: gone.url, upstreamAuth: 'forward' },
    },
  });
  await gone.stop();
  const jwts = [await issuer.token(), await issuer.token({ aud: 'other' })];
  const attempts = [
    ...['SECRET-key-0123456789', 'SECRET-wrong'].flatMap((key) => [
      [{ 'x-api-key': key }],
      [{}, { query: `api_key=${key}` }],
      [{ cookie: `session=${key}` }],
      [basic('alice', key)],
      [{ authorization: key }],
    ]),
    ...[...jwts, 'SECRET-good', 'SECRET-bad', 'SECRET-echoed'].map((token) => [bearer(token)]),
  ];
  const names = ['forward', 'fixed', 'exchange', 'gone', 'unknown'];
  const replies = await Promise.all(
    names.flatMap((name) => attempts.map((attempt) => ask(gw.agentUrl(name), ...attempt))),
  );
  expect(new Set(replies.map(({ status }) => status))).toEqual(new Set([200, 401, 404, 502, 503]));

  const admin = [await gw.metrics(), await gw.admin('/api/agents'), await gw.admin('/api/tasks')];
  await gw.stop();
  const encoded = [...attempts.flatMap(([{ authorization }]) => authorization?.match(/^Basic (.*)/)?.[1] ?? [])];
  const secrets = new RegExp(['SECRET', ...encoded, ...jwts.map((jwt) => jwt.split('.')[2])].join('|'));
  for (const output of [replies, gw.logs, spans.spans, admin]) {
    expect(JSON.stringify(output)).toContain('exchange');
    expect(JSON.stringify(output)).not.toMatch(secrets);
  }
});

test("a key's place is known from `security`, even while that agent has no card", async () => {
  const cardless = { card: { url: '/missing' }, security: { schemes: { key: SCHEMES.key } } };
  const gw = await guarded({ open: {}, cardless });
  expect(await gw.ask('cardless', keyOf('alice'))).toMatchObject({ reason: 'CARD_UNAVAILABLE' });
  expect((await gw.ask('open', keyOf('alice'))).saw.headers).not.toHaveProperty('x-api-key');
});
