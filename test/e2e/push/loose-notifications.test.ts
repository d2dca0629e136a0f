import { expect, it } from 'vitest';
import { notify, scriptedPush, webhook } from './setup.js';

it('relays a message that names no task, and an unknown event of its own task', async () => {
  const [hook, { agent, send }] = [await webhook(), await scriptedPush()];
  const message = { message: { messageId: 'm', role: 'ROLE_AGENT', parts: [{ text: 'soon' }] } };
  const mine = await send({ url: hook.url });
  const later = { messageUpdate: { taskId: mine.taskId, generation: 2 } };
  expect(await notify(mine.callback, { messageUpdate: { taskId: 'another' } })).toBe(403);
  expect([await notify(mine.callback, message), await notify(mine.callback, later)]).toEqual([200, 200]);
  const taken = () => hook.taken.map(({ body }) => JSON.parse(body));
  await expect.poll(taken).toEqual([message, later]);

  // A send that is answered with a message has no task at all.
  agent.before = ({ result }) => result(message);
  await send({ url: hook.url });
  expect(await notify(agent.last.callback, message)).toBe(200);
  await expect.poll(taken).toEqual([message, later, message]);
});
