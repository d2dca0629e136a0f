import { writeFileSync } from 'node:fs';
import { number, printTable } from './figures.js';
import { measureEvents } from './scenarios/events.js';

const SHOWN = 40;

/** Taken before the profiler starts, because it has a thread of its own. */
async function printThreads(program, load) {
  const before = program.cpu({ mainOnly: true });
  const { count, cpu } = await program.cpuOf(async () => ({ count: await load() }));
  const main = program.cpu({ mainOnly: true }) - before;
  printTable(
    'CPU by thread',
    "The other threads are LMDB's writer, and V8's garbage collector and compiler.",
    ['Threads', 'µs each', '%'],
    Object.entries({ Main: main, Others: cpu - main }).map(([name, time]) => [
      name,
      number(time / count, 1),
      number((100 * time) / cpu, 1),
    ]),
  );
}

/** Writes a CPU profile of the gateway's main thread under the load of `calls`, `events` or `agents`, and prints its top. */
export async function profile({ options, start, soleGateway, agent }, scenario) {
  const target = await start(soleGateway, { probe: true, agents: scenario === 'agents' ? options.agents : 1 });
  const load = async (seconds) =>
    scenario === 'events'
      ? (await measureEvents(agent, target, seconds)).count
      : (await target.caller.saturate({ seconds })).calls;
  await load(options.warmUp);
  await printThreads(target.program, () => load(options.seconds * options.rounds));
  await target.program.order('startProfile');
  const count = await load(options.seconds * options.rounds);
  const recorded = await target.program.order('stopProfile');
  writeFileSync(options.profile, JSON.stringify(recorded));

  const frames = new Map(recorded.nodes.map(({ id, callFrame }) => [id, callFrame]));
  const placeOf = ({ url }) => url.replace(/^.*\/(node_modules|dist|\.build-[^/]*)\//, '');
  const functionOf = (frame) => `\`${frame.functionName || '(anonymous)'}\` ${placeOf(frame)}:${frame.lineNumber + 1}`;
  const partOf = (frame) =>
    placeOf(frame).match(/^(node:|(@[^/]+\/)?[^/]+)/)?.[0] ?? 'native code and garbage collection';

  for (const [what, nameOf] of Object.entries({ Part: partOf, Function: functionOf })) {
    const own = new Map();
    for (const [index, id] of recorded.samples.entries()) {
      if (frames.get(id).functionName === '(idle)') continue;
      const name = nameOf(frames.get(id));
      own.set(name, (own.get(name) ?? 0) + recorded.timeDeltas[index]);
    }
    const total = [...own.values()].reduce((sum, time) => sum + time, 0);
    printTable(
      `Profile by ${what.toLowerCase()}`,
      `Own time over ${number(count)} ${scenario === 'events' ? 'events' : 'calls'}, with the profiler's overhead. The profile is in ${options.profile}.`,
      [what, 'µs each', '%'],
      [...own]
        .sort(([, a], [, b]) => b - a)
        .slice(0, SHOWN)
        .map(([name, time]) => [name, number(time / count, 1), number((100 * time) / total, 1)]),
    );
  }
}
