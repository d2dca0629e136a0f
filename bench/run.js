// `npm run bench`. Markdown goes to stdout and progress to stderr. docs/performance.md describes the method.
import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { InvalidArgumentError, program } from 'commander';
import { progress } from './figures.js';
import { profile } from './profile.js';
import { startRig, TARGETS } from './rig.js';
import { calls } from './scenarios/calls.js';
import { events } from './scenarios/events.js';
import { FAIRNESS_PARTS } from './scenarios/fairness.js';
import { agents, consumers, rules, stored, streams } from './scenarios/growth.js';
import { latency } from './scenarios/latency.js';
import { memory } from './scenarios/memory.js';
import { reload } from './scenarios/reload.js';
import { scrape } from './scenarios/scrape.js';
import { sizes } from './scenarios/sizes.js';
import { soak } from './scenarios/soak.js';
import { translation } from './scenarios/translation.js';
import { printMachine, printRatios, printVerified } from './summary.js';

const MAIN = { calls, latency, events, memory };
const GROWTH = { agents, consumers, rules, streams, stored, sizes, translation, scrape, reload };
const SCENARIOS = { ...MAIN, ...GROWTH, ...FAIRNESS_PARTS, soak };
const GROUPS = { main: MAIN, growth: GROWTH, fairness: FAIRNESS_PARTS, all: SCENARIOS };
const SHARE_PROXIES = ['calls', 'latency', 'events'];

const DEFAULT_TARGETS = Object.keys(TARGETS).filter((name) => name !== 'baseline');

const QUICK = {
  rounds: 1,
  seconds: 0.5,
  warmUp: 0.5,
  latencySeconds: 1,
  rate: 100,
  streams: 200,
  agents: 50,
  consumers: 200,
  tasks: 2000,
  silentTasks: 1000,
  minutes: 0.2,
};

function positive(text) {
  if (!(Number(text) > 0)) throw new InvalidArgumentError('Write a number above zero.');
  return Number(text);
}

function among(choices, name) {
  if (!Object.hasOwn(choices, name)) program.error(`Unknown: ${name}. Choose from ${Object.keys(choices).join(', ')}.`);
  return name;
}

const listOf = (choices) => Object.keys(choices).join(', ');

program
  .name('npm run bench --')
  .argument(
    '[scenarios...]',
    `main (${listOf(MAIN)}), growth (${listOf(GROWTH)}), fairness (${listOf(FAIRNESS_PARTS)}), soak, all; main unless named`,
  )
  .option('--targets <names>', 'proxies to measure, with commas', (text) => text.split(','), DEFAULT_TARGETS)
  .option('--rounds <count>', 'rounds; memory and sizes take half as many', positive, 5)
  .option('--seconds <seconds>', "one proxy's time in a round", positive, 4)
  .option('--warm-up <seconds>', 'load before anything is measured', positive, 12)
  .option('--latency-seconds <seconds>', "one proxy's time in all, for latency", positive, 60)
  .option('--rate <calls>', 'calls a second, for latency and soak', positive, 500)
  .option('--streams <count>', 'idle streams, for memory and streams', positive, 5000)
  .option('--agents <count>', 'for agents, scrape and reload', positive, 1000)
  .option('--consumers <count>', 'for consumers', positive, 10_000)
  .option('--tasks <count>', 'for stored', positive, 1_000_000)
  .option('--silent-tasks <count>', 'for silent', positive, 50_000)
  .option('--loads <names>', 'for neighbours: only these of programs/unruly-caller.js', (text) => text.split(','))
  .option('--minutes <minutes>', 'for soak', positive, 10)
  .option('--quick', 'make everything small, to see that it works; the figures mean nothing')
  .option('--profile <file>', 'compare nothing, and write a CPU profile of the gateway under calls, events or agents')
  .option('--binary <file>', 'a built gateway, in place of building this checkout')
  .option('--baseline <file>', 'another built gateway, to measure beside this one')
  .parse();

const given = program.opts();
const shrunk = Object.entries(given.quick ? QUICK : {}).filter(
  ([name]) => program.getOptionValueSource(name) !== 'cli',
);
const options = { ...given, ...Object.fromEntries(shrunk) };
options.fewerRounds = Math.ceil(options.rounds / 2);
if (options.baseline) options.targets = [...options.targets, 'baseline'];
for (const name of options.targets) among(TARGETS, name);
const chosen = (program.args.length > 0 ? program.args : [options.profile ? 'calls' : 'main']).flatMap((name) =>
  Object.hasOwn(GROUPS, name) ? Object.keys(GROUPS[name]) : among({ ...GROUPS, ...SCENARIOS }, name),
);

function build() {
  const inRoot = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));
  execFileSync(process.execPath, [inRoot('scripts/build.js')], { stdio: ['ignore', 2, 2] });
  return inRoot('dist/cli/main.js');
}

async function run() {
  if (options.profile) among({ calls, events, agents }, chosen.join());
  const hasPeers = !options.profile && chosen.some((name) => name in MAIN);
  printMachine(hasPeers ? options.targets : options.targets.slice(0, 1));
  options.binary ??= build();
  const rig = await startRig(options);
  const results = {};
  for (const [index, name] of chosen.entries()) {
    progress(name);
    results[name] = await (options.profile ? profile(rig, name) : SCENARIOS[name](rig));
    if (!SHARE_PROXIES.includes(name) || !SHARE_PROXIES.includes(chosen[index + 1])) await rig.finishAll();
  }
  printRatios(results);
  if (rig.verified.length > 0) printVerified(rig.verified);
}

for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));
await run().catch((error) => program.error(`The run is void. ${error.message}`));
// Quick figures mean nothing, so they miss no target.
process.exit(options.quick ? 0 : process.exitCode);
