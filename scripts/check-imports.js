// Fails when a folder of src/ imports what it should not know about, or when imports form a cycle.
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path/posix';
import { fileURLToPath } from 'node:url';

const POLICY = ['auth', 'limits', 'tasks', 'push', 'cards'];
const CORE = ['a2a', ...POLICY, 'usage', 'upstream', 'telemetry'];

/** Every folder may also import `util`, and all but `util` may import `model`, `shares` and the settings types. */
const MAY_IMPORT = {
  util: [],
  model: [],
  shares: [],
  a2a: [],
  config: ['a2a'],
  auth: [],
  limits: [],
  tasks: [],
  usage: ['tasks'],
  telemetry: [],
  upstream: ['auth'],
  push: ['a2a', 'tasks'],
  cards: ['a2a', 'upstream'],
  kubernetes: ['config'],
  stores: ['limits', 'tasks', 'push'],
  registry: CORE,
  pipeline: [...CORE, 'registry'],
  server: [...CORE, 'registry', 'pipeline'],
  admin: ['tasks', 'usage', 'cards'],
  cli: [...CORE, 'config', 'kubernetes', 'stores', 'registry', 'pipeline', 'server', 'admin'],
};

/** Policy and the pipeline work on messages and facts, so that another binding leaves them alone. */
const WIRE_FREE = [...POLICY, 'shares', 'pipeline'];
const WIRE = /^(node:https?2?|jsonc-parser|a2a\/bindings\/sse.*|a2a\/json\/scan\.js)$/;

const source = process.argv[2] ?? fileURLToPath(new URL('../src', import.meta.url));
const problems = [];
const graph = new Map();
for (const name of readdirSync(source, { recursive: true }).filter((name) => /\.tsx?$/.test(name))) {
  const file = name.replaceAll('\\', '/');
  const [folder] = file.split('/');
  const allowed = [folder, 'util', ...(folder === 'util' ? [] : ['model', 'shares']), ...(MAY_IMPORT[folder] ?? [])];
  const targets = [];
  graph.set(file.replace(/\.tsx?$/, '.js'), targets);
  for (const [, specifier] of readFileSync(`${source}/${file}`, 'utf8').matchAll(
    /(?:from |import\(?\s*)'([^'\s]*)'/g,
  )) {
    const isLocal = specifier.startsWith('.');
    const target = isLocal ? join(dirname(file), specifier) : specifier;
    if (WIRE_FREE.includes(folder) && WIRE.test(target)) {
      problems.push(`src/${file} imports ${target}, but ${folder} knows nothing of the wire; go through a codec`);
    }
    if (!isLocal) continue;
    targets.push(target);
    const isSettingsType = target === 'config/settings.js' && folder !== 'model' && folder !== 'util';
    if (!allowed.includes(target.split('/')[0]) && !isSettingsType) {
      problems.push(`src/${file} imports ${target}, but ${folder} may import only: ${allowed.join(', ')}`);
    }
  }
}

const visited = new Set();
function findCycles(file, path) {
  if (path.includes(file)) {
    const cycle = [...path.slice(path.indexOf(file)), file].map((it) => `src/${it.replace(/\.js$/, '.ts')}`);
    problems.push(`these files import each other; move what they share: ${cycle.join(' -> ')}`);
  }
  if (visited.has(file)) return;
  visited.add(file);
  for (const target of graph.get(file) ?? []) findCycles(target, [...path, file]);
}
for (const file of graph.keys()) findCycles(file, []);

for (const problem of problems) console.error(problem);
process.exitCode = problems.length > 0 ? 1 : 0;
