import { describe, expect, it } from 'vitest';
import { alice, bob, ledgerOn, root, task } from './ledger.js';
import { embeddedStore, onEachStore } from './stores.js';

const verdict = (attempt) =>
  attempt.then(
    () => 'ok',
    (error) => error.reason ?? error,
  );
const owning = (store, options = {}) => ledgerOn(store, { owned: true, seeAllTasks: ['root'], ...options });
const mayGet = (gw, taskId, caller) => verdict(gw.call('GetTask', { taskId, caller }));

onEachStore(
  (open) => {
    it.each([
      ['task', { taskId: 'picked', picksTaskId: true }],
      ['context', { contextId: 'picked' }],
    ])('gives a picked %s id to one of many callers who passed the check together', async (_, ids) => {
      const store = await open();
      const gateways = [owning(store), owning(store)];
      const callers = Array.from({ length: 20 }, (_, nth) => ({ id: `id:${nth}`, name: `caller-${nth}` }));
      const race = () =>
        Promise.all(callers.map((caller, nth) => verdict(gateways[nth % 2].call('SendMessage', { ...ids, caller }))));
      const first = await race();
      expect([...first].sort()).toEqual([...Array(19).fill('TASK_NOT_FOUND'), 'ok']);
      expect(await race()).toEqual(first);
    });

    it('reserves neither id of a send when one of them is taken', async () => {
      const gw = owning(await open());
      const send = (caller, taskId, contextId) =>
        verdict(gw.call('SendMessage', { caller, taskId, contextId, picksTaskId: true }));
      expect(await Promise.all([send(alice, 'a', 'shared'), send(bob, 'b', 'shared')])).toEqual([
        'ok',
        'TASK_NOT_FOUND',
      ]);
      expect(await send(alice, 'b', 'shared')).toBe('ok');
    });

    it('writes an owner once, whichever id a later reply repeats', async () => {
      const gw = owning(await open());
      await gw.send(task('t', 'working', { contextId: 'c' }), { caller: alice });
      const replies = [
        task('t', 'completed', { contextId: 'other' }),
        task('other', 'completed', { contextId: 'c' }),
        { kind: 'message', size: 1, contextId: 'c' },
      ];
      for (const caller of [bob, undefined]) {
        for (const reply of replies) expect(await verdict(gw.send(reply, { caller }))).toBe('OWNER_CONFLICT');
      }
      expect([await gw.get('t'), await gw.get('other')]).toMatchObject([
        { owner: 'alice', state: 'working' },
        undefined,
      ]);
      expect(gw.seen.started).toHaveLength(1);
    });

    it('keeps ids apart that are long, unprintable or look like keys', async () => {
      const gw = owning(await open());
      const long = 'x'.repeat(500);
      const ids = [
        `${long}a`,
        `${long}b`,
        'a\tb',
        'a\0b',
        '\ud800',
        '\ud801',
        '\u00e9',
        'e\u0301',
        '#a',
        '}{',
        'A',
        'a',
      ];
      for (const [nth, id] of ids.entries()) await gw.send(task(id, 'completed'), { caller: nth % 2 ? bob : alice });
      expect((await gw.list(alice)).ids.sort()).toEqual(ids.filter((_, nth) => nth % 2 === 0).sort());
      for (const [nth, id] of ids.entries()) expect(await mayGet(gw, id, bob)).toBe(nth % 2 ? 'ok' : 'TASK_NOT_FOUND');
    });
  },
  ['Redis'],
);

describe('a task that the gateway has never seen', () => {
  it('is refused under strict, as a subject and as a reference', async () => {
    const gw = owning(embeddedStore());
    expect(await mayGet(gw, 'old', alice)).toBe('TASK_NOT_FOUND');
    expect(await verdict(gw.call('SendMessage', { caller: alice, referenceTaskIds: ['old'] }))).toBe('TASK_NOT_FOUND');
  });

  it('goes with its context to the first caller whom the agent answers, under adopt', async () => {
    const gw = owning(embeddedStore(), { ownership: 'adopt' });
    expect(await mayGet(gw, 'old', undefined)).toBe('TASK_NOT_FOUND');
    await gw.poll({ kind: 'error', size: 1, taskId: 'old' }, { caller: bob });
    await gw.poll(task('old', 'working'), { caller: root });
    const late = await gw.call('GetTask', { taskId: 'old', caller: bob });
    await gw.poll(task('old', 'working'), { caller: alice });
    expect(await verdict(gw.answer(late, task('old', 'working')))).toBe('OWNER_CONFLICT');
    expect(await mayGet(gw, 'old', bob)).toBe('TASK_NOT_FOUND');
    expect(await verdict(gw.call('SendMessage', { caller: bob, contextId: 'of-old' }))).toBe('TASK_NOT_FOUND');
    expect((await gw.list(alice)).ids).toEqual(['old']);
  });
});

it("leaves an anonymous caller's task open to all, in no list and never adopted", async () => {
  const gw = owning(embeddedStore(), { ownership: 'adopt' });
  await gw.send(task('t', 'input_required'));
  await gw.poll(task('t', 'input_required'), { caller: alice });
  await gw.send(task('t', 'completed'), { taskId: 't', caller: alice });
  for (const caller of [undefined, alice, bob, root]) {
    expect(await mayGet(gw, 't', caller)).toBe('ok');
    for (const contextId of [undefined, 'of-t']) {
      expect(await gw.list(caller, { contextId })).toEqual({ ids: [], nextPageToken: '', totalSize: 0 });
    }
  }
});

describe.each(['strict', 'adopt'])('once a public agent is protected under %s', (ownership) => {
  it.each([[['http://127.0.0.1:1']], [['http://127.0.0.1:1', 'http://127.0.0.1:2']]])(
    'its tasks and contexts on %j stay open by id, unlisted and untaken',
    async (url) => {
      const store = embeddedStore();
      const inChat = (id, state) => task(id, state, { contextId: 'chat' });
      await ledgerOn(store, { url }).send(inChat('t', 'input_required'), { contextId: 'chat' });
      const gw = owning(store, { ownership, url });
      await gw.send(inChat('bobs', 'completed'), { contextId: 'chat', caller: bob });
      await gw.poll(inChat('t', 'input_required'), { caller: bob });
      await gw.send(inChat('t', 'completed'), { taskId: 't', contextId: 'chat', caller: alice });
      await gw.send(inChat('hers', 'completed'), { contextId: 'chat', caller: alice });
      expect([await mayGet(gw, 't', bob), await mayGet(gw, 'hers', bob)]).toEqual(['ok', 'TASK_NOT_FOUND']);
      expect([(await gw.list(alice)).ids, (await gw.list(bob)).ids]).toEqual([['hers'], ['bobs']]);
    },
  );
});

it.each([
  ['a credential that the agent checked', { auth: 'delegate', pollable: false }, 'send', undefined],
  ['a caller under ownership: off', { ownership: 'off' }, 'send', alice],
  ['nobody whom the gateway saw', {}, 'poll', undefined],
  ['nobody whom the gateway saw, and read under seeAllTasks', { owned: true, seeAllTasks: ['root'] }, 'poll', root],
])('keeps a task closed that was begun by %s', async (_, before, how, caller) => {
  const store = embeddedStore();
  await ledgerOn(store, before)[how](task('t', 'working'), { caller });
  const gw = owning(store);
  expect(await gw.get('t')).toMatchObject({ state: 'working' });
  expect(await mayGet(gw, 't', bob)).toBe('TASK_NOT_FOUND');
});

it.each([
  [{ group: 'support' }, { groups: ['support'] }],
  [{ group: 'support' }, { issuer: 'corp', groups: ['corp:support'] }],
  [{ team: 'ops' }, { team: 'ops' }],
  [{ issuer: 'corp' }, { issuer: 'corp' }],
])('lets seeAllTasks %j select %j in calls, lists and webhooks', async (selector, traits) => {
  const gw = owning(embeddedStore(), { seeAllTasks: [selector] });
  await gw.send(task('t', 'working'), { caller: alice });
  const attempts = async (caller) => [
    await mayGet(gw, 't', caller),
    (await gw.list(caller)).ids,
    await verdict(gw.ledger.observe('echo', task('t', 'working'), { call: { caller, hasOwnership: true } })),
  ];
  expect(await attempts({ ...bob, ...traits })).toEqual(['ok', ['t'], 'ok']);
  expect(await attempts(bob)).toEqual(['TASK_NOT_FOUND', [], 'OWNER_CONFLICT']);
});

it('lets a caller who sees all use any task without taking it', async () => {
  const gw = owning(embeddedStore());
  await gw.send(task('t', 'input_required'), { caller: alice });
  await gw.send(task('t', 'completed'), { taskId: 't', contextId: 'of-t', caller: root });
  await gw.send(task('own', 'completed'), { caller: root });
  expect(await gw.get('t')).toMatchObject({ owner: 'alice', state: 'completed' });
  expect([await mayGet(gw, 't', alice), await mayGet(gw, 'own', alice)]).toEqual(['ok', 'TASK_NOT_FOUND']);
});
