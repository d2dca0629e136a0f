import { mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { stringify } from 'yaml';
import { eventually } from '../clock.js';
import { standInCluster } from '../cluster.js';
import { column, median, number, printTable, verdict } from '../figures.js';

const MOST_MS = 10;
const AGENTS_PER_FILE = 25;
const CHANGES_PER_ROUND = 5;
const GAP_MS = 1000;
/** Health checks and card fetches would drown what is measured. */
const QUIET = { health: { interval: '0s' }, card: { refresh: '24h' } };

const CHANGES = {
  replica: ({ url }, amount) => ({ url: [{ url, weight: amount }] }),
  setting: (_, amount) => ({ timeouts: { idle: `${amount}s` } }),
};

export async function reload({ options, start, soleGateway, finishAll }) {
  async function measure(source, changed) {
    const folder = mkdtempSync(join(tmpdir(), 'a2a-bench-teams-'));
    let version = 0;
    const saved = new Map();
    const cluster = source === 'service' && (await standInCluster(folder));

    /** Each version changes one number of the first agent's. */
    function adapt(config) {
      const agents = Object.entries(config.agents).map(([name, agent], nth) => [
        name,
        { ...agent, card: { ...QUIET.card }, ...(nth === 0 && CHANGES[changed](agent, 100 + version)) },
      ]);
      const main = { ...config, defaults: { ...config.defaults, health: QUIET.health } };
      if (cluster) return { ...main, agents: {}, discovery: cluster.serve(Object.entries(config.agents)) };
      if (source === 'main') return { ...main, agents: Object.fromEntries(agents) };
      for (let first = 0; first < agents.length; first += AGENTS_PER_FILE)
        saved.set(first, stringify({ agents: Object.fromEntries(agents.slice(first, first + AGENTS_PER_FILE)) }));
      for (const first of saved.keys()) save(first);
      const allowShared = [...new Set(Object.values(config.agents).map(({ url }) => url))];
      return { ...main, agents: {}, include: [join(folder, '*.yaml')], sources: { allowShared } };
    }
    function save(first) {
      const file = join(folder, `team-${first}.yaml`);
      writeFileSync(`${file}.new`, saved.get(first).replace(/(?<=(idle|weight): )\d+/, 100 + version));
      renameSync(`${file}.new`, file);
    }

    const { program, configure } = await start(soleGateway, { agents: options.agents, adapt, unchecked: true });
    const applied = () => readFileSync(program.log, 'utf8').split('"changed agents.').length - 1;
    async function change() {
      version++;
      if (cluster) cluster.change(changed, 100 + version);
      else if (source === 'file') save(0);
      else configure();
      await Promise.all([eventually(() => applied() >= version), sleep(GAP_MS)]);
    }
    async function cpuMsOf(work) {
      const [before, began] = [program.cpu({ mainOnly: true }), performance.now()];
      await work();
      return { cpu: (program.cpu({ mainOnly: true }) - before) / 1000, took: performance.now() - began };
    }

    for (let n = 0; n < options.warmUp; n++) await change();
    const rounds = [];
    for (let round = 0; round < options.rounds; round++) {
      const busy = await cpuMsOf(async () => {
        for (let n = 0; n < CHANGES_PER_ROUND; n++) await change();
      });
      const idle = await cpuMsOf(() => sleep(busy.took));
      rounds.push({ ms: (busy.cpu - idle.cpu) / CHANGES_PER_ROUND, idle: (100 * idle.cpu) / idle.took });
    }
    await finishAll();
    if (cluster) cluster.stop();
    rmSync(folder, { recursive: true });
    return rounds;
  }

  const cases = [
    [`A replica's weight, in a file of ${AGENTS_PER_FILE}`, await measure('file', 'replica')],
    [`A timeout, in a file of ${AGENTS_PER_FILE}`, await measure('file', 'setting')],
    ["A Service's endpoint is replaced", await measure('service', 'replica')],
    ["A timeout, in a Service's annotation", await measure('service', 'setting')],
    ['A timeout, with every agent in the main file', await measure('main', 'setting')],
  ];
  const isMet = (rounds) => median(rounds.map(({ ms }) => ms)) < MOST_MS;
  printTable(
    'Reload',
    `One of ${number(options.agents)} agents changes. The CPU is the main thread's, less what it takes when idle.`,
    ['Change', 'CPU, ms', `Under ${MOST_MS} ms`, 'Idle, % of a core'],
    cases.map(([name, rounds]) => [name, column(rounds, 'ms', 1), verdict(isMet(rounds)), column(rounds, 'idle', 1)]),
  );
}
