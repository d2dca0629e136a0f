import { spawnSync } from 'node:child_process';
import { createRequire } from 'node:module';
import { cpus, loadavg, release, totalmem } from 'node:os';
import { median, number, printTable, ratios, spread, verdict } from './figures.js';
import { redisServer } from './gateway.js';
import { nginx, traefik } from './peers.js';

// What is compared, its scenario, the two targets, the bound and the aim.
const RATIOS = [
  ['CPU per call, embedded store ÷ Traefik with telemetry', 'calls', 'gateway', 'traefik', 1, 0.5],
  ['CPU per call, Redis ÷ Traefik with telemetry', 'calls', 'gateway-redis', 'traefik', 1, 0.5],
  ['CPU per call, embedded store ÷ bare @fastify/http-proxy', 'calls', 'gateway', 'http-proxy', 1.2, 0.85],
  ["CPU per observed stream event ÷ Traefik's unobserved one", 'events', 'gateway', 'traefik', 2, 1.3],
  ['Memory per idle stream ÷ Traefik', 'memory', 'gateway', 'traefik', 0.4, 0.3],
  ['CPU per call ÷ the baseline build', 'calls', 'gateway', 'baseline', 1.25, 1],
  ['CPU per stream event ÷ the baseline build', 'events', 'gateway', 'baseline', 1.15, 1],
  ['Memory per idle stream ÷ the baseline build', 'memory', 'gateway', 'baseline', 1.2, 1],
];

function versionOf(program, flag) {
  const { stdout, stderr } = spawnSync(program, [flag], { encoding: 'utf8' });
  return `${stdout}${stderr}`.match(/\d+\.\d+\.\d+/)?.[0];
}

const VERSIONS = {
  'gateway-redis': () => `Redis ${versionOf(redisServer(), '--version')}`,
  traefik: () => `Traefik ${versionOf(traefik(), 'version')}`,
  nginx: () => `nginx ${versionOf(nginx(), '-v')}`,
  'http-proxy': () =>
    `@fastify/http-proxy ${createRequire(import.meta.url)('@fastify/http-proxy/package.json').version}`,
};

/** Fails when a program that one of the targets needs is missing. */
export function printMachine(targets) {
  const machine = `${cpus().length} cores of ${cpus()[0].model.trim()}, ${number(totalmem() / 2 ** 30)} GiB`;
  const programs = [
    `Linux ${release()}`,
    `Node ${process.versions.node}`,
    ...targets.map((name) => VERSIONS[name]?.()),
  ];
  console.log(`${machine}; ${programs.filter(Boolean).join(', ')}. Load average before: ${number(loadavg()[0], 2)}.`);
  console.log('Figures are medians of the rounds, with the lowest and the highest in brackets.');
}

export function printRatios(results) {
  const rows = RATIOS.flatMap(([what, scenario, above, below, bound, aim]) => {
    const figures = results[scenario];
    if (!figures?.[above] || !figures[below]) return [];
    const each = ratios(figures[above], figures[below]);
    return [[what, spread(each, 2), `${bound}: ${verdict(median(each) <= bound)}`, aim]];
  });
  if (rows.length > 0) printTable('Ratios', 'Taken within each round.', ['Ratio', 'Measured', 'Bound', 'Aim'], rows);
}

export function printVerified(verified) {
  const figures = ['calls', 'started', 'completed', 'spans', 'logLines'];
  const rows = [...new Set(verified.map(({ label }) => label))].map((label) => {
    const runs = verified.filter((run) => run.label === label);
    const total = (figure) => runs.reduce((sum, run) => sum + run[figure], 0);
    return [label, ...figures.map((figure) => (figure in runs[0] ? number(total(figure)) : ''))];
  });
  printTable(
    'Verification',
    'Every reply and event was checked. These are the calls made, warm-up included, and what was counted of them.',
    ['Proxy', 'Calls', 'Tasks started', 'Tasks completed', 'Server spans received', 'Access log lines'],
    rows,
  );
}
