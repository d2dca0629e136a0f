import { setTimeout as sleep } from 'node:timers/promises';
import { byName, column, interleave, number, printTable } from '../figures.js';
import { TARGETS } from '../rig.js';
import { completeStreams } from '../streams.js';

export async function memory({ options, start, finish, agent, soleGateway }) {
  const names = [soleGateway, 'baseline', 'traefik', 'nginx', 'http-proxy'].filter((name) =>
    options.targets.includes(name),
  );

  // A new process each time, because none gives freed memory back soon enough.
  async function measure({ name }) {
    const target = await start(name);
    const { caller, program } = target;
    await caller.saturate({ count: 1000 });
    await program.cpuOf(async () => completeStreams(agent, await caller.openStreams(50)));
    const before = program.residentBytes();
    const streams = await caller.openStreams(options.streams);
    await sleep(options.seconds * 500);
    const after = program.residentBytes();
    await completeStreams(agent, streams);
    await finish(target);
    return { each: (after - before) / options.streams / 1024, before: before / 2 ** 20, after: after / 2 ** 20 };
  }

  const targets = names.map((name) => ({ name }));
  const results = await interleave(targets, options.fewerRounds, measure);
  printTable(
    'Memory',
    `Resident memory with ${number(options.streams)} idle streams. No garbage collection is forced.`,
    ['Proxy', 'Per stream, KiB', 'Before, MiB', 'With the streams, MiB'],
    [...results].map(([{ name }, rounds]) => [
      TARGETS[name].label,
      column(rounds, 'each', 1),
      column(rounds, 'before'),
      column(rounds, 'after'),
    ]),
  );
  return byName(results, 'each');
}
