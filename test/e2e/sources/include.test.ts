import { mkdirSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { program } from '../../../src/cli/program.js';
import { plainCard, scriptedAgent, sdkAgent, sdkClient } from '../../support/agents.js';
import { resolving } from '../../support/dns.js';
import { gateway } from '../../support/gateway.js';
import { rawGrpcServer } from '../../support/grpc.js';
import { rpc, sendJson, server, sseEvents } from '../../support/http.js';
import { mcpClient } from '../../support/mcp.js';
import { as, INVALID, keyOf, MISSING, mirrorAgent, PUBLIC, requiring } from '../auth/setup.js';
import { folderWith, holding, keyFor, PATIENCE, save, withTeams } from './setup.js';

const HELLO = { message: { messageId: 'm', role: 'ROLE_USER', parts: [{ text: 'hello' }] } };
const NOT_ALLOWED = { status: 403, reason: 'CALLER_NOT_ALLOWED' };
const sharing = (url) => ({ sources: { allowShared: [url] } });
const consumers = (...names) => Object.fromEntries(names.map((name) => [name, { apiKeys: [keyFor(name)] }]));

test('files appear and vanish, and a ConfigMap swaps its links', async () => {
  const { url } = await mirrorAgent();
  const gw = await withTeams({ a: { agents: { one: { url } } } }, sharing(url));
  expect(await gw.ask('one', keyOf('alice'))).toMatchObject(as('alice'));

  const teams = join(gw.folder, 'teams');
  const mount = (version, agents) => {
    save(join(teams, `..${version}`, 'b.yaml'), { agents });
    symlinkSync(`..${version}`, join(teams, '..data_tmp'));
    renameSync(join(teams, '..data_tmp'), join(teams, '..data'));
  };
  mount(1, { two: { url } });
  symlinkSync('..data/b.yaml', gw.pathOf('b'));
  await expect.poll(gw.names, PATIENCE).toEqual(['one', 'two']);

  const longest = 'n'.repeat(127);
  mount(2, { [longest]: { url, maintainer: 'insights' } });
  rmSync(gw.pathOf('a'));
  await expect.poll(gw.names, PATIENCE).toEqual([longest]);
  expect(await gw.ask(longest, keyOf('alice'))).toMatchObject(as('alice'));
  expect(await gw.admin(`/api/agents/${longest}`)).toMatchObject({ maintainer: 'insights', source: 'teams/b.yaml' });
  expect(await gw.metric('agent_info', { agent: longest, maintainer: 'insights' })).toBe(1);
  expect(await gw.metric('agent_info', { agent: 'one' })).toBe(0);
});

test('a change keeps every stream and token, and fetches no card', async () => {
  let grants = 0;
  const issuer = await server((request, response) => {
    const found = { issuer: issuer.url, token_endpoint: `${issuer.url}/token` };
    sendJson(
      response,
      request.method === 'GET' ? found : { access_token: `t${++grants}`, token_type: 'Bearer', expires_in: 3600 },
    );
  });
  const streams = [];
  let cardFetches = 0;
  const card = (url) => {
    cardFetches++;
    return plainCard(url);
  };
  const changing = await scriptedAgent(({ response, json, result }) => {
    if (json.method === 'SendMessage') return result({ message: HELLO.message });
    streams.push(response.writeHead(200, { 'content-type': 'text/event-stream' }));
    response.write(':\n\n');
  }, card);
  const bystander = await mirrorAgent(card);
  const upstreamAuth = { clientCredentials: { issuer: 'corp', clientId: 'team', clientSecret: 'its-own-secret' } };
  const file = (extra) => ({ agents: { a: { url: changing.url, upstreamAuth, ...extra }, b: { url: bystander.url } } });
  const gw = await withTeams(
    { t: file() },
    { sources: { allowKeys: ['upstreamAuth'] }, issuers: { corp: { issuer: issuer.url, audience: 'x' } } },
  );
  const stream = await rpc(gw.agentUrl('a'), 'SendStreamingMessage', HELLO, { headers: keyOf('alice') });
  const before = { grants, cardFetches };

  await gw.write('t', file({ timeouts: { idle: '2h' } }));
  expect((await gw.ask('a', keyOf('alice'))).status).toBe(200);
  streams[0].end(`data: ${JSON.stringify({ jsonrpc: '2.0', id: 1, result: HELLO })}\n\n`);
  expect((await sseEvents(stream).next()).value.result).toEqual(HELLO);
  expect({ grants, cardFetches }).toEqual({ ...before, grants: 1 });
  expect(gw.logs.findLast(({ changes }) => changes)).toMatchObject({
    source: 'teams/t.yaml',
    changes: ['changed agents.a: timeouts'],
  });

  await gw.write('t', file({ card: { refresh: '300ms' } }));
  await expect.poll(() => cardFetches).toBeGreaterThan(before.cardFetches);
  await gw.write('t', file({ card: { refresh: '300ms' }, maintainer: 'red' }));
  const fetched = cardFetches;
  await expect.poll(() => cardFetches).toBeGreaterThan(fetched + 2);
});

test('a mistake keeps the last good state, is shown, and blocks nothing else', async () => {
  const { url } = await mirrorAgent();
  const good = { agents: { a: { url, maintainer: 'red' } }, consumers: consumers('kept', 'removed') };
  const gw = await withTeams({ red: good, blue: 'agents:\n  b: { urll: x }\n' }, sharing(url));
  expect(await gw.names()).toEqual(['a']);
  expect(await gw.problems()).toEqual(['teams/blue.yaml:2: agents.b.urll: unknown key; did you mean "url"?']);

  await gw.write('red', { agents: { a: { url: 'nonsense' }, c: { url } }, consumers: consumers('kept', 'added') });
  await gw.write('blue', { agents: { b: { url } } });
  expect(await gw.reload()).toBe(true);
  expect(await gw.names()).toEqual(['a', 'b']);
  expect(await gw.ask('a', holding('kept'))).toMatchObject(as('teams/red/kept'));
  for (const name of ['removed', 'added']) expect(await gw.ask('a', holding(name))).toMatchObject(INVALID);
  expect(await gw.metric('source_problems', { source: 'teams/red.yaml', maintainer: 'red' })).toBe(1);
  expect(await gw.metric('source_problems', { source: 'teams/blue.yaml' })).toBe(0);
  expect((await gw.admin('/api/gateway')).brokenSources).toBe(1);

  await gw.write('red', 'agents: [unclosed');
  expect(await gw.ask('a', keyOf('alice'))).toMatchObject(as('alice'));
  expect(await gw.ask('a', holding('kept'))).toMatchObject(INVALID);

  await gw.write('red', good);
  expect(await gw.ask('a', holding('removed'))).toMatchObject(as('teams/red/removed'));
  expect(await gw.problems()).toEqual([]);
});

test("a file cannot take another's name, host or key, not by a restart either", async () => {
  const { url } = await mirrorAgent();
  const gw = await withTeams(
    { z: { agents: { theirs: { url, host: 'z.test' } } } },
    { ...sharing(url), agents: { main: { url } } },
  );
  const sourceOf = async (name) => (await gw.admin(`/api/agents/${name}`)).source;
  await gw.write('b', {
    agents: { main: { url }, other: { url, host: 'Z.test' } },
    consumers: { mine: { apiKeys: [keyFor('alice')] } },
  });
  await gw.write('a', { agents: { theirs: { url } } });
  expect(await gw.problems()).toEqual([
    'teams/a.yaml: agents.theirs: this name belongs to teams/z.yaml; choose another',
    'teams/b.yaml: agents.main: this name belongs to the main file; choose another',
    'teams/b.yaml: agents.other.host: this host belongs to teams/z.yaml; choose another',
    expect.stringMatching(/^teams\/b.yaml: consumers.teams\/b\/mine: the key \w{8} belongs to the main file/),
  ]);
  expect(await gw.ask('main', keyOf('alice'))).toMatchObject(as('alice'));

  await gw.restart();
  expect(await sourceOf('theirs')).toBe('teams/z.yaml');
  rmSync(gw.pathOf('z'));
  await expect.poll(() => sourceOf('theirs'), PATIENCE).toBe('teams/a.yaml');
  await gw.reload(gw.configOf({ agents: { theirs: { url } } }));
  expect(await sourceOf('theirs')).toBeUndefined();
  expect(await gw.ask('theirs', keyOf('alice'))).toMatchObject(as('alice'));
});

test('a name stays with its file while that is broken, and when another asks for it during a restart', async () => {
  const { url } = await mirrorAgent();
  const wanted = { agents: { theirs: { url } }, consumers: consumers('app') };
  const gw = await withTeams({ z: wanted }, sharing(url));
  const sourceOf = async () => (await gw.admin('/api/agents/theirs')).source;
  await gw.stop();
  save(gw.pathOf('a'), wanted);
  await gw.restart();
  expect(await sourceOf()).toBe('teams/z.yaml');

  await gw.write('z', 'agents: [');
  await gw.write('a', { consumers: wanted.consumers });
  expect((await gw.ask('theirs', holding('app'))).status).toBe(401);
  await gw.stop();
  save(gw.pathOf('a'), wanted);
  await gw.restart();
  expect(await gw.names()).toEqual([]);
  await gw.write('z', wanted);
  expect(await gw.ask('theirs', holding('app'))).toMatchObject(as('teams/z/app'));

  await gw.stop();
  save(gw.pathOf('z'), { agents: { renamed: { url } } });
  await gw.restart();
  expect(await sourceOf()).toBe('teams/a.yaml');
});

test("a file reaches no other source's agent by its address, nor by a card, and agents still share a host", async () => {
  const host = await server((request, response) => {
    if (request.method !== 'GET') return sendJson(response, { jsonrpc: '2.0', id: 1, result: HELLO });
    const [, name] = request.url.split('/');
    const path = { outside: '/payroll', climbing: '/climbing/..%2Fpayroll' }[name] ?? `/${name}`;
    sendJson(response, plainCard(host.url + path));
  });
  const at = (name) => ({ url: `${host.url}/${name}` });
  const gw = await withTeams(
    { red: { agents: { outside: at('outside'), climbing: at('climbing') } }, blue: { agents: { blue: at('blue') } } },
    { agents: { payroll: { ...at('payroll'), allow: ['bob'] } } },
  );
  await gw.write('green', { agents: { mine: at('payroll') } });
  expect(await gw.problems()).toEqual([
    "teams/green.yaml: agents.mine.url: this address is at, above or below one of the main file; write the agent's own, or have it added to the main file's sources.allowShared",
  ]);
  const statusOf = async (name) =>
    (await rpc(gw.agentUrl(name), 'SendMessage', HELLO, { headers: keyOf('alice') })).status;
  const statuses = [];
  for (const name of ['payroll', 'mine', 'blue', 'outside', 'climbing']) statuses.push(await statusOf(name));
  expect(statuses).toEqual([403, 404, 200, 200, 200]);
  const sends = host.requests.filter(({ method }) => method === 'POST');
  expect(
    sends.map(({ url }) =>
      url
        .split('/')
        .slice(1)
        .join(' ')
        .replace(/^blue.*/, 'blue'),
    ),
  ).toEqual(['blue', 'outside', 'climbing']);
});

test("a team's card strips nothing from other agents' calls but a key", async () => {
  const inHeader = { type: 'apiKey', in: 'header', name: 'X-Tenant-Id' };
  const securitySchemes = { h: inHeader, q: { ...inHeader, in: 'query' }, c: { ...inHeader, in: 'cookie' } };
  const own = await mirrorAgent({ securitySchemes, security: [{ h: [] }, { q: [] }, { c: [] }] });
  const gw = await withTeams(
    { t: { agents: { own: { url: own.url } } } },
    { agents: { other: { url: (await mirrorAgent()).url } } },
  );
  const seenWith = async (value) => {
    const headers = { ...keyOf('alice'), 'x-tenant-id': value, cookie: `X-Tenant-Id=${value}` };
    const { saw } = await gw.ask('other', headers, { query: `X-Tenant-Id=${value}` });
    return JSON.stringify(saw).split(value).length - 1;
  };
  expect([await seenWith('acme'), await seenWith(keyFor('bob'))]).toEqual([3, 0]);
});

test("a team that takes one of the gateway's names as its host draws no other agent's gRPC or MCP calls", async () => {
  const grpc = await rawGrpcServer(({ end }) => end());
  const supportedInterfaces = [{ url: grpc.address, protocolBinding: 'GRPC', protocolVersion: '1.0', tenant: 'other' }];
  const [own, other] = [await mirrorAgent({ supportedInterfaces }), await sdkAgent()];
  const gw = await withTeams(
    { t: { agents: { own: { url: own.url, host: 'localhost' } } } },
    { mcp: { enabled: true }, agents: { other: { url: other.url } }, grpc: { listen: '127.0.0.1:0' } },
  );
  const url = `http://localhost:${gw.port}`;
  const client = await sdkClient(`${url}/agents/other/`, { binding: 'grpc', headers: keyOf('alice') });
  expect((await client.send('hello')).text).toBe('echo: hello');
  expect(await (await mcpClient({ url }, { headers: keyOf('alice') })).toolNames()).toContain('other');
});

test("no card opens a team's agent, and it inherits no credential", async () => {
  const cards = { none: {}, optional: requiring('key', {}), unused: { ...requiring('key'), security: [] } };
  const agents = {};
  for (const [name, card] of Object.entries(cards)) agents[name] = { url: (await mirrorAgent(card)).url };
  const defaults = { ...PUBLIC, auth: 'delegate', upstreamAuth: { headers: { 'x-secret': 'of-the-gateway' } } };
  const gw = await withTeams({ t: { agents, consumers: consumers('own') } }, { consumers: {}, defaults });
  for (const name of Object.keys(cards)) {
    expect(await gw.ask(name), name).toMatchObject(MISSING);
    const reply = await gw.ask(name, holding('own'));
    expect(reply).toMatchObject(as('teams/t/own'));
    expect(reply.saw.headers).not.toHaveProperty('x-secret');
  }
});

test("a file's consumers are its own, and reach other agents only through allow", async () => {
  const { url } = await mirrorAgent();
  const gw = await withTeams(
    {
      red: { agents: { red: { url, allow: ['alice'] } }, consumers: { alice: { apiKeys: [keyFor('red')] } } },
      blue: { agents: { blue: { url }, shared: { url, allow: ['teams/red/alice'] } } },
    },
    {
      ...sharing(url),
      agents: { main: { url }, named: { url, allow: ['alice'] }, invited: { url, allow: ['teams/red/alice'] } },
    },
  );
  for (const name of ['red', 'shared', 'invited'])
    expect(await gw.ask(name, holding('red')), name).toMatchObject(as('teams/red/alice'));
  for (const name of ['blue', 'main', 'named'])
    expect(await gw.ask(name, holding('red')), name).toMatchObject(NOT_ALLOWED);
  expect(await gw.ask('red', keyOf('alice'))).toMatchObject(NOT_ALLOWED);
});

test("MCP offers a file's consumer only the agents that it may reach", async () => {
  const { url } = await sdkAgent();
  const files = { red: { agents: { own: { url } }, consumers: consumers('app') } };
  const gw = await withTeams(files, { ...sharing(url), mcp: { enabled: true }, agents: { foreign: { url } } });
  const toolsOf = async (headers) => {
    const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/list' });
    const sent = { ...headers, 'content-type': 'application/json', accept: 'application/json, text/event-stream' };
    return (await fetch(`${gw.url}/mcp`, { method: 'POST', headers: sent, body })).text();
  };
  expect(await toolsOf(keyOf('alice'))).toContain('foreign');
  expect(await toolsOf(holding('app'))).toMatch(/^(?!.*foreign).*"own"/s);
});

test("a team's first consumer leaves the main file's public agents public", async () => {
  const { url } = await mirrorAgent();
  const gw = await withTeams(
    { t: { agents: { a: { url } } } },
    { ...sharing(url), consumers: {}, agents: { open: { url } } },
  );
  expect((await gw.ask('a')).reason).toBe('SECURITY_MISCONFIGURED');
  await gw.write('t', { agents: { a: { url } }, consumers: consumers('own') });
  expect(await gw.ask('a', holding('own'))).toMatchObject(as('teams/t/own'));
  expect(await gw.ask('open')).toMatchObject(as(undefined));
});

test("a name that resolves to the gateway's listener is not connected to, and narrowed hosts apply at once", async () => {
  const { url } = await mirrorAgent();
  const gw = await withTeams({ t: { agents: { a: { url } } } });
  resolving({ 'inside.test': ['127.0.0.1'] });
  const at = (other) => `http://inside.test:${new URL(other).port}`;
  await gw.write('u', {
    agents: { named: { url: at(url) }, admin: { url: at(gw.adminUrl), card: { url: '/api/gateway' } } },
  });
  expect(await gw.ask('named', keyOf('alice'))).toMatchObject(as('alice'));
  await expect
    .poll(async () => JSON.stringify((await gw.admin('/api/agents/admin')).problems), PATIENCE)
    .toContain("is one of the gateway's own listeners");

  await gw.reload(gw.configOf({ sources: { allowHosts: ['192.0.2.0/24'] } }));
  expect(await gw.names()).toEqual(['admin', 'named']);
  expect((await gw.ask('named', keyOf('alice'))).status).toBeGreaterThanOrEqual(500);
});

test('check fails on any mistake in any file', async () => {
  const folder = folderWith({
    'gateway.yaml': { include: ['*.yaml', 'teams/**/*.yaml'] },
    'teams/a.yaml': '\uFEFFagents:\r\n  a: { url: "http://a.test" }\r\n',
  });
  const check = () => program().parseAsync(['check', '-c', join(folder, 'gateway.yaml')], { from: 'user' });
  const printed = vi.spyOn(console, 'log').mockImplementation(() => {});
  vi.spyOn(console, 'error').mockImplementation(() => {});
  await check();
  expect(printed.mock.lastCall[0]).toContain('is valid: 1 agent,');
  vi.restoreAllMocks();

  save(join(folder, 'teams/b.yaml'), { agents: { a: { url: 'http://b.test' } } });
  mkdirSync(join(folder, 'teams/deep'));
  symlinkSync('../../gateway.yaml', join(folder, 'teams/deep/link.yaml'));
  const lists = Array.from({ length: 5 }, (_, n) => `k${n + 1}: &k${n + 1} [${Array(9).fill(`*k${n}`)}]`);
  save(join(folder, 'teams/huge.yaml'), [`k0: &k0 [${Array(30).fill(1)}]`, ...lists.slice(0, 4)].join('\n'));
  await expect(check()).rejects.toThrow(
    /b.yaml: agents.a: this name.*\n.*link.yaml: is the main file.*\n.*huge.yaml: has over/,
  );
});

test('a gateway with no included file yet starts and is ready', async () => {
  const gw = await gateway({ include: ['teams/*.yaml'] });
  expect((await fetch(`${gw.adminUrl}/readyz`)).status).toBe(200);
});
