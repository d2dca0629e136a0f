import { expect, it } from 'vitest';
import { Slab } from '../../src/util/slab.js';

it('holds what was added and not removed, in no more places than were in use at once', () => {
  const slab = new Slab();
  const [first, , third] = ['a', 'b', 'c'].map((item) => slab.add(item));
  slab.remove(first);
  slab.remove(third);
  expect([slab.size, slab.list()]).toEqual([1, ['b']]);
  expect(['d', 'e'].map((item) => slab.add(item)).sort()).toEqual([first, third]);
  expect([slab.size, slab.list().sort()]).toEqual([3, ['b', 'd', 'e']]);
});
