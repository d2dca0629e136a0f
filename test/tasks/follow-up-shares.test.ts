import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { Recorder } from '../../src/tasks/storage/recorder.js';
import { onFakeClock, TICK } from './clock.js';
import { alice, bob, intercepted, ledgerOn, status, task } from './ledger.js';
import { embeddedStore, onEachStore } from './stores.js';

const PERIOD = 400;
const stillWorking = () => vi.fn(async (_, { id }) => task(id, 'working'));
const many = (count, send) => Promise.all(Array.from({ length: count }, (_, nth) => send(nth)));

describe('follow-ups', () => {
  it('are paced, and each costs one read and one commit however many are due', async () => {
    const cost = { records: 0, commit: 0, range: 0 };
    const counting = intercepted(embeddedStore(), (method, send, [, names]) => {
      if (method === 'read') cost.records += names.length;
      else cost[method]++;
      return send();
    });
    const { gateway, pass } = onFakeClock(counting);
    const poll = stillWorking();
    const gw = gateway({ poll });
    await many(300, (nth) => gw.send(task(`t${nth}`, 'working')));
    Object.assign(cost, { records: 0, commit: 0, range: 0 });
    await pass(30_000);
    await pass(PERIOD, 2);
    expect(poll).toHaveBeenCalledTimes(3 * 60);
    await pass(TICK, 10);
    expect(new Set(poll.mock.calls.map(([, { id }]) => id)).size).toBe(300);
    // One more read of each record is the sweep's, a hundred at a time.
    expect(cost.records).toBeLessThanOrEqual(2 * 300);
    expect(cost.commit).toBe(300);
    expect(cost.range).toBeLessThan(20);
  });

  it('ask once about a task whose agent is slow, and meanwhile about others that fall due', async () => {
    const { gateway, pass } = onFakeClock(embeddedStore());
    const poll = vi.fn(async (_, { id }) => (id === 'slow' ? new Promise(() => {}) : task(id, 'completed')));
    const gw = gateway({ poll });
    await gw.send(task('slow', 'working'));
    await pass(10_000);
    await gw.send(task('later', 'working'));
    await pass(1_000, 35);
    expect(poll.mock.calls.map(([, { id }]) => id)).toEqual(['slow', 'later']);
    expect(await gw.get('later')).toMatchObject({ state: 'completed' });
  });

  it.each([
    ['an answer', async (_, { id }) => task(id, 'working'), 1],
    ['a failure', async () => Promise.reject(new Error('refused')), 2],
  ])('do not flood the agent while the store cannot take %s', async (_, answer, most) => {
    let isFull = false;
    const refusing = (method, send) => (isFull && method === 'commit' ? Promise.reject(new Error('full')) : send());
    const { gateway, pass } = onFakeClock(intercepted(embeddedStore(), refusing));
    const poll = vi.fn(answer);
    await gateway({ poll }).send(task('t', 'working'));
    isFull = true;
    await pass(30_000);
    await pass(TICK, 80);
    expect(poll).toHaveBeenCalledTimes(most);
    isFull = false;
    await pass(30_000, 3);
    expect(poll.mock.calls.length).toBeGreaterThan(most);
  });

  it("go on for other agents while the store cannot take one agent's results", async () => {
    let isFull = false;
    const refusing = (method, send, [agent]) =>
      isFull && method === 'commit' && agent === 'a' ? Promise.reject(new Error('full')) : send();
    const { gateway, pass } = onFakeClock(intercepted(embeddedStore(), refusing));
    const poll = vi.fn(async (agent, { id }) => (agent === 'a' ? 'cannot_ask' : task(id, 'completed')));
    const gw = gateway({ poll, names: ['a', 'b'] });
    await gw.send(task('t', 'working'));
    await many(150, (nth) => gw.send(task(`t${nth}`, 'working'), { agent: 'b' }));
    isFull = true;
    await pass(30_000);
    await pass(PERIOD, 4);
    expect(gw.seen.finished).toHaveLength(150);
    expect(poll).toHaveBeenCalledTimes(151);
  });

  it('do not flood the agent when its answers find no room in the store or in memory', async () => {
    const { gateway, pass } = onFakeClock(embeddedStore());
    const poll = stillWorking();
    await gateway({ poll }).send(task('t', 'working'));
    // As when other agents' records have filled the backlog.
    const dropping = vi.spyOn(Recorder.prototype, 'record').mockResolvedValue();
    onTestFinished(() => dropping.mockRestore());
    await pass(30_000);
    await pass(TICK, 80);
    expect(poll).toHaveBeenCalledTimes(2);
  });

  it.each([0, 3_600_000])('that wait are not sent once a reload has set followUp to %i ms', async (followUp) => {
    const { gateway, pass } = onFakeClock(embeddedStore());
    const poll = stillWorking();
    const gw = gateway({ poll });
    await many(100, (nth) => gw.send(task(`t${nth}`, 'working')));
    await pass(30_000);
    const agent = gw.settings.get('echo');
    gw.settings.set('echo', { ...agent, tasks: { ...agent.tasks, followUp } });
    await pass(PERIOD, 5);
    expect(poll).toHaveBeenCalledTimes(60);
  });

  it('that wait behind requests which time out leave their tasks unobserved after stuckAfter', async () => {
    const { gateway, pass, start } = onFakeClock(embeddedStore());
    // It also runs on by itself, because the store times its batches with it.
    const clock = vi.spyOn(performance, 'now').mockImplementation(() => Date.now() - start + process.uptime() * 1000);
    onTestFinished(() => clock.mockRestore());
    const open = [];
    const gw = gateway({ poll: () => new Promise((_, reject) => open.push(reject)) });
    await many(300, (nth) => gw.send(task(`t${nth}`, 'working')));
    const conditionsAfter = async (minutes) => {
      for (let minute = 0; minute < minutes; minute++) {
        for (const reject of open.splice(0)) reject(new Error('no answer'));
        await pass(30_000, 2);
      }
      return new Set(
        await many(300, async (nth) => (await gw.ledger.record('echo', `t${nth}`)).lifecycle.liveness.condition),
      );
    };
    expect(await conditionsAfter(14)).toEqual(new Set([undefined]));
    expect(await conditionsAfter(7)).toEqual(new Set(['unobserved']));
  });

  it('go on when the clock has stepped back', async () => {
    const { gateway, pass } = onFakeClock(embeddedStore());
    const poll = stillWorking();
    const gw = gateway({ poll });
    await pass(TICK);
    await pass(-3_600_000);
    await many(100, (nth) => gw.send(task(`t${nth}`, 'working')));
    await pass(30_000);
    await pass(PERIOD, 2);
    expect(poll).toHaveBeenCalledTimes(100);
  });

  it("do not make another caller or another agent wait for one caller's backlog", async () => {
    const { gateway, pass } = onFakeClock(embeddedStore());
    const poll = stillWorking();
    const shortages = { report: vi.fn() };
    const gw = gateway({ poll, shortages, owned: true, names: ['a', 'b'] });
    await many(600, (nth) => gw.send(task(`t${nth}`, 'working'), { caller: alice }));
    await pass(TICK);
    await gw.send(task('bobs', 'working'), { caller: bob });
    await gw.send(task('elsewhere', 'working'), { caller: alice, agent: 'b' });
    await pass(30_000);
    await pass(TICK, 4);
    expect(poll.mock.calls.map(([, { id }]) => id)).toEqual(expect.arrayContaining(['bobs', 'elsewhere']));
    expect(poll).toHaveBeenCalledTimes(2 * 60);
    expect(shortages.report.mock.calls[0].slice(0, 3)).toMatchObject([
      { agent: 'a', name: 'alice' },
      'follow_ups',
      'slowed',
    ]);
  });
});

onEachStore(
  (open, redis) => {
    it.skipIf(!redis)('lets one gateway sweep an agent, and another once that one has stopped', async () => {
      const { gateway, pass } = onFakeClock(await open());
      const polls = [stillWorking(), stillWorking()];
      const gateways = polls.map((poll) => gateway({ poll }));
      await many(240, (nth) => gateways[nth % 2].send(task(`t${nth}`, 'working')));
      await pass(30_000);
      await pass(PERIOD);
      const counts = () => polls.map((poll) => poll.mock.calls.length);
      expect(counts().toSorted()).toEqual([0, 120]);
      await gateways[counts().indexOf(120)].ledger.close();
      await pass(TICK, 20);
      expect(counts()).toEqual([120, 120]);
    });

    it("does not start a stream's task again when the store has lost its record", async () => {
      const store = await open();
      const gw = ledgerOn(store, { owned: true });
      const stream = await gw.call('SendStreamingMessage', { caller: alice });
      await stream.observe(task('t', 'working'));
      const [expected] = await store.read('echo', ['t:t']);
      await store.commit('echo', { writes: [{ name: 't:t', expected }], leave: [], join: [], keepMs: 0 });
      await gw.answer(stream, status('t', 'completed'));
      await gw.ledger.close();
      expect(gw.seen).toMatchObject({ started: ['echo'], finished: [['completed', expect.any(Number)]] });
      expect(await gw.get('t')).toMatchObject({ owner: 'alice', state: 'completed' });
    });
  },
  ['Redis'],
);
