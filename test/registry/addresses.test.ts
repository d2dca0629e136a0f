import { expect, test } from 'vitest';
import { settingsFrom } from '../../src/config/load.js';
import { compileService, compileSource } from '../../src/config/sources/compile.js';
import { Sources } from '../../src/registry/sources/sources.js';

// Nothing here opens a connection.

const ignore = () => {};
const mainWith = (config) => settingsFrom({ include: ['*.yaml'], ...config });

function sourcesUnder(config = {}, stored = new Map()) {
  const store = { read: async (name) => stored.get(name), write: async (name, text) => void stored.set(name, text) };
  const sources = new Sources(store, { debug: ignore, info: ignore, warn: ignore, error: ignore }, ignore);
  sources.rebase(mainWith(config));
  const file = (id, keys) => {
    const value = { agents: { [id]: typeof keys === 'string' ? { url: keys } : keys } };
    sources.set(id, (main) => compileSource({ id, kind: 'file' }, { value }, main));
  };
  const all = (key) => sources.statuses().flatMap((status) => status[key]);
  return { sources, file, served: () => all('agents').sort(), problems: () => all('problems') };
}

const MINE = 'http://mine.test';

test.each([
  ['http://a.test/x', 'http://a.test/x'],
  ['http://a.test/x', 'https://A.test.:443/X/?q=1'],
  ['http://a.test/x', 'http://a.test//%78;v=1'],
  ['http://a.test/x', 'http://a.test/y/..%2Fx'],
  ['http://a.test/x', 'http://a.test/x/rpc'],
  ['http://a.test/x', 'http://a.test'],
  ['http://a.test/x', 'http://a.test/x/.well-known/agent-card.json'],
  ['http://127.0.0.1:9000', 'http://localhost:9000'],
  ['http://192.0.2.1:9000', 'http://[::ffff:192.0.2.1]:9000'],
  ['http://a.team:9000', 'http://a.team.svc.cluster.local:9000'],
  ['http://a.test/x', { url: [MINE, { url: 'http://a.test/x', weight: 1 }] }],
  ['http://a.test/x', { url: MINE, endpoints: { jsonrpc: 'http://a.test/x/rpc' } }],
  ['http://a.test/x', { url: 'http://a.test/y', endpoints: { rest: '../x' } }],
  ['http://a.test/x', { url: MINE, card: { url: 'http://a.test/x/card' } }],
  ['http://a.test:50051', { url: MINE, endpoints: { grpc: 'grpcs://a.test:50051' } }],
  [
    { url: 'http://a.test/x', endpoints: { grpc: ':50051' } },
    { url: 'http://a.test/y', endpoints: { grpc: ':50051' } },
  ],
])('beside an agent at %j, a file may not have %j', (theirs, mine) => {
  const underMain = sourcesUnder({ agents: { theirs: typeof theirs === 'string' ? { url: theirs } : theirs } });
  underMain.file('mine', mine);
  expect(underMain.served()).toEqual([]);
  expect(underMain.problems()).toEqual([expect.stringContaining('above or below one of the main file')]);

  const { sources, file, served } = sourcesUnder();
  file('theirs', theirs);
  file('mine', mine);
  expect(served()).toEqual(['theirs']);
  sources.delete('theirs');
  expect(served()).toEqual(['mine']);
});

test.each(['http://a.test/xy', 'http://a.test:81/x', 'http://b.test/x', 'http://a.test/y/x'])(
  'beside an agent at http://a.test/x, a file may have %s',
  (url) => {
    const { file, served } = sourcesUnder({ agents: { theirs: { url: 'http://a.test/x' } } });
    file('mine', { url, health: { path: '/healthz' } });
    expect(served()).toEqual(['mine']);
  },
);

test('the main file shares an address, and takes it back', () => {
  const agents = { root: { url: 'http://a.test' } };
  const { sources, file, served } = sourcesUnder({ agents, sources: { allowShared: ['http://a.test/open'] } });
  file('one', 'http://a.test/open/x');
  file('two', 'http://a.test/open/x');
  file('three', 'http://a.test/closed');
  expect(served()).toEqual(['one', 'two']);
  sources.rebase(mainWith({ agents }));
  expect(served()).toEqual([]);
});

test("a Service's name is its own, whoever came first", () => {
  const { sources, file, served } = sourcesUnder({ agents: { old: { url: 'http://reports.team' } } });
  file('early', 'http://reports.team.svc.cluster.local:9000');
  expect(served()).toEqual(['early']);
  sources.set('service:team/reports', (main) => compileService('service:team/reports', 'reports.team', {}, main));
  file('late', 'https://reports.team.svc:8443/x');
  expect(served()).toEqual(['reports.team']);
  sources.delete('service:team/reports');
  expect(served()).toEqual(['early', 'late']);
});

test('an address stays with its file while that is broken, and through a restart', async () => {
  const stored = new Map();
  const first = sourcesUnder({}, stored);
  first.file('owner', 'http://a.test/x');
  first.file('owner', 'nonsense');
  first.file('another', 'http://a.test');
  expect(first.served()).toEqual(['owner']);
  await expect.poll(() => [...stored.values()].join()).toContain('a.test');

  const second = sourcesUnder({}, stored);
  second.file('another', 'http://a.test');
  second.file('owner', 'http://a.test/x');
  await second.sources.listed();
  expect(second.served()).toEqual(['owner']);
});
