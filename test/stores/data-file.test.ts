import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { open } from 'lmdb';
import { expect, it } from 'vitest';
import { DataFile } from '../../src/stores/embedded/data-file.js';
import { cleanUp, tempFolder } from '../support/cleanup.js';

/** Enough for branch pages, with some values on overflow pages. */
const VALUES = new Map(Array.from({ length: 500 }, (_, nth) => [`key ${nth}`, 'é'.repeat(nth % 50 ? nth : 9_000)]));

function filled() {
  const path = tempFolder();
  const root = open({ path, noSubdir: false, overlappingSync: false });
  cleanUp(() => root.close());
  const db = root.openDB({ name: 'values', encoding: 'json' });
  const write = (values) => root.transactionSync(() => [...values].map(([key, value]) => db.putSync(key, value)));
  write(VALUES);
  return { path, root, write, file: join(path, 'data.mdb') };
}

function readWhole(file) {
  file.verify(Infinity);
  return file.entries('values');
}

it('reads what LMDB wrote, and its compacted copy', async () => {
  const { root, file } = filled();
  const copy = tempFolder();
  await root.backup(copy, true);
  expect(DataFile.read(file, readWhole)).toEqual(VALUES);
  expect(DataFile.read(join(copy, 'data.mdb'), readWhole)).toEqual(VALUES);
  expect(DataFile.read(file, (data) => data.entries('absent')).size).toBe(0);
});

it('starts again when a writer reuses the pages that it is reading', () => {
  const { write, file } = filled();
  const changed = (round) => new Map([...VALUES].map(([key, value]) => [key, `${round}${value}`]));
  const read = DataFile.read(file, (data, isBeingWritten) => {
    if (!isBeingWritten) for (const round of [1, 2, 3, 4]) write(changed(round));
    return data.entries('values');
  });
  expect(read).toEqual(changed(4));
});

it('accepts a file that lacks only final pages which nothing uses, and no shorter one', () => {
  const bytes = readFileSync(filled().file);
  const [pageSize, copy] = [bytes.readUInt32LE(48), join(tempFolder(), 'data.mdb')];
  for (const lastPage of [144, pageSize + 144]) bytes.writeUInt32LE(bytes.readUInt32LE(lastPage) + 3, lastPage);
  writeFileSync(copy, bytes);
  expect(DataFile.read(copy, readWhole)).toEqual(VALUES);
  for (const missing of [1, pageSize, 20 * pageSize]) {
    writeFileSync(copy, bytes.subarray(0, -missing));
    expect(() => DataFile.read(copy, (data) => data.verify(0))).toThrow('cut short');
  }
});
