import { setPriority } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { Caller } from '../caller.js';
import { atRate, eventually, nowMs } from '../clock.js';
import { median, number, printTable, progress, quantile, verdict } from '../figures.js';

const MiB = 2 ** 20;
const BUDGET_MIB = 128;
const HEAP_MIB = 256;
const CALLS_A_SECOND = 20;
/** A call that takes longer has failed. */
const PATIENCE_MS = 10_000;

const BEARER = { schemes: { token: { type: 'http', scheme: 'bearer' } } };
const OPTIONAL_TOKEN = { ...BEARER, requirements: [{ token: [] }, {}] };
const ONE_CALL = [{ per: 'caller', requests: 1, window: '1h', overrides: { 'bench:caller-0': 1_000_000 } }];

/** What it is, its name in programs/unruly-caller.js, and how it changes the gateway. `unwell`: the agent is at fault. */
const LOADS = [
  ['10 paused uploads of 16 MiB, anonymous', 'pausedUploads'],
  ['80 unread streams with an 8 MiB event', 'unreadStreams'],
  ['32 sends of 14 MiB that get no answer', 'silentAgent'],
  ['15 MiB of number pairs, retried over the limit', 'pairs', { agent: { limits: ONE_CALL } }],
  ['The same with no limit', 'pairs'],
  ['The same, malformed', 'malformed'],
  ['1.2 million keys in `params`', 'keys'],
  ['Replies of 60 MiB of pairs', 'largeReplies', { unwell: true }],
  ['8 streams of tokens at full speed', 'tokens', { unwell: true }],
  ['8 streams of comments at full speed', 'comments', { unwell: true }],
  ['Anonymous sends at full speed into a 16 MiB store', 'smallSends', { config: { store: { maxSize: '16MiB' } } }],
  ['1,100 idle connections, with 1,024 descriptors', 'idleConnections', { descriptors: 1024 }],
  ['32 silent tasks that end with 30 MiB', 'largeEndings', { agent: { tasks: { followUp: '1s' } } }],
  ['Lists of 50 tasks with 1.5 MiB each', 'lists'],
  ['Notifications at full speed', 'notifications', { agent: { push: { mode: 'relay', allowPrivate: true } } }],
];

/** A gateway with the usual agent and an unruly one, which `work` may load. All of it ends with `work`. */
async function withSite(rig, { agent, config, replicas = 1, ...shape }, work) {
  const agents = Array.from({ length: replicas }, () => rig.helper('unruly-agent'));
  const urls = await Promise.all(agents.map((each) => each.order('start')));
  const unruly = rig.helper('unruly-caller');
  // It shares its core with the measured caller, who must not wait for it there.
  setPriority(unruly.child.pid, 19);
  const target = await rig.start(rig.soleGateway, {
    ...shape,
    unchecked: true,
    adapt: (base) => ({
      ...base,
      publicUrl: `http://${base.listen}`,
      overload: { maxBufferedBytes: `${BUDGET_MIB}MiB` },
      store: base.store.redis ? base.store : { ...base.store, ...config?.store },
      agents: { ...base.agents, unruly: { url: urls, security: OPTIONAL_TOKEN, ...agent } },
    }),
  });
  const [other, same] = ['agent-0', 'unruly'].map(
    (name) => new Caller(target.url, { tokens: rig.tokens.slice(0, 1), paths: [`/agents/${name}/`] }),
  );
  const site = { url: target.url, path: '/agents/unruly/', agentUrl: urls[0], token: rig.tokens[1] };
  const load = (name, argument) => unruly.order('start', { ...site, load: name, argument });
  try {
    return await work({ target, agents, other, same, load, answers: () => unruly.order('answers') });
  } finally {
    for (const program of [unruly, ...agents]) program.child.kill('SIGKILL');
    await Promise.all([other.close(), same.close()]);
    await rig.finish(target);
  }
}

/** Calls at a fixed rate. A call that fails, for any reason, is counted and not timed. */
async function measure(act, count, rate = CALLS_A_SECOND) {
  const calls = [];
  const patiently = () => Promise.race([act().catch(() => undefined), sleep(PATIENCE_MS, undefined, { ref: false })]);
  await atRate(rate, Math.ceil(count), () => calls.push(patiently()));
  const delays = (await Promise.all(calls)).filter((ms) => ms !== undefined);
  return { failed: calls.length - delays.length, p50: median(delays), p99: quantile(delays, 0.99) };
}

async function probe({ adminUrl }) {
  const began = nowMs();
  for (const path of ['/healthz', '/metrics']) {
    const response = await fetch(adminUrl + path, { headers: { connection: 'close' } });
    if (!(await response.text()) || !response.ok) throw new Error(`${path} answered ${response.status}`);
  }
  return nowMs() - began;
}

const peakMiB = ({ program }) => program.residentBytes('VmHWM') / MiB;
const inWords = (answers) => Object.entries(answers).map(([answer, count]) => `${answer} ×${number(count)}`);

function judged(quiet, { failed, p50, p99 }) {
  const isMet = failed === 0 && (p50 <= 5 * quiet.p50 || p50 < 25);
  return `${number(quiet.p50, 1)} → ${number(p50, 1)} (${number(p99)}), ${failed} failed: ${verdict(isMet)}`;
}

async function besideLoads(rig) {
  const { seconds, warmUp, loads } = rig.options;
  const rows = [];
  for (const [what, name, shape = {}] of LOADS.filter(([, name]) => loads?.includes(name) ?? true)) {
    progress(`  ${what}`);
    const row = await withSite(rig, shape, async ({ target, other, same, load, answers }) => {
      const both = (time) => [other, same].map((caller) => measure(() => caller.call(), time * CALLS_A_SECOND));
      await Promise.all([other, same].map((caller) => caller.saturate({ seconds: warmUp / 6, connections: 1 })));
      const quiet = await Promise.all(both(seconds / 2));
      await load(name);
      const [probes, ...loaded] = await Promise.all([
        measure(() => probe(target), seconds * 2, 1),
        ...both(seconds * 2),
      ]);
      return [
        judged(quiet[0], loaded[0]),
        shape.unwell ? '' : judged(quiet[1], loaded[1]),
        `${probes.failed}: ${verdict(probes.failed === 0)}`,
        number(peakMiB(target)),
        inWords(await answers()).join(', '),
      ];
    });
    rows.push([what, ...row]);
  }
  printTable(
    'Beside a heavy user',
    `A caller makes ${CALLS_A_SECOND} calls a second to each agent: its p50 in ms when quiet → under the load (p99). ` +
      `No call may fail, and p50 must stay within 5 times, or under 25 ms. Buffers are ${BUDGET_MIB} MiB.`,
    ['Load', 'To another agent', 'To the same agent', 'Probes failed', 'Peak resident, MiB', 'The heavy user got'],
    rows,
  );
}

async function largestBodies(rig) {
  const bound = HEAP_MIB + 2 * BUDGET_MIB + 256;
  const shape = { env: { NODE_OPTIONS: `--max-old-space-size=${HEAP_MIB}` } };
  const rows = [];
  for (const [what, name] of [
    ['A request of 15.9 MiB of `{}`', 'emptyObjects'],
    ['A reply of 60 MiB of number pairs', 'largeReply'],
  ]) {
    await withSite(rig, shape, async ({ target, load, answers }) => {
      await load(name);
      const [got, peak] = [await answers(), peakMiB(target)];
      rows.push([what, inWords(got), `${number(peak)}: ${verdict(got[200] === 1 && peak <= bound)}`]);
    });
  }
  const head = ['Body', 'Answer', `Peak resident, MiB, at most ${bound}`];
  printTable('The largest bodies', `The heap is ${HEAP_MIB} MiB, and buffers are ${BUDGET_MIB} MiB.`, head, rows);
}

async function brokenReplica(rig) {
  const count = rig.options.quick ? 50 : 500;
  const rows = [];
  for (const [what, spoil] of [
    ['Answers 503', (agent) => agent.order('fail')],
    ['Is frozen', (agent) => agent.child.kill('SIGSTOP')],
  ]) {
    await withSite(rig, { replicas: 2 }, async ({ agents, same }) => {
      await same.saturate({ count: 50, connections: 2 });
      await spoil(agents[1]);
      const { failed } = await measure(() => same.call(), count, 50);
      rows.push([what, `${number((failed / count) * 100, 1)}: ${verdict(failed < count * 0.05)}`]);
    });
  }
  const note = `${count} calls at 50 a second. One that takes over ${PATIENCE_MS / 1000} s has failed.`;
  printTable('One of two replicas', note, ['The replica', 'Calls failed, %, under 5'], rows);
}

async function silentTasks(rig) {
  const { quick, silentTasks: tasks } = rig.options;
  const seconds = quick ? 3 : 60;
  const shape = { agent: quick ? { tasks: { followUp: '1s' } } : {} };
  await withSite(rig, shape, async ({ target: { program, metrics }, same, load, answers }) => {
    await same.saturate({ seconds: rig.options.warmUp });
    const sends = await program.cpuOf(() => same.saturate({ seconds: rig.options.seconds }));
    await load('silentTasks', tasks);
    if ((await answers())[200] !== tasks) throw new Error(`The silent tasks got ${inWords(await answers())}.`);
    const followUps = async () => (await metrics())('task_follow_ups_total');
    await eventually(async () => (await followUps()) > 0 || sleep(1000, false));
    const [countBefore, cpuBefore] = [await followUps(), program.cpu()];
    await sleep(seconds * 1000);
    const cpu = program.cpu() - cpuBefore;
    const count = (await followUps()) - countBefore;
    const [perSend, perFollowUp, busy] = [sends.cpu / sends.calls, cpu / count, cpu / seconds / 1e4];
    printTable(
      `${number(tasks)} silent tasks`,
      `Over ${seconds} s with no caller. All of the gateway's CPU in that time is counted against the follow-ups.`,
      ['Follow-ups', 'CPU per send, µs', 'CPU per follow-up, µs', '÷ a send, at most 2', 'Core busy, %, at most 25'],
      [
        [
          number(count),
          number(perSend),
          number(perFollowUp),
          `${number(perFollowUp / perSend, 2)}: ${verdict(perFollowUp <= 2 * perSend)}`,
          `${number(busy, 1)}: ${verdict(busy <= 25)}`,
        ],
      ],
    );
  });
}

export const FAIRNESS_PARTS = {
  neighbours: besideLoads,
  bodies: largestBodies,
  replicas: brokenReplica,
  silent: silentTasks,
};
