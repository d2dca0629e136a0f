import type { Commit, CommitResult, Range, RecordText, TaskStore } from '../../tasks/storage/store.js';
import type { RedisConnection, RedisScript } from './connection.js';

/** Ten years, for what is permanent, so that every key still has an expiry. */
const PERMANENT_MS = 3_653 * 86_400_000;

// KEYS: the records, the indexes to leave, those to join, and the capped one if any.
// ARGV: "records leaves joins keepMs frees flags", each record's expected and new text, the members, and the cap's floor and
// limit. The flags have a 1 for each key that is permanent. An index's expiry is never brought forward.
// Redis that is out of memory refuses a script only if its first write needs memory, so one that frees starts with DEL.
const COMMIT = `
local records, leaves, joins, keepMs, frees, flags = string.match(ARGV[1], '(%d+) (%d+) (%d+) (%d+) (%d) (%d*)')
local function keep(i) return string.sub(flags, i, i) == '1' and '${PERMANENT_MS}' or keepMs end
records, leaves, joins = tonumber(records), tonumber(leaves), tonumber(joins)
local current, clash = {}, false
for i = 1, records do
  current[i] = redis.call('GET', KEYS[i]) or ''
  clash = clash or current[i] ~= ARGV[2 * i]
end
if clash then return current end

local last = records + leaves + joins
local capped = KEYS[last + 1]
if capped and redis.call('ZLEXCOUNT', capped, '[' .. ARGV[#ARGV - 1], '+') >= tonumber(ARGV[#ARGV]) then return 0 end
for i = 1, records do
  local text = ARGV[2 * i + 1]
  if text == '' or frees == '1' then redis.call('DEL', KEYS[i]) end
  if text ~= '' then redis.call('SET', KEYS[i], text, 'PX', keep(i)) end
end
for i = records + 1, last do
  local member = ARGV[records + i + 1]
  if i <= records + leaves then
    redis.call('ZREM', KEYS[i], member)
  else
    redis.call('ZADD', KEYS[i], 0, member)
    if redis.call('PTTL', KEYS[i]) < tonumber(keep(i)) then redis.call('PEXPIRE', KEYS[i], keep(i)) end
  end
end
if capped then redis.call('ZREMRANGEBYLEX', capped, '-', '(' .. ARGV[#ARGV - 1]) end
return 1`;

const RANGE = `
local ranges = {}
for i, key in ipairs(KEYS) do ranges[i] = redis.call(ARGV[1], key, ARGV[2], ARGV[3], 'LIMIT', 0, ARGV[4]) end
return ranges`;

const COUNT = `
local counts = {}
for i, key in ipairs(KEYS) do counts[i] = redis.call('ZLEXCOUNT', key, ARGV[1], '+') end
return counts`;

const MEMBERS_AT = `
local members = {}
for _, at in ipairs(ARGV) do members[#members + 1] = redis.call('ZRANGE', KEYS[1], at, at)[1] end
return members`;

const LOCK = `
if (redis.call('GET', KEYS[1]) or ARGV[1]) ~= ARGV[1] then return 0 end
redis.call('DEL', KEYS[1])
if ARGV[2] ~= '0' then redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2]) end
return 1`;

/** Records are strings and indexes are sorted sets. An agent's keys share a hash tag, so one script can change them. */
export class RedisTaskStore implements TaskStore {
  readonly #connection: RedisConnection;
  readonly #commit: RedisScript<0 | 1 | string[]>;
  readonly #range: RedisScript<string[][]>;
  readonly #count: RedisScript<number[]>;
  readonly #membersAt: RedisScript<string[]>;
  readonly #lock: RedisScript<0 | 1>;
  readonly #probes = new Map<string, Promise<RecordText[]>>();

  constructor(connection: RedisConnection) {
    this.#connection = connection;
    this.#commit = connection.script(COMMIT);
    this.#range = connection.script(RANGE);
    this.#count = connection.script(COUNT);
    this.#membersAt = connection.script(MEMBERS_AT);
    this.#lock = connection.script(LOCK);
  }

  read(agent: string, names: readonly string[]): Promise<RecordText[]> {
    if (names.length === 0) return this.#probe(agent);
    const keys = names.map((name) => `${this.#root(agent)}r:${name}`);
    return this.#connection.client.mget(keys).then((texts) => texts.map((text) => text ?? undefined));
  }

  /** Calls that arrive together share one round trip to the node that holds their agent. */
  #probe(agent: string): Promise<RecordText[]> {
    let probe = this.#probes.get(agent);
    if (!probe) {
      const answered = this.#connection.client.exists(this.#root(agent));
      probe = answered.finally(() => this.#probes.delete(agent)).then(() => []);
      this.#probes.set(agent, probe);
    }
    return probe;
  }

  commit(agent: string, { writes, leave, join, cap, keepMs, frees }: Commit): Promise<CommitResult> {
    const root = this.#root(agent);
    const keys: string[] = [];
    const flags = [...writes, ...leave, ...join].map(({ permanent }) => (permanent ? 1 : 0)).join('');
    const args = [`${writes.length} ${leave.length} ${join.length} ${Math.ceil(keepMs)} ${frees ? 1 : 0} ${flags}`];
    for (const { name, expected, text } of writes) {
      keys.push(`${root}r:${name}`);
      args.push(expected ?? '', text ?? '');
    }
    for (const { index, member } of leave.concat(join)) {
      keys.push(`${root}i:${index}`);
      args.push(member);
    }
    if (cap) {
      keys.push(`${root}i:${cap.index}`);
      args.push(cap.from, String(cap.limit));
    }
    return this.#commit(keys, args).then(toResult);
  }

  range(agent: string, indexes: readonly string[], { from, below, limit, descending }: Range): Promise<string[][]> {
    const [low, high] = [from === undefined ? '-' : `[${from}`, below === undefined ? '+' : `(${below}`];
    const args = descending ? ['ZREVRANGEBYLEX', high, low, limit] : ['ZRANGEBYLEX', low, high, limit];
    return this.#range(this.#indexKeys(agent, indexes), args);
  }

  count(agent: string, indexes: readonly string[], from?: string): Promise<number[]> {
    return this.#count(this.#indexKeys(agent, indexes), [from === undefined ? '-' : `[${from}`]);
  }

  membersAt(agent: string, index: string, positions: readonly number[]): Promise<string[]> {
    return this.#membersAt(this.#indexKeys(agent, [index]), positions);
  }

  async lockSweep(agent: string, holder: string, ms: number): Promise<boolean> {
    return (await this.#lock([`${this.#root(agent)}sweeper`], [holder, ms])) === 1;
  }

  /** None, since every key expires. */
  agents(): string[] {
    return [];
  }

  #root(agent: string): string {
    return `${this.#connection.prefix}tasks:{${agent}}:`;
  }

  #indexKeys(agent: string, indexes: readonly string[]): string[] {
    return indexes.map((index) => `${this.#root(agent)}i:${index}`);
  }
}

function toResult(reply: 0 | 1 | string[]): CommitResult {
  if (typeof reply === 'number') return reply === 1 ? 'done' : 'full';
  return reply.map((text) => text || undefined);
}
