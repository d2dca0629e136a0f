import { samplePositions } from '../../../model/store-space.js';
import {
  decodeNotification,
  decodeWebhook,
  encodeNotification,
  encodeUnsaved,
  encodeWebhook,
  taskDigest,
} from '../../../push/format.js';
import type { Notification, PushStore, WebhookChange } from '../../../push/store.js';
import { backlogOf, dueAt, oldestEntry, type QueueEntry, type Webhook } from '../../../push/webhook.js';
import type { Logger } from '../../../util/logger.js';
import type { RedisConnection, RedisScript } from '../connection.js';
import { PushDirectory, timeToLive } from './directory.js';
import { PushMigration } from './migration.js';

// Each webhook's share of the backlog is kept beside the total, so that it can be taken off after the record expires.
// A sixth key makes it the last step of a move, which must happen only once, even if the webhook has ended since.
const COMMIT = `
local webhook, due, backlog, oldTask, newTask, moved = unpack(KEYS)
local id, expected, record, revision, bytes, dueAt, ttl, oldFirst, first, oldOldest, oldest, sequence, body = unpack(ARGV, 1, 13)
if (redis.call('HGET', webhook, 'revision') or '') ~= expected then return 0 end
if moved and not redis.call('SET', moved, 1, 'PX', ttl, 'NX') then return 0 end
local function keep(key)
  if redis.call('PTTL', key) < tonumber(ttl) then redis.call('PEXPIRE', key, ttl) end
end

-- Redis that is out of memory refuses a script only at its first write, so that must be one that needs memory.
if record ~= '' then redis.call('HSET', webhook, 'revision', revision, 'record', record) else redis.call('DEL', webhook) end
local oldBytes = redis.call('HGET', backlog, id)
if oldBytes then
  redis.call('HDEL', backlog, id)
  if redis.call('HINCRBY', backlog, 'total', '-' .. oldBytes) <= 0 then redis.call('HDEL', backlog, 'total') end
end
if oldTask ~= newTask then redis.call('SREM', oldTask, id) end
if record == '' then
  redis.call('ZREM', due, id)
  return 1
end

for dropped = tonumber(oldFirst), tonumber(first) - 1 do redis.call('HDEL', webhook, dropped) end
for dropped = tonumber(oldOldest), tonumber(oldest) - 1 do redis.call('HDEL', webhook, 'e' .. dropped) end
for at = 14, #ARGV, 2 do redis.call('HSET', webhook, 'e' .. ARGV[at], ARGV[at + 1]) end
if body ~= '' then redis.call('HSET', webhook, sequence, body) end
redis.call('PEXPIRE', webhook, ttl)
redis.call('ZADD', due, dueAt, id)
keep(due)
if string.sub(newTask, -1) ~= ':' then
  redis.call('SADD', newTask, id)
  keep(newTask)
end
if bytes ~= '0' then
  redis.call('HSET', backlog, id, bytes)
  redis.call('HINCRBY', backlog, 'total', bytes)
  keep(backlog)
end
return 1`;

const COPY_BODY = `
if redis.call('EXISTS', KEYS[2]) == 1 then return end
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
redis.call('PEXPIRE', KEYS[1], ARGV[3])`;

/** An agent's keys share a hash tag, so that a change is atomic in a Cluster too, and agents spread over its nodes. */
export class RedisPushStore implements PushStore {
  readonly #client: RedisConnection['client'];
  readonly #prefix: string;
  readonly #commit: RedisScript<number>;
  readonly #directory: PushDirectory;
  readonly #migration: PushMigration;

  constructor(connection: RedisConnection, log: Logger) {
    this.#client = connection.client;
    this.#prefix = `${connection.prefix}push:`;
    this.#commit = connection.script(COMMIT);
    this.#directory = new PushDirectory(connection);
    const copyBody = connection.script(COPY_BODY);
    const movedKey = ({ agent, id }: Webhook) => this.#key(agent, `moved:${id}`);
    this.#migration = new PushMigration(connection, log, {
      copyBody: (webhook, sequence, body) =>
        copyBody(
          [this.#key(webhook.agent, `webhook:${webhook.id}`), movedKey(webhook)],
          [sequence, body, timeToLive(webhook)],
        ),
      copyRecord: (after) => this.#write(after.agent, { id: after.id, after }, [movedKey(after)]),
    });
  }

  async read(id: string): Promise<Webhook | undefined> {
    const found = await this.#read(await this.#directory.agentOf(id), id);
    if (found) return found;
    await this.#migration.move(id);
    // Even if there was nothing to move: another gateway may have just done it.
    return this.#read(await this.#directory.agentOf(id), id);
  }

  async ofTask(agent: string, taskId: string): Promise<Webhook[]> {
    await this.#migration.moveTask(taskDigest(agent, taskId));
    const ids = await this.#client.smembers(this.#taskKey(agent, { taskId }));
    for (const id of ids) this.#directory.remember(id, agent);
    return (await Promise.all(ids.map((id) => this.#read(agent, id)))).filter((webhook) => webhook !== undefined);
  }

  async entries(id: string, from: number, count: number): Promise<(QueueEntry | undefined)[]> {
    const agent = await this.#directory.agentOf(id);
    const fields = Array.from({ length: count }, (_, nth) => `e${from + nth}`);
    const texts = agent === undefined ? [] : await this.#client.hmget(this.#key(agent, `webhook:${id}`), ...fields);
    return fields.map((_, nth) => JSON.parse(texts[nth] ?? 'null') ?? undefined);
  }

  async notification(id: string, sequence: number): Promise<Notification | undefined> {
    const agent = await this.#directory.agentOf(id);
    const bytes = agent && (await this.#client.hgetBuffer(this.#key(agent, `webhook:${id}`), String(sequence)));
    return bytes ? decodeNotification(bytes) : undefined;
  }

  async commit(change: WebhookChange): Promise<boolean> {
    const agent = (change.before ?? change.after)?.agent ?? (await this.#directory.agentOf(change.id));
    return agent === undefined || this.#write(agent, change);
  }

  async due(now: number, limit: number): Promise<string[]> {
    void this.#migration.moveAll().catch(() => {});
    const agents = await this.#directory.agentsToPoll(now);
    const share = Math.ceil(limit / agents.length);
    // A node that is down must not hold up the agents on the others.
    const polls = await Promise.allSettled(agents.map((agent) => this.#dueOf(agent, now, share)));
    const due = polls.flatMap((poll) => (poll.status === 'fulfilled' ? poll.value : []));
    return due
      .sort((a, b) => a.at - b.at)
      .map(({ id }) => id)
      .slice(0, limit);
  }

  async *ids(): AsyncIterable<string[]> {
    await this.#migration.moveAll();
    for (const agent of await this.#directory.agents()) {
      let cursor = '0';
      do {
        const [next, idsAndScores] = await this.#client.zscan(this.#key(agent, 'due'), cursor, 'COUNT', 100);
        const ids = idsAndScores.filter((_, index) => index % 2 === 0);
        for (const id of ids) this.#directory.remember(id, agent);
        yield ids;
        cursor = next;
      } while (cursor !== '0');
    }
  }

  async sample(size: number): Promise<{ id: string; weight: number }[]> {
    const agents = await this.#directory.agents();
    const counts = await Promise.all(agents.map((agent) => this.#client.zcard(this.#key(agent, 'due'))));
    const total = counts.reduce((sum, count) => sum + count, 0);
    const samples = agents.map(async (agent, nth) => {
      const count = counts[nth] ?? 0;
      const positions = samplePositions(count, Math.ceil((size * count) / Math.max(total, 1))).map(String);
      const ids = (
        await Promise.all(positions.map((at) => this.#client.zrange(this.#key(agent, 'due'), at, at)))
      ).flat();
      return ids.map((id) => ({ id, weight: count / ids.length }));
    });
    return (await Promise.all(samples)).flat();
  }

  async backlog(agent: string): Promise<number> {
    return Number(await this.#client.hget(this.#key(agent, 'backlog'), 'total'));
  }

  async #read(agent: string | undefined, id: string): Promise<Webhook | undefined> {
    const record = agent && (await this.#client.hget(this.#key(agent, `webhook:${id}`), 'record'));
    return record ? decodeWebhook(record) : undefined;
  }

  async #write(agent: string, { id, before, after, added }: WebhookChange, moved: string[] = []): Promise<boolean> {
    const own = [`webhook:${id}`, 'due', 'backlog'].map((name) => this.#key(agent, name));
    const keys = [...own, this.#taskKey(agent, before), this.#taskKey(agent, after), ...moved];
    const written = after && [
      encodeWebhook(after),
      after.revision,
      backlogOf(after),
      dueAt(after),
      timeToLive(after),
      (before ?? after).first,
      after.first,
      oldestEntry(before ?? after),
      oldestEntry(after),
      after.first + after.queue.length - 1,
      added ? encodeNotification(added) : '',
      ...encodeUnsaved(after).flat(),
    ];
    // First, so that no record is stored that could not be found.
    if (after) await this.#directory.list(after, before);
    if ((await this.#commit(keys, [id, before?.revision ?? '', ...(written ?? [''])])) !== 1) return false;
    if (after) this.#directory.pollAt(agent, dueAt(after));
    else await this.#directory.forget(id);
    return true;
  }

  async #dueOf(agent: string, now: number, limit: number): Promise<{ id: string; at: number }[]> {
    const key = this.#key(agent, 'due');
    const [, firstAt = Infinity] = await this.#client.zrange(key, '0', '0', 'WITHSCORES');
    this.#directory.pollAt(agent, Number(firstAt));
    if (Number(firstAt) > now) return [];
    const idsAndScores = await this.#client.zrangebyscore(key, '-inf', now, 'WITHSCORES', 'LIMIT', 0, limit);
    const due = idsAndScores.flatMap((id, nth) => (nth % 2 === 0 ? [{ id, at: Number(idsAndScores[nth + 1]) }] : []));
    for (const { id } of due) this.#directory.remember(id, agent);
    return due;
  }

  #key(agent: string, name: string): string {
    return `${this.#prefix}{${agent}}:${name}`;
  }

  /** Ends in a colon when there is no task. */
  #taskKey(agent: string, webhook: Pick<Webhook, 'taskId'> | undefined): string {
    return this.#key(agent, `task:${webhook?.taskId === undefined ? '' : taskDigest(agent, webhook.taskId)}`);
  }
}
