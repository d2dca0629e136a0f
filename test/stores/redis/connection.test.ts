import dns from 'node:dns';
import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import tls from 'node:tls';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { testCa } from '../../support/certificates.js';
import { tempFolder } from '../../support/cleanup.js';
import { freePort } from '../../support/http.js';
import { connectTo, hasRedis, startCluster, startRedis, startSentinel } from '../../support/redis.js';

const spyLog = () => ({ debug: vi.fn(), info: vi.fn(), warn: vi.fn(), error: vi.fn() });
const works = (redis, key = 'key') => expect.poll(() => redis.client.set(key, 'value')).toBe('OK');

/** The SNI and port of each TLS connection from here on. */
function serverNames() {
  const connect = vi.spyOn(tls, 'connect');
  onTestFinished(() => connect.mockRestore());
  return () => new Set(connect.mock.calls.map(([{ servername, port }]) => `${servername}:${port}`));
}

describe.skipIf(!hasRedis)('one Redis', () => {
  test('is used as soon as it appears, and its absence is logged once', async () => {
    const server = await startRedis();
    await server.kill();
    const log = spyLog();
    const redis = await connectTo(server.store, log);
    const recovered = vi.fn();
    redis.onRecovery(recovered);
    expect(redis.available).toBe(false);
    await expect(redis.client.set('refused', 1)).rejects.toThrow(/ECONNREFUSED.*check that Redis is running/);
    await new Promise((resolve) => redis.client.once('close', resolve));

    await server.restart();
    await expect.poll(() => recovered.mock.calls.length).toBe(1);
    expect(redis.available).toBe(true);
    expect(await redis.client.get('refused')).toBeNull();
    expect(log.error.mock.calls).toEqual([
      [{ problem: expect.stringContaining('ECONNREFUSED') }, 'Redis is unavailable'],
    ]);
  });

  test('that hangs fails the commands in flight, then the rest without sending them', async () => {
    const server = await startRedis();
    const redis = await connectTo({ ...server.store, timeout: '300ms' });
    await works(redis);
    server.freeze();
    await expect(redis.client.incr('once')).rejects.toThrow();
    expect(redis.available).toBe(false);
    expect(redis.problem).toContain('store.timeout');
    await expect(redis.client.incr('never')).rejects.toThrow();

    server.thaw();
    await works(redis);
    expect(await redis.client.mget('once', 'never')).toEqual(['1', null]);
  });

  test("is not blamed for a stall of the gateway's own event loop", async () => {
    const server = await startRedis();
    const redis = await connectTo({ ...server.store, timeout: '500ms' });
    await works(redis);
    const reply = redis.client.get('key');
    await new Promise(setImmediate);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 700);
    expect(await reply).toBe('value');
  });

  test('runs scripts again after a restart and after SCRIPT FLUSH', async () => {
    const server = await startRedis();
    const redis = await connectTo(server.store);
    const add = redis.script("return redis.call('INCRBY', KEYS[1], ARGV[1])");
    expect(await add(['sum'], [1])).toBe(1);
    await server.command('script', 'flush');
    expect(await add(['sum'], [2])).toBe(3);
    await server.restart();
    await works(redis);
    expect(await add(['sum'], [3])).toBe(6);
  });

  test('receives what was sent before closing, and cannot hold up closing when it hangs', async () => {
    const server = await startRedis();
    const [first, second] = [await connectTo(server.store), await connectTo({ ...server.store, timeout: '300ms' })];
    const written = first.client.set('last', 'word');
    await first.close();
    expect(await written).toBe('OK');
    server.freeze();
    await second.close();
    await expect.poll(() => second.client.status).toBe('end');
  });

  test('is never used in another database than the one named', async () => {
    const server = await startRedis();
    const redis = await connectTo({ redis: `${server.url}/99` });
    await new Promise((resolve) => redis.client.once('reconnecting', resolve));
    await expect(redis.client.set('key', 1)).rejects.toThrow();
    expect(redis.problem).toMatch(/out of range: end store.redis with/);
  });

  test('takes a password with a bare percent sign as it is', async () => {
    const server = await startRedis({ config: ['requirepass 100%x'] });
    expect(await (await connectTo({ redis: `redis://:100%x@127.0.0.1:${server.port}` })).client.ping()).toBe('PONG');
  });

  test.each([
    ['maxmemory 1', "raise Redis's maxmemory"],
    ['user default on nopass ~other:* +@all', 'store.prefix as its key pattern'],
  ])('that refuses commands under `%s` is logged once, with the remedy', async (line, remedy) => {
    const log = spyLog();
    const redis = await connectTo((await startRedis({ config: [line] })).store, log);
    for (const key of ['a', 'b']) await expect(redis.client.set(key, 1)).rejects.toThrow();
    expect(log.error.mock.calls).toEqual([[{ problem: expect.stringContaining(remedy) }, 'Redis refuses commands']]);
  });

  test('that is a replica says so, and is not dialled again for every write', async () => {
    const [server, master] = await Promise.all([startRedis(), startRedis()]);
    await server.command('replicaof', '127.0.0.1', master.port);
    const log = spyLog();
    const redis = await connectTo(server.store, log);
    const clock = vi.spyOn(performance, 'now').mockReturnValue(performance.now());
    onTestFinished(() => clock.mockRestore());
    await expect(redis.client.set('key', 1)).rejects.toThrow('READONLY');
    await new Promise((resolve) => redis.onRecovery(resolve));
    await expect(redis.client.set('key', 1)).rejects.toThrow('READONLY');
    expect(await redis.client.get('key')).toBeNull();
    expect(log.error.mock.calls[0][0].problem).toContain('put the master in store.redis');
  });

  test('is trusted as soon as store.ca holds its CA', async () => {
    const ca = testCa();
    const file = join(tempFolder(), 'ca.pem');
    copyFileSync(testCa('Another CA').caFile, file);
    const redis = await connectTo({ ...(await startRedis({ tls: ca })).store, ca: file });
    expect(redis.problem).toContain('set store.ca');
    copyFileSync(ca.caFile, file);
    await works(redis);
  });

  test('is reached over TLS as an ACL user, and each mistake names its remedy', async () => {
    const ca = testCa();
    const server = await startRedis({
      tls: ca,
      config: ['user default off', 'user gateway on >p@ss/word ~gw:* +@all'],
    });
    const at = (login) => `rediss://${login}localhost:${server.port}/2`;
    const good = { redis: at('gateway:p%40ss%2Fword@'), ca: ca.caFile };
    const redis = await connectTo(good);
    expect(await redis.client.set('gw:key', 1)).toBe('OK');
    expect(await redis.client.client('INFO')).toMatch(/db=2 .*user=gateway/);

    for (const [mistake, remedy] of [
      [{ ca: undefined }, 'set store.ca'],
      [{ ca: testCa('Another CA').caFile }, 'set store.ca'],
      [{ redis: at('gateway:mistaken@') }, 'check the user and password'],
      [{ redis: at('') }, 'check the user and password'],
    ]) {
      const log = spyLog();
      const refused = await connectTo({ ...good, ...mistake }, log);
      expect(refused.available).toBe(false);
      expect(refused.problem).toContain(remedy);
      expect(JSON.stringify(log.error.mock.calls)).not.toMatch(/mistaken|p@ss|p%40ss/);
    }
  });
});

describe.skipIf(!hasRedis)('a Cluster', () => {
  // These keys hash to the first, second and third node.
  const KEYS = ['b', 'c', 'a'];

  test('serves the slots of the nodes that answer, and all again when the others return', async () => {
    const ca = testCa();
    const { nodes } = await startCluster({
      tls: ca,
      config: ['requirepass secret'],
      login: { password: 'secret' },
    });
    const seed = `rediss://:secret@localhost:${nodes[0].port}`;
    const redis = await connectTo({ redis: seed, cluster: true, ca: ca.caFile, timeout: '1s' });
    const writes = async () =>
      (await Promise.allSettled(KEYS.map((key) => redis.client.set(key, 1)))).map((r) => r.status);
    expect(await writes()).toEqual(['fulfilled', 'fulfilled', 'fulfilled']);

    nodes[1].freeze();
    expect(await writes()).toEqual(['fulfilled', 'rejected', 'fulfilled']);
    expect(redis.available).toBe(true);
    nodes[1].thaw();
    await expect.poll(() => redis.problem).toBeUndefined();

    await Promise.all(nodes.map((node) => node.kill()));
    expect(await writes()).toEqual(['rejected', 'rejected', 'rejected']);
    await expect.poll(() => redis.available).toBe(false);
    await expect.poll(() => redis.client.status).not.toBe('ready');
    await expect(redis.client.get('a')).rejects.toThrow(redis.problem);
    await Promise.all(nodes.map((node) => node.restart()));
    await expect.poll(writes).toEqual(['fulfilled', 'fulfilled', 'fulfilled']);
    expect(redis.problem).toBeUndefined();
  });

  test('whose nodes announce addresses is trusted by its configured name, and by no other', async () => {
    const ca = testCa();
    const { nodes } = await startCluster({ tls: ca, altNames: ['DNS:localhost'] });
    const sent = serverNames();
    const at = (host) => connectTo({ redis: `rediss://${host}:${nodes[0].port}`, cluster: true, ca: ca.caFile });
    const redis = await at('localhost');
    for (const key of KEYS) await works(redis, key);
    expect(sent()).toEqual(new Set(nodes.map(({ port }) => `localhost:${port}`)));
    const unlisted = await at('127.0.0.1');
    await expect.poll(() => unlisted.problem).toContain('use a host name that it lists');
  });

  test('that is none says so', async () => {
    const redis = await connectTo({ ...(await startRedis()).store, cluster: true });
    await expect.poll(() => redis.problem).toContain('remove store.cluster');
  });
});

describe.skipIf(!hasRedis)('Sentinel', () => {
  test('is sent its own name as SNI, and not that of the first', async () => {
    const ca = testCa();
    const { sentinel, store } = await startSentinel({ tls: ca });
    const deadPort = await freePort();
    const lookup = dns.lookup;
    const loopback = vi.spyOn(dns, 'lookup').mockImplementation((_host, ...rest) => lookup('127.0.0.1', ...rest));
    onTestFinished(() => loopback.mockRestore());
    const sent = serverNames();
    const urls = [`rediss://first.test:${deadPort}`, `rediss://localhost:${sentinel.port}`];
    await works(await connectTo({ ...store, redis: urls, ca: ca.caFile }), 'key');
    expect([...sent()]).toEqual(expect.arrayContaining([`first.test:${deadPort}`, `localhost:${sentinel.port}`]));
  });

  test('leads to the new master when the old one hangs, over TLS with a password', async () => {
    const ca = testCa();
    const { master, replica, sentinel, store } = await startSentinel({ tls: ca, password: 'secret' });
    const sent = serverNames();
    const named = store.redis.replace('127.0.0.1', 'localhost');
    const redis = await connectTo({ ...store, redis: named, ca: ca.caFile, timeout: '500ms' });
    await works(redis, 'before');
    expect(sent()).toEqual(new Set([sentinel, master].map(({ port }) => `localhost:${port}`)));
    await expect.poll(() => replica.command('get', 'before')).toBe('value');
    master.freeze();
    await works(redis, 'after');
    expect(await replica.command('mget', 'before', 'after')).toEqual(['value', 'value']);
  });
});
