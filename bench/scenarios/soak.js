import { setTimeout as sleep } from 'node:timers/promises';
import { eventually, nowMs } from '../clock.js';
import { median, number, printTable, progress, verdict } from '../figures.js';
import { completeStreams } from '../streams.js';

const SLOTS = 40;
const SAMPLES = 10;
const CYCLES_PER_RELOAD = 5;
const FLAT = 1.1;
/** A replica's last call leaves a timer for up to 5 s, which would notice a silent agent. */
const REST_MS = 6000;
// A connection to the collector or the admin listener comes and goes, with its timers. A leak counts in thousands.
const SLACK = { files: 5, timers: 10 };

/** Each `generation` changes the agents' settings, so a reload replaces their pools, cards and authenticators. */
const defaults = (generation, openTasks = 10_000) => ({
  upstreamAuth: 'none',
  maxStreamsPerCaller: SLOTS,
  maxOpenTasksPerCaller: openTasks,
  tasks: { followUp: '3s', retention: '30s', contextRetention: '30s' },
  timeouts: { connect: `${5000 + generation}ms` },
});

export async function soak(rig) {
  const { options, start, soleGateway, agent } = rig;
  // Its libraries would weigh on the load of every other scenario.
  const { adapt, useEach } = await (await import('../features.js')).everyFeature(rig);
  const gateway = await start(soleGateway, { agents: 10, defaults: defaults(0), probe: true, adapt });
  const { caller, program } = gateway;
  let cycles = 0;
  let reloads = 0;
  let disconnects = 0;
  let slowSends = 0;

  async function reload(openTasks) {
    gateway.configure(defaults(++reloads, openTasks));
    const isDone = async () => (await gateway.metrics())('config_reloads_total', 'result="ok"') >= reloads;
    if (!(await eventually(isDone))) throw new Error('The gateway did not reload.');
  }

  /**
   * About a second of calls and of streams, half of which are dropped, with a reload under them now and then.
   * The streams are all one caller's, whose slots are counted at the end.
   */
  async function cycle() {
    const streams = await caller.openStreams(40, { caller: 0 });
    await Promise.all([
      caller.steady({ rate: options.rate, seconds: 1 }),
      agent.order('emit', { count: 400, rate: 1000, bytes: 100 }),
      sleep(200).then(() => Promise.all(streams.slice(20).map(({ hangUp }) => hangUp()))),
      ...Array.from({ length: 5 }, () => caller.abandonCall(800, { caller: 0 })),
      ...Array.from({ length: 5 }, (_, nth) => sleep(nth * 150).then(() => useEach(gateway))),
      cycles++ % CYCLES_PER_RELOAD === 0 && reload(),
    ]);
    disconnects += 25;
    await completeStreams(agent, streams);
  }

  async function atRest() {
    // Only the agent knows which abandoned sends reached it. The gateway must learn the task of each.
    const reached = await agent.order('slowSends');
    caller.made.tasks += reached - slowSends;
    slowSends = reached;
    await eventually(async () => (await gateway.metrics())('tasks_finished_total') >= caller.made.tasks);
    await caller.close();
    await agent.order('closeIdleConnections');
    await sleep(REST_MS);
    return { files: program.openFiles(), timers: await program.order('timers') };
  }

  await cycle();
  const before = await atRest();
  const begun = nowMs();
  const samples = [];
  for (let sample = 1; sample <= SAMPLES; sample++) {
    do await cycle();
    while (nowMs() - begun < (options.minutes * 60_000 * sample) / SAMPLES);
    const live = (await program.order('liveBytes')) / 2 ** 20;
    const resident = program.residentBytes('RssAnon') / 2 ** 20;
    samples.push({ minute: (nowMs() - begun) / 60_000, calls: caller.made.calls, live, resident });
    progress(`  sample ${sample} of ${SAMPLES}: ${number(live, 1)} MiB live`);
  }
  const after = await atRest();
  const metric = await gateway.metrics();
  const upstream = await agent.order('openStreams');
  await reload(SLOTS);
  const slots = await freeSlots(gateway, agent);

  printTable(
    'Soak',
    `${number(caller.made.calls)} calls and streams, ${number(disconnects)} disconnects and ${reloads} reloads.`,
    ['Minute', 'Calls', 'Live after garbage collection, MiB', 'Resident without mapped files, MiB'],
    samples.map((at) => [number(at.minute, 1), number(at.calls), number(at.live, 1), number(at.resident)]),
  );
  const growth = (figure) => {
    const values = samples.map((sample) => sample[figure]);
    const ratio = median(values.slice(-3)) / median(values.slice(2, 5));
    return [number(ratio, 2), `at most ${FLAT}`, verdict(ratio <= FLAT)];
  };
  const leak = (what) => [after[what], `${before[what]} before`, verdict(after[what] <= before[what] + SLACK[what])];
  const exactly = (value, wanted) => [value, wanted, verdict(value === wanted)];
  printTable(
    'After the soak',
    'Memory compares the last three samples with the third to the fifth.',
    ['What', 'Found', 'Expected', 'Verdict'],
    [
      ['Growth of live memory', ...growth('live')],
      ['Growth of resident memory', ...growth('resident')],
      ['Sockets and files', ...leak('files')],
      ['Timers', ...leak('timers')],
      ['Streams open at the gateway', ...exactly(metric('streams_active'), 0)],
      ['Streams open at the agent', ...exactly(upstream, 0)],
      ["One caller's free stream and task slots", ...exactly(slots, SLOTS * caller.paths.length)],
    ],
  );
}

/** Opens one more stream than is allowed on every agent, and counts those that were let in. */
async function freeSlots({ caller }, agent) {
  const streams = [];
  for (let tried = 0; tried < (SLOTS + 1) * caller.paths.length; tried++) {
    await caller.openStream({ caller: 0 }).then(
      (stream) => streams.push(stream),
      (error) => {
        if (!error.message.includes('refused a stream: 429')) throw error;
      },
    );
  }
  await completeStreams(agent, streams);
  return streams.length;
}
