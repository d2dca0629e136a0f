// biome-ignore-all lint/suspicious/noTemplateCurlyInString: the config's own syntax for variables
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setFlagsFromString } from 'node:v8';
import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { loadConfig, settingsFrom } from '../../src/config/load.js';
import { AGENTS, configFile, load, problemsIn } from './support.js';

const example = readFileSync('config/example.yaml', 'utf8');

test('the example loads, with defaults merged into its agents', () => {
  const { agents, listen } = loadConfig('config/example.yaml', {});
  expect(listen).toEqual({ host: '127.0.0.1', port: 8080 });
  expect(agents.weather).toMatchObject({ name: 'weather', url: ['http://127.0.0.1:9999'], maxBodySize: 10 * 2 ** 20 });
  expect(agents.invoices.tasks).toMatchObject({ stuckAfter: 3_600_000, followUp: 30_000 });
});

test.each([
  ['a BOM', (text) => `\ufeff${text}`],
  ['CRLF', (text) => text.replaceAll('\n', '\r\n')],
  [
    'a BOM, CRLF and no comments',
    (text) => `\ufeff${text.replace(/^#?( .*)?$(?<=^#.*|^)\n/gm, '').replaceAll('\n', '\r\n')}`,
  ],
  ['CR', (text) => text.replaceAll('\n', '\r')],
  ['non-breaking spaces in its comments', (text) => text.replaceAll('# ', '#\u00a0')],
  ['trailing spaces', (text) => text.replaceAll('\n', '  \n')],
  ['document markers', (text) => `---\n${text}...\n`],
])('a file saved with %s reads the same', (_name, resave) => {
  expect(load(resave(example))).toEqual(load(example));
});

test('JSON is read, also when indented with tabs', () => {
  const json = JSON.stringify({ $schema: 'gateway.schema.json', agents: { a: { url: 'http://a' } } }, null, '\t');
  expect(load(json)).toEqual(load(AGENTS));
});

test.each([
  ['500ms', 500],
  ['30s', 30_000],
  ['1m', 60_000],
  ['1.5h', 5_400_000],
  ['1h30m', 5_400_000],
  ['2 minutes', 120_000],
  ['7D', 604_800_000],
  ['0', 0],
])('the duration %s is %d ms', (typed, value) => {
  expect(load(`${AGENTS}drainTimeout: ${typed}`).drainTimeout).toBe(value);
});

test.each([
  ['10MB', 10_000_000],
  ['10MiB', 10_485_760],
  ['512 kb', 512_000],
  ['1Mi', 1_048_576],
])('the size %s is %d bytes', (typed, value) => {
  expect(load(`${AGENTS}    maxBodySize: ${typed}`).agents.a.maxBodySize).toBe(value);
});

test('text that looks like a number keeps its spelling', () => {
  const keys = [
    '0000000000000007',
    '10000000000000e5',
    '12345678901234567890123',
    '1.50000000000000',
    '4242424242424242',
  ];
  const { consumers } = load(`${AGENTS}consumers:\n  007:\n    apiKeys: [${keys}]`);
  expect(consumers['007'].apiKeys).toEqual(keys);
});

test('a section whose entries are commented out is empty, but an empty allow is never "everyone"', () => {
  expect(load(`${AGENTS}    limits:\nconsumers:\nstore:\ndefaults:\n`)).toEqual(load(AGENTS));
  expect(problemsIn(`${AGENTS}    allow:\n    security:\n`)).toEqual([
    '4 agents.a.allow: has no value; give it one, or remove the key',
    '5 agents.a.security: has no value; give it one, or remove the key',
  ]);
});

test('anchors and merge keys work', () => {
  const { agents } = load(
    'agents:\n  a: &base { url: "http://a", heartbeat: 1s }\n  b: { <<: *base, url: "http://b" }',
  );
  expect(agents.b).toMatchObject({ url: ['http://b'], heartbeat: 1000 });
});

test("a relative path starts at the file's folder", () => {
  const file = configFile(`${AGENTS}store: { path: data/store }`);
  expect(loadConfig(file).store.path).toBe(join(file, '../data/store'));
});

describe('variables', () => {
  const tokenOf = (typed, env) => load(`${AGENTS}admin:\n  token: ${typed}`, env).admin.token;

  test.each([
    ['${A}', 'one'],
    ['x-${A}-${A}', 'x-one-one'],
    ['${UNSET:-a:b}', 'a:b'],
    ['${EMPTY:-else}', 'else'],
    ['x${UNSET:-}', 'x'],
    ['$${A}', '${A}'],
    ['pa$$word$A', 'pa$$word$A'],
    ['${TRICKY}', '${A} $& #: "x"'],
    ['${FROM_FILE}', 'secret'],
  ])('%s is %s', (typed, value) => {
    expect(tokenOf(typed, { A: 'one', EMPTY: '', TRICKY: '${A} $& #: "x"', FROM_FILE: 'secret\n' })).toBe(value);
  });

  test('give numbers and booleans where those are wanted', () => {
    const text = `${AGENTS}    maxStreamsPerCaller: \${N}\n    listed: \${B}\ntracing:\n  sampleRatio: \${R:-0.25}\nadmin:\n  token: \${N}`;
    const { agents, tracing, admin } = load(text, { N: '20', B: 'false' });
    expect([agents.a.maxStreamsPerCaller, agents.a.listed, tracing.sampleRatio, admin.token]).toEqual([
      20,
      false,
      0.25,
      '20',
    ]);
  });

  test.each([
    ['${NOPE}', 'variable NOPE is not set'],
    ['${toString}', 'variable toString is not set'],
    ['${EMPTY}', 'a secret cannot be empty'],
    ['${A', 'write a variable as'],
    ['${A-b}', 'write a variable as'],
    ['${NOPE:-${A}}', 'write a variable as'],
  ])('%s is refused', (typed, words) => {
    const problems = problemsIn(`${AGENTS}admin:\n  token: ${typed}`, { A: 'one', EMPTY: '' });
    expect(problems).toEqual([expect.stringMatching(new RegExp(`^5 admin.token: .*${words}`))]);
  });
});

test('push, timeouts and tasks merge with defaults by key, and other values replace them whole', () => {
  const limits = [{ requests: 1, window: '1s' }];
  const { agents } = settingsFrom({
    defaults: { timeouts: { connect: '1s', idle: '2s' }, health: { path: '/up', interval: '1s' }, limits },
    agents: {
      a: { url: 'http://a', timeouts: { idle: '3s' }, health: { path: '/ok' }, limits: [] },
      b: { url: 'http://b' },
    },
  });
  expect(agents.a.timeouts).toEqual({ connect: 1000, idle: 3000, keepAlive: 1000, response: 900_000 });
  expect([agents.a.health, agents.a.limits]).toEqual([{ path: '/ok', interval: 10_000 }, []]);
  expect([agents.b.health.interval, agents.b.limits[0].requests]).toEqual([1000, 1]);
});

test('1,000 agents and 10,000 consumers load', () => {
  const many = (count, make) => Object.fromEntries(Array.from({ length: count }, (_, n) => [`n${n}`, make(n)]));
  const consumers = many(10_000, (n) => ({ apiKeys: [`a-long-enough-key-${n}`] }));
  const settings = load(
    stringify({ consumers, agents: many(1_000, (n) => ({ url: `http://a${n}`, allow: [`n${n}`] })) }),
  );
  expect([settings.consumers.n9999.apiKeys, settings.agents.n999.allow]).toEqual([
    ['a-long-enough-key-9999'],
    ['n999'],
  ]);
});

test("agents' settings share a hidden class, without which calls slow down as a fleet grows", () => {
  setFlagsFromString('--allow-natives-syntax');
  const haveSameClass = new Function('a', 'b', 'return %HaveSameMap(a, b)');
  const fleet = Array.from({ length: 200 }, (_, nth) => [`agent-${nth}`, { url: 'http://a' }]);
  const agents = Object.values(settingsFrom({ agents: Object.fromEntries(fleet) }).agents);
  expect(agents.filter((agent) => !haveSameClass(agent, agents[0])).length).toBe(0);
});
