import fc from 'fast-check';
import { open as openLmdb } from 'lmdb';
import { expect, it, vi } from 'vitest';
import { tempFolder } from '../support/cleanup.js';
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
  const indexes = ['busy', 'quiet', 'record'];
  const members = (maxLength) => fc.uniqueArray(fc.nat(40).map(String), { maxLength, size: 'max' });
  const step = fc.record({
    index: fc.constantFrom('busy', 'busy', 'busy', 'quiet', 'record'),
    leave: members(5),
    join: fc.oneof({ arbitrary: members(4), weight: 9 }, { arbitrary: members(40), weight: 1 }),
    writesRecord: fc.boolean(),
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
      const found = await inFolder(folder);
      expect({ ...found, keys: found.keys.filter((key) => key !== 'a\trecord') }).toEqual({
        format: 1,
        keys,
        pages: 0,
      });
      store = embeddedStore(folder);
    },
  };
  for (const [nth, { index, leave, join, writesRecord, next }] of fc
    .sample(step, { seed: 11, numRuns: 400 })
    .entries()) {
    for (const member of leave) model[index].delete(member);
    const absent = join.filter((member) => !model[index].has(member));
    for (const member of absent) model[index].add(member);
    const writes = writesRecord ? [{ name: 'record', expected: store.read('a', ['record'])[0], text: `${nth}` }] : [];
    store.commit('a', change({ writes, leave: entries(index, leave), join: entries(index, absent) }));
    await actions[next]();
    expect(store.range('a', indexes, all)).toEqual(expected());
    expect(store.count('a', indexes)).toEqual(expected().map(({ length }) => length));
  }
});

it("a lone change waits in the journal, unless it is beside its record's, and many do not", async () => {
  const store = embeddedStore();
  const many = Array.from({ length: 24 }, (_, nth) => `m${nth + 10}`);
  const writes = [{ name: 'c', expected: undefined, text: 'x' }];
  store.commit('a', change({ writes, join: [...entries('c', ['1']), ...entries('many', many)] }));
  await store.flush();
  const keys = ['a\tc', 'a\tc\t1', ...many.map((member) => `a\tmany\t${member}`)];
  expect(onDisk(store.root)).toEqual({ format: 1, keys, pages: 0 });
  store.commit('a', change({ join: entries('lone', ['1']) }));
  await store.flush();
  expect(onDisk(store.root)).toEqual({ format: 2, keys, pages: 1 });
});

it('the journal stays within its bound however many indexes wait, and none of them is lost', async () => {
  const folder = tempFolder();
  const store = embeddedStore(folder);
  const member = 'm'.repeat(170);
  const names = Array.from({ length: 60_000 }, (_, nth) => `owner-${nth}`);
  for (const [nth, name] of names.entries()) {
    store.commit('a', change({ join: entries(name, [member]) }));
    if (nth % 2_000 === 0) await store.flush();
  }
  await store.abandon();
  const { pages, keys } = await inFolder(folder);
  expect(pages).toBeGreaterThan(1_800);
  expect(pages).toBeLessThan(2_200);
  expect(keys.length).toBeGreaterThan(10_000);

  await embeddedStore(folder).close();
  const closed = await inFolder(folder);
  expect({ ...closed, keys: closed.keys.length }).toEqual({ format: 1, keys: names.length, pages: 0 });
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
