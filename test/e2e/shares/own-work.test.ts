import { expect, test } from 'vitest';
import { scriptedPush, webhook } from '../push/setup.js';

test("a notification that a webhook is slow to take is held in its caller's share, and a card fetch in the agent's", async () => {
  const hook = await webhook();
  let take = null;
  hook.answer = () =>
    new Promise((resolve) => {
      take = resolve;
    });
  const { site, send } = await scriptedPush();
  const heaviest = async () => (await site.admin('/api/shares')).heaviest;
  expect(await heaviest()).toMatchObject([{ agent: 'echo', caller: 'the gateway' }]);

  const { push } = await send({ url: hook.url });
  expect(await push('working', { filler: 'x'.repeat(2 ** 20) })).toBe(200);
  await expect.poll(() => take).not.toBe(null);
  const anns = async () => (await heaviest()).find(({ caller }) => caller === 'ann');
  expect((await anns()).bytes).toBeGreaterThan(2 ** 20);
  take(200);
  await expect.poll(anns).toMatchObject({ bytes: 0, calls: 0 });
});
