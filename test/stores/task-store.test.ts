import fc from 'fast-check';
import { describe, expect, it, vi } from 'vitest';
import { embeddedKeyValueStore } from '../../src/stores/embedded/key-value-store.js';
import { redisKeyValueStore } from '../../src/stores/redis/key-value-store.js';
import { tempFolder } from '../support/cleanup.js';
import { connectTo } from '../support/redis.js';
import { alice, bob, ledgerOn, stopClock, task } from '../tasks/ledger.js';
import { embeddedDatabase, embeddedStore, onEachStore } from '../tasks/stores.js';

const change = (parts) => ({ writes: [], leave: [], join: [], keepMs: 3_600_000, ...parts });
const create = (name, text) => ({ name, expected: undefined, text });
const entries = (index, ...members) => members.map((member) => ({ index, member }));
const all = { limit: 100 };

onEachStore((open, redis) => {
  it('creates, replaces and deletes records of any text', async () => {
    const store = await open();
    const text = JSON.stringify(['é🌍\0\t', '~'.repeat(20_000)]);
    expect(await store.read('a', [])).toEqual([]);
    expect(await store.commit('a', change({ writes: [create('t:{x} y', text), create('c:1', 'one')] }))).toBe('done');
    expect(await store.read('a', ['c:1', 't:none', 't:{x} y'])).toEqual(['one', undefined, text]);
    const writes = [
      { name: 't:{x} y', expected: text, text: undefined },
      { name: 'c:1', expected: 'one', text: 'two' },
    ];
    expect(await store.commit('a', change({ writes }))).toBe('done');
    expect(await store.read('a', ['t:{x} y', 'c:1'])).toEqual([undefined, 'two']);
  });

  it('applies nothing of a commit with one wrong expectation, and says what is there', async () => {
    const store = await open();
    await store.commit('a', change({ writes: [create('c:1', 'first')], join: entries('i', 'old') }));
    const writes = [create('t:1', 'new'), create('c:1', 'second')];
    const late = change({ writes, leave: entries('i', 'old'), join: entries('i', 'new') });
    expect(await store.commit('a', late)).toEqual([undefined, 'first']);
    expect(await store.read('a', ['t:1', 'c:1'])).toEqual([undefined, 'first']);
    expect(await store.range('a', ['i'], all)).toEqual([['old']]);
  });

  it('lets one of many writers create a record', async () => {
    const store = await open();
    const rivals = Array.from({ length: 50 }, (_, nth) => `writer ${nth}`);
    const results = await Promise.all(rivals.map((text) => store.commit('a', change({ writes: [create('r', text)] }))));
    expect(rivals.filter((_, nth) => results[nth] === 'done')).toEqual(await store.read('a', ['r']));
  });

  it('keeps agents and indexes apart when one name starts with another', async () => {
    const store = await open();
    await store.commit(
      'a',
      change({ writes: [create('r', 'a')], join: [...entries('i', '1'), ...entries('i2', '2')] }),
    );
    await store.commit('a-b', change({ join: entries('i', '3') }));
    expect(await store.read('a-b', ['r'])).toEqual([undefined]);
    expect(await store.range('a', ['i', 'i2', 'i3'], { ...all, descending: true })).toEqual([['1'], ['2'], []]);
    expect(await store.count('a-b', ['i', 'i2'])).toEqual([1, 0]);
  });

  it('admits exactly as many as a cap allows, not counting members that have lapsed', async () => {
    const store = await open();
    await store.commit('a', change({ join: entries('slots', '1 lapsed', '2 lapsed', '6 held') }));
    const cap = { index: 'slots', from: '5', limit: 4 };
    const take = (nth) => change({ writes: [create(`r${nth}`, 'x')], join: entries('slots', `7 ${nth}`), cap });
    const results = await Promise.all([0, 1, 2, 3, 4].map((nth) => store.commit('a', take(nth))));
    expect(results).toEqual(['done', 'done', 'done', 'full', 'full']);
    expect(await store.range('a', ['slots'], all)).toEqual([['6 held', '7 0', '7 1', '7 2']]);
    expect(await store.read('a', ['r3'])).toEqual([undefined]);
  });

  it('ranges and counts like a sorted set', async () => {
    const store = await open();
    const member = fc.string({ unit: fc.constantFrom(' ', '0', 'a', '~'), minLength: 1, maxLength: 2 });
    const bound = fc.option(member, { nil: undefined });
    const step = fc.record({
      leave: fc.uniqueArray(member, { maxLength: 4 }),
      join: fc.uniqueArray(member, { maxLength: 4 }),
      range: fc.record({ from: bound, below: bound, limit: fc.integer({ min: 1, max: 8 }), descending: fc.boolean() }),
    });
    const model = new Set();
    for (const { leave, join, range } of fc.sample(step, { seed: 5, numRuns: 200 })) {
      for (const each of leave) model.delete(each);
      const absent = join.filter((each) => !model.has(each));
      for (const each of absent) model.add(each);
      await store.commit('a', change({ leave: entries('i', ...leave), join: entries('i', ...absent) }));

      const above = [...model].sort().filter((each) => each >= (range.from ?? ''));
      const within = above.filter((each) => range.below === undefined || each < range.below);
      if (range.descending) within.reverse();
      expect(await store.range('a', ['i'], range)).toEqual([within.slice(0, range.limit)]);
      expect(await store.count('a', ['i'], range.from)).toEqual([above.length]);
    }
  });

  it('shows a commit that nobody waited for to the reads that follow it', async () => {
    const store = await open();
    await store.commit('a', change({}));
    const commit = store.commit('a', change({ writes: [create('r', 'x')], join: entries('i', 'm') }));
    const reads = [store.read('a', ['r']), store.range('a', ['i'], all), store.count('a', ['i'])];
    expect(await Promise.all([commit, ...reads])).toEqual(['done', ['x'], [['m']], [1]]);
  });

  it('loses no update among many writers of overlapping records', async () => {
    const store = await open();
    async function increment(names) {
      let result = await store.read('a', names);
      while (result !== 'done') {
        const writes = names.map((name, nth) => ({ name, expected: result[nth], text: `${+(result[nth] ?? 0) + 1}` }));
        result = await store.commit('a', change({ writes }));
      }
    }
    await Promise.all(Array.from({ length: 60 }, (_, nth) => increment([`r${nth % 3}`, `r${(nth + 1) % 3}`])));
    expect(await store.read('a', ['r0', 'r1', 'r2'])).toEqual(['40', '40', '40']);
  });

  it('keeps the count of a large index right, when it is first counted among commits in flight', async () => {
    const store = await open();
    await store.commit('a', change({ join: entries('i', ...Array.from({ length: 1_200 }, (_, nth) => `m${nth}`)) }));
    const grow = (nth) => {
      const [leave, join] = [entries('i', `m${nth}`, 'absent'), entries('i', `m${nth}`, `n${nth}`)];
      return store.commit('a', change({ writes: [create(`r${nth}`, 'x')], leave, join }));
    };
    const capped = store.commit('a', change({ join: entries('j', 'x'), cap: { index: 'j', from: '', limit: 1 } }));
    await Promise.all([store.count('a', ['i']), capped.then(() => grow(0)), grow(1)]);
    expect(await store.count('a', ['i'])).toEqual([1_202]);

    const leave = () => store.commit('a', change({ leave: entries('i', 'm5') }));
    await Promise.all([leave(), leave(), grow(2), store.count('a', ['i']), grow(3)]);
    await grow(4);
    expect(await store.count('a', ['i'])).toEqual([1_204]);
  });

  it('keeps a note for as long as it is asked to', async () => {
    const keyValues = redis
      ? redisKeyValueStore(await connectTo(redis().store))
      : embeddedKeyValueStore((await open()).database);
    await keyValues.write('long', 'kept', 3_600_000);
    await keyValues.write('short', 'lost', 1);
    await expect.poll(() => keyValues.read('short')).toBeUndefined();
    expect([await keyValues.read('long'), await keyValues.read('none')]).toEqual(['kept', undefined]);
  });

  if (!redis) return;

  it('gives every key of a working ledger the prefix and an expiry past the retention', async () => {
    const keys = async () => {
      const byNode = await Promise.all((redis().nodes ?? [redis()]).map((node) => node.keys()));
      return byNode.map(Object.entries);
    };
    const before = new Set((await keys()).flat().map(([key]) => key));
    const store = await open();
    const names = ['a', 'b', 'c', 'd'];
    const { send, call } = ledgerOn(store, { names, owned: true, maxOpenTasksPerCaller: 5 });
    for (const agent of names) {
      await send(task('{open}', 'working'), { agent, caller: alice });
      await send(task('done', 'completed'), { agent, caller: bob });
      await call('SendMessage', { agent, caller: bob, taskId: 'claimed', picksTaskId: true, contextId: 'picked' });
    }
    const added = (await keys()).map((node) => node.filter(([key]) => !before.has(key)));
    expect(added.map((node) => node.length > 0)).not.toContain(false);
    const days = (ms) => ms / 86_400_000;
    const keepsOwner = /:(r:c:.*|r:t:claimed|i:due:closed|i:has-owners)$/;
    const isRight = (key, life) => (keepsOwner.test(key) ? days(life) > 3_650 : days(life) >= 30 && days(life) <= 35);
    const wrong = ([key, life]) => !key.startsWith(store.prefix) || !isRight(key, life);
    expect(added.flat().filter(wrong)).toEqual([]);
  });
});

describe('the embedded store', () => {
  it('has its records, indexes and agents when it is opened again, with the commits that closing waited for', async () => {
    const folder = tempFolder();
    const first = embeddedStore(folder);
    const commits = ['a', 'a-b', 'z'].map((agent) =>
      first.commit(agent, change({ writes: [create('r', agent)], join: entries('i', '1', '2') })),
    );
    await first.close();
    expect(await Promise.all(commits)).toEqual(['done', 'done', 'done']);
    await expect(first.commit('a', change({ join: entries('i', '3') }))).rejects.toThrow('closed');
    const second = embeddedStore(folder);
    expect([await second.read('a-b', ['r']), await second.range('z', ['i'], all)]).toEqual([['a-b'], [['1', '2']]]);
    expect(second.agents()).toEqual(['a', 'a-b', 'z']);
  });

  it('counts as down from a write that takes too long until the disk answers again', async () => {
    const store = embeddedStore();
    await store.commit('a', change({}));
    vi.useFakeTimers({ toFake: ['setTimeout'] });
    const slow = store.commit('a', change({ writes: [create('r', 'late')] }));
    // A transaction hands the waiting batch to LMDB at once.
    store.database.transaction(() => {}).catch(() => {});
    vi.advanceTimersByTime(10_000);
    vi.useRealTimers();
    await expect(slow).rejects.toThrow(/^the store at \S+ took over 10 s to write: check its disk/);
    await expect(store.commit('a', change({ writes: [create('r', 'rival')] }))).rejects.toThrow('took over 10 s');
    expect(await vi.waitFor(() => store.read('a', ['r']), 20_000)).toEqual(['late']);
  });

  it('deletes expired values when it is opened', async () => {
    const clock = stopClock();
    const database = embeddedDatabase();
    await embeddedKeyValueStore(database).write('old', 'text', 1_000);
    clock.pass(1_000);
    await embeddedKeyValueStore(database).write('new', 'text', 1_000);
    expect([...database.keyValues.getKeys()]).toEqual(['new']);
  });
});
