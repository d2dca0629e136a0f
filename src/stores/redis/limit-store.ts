import type { Limit, LimitResult, LimitStore, Rate } from '../../limits/limit-store.js';
import type { MetricsSink } from '../../model/metrics-sink.js';
import { SlidingWindow, WINDOW_PARTS } from '../../util/sliding-window.js';
import { MemoryLimitStore } from '../embedded/limit-store.js';
import type { RedisConnection, RedisScript } from './connection.js';
import { LUA_NOW, SlotLeases } from './slot-leases.js';

const SLOT_LEASE_MS = 15_000;
const REFUSED_BY = [undefined, 'rate', 'streams'] as const;

/** An index into REFUSED_BY, Redis's time, then the groups of each rate's SlidingWindow. */
type TakeReply = [number, number, ...number[][]];

// KEYS: for each rate its window and its format 1 counter, then perhaps the slots.
// ARGV: max and milliseconds for each rate, then perhaps the slots' max, the lease and the slot's id.
const TAKE = `${LUA_NOW}
local rates = math.floor(#KEYS / 2)
local reply = {0, now}
for i = 1, rates do
  local packed, stored, groups, used = redis.call('GET', KEYS[i * 2 - 1]), {}, {}, 0
  if packed then
    stored = cmsgpack.unpack(packed)
  else
    local left = redis.call('PTTL', KEYS[i * 2])
    if left > 0 then stored = {now + left, tonumber(redis.call('GET', KEYS[i * 2]))} end
  end
  for at = 2, #stored, 2 do
    if stored[at - 1] > now then
      groups[#groups + 1] = stored[at - 1]
      groups[#groups + 1] = stored[at]
      used = used + stored[at]
    end
  end
  reply[i + 2] = groups
  if used >= tonumber(ARGV[i * 2 - 1]) then reply[1] = 1 end
end
if reply[1] == 1 then return reply end
if #KEYS > rates * 2 then
  local key, max, lease, slot = KEYS[#KEYS], unpack(ARGV, #KEYS)
  redis.call('ZREMRANGEBYSCORE', key, '-inf', now)
  if redis.call('ZCARD', key) >= tonumber(max) then
    reply[1] = 2
    return reply
  end
  redis.call('ZADD', key, now + lease, slot)
  redis.call('PEXPIRE', key, lease)
end
for i = 1, rates do
  local groups, max, window = reply[i + 2], tonumber(ARGV[i * 2 - 1]), tonumber(ARGV[i * 2])
  local size = #groups
  local last = groups[size - 1] or -math.huge
  local leaves = math.max(now + window, last)
  local part = max > ${WINDOW_PARTS} and window / ${WINDOW_PARTS} or 1
  if math.floor(last / part) ~= math.floor(leaves / part) then size = size + 2 end
  groups[size - 1] = leaves
  groups[size] = (groups[size] or 0) + 1
  redis.call('SET', KEYS[i * 2 - 1], cmsgpack.pack(groups), 'PX', math.ceil(leaves - now))
end
return reply`;

// KEYS: each rate's window.
const REFUND = `
for _, key in ipairs(KEYS) do
  local packed, left = redis.call('GET', key), redis.call('PTTL', key)
  local groups = packed and cmsgpack.unpack(packed) or {}
  local size = #groups
  if size > 0 and left > 0 then
    groups[size] = groups[size] - 1
    if groups[size] == 0 then groups[size], groups[size - 1] = nil, nil end
    redis.call('SET', key, cmsgpack.pack(groups), 'PX', left)
  end
end`;

/** The fleet's counts, in one round trip. While Redis is away, this process counts on from what it last saw. */
export class RedisLimitStore implements LimitStore {
  readonly #redis: RedisConnection;
  readonly #metrics: Pick<MetricsSink, 'storeError'>;
  readonly #prefix: string;
  readonly #take: RedisScript<TakeReply>;
  readonly #refund: RedisScript<unknown>;
  readonly #leases: SlotLeases;
  readonly #local = new MemoryLimitStore();

  constructor(redis: RedisConnection, metrics: Pick<MetricsSink, 'storeError'>, slotLeaseMs = SLOT_LEASE_MS) {
    this.#redis = redis;
    this.#metrics = metrics;
    this.#prefix = `${redis.prefix}limit:`;
    this.#take = redis.script(TAKE);
    this.#refund = redis.script(REFUND);
    this.#leases = new SlotLeases(redis, slotLeaseMs);
  }

  async take(rates: readonly Rate[], streams?: Limit): Promise<LimitResult> {
    const slot = streams && { key: `${this.#prefix}1:${streams.key}`, id: this.#leases.newId() };
    if (!this.#redis.available) return this.#leased(await this.#takeLocally(rates, streams), slot);

    // A window starts from its format 1 counter. It has another key, because older gateways may still be counting.
    const keys = rates.flatMap(({ key }) => [`${this.#prefix}2:${key}`, `${this.#prefix}1:${key}`]);
    const args: (string | number)[] = rates.flatMap(({ max, windowMs }) => [max, windowMs]);
    if (streams && slot) {
      keys.push(slot.key);
      args.push(streams.max, this.#leases.leaseMs, slot.id);
    }
    try {
      return this.#leased(this.#resultOf(await this.#take(keys, args), rates, streams), slot);
    } catch {
      const result = await this.#takeLocally(rates, streams);
      // The script may have run all the same.
      if (result.refusedBy && slot) this.#leases.free(slot.key, slot.id);
      return this.#leased(result, slot);
    }
  }

  refund(rates: readonly Rate[]): void {
    this.#local.refund(rates);
    if (rates.length === 0 || !this.#redis.available) return;
    const keys = rates.map(({ key }) => `${this.#prefix}2:${key}`);
    this.#refund(keys, []).catch(() => this.#metrics.storeError('limit'));
  }

  close(): void {
    this.#leases.close();
  }

  #resultOf([refusal, redisNow, ...groups]: TakeReply, rates: readonly Rate[], streams?: Limit): LimitResult {
    const now = Math.floor(performance.now());
    const windows = rates.map(({ key, max, windowMs }, index) => {
      const window = new SlidingWindow(groups[index]?.map((value, at) => (at % 2 ? value : value - redisNow + now)));
      const usage = window.usage(now, max, windowMs);
      if (usage.used > 0) this.#local.remember(key, window);
      return usage;
    });
    const refusedBy = REFUSED_BY[refusal];
    return { refusedBy, windows, release: streams && !refusedBy ? this.#local.holdSlot(streams.key) : undefined };
  }

  #takeLocally(rates: readonly Rate[], streams?: Limit): Promise<LimitResult> {
    this.#metrics.storeError('limit');
    return this.#local.take(rates, streams);
  }

  /** Keeps an admitted stream's slot alive in Redis, even one that was granted while Redis was away. */
  #leased(result: LimitResult, slot: { key: string; id: string } | undefined): LimitResult {
    const { windows, release: releaseLocally } = result;
    if (!slot || !releaseLocally) return result;
    this.#leases.keep(slot.key, slot.id);
    let held = true;
    const release = () => {
      if (!held) return;
      held = false;
      releaseLocally();
      this.#leases.free(slot.key, slot.id);
    };
    return { windows, release };
  }
}
