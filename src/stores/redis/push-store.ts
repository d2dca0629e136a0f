import {
  decodeNotification,
  decodeWebhook,
  encodeNotification,
  encodeWebhook,
  type Notification,
  type PushStore,
  taskDigest,
  type WebhookChange,
} from '../../push/store.js';
import { backlogOf, dueAt, type Webhook } from '../../push/webhook.js';
import type { RedisConnection, RedisScript } from './connection.js';

/** Gateways remove webhooks on time. Expiry is for when none is left to do it. */
const EXPIRY_MARGIN_MS = 86_400_000;

// Each webhook's share of the backlog is kept beside the totals, so that it can be taken off after the record expires.
const COMMIT = `
local webhook, due, backlog, oldTask, newTask = unpack(KEYS)
local id, expected, record, revision, agent, bytes, dueAt, ttl, dropFrom, dropTo, sequence, body = unpack(ARGV)
if (redis.call('HGET', webhook, 'revision') or '') ~= expected then return 0 end
local function keep(key)
  if redis.call('PTTL', key) < tonumber(ttl) then redis.call('PEXPIRE', key, ttl) end
end

local oldBytes, oldAgent = string.match(redis.call('HGET', backlog, id) or '', '^(%d+) (.*)$')
-- Redis that is out of memory refuses a script only at its first write, so that must be one that needs memory.
if record ~= '' then redis.call('HSET', webhook, 'revision', revision, 'record', record) end
if oldBytes then
  redis.call('HDEL', backlog, id)
  local total = 'agent:' .. oldAgent
  if redis.call('HINCRBY', backlog, total, '-' .. oldBytes) <= 0 then redis.call('HDEL', backlog, total) end
end
if oldTask ~= newTask then redis.call('SREM', oldTask, id) end
if record == '' then
  redis.call('DEL', webhook)
  redis.call('ZREM', due, id)
  return 1
end

for dropped = tonumber(dropFrom), tonumber(dropTo) - 1 do redis.call('HDEL', webhook, dropped) end
if body ~= '' then redis.call('HSET', webhook, sequence, body) end
redis.call('PEXPIRE', webhook, ttl)
redis.call('ZADD', due, dueAt, id)
keep(due)
if string.sub(newTask, -1) ~= ':' then
  redis.call('SADD', newTask, id)
  keep(newTask)
end
if bytes ~= '0' then
  redis.call('HSET', backlog, id, bytes .. ' ' .. agent)
  redis.call('HINCRBY', backlog, 'agent:' .. agent, bytes)
  keep(backlog)
end
return 1`;

/** All keys share one hash tag, so that a change is atomic in a Cluster too. */
export class RedisPushStore implements PushStore {
  readonly #client: RedisConnection['client'];
  readonly #prefix: string;
  readonly #commit: RedisScript<number>;

  constructor(connection: RedisConnection) {
    this.#client = connection.client;
    this.#prefix = `${connection.prefix}{push}:`;
    this.#commit = connection.script(COMMIT);
  }

  async read(id: string): Promise<Webhook | undefined> {
    const record = await this.#client.hget(this.#webhookKey(id), 'record');
    return record === null ? undefined : decodeWebhook(record);
  }

  async ofTask(agent: string, taskId: string): Promise<Webhook[]> {
    const ids = await this.#client.smembers(this.#taskKey({ agent, taskId }));
    return (await Promise.all(ids.map((id) => this.read(id)))).filter((webhook) => webhook !== undefined);
  }

  async notification(id: string, sequence: number): Promise<Notification | undefined> {
    const bytes = await this.#client.hgetBuffer(this.#webhookKey(id), String(sequence));
    return bytes === null ? undefined : decodeNotification(bytes);
  }

  async commit({ id, before, after, added }: WebhookChange): Promise<boolean> {
    const shared = [`${this.#prefix}due`, `${this.#prefix}backlog`];
    const keys = [this.#webhookKey(id), ...shared, this.#taskKey(before), this.#taskKey(after)];
    const written = after && [
      encodeWebhook(after),
      after.revision,
      after.agent,
      backlogOf(after),
      dueAt(after),
      Math.max(after.expiresAt - Date.now(), 0) + EXPIRY_MARGIN_MS,
      before?.first ?? after.first,
      after.first,
      after.first + after.waiting.length - 1,
      added ? encodeNotification(added) : '',
    ];
    return (await this.#commit(keys, [id, before?.revision ?? '', ...(written ?? [''])])) === 1;
  }

  due(now: number, limit: number): Promise<string[]> {
    return this.#client.zrangebyscore(`${this.#prefix}due`, '-inf', now, 'LIMIT', 0, limit);
  }

  async *ids(): AsyncIterable<string[]> {
    let cursor = '0';
    do {
      const [next, idsAndScores] = await this.#client.zscan(`${this.#prefix}due`, cursor, 'COUNT', 100);
      yield idsAndScores.filter((_, index) => index % 2 === 0);
      cursor = next;
    } while (cursor !== '0');
  }

  async backlog(agent: string): Promise<number> {
    return Number(await this.#client.hget(`${this.#prefix}backlog`, `agent:${agent}`));
  }

  #webhookKey(id: string): string {
    return `${this.#prefix}webhook:${id}`;
  }

  /** Ends in a colon when there is no task. */
  #taskKey(webhook: Pick<Webhook, 'agent' | 'taskId'> | undefined): string {
    return `${this.#prefix}task:${webhook?.taskId === undefined ? '' : taskDigest(webhook.agent, webhook.taskId)}`;
  }
}
