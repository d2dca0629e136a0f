import { randomBytes } from 'node:crypto';
import type { RedisConnection, RedisScript } from './connection.js';

const RENEWALS_PER_LEASE = 3;
const KEYS_PER_BATCH = 200;
/** Slots beyond this that could not be freed are left to expire. */
const MAX_UNFREED = 10_000;

/** Redis's clock, so that the gateways' clocks need not agree. */
export const LUA_NOW = `local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)`;

const RENEW = `${LUA_NOW}
for i = 2, #ARGV do redis.call('ZADD', KEYS[1], now + ARGV[1], ARGV[i]) end
redis.call('PEXPIRE', KEYS[1], ARGV[1])`;

/**
 * The stream slots that this gateway holds. Each is a member of a sorted set, scored by when it expires, and renewed
 * while its stream lasts, so the slots of a gateway that died free themselves.
 */
export class SlotLeases {
  readonly #redis: RedisConnection;
  readonly #renew: RedisScript<null>;
  readonly #timer: NodeJS.Timeout;
  readonly #gatewayId = randomBytes(9).toString('base64url');
  readonly #idsByKey = new Map<string, Set<string>>();
  readonly #unfreed: (readonly [key: string, id: string])[] = [];
  #serial = 0;

  constructor(
    redis: RedisConnection,
    readonly leaseMs: number,
  ) {
    this.#redis = redis;
    this.#renew = redis.script(RENEW);
    this.#timer = setInterval(() => void this.#renewAll(), leaseMs / RENEWALS_PER_LEASE).unref();
    redis.onRecovery(() => void this.#renewAll());
  }

  newId(): string {
    return `${this.#gatewayId}:${this.#serial++}`;
  }

  keep(key: string, id: string): void {
    this.#idsByKey.set(key, (this.#idsByKey.get(key) ?? new Set<string>()).add(id));
  }

  free(key: string, id: string): void {
    const ids = this.#idsByKey.get(key);
    if (ids?.delete(id) && ids.size === 0) this.#idsByKey.delete(key);
    this.#redis.client.zrem(key, id).catch(() => {
      if (this.#unfreed.length < MAX_UNFREED) this.#unfreed.push([key, id]);
    });
  }

  close(): void {
    clearInterval(this.#timer);
  }

  async #renewAll(): Promise<void> {
    if (!this.#redis.available) return;
    for (const [key, id] of this.#unfreed.splice(0)) this.free(key, id);
    const keys = [...this.#idsByKey.keys()];
    while (keys.length > 0) {
      const renewals = keys.splice(-KEYS_PER_BATCH).map((key) => {
        const ids = this.#idsByKey.get(key);
        return ids && this.#renew([key], [this.leaseMs, ...ids]);
      });
      await Promise.allSettled(renewals);
    }
  }
}
