import fc from 'fast-check';
import { open as openLmdb } from 'lmdb';
import { expect, it, vi } from 'vitest';
import { tempFolder } from '../support/cleanup.js';
import { stopClock } from '../tasks/ledger.js';
import { embeddedStore } from '../tasks/stores.js';

const change = (parts) => ({ writes: [], leave: [], join: [], keepMs: 3_600_000, ...parts });
const entries = (index, members) => members.map((member) => ({ index, member }));
const all = { limit: 1_000 };

function onDisk(root) {
  const [tasks, journal] = ['tasks', 'journal'].map((name) => root.openDB({ name, encoding: 'string' }));
  const format = root.openDB({ name: 'meta', encoding: 'json' }).get('format');
  return { format, keys: [...tasks.getKeys()], pages: journal.getKeysCount() };
}

async function inFolder(path) {
  const root = openLmdb({ path, noSubdir: false, maxDbs: 16 });
  const found = onDisk(root);
  await root.close();
  return found;
}

it('indexes stay exact through kills, restarts and writes that fail', async () => {
  const indexes = ['busy', 'quiet', 'c:1'];
  const members = (maxLength) => fc.uniqueArray(fc.nat(40).map(String), { maxLength, size: 'max' });
  const step = fc.record({
    index: fc.constantFrom('busy', 'busy', 'busy', 'quiet', 'c:1'),
    leave: members(5),
    join: fc.oneof({ arbitrary: members(4), weight: 9 }, { arbitrary: members(40), weight: 1 }),
    next: fc.constantFrom('nothing', 'begin', 'flush', 'flush', 'flush', 'flush', 'fail', 'kill', 'kill', 'restart'),
  });
  const folder = tempFolder();
  let store = embeddedStore(folder);
  const model = Object.fromEntries(indexes.map((index) => [index, new Set()]));
  const expected = () => indexes.map((index) => [...model[index]].sort());
  const actions = {
    nothing() {},
    begin: () => Promise.race([store.flush(), 'at once']),
    flush: () => store.flush(),
    async fail() {
      // The batch is staged, as it is before a real commit fails, but in a transaction that is thrown away.
      const refuse = async (stage) =>
        store.root.transactionSync(() => {
          stage();
          throw new Error('No space left on device');
        });
      const batch = vi.spyOn(store.root, 'batch').mockImplementation(refuse);
      await store.flush();
      batch.mockRestore();
      expect(store.range('a', indexes, all)).toEqual(expected());
      await store.flush();
    },
    async kill() {
      await store.abandon();
      store = embeddedStore(folder);
    },
    async restart() {
      await store.close();
      const keys = indexes.flatMap((index) => [...model[index]].map((member) => `a\t${index}\t${member}`)).sort();
      expect(await inFolder(folder)).toEqual({ format: 1, keys, pages: 0 });
      store = embeddedStore(folder);
    },
  };
  for (const { index, leave, join, next } of fc.sample(step, { seed: 11, numRuns: 400 })) {
    for (const member of leave) model[index].delete(member);
    const absent = join.filter((member) => !model[index].has(member));
    for (const member of absent) model[index].add(member);
    store.commit('a', change({ leave: entries(index, leave), join: entries(index, absent) }));
    await actions[next]();
    expect(store.range('a', indexes, all)).toEqual(expected());
    expect(store.count('a', indexes)).toEqual(expected().map(({ length }) => length));
  }
});

it("a lone change waits in the journal, unless it is to a context's index, and many do not", async () => {
  const store = embeddedStore();
  const many = Array.from({ length: 24 }, (_, nth) => `m${nth + 10}`);
  store.commit('a', change({ join: [...entries('c:1', ['1']), ...entries('many', many)] }));
  await store.flush();
  const keys = ['a\tc:1\t1', ...many.map((member) => `a\tmany\t${member}`)];
  expect(onDisk(store.root)).toEqual({ format: 1, keys, pages: 0 });
  store.commit('a', change({ join: entries('lone', ['1']) }));
  await store.flush();
  expect(onDisk(store.root)).toEqual({ format: 2, keys, pages: 1 });
});

it('the journal stays within its bound however many indexes wait, and none of them is lost', async () => {
  const folder = tempFolder();
  const store = embeddedStore(folder);
  const members = ['1', '2', '3', '4', '5'].map((digit) => digit.repeat(170));
  const names = Array.from({ length: 12_000 }, (_, nth) => `owner-${nth}`);
  for (const [nth, name] of names.entries()) {
    store.commit('a', change({ join: entries(name, members) }));
    if (nth % 500 === 0) await store.flush();
  }
  await store.abandon();
  const { pages, keys } = await inFolder(folder);
  expect(pages).toBeGreaterThan(1_800);
  expect(pages).toBeLessThan(2_200);
  expect(keys.length).toBeGreaterThan(5_000);

  await embeddedStore(folder).close();
  const closed = await inFolder(folder);
  expect({ ...closed, keys: closed.keys.length }).toEqual({ format: 1, keys: names.length * members.length, pages: 0 });
});

it('no more than 16,000 indexes wait, and none for long after the last commit', async () => {
  const clock = stopClock();
  const store = embeddedStore();
  for (let nth = 0; nth < 20_000; nth++) store.commit('a', change({ join: entries(`owner-${nth}`, ['1']) }));
  await store.flush();
  expect(onDisk(store.root).keys.length).toBe(4_000);
  clock.pass(30_000);
  await expect.poll(() => onDisk(store.root).format).toBe(1);
  expect(onDisk(store.root).keys.length).toBe(20_000);
});

it('a stop that comes while lapsed indexes are being written still empties the journal', async () => {
  const clock = stopClock();
  const folder = tempFolder();
  const store = embeddedStore(folder);
  for (let nth = 0; nth < 10_000; nth++) store.commit('a', change({ join: entries(`owner-${nth}`, ['1']) }));
  await store.flush();
  clock.pass(30_000);
  const batch = store.root.batch.bind(store.root);
  await new Promise((begun) => {
    vi.spyOn(store.root, 'batch').mockImplementationOnce((stage) => {
      begun();
      return batch(stage);
    });
  });
  await store.close();
  const closed = await inFolder(folder);
  expect({ ...closed, keys: closed.keys.length }).toEqual({ format: 1, keys: 10_000, pages: 0 });
});

it('reads the journal of format 2', async () => {
  // What a killed gateway left. Users have such data: never change it.
  const path = tempFolder();
  const root = openLmdb({ path, noSubdir: false, maxDbs: 16 });
  root.openDB({ name: 'meta', encoding: 'json' }).putSync('format', 2);
  for (const key of ['a\ti\tgone', 'a\ti\tkept']) root.openDB({ name: 'tasks', encoding: 'string' }).putSync(key, '');
  const journal = root.openDB({ name: 'journal', encoding: 'string' });
  journal.putSync(7, '[[["a\\ti\\t",[["gone",false],["ne');
  journal.putSync(8, 'w",true]]],["a\\tj\\t",[["since removed",true]]]],[]]\n');
  journal.putSync(9, '[[],["a\\tj\\t"]]\n');
  await root.close();
  expect(embeddedStore(path).range('a', ['i', 'j'], all)).toEqual([['kept', 'new'], []]);
});
