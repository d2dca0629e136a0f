import { treeOf } from '../../model/lineage.js';
import type { MetricsSink } from '../../model/metrics-sink.js';
import type { Joined, Link, LinkStore } from '../../tasks/lineage/store.js';
import type { RedisConnection, RedisScript } from './connection.js';

const MAX_BATCH = 1_000;
const MAX_RETRIED = 10_000;
const RETRY_MS = 1_000;
/** A tree's count lasts as long as the link that last added to it, and at least this long. */
const MIN_COUNT_MS = 3_600_000;

// ARGV has an item for each key: "" deletes it, "MS" renews it, and "MS TEXT" sets it.
const WRITE = `
for i, key in ipairs(KEYS) do
  local ms, text = string.match(ARGV[i], '^(%d*) ?(.*)')
  if ms == '' then redis.call('DEL', key)
  elseif text == '' then redis.call('PEXPIRE', key, ms)
  else redis.call('SET', key, text, 'PX', ms) end
end`;

// A link's text is "TREE DEPTH JSON". The count's key is not declared, but has the same hash tag.
const JOIN = `
for _, key in ipairs(KEYS) do
  local tree, depth, json = string.match(redis.call('GET', key) or '', '^(%x+) (%d+) (.*)')
  if tree then
    if tonumber(depth) >= tonumber(ARGV[2]) then return {json, 0} end
    local count = ARGV[1] .. tree
    local sends = redis.call('INCR', count)
    redis.call('PEXPIRE', count, math.max(redis.call('PTTL', key), redis.call('PTTL', count), ${MIN_COUNT_MS}))
    return {json, sends}
  end
end`;

/** Every send writes a link and removes it, so those of one turn of the event loop share one command. */
export class RedisLinkStore implements LinkStore {
  readonly #root: string;
  readonly #metrics: MetricsSink;
  #isClosed = false;
  readonly #write: RedisScript<null>;
  readonly #join: RedisScript<[json: string, sends: number] | null>;
  #keys: string[] = [];
  #changes: string[] = [];
  #retried = 0;

  constructor(connection: RedisConnection, metrics: MetricsSink) {
    this.#root = `${connection.prefix}lineage:{links}:`;
    this.#metrics = metrics;
    this.#write = connection.script(WRITE);
    this.#join = connection.script(JOIN);
  }

  put(id: string, link: Link, keepMs: number): void {
    const { agent, node, ancestors, root } = link;
    const json = JSON.stringify([agent, node, ancestors, root.id, root.name, root.team]);
    this.#queue(this.#root + id, `${keepMs} ${treeOf(link)} ${ancestors.length} ${json}`);
  }

  renew(id: string, keepMs: number): void {
    this.#queue(this.#root + id, String(Math.ceil(keepMs)));
  }

  remove(id: string): void {
    this.#queue(this.#root + id, '');
  }

  async join(ids: readonly string[], maxDepth: number): Promise<Joined | undefined> {
    this.#flush();
    const keys = ids.map((id) => this.#root + id);
    const found = await this.#join(keys, [`${this.#root}sends:`, maxDepth]);
    if (!found) return undefined;
    const [agent, node, ancestors, id, name, team] = JSON.parse(found[0]);
    const root = { id: id ?? undefined, name: name ?? undefined, team: team ?? undefined };
    return { parent: { agent, node, ancestors, root }, sends: found[1] };
  }

  close(): void {
    this.#isClosed = true;
    this.#flush();
  }

  #queue(key: string, change: string): void {
    if (this.#keys.push(key) === 1) process.nextTick(this.#flush);
    if (this.#changes.push(change) === MAX_BATCH) this.#flush();
  }

  readonly #flush = (): void => {
    if (this.#keys.length === 0) return;
    const [keys, changes] = [this.#keys, this.#changes];
    this.#write(keys, changes).catch(() => this.#retry(keys, changes));
    this.#keys = [];
    this.#changes = [];
  };

  /** A lost removal would leave a link open, and a lost renewal would end one. A send in flight sets its own again. */
  #retry(keys: string[], changes: string[]): void {
    this.#metrics.storeError('write');
    const again = keys
      .map((key, nth) => [key, changes[nth] ?? ''] as const)
      .filter(([, change]) => !change.includes(' '))
      .slice(0, MAX_RETRIED - this.#retried);
    if (again.length === 0) return;
    this.#retried += again.length;
    setTimeout(() => {
      this.#retried -= again.length;
      if (!this.#isClosed) for (const [key, change] of again) this.#queue(key, change);
    }, RETRY_MS).unref();
  }
}
