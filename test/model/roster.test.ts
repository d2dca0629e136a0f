import { expect, it } from 'vitest';
import { Roster } from '../../src/model/roster.js';

it('holds what was added and not removed, in no more places than were in use at once', () => {
  const roster = new Roster();
  const [first, , third] = ['a', 'b', 'c'].map((item) => roster.add(item));
  roster.remove(first);
  roster.remove(third);
  expect([roster.size, roster.list()]).toEqual([1, ['b']]);
  expect(['d', 'e'].map((item) => roster.add(item)).sort()).toEqual([first, third]);
  expect([roster.size, roster.list().sort()]).toEqual([3, ['b', 'd', 'e']]);
});
