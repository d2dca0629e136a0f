import { expect, it } from 'vitest';
import { connectionLimits } from '../../src/push/concurrency.js';

it.each([
  ['another query', () => '/hook?team=slow', '/hook?team=quick', 32],
  ['another path', (n) => `/slow?task=${n}`, '/quick', 64],
])('a webhook that hangs leaves connections for %s', async (_, slow, quick, expected) => {
  const limit = connectionLimits();
  let hanging = 0;
  for (let n = 0; n < 200; n++) void limit(`https://hooks.example.test${slow(n)}`, () => new Promise(() => hanging++));
  await expect.poll(() => hanging).toBe(expected);
  expect(await limit(`https://hooks.example.test${quick}`, async () => 'sent')).toBe('sent');
});
