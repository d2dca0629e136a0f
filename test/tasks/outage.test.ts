import { setImmediate as nextTurn } from 'node:timers/promises';
import { describe, expect, it, vi } from 'vitest';
import { alice, bob, intercepted, ledgerOn, status, task } from './ledger.js';
import { embeddedStore, onEachStore } from './stores.js';

/** `link.fault` is `down`, or `deaf` for commits that are applied but never acknowledged. */
function overLink(store, options) {
  const link = { fault: undefined, trips: [] };
  const remote = intercepted(store, async (method, send) => {
    link.trips.push(method);
    if (link.fault === 'down') throw new Error('connection refused');
    const reply = await send();
    if (link.fault === 'deaf' && method === 'commit') throw new Error('timed out');
    return reply;
  });
  return { link, ...ledgerOn(remote, options) };
}

const UNAVAILABLE = { reason: 'STORE_UNAVAILABLE' };

onEachStore((open) => {
  it('refuses new calls on owned tasks, delivers a reply in flight, and records it when the store returns', async () => {
    const store = await open();
    const gw = overLink(store, { owned: true });
    const inFlight = await gw.call('SendStreamingMessage', { caller: alice });
    gw.link.fault = 'down';
    await gw.answer(inFlight, task('t', 'submitted'), status('t', 'working'), status('t', 'completed'));
    await expect(gw.call('SendMessage', { caller: alice })).rejects.toMatchObject(UNAVAILABLE);
    await expect(gw.call('GetTask', { taskId: 't', caller: bob })).rejects.toMatchObject(UNAVAILABLE);
    await expect(gw.list(alice)).rejects.toMatchObject(UNAVAILABLE);
    expect(gw.seen.started).toEqual([]);

    gw.link.fault = undefined;
    gw.ledger.start();
    await expect.poll(() => gw.seen.finished).toHaveLength(1);
    const other = ledgerOn(store, { owned: true });
    expect(await other.states('t')).toEqual(['submitted', 'working', 'completed']);
    expect((await other.list(alice)).ids).toEqual(['t']);
  });

  it('writes what it owes before it lets anyone adopt', async () => {
    const gw = overLink(await open(), { owned: true, ownership: 'adopt' });
    const inFlight = await gw.call('SendMessage', { caller: alice });
    gw.link.fault = 'down';
    await gw.answer(inFlight, task('t', 'working'));
    gw.link.fault = undefined;
    await expect(gw.call('GetTask', { taskId: 't', caller: bob })).rejects.toMatchObject({ reason: 'TASK_NOT_FOUND' });
  });

  it.each([
    ['a new task', 'SendMessage', [task('t', 'completed')], ['t:t', 'c:of-t']],
    ['the context of a message', 'SendMessage', [{ kind: 'message', size: 1, contextId: 'c' }], ['c:c']],
    [
      'a task that a stream names late',
      'SendStreamingMessage',
      [{ kind: 'message', size: 1, contextId: 'of-t' }, status('t', 'working')],
      ['t:t'],
    ],
    [
      'a context that a stream names late',
      'SendStreamingMessage',
      [task('t', 'working', { contextId: undefined }), status('t', 'working')],
      ['c:of-t'],
    ],
  ])('releases %s only when the store has acknowledged its owner', async (_, method, events, names) => {
    const acknowledged = [];
    const slow = intercepted(await open(), async (operation, send, [, commit]) => {
      const reply = await send();
      await nextTurn();
      if (operation === 'commit') acknowledged.push(...commit.writes.filter(({ text }) => text.includes(alice.id)));
      return reply;
    });
    const tracker = await ledgerOn(slow, { owned: true }).call(method, { caller: alice });
    for (const event of events) await tracker.observe(event);
    expect(acknowledged.map(({ name }) => name)).toEqual(expect.arrayContaining(names));
  });

  it('counts a task once when its write went through unacknowledged', async () => {
    const gw = overLink(await open());
    gw.link.fault = 'deaf';
    await gw.send(task('t', 'completed'));
    gw.link.fault = undefined;
    await gw.poll(task('t', 'completed'));
    await gw.ledger.close();
    expect(gw.seen).toMatchObject({ started: ['echo'], finished: [['completed', expect.any(Number)]] });
  });
});

it("serves a public agent through an outage, and keeps 10,000 of its tasks' records", async () => {
  const gw = overLink(embeddedStore());
  gw.link.fault = 'down';
  for (let nth = 0; nth < 10_005; nth++) await gw.send(task(`t${nth}`, 'completed'));
  expect(gw.seen.errors.filter((operation) => operation === 'lost')).toHaveLength(5);
  gw.link.fault = undefined;
  await gw.ledger.close();
  expect(gw.seen.finished).toHaveLength(10_000);
});

describe('round trips to the store', () => {
  const fresh = task('new', 'completed');
  const legacy = { taskId: 'new', picksTaskId: true };

  it.each([
    ['a send to a public agent', {}, 'SendMessage', {}, fresh, 0, 1],
    ['a send with an owner', { owned: true }, 'SendMessage', {}, fresh, 1, 1],
    [
      'a send in a known context',
      { owned: true },
      'SendMessage',
      { contextId: 'of-t' },
      { ...fresh, contextId: 'of-t' },
      1,
      1,
    ],
    ['a send with references', { owned: true }, 'SendMessage', { referenceTaskIds: ['t', 't'] }, fresh, 1, 1],
    ['a send that picks its ids', { owned: true }, 'SendMessage', { ...legacy, contextId: 'of-new' }, fresh, 3, 1],
    ['a send under a quota', { owned: true, maxOpenTasksPerCaller: 9 }, 'SendMessage', {}, fresh, 2, 1],
    ['a poll with no news', { owned: true }, 'GetTask', { taskId: 't' }, task('t', 'working'), 1, 0],
    ['a poll with news', { owned: true }, 'GetTask', { taskId: 't' }, task('t', 'completed'), 1, 1],
  ])('for %s', async (_, options, method, ids, reply, before, after) => {
    const gw = overLink(embeddedStore(), options);
    await gw.send(task('t', 'working'), { caller: alice });
    gw.link.trips.length = 0;
    const tracker = await gw.call(method, { caller: options.owned && alice, ...ids });
    expect(gw.link.trips.splice(0)).toHaveLength(before);
    await gw.answer(tracker, reply);
    await gw.ledger.close();
    expect(gw.link.trips).toHaveLength(after);
  });

  it('hold back a new id until it is stored, and none of the events that follow', async () => {
    const gw = overLink(embeddedStore(), { owned: true });
    const stream = await gw.call('SendStreamingMessage', { caller: alice });
    const first = stream.observe(task('t', 'working'));
    expect(first).toBeInstanceOf(Promise);
    await first;
    gw.link.trips.length = 0;
    const events = [...Array(500).fill(status('t', undefined, { kind: 'artifact' })), status('t', 'completed')];
    expect(events.map((event) => stream.observe(event)).filter(Boolean)).toEqual([]);
    await gw.ledger.close();
    expect(gw.link.trips).toEqual(['commit']);
  });
});

it('goes on with its background work after a tick that throws', async () => {
  const gw = ledgerOn(embeddedStore(), { poll: async () => task('t', 'completed'), tasks: { followUp: '50ms' } });
  const stream = await gw.call('SendStreamingMessage');
  await stream.observe(task('streamed', 'completed'));
  const keepAlive = vi.spyOn(stream, 'keepAlive').mockImplementationOnce(() => {
    throw new Error('a bug');
  });
  await gw.send(task('t', 'working'));
  gw.ledger.start();
  await expect.poll(() => gw.seen.followedUp).toEqual(['answered']);
  expect(keepAlive.mock.results[0].type).toBe('throw');
});
