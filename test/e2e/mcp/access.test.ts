import { request } from 'node:http';
import { ClientCredentialsProvider } from '@modelcontextprotocol/client';
import { ToolListChangedNotificationSchema } from '@modelcontextprotocol/sdk/types.js';
import { Agent, fetch as undiciFetch } from 'undici';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { Authenticator } from '../../../src/auth/authenticator.js';
import { API_KEY_SECURITY, sdkAgent } from '../../support/agents.js';
import { testCa } from '../../support/certificates.js';
import { cleanUp } from '../../support/cleanup.js';
import { as, consumersNamed, keyOf } from '../../support/fleet.js';
import { gateway } from '../../support/gateway.js';
import { mcpClient, postMcp } from '../../support/mcp.js';
import { AUDIENCE, scriptedIssuer } from '../../support/oidc.js';

const PATIENCE = { timeout: 20_000, interval: 20 };
const LONG_NAME = `team.${'a'.repeat(122)}`;
const bearer = (token) => ({ authorization: `Bearer ${token}` });
const oauth = (scope) => ({
  schemes: {
    oauth: { type: 'oauth2', flows: { clientCredentials: { tokenUrl: 'https://id.example/token', scopes: {} } } },
  },
  requirements: [{ oauth: [scope] }],
});

let site = null;
let issuer = null;
let echo = null;
let keyed = null;
let wordy = null;

function config({ mcp, agents, ...rest } = {}) {
  return ({ url }) => ({
    consumers: consumersNamed('alice', 'bob'),
    issuers: { corp: { ...issuer.settings, audience: [AUDIENCE, `${url}/mcp`] } },
    cors: { origins: ['https://app.example'] },
    mcp: { enabled: true, scopes: ['read'], maxBodySize: '1MiB', ...mcp },
    agents: {
      forward: { url: echo.url, upstreamAuth: 'forward' },
      declared: { url: keyed.url, upstreamAuth: 'declared' },
      delegated: { url: keyed.url, auth: 'delegate' },
      unlisted: { url: echo.url, listed: false },
      bobs: { url: echo.url, allow: ['bob'] },
      ruled: { url: echo.url, require: 'caller.name == "bob"' },
      scoped: { url: echo.url, security: oauth('write') },
      query: {
        url: echo.url,
        security: { ...API_KEY_SECURITY, schemes: { key: { type: 'apiKey', in: 'query', name: 'k' } } },
      },
      [LONG_NAME]: { url: wordy.url, security: { requirements: [] } },
      ...agents,
    },
    ...rest,
  });
}

async function configured(changes) {
  expect(await site.reload(config(changes))).toBe(true);
  cleanUp(() => site.reload(config()));
}

const mcpToken = (claims) => issuer.token({ aud: `${site.url}/mcp`, ...claims });
const toolsFor = async (headers) => (await mcpClient(site, { headers })).toolNames();

beforeAll(async () => {
  [issuer, echo, keyed, wordy] = await Promise.all([
    scriptedIssuer(),
    sdkAgent(),
    sdkAgent({ security: API_KEY_SECURITY }),
    sdkAgent({ description: `Reads\n\ninvoices.\u{e0041}\u202e ${'word '.repeat(20_000)}` }),
  ]);
  site = await gateway(config());
});

describe('the tools', () => {
  test("are the agents whose requirements, scopes and rules admit the caller's credential", async () => {
    expect(await toolsFor(as('alice').headers)).toEqual(['declared', 'forward', 'query', LONG_NAME]);
    expect(await toolsFor(bearer(keyOf('bob')))).toEqual(['bobs', 'declared', 'forward', 'query', 'ruled', LONG_NAME]);
    expect(await toolsFor(bearer(await mcpToken()))).toEqual(['forward', LONG_NAME]);
    expect(await toolsFor(bearer(await mcpToken({ scope: 'write' })))).toEqual(['forward', 'scoped', LONG_NAME]);
  });

  test("leave out an agent that does not trust the token's issuer", async () => {
    const issuers = {
      corp: { ...issuer.settings, audience: 'api://mcp' },
      other: { issuer: `${issuer.url}/b`, audience: 'b' },
    };
    await configured({
      issuers,
      mcp: { audience: 'api://mcp' },
      agents: { forward: { url: echo.url, issuers: ['other'] } },
    });
    expect(await toolsFor(bearer(await issuer.token({ aud: 'api://mcp', scope: 'write' })))).toEqual([
      'scoped',
      LONG_NAME,
    ]);
  });

  test('that are hidden answer as if they did not exist', async () => {
    const mcp = await mcpClient(site, as('alice'));
    const before = echo.turns.length;
    const answersFor = async (name) => [
      await mcp.call(name, { message: 'hi' }).catch(({ code, message }) => ({ code, message })),
      await mcp.call('call_agent', { agent: name, message: 'hi' }),
      (await mcp.call('search_agents', { query: name })).structuredContent,
    ];
    const unknown = await answersFor('missing');
    expect(unknown).toMatchObject([{ code: -32602 }, { isError: true }, { total: 0 }]);
    for (const name of ['unlisted', 'bobs', 'ruled', 'scoped', 'delegated'])
      expect(await answersFor(name)).toEqual(unknown);
    expect(echo.turns.length).toBe(before);
  });

  test('leave out an agent that MCP cannot reach, and the operator is told once', async () => {
    const { url } = await sdkAgent({ version: '0.3' });
    await configured({ agents: { old: { url, translate: false } } });
    await (await fetch(`${site.agentUrl('old')}.well-known/agent-card.json`)).text();
    for (const name of ['alice', 'bob']) expect(await toolsFor(as(name).headers)).not.toContain('old');
    const warnings = site.logs.filter((it) => JSON.stringify(it).includes('translate: false'));
    expect(warnings).toMatchObject([{ agent: 'old' }]);
  });

  test("hold one bounded line of a card's visible text", async () => {
    const { tools } = await (await mcpClient(site, as('alice'))).client.listTools();
    const { description } = tools.at(-1);
    expect(description).toMatch(/Reads invoices\. word .*… \| Skill echo: Repeats a message\./);
    expect(description.length).toBeLessThan(2000);
  });

  test('of a large fleet are a search and a call', async () => {
    await configured({ mcp: { maxTools: 3 } });
    const mcp = await mcpClient(site, { era: '2025', ...as('alice') });
    expect(await mcp.toolNames()).toEqual(['search_agents', 'call_agent']);
    const { agents, total } = (await mcp.call('search_agents', { query: 'echo my INVOICES' })).structuredContent;
    expect([agents[0].name, total]).toEqual([LONG_NAME, 4]);
    expect((await mcp.call('call_agent', { agent: LONG_NAME, message: 'hi' })).content[0].text).toBe('echo: hi');
  });

  test('change as agents come and go, and clients that listen are told', async () => {
    const [old, current] = [await mcpClient(site, { era: '2025', ...as('alice') }), await mcpClient(site, as('alice'))];
    const [toldOld, toldCurrent] = [vi.fn(), vi.fn()];
    old.client.setNotificationHandler(ToolListChangedNotificationSchema, toldOld);
    current.client.setNotificationHandler('notifications/tools/list_changed', toldCurrent);
    await current.client.listen({ toolsListChanged: true });
    let added = 0;
    // The old client opens its stream when it likes, so the fleet changes until it has heard.
    await vi.waitFor(
      async () => {
        await configured({ agents: { [`new-${++added}`]: { url: echo.url }, call_agent: { url: echo.url } } });
        expect([toldOld, toldCurrent].map(({ mock }) => mock.calls.length > 0)).toEqual([true, true]);
      },
      { ...PATIENCE, interval: 400 },
    );
    const names = ['declared', 'forward', `new-${added}`, 'query', LONG_NAME, 'search_agents', 'call_agent'];
    await vi.waitFor(async () => expect(await current.toolNames()).toEqual(names), PATIENCE);
  });
});

describe('authorization', () => {
  test('leads a client from a 401 through the metadata to a token for this resource', async () => {
    const response = await postMcp(site);
    const metadataUrl = `${site.url}/.well-known/oauth-protected-resource/mcp`;
    expect([response.status, response.headers.get('www-authenticate')]).toEqual([
      401,
      `Bearer resource_metadata="${metadataUrl}", scope="read"`,
    ]);
    const { url } = issuer;
    issuer.routes['/.well-known/oauth-authorization-server'] = () => ({
      ...issuer.routes['/.well-known/openid-configuration'](),
      authorization_endpoint: `${url}/authorize`,
      response_types_supported: ['code'],
    });
    issuer.routes['/token'] = async ({ resource }) => ({
      access_token: await issuer.token({ aud: resource }),
      token_type: 'Bearer',
    });
    const authProvider = new ClientCredentialsProvider({ clientId: 'a', clientSecret: 'b', expectedIssuer: url });
    expect(await (await mcpClient(site, { transport: { authProvider } })).toolNames()).toEqual(['forward', LONG_NAME]);
  });

  test("names the resource under publicUrl's path", async () => {
    await configured({ publicUrl: 'https://agents.example/a2a' });
    for (const path of [
      '/.well-known/oauth-protected-resource/a2a/mcp',
      '/a2a/.well-known/oauth-protected-resource/mcp',
    ]) {
      expect(await (await fetch(site.url + path)).json()).toMatchObject({
        resource: 'https://agents.example/a2a/mcp',
        authorization_servers: [issuer.url],
        scopes_supported: ['read'],
      });
    }
  });

  test("refuses a wrong key, an expired token, and a token for the agents' own audience", async () => {
    for (const credential of ['no-such-key', await mcpToken({ exp: 1 }), await issuer.token()]) {
      const response = await postMcp(site, undefined, bearer(credential));
      expect(response.status).toBe(401);
      expect(response.headers.get('www-authenticate')).toMatch(/^Bearer error="invalid_token", resource_metadata=/);
    }
    expect(JSON.stringify(site.logs)).toContain('set mcp.audience');
  });

  test('does not let the Host header choose the audience', async () => {
    const token = await issuer.token({ aud: [AUDIENCE, 'http://other.example/mcp'] });
    const options = { method: 'POST', headers: { host: 'other.example', ...bearer(token) } };
    const response = await new Promise((resolve) => request(`${site.url}/mcp`, options, resolve).end());
    expect(response.resume().statusCode).toBe(401);
  });

  test('shows a stranger the public agents, where nobody can sign in', async () => {
    await configured({ issuers: {} });
    expect(await toolsFor()).toEqual([LONG_NAME]);
    await configured({ issuers: {}, agents: { [LONG_NAME]: { url: wordy.url } } });
    expect((await postMcp(site)).status).toBe(401);
  });

  test("takes a stranger's handle only from that stranger's address", async () => {
    await configured({ issuers: {}, trustedProxies: ['127.0.0.1'] });
    const from = (address, own) => mcpClient(site, { headers: { 'x-forwarded-for': address, ...own } });
    const owner = await from('192.0.2.1');
    const { handle } = (await owner.call(LONG_NAME, { message: 'hi' })).structuredContent;
    for (const other of [await from('192.0.2.2'), await from('192.0.2.1', as('bob').headers)]) {
      expect((await other.call(LONG_NAME, { handle })).content[0].text).toMatch(/handle is unknown/);
    }
    expect((await owner.call(LONG_NAME, { handle })).structuredContent.state).toBe('completed');
  });

  test('judges a caller once for all its lists, until the config changes', async () => {
    await configured({});
    const judged = vi.spyOn(Authenticator.prototype, 'authenticate');
    cleanUp(() => judged.mockRestore());
    const mcp = await mcpClient(site, { era: '2025', ...as('bob') });
    expect(await mcp.toolNames()).toContain('bobs');
    judged.mockClear();
    expect(await mcp.toolNames()).toContain('bobs');
    expect(judged).not.toHaveBeenCalled();
    expect(await toolsFor(as('alice').headers)).not.toContain('bobs');
    await configured({ agents: { bobs: { url: echo.url, allow: ['alice'] } } });
    expect(await mcp.toolNames()).not.toContain('bobs');
  });

  test('checks the Origin', async () => {
    const statusFrom = async (origin) => (await postMcp(site, undefined, { ...as('alice').headers, origin })).status;
    const origins = ['https://app.example', 'https://evil.example', 'null', site.url];
    expect(await Promise.all(origins.map(statusFrom))).toEqual([200, 403, 403, 403]);
  });

  test('passes no credential on, whatever upstreamAuth says', async () => {
    const token = await mcpToken();
    const mcp = await mcpClient(site, {
      headers: { ...bearer(token), ...as('alice').headers, cookie: 'session=crumb' },
    });
    for (const name of ['forward', 'declared', 'query']) await mcp.call(name, { message: 'hi' });
    const seen = [...echo.calls().slice(-2), keyed.calls().at(-1)].map(({ url, headers }) => ({ url, headers }));
    expect(seen.map(({ headers }) => headers['x-a2a-gateway-caller'])).toEqual(['corp:alice', 'alice', 'alice']);
    for (const secret of [token, keyOf('alice'), 'crumb']) expect(JSON.stringify(seen)).not.toContain(secret);
  });

  test('takes a client certificate for an agent that asks for one', async () => {
    const ca = testCa();
    const { certFile: cert, keyFile: key } = ca.server();
    const security = { schemes: { tls: { type: 'mutualTLS' } }, requirements: [{ tls: [] }] };
    const secure = await gateway({
      tls: { cert, key, clientCa: ca.caFile },
      consumers: { ...consumersNamed('alice'), robot: { certificates: ['CN=robot'] } },
      mcp: { enabled: true },
      agents: { mutual: { url: echo.url, security }, plain: { url: echo.url } },
    });
    const toolsWith = async (name, headers) => {
      const dispatcher = new Agent({ connect: { ca: ca.ca, ...ca.client(name) } });
      cleanUp(() => dispatcher.destroy());
      const transport = { fetch: (url, init) => undiciFetch(url, { ...init, dispatcher }) };
      return (await mcpClient(secure, { era: '2025', headers, transport })).toolNames();
    };
    expect(await toolsWith('robot')).toEqual(['mutual']);
    expect(await toolsWith('nobody', as('alice').headers)).toEqual(['plain']);
  });

  test('ends a call whose caller is revoked', async () => {
    const onprogress = vi.fn();
    const result = (await mcpClient(site, as('alice'))).call('forward', { message: 'hold' }, { onprogress });
    await vi.waitUntil(() => onprogress.mock.calls.length > 0, PATIENCE);
    await configured({ consumers: consumersNamed('bob') });
    expect((await result).structuredContent.reason).toBe('CALLER_REVOKED');
  });
});

describe('the endpoint', () => {
  const listWith = (value) => `{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{"a":${value}}}`;

  test.each([
    ['too large', listWith(`"${'x'.repeat(2 ** 20)}"`), 413, /mcp.maxBodySize/],
    ['a huge tree', listWith(`[${'{},'.repeat(150_000)}0]`), 400, /keys and values/],
    ['too deep', listWith('['.repeat(5000) + ']'.repeat(5000)), 400, /nested/],
    ['a batch', `[${listWith(0)}]`, 400, /Batches/],
    ['not JSON', '{', 400, /not JSON/],
  ])('refuses a body that is %s', async (_what, body, status, why) => {
    const response = await postMcp(site, body, as('alice').headers);
    expect([response.status, (await response.json()).error.message]).toEqual([status, expect.stringMatching(why)]);
  });

  test('refuses a stranger without waiting for the body', async () => {
    const upload = request(`${site.url}/mcp`, { method: 'POST', headers: { 'content-length': 1_000_000 } });
    cleanUp(() => upload.on('error', () => {}).destroy());
    const response = await new Promise((resolve) => upload.on('response', resolve).write('{'));
    expect(response.statusCode).toBe(401);
  });

  test('is off by default, and says so', async () => {
    await configured({ mcp: { enabled: undefined } });
    const response = await postMcp(site, undefined, as('alice').headers);
    expect([response.status, await response.text()]).toEqual([404, expect.stringContaining('mcp.enabled')]);
  });
});
