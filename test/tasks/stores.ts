import { beforeAll, describe } from 'vitest';
import { EmbeddedDatabase } from '../../src/stores/embedded/database.js';
import { EmbeddedTaskStore } from '../../src/stores/embedded/task-store.js';
import { RedisTaskStore } from '../../src/stores/redis/task-store.js';
import { cleanUp, tempFolder } from '../support/cleanup.js';
import { connectTo, hasRedis, startCluster, startRedis } from '../support/redis.js';

export const silent = { debug() {}, info() {}, warn() {}, error() {} };

export function embeddedDatabase(folder = tempFolder()) {
  const database = new EmbeddedDatabase(folder, silent);
  cleanUp(() => database.close());
  return database;
}

export function embeddedStore(folder = tempFolder()) {
  const database = embeddedDatabase(folder);
  return Object.assign(new EmbeddedTaskStore(database), { database, close: () => database.close() });
}

const SERVERS = { Redis: startRedis, 'a Redis Cluster': startCluster };

/** Declares a suite for each kind of store. `open()` gives an empty one; `redis()` is unset for the embedded store. */
export function onEachStore(suite, servers = Object.keys(SERVERS)) {
  describe('on the embedded store', () => suite(async () => embeddedStore()));
  describe.skipIf(!hasRedis).each(servers)('on %s', (name) => {
    let redis = null;
    beforeAll(async () => {
      redis = await SERVERS[name]();
    });
    async function open() {
      const connection = await connectTo(redis.store);
      return Object.assign(new RedisTaskStore(connection), { prefix: connection.prefix });
    }
    suite(open, () => redis);
  });
}
