import { resolve } from 'node:path';
import type { StoreSettings } from '../config/settings.js';
import type { LimitStore } from '../limits/limit-store.js';
import type { KeyValueStore } from '../model/key-value-store.js';
import type { MetricsSink } from '../model/metrics-sink.js';
import type { OrderedStore } from '../model/ordered-store.js';
import type { DataLoss, Space } from '../model/store-space.js';
import type { PushStore } from '../push/store.js';
import type { LinkStore } from '../tasks/lineage/store.js';
import type { TaskStore } from '../tasks/storage/store.js';
import type { Logger } from '../util/logger.js';
import { EmbeddedDatabase } from './embedded/database.js';
import { embeddedKeyValueStore } from './embedded/key-value-store.js';
import { MemoryLimitStore } from './embedded/limit-store.js';
import { embeddedOrderedStore } from './embedded/ordered-store.js';
import { EmbeddedPushStore } from './embedded/push-store.js';
import { EmbeddedTaskStore } from './embedded/task-store.js';
import { redisKeyValueStore } from './redis/key-value-store.js';
import { RedisLimitStore } from './redis/limit-store.js';
import { RedisLinkStore } from './redis/link-store.js';
import { RedisMonitor } from './redis/monitor.js';
import { redisOrderedStore } from './redis/ordered-store.js';
import { RedisPushStore } from './redis/push/store.js';
import { RedisTaskStore } from './redis/task-store.js';

const LOSS_LOG_GAP_MS = 60_000;
const LOSS_PROBLEMS: Record<DataLoss, string> = {
  eviction: 'it evicts keys, which may be owners of tasks: set its maxmemory-policy to noeviction',
  flush: 'it was flushed, or restarted without its data: set appendonly yes, and see `ownership: adopt` for the tasks',
};

export interface Stores {
  readonly tasks: TaskStore;
  readonly keyValues: KeyValueStore;
  /** Blocks, drains and the audit log. */
  readonly operator: OrderedStore;
  readonly limits: LimitStore;
  readonly push: PushStore;
  /** Only a store that gateways share needs one. */
  readonly links?: LinkStore;
  /** To be called about once a second, since that is also how a loss of data is noticed. */
  space(): Promise<Space>;
  onLoss?: () => void;
  close(): Promise<void>;
}

export function folderOf(settings: StoreSettings): string {
  return settings.path ?? resolve('.a2a-gateway');
}

export async function openStores(settings: StoreSettings, metrics: MetricsSink, log: Logger): Promise<Stores> {
  return settings.redis ? openRedis(settings, metrics, log) : openEmbedded(settings, log);
}

function openEmbedded(settings: StoreSettings, log: Logger): Stores {
  const database = new EmbeddedDatabase(folderOf(settings), log);
  return {
    tasks: new EmbeddedTaskStore(database),
    keyValues: embeddedKeyValueStore(database),
    operator: embeddedOrderedStore(database),
    limits: new MemoryLimitStore(),
    push: new EmbeddedPushStore(database),
    space: () => database.space(settings.maxSize),
    close: () => database.close(),
  };
}

/** Resolves even when Redis is down: public agents are served meanwhile. */
async function openRedis(settings: StoreSettings, metrics: MetricsSink, log: Logger): Promise<Stores> {
  // The only module here that loads ioredis.
  const { RedisConnection } = await import('./redis/connection.js');
  const connection = new RedisConnection(settings, log);
  // Notifications are large, and must not hold up ownership checks. The first connection reports outages for both.
  const debug: Logger['debug'] = (fields, message) => log.debug({ ...fields, connection: 'push' }, message);
  const pushConnection = new RedisConnection(settings, { debug, info: debug, warn: debug, error: debug });
  const limits = new RedisLimitStore(connection, metrics);
  const links = new RedisLinkStore(connection, metrics);
  const loggedAt = new Map<DataLoss, number>();
  const monitor = new RedisMonitor(pushConnection, settings.maxSize, (cause) => {
    metrics.storeLostData(cause);
    stores.onLoss?.();
    if (performance.now() < (loggedAt.get(cause) ?? -Infinity) + LOSS_LOG_GAP_MS) return;
    loggedAt.set(cause, performance.now());
    log.error({ cause, problem: LOSS_PROBLEMS[cause] }, 'Redis has lost data');
  });
  const stores: Stores = {
    tasks: new RedisTaskStore(connection),
    keyValues: redisKeyValueStore(connection),
    operator: redisOrderedStore(connection),
    limits,
    links,
    push: new RedisPushStore(pushConnection, log),
    space: () => monitor.measure(),
    async close() {
      limits.close();
      links.close();
      await Promise.all([connection.close(), pushConnection.close()]);
    },
  };
  await Promise.all([connection.ready, pushConnection.ready]);
  return stores;
}
