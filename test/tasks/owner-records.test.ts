import { describe, expect, it } from 'vitest';
import { DAY, onFakeClock, TICK } from './clock.js';
import { alice, bob, intercepted, task } from './ledger.js';
import { embeddedStore, onEachStore } from './stores.js';

const verdict = (attempt) =>
  attempt.then(
    () => 'ok',
    (error) => error.reason ?? error,
  );
const reply = (contextId) => ({ kind: 'message', size: 1, contextId });
const talk = (gw, caller, contextId) => verdict(gw.send(reply(contextId), { caller, contextId }));
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

onEachStore((open) => {
  it('keeps the owner of a context and of a 0.1 task id in under 50 bytes, through any number of uses', async () => {
    const store = await open();
    const { gateway, pass } = onFakeClock(store);
    const gw = gateway({ owned: true, takesPickedTaskIds: true });
    const ids = { taskId: 't', picksTaskId: true, contextId: 'chat-17' };
    for (let use = 0; use < 2; use++) {
      await gw.send(task('t', 'completed', { contextId: 'chat-17' }), { caller: alice, ...ids });
      expect([await gw.get('t'), await gw.list(alice)]).toMatchObject([{ owner: 'alice' }, { ids: ['t'] }]);
      await pass(400 * DAY);
      expect([await gw.get('t'), await gw.list(alice)]).toMatchObject([undefined, { totalSize: 0 }]);
      for (const text of await store.read('echo', ['t:t', 'c:chat-17'])) expect(text.length).toBeLessThan(50);
      expect(await talk(gw, bob, 'chat-17')).toBe('TASK_NOT_FOUND');
      expect(await verdict(gw.call('SendMessage', { caller: bob, ...ids, contextId: 'his' }))).toBe('TASK_NOT_FOUND');
      expect(await verdict(gw.call('GetTask', { caller: alice, taskId: 't' }))).toBe('ok');
      expect(await store.count('echo', ['kept:id:alice'])).toEqual([2]);
    }
  });

  it('evicts at the bound the oldest records of whoever holds most, and counts them', async () => {
    const { gateway, pass, seen } = onFakeClock(await open());
    const [gw] = [0, 1].map(() => gateway({ owned: true, maxOwnerRecords: 10 }));
    const ids = [...['a0', 'a1', 'a2'], ...Array.from({ length: 12 }, (_, nth) => `b${nth}`)];
    for (const id of ids) {
      await talk(gw, id.startsWith('a') ? alice : bob, id);
      await pass(DAY);
    }
    await pass(40 * DAY);
    const stranger = { id: 'id:carol', name: 'carol' };
    const verdicts = await Promise.all(ids.map((id) => talk(gw, stranger, id)));
    expect(ids.filter((_, nth) => verdicts[nth] === 'ok')).toEqual(['b0', 'b1', 'b2', 'b3', 'b4']);
    expect(sum(seen.evicted)).toBe(5);
  });

  it('evicts evenly among more owners than it ranks at once', async () => {
    const store = await open();
    const { gateway, pass, seen } = onFakeClock(store);
    const gw = gateway({ owned: true, maxOwnerRecords: 130 });
    const callers = Array.from({ length: 130 }, (_, nth) => ({ id: `id:${nth}`, name: `${nth}` }));
    await Promise.all(callers.flatMap((caller) => [0, 1].map((nth) => talk(gw, caller, `${caller.id} ${nth}`))));
    await pass(40 * DAY);
    const indexes = callers.map(({ id }) => `kept:${id}`);
    expect(await store.count('echo', indexes)).toEqual(Array(130).fill(1));
    expect(sum(seen.evicted)).toBe(130);
  });
});

it('does not let a reserved id become readable, where the agent names its tasks, by waiting out retention', async () => {
  const { gateway, pass } = onFakeClock(embeddedStore());
  const gw = gateway({ owned: true });
  await gw.answer(await gw.call('SendMessage', { caller: bob, taskId: 'unseen', picksTaskId: true }));
  await pass(8 * DAY);
  expect(await verdict(gw.call('GetTask', { caller: bob, taskId: 'unseen' }))).toBe('TASK_NOT_FOUND');
});

describe('an agent that has become public', () => {
  it("withholds a task that it has forgotten, in someone's context", async () => {
    const { gateway, pass } = onFakeClock(embeddedStore());
    await gateway({ owned: true }).send(task('t', 'completed'), { caller: alice });
    const gw = gateway();
    await pass(8 * DAY);
    expect(await verdict(gw.poll(task('t', 'completed')))).toBe('TASK_NOT_FOUND');
    expect(await verdict(gw.send(task('t', 'completed'), { taskId: 't' }))).toBe('TASK_NOT_FOUND');
    expect(await verdict(gw.send(task('new', 'completed', { contextId: 'of-t' })))).toBe('OWNER_CONFLICT');
    const list = await gw.call('ListTasks');
    expect(await list.findHidden([task('t', 'completed'), task('other', 'completed')])).toEqual([true, false]);
  });

  it.each([[{ ownership: 'off' }], [{ auth: 'delegate' }]])('checks no owner under %j', async (settings) => {
    const { gateway } = onFakeClock(embeddedStore());
    await gateway({ owned: true }).send(task('t', 'completed'), { caller: alice });
    expect(await verdict(gateway(settings).poll(task('t', 'completed')))).toBe('ok');
  });

  it('refuses calls that name an id while the store is down, unlike one that never had an owner', async () => {
    let down = false;
    const store = intercepted(embeddedStore(), (_, send) => (down ? Promise.reject(new Error('refused')) : send()));
    const { gateway, pass } = onFakeClock(store);
    await gateway({ owned: true }).send(task('t', 'completed'), { caller: alice });
    const gw = gateway({ names: ['echo', 'open'] });
    await pass(TICK);
    down = true;
    const attempts = (agent) =>
      Promise.all(
        [
          gw.call('GetTask', { agent, taskId: 't' }),
          gw.call('SendMessage', { agent, contextId: 'of-t' }),
          gw.call('ListTasks', { agent }).then((list) => list.findHidden([task('t', 'completed')])),
          gw.call('SendMessage', { agent }),
        ].map(verdict),
      );
    expect(await attempts('echo')).toEqual([...Array(3).fill('STORE_UNAVAILABLE'), 'ok']);
    expect(await attempts('open')).toEqual(Array(4).fill('ok'));
  });
});
