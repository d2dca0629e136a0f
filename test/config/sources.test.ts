// biome-ignore-all lint/suspicious/noTemplateCurlyInString: the config's own syntax for variables
import { writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { loadConfig, settingsFrom } from '../../src/config/load.js';
import { compileService, compileSource } from '../../src/config/sources/compile.js';
import { configFile } from './support.js';

// Nothing here opens a connection.

const url = 'http://agent.test';
const KEY = 'a-key-of-sixteen-characters';
const mainWith = (config) => settingsFrom({ include: ['*.yaml'], publicUrl: 'https://gw.test', ...config });
const compile = (value, config) => compileSource({ id: 'teams/t.yaml', kind: 'file' }, { value }, mainWith(config));
const generous = { sources: { allowKeys: ['security', 'card', 'upstreamAuth', 'push.mode'] } };

test.each([
  [{ passthrough: ['/x'] }, 'passthrough: is not among the keys'],
  [{ push: { mode: 'off', allowPrivate: true } }, 'push.allowPrivate: is not among the keys'],
  [{ auth: 'delegate' }, 'auth: only the main file'],
  [{ proxy: true }, 'proxy: only the main file'],
  [{ tls: { ca: 'ca.pem' } }, 'only the main file'],
  [{ card: { file: 'card.json' } }, "card.file: only the main file can read the gateway's files"],
  [{ card: { trustedKeys: 'https://keys.test' } }, 'card.trustedKeys: only the main file'],
  [{ url: 'http://agent.test/${HOME}' }, 'url: only the main file can read variables'],
  [{ security: { requirements: [] } }, 'only the main file can make an agent public'],
  [{ security: { schemes: { k: { type: 'http', scheme: 'basic' } }, requirements: [{ k: [] }, {}] } }, 'public'],
  [{ upstreamAuth: { clientCredentials: { tokenUrl: url, clientId: 'a', clientSecret: 'b' } } }, 'tokenUrl: only'],
  [{ host: 'gw.test' }, "host: is the gateway's own host"],
  [{ url: 'https://gw.test/agents/other' }, "the gateway's own publicUrl"],
  [{ url: 'http://localhost:9464' }, "one of the gateway's own listeners"],
  [{ url: [url, 'http://0x7f.1:8080'] }, "url[1]: is one of the gateway's own listeners"],
  [{ url: 'http://169.254.7.7' }, 'link-local'],
  [{ url: 'http://168.63.129.16' }, 'metadata address'],
  [{ card: { url: 'http://[::ffff:169.254.7.7]/card' } }, 'card.url: is a link-local'],
  [{ endpoints: { grpc: '[fe80::7]:50051' } }, 'endpoints.grpc: is a link-local'],
  [{ endpoints: { rest: '/\\169.254.7.7/' } }, 'endpoints.rest: is a link-local'],
])('a file may not set %j', (keys, problem) => {
  const { agents, problems } = compile({ agents: { a: { url, ...keys } } }, generous);
  expect(problems.join('\n')).toContain(problem);
  expect(agents).toEqual({});
});

test('the main file extends the keys, within limits, and narrows the hosts', () => {
  expect(compile({ agents: { a: { url, push: { mode: 'off' } } } }, generous).agents.a.push.mode).toBe('off');
  for (const key of ['auth', 'guardrails', 'tls.key', 'card.file', 'nonsense'])
    expect(() => mainWith({ sources: { allowKeys: [key] } })).toThrow('sources.allowKeys[0]');
  const problemsAt = (url) =>
    compile({ agents: { a: { url } } }, { sources: { allowHosts: ['*.Teams.test'] } }).problems;
  expect(problemsAt('http://a.teams.test:1')).toEqual([]);
  for (const other of ['http://otherteams.test', 'http://192.0.2.1'])
    expect(problemsAt(other)[0]).toContain('allowHosts');
});

test.each([
  { team: 'x' },
  { groups: ['x'] },
  { scopes: ['x'] },
  { certificates: ['CN=x'] },
  { apiKeys: [{ file: 'k' }] },
  { disabeld: true },
])("a file's consumer with %j is a mistake, and is not served", (keys) => {
  const { consumers, problems } = compile({
    consumers: { bad: { apiKeys: [`${KEY}!`], ...keys }, good: { apiKeys: [KEY] } },
  });
  expect(problems[0]).toMatch(/^consumers\.bad\./);
  expect(Object.keys(consumers)).toEqual(['teams/t/good']);
});

test("a file holds nothing but agents and consumers, and cannot pose as a name in defaults' allow", () => {
  expect(compile({ defaults: {} }).problems[0]).toContain('holds only agents and consumers');
  const main = { consumers: { ops: {} }, defaults: { seeAllTasks: ['ops'], proxy: true, heartbeat: '9s' } };
  const { agents } = compile({ agents: { a: { url, allow: ['ops'] } }, consumers: { ops: { apiKeys: [KEY] } } }, main);
  expect(agents.a).toMatchObject({ allow: ['teams/t/ops'], seeAllTasks: ['ops'], proxy: false, heartbeat: 9000 });
});

test('a Service names no address', () => {
  const service = (keys) => compileService('service/ns/a', 'a.ns', keys, mainWith());
  expect(service({ endpoints: { grpc: ':50051', rest: '/v1' } }).agents['a.ns'].url).toEqual([]);
  for (const keys of [{ url }, { card: { url } }, { health: { path: url } }, { endpoints: { grpc: 'other.test:1' } }])
    expect(service(keys).problems[0]).toContain('its own endpoints');
});

test('a new version checks only the agents that it changes, with the result of checking all', () => {
  const [source, main] = [{ id: 't.yaml', kind: 'file' }, mainWith({ consumers: { ops: {} } })];
  const agents = { same: { url, allow: ['ops'] }, hosted: { url, host: 'a.test' }, other: { url } };
  const earlier = { main, value: { agents }, content: compileSource(source, { value: { agents } }, main) };
  const next = (value, settings = main) => compileSource(source, { value }, settings, earlier);
  const changed = { agents: { ...agents, other: { url, listed: false } } };
  expect(next(changed).agents.same).toBe(earlier.content.agents.same);
  for (const [value, settings = main] of [
    [changed],
    [{ agents: { other: { url } } }],
    [{ agents: { ...agents, other: { url, host: 'a.test' } } }],
    [{ agents, consumers: { ops: { apiKeys: [KEY] } } }],
    [{ agents }, mainWith({ defaults: { heartbeat: '9s' } })],
  ]) {
    expect(next(value, settings)).toEqual(compileSource(source, { value }, settings));
  }
});

test("a file cannot take a Service's name, nor reach a forbidden address through a weighted replica", () => {
  const discovery = { kubernetes: { namespaces: ['agents'] } };
  expect(compile({ agents: { 'a.agents': { url } } }, { discovery }).problems[0]).toContain("namespace's Services");
  expect(compile({ agents: { a: { url: [{ url: 'http://169.254.7.7', weight: 1 }] } } }).problems[0]).toContain(
    'link-local',
  );
});

test('allowHosts gives each file hosts of its own', () => {
  const main = mainWith({ sources: { allowHosts: ['*.{file}.teams.test'] } });
  const compileAs = (id, url) => compileSource({ id, kind: 'file' }, { value: { agents: { a: { url } } } }, main);
  expect(compileAs('teams/Red.yaml', 'http://a.red.teams.test').agents.a.source.hosts).toEqual(['*.red.teams.test']);
  for (const id of ['teams/blue.yaml', 'teams/a.red.yaml'])
    expect(compileAs(id, 'http://b.a.red.teams.test').problems[0]).toContain('allowHosts');
});

test.each([
  { grpc: { listen: '127.0.0.1:1', publicAddress: 'own.test:443' } },
  { defaults: { push: { callbackUrl: 'http://own.test' } } },
])('a team cannot take the host in %j', (config) => {
  expect(compile({ agents: { a: { url, host: 'own.test' } } }, config).problems[0]).toContain("gateway's own host");
});

test('a new version of the main file checks only the agents that it changes, with the result of checking all', () => {
  const [file, memo] = [configFile(''), {}];
  const load = (agents, rest) => {
    writeFileSync(file, JSON.stringify({ agents, ...rest }));
    const settings = loadConfig(file, {}, memo);
    expect(JSON.stringify(settings)).toBe(JSON.stringify(loadConfig(file, {})));
    return settings.agents;
  };
  const agents = { a: { url }, b: { url }, c: { url, host: 'c.test' } };
  const first = load({ ...agents, gone: { url } });
  expect(load({ ...agents, a: { url, listed: false } }).b).toBe(first.b);
  expect(() => load({ ...agents, a: { url, host: 'c.test' } })).toThrow('is already the host');
  expect(load(agents, { defaults: { listed: false } }).b.listed).toBe(false);
});

test("a team's health checks are a second apart at least, and the main file's defaults are as written", () => {
  const agents = { a: { url, health: { interval: '1ms' } }, b: { url, health: { interval: '0s' } }, c: { url } };
  const compiled = compile({ agents }, { defaults: { health: { interval: '50ms' } } }).agents;
  expect(Object.values(compiled).map(({ health }) => health.interval)).toEqual([1000, 0, 50]);
});
