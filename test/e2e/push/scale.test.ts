import { describe, expect, it } from 'vitest';
import { ANN, scriptedPush, stores, webhook } from './setup.js';

const COUNT = Number(process.env.NOTIFICATIONS ?? 130);

describe.each(stores())('on $store', ({ fresh }) => {
  it('slows an agent that outruns a working webhook, and delivers all in order', async () => {
    const push = { maxQueued: Math.round(COUNT / 13) };
    const [hook, { send }] = [await webhook(), await scriptedPush({ ...fresh(), push })];
    const task = await send({ url: hook.url });
    const numbers = Array.from({ length: COUNT }, (_, n) => n);
    for (const n of numbers) expect(await task.push('working', { n })).toBe(200);
    await expect.poll(() => hook.taken.length).toBe(COUNT);
    expect(hook.taken.map(({ body }) => JSON.parse(body).statusUpdate.metadata.n)).toEqual(numbers);
  }, 400_000);
});

it('stores a large config only for a caller who can be held to account', async () => {
  const security = {
    schemes: { key: { type: 'apiKey', in: 'header', name: 'x-api-key' } },
    requirements: [{ key: [] }, {}],
  };
  const { send } = await scriptedPush({ settings: { security } });
  const config = { url: (await webhook()).url, token: 'x'.repeat(30_000) };
  expect((await send(config, {}, {})).reply.error.message).toContain('at most 4096 bytes');
  expect((await send({ ...config, token: 'x' }, {}, {})).reply.result).toBeDefined();
  expect((await send(config, {}, ANN)).reply.result).toBeDefined();
});
