import { beforeAll, describe, expect, it } from 'vitest';
import { decodeNotification, decodeWebhook } from '../../src/push/format.js';
import { backlogOf, canceled, EMPTY_QUEUE, enqueued, postponed, settled } from '../../src/push/webhook.js';
import { EmbeddedPushStore } from '../../src/stores/embedded/push-store.js';
import { RedisPushStore } from '../../src/stores/redis/push/store.js';
import { connectTo, hasRedis, startCluster, startRedis } from '../support/redis.js';
import { embeddedDatabase, silent } from '../tasks/stores.js';

const NOW = Date.now();
const EXPIRY = NOW + 3_600_000;

const webhook = (id, more) => ({
  id,
  revision: 1,
  agent: 'echo',
  taskId: 'task',
  withheld: '{"url":"https://hooks.example.com/"}',
  origin: 'https://hooks.example.com',
  registration: { askable: true, dialect: { binding: 'rest', version: '1.0' } },
  accepted: true,
  createdAt: NOW,
  expiresAt: EXPIRY,
  first: 0,
  queue: EMPTY_QUEUE,
  attempts: 0,
  holdUntil: 0,
  wakeAt: 0,
  ...more,
});

async function write(store, before, changed, added) {
  const after = { ...changed, revision: (before?.revision ?? 0) + 1 };
  expect(await store.commit({ id: after.id, before, after, added })).toBe(true);
  return { ...after, unsaved: undefined };
}

const create = (store, ...args) => write(store, undefined, webhook(...args));

function append(store, before, bytes, receivedAt = NOW) {
  const body = Buffer.from(bytes);
  const after = enqueued(before, { receivedAt, size: body.length, kind: 'task' });
  return write(store, before, after, { body, headers: { 'content-type': 'application/json' } });
}

function contract(open) {
  it('finds webhooks by id and by task, whatever the task id holds', async () => {
    const store = await open();
    const taskId = `{x}:\0é${'~'.repeat(500)}`;
    const unbound = await create(store, 'a', { taskId: undefined });
    await create(store, 'b', { taskId, agent: 'other' });
    expect(await store.read('a')).toEqual(unbound);
    expect(await store.read('c')).toBeUndefined();
    expect(await store.ofTask('echo', taskId)).toEqual([]);
    const bound = await write(store, unbound, { ...unbound, taskId });
    expect(await store.ofTask('echo', taskId)).toEqual([bound]);
    const moved = await write(store, bound, { ...bound, taskId: 'next' });
    expect([await store.ofTask('echo', taskId), await store.ofTask('echo', 'next')]).toEqual([[], [moved]]);
  });

  it('lets exactly one of several writers from one revision win', async () => {
    const store = await open();
    const before = await create(store, 'a');
    const rivals = [1, 2, 3, 4].map((attempts) => ({ ...before, revision: 2, attempts }));
    const won = await Promise.all(rivals.map((after) => store.commit({ id: 'a', before, after })));
    expect(rivals.filter((_, index) => won[index])).toEqual([await store.read('a')]);
    expect(await store.commit({ id: 'a', before })).toBe(false);
    expect(await store.commit({ id: 'a' })).toBe(false);
  });

  it('keeps bodies byte for byte until they are settled, and counts them by agent', async () => {
    const store = await open();
    const bytes = [0xff, 0x0a, 0x00, 0x7b];
    const other = await append(store, await create(store, 'b'), 'b');
    await append(store, await create(store, 'c', { agent: 'other' }), 'c');
    const two = await append(store, await append(store, await create(store, 'a'), 'first'), bytes);
    expect(await store.backlog('echo')).toBe(backlogOf(two) + backlogOf(other));

    const one = await write(store, two, settled(two, 'delivered', NOW));
    expect(await store.notification('a', 0)).toBeUndefined();
    expect(await store.notification('a', 1)).toEqual({
      body: Buffer.from(bytes),
      headers: { 'content-type': 'application/json' },
    });

    expect(await store.commit({ id: 'a', before: one })).toBe(true);
    expect([await store.read('a'), await store.notification('a', 1)]).toEqual([undefined, undefined]);
    expect(await store.ofTask('echo', 'task')).toEqual([other]);
    expect(await store.due(EXPIRY, 10)).not.toContain('a');
    expect(await store.backlog('echo')).toBe(backlogOf(other));
    await write(store, other, canceled(other, NOW));
    expect(await store.backlog('echo')).toBe(0);
  });

  it('writes as much for a long queue as for a short one, and keeps 50 settled entries', async () => {
    const store = await open();
    let latest = await create(store, 'a');
    const sizes = [];
    for (let nth = 0; nth < 60; nth++) {
      latest = await append(store, latest, '{}');
      sizes.push(JSON.stringify(await store.read('a')).replace(/\d+/g, '0').length);
    }
    expect(new Set(sizes).size).toBe(1);
    const emptied = await write(store, latest, canceled(latest, NOW));
    expect((await store.entries('a', 8, 4)).map(Boolean)).toEqual([false, false, true, true]);
    await store.commit({ id: 'a', before: emptied });
    expect((await store.entries('a', 0, 60)).filter(Boolean)).toEqual([]);
  });

  it('lists every webhook in pages, while they change', async () => {
    const store = await open();
    const all = await Promise.all(Array.from({ length: 250 }, (_, n) => create(store, `id-${n}`)));
    const pages = [];
    for await (const ids of store.ids()) {
      if (pages.push(ids) === 1) await Promise.all(all.map((one) => append(store, one, '{}')));
    }
    expect(new Set(pages.flat())).toEqual(new Set(all.map(({ id }) => id)));
    expect(pages.length).toBeGreaterThan(1);
  });

  it('lists what is due, earliest first: deliveries, then expiries', async () => {
    const store = await open();
    await create(store, 'idle');
    await append(store, await create(store, 'late'), '{}', NOW);
    const early = await append(store, await create(store, 'early'), '{}', NOW - 5);
    expect(await store.due(NOW - 6, 10)).toEqual([]);
    expect(await store.due(NOW, 10)).toEqual(['early', 'late']);
    expect(await store.due(NOW, 1)).toEqual(['early']);
    await write(store, early, postponed(early, NOW + 5));
    expect(await store.due(NOW, 10)).toEqual(['late']);
    expect(await store.due(EXPIRY, 10)).toEqual(['late', 'early', 'idle']);
  });
}

describe('embedded', () => {
  contract(() => new EmbeddedPushStore(embeddedDatabase()));
});

describe.skipIf(!hasRedis).each([
  ['Redis', startRedis],
  ['Redis Cluster', startCluster],
])('%s', (_, start) => {
  let redis = null;
  beforeAll(async () => {
    redis = await start();
  });

  contract(async () => new RedisPushStore(await connectTo(redis.store), silent));

  it('gives every key an expiry, and clears what an expired webhook leaves behind', async () => {
    const connection = await connectTo(redis.store);
    const store = new RedisPushStore(connection, silent);
    const lives = async () => {
      const all = await Promise.all((redis.nodes ?? [redis]).map((node) => node.keys()));
      return all.flatMap(Object.entries).filter(([key]) => key.startsWith(connection.prefix));
    };
    await append(store, await create(store, 'a'), '{}');
    expect((await lives()).map(([, life]) => life > 3_600_000)).toEqual(Array(6).fill(true));

    await connection.client.del(`${connection.prefix}push:{echo}:webhook:a`);
    expect(await store.commit({ id: 'a' })).toBe(true);
    expect([await store.backlog('echo'), await store.due(EXPIRY, 10)]).toEqual([0, []]);
  });
});

it('refuses records of a newer format', () => {
  expect(() => decodeWebhook('{"format":3}')).toThrow('upgrade the gateway');
  expect(() => decodeNotification(Buffer.from('{"format":2}\n{}'))).toThrow('upgrade the gateway');
});
