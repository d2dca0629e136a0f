import { column, interleave, median, number, printTable, progress, ratios, spread, verdict } from '../figures.js';
import { completeStreams } from '../streams.js';
import { measureCalls } from './calls.js';

// Two gateways with the same config differ by up to about this much.
const NOISE = 1.1;

async function compare({ options, start, soleGateway, agent }, title, note, shapes) {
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
  const results = await interleave(targets, options.rounds, async (target) => {
    // Idle connections to agents closed during the other gateway's turn, which steady traffic would not let them.
    await target.program.cpuOf(() => target.caller.saturate({ count: target.caller.paths.length }));
    return measureCalls(target, options.seconds);
  });
  const [small, large] = targets.map((target) => results.get(target).map(({ cpu }) => cpu));
  const growth = ratios(large, small);
  printTable(
    title,
    `${note} Large ÷ small: ${spread(growth, 2)}; at most ${NOISE}: ${verdict(median(growth) <= NOISE)}.`,
    ['Gateway', 'CPU per call, µs', 'Resident without mapped files, MiB'],
    targets.map((target) => [
      target.label,
      column(results.get(target), 'cpu'),
      number(target.program.residentBytes('RssAnon') / 2 ** 20),
    ]),
  );
  await completeStreams(agent, open);
}

const sized = (what, counts) => counts.map((count) => ({ [what]: count, label: `${number(count)} ${what}` }));

export const agents = (rig) =>
  compare(rig, 'Growth with agents', 'Calls go to every agent in turn.', sized('agents', [10, rig.options.agents]));

export const consumers = (rig) =>
  compare(
    rig,
    'Growth with consumers',
    "Calls carry every consumer's API key in turn.",
    sized('consumers', [10, rig.options.consumers]),
  );

export const streams = (rig) =>
  compare(rig, 'Growth with open streams', 'The streams are idle, and open to the agent that is called.', [
    { label: 'No streams' },
    { label: `${number(rig.options.streams)} streams`, streams: rig.options.streams },
  ]);

export const stored = (rig) =>
  compare(rig, 'Growth with stored tasks', 'The store is filled by real calls.', [
    { label: 'A new store' },
    { label: `${number(rig.options.tasks)} stored tasks`, fill: rig.options.tasks },
  ]);
