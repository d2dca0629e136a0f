import type { StoreSettings } from '../config/settings.js';
import type { Logger } from '../model/logger.js';
import type { MetricsSink } from '../model/metrics-sink.js';
import type { Stores } from './open.js';
import { connectRedis } from './redis/connection.js';
import { RedisLimitStore } from './redis/limit-store.js';
import { redisNotes } from './redis/notes.js';
import { RedisPushStore } from './redis/push-store.js';
import { RedisTaskStore } from './redis/task-store.js';

/** Resolves even when Redis is down: public agents are served meanwhile. */
export async function openRedisStores(settings: StoreSettings, monitor: MetricsSink, log: Logger): Promise<Stores> {
  const connection = connectRedis(settings, log);
  const limits = new RedisLimitStore(connection, monitor);
  const stores = {
    tasks: new RedisTaskStore(connection),
    notes: redisNotes(connection),
    limits,
    push: new RedisPushStore(connection),
    async close() {
      limits.close();
      await connection.close();
    },
  };
  await connection.ready;
  return stores;
}
