import { randomUUID } from 'node:crypto';
import type { Redis } from 'ioredis';
import type { DataLoss, Space } from '../../model/store-space.js';
import type { RedisConnection, RedisScript } from './connection.js';

const MARK_MS = 30 * 86_400_000;
/** Enough to find a hash tag for a node that has a hundredth of the slots. */
const MAX_TAGS = 1_000;

// A script that has written may go on writing when Redis is out of memory.
const MARK = `
local mark = redis.call('GET', KEYS[1]) or ARGV[1]
if mark == ARGV[1] or redis.call('PTTL', KEYS[1]) < ${MARK_MS / 2} then
  redis.call('DEL', KEYS[1])
  redis.call('SET', KEYS[1], mark, 'PX', ${MARK_MS})
end
return mark`;

/** Measures Redis's memory, and notices lost data: by its count of evictions, and by a mark that is kept on each master. */
export class RedisMonitor {
  readonly #connection: RedisConnection;
  readonly #maxSize: number;
  readonly #onLoss: (cause: DataLoss) => void;
  readonly #mark: RedisScript<string>;
  /** By key, which unlike a node stays the same through a failover. */
  readonly #marks = new Map<string, string | undefined>();
  readonly #marked = new WeakSet<Redis>();
  /** By the server's run id, since a restart counts from zero. */
  #evictions = new Map<string, number>();

  constructor(connection: RedisConnection, maxSize: number | undefined, onLoss: (cause: DataLoss) => void) {
    this.#connection = connection;
    this.#maxSize = maxSize ?? Number.POSITIVE_INFINITY;
    this.#onLoss = onLoss;
    this.#mark = connection.script(MARK);
  }

  /** To be called about once a second. */
  async measure(): Promise<Space> {
    const nodes = this.#connection.masters().filter(({ status }) => status === 'ready');
    const servers = await Promise.all(nodes.map(async (node) => ({ node, info: parseInfo(await node.info()) })));
    const before = this.#evictions;
    this.#evictions = new Map(servers.map(({ info }) => [info.run_id ?? '', Number(info.evicted_keys ?? 0)]));
    const hasEvicted = [...this.#evictions].some(([id, count]) => count > (before.get(id) ?? count));
    const hasLostMark = await this.#checkMarks(nodes);
    if (hasEvicted || hasLostMark) this.#onLoss(hasEvicted ? 'eviction' : 'flush');

    const used = servers.reduce((sum, { info }) => sum + Number(info.used_memory_dataset ?? 0), 0);
    const spaces: Space[] = [{ used, limit: this.#maxSize, remedy: 'raise store.maxSize', isExhausted: false }];
    // A Redis that evicts is always full, and never refuses a write.
    for (const { node, info } of servers) {
      if (!Number(info.maxmemory) || info.maxmemory_policy !== 'noeviction') continue;
      const base = Number(info.used_memory_startup ?? 0);
      const used = Number(info.used_memory) - Number(info.mem_not_counted_for_evict ?? 0) - base;
      const limit = Math.max(Number(info.maxmemory) - base, 1);
      const holds = nodes.length > 1 ? (agent: string) => this.#isOn(node, agent) : undefined;
      spaces.push({ used, limit, remedy: "raise Redis's maxmemory", isExhausted: used >= limit, holds });
    }
    return spaces.reduce((a, b) => (b.used / b.limit > a.used / a.limit ? b : a));
  }

  /** Resolves to whether a mark is no longer what it was. */
  async #checkMarks(nodes: readonly Redis[]): Promise<boolean> {
    for (const node of nodes) if (!this.#marked.has(node)) await this.#findMarkOn(node);
    const checks = [...this.#marks].map(async ([key, known]) => {
      const mark = await this.#mark([key], [randomUUID()]).catch(() => known);
      this.#marks.set(key, mark);
      return known !== undefined && mark !== known;
    });
    return (await Promise.all(checks)).includes(true);
  }

  async #findMarkOn(node: Redis): Promise<void> {
    for (let tag = 0; tag < MAX_TAGS; tag++) {
      if (!(await this.#isOn(node, String(tag)))) continue;
      if (!this.#marks.has(this.#markKey(tag))) this.#marks.set(this.#markKey(tag), undefined);
      break;
    }
    this.#marked.add(node);
  }

  async #isOn(node: Redis, tag: string): Promise<boolean> {
    try {
      await node.exists(this.#markKey(tag));
      return true;
    } catch (error) {
      if (String(error).includes('MOVED')) return false;
      throw error;
    }
  }

  #markKey(tag: string | number): string {
    return `${this.#connection.prefix}mark:{${tag}}`;
  }
}

function parseInfo(text: string): Partial<Record<string, string>> {
  return Object.fromEntries(text.split('\r\n').map((line) => line.split(':', 2)));
}
