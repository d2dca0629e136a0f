import { resolve } from 'node:path';
import type { StoreSettings } from '../config/settings.js';
import type { LimitStore } from '../limits/limit-store.js';
import type { KeyValueStore } from '../model/key-value-store.js';
import type { Logger } from '../model/logger.js';
import type { MetricsSink } from '../model/metrics-sink.js';
import type { PushStore } from '../push/store.js';
import type { TaskStore } from '../tasks/storage/store.js';
import { claimEmbedded, closeEmbedded, openEmbedded } from './embedded/database.js';
import { MemoryLimitStore } from './embedded/limit-store.js';
import { embeddedNotes } from './embedded/notes.js';
import { EmbeddedPushStore } from './embedded/push-store.js';
import { EmbeddedTaskStore } from './embedded/task-store.js';

export interface Stores {
  readonly tasks: TaskStore;
  readonly notes: KeyValueStore;
  readonly limits: LimitStore;
  readonly push: PushStore;
  close(): Promise<void>;
}

export function openStores(settings: StoreSettings, monitor: MetricsSink, log: Logger): Promise<Stores> {
  return (settings.redis ? openRedis : openEmbeddedStores)(settings, monitor, log);
}

async function openEmbeddedStores(settings: StoreSettings, monitor: MetricsSink, log: Logger): Promise<Stores> {
  const path = settings.path ?? resolve('.a2a-gateway');
  const root = openEmbedded(path);
  const holder = claimEmbedded(root);
  if (holder !== undefined) {
    await closeEmbedded(root);
    throw new Error(
      `the store at ${path} is in use by another gateway (process ${holder}): stop that one, set store.path to another folder, or share a store.redis`,
    );
  }
  const tasks = new EmbeddedTaskStore(root, monitor, log);
  return {
    tasks,
    notes: embeddedNotes(root),
    limits: new MemoryLimitStore(),
    push: new EmbeddedPushStore(root),
    close: () => tasks.close().then(() => closeEmbedded(root)),
  };
}

async function openRedis(settings: StoreSettings, monitor: MetricsSink, log: Logger): Promise<Stores> {
  const { openRedisStores } = await import('./open-redis.js');
  return openRedisStores(settings, monitor, log);
}
