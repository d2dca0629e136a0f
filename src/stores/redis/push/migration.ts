import { decodeWebhook, taskDigest } from '../../../push/format.js';
import type { Webhook } from '../../../push/webhook.js';
import { type Logger, messageOf } from '../../../util/logger.js';
import type { RedisConnection, RedisScript } from '../connection.js';

const BATCH = 50;

// A gateway of version 0.1.0 changes a webhook only if the revision is the one that it read.
const FREEZE = `
local record = redis.call('HGET', KEYS[1], 'record')
if record then redis.call('HDEL', KEYS[1], 'revision') end
return record`;

const REMOVE = `
local webhook, due, backlog = unpack(KEYS)
redis.call('DEL', webhook)
redis.call('ZREM', due, ARGV[1])
local bytes, agent = string.match(redis.call('HGET', backlog, ARGV[1]) or '', '^(%d+) (.*)$')
if bytes then
  redis.call('HDEL', backlog, ARGV[1])
  if redis.call('HINCRBY', backlog, 'agent:' .. agent, '-' .. bytes) <= 0 then redis.call('HDEL', backlog, 'agent:' .. agent) end
end
if KEYS[4] then redis.call('SREM', KEYS[4], ARGV[1]) end`;

/** Both do nothing once the webhook's record has been copied, by any gateway. */
interface Destination {
  copyBody(webhook: Webhook, sequence: number, body: Buffer): Promise<unknown>;
  copyRecord(webhook: Webhook): Promise<unknown>;
}

/**
 * Moves webhooks out of the one slot, `{push}`, in which version 0.1.0 kept them all. No script spans two slots, so a
 * move has steps: freeze, copy the bodies, copy the record, remove. Any gateway may repeat any of them at any time.
 */
export class PushMigration {
  readonly #client: RedisConnection['client'];
  readonly #prefix: string;
  readonly #log: Logger;
  readonly #destination: Destination;
  readonly #freeze: RedisScript<string | null>;
  readonly #remove: RedisScript<null>;
  #moving: Promise<void> | undefined;
  #mayHaveMore = true;
  #hasWarned = false;

  constructor(connection: RedisConnection, log: Logger, destination: Destination) {
    this.#client = connection.client;
    this.#prefix = `${connection.prefix}{push}:`;
    this.#log = log;
    this.#destination = destination;
    this.#freeze = connection.script(FREEZE);
    this.#remove = connection.script(REMOVE);
  }

  /** Worth calling again and again: during a rollout, an old gateway may store more. */
  moveAll(): Promise<void> {
    this.#moving ??= this.#moveAll().finally(() => {
      this.#moving = undefined;
    });
    return this.#moving;
  }

  async moveTask(digest: string): Promise<void> {
    if (!this.#mayHaveMore) return;
    await Promise.all((await this.#client.smembers(`${this.#prefix}task:${digest}`)).map((id) => this.move(id)));
  }

  /** Resolves to whether there was such a webhook. */
  async move(id: string): Promise<boolean> {
    const key = `${this.#prefix}webhook:${id}`;
    const record = await this.#freeze([key], []);
    if (record === null) return false;
    const webhook = decodeWebhook(record);
    const { agent, taskId, first, queue } = webhook;
    // One at a time, since a queue can hold many megabytes.
    for (let sequence = first; sequence < first + queue.length; sequence++) {
      const body = await this.#client.hgetBuffer(key, String(sequence));
      if (body) await this.#destination.copyBody(webhook, sequence, body);
    }
    await this.#destination.copyRecord(webhook);
    await this.#removeOld(id, taskId === undefined ? [] : [`${this.#prefix}task:${taskDigest(agent, taskId)}`]);
    return true;
  }

  #removeOld(id: string, taskKeys: string[]): Promise<null> {
    return this.#remove([...[`webhook:${id}`, 'due', 'backlog'].map((name) => this.#prefix + name), ...taskKeys], [id]);
  }

  async #moveAll(): Promise<void> {
    let moved = 0;
    for (;;) {
      const ids = await this.#client.zrange(`${this.#prefix}due`, '0', String(BATCH - 1));
      this.#mayHaveMore = ids.length > 0;
      if (ids.length === 0) break;
      await Promise.all(ids.map(async (id) => (await this.move(id)) || this.#removeOld(id, []))).catch((error) => {
        if (!this.#hasWarned)
          this.#log.warn({ problem: messageOf(error) }, 'webhooks of version 0.1.0 wait to be moved');
        this.#hasWarned = true;
        throw error;
      });
      moved += ids.length;
    }
    if (moved > 0) this.#log.info({ webhooks: moved }, 'moved the webhooks that version 0.1.0 stored');
  }
}
