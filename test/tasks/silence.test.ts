import { setImmediate as nextTurn } from 'node:timers/promises';
import { describe, expect, it, vi } from 'vitest';
import { DAY, MINUTE, onFakeClock, TICK } from './clock.js';
import { alice, bob, status, task } from './ledger.js';
import { embeddedStore, onEachStore } from './stores.js';

const still = (state) => vi.fn(async (_, { id }) => task(id, state));

describe('a task that nobody comes back for', () => {
  it('is asked about where it lives, ever less often, until it ends', async () => {
    const { gateway, pass, seen, start } = onFakeClock(embeddedStore());
    const requestedAt = [];
    const poll = vi.fn(async () =>
      task('t', requestedAt.push((Date.now() - start) / 1_000) < 6 ? 'working' : 'failed'),
    );
    const gw = gateway({ poll, tasks: { stuckAfter: '1h' } });
    await gw.send(task('t', 'working'), { replica: 'two', tenant: 'acme' });
    await pass(10_000, 200);
    expect(requestedAt).toEqual([30, 90, 210, 450, 750, 1_050]);
    expect(poll).toHaveBeenCalledWith('echo', expect.objectContaining({ id: 't', replica: 'two', tenant: 'acme' }));
    expect(seen.finished).toEqual([['failed', 1_050]]);
    expect((await gw.get('t')).timeline.at(-1).via).toBe('follow_up');
  });

  it('is not one that is polled or streamed', async () => {
    const { gateway, pass } = onFakeClock(embeddedStore());
    const poll = still('working');
    const gw = gateway({ poll });
    await gw.send(task('polled', 'working'));
    await (await gw.call('SendStreamingMessage')).observe(task('streamed', 'working'));
    for (let poll = 0; poll < 20; poll++) {
      await pass(5_000, 2);
      await gw.poll(task('polled', 'working'));
    }
    expect(poll).not.toHaveBeenCalled();
  });

  it('waits its turn behind 8 of its agent and 64 in all, and agents that hang do not keep the room', async () => {
    const { gateway, pass } = onFakeClock(embeddedStore());
    const names = Array.from({ length: 40 }, (_, nth) => `agent-${nth}`);
    const waiting = [];
    const poll = (agent, { id }) => new Promise((done) => waiting.push({ agent, end: () => done(task(id, 'failed')) }));
    const gw = gateway({ names, poll });
    for (const agent of names) for (let nth = 0; nth < 12; nth++) await gw.send(task(`t${nth}`, 'working'), { agent });
    const askedOf = (name) => waiting.filter(({ agent }) => agent === name).length;
    await pass(30_000, 4);
    expect(waiting).toHaveLength(64);
    expect(Math.max(...names.map(askedOf))).toBe(8);
    for (let nth = 0; nth < 64; nth++) {
      waiting[nth].end();
      await nextTurn();
      await pass(TICK);
      expect(waiting.length - (nth + 1)).toBeLessThanOrEqual(64);
    }
    expect(names.map(askedOf)).not.toContain(0);
  });

  it('is swept even while more agents than can be swept at once are always due', async () => {
    const { gateway, pass, seen } = onFakeClock(embeddedStore());
    const names = Array.from({ length: 20 }, (_, nth) => `agent-${nth}`);
    const gw = gateway({ names, pollable: false, tasks: { retention: '100ms' } });
    for (let round = 0; round < 10; round++) {
      for (const agent of names) await gw.send(task(`t${round}`, 'working'), { agent });
      await pass(2 * TICK);
    }
    expect(new Set(seen.abandoned)).toEqual(new Set(names));
  });
});

describe('stuck', () => {
  it.each([
    ['submitted', 1],
    ['working', 1],
    ['input_required', 0],
    ['auth_required', 0],
  ])('counts a task that stays %s %i times after stuckAfter', async (state, stuck) => {
    const { gateway, pass } = onFakeClock(embeddedStore());
    const gw = gateway({ poll: still(state) });
    await gw.send(task('t', state));
    await pass(MINUTE, 14);
    expect((await gw.gauges()).stuck).toBe(0);
    await pass(MINUTE);
    expect(await gw.gauges()).toMatchObject({ stuck, unobserved: 0, open: { [state]: 1 } });
  });

  it.each([
    [undefined, 0],
    ['10m', 1],
  ])('under maxAge %s counts a task that reports progress for ever %i times', async (maxAge, stuck) => {
    const { gateway, pass } = onFakeClock(embeddedStore());
    const progress = async () => task('t', 'working', { statusAt: Date.now() });
    const gw = gateway({ poll: progress, tasks: { maxAge } });
    await gw.send(await progress());
    await pass(MINUTE, 9);
    expect((await gw.gauges()).stuck).toBe(0);
    await pass(MINUTE, 2);
    expect((await gw.gauges()).stuck).toBe(stuck);
  });

  it('is confirmed by an agent that stores its timestamps more coarsely than it sends them', async () => {
    const { gateway, pass, start } = onFakeClock(embeddedStore());
    const gw = gateway({ poll: async () => task('t', 'working', { statusAt: start - 400 }) });
    await gw.send(task('t', 'working', { statusAt: start }));
    await pass(MINUTE, 15);
    expect(await gw.gauges()).toMatchObject({ stuck: 1, unobserved: 0 });
  });

  it('is confirmed by a silent stream, and ends with any output', async () => {
    const { gateway, pass } = onFakeClock(embeddedStore());
    const gw = gateway({ pollable: false });
    const stream = await gw.call('SendStreamingMessage');
    await stream.observe(task('t', 'working'));
    await pass(15_000, 61);
    expect(await gw.gauges()).toMatchObject({ stuck: 1, unobserved: 0 });
    await stream.observe(status('t', undefined, { kind: 'artifact' }));
    await pass(TICK);
    expect((await gw.gauges()).stuck).toBe(0);
  });

  it.each([
    ['artifacts', () => status('t', undefined, { kind: 'artifact' })],
    ['status updates', () => status('t', 'working')],
    ['stamped status updates', () => status('t', 'working', { statusAt: Date.now() })],
  ])("is not a task whose rare %s each come just after its stream's keep-alive", async (_, news) => {
    const { gateway, pass } = onFakeClock(embeddedStore());
    const gw = gateway({ pollable: false, tasks: { stuckAfter: '2m' } });
    const stream = await gw.call('SendStreamingMessage');
    await stream.observe(task('t', 'working'));
    for (let minute = 0; minute < 4; minute++) {
      await pass(15_000, 4);
      expect([minute, (await gw.gauges()).stuck]).toEqual([minute, 0]);
      await stream.observe(news());
    }
  });

  it.each([
    ['status timestamp', () => ({ statusAt: Date.now() })],
    ['output', (minute) => ({ statusAt: 1e12, outputSize: minute })],
  ])('is not a task whose %s keeps changing, until that stops', async (_, news) => {
    const { gateway, pass } = onFakeClock(embeddedStore());
    const gw = gateway({ pollable: false });
    let reply = null;
    for (let minute = 0; minute < 40; minute++) {
      if (minute < 20) reply = task('t', 'working', news(minute));
      await gw.poll(reply);
      await pass(TICK);
      expect([minute, (await gw.gauges()).stuck]).toEqual([minute, minute < 34 ? 0 : 1]);
      await pass(MINUTE - TICK);
    }
  });
});

describe('unobserved', () => {
  it.each([
    ["needs the caller's credential", { pollable: false }, 30_000],
    ['refuses the gateway', { poll: async () => 'cannot_ask' }, 30_000],
    ['cannot be reached', { poll: () => Promise.reject(new Error('refused')) }, 15 * MINUTE],
    ['answers with a state that A2A does not define', { poll: still('unknown') }, 15 * MINUTE],
    ['is never asked', { tasks: { followUp: '0s' } }, 15 * MINUTE],
  ])('is a task whose agent %s, which frees its quota until it is seen again', async (_, options, timeout) => {
    const { gateway, pass } = onFakeClock(embeddedStore());
    const gw = gateway({ maxOpenTasksPerCaller: 1, ...options });
    await gw.send(task('t', 'working'));
    await pass(timeout / 3, 2);
    await expect(gw.call('SendMessage')).rejects.toMatchObject({ reason: 'TOO_MANY_OPEN_TASKS' });
    await pass(timeout / 3);
    expect(await gw.gauges()).toMatchObject({ unobserved: 1, stuck: 0, open: { working: 0 } });
    await gw.send(task('next', 'completed'));
    await gw.poll(task('t', 'working'));
    await pass(TICK);
    expect(await gw.gauges()).toMatchObject({ unobserved: 0, open: { working: 1 } });
  });

  it('still counts as waiting if it was last seen waiting on its caller', async () => {
    const { gateway, pass } = onFakeClock(embeddedStore());
    const gw = gateway({ pollable: false });
    for (const state of ['working', 'input_required', 'auth_required']) await gw.send(task(state, state));
    await pass(MINUTE);
    expect(await gw.gauges()).toMatchObject({ waiting: 2, unobserved: 1, open: { input_required: 1 } });
    await pass(14 * MINUTE);
    expect(await gw.gauges()).toMatchObject({ waiting: 2, unobserved: 3, open: { input_required: 0 } });
    await gw.send(task('input_required', 'completed'), { taskId: 'input_required' });
    await pass(TICK);
    expect((await gw.gauges()).waiting).toBe(1);
  });
});

describe('abandoned', () => {
  it("is a task that its agent no longer knows, which stays its owner's and is counted by its ending if it turns up", async () => {
    const { gateway, pass, seen } = onFakeClock(embeddedStore());
    const gw = gateway({ owned: true, poll: async () => 'gone' });
    await gw.send(task('t', 'working'), { caller: alice });
    await pass(MINUTE, 5);
    expect(await gw.get('t')).toMatchObject({ abandoned: true, state: 'working' });
    expect([(await gw.gauges()).open.working, (await gw.list(alice)).totalSize]).toEqual([0, 0]);
    await expect(gw.call('GetTask', { taskId: 't', caller: bob })).rejects.toMatchObject({ reason: 'TASK_NOT_FOUND' });
    await gw.poll(task('t', 'completed'), { caller: alice });
    await pass(8 * DAY);
    expect(seen).toMatchObject({ followedUp: ['gone'], abandoned: ['echo'], finished: [['completed', 300]] });
  });

  it('is not a task stored with no headers, unless the agent has answered for it without them', async () => {
    const { gateway, pass, seen } = onFakeClock(embeddedStore());
    const known = new Set(['answered']);
    const gw = gateway({ poll: async (_, { id }) => (known.delete(id) ? task(id, 'working') : 'gone') });
    for (const id of ['hidden', 'answered']) await gw.send(task(id, 'working'), { scope: null });
    await pass(MINUTE, 5);
    expect(await gw.get('hidden')).toMatchObject({ abandoned: false, unobserved: true });
    expect(await gw.get('answered')).toMatchObject({ abandoned: true });
    expect(seen.abandoned).toHaveLength(1);
  });

  it('is not a task that its agent hides from a stranger', async () => {
    const { gateway, pass, seen } = onFakeClock(embeddedStore());
    const gw = gateway({ pollable: false, ownership: 'off' });
    await gw.send(task('t', 'working'), { caller: alice });
    const notFound = { kind: 'error', size: 1, taskNotFound: true };
    for (const [caller, abandoned] of [
      [bob, []],
      [alice, ['echo']],
    ]) {
      await gw.answer(await gw.call('GetTask', { taskId: 't', caller }), notFound);
      await pass(TICK);
      expect(seen.abandoned).toEqual(abandoned);
    }
  });
});

onEachStore((open, redis) => {
  it.skipIf(!redis)('lets only one of three gateways follow up each task', async () => {
    const { gateway, pass, seen } = onFakeClock(await open());
    const poll = still('completed');
    const gateways = [0, 1, 2].map(() => gateway({ poll }));
    const ids = Array.from({ length: 24 }, (_, nth) => `t${nth}`);
    for (const [nth, id] of ids.entries()) await gateways[nth % 3].send(task(id, 'working'));
    await pass(30_000);
    await pass(TICK, 5);
    expect(poll.mock.calls.map(([, { id }]) => id).sort()).toEqual(ids.sort());
    expect(seen.finished).toHaveLength(24);
  });

  it('shows a blocking send for as long as its gateway lives, and as stuck before it would time out', async () => {
    const { gateway, pass, seen } = onFakeClock(await open());
    const [dying, other] = [gateway(), gateway()];
    await dying.call('SendMessage');
    await pass(TICK, 4);
    expect((await other.gauges()).open.working).toBe(0);
    await pass(20_000, 29);
    expect(await other.gauges()).toMatchObject({ open: { working: 1 }, stuck: 0 });
    await pass(20_000, 2);
    expect(await other.gauges()).toMatchObject({ open: { working: 1 }, stuck: 1 });
    await dying.ledger.close();
    await pass(20_000, 4);
    expect(await other.gauges()).toMatchObject({ open: { working: 0 }, stuck: 0 });
    expect([seen.started, seen.abandoned]).toEqual([[], []]);
  });

  it('takes over the follow-up of a gateway that stopped while asking', async () => {
    const { gateway, pass, seen } = onFakeClock(await open());
    const dying = gateway({ poll: () => new Promise(() => {}) });
    await dying.send(task('t', 'working'));
    await pass(30_000);
    await dying.ledger.close();
    gateway({ poll: still('completed') });
    await pass(30_000);
    expect(seen.finished).toEqual([['completed', 60]]);
  });

  it('deletes all but the owners of picked ids after retention, which use renews and follow-ups do not', async () => {
    const store = await open();
    const { gateway, pass, seen } = onFakeClock(store);
    const [gw] = [0, 1].map(() => gateway({ owned: true, maxOpenTasksPerCaller: 5, poll: still('working') }));
    const mine = { caller: alice };
    await gw.send(task('done', 'completed'), mine);
    await gw.send(task('used', 'completed'), mine);
    await gw.send(task('endless', 'working'), mine);
    await gw.answer(await gw.call('SendMessage', { ...mine, taskId: 'claimed', picksTaskId: true }));
    await pass(DAY, 7);
    expect((await gw.list(alice)).totalSize).toBe(3);
    await gw.poll(task('used', 'completed'), mine);
    await pass(DAY);
    expect(await gw.list(alice)).toMatchObject({ ids: ['used'], totalSize: 1 });
    expect(seen.abandoned).toEqual(['echo']);

    const intrude = () => gw.call('SendMessage', { caller: bob, contextId: 'of-done' });
    await pass(DAY, 22);
    await expect(intrude()).rejects.toMatchObject({ reason: 'TASK_NOT_FOUND' });
    await pass(DAY, 8);
    const kept = ['c:of-done', 'c:of-endless', 'c:of-used', 't:claimed'];
    expect(await leftIn(store, redis?.())).toEqual([...kept, ...OWNER_COUNTS].sort());
  });
});

const OWNER_COUNTS = ['has-owners', 'kept-ranking', 'kept:id:alice', 'o:id:alice', 'owners'];

/** The names of the records and indexes in a store. */
async function leftIn(store, redis) {
  if (!redis) {
    const keys = [...store.database.tasks.getKeys()].map((key) => key.split('\t'));
    const sizes = await store.count(keys[0][0], OWNER_COUNTS);
    return [...new Set([...keys.map(([, name]) => name), ...OWNER_COUNTS.filter((_, nth) => sizes[nth])])].sort();
  }
  const keys = await Promise.all((redis.nodes ?? [redis]).map((node) => node.keys()));
  const own = keys.flatMap(Object.keys).filter((key) => key.startsWith(store.prefix));
  return own.map((key) => key.replace(/^.*?}:[ri]:/, '')).sort();
}

it('deletes the records of an agent that has left the config, but for its owner records', async () => {
  const store = embeddedStore();
  const { gateway, pass } = onFakeClock(store);
  const before = gateway({ names: ['old'], owned: true });
  await before.send(task('t', 'working'), { caller: alice });
  await before.ledger.close();
  gateway({ names: ['new'] });
  await pass(DAY);
  expect(await leftIn(store)).toContain('t:t');
  await pass(DAY, 31);
  expect(await leftIn(store)).toEqual(['c:of-t', ...OWNER_COUNTS]);
});
