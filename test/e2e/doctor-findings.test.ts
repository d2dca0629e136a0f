import { generateKeyPairSync } from 'node:crypto';
import { join } from 'node:path';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { diagnose } from '../../src/cli/doctor/diagnose.js';
import { reportText } from '../../src/cli/doctor/text.js';
import { settingsFrom } from '../../src/config/load.js';
import { fileOf, KEY, keyPair, legacyCard, modernCard, NEEDS_KEY } from '../cards/support.js';
import { scriptedAgent, sdkAgent, sdkClient } from '../support/agents.js';
import { tempFolder } from '../support/cleanup.js';
import { rawGrpcServer } from '../support/grpc.js';
import { freePort, sendJson, server } from '../support/http.js';
import { GATEWAY_CLIENT, openIdProvider, scriptedIssuer } from '../support/oidc.js';
import { collector } from '../support/otlp.js';
import { hasRedis, startRedis } from '../support/redis.js';
import { agentWith, CONSUMERS } from './cards/support.js';

const NEEDS_TOKEN = { securitySchemes: { oauth: { type: 'oauth2', flows: {} } } };
const DECLARED = { upstreamAuth: 'declared' };
const PUBLIC = { security: { requirements: [] } };

const at = async (card, extra) => ({ url: (await agentWith(card)).url, ...extra });
const nowhere = async () => `http://127.0.0.1:${await freePort()}`;

async function check(config) {
  const agents = config.agents ?? { a: await at(legacyCard()) };
  return diagnose(settingsFrom({ store: { path: tempFolder() }, ...config, agents }));
}

const checkOne = async (agent, config) => (await check({ ...config, agents: { a: agent } })).agents[0];

/** Each pattern is for one finding, written as `level: message => remedy`. */
function expectFindings({ findings }, ...patterns) {
  const lines = findings.map(({ level, message, remedy }) => `${level}: ${message} => ${remedy}`);
  expect(lines).toEqual(patterns.map((pattern) => expect.stringMatching(pattern)));
}

afterEach(() => vi.unstubAllEnvs());

describe('reaching an agent', () => {
  test.each(['1.0', '0.3'])(
    'an official %s agent has no finding, until its endpoints are misstated',
    async (version) => {
      const { url, turns } = await sdkAgent({ version });
      expectFindings(await checkOne({ url }));
      expectFindings(
        await checkOne({ url, endpoints: { jsonrpc: '/wrong', rest: '/wrong' } }),
        /^error: .*wrong does not answer.*404.*=> .*`endpoints.jsonrpc`/,
        /^warning: .*=> .*`endpoints.rest`/,
      );
      expect(turns).toEqual([]);
    },
  );

  test('a replica that hangs or has no card is down: a warning beside a sound one, and an error alone', async () => {
    const [sound, hanging] = [await sdkAgent(), await scriptedAgent(() => {})];
    const cardless = await server((_request, response) => sendJson(response, {}, 404));
    const some = await checkOne({ url: [sound.url, hanging.url, cardless.url], timeouts: { connect: '1500ms' } });
    expect([some.up, ...some.replicas.map(({ up }) => up)]).toEqual([true, true, false, false]);
    expect(new Set(some.findings.map(({ level }) => level))).toEqual(new Set(['warning']));

    const timeouts = { connect: '500ms' };
    const report = await check({ agents: { a: { url: hanging.url, timeouts }, b: { url: cardless.url } } });
    expect(report).toMatchObject({ ok: false, agents: [{ up: false }, { up: false }] });
    expect(report.agents[0].findings[0]).toMatchObject({
      level: 'error',
      message: expect.stringContaining('did not answer GetTask'),
    });
    expect(reportText(report)).toContain(`${hanging.url} is down, though it listens`);
  });

  test('one replica that is down is a warning; an agent that is down is an error even with a card file', async () => {
    const some = await checkOne({ url: [await nowhere(), (await at(legacyCard())).url] });
    expect(some.replicas.map(({ reachable }) => reachable)).toEqual([false, true]);
    expectFindings(some, /^warning: .*cannot be reached/);
    const none = await checkOne({ url: await nowhere(), card: { file: fileOf(legacyCard()) } });
    expectFindings(none, /^error: .*cannot be reached.*=> Start the agent/);
  });

  test.each([
    [
      'https on a plain port',
      async () => ({ url: (await at(legacyCard())).url.replace('http', 'https') }),
      /^error: .*it does not speak TLS.*=> Write `url` with http:/,
    ],
    [
      'a grant that fails',
      async () => {
        const upstreamAuth = { clientCredentials: { ...GATEWAY_CLIENT, tokenUrl: await nowhere() } };
        return at(404, { card: { file: fileOf(legacyCard()) }, upstreamAuth });
      },
      /^error: The client credentials grant .*upstreamAuth failed.*=> Check/,
    ],
    ['no card', () => at(404), /^error: No Agent Card was found.*=> .*`card.url`/],
    [
      'a failing health path',
      () => at(legacyCard(), { health: { path: '/.well-known/x' } }),
      /^error: .*`health.path`/,
    ],
    [
      'an endpoint on a dead port',
      async () => at(legacyCard(), { endpoints: { jsonrpc: await nowhere() } }),
      /^error: .*ECONNREFUSED.*=> .*`endpoints.jsonrpc`/,
    ],
  ])('%s', async (_name, agent, finding) => {
    expectFindings(await checkOne(await agent()), finding);
  });

  test.each([
    [{}, {}, [/^error: .*401 without a credential.*`upstreamAuth` is unset.*=> .*`upstreamAuth: forward`/]],
    [{}, DECLARED, [/^error: .*401 without a credential.*card asks for none.*=> .*`upstreamAuth`/]],
    [NEEDS_KEY, {}, [/^error: .*`upstreamAuth` is unset.*=> .*`upstreamAuth: declared`/]],
    [NEEDS_KEY, DECLARED, []],
    [NEEDS_KEY, { upstreamAuth: 'none' }, [/^error: .*`upstreamAuth` is none/]],
    [NEEDS_KEY, { upstreamAuth: { headers: { 'x-api-key': 'stale' } } }, [/^error: .*gateway's own credential/]],
  ])('an agent that answers 401, with the card %j and %j', async (card, settings, findings) => {
    const { url } = await scriptedAgent(({ response }) => sendJson(response, {}, 401), card);
    expectFindings(await checkOne({ url, ...settings }, { consumers: CONSUMERS }), ...findings);
  });

  test.each([
    [200, '<!doctype html><title>Sign in</title>'],
    [401, ''],
  ])('an agent that answers every call with %i %j is not up', async (status, body) => {
    const { url } = await scriptedAgent(({ response }) => response.writeHead(status).end(body));
    const agent = await checkOne({ url });
    expect([agent.up, agent.findings[0].level]).toEqual([false, 'error']);
  });

  const rpcError = (code) => ({ jsonrpc: '2.0', id: 1, error: { code, message: 'No.' } });

  test.each([
    [500, { detail: 'boom' }, /^error: .*GetTask with HTTP 500.*=> See the agent's own log/],
    [200, rpcError(-32603), /^error: .*GetTask with error -32603/],
    [200, { hello: 'world' }, /^warning: .*does not answer as an A2A agent does/],
    [
      403,
      { detail: 'Not authenticated' },
      /^error: .*both GetTask and SendMessage with error 403.*=> .*`upstreamAuth`/,
    ],
    [429, { detail: 'Slow down' }, /^error: .*both GetTask and SendMessage with error 429/],
    [200, rpcError(-32601), /^error: .*both GetTask and SendMessage with error -32601.*=> .*`protocolVersion`/],
    [200, rpcError(-32009), /^error: .*both GetTask and SendMessage with error -32009/],
  ])('an endpoint that answers %i %j', async (status, body, finding) => {
    const card = (url) =>
      modernCard({ supportedInterfaces: [{ url, protocolBinding: 'JSONRPC', protocolVersion: '1.0' }] });
    const { url } = await scriptedAgent(({ response }) => sendJson(response, body, status), card);
    expectFindings(await checkOne({ url }), finding);
  });

  test.each([
    [403, { detail: 'Not authenticated' }, /^warning: .*403 without a credential.*=> .*`upstreamAuth`/],
    [200, rpcError(-32601), /^warning: .*in A2A 1\.0.*-32601.*=> .*`protocolVersion`/],
    [200, rpcError(-32009), /^warning: .*in A2A 1\.0.*-32009/],
  ])('an endpoint that answers %i %j to GetTask alone', async (status, body, finding) => {
    const card = (url) =>
      modernCard({ supportedInterfaces: [{ url, protocolBinding: 'JSONRPC', protocolVersion: '1.0' }] });
    const agent = await scriptedAgent(
      ({ json, response }) =>
        json.method === 'GetTask' ? sendJson(response, body, status) : sendJson(response, rpcError(-32602)),
      card,
    );
    expectFindings(await checkOne({ url: agent.url }), finding);
    expect(JSON.parse(agent.calls()[1].body).params).toEqual({});
  });

  test.each(['1.0', '0.3'])('a 403 to everything is an error over every binding of %s', async (protocolVersion) => {
    const grpc = await rawGrpcServer(({ end }) => end({ 'grpc-status': 7 }));
    const card = (url) =>
      modernCard({
        supportedInterfaces: Object.entries({ JSONRPC: url, 'HTTP+JSON': url, GRPC: grpc.address }).map(
          ([protocolBinding, url]) => ({ url, protocolBinding, protocolVersion }),
        ),
      });
    const { url } = await scriptedAgent(({ response }) => sendJson(response, {}, 403), card);
    const config = { grpc: { listen: `127.0.0.1:${await freePort()}` } };
    expectFindings(
      await checkOne({ url }, config),
      ...Array(3).fill(/^error: .*both GetTask and SendMessage with error 403/),
    );
    expectFindings(await checkOne({ url, auth: 'delegate' }, config));
  });

  test('a 404 that only repeats the path is not taken for an unknown task', async () => {
    const other = await server(({ url }, response) => sendJson(response, { message: `No route ${url}` }, 404));
    const agent = await at(legacyCard(), { endpoints: { rest: other.url } });
    expectFindings(await checkOne(agent), /^warning: The HTTP\+JSON endpoint .*does not answer.*404/);
  });
});

test('it lists what was rewritten and dropped', async () => {
  const card = legacyCard({
    additionalInterfaces: [{ url: 'inside.example:50051', transport: 'GRPC' }],
    signatures: [{ protected: 'e30', signature: 'c2ln' }],
  });
  const agent = await at(card, {
    security: { schemes: { key: KEY } },
    push: { mode: 'off' },
    endpoints: { rest: '/api' },
  });
  const config = { publicUrl: 'https://gw.example', cardSigning: { key: fileOf(keyPair().pem) }, consumers: CONSUMERS };
  expect((await checkOne(agent, config)).card).toMatchObject({
    rewritten: [
      'http://inside.example/rpc → https://gw.example/agents/a/',
      'Added https://gw.example/agents/a/rest (HTTP+JSON)',
      'The requirements, to those in `security`',
      'Push notifications, to off',
      'Signed with `cardSigning.key`',
    ],
    dropped: [expect.stringContaining('50051 (GRPC)'), expect.stringContaining('signature')],
  });
});

test('it reports no rewritten schemes for a card that has none', async () => {
  const { card } = await checkOne(await at(modernCard({ securitySchemes: {} }), PUBLIC));
  expect(card.rewritten).toEqual([expect.stringContaining('/rpc →')]);
});

describe('whether the config can satisfy the auth', () => {
  test('it calls the credential a default, and not the list of allowed callers', async () => {
    const { auth } = await checkOne(await at(legacyCard(), { allow: ['alice'] }), { consumers: CONSUMERS });
    expect(auth).toMatch(/^Needs [^.]*\. That is the default[^.]*\. Allowed: alice\.$/);
  });

  const scoped = { ...NEEDS_KEY, security: [{ key: ['admin'] }] };
  const keyOrToken = { securitySchemes: { key: KEY, ...NEEDS_TOKEN.securitySchemes } };
  const consumers = { ...CONSUMERS, keyless: {} };

  test.each([
    ['a token and no issuer', NEEDS_TOKEN, {}, /^error: Every call is refused.*"oauth"\. => Add .*`issuers`/],
    ['a dangling requirement', { security: [{ x: [] }] }, {}, /^error: .*not defined\. => .*`security`/],
    ['`allow` on a public agent', {}, { ...PUBLIC, allow: ['billing'] }, /^error: .*allow is set.*=> Remove it/],
    ['one of two ways unverified', keyOrToken, {}, /^warning: Nothing verifies.*=> .*`issuers`/],
    ['a scope that nobody holds', scoped, {}, /^error: No caller has .*scope admin\. => .*`consumers`/],
    ['only a keyless caller allowed', NEEDS_KEY, { allow: ['keyless'] }, /^error: No caller in `allow`/],
    ['nobody allowed', NEEDS_KEY, { allow: [] }, /^warning: `allow` is empty/],
  ])('%s', async (_name, card, settings, finding) => {
    expectFindings(await checkOne(await at(legacyCard(card), settings), { consumers }), finding);
  });
});

describe('a forwarded credential', () => {
  const inQuery = { securitySchemes: { key: { type: 'apiKey', in: 'query', name: 'k' } } };

  test('that is a key opens the agents that allow its consumer, wherever they take it', async () => {
    const { agents } = await check({
      consumers: { ...CONSUMERS, other: { apiKeys: ['other-key-0123456789'] } },
      defaults: DECLARED,
      agents: {
        header: await at(legacyCard(NEEDS_KEY), { allow: ['billing'] }),
        query: await at(legacyCard(inQuery), { allow: ['billing'] }),
        shielded: await at(legacyCard(NEEDS_KEY), { allow: ['billing'], upstreamAuth: 'none' }),
        apart: await at(legacyCard(NEEDS_KEY), { allow: ['other'] }),
        open: await at(legacyCard(), PUBLIC),
      },
    });
    expectFindings(agents[0], /^warning: .*API keys, which also open query and shielded\..*=> .*`upstreamAuth`/);
    expectFindings(agents[1], /also open header and shielded\./);
    for (const agent of agents.slice(2)) expectFindings(agent);
  });

  test('that is a token opens the agents that share its issuer and audience', async () => {
    const { settings } = await scriptedIssuer();
    const trusting = (name) => at(legacyCard(NEEDS_TOKEN), { issuers: [name] });
    const { agents } = await check({
      issuers: { corp: settings, alias: settings, own: { ...settings, audience: 'own' } },
      defaults: DECLARED,
      agents: { a: await trusting('corp'), b: await trusting('alias'), c: await trusting('own') },
    });
    expectFindings(agents[0], /tokens, which also open b\..*=> .*audience/);
    expectFindings(agents[2]);
  });
});

describe('client SDKs', () => {
  const entry = { url: '/rpc', protocolBinding: 'JSONRPC', protocolVersion: '1.0' };
  const both = (extra) => legacyCard({ supportedInterfaces: [entry], ...extra });
  const UNTRANSLATED = { translate: false };
  const told = ({ clients }) => clients.slice(1).map(({ sdks, message }) => `${sdks}: ${message}`);

  test.each([
    [both(), []],
    [both(NEEDS_KEY), []],
    [both({ ...NEEDS_KEY, securityRequirements: [{ schemes: { key: { list: [] } } }] }), [/^Go: /]],
    [both({ ...NEEDS_KEY, securityRequirements: [{ key: [] }] }), [/^Python 1.x: .*security/]],
    [both({ skills: [{ id: 'a', name: 'a', description: 'a' }] }), [/^Python 0.3: .*skills\[\].tags/]],
    [both({ supportedInterfaces: [{ url: '/rpc' }] }), [/no `protocolVersion`/]],
    [legacyCard({ protocolVersion: '0.2.9' }), [/^JS 1.x/, /^Python 1.x: .*before 0.3/]],
    [legacyCard({ protocolVersion: undefined, authentication: {} }), [/^JS 1.x/, /0.1 agent/]],
    [legacyCard({ preferredTransport: 'HTTP+JSON' }), [/^JS 1.x/, /no JSON-RPC/]],
  ])('on card %#', async (card, patterns) => {
    expect(told(await checkOne(await at(card, UNTRANSLATED)))).toEqual(patterns.map((it) => expect.stringMatching(it)));
  });

  test('with translation, are told only of the webhooks that need the relay', async () => {
    const card = legacyCard({ protocolVersion: '0.2.9', preferredTransport: 'HTTP+JSON' });
    const report = await checkOne(await at(card));
    expect(report.card.translated).toContain('1.0 JSONRPC → 0.3 HTTP+JSON');
    expect(told(report)).toEqual([expect.stringMatching(/^any 1.x SDK: Its webhooks are refused.*fall back to 0.3/)]);
    expect(report.clients[1].remedy).toMatch(/`push.mode: relay`.*`translate: false`/);
    expect(told(await checkOne(await at(card, { push: { mode: 'off' } })))).toEqual([]);
  });

  test('of an agent that speaks both versions, are told on which binding webhooks need the relay', async () => {
    expect(told(await checkOne(await at(both())))).toEqual([
      expect.stringMatching(/^any SDK before 1.0: Its webhooks over HTTP\+JSON are refused/),
    ]);
  });

  test('a `security` setting on a 1.0 agent is published in a form that a2a-go cannot read', async () => {
    const security = { schemes: { key: KEY }, requirements: [{ key: [] }] };
    expect(told(await checkOne(await at(both(), { security, ...UNTRANSLATED })))).toEqual([
      expect.stringMatching(/^Go: .*"list"/),
    ]);
  });

  test.each([
    ['0.3', modernCard(), /^any SDK before 1.0/],
    ['1.0', legacyCard(), /^JS 1.x/],
  ])('the official %s client does fail where it is said to', async (version, card, note) => {
    const agent = await at(card, UNTRANSLATED);
    expect(told(await checkOne(agent))).toEqual([expect.stringMatching(note)]);
    await expect(sdkClient(`${agent.url}/`, { version })).rejects.toThrow('No compatible transport');
  });

  test('on the URL', async () => {
    const agents = { a: await at(both()), b: await at(both(), { host: 'b.example' }) };
    const report = await check({ publicUrl: 'https://gw.example', defaults: UNTRANSLATED, agents });
    expect(report.agents.map(({ clients }) => clients.map(({ sdks }) => sdks))).toEqual([
      ['JS and .NET', 'Java 0.3', 'Google ADK'],
      ['JS and .NET', 'Google ADK'],
    ]);
    const text = reportText(report, { width: 80, colour: false });
    expect(text.match(/Clients on .*/g).slice(0, 2)).toEqual([
      'Clients on JS and .NET, at every agent',
      'Clients on Java 0.3, at a',
    ]);
    expect(text.split('\n').filter((line) => line.length > 80)).toEqual([]);
  });
});

test('issuers are asked for their keys, and introspection is tried', async () => {
  const { issuer, audience } = (await openIdProvider()).settings;
  const wrong = { ...GATEWAY_CLIENT, clientSecret: 'not-the-client-secret' };
  const report = await check({
    issuers: {
      good: { issuer, audience, introspection: GATEWAY_CLIENT },
      wrong: { issuer, audience: 'other', introspection: wrong },
      down: { issuer: await nowhere(), audience },
    },
  });
  expectFindings(report.issuers[0]);
  expectFindings(report.issuers[1], /^error: .*401.*=> .*issuers.wrong.introspection/);
  expectFindings(report.issuers[2], /^error: .*ECONNREFUSED.*=> Check .*`issuer`/);
  expect(report).toMatchObject({ ok: false, errors: 2 });
});

test('a signing key that is too weak is an error', async () => {
  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 1024 });
  const cardSigning = { key: fileOf(privateKey.export({ type: 'pkcs8', format: 'pem' })) };
  const { signing } = await check({ publicUrl: 'https://gw.example', cardSigning });
  expectFindings(signing, /^error: cardSigning.key .*2048 bits\. => Make a key with `openssl /);
});

describe('the store', () => {
  test('cannot be made under a file', async () => {
    const { store } = await check({ store: { path: join(fileOf(''), 'store') } });
    expectFindings(store, /^error: .*is not a folder\)\. => .*set store\.path/);
  });

  test.skipIf(!hasRedis)('on Redis is read and never written', async () => {
    const redis = await startRedis();
    const onRedis = () => check({ store: redis.store, consumers: CONSUMERS, agents });
    const agents = { a: await at(legacyCard(NEEDS_KEY)) };
    expectFindings((await onRedis()).store);
    expect(await redis.keys()).toEqual({});

    await redis.command('config', 'set', 'maxmemory', '1gb', 'maxmemory-policy', 'allkeys-lru');
    expectFindings((await onRedis()).store, /^warning: .*allkeys-lru.*=> .*noeviction/);
    await redis.command('replicaof', '127.0.0.1', await freePort());
    expectFindings((await onRedis()).store, /^error: .*replica/);
    await redis.command('acl', 'setuser', 'default', '-@scripting');
    expectFindings((await onRedis()).store, /^error: .*NOPERM.*=> .*run scripts/);
  });

  test('that is down hides nothing about the agents', async () => {
    const report = await check({ store: { redis: `redis://127.0.0.1:${await freePort()}` } });
    expectFindings(report.store, /^error: .*ECONNREFUSED.*=> Check that Redis is running at store.redis/);
    expect(report.agents[0]).toMatchObject({ auth: 'Public: no credential is needed.', findings: [] });
  });
});

describe('the collector', () => {
  const tryAt = async (endpoint) => (await check({ tracing: { endpoint } })).collector;

  test('is sent an empty batch', async () => {
    const { url, requests, spans } = await collector();
    expect(await tryAt(url)).toMatchObject({ state: 'tested', findings: [] });
    expect({ paths: requests.map((request) => request.url), spans }).toEqual({ paths: ['/v1/traces'], spans: [] });
    vi.stubEnv('OTEL_EXPORTER_OTLP_ENDPOINT', url);
    expect(await tryAt(undefined)).toMatchObject({ state: 'tested', endpoint: `${url}/`, findings: [] });
  });

  test('is not tried through another exporter, and an unknown one is warned of', async () => {
    vi.stubEnv('OTEL_TRACES_EXPORTER', 'console,jeager');
    const report = await tryAt(undefined);
    expect(report.state).toBe('untested');
    expectFindings(report, /^warning: Unknown OTEL_TRACES_EXPORTER.*=> Use otlp/);
  });

  test('may refuse, or be down', async () => {
    const { url } = await server((_request, response) => sendJson(response, {}, 401));
    expectFindings(await tryAt(url), /^error: .*HTTP 401.*=> .*OTEL_EXPORTER_OTLP_HEADERS/);
    vi.stubEnv('OTEL_EXPORTER_OTLP_TIMEOUT', '500');
    expectFindings(await tryAt(await nowhere()), /^error: The collector does not take spans.*=> .*`tracing.endpoint`/);
  });
});

test('no secret of the config is shown', async () => {
  const secret = 'hush-hush-0123456789';
  const agent = await agentWith(legacyCard(), { path: `/.well-known/agent-card.json?code=${secret}` });
  const report = await check({
    store: { redis: `redis://user:${secret}@127.0.0.1:${await freePort()}` },
    tracing: { endpoint: `${(await collector()).url}?key=${secret}` },
    agents: {
      up: { url: `${agent.url}?code=${secret}`, upstreamAuth: { headers: { 'x-key': secret } } },
      down: { url: `${await nowhere()}?code=${secret}` },
    },
  });
  expect(report.agents[0].card.name).toBe('Maps');
  expect(JSON.stringify(report)).not.toContain(secret);
});
