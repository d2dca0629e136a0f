import { readFileSync } from 'node:fs';
import { open as openLmdb } from 'lmdb';
import { describe, expect, it } from 'vitest';
import { RedisTaskStore } from '../../src/stores/redis/task-store.js';
import { tempFolder } from '../support/cleanup.js';
import { connectTo, hasRedis, startRedis } from '../support/redis.js';
import { alice, bob, ledgerOn, stopClock, task } from './ledger.js';
import { embeddedStore } from './stores.js';

// What a format 1 gateway stored. Users have such data: never regenerate the file, or the layouts below.
const { records, indexes } = JSON.parse(readFileSync(new URL('format-1.json', import.meta.url), 'utf8'));
const WRITTEN_AT = 1_800_000_000_000;
const TRACE_ID = '0af7651916cd43dd8448eb211c80319c';

async function inLmdb() {
  const path = tempFolder();
  const root = openLmdb({ path, noSubdir: false, maxDbs: 16 });
  root.openDB({ name: 'meta', encoding: 'json' }).putSync('format', 1);
  const db = root.openDB({ name: 'tasks', encoding: 'string' });
  for (const [name, text] of Object.entries(records)) db.put(`echo\t${name}`, text);
  for (const [index, members] of Object.entries(indexes)) {
    for (const member of members) db.put(`echo\t${index}\t${member}`, '');
  }
  await root.close();
  return embeddedStore(path);
}

async function inRedis() {
  const connection = await connectTo((await startRedis()).store);
  const { client, prefix } = connection;
  for (const [name, text] of Object.entries(records)) await client.set(`${prefix}tasks:{echo}:r:${name}`, text);
  for (const [index, members] of Object.entries(indexes)) {
    await client.zadd(`${prefix}tasks:{echo}:i:${index}`, ...members.flatMap((member) => [0, member]));
  }
  return new RedisTaskStore(connection);
}

describe.each([['LMDB', inLmdb], ...(hasRedis ? [['Redis', inRedis]] : [])])('format 1 in %s', (_, restore) => {
  async function upgraded() {
    const store = await restore();
    const clock = stopClock(WRITTEN_AT + 1_000_000);
    return { store, clock, ...ledgerOn(store, { owned: true, maxOpenTasksPerCaller: 1 }) };
  }

  it('keeps its owners, replicas, quotas, lists and timelines', async () => {
    const gw = await upgraded();
    const refusals = [
      [{ caller: bob, taskId: 'done' }, 'TASK_NOT_FOUND'],
      [{ caller: bob, contextId: 'talk' }, 'TASK_NOT_FOUND'],
      [{ caller: alice, taskId: 'claimed', picksTaskId: true }, 'TASK_NOT_FOUND'],
      [{ caller: alice }, 'TOO_MANY_OPEN_TASKS'],
    ];
    for (const [call, reason] of refusals) await expect(gw.call('SendMessage', call)).rejects.toMatchObject({ reason });
    expect(await gw.call('GetTask', { caller: alice, taskId: 'done' })).toMatchObject({
      replica: 'two',
      origin: { traceId: TRACE_ID, spanId: 'b7ad6b7169203331', sampled: true },
    });
    expect(await gw.call('GetTask', { caller: bob, taskId: 'anonymous' })).toMatchObject({ replica: 'one' });
    expect(await gw.list(alice)).toMatchObject({ ids: ['done', 'stuck é'], totalSize: 2 });
    expect((await gw.list(alice, { contextId: 'talk', tenant: 'acme' })).ids).toEqual(['done']);
    expect((await gw.list(bob)).totalSize).toBe(0);
    expect(await gw.gauges()).toMatchObject({ stuck: 1, open: { working: 1, auth_required: 1 } });
    expect(await gw.get('lost')).toMatchObject({ owner: 'bob', abandoned: true });
    expect((await gw.get('done')).timeline).toEqual([
      { state: 'working', at: WRITTEN_AT, durationMs: 0, via: 'implied' },
      { state: 'input_required', at: WRITTEN_AT, durationMs: 59_500, via: 'call', traceId: TRACE_ID },
      { state: 'completed', at: WRITTEN_AT + 59_500, via: 'webhook' },
    ]);
  });

  it("can be carried on, and leaves only its context's owner", async () => {
    const gw = await upgraded();
    await gw.poll(task('stuck é', 'working', { contextId: 'talk', outputSize: 12 }), { caller: alice });
    expect((await gw.gauges()).stuck).toBe(1);
    await gw.poll(task('stuck é', 'failed', { contextId: 'talk' }), { caller: alice });
    await expect.poll(() => gw.seen).toMatchObject({ started: [], finished: [['failed', 1_000]] });
    gw.clock.pass(40 * 86_400_000);
    gw.ledger.start();
    const left = async () => [
      ...(await gw.store.read('echo', Object.keys(records))).filter(Boolean),
      ...(await gw.store.range('echo', Object.keys(indexes), { limit: 10 })).flat(),
    ];
    await expect.poll(left).toEqual([expect.stringMatching(/^\[1,\d{13},null,"id:alice",null\]$/)]);
    await expect(gw.call('SendMessage', { caller: bob, contextId: 'talk' })).rejects.toMatchObject({
      reason: 'TASK_NOT_FOUND',
    });
  });
});

it('refuses, and leaves alone, a record of a later format', async () => {
  const store = embeddedStore();
  const text = '[2,"who knows"]';
  await store.commit('echo', { writes: [{ name: 't:t', text }], leave: [], join: [], keepMs: 1 });
  const gw = ledgerOn(store, { owned: true, ownership: 'adopt' });
  await expect(gw.call('GetTask', { taskId: 't', caller: alice })).rejects.toMatchObject({
    reason: 'STORE_UNAVAILABLE',
    detail: expect.stringContaining('upgrade a2a-gateway'),
  });
  await expect(gw.send(task('t', 'completed'), { caller: alice })).rejects.toMatchObject({ reason: 'OWNER_CONFLICT' });
  expect(await store.read('echo', ['t:t'])).toEqual([text]);
});
