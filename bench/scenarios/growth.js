import { setTimeout as sleep } from 'node:timers/promises';
import { column, median, number, printTable, progress, ratios, spread, verdict } from '../figures.js';
import { completeStreams } from '../streams.js';
import { measureCalls } from './calls.js';

// Two gateways with the same config differ by up to about this much.
const NOISE = 1.1;
const CARD_REFRESH_SECONDS = 60;

async function compare({ options, start, soleGateway, agent }, title, note, shapes, bound) {
  const targets = [];
  const open = [];
  for (const shape of shapes) {
    const target = await start(soleGateway, shape);
    if (shape.fill) progress(`  storing ${number(shape.fill)} tasks`);
    if (shape.streams) open.push(...(await target.caller.openStreams(shape.streams)));
    // Every agent and every consumer is called before anything is measured.
    await target.caller.saturate({ count: shape.fill ?? Math.max(shape.agents ?? 0, shape.consumers ?? 0) * 2 });
    await target.caller.saturate({ seconds: options.warmUp });
    targets.push(target);
  }
  const results = await measureCalls(targets, options);
  const cpuOf = (target) => results.get(target).map(({ cpu }) => cpu);
  const judged = (growth) => spread(growth, 2) + (bound ? `: ${verdict(median(growth) <= bound)}` : '');
  printTable(
    title,
    note,
    [
      'Gateway',
      'CPU per call, µs',
      bound ? `÷ the first, at most ${bound}` : '÷ the first',
      'Resident without mapped files, MiB',
    ],
    targets.map((target, nth) => [
      target.label,
      column(results.get(target), 'cpu'),
      nth === 0 ? '' : judged(ratios(cpuOf(target), cpuOf(targets[0]))),
      number(target.program.residentBytes('RssAnon') / 2 ** 20),
    ]),
  );
  await completeStreams(agent, open);
  return targets;
}

async function printIdleCost(targets, seconds) {
  const before = targets.map(({ program }) => program.cpu());
  await sleep(seconds * 1000);
  printTable(
    'At rest',
    `Health checks, card fetches, sweeps and garbage collection over ${seconds} s with no calls.`,
    ['Gateway', 'Core busy, %'],
    targets.map(({ label, program }, nth) => [label, number((program.cpu() - before[nth]) / seconds / 1e4, 1)]),
  );
}

const sized = (what, counts) => counts.map((count) => ({ [what]: count, label: `${number(count)} ${what}` }));

export async function agents(rig) {
  const { agents } = rig.options;
  const many = `${number(agents)} agents`;
  const targets = await compare(
    rig,
    'Growth with agents',
    'Calls go to the called agents in turn, each from every caller.',
    [
      { label: '10 agents on one host', agents: 10 },
      { label: `${many} on one host, 10 called`, agents, called: 10 },
      { label: `${many} on one host, all called`, agents },
      { label: `${many} on a host each, 10 called`, agents, hosts: agents, called: 10 },
      { label: `${many} on a host each, all called`, agents, hosts: agents },
    ],
  );
  await printIdleCost(targets, rig.options.quick ? 1 : CARD_REFRESH_SECONDS);
}

export const consumers = (rig) =>
  compare(
    rig,
    'Growth with consumers',
    "Calls carry every consumer's API key in turn.",
    sized('consumers', [10, rig.options.consumers]),
  );

export const rules = (rig) =>
  compare(
    rig,
    'A cached token and a rule',
    'Each gateway has 100 callers, who own their tasks.',
    [
      { label: 'API keys, no rule', consumers: 100 },
      {
        label: 'RS256 tokens with groups, one rule',
        issuer: { groupsClaim: 'groups' },
        defaults: { require: 'operation != "SendMessage" || "bench:ops" in caller.groups' },
      },
    ],
    1.05,
  );

export const streams = (rig) =>
  compare(
    rig,
    'Growth with open streams',
    'The streams are idle, and open to the agent that is called.',
    [{ label: 'No streams' }, { label: `${number(rig.options.streams)} streams`, streams: rig.options.streams }],
    NOISE,
  );

export const stored = (rig) =>
  compare(
    rig,
    'Growth with stored tasks',
    'The store is filled by real calls.',
    [{ label: 'A new store' }, { label: `${number(rig.options.tasks)} stored tasks`, fill: rig.options.tasks }],
    NOISE,
  );
