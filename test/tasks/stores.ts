import { beforeAll, describe } from 'vitest';
import { openEmbedded } from '../../src/stores/embedded/database.js';
import { EmbeddedTaskStore } from '../../src/stores/embedded/task-store.js';
import { RedisTaskStore } from '../../src/stores/redis/task-store.js';
import { cleanUp, tempFolder } from '../support/cleanup.js';
import { connectTo, hasRedis, startCluster, startRedis } from '../support/redis.js';

export const silent = { debug() {}, info() {}, warn() {}, error() {} };

export function embeddedStore(folder = tempFolder(), monitor = { storeError() {} }) {
  const root = openEmbedded(folder);
  const store = new EmbeddedTaskStore(root, monitor, silent);
  let closing = null;
  const endAfter = (last) => () => (closing ??= last().then(() => root.close()));
  const close = endAfter(store.close.bind(store));
  cleanUp(close);
  // `abandon` leaves the folder as a kill just after a batch would.
  return Object.assign(store, { close, abandon: endAfter(() => store.flush()) });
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
