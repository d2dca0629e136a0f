import fc from 'fast-check';
import { expect, it, vi } from 'vitest';
import { alice, bob, ledgerOn, root, stopClock, task } from './ledger.js';
import { embeddedStore, onEachStore } from './stores.js';

const STATES = ['working', 'input_required', 'completed', 'failed'];
const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 2 });
const owning = (store, options = {}) => ledgerOn(store, { owned: true, seeAllTasks: ['root'], ...options });

const someTask = fc.record({
  caller: fc.constantFrom(alice, alice, bob, undefined),
  state: fc.constantFrom(...STATES),
  context: fc.nat(1),
  tenant: maybe(fc.constant('acme')),
  age: fc.nat(20),
  lost: fc.nat(5).map((roll) => roll === 0),
});

const someQuery = fc.record({
  caller: fc.constantFrom(alice, bob, root),
  state: maybe(fc.constantFrom(...STATES)),
  contextId: maybe(fc.constantFrom('alice-0', 'bob-1', 'undefined-0')),
  tenant: maybe(fc.constant('acme')),
  maxAge: maybe(fc.nat(20)),
  pageSize: fc.integer({ min: 1, max: 12 }),
});

onEachStore(
  (open) => {
    it('pages through exactly the tasks that match any mix of filters, newest first, with their total', async () => {
      const { start } = stopClock();
      const gw = owning(await open());
      const tasks = fc.sample(someTask, { seed: 3, numRuns: 120 }).map((each, nth) => {
        const contextId = `${each.caller?.name}-${each.context}`;
        return { ...each, id: `t${1_000 + nth}`, contextId, statusAt: start - each.age };
      });
      for (const { id, state, contextId, statusAt, caller, tenant, lost } of tasks) {
        await gw.send(task(id, state, { contextId, statusAt }), { caller, tenant });
        if (lost) await gw.ledger.notFound('echo', id, { caller, pollable: true });
      }
      tasks.sort((a, b) => a.age - b.age || b.id.localeCompare(a.id));

      let listed = 0;
      for (const { caller, maxAge, ...query } of fc.sample(someQuery, { seed: 3, numRuns: 100 })) {
        const expected = tasks
          .filter((each) => !each.lost && each.caller && (caller === root || each.caller === caller))
          .filter((each) => ['state', 'contextId', 'tenant'].every((key) => !query[key] || query[key] === each[key]))
          .filter((each) => each.age <= (maxAge ?? Infinity));
        const changedSince = maxAge === undefined ? undefined : start - maxAge;
        const ids = [];
        for (let pageToken = undefined; pageToken !== ''; ) {
          const page = await gw.list(caller, { ...query, changedSince, pageToken });
          expect(page.totalSize).toBe(expected.length);
          expect(page.ids).toHaveLength(Math.min(query.pageSize, expected.length - ids.length));
          ids.push(...page.ids);
          pageToken = page.nextPageToken;
        }
        expect(ids).toEqual(expected.map(({ id }) => id));
        listed += ids.length;
      }
      expect(listed).toBeGreaterThan(500);
    });
  },
  ['Redis'],
);

it("holds its place while tasks are added, and shows a stranger nothing for another's token", async () => {
  const clock = stopClock();
  const gw = owning(embeddedStore());
  const start = (id) => gw.send(task(id, 'completed'), { caller: alice }).then(() => clock.pass(1));
  for (const id of ['a', 'b', 'c']) await start(id);
  const { nextPageToken: pageToken } = await gw.list(alice, { pageSize: 2 });
  await start('d');
  expect(await gw.list(alice, { pageToken })).toEqual({ ids: ['a'], nextPageToken: '', totalSize: 4 });
  expect((await gw.list(bob, { pageToken })).ids).toEqual([]);
  await expect(gw.list(alice, { pageToken: 'YWdlbnQ' })).rejects.toThrow('List again from the first page');
});

it("first refreshes at most 25 of the caller's tasks that can move by themselves", async () => {
  const clock = stopClock();
  const gw = owning(embeddedStore());
  const ids = Array.from({ length: 105 }, (_, nth) => `t${nth}`);
  for (const id of ids) await gw.send(task(id, 'working'), { caller: alice }).then(() => clock.pass(1));
  await gw.send(task('waiting', 'input_required'), { caller: alice });
  await gw.send(task('other', 'working'), { caller: bob });
  const refresh = vi.fn(async () => {});
  const { nextPageToken: pageToken } = await gw.list(alice, { refresh });
  await gw.list(alice, { refresh, pageToken });
  expect(refresh.mock.calls.map(([tasks]) => tasks.map(({ id }) => id))).toEqual([ids.slice(-25).reverse()]);
});

it('drops a finished task only when its owner finds it gone, and until it is found again', async () => {
  const gw = owning(embeddedStore(), { pollable: false });
  await gw.send(task('t', 'completed'), { caller: alice });
  await gw.ledger.notFound('echo', 't', { caller: root, pollable: false });
  expect((await gw.list(alice)).ids).toEqual(['t']);
  await gw.ledger.notFound('echo', 't', { caller: alice, pollable: false });
  expect((await gw.list(alice)).totalSize).toBe(0);
  expect((await gw.ledger.find({ callerId: alice.id, state: 'completed' }, { limit: 5 })).tasks).toHaveLength(1);
  await gw.poll(task('t', 'completed'), { caller: alice });
  expect((await gw.list(alice)).ids).toEqual(['t']);
  expect(gw.seen).toMatchObject({ started: ['echo'], finished: [['completed', expect.any(Number)]], abandoned: [] });
});

it("pages the operator through every agent's tasks, by any filter", async () => {
  const { start } = stopClock();
  const gw = owning(embeddedStore(), { names: ['a', 'b'] });
  for (const agent of ['a', 'b']) {
    await gw.send(task('first', 'failed', { statusAt: start - 2 }), { agent, caller: alice });
    await gw.send(task('second', 'working', { statusAt: start - 1 }), { agent, caller: bob });
  }
  async function find(filter, cursor = undefined) {
    const { tasks, next } = await gw.ledger.find(filter, { cursor, limit: 1 });
    return [...tasks.map(({ agent, id }) => `${agent}/${id}`), ...(next ? await find(filter, next) : [])];
  }
  expect(await find({})).toEqual(['b/second', 'a/second', 'b/first', 'a/first']);
  for (const filter of [{ state: 'failed' }, { caller: 'alice' }, { contextId: 'of-first' }, { search: 'irs' }]) {
    expect(await find(filter)).toEqual(['b/first', 'a/first']);
  }
  expect([await find({ agent: 'a', search: 'second' }), await find({ stuck: true })]).toEqual([['a/second'], []]);
});
