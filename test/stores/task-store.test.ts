import { writeFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, it, vi } from 'vitest';
import { openEmbedded } from '../../src/stores/embedded/database.js';
import { embeddedNoteReader, embeddedNotes } from '../../src/stores/embedded/notes.js';
import { redisNotes } from '../../src/stores/redis/notes.js';
import { cleanUp, tempFolder } from '../support/cleanup.js';
import { connectTo } from '../support/redis.js';
import { alice, bob, ledgerOn, stopClock, task } from '../tasks/ledger.js';
import { embeddedStore, onEachStore } from '../tasks/stores.js';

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
    await store.flush();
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
    await store.flush();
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

  it('ranges and counts like a sorted set, whatever has been flushed', async () => {
    const store = await open();
    const member = fc.string({ unit: fc.constantFrom(' ', '0', 'a', '~'), minLength: 1, maxLength: 2 });
    const bound = fc.option(member, { nil: undefined });
    const step = fc.record({
      leave: fc.uniqueArray(member, { maxLength: 4 }),
      join: fc.uniqueArray(member, { maxLength: 4 }),
      flush: fc.constantFrom('no', 'no', 'no', 'begun', 'done'),
      range: fc.record({ from: bound, below: bound, limit: fc.integer({ min: 1, max: 8 }), descending: fc.boolean() }),
    });
    const model = new Set();
    for (const { leave, join, flush, range } of fc.sample(step, { seed: 5, numRuns: 200 })) {
      for (const each of leave) model.delete(each);
      const absent = join.filter((each) => !model.has(each));
      for (const each of absent) model.add(each);
      await store.commit('a', change({ leave: entries('i', ...leave), join: entries('i', ...absent) }));
      if (flush === 'begun') await Promise.race([store.flush(), 'at once']);
      if (flush === 'done') await store.flush();

      const above = [...model].sort().filter((each) => each >= (range.from ?? ''));
      const within = above.filter((each) => range.below === undefined || each < range.below);
      if (range.descending) within.reverse();
      expect(await store.range('a', ['i'], range)).toEqual([within.slice(0, range.limit)]);
      expect(await store.count('a', ['i'], range.from)).toEqual([above.length]);
    }
  });

  it('keeps the count of a large index right as it changes', async () => {
    const store = await open();
    await store.commit('a', change({ join: entries('i', ...Array.from({ length: 1_200 }, (_, nth) => `m${nth}`)) }));
    expect(await store.count('a', ['i'])).toEqual([1_200]);
    await store.commit('a', change({ leave: entries('i', 'm1', 'm2', 'm3', 'absent'), join: entries('i', 'm1', 'n') }));
    expect(await store.count('a', ['i'])).toEqual([1_199]);
  });

  it('keeps a note for as long as it is asked to', async () => {
    const notes = redis ? redisNotes(await connectTo(redis().store)) : embeddedNotes((await open()).root);
    await notes.write('long', 'kept', 3_600_000);
    await notes.write('short', 'lost', 1);
    await expect.poll(() => notes.read('short')).toBeUndefined();
    expect([await notes.read('long'), await notes.read('none')]).toEqual(['kept', undefined]);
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
  it('has its records, indexes and agents when it is opened again', async () => {
    const folder = tempFolder();
    const first = embeddedStore(folder);
    for (const agent of ['a', 'a-b', 'z']) {
      first.commit(agent, change({ writes: [create('r', agent)], join: entries('i', '1', '2') }));
    }
    await first.close();
    const second = embeddedStore(folder);
    expect([second.read('a-b', ['r']), second.range('z', ['i'], all)]).toEqual([['a-b'], [['1', '2']]]);
    expect(second.agents()).toEqual(['a', 'a-b', 'z']);
  });

  it('counts as down while the disk refuses writes, and loses nothing', async () => {
    const folder = tempFolder();
    const storeError = vi.fn();
    const store = embeddedStore(folder, { storeError });
    const batch = vi.spyOn(store.root, 'batch').mockRejectedValue(new Error('No space left on device'));
    store.commit('a', change({ writes: [create('r', 'kept')] }));
    await store.flush();
    expect(() => store.read('a', [])).toThrow(/No space left on device.*check the disk under store.path/);
    expect(storeError).toHaveBeenCalledWith('write');
    batch.mockRestore();
    await vi.waitFor(() => store.read('a', []), 20_000);
    await store.close();
    expect(embeddedStore(folder).read('a', ['r'])).toEqual(['kept']);
  });

  it('writes a backlog in order, in small transactions, and refuses more than it can hold', async () => {
    const store = embeddedStore();
    const batch = vi.spyOn(store.root, 'batch');
    const fill = (round) => {
      for (let nth = 0; nth < 3_999; nth++) store.commit('a', change({ writes: [create(`r${round}-${nth}`, 'x')] }));
      const writes = [{ name: 'last', expected: round ? `${round - 1}` : undefined, text: `${round}` }];
      return store.commit('a', change({ writes, leave: entries('i', `${round - 1}`), join: entries('i', `${round}`) }));
    };
    for (let round = 0; round < 25; round++) expect(fill(round)).toBe('done');
    expect(() => fill(25)).toThrow('the disk under store.path is too slow');
    const latest = () => [store.read('a', ['last']), store.range('a', ['i'], all), store.count('a', ['i'])];
    expect(latest()).toEqual([['24'], [['24']], [1]]);
    await store.flush();
    expect(latest()).toEqual([['24'], [['24']], [1]]);
    expect([batch.mock.calls.length, fill(25)]).toEqual([25, 'done']);
  });

  it('makes sweeps wait for the disk, so that they leave room for calls', async () => {
    const store = embeddedStore();
    const sweep = async (agent) => {
      for (let batch = 0; batch < 8; batch++) {
        const writes = Array.from({ length: 1_000 }, (_, nth) => create(`r${batch}-${nth}`, 'x'));
        expect(await store.commit(agent, change({ writes }))).toBe('done');
        expect(store.commit(agent, change({ writes: [create(`call${batch}`, 'x')] }))).toBe('done');
      }
    };
    await Promise.all(Array.from({ length: 16 }, (_, nth) => sweep(`agent${nth}`)));
    expect(store.read('agent15', ['r7-999', 'call7'])).toEqual(['x', 'x']);
  });

  it('clears lapsed notes when it is opened', async () => {
    const clock = stopClock();
    const root = openEmbedded(tempFolder());
    cleanUp(() => root.close());
    await embeddedNotes(root).write('old', 'text', 1_000);
    clock.pass(1_000);
    embeddedNotes(root);
    expect(root.openDB({ name: 'notes' }).getKeysCount()).toBe(0);
  });

  it('can be opened read-only, with or without notes', async () => {
    const folder = tempFolder();
    for (const text of [undefined, 'noted']) {
      const writer = openEmbedded(folder);
      if (text) await embeddedNotes(writer).write('name', text, 60_000);
      await writer.close();
      const reader = openEmbedded(folder, { readOnly: true });
      expect(await embeddedNoteReader(reader)('name')).toBe(text);
      await reader.close();
    }
  });

  it('refuses a damaged file', () => {
    const folder = tempFolder();
    writeFileSync(`${folder}/data.mdb`, 'not a database '.repeat(2_000));
    expect(() => openEmbedded(folder)).toThrow('restore the folder from a backup');
  });

  it('refuses a folder of a newer format, and a path that is not a folder', async () => {
    const folder = tempFolder();
    const root = openEmbedded(folder);
    await root.openDB({ name: 'meta', encoding: 'json' }).put('format', 3);
    await root.close();
    expect(() => openEmbedded(folder)).toThrow(
      'has format 3 and this gateway reads up to format 2: upgrade a2a-gateway',
    );
    expect(() => openEmbedded(`${folder}/data.mdb`)).toThrow('set store.path to a writable folder');
  });
});
