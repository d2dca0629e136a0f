import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, it } from 'vitest';
import { ByteList } from '../../src/util/byte-list.js';

it('holds a body that comes a byte at a time in about its own size', () => {
  setFlagsFromString('--expose-gc');
  const collect = runInNewContext('gc');
  const heapUsed = () => collect() ?? process.memoryUsage().heapUsed;
  const body = Buffer.alloc(200_001, 'abcdefg');
  const list = new ByteList();
  const before = heapUsed();
  for (let at = 0; at < body.length; at++) list.add(body.subarray(at, at + 1));
  expect(heapUsed() - before).toBeLessThan(10 * body.length);
  expect(list.take().equals(body)).toBe(true);
  expect([list.size, list.take().length]).toEqual([0, 0]);
});
