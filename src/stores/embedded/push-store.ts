import type { Database } from 'lmdb';
import { samplePositions } from '../../model/store-space.js';
import {
  decodeNotification,
  decodeWebhook,
  encodeNotification,
  encodeUnsaved,
  encodeWebhook,
  taskDigest,
} from '../../push/format.js';
import type { Notification, PushStore, WebhookChange } from '../../push/store.js';
import { backlogOf, dueAt, oldestEntry, type QueueEntry, type Webhook } from '../../push/webhook.js';
import type { EmbeddedDatabase } from './database.js';
import { keysAt } from './sample.js';

type Key = (string | number)[];

const NOTHING = Buffer.alloc(0);

/**
 * One database, whose keys start with their kind: `webhook` ID, `entry` ID SEQUENCE, `body` ID SEQUENCE,
 * `task` DIGEST ID, `due` TIME ID and `backlog` AGENT.
 */
export class EmbeddedPushStore implements PushStore {
  readonly #database: EmbeddedDatabase;
  readonly #db: Database<Buffer, Key>;

  constructor(database: EmbeddedDatabase) {
    this.#database = database;
    this.#db = database.push;
  }

  async read(id: string): Promise<Webhook | undefined> {
    return this.#read(id);
  }

  async ofTask(agent: string, taskId: string): Promise<Webhook[]> {
    const start = ['task', taskDigest(agent, taskId)];
    const keys = [...this.#db.getKeys({ start, end: [...start, '~'] })];
    return keys.flatMap(([, , id]) => this.#read(String(id)) ?? []);
  }

  async entries(id: string, from: number, count: number): Promise<(QueueEntry | undefined)[]> {
    return Array.from({ length: count }, (_, nth) => {
      const bytes = this.#db.get(['entry', id, from + nth]);
      return bytes && JSON.parse(bytes.toString());
    });
  }

  async notification(id: string, sequence: number): Promise<Notification | undefined> {
    const bytes = this.#db.get(['body', id, sequence]);
    return bytes && decodeNotification(bytes);
  }

  commit(change: WebhookChange): Promise<boolean> {
    return this.#database.transaction(() => this.#apply(change));
  }

  async due(now: number, limit: number): Promise<string[]> {
    return [...this.#db.getKeys({ start: ['due'], end: ['due', now + 1], limit })].map(([, , id]) => String(id));
  }

  async *ids(): AsyncIterable<string[]> {
    for (let last: string | undefined = ''; last !== undefined; ) {
      const range = { start: ['webhook', last], end: ['webhook', '~'], exclusiveStart: true, limit: 100 };
      const ids: string[] = Array.from(this.#db.getKeys(range), ([, id]) => String(id));
      yield ids;
      last = ids.at(-1);
    }
  }

  async sample(size: number): Promise<{ id: string; weight: number }[]> {
    const [start, end]: [Key, Key] = [['webhook'], ['webhook', '~']];
    const count = this.#db.getKeysCount({ start, end });
    const keys = await keysAt(this.#db, start, end, samplePositions(count, size));
    return keys.map(([, id]) => ({ id: String(id), weight: count / keys.length }));
  }

  async backlog(agent: string): Promise<number> {
    return this.#backlog(agent);
  }

  #apply({ id, before, after, added }: WebhookChange): boolean {
    if (this.#read(id)?.revision !== before?.revision) return false;
    const db = this.#db;
    if (before) {
      const end = after ? after.first : before.first + before.queue.length;
      for (let sequence = before.first; sequence < end; sequence++) db.removeSync(['body', id, sequence]);
      const entriesEnd = after ? oldestEntry(after) : end;
      for (let sequence = oldestEntry(before); sequence < entriesEnd; sequence++)
        db.removeSync(['entry', id, sequence]);
      for (const key of [['webhook', id], ...indexKeys(before)]) db.removeSync(key);
      this.#addBacklog(before.agent, -backlogOf(before));
    }
    if (after) {
      db.putSync(['webhook', id], Buffer.from(encodeWebhook(after)));
      for (const key of indexKeys(after)) db.putSync(key, NOTHING);
      for (const [sequence, text] of encodeUnsaved(after)) db.putSync(['entry', id, sequence], Buffer.from(text));
      if (added) db.putSync(['body', id, after.first + after.queue.length - 1], encodeNotification(added));
      this.#addBacklog(after.agent, backlogOf(after));
    }
    return true;
  }

  #read(id: string): Webhook | undefined {
    const bytes = this.#db.get(['webhook', id]);
    return bytes && decodeWebhook(bytes.toString());
  }

  #backlog(agent: string): number {
    return Number(this.#db.get(['backlog', agent])?.toString() ?? 0);
  }

  #addBacklog(agent: string, bytes: number): void {
    if (bytes === 0) return;
    const total = this.#backlog(agent) + bytes;
    if (total > 0) this.#db.putSync(['backlog', agent], Buffer.from(String(total)));
    else this.#db.removeSync(['backlog', agent]);
  }
}

function indexKeys(webhook: Webhook): Key[] {
  const { id, agent, taskId } = webhook;
  const due = ['due', dueAt(webhook), id];
  return taskId === undefined ? [due] : [due, ['task', taskDigest(agent, taskId), id]];
}
