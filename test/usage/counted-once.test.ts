import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { decodeReply } from '../../src/a2a/json/reply.js';
import { settingsFrom } from '../../src/config/load.js';
import { Ledger } from '../../src/tasks/ledger.js';
import { addReports, MAX_REMEMBERED, spendOf } from '../../src/tasks/lifecycle/tally.js';
import { CHARGES, chargeEntry } from '../../src/tasks/storage/charges.js';
import { spentUntil, withCharges } from '../../src/usage/budgets.js';
import { DayTable, MAX_ROWS } from '../../src/usage/day-table.js';
import { UsageMeter } from '../../src/usage/meter.js';
import { toCsv } from '../../src/usage/report.js';
import { DAY_MS, dayOf, USAGE } from '../../src/usage/rollups.js';
import { cleanUp } from '../support/cleanup.js';
import { DIALECT, recordingMetrics, stopClock } from '../tasks/ledger.js';
import { onEachStore, silent } from '../tasks/stores.js';

const settings = settingsFrom({
  prices: { default: { input: 1e6, output: 0 } },
  agents: { echo: { url: 'http://agent.test' } },
});
const read = (result, usage = {}) => decodeReply(200, Buffer.from(JSON.stringify({ result })), { usage }).facts;
const counts = ([promptTokenCount, candidatesTokenCount]) => ({ promptTokenCount, candidatesTokenCount });
const TOTAL = 'https://kagent.dev/extensions/usage/v1';

function gatewayOn(store) {
  const metrics = {
    ...recordingMetrics().metrics,
    tokens: 0,
    tokensUsed: (_a, _t, input) => (metrics.tokens += input),
  };
  const usage = new UsageMeter({ store, settings: () => settings, metrics, log: silent });
  const ledger = new Ledger({
    store,
    metrics,
    usage,
    log: silent,
    agents: () => new Map([['echo', settings.agents.echo]]),
  });
  cleanUp(() => ledger.close());
  async function call(method, taskId) {
    const agent = { name: 'echo', settings: settings.agents.echo, hasOwnership: false };
    const tracker = await ledger.check(agent, { method, dialect: DIALECT, taskId }, undefined, '192.0.2.1');
    await tracker.begin({ replica: 'one', pollable: false }, () => {});
    return tracker;
  }
  const sums = async (from = dayOf(Date.now()) - 1) =>
    (await usage.report({ by: 'agent', from, to: dayOf(Date.now()) }))[0];
  return { ledger, usage, metrics, call, sums };
}

/** Every event of a task that makes these model calls, and the task as a poll shows it after each. */
function story(id, calls, style) {
  const key = style === 'adk' ? 'adk_usage_metadata' : 'kagent_usage_metadata';
  const [messages, artifacts, events, polls] = [[], [], [], []];
  let merged = {};
  function after(event, status) {
    merged = { ...merged, ...event.metadata };
    events.push({ [event.artifact ? 'artifactUpdate' : 'statusUpdate']: { taskId: id, ...event } });
    polls.push({ task: { id, status, history: [...messages], artifacts: [...artifacts], metadata: merged } });
  }
  const working = { state: 'TASK_STATE_WORKING' };
  for (const [nth, { tokens, onArtifact }] of calls.entries()) {
    after({ status: working, metadata: { [key]: counts([999, 9]), adk_partial: true } }, working);
    const own = { [key]: counts(tokens) };
    const metadata = { ...own, adk_partial: false, ...(style === 'adk' && { adk_event_id: `e${nth}` }) };
    if (onArtifact) {
      artifacts.push({ artifactId: `a${nth}`, parts: [], metadata: own });
      after({ artifact: artifacts.at(-1), metadata }, working);
    } else {
      messages.push({ messageId: `m${nth}`, role: 'ROLE_AGENT', parts: [{ data: own }], metadata: own });
      const status = { ...working, message: messages.at(-1) };
      after({ status, metadata }, status);
    }
  }
  const sum = (side) => calls.reduce((all, { tokens }) => all + tokens[side], 0);
  const usage = { inputTokens: sum(0), outputTokens: sum(1) };
  const last = { [key]: counts(calls.at(-1).tokens) };
  const status = { state: 'TASK_STATE_COMPLETED', message: { messageId: 'last', role: 'ROLE_AGENT', metadata: last } };
  messages.push(status.message);
  after({ status, metadata: { ...last, ...(style === 'total' && { [TOTAL]: usage }) } }, status);
  return { events, polls, usage };
}

onEachStore(
  (open) => {
    it('counts usage once, however observations repeat and interleave on two gateways', async () => {
      const store = await open();
      const gateways = [gatewayOn(store), gatewayOn(store)];
      const expected = { inputTokens: 0, outputTokens: 0, reported: 0 };
      // Few values, so that different calls often have equal counts.
      const modelCall = fc.record({
        tokens: fc.tuple(fc.constantFrom(10, 20), fc.constantFrom(1, 2)),
        onArtifact: fc.boolean(),
      });
      const repeat = fc.record({
        via: fc.constantFrom('GetTask', 'SubscribeToTask', 'webhook', 'flush'),
        what: fc.nat(),
        when: fc.nat(),
        gateway: fc.nat(1),
        overlaps: fc.boolean(),
      });
      const styles = fc.constantFrom('adk', 'kagent', 'total');
      const property = fc.asyncProperty(
        fc.array(modelCall, { minLength: 1, maxLength: 4 }),
        styles,
        fc.array(repeat, { maxLength: 12, size: 'max' }),
        async (calls, style, repeats) => {
          const id = `task${++expected.reported}`;
          const { events, polls, usage } = story(id, calls, style);
          async function see({ via, what, gateway }) {
            const { ledger, usage, call } = gateways[gateway];
            const event = read((via === 'GetTask' ? polls : events)[what % events.length]);
            if (via === 'flush') return usage.settle();
            if (via === 'webhook') return ledger.observe('echo', event);
            const tracker = await call(via, id);
            await tracker.observe(event);
            tracker.close();
          }
          const stream = await gateways[0].call('SendStreamingMessage');
          const running = [];
          for (const [nth, event] of events.entries()) {
            for (const each of repeats.filter(({ when }) => when % events.length === nth)) {
              running.push(see(each));
              if (!each.overlaps) await running.at(-1);
            }
            await stream.observe(read(event));
          }
          stream.close();
          await Promise.all([...running, see({ via: 'GetTask', what: events.length - 1, gateway: 1 })]);
          expected.inputTokens += usage.inputTokens;
          expected.outputTokens += usage.outputTokens;
          expect((await gateways[1].ledger.get('echo', id)).usage).toEqual(usage);
        },
      );
      await fc.assert(property, { seed: 18, numRuns: 40 });
      const sums = await Promise.all(gateways.map((it) => it.sums()));
      for (const row of sums) expect(row).toMatchObject({ ...expected, cost: expected.inputTokens });
      expect(gateways[0].metrics.tokens + gateways[1].metrics.tokens).toBe(expected.inputTokens);
    });

    it.each([1, 2, 3])(
      "adds everything once when the reply to the roll-up's commit number %i is lost",
      async (lost) => {
        const store = await open();
        const { usage, sums } = gatewayOn(store);
        const commit = store.commit.bind(store);
        let commits = 0;
        store.commit = async (...args) => {
          const result = await commit(...args);
          if (++commits === lost) throw new Error('timeout');
          return result;
        };
        const charge = { at: Date.now(), payer: {}, input: 1, output: 0, cost: 0, unpriced: 0, isFirst: true };
        const join = Array.from({ length: 250 }, (_, nth) => chargeEntry({ ...charge, id: `c${nth}` }));
        await commit('echo', { writes: [], leave: [], join, keepMs: 60_000 });
        usage.callEnded('echo', {}, 'ok');
        await usage.settle();
        await gatewayOn(store).sums();
        expect(await sums()).toMatchObject({ calls: 1, inputTokens: 250 });
        expect(await store.count('echo', [CHARGES])).toEqual([0]);
      },
    );

    it('keeps thirteen months, and then nothing', async () => {
      const store = await open();
      const clock = stopClock();
      const first = gatewayOn(store);
      await (await first.call('SendMessage')).observe(read({ role: 'agent', metadata: { usage: { inputTokens: 5 } } }));
      await first.usage.close();
      async function after(days) {
        clock.pass(days * DAY_MS);
        const { usage, sums } = gatewayOn(store);
        await usage.start();
        await usage.close();
        return sums(0);
      }
      expect(await after(427)).toMatchObject({ inputTokens: 5 });
      expect(await after(2)).toBeUndefined();
      expect(await store.read(USAGE, ['caller:'])).toEqual([undefined]);
    });
  },
  ['Redis'],
);

describe('reading', () => {
  const price = ({ input, output }) => ({ input, output, cost: 0, unpriced: 0 });
  function tallyOf(events, { custom = {}, from = undefined, isFirstHand = true } = {}) {
    const add = (tally, event) =>
      addReports(tally, { reports: read(event, custom).usage ?? [], price, writeId: `${Math.random()}`, isFirstHand })
        .tally;
    return events.reduce(add, from);
  }
  const tokens = (...args) => {
    const spend = spendOf(tallyOf(...args));
    return spend && [spend.input, spend.output];
  };
  const task = (metadata, more = {}) => ({ id: 't', status: { state: 'completed' }, metadata, ...more });

  it.each([
    [
      'Mastra',
      { execution: { usage: { inputTokens: 11, outputTokens: 7, totalTokens: 18, reasoningTokens: 3 } } },
      [11, 7],
    ],
    ['floats', { 'kagent.dev/a2a/usage': counts([11.0, 6.9999]) }, [11, 7]],
    ['snake case', { adk_usage_metadata: { prompt_token_count: 4, candidates_token_count: null } }, [4, 0]],
    [
      'thoughts that are already counted',
      { adk_usage_metadata: { ...counts([5, 5]), thoughtsTokenCount: 2, totalTokenCount: 10 } },
      [5, 5],
    ],
    [
      'a total beside a call',
      { kagent_usage_metadata: counts([1, 1]), [TOTAL]: { inputTokens: 9, outputTokens: 8 } },
      [9, 8],
    ],
    ['a partial event', { kagent_usage_metadata: counts([1, 1]), kagent_partial: true }, undefined],
    ['another kind of usage', { usage: { cpu: 3 } }, undefined],
    ...[-1, 1e15, 'many', {}, true].map((it) => [
      `the count ${it}`,
      { adk_usage_metadata: counts([it, 1]) },
      undefined,
    ]),
  ])('%s', (_, metadata, expected) => expect(tokens([task(metadata), task(metadata)])).toEqual(expected));

  it("leaves out what is in a caller's message or in a part", () => {
    const metadata = { adk_usage_metadata: counts([1, 1]) };
    const artifacts = [{ artifactId: 'a', parts: [{ data: metadata, metadata }] }];
    expect(tokens([task({}, { history: [{ role: 'user', metadata }], artifacts })])).toBeUndefined();
  });

  it('reads a configured key as a total or as calls', () => {
    const events = [3, 5].map((it) => task({ 'acme.io': { llm: { prompt_tokens: it, completion_tokens: 1 } } }));
    expect(tokens(events)).toBeUndefined();
    expect(tokens(events, { custom: { key: 'acme.io.llm' } })).toEqual([5, 1]);
    expect(tokens(events, { custom: { key: 'acme.io.llm', counts: 'call' } })).toEqual([8, 2]);
  });

  it("counts a send's own stream past the bound of the record, and no repeat of it", () => {
    const events = Array.from({ length: MAX_REMEMBERED + 50 }, (_, nth) => ({
      taskId: 't',
      artifact: { artifactId: `a${nth}` },
      metadata: { adk_usage_metadata: counts([nth, 1]) },
    }));
    const from = tallyOf(events);
    expect(Object.keys(from.seen)).toHaveLength(MAX_REMEMBERED);
    expect(tokens(events.slice(-100), { from, isFirstHand: false })[1]).toBe(events.length);
  });
});

it("sums a day's overflow, and leaves room for others when an issuer or a caller floods it", () => {
  const table = new DayTable();
  for (let nth = 0; nth < 3000; nth++) {
    table.figuresOf('ops', `corp:${nth}`).calls++;
    table.figuresOf(`team${nth}`, 'partner:eve').calls++;
  }
  table.figuresOf('finance', 'billing').calls++;
  const rows = [...DayTable.read(table.toString()).rows()];
  const calls = (some) => some.reduce((sum, { figures }) => sum + figures.calls, 0);
  expect(rows).toHaveLength(MAX_ROWS.ofGroup + MAX_ROWS.ofCaller + 3);
  expect([calls(rows), calls(rows.filter(({ team }) => team === 'ops'))]).toEqual([6001, 3000]);
  expect(rows.find(({ caller }) => caller === 'billing').team).toBe('finance');
});

it("keeps a year's spending small, and lets it leave the window at most a sixteenth late", () => {
  const budget = { per: 'team', tokens: 30 * 8, window: 30 * DAY_MS };
  let [text, now] = [undefined, 1e12];
  for (let nth = 0; nth < 400 * 8; nth++) {
    now += DAY_MS / 8;
    text = withCharges(text, [['echo', { at: now, input: 1, output: 0, cost: 0 }]], [budget], now);
  }
  expect(JSON.parse(text)[1].length).toBeLessThan(250);
  expect(spentUntil(text, budget)).toBeGreaterThan(now);
  expect(spentUntil(text, { ...budget, tokens: 32 * 8 + 1 })).toBeLessThan(now);
});

it.each([
  ['=1+1', "'=1+1"],
  ['@a', "'@a"],
  [' -2', `"' -2"`],
  ['a;+1', `"a;'+1"`],
  ['a,"b"', '"a,""b"""'],
  ['data-eng', 'data-eng'],
])('writes %s as text in CSV', (team, cell) => {
  expect(
    toCsv([{ team, calls: 1 }], 'team')
      .split('\r\n')[1]
      .startsWith(`${cell},1,`),
  ).toBe(true);
});
