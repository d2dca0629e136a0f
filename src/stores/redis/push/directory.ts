import { LRUCache } from 'lru-cache';
import type { Webhook } from '../../../push/webhook.js';
import type { RedisConnection, RedisScript } from '../connection.js';

const DAY_MS = 86_400_000;
/** How many agents a poll looks at besides those known to be due, for what other gateways have left. */
const AGENTS_PER_POLL = 100;
const MAX_REMEMBERED = 20_000;

const LIST_AGENT = `
local agent, ttl, now = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
if tonumber(redis.call('ZSCORE', KEYS[1], agent) or 0) < now + ttl then redis.call('ZADD', KEYS[1], now + ttl, agent) end
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)
if redis.call('PTTL', KEYS[1]) < ttl then redis.call('PEXPIRE', KEYS[1], ttl) end`;

/** Gateways remove webhooks on time. Expiry is for when none is left to do it. */
export function timeToLive({ expiresAt }: Webhook): number {
  return Math.max(expiresAt - Date.now(), 0) + DAY_MS;
}

/** Says where push data is: the agent of a webhook, which a callback does not name, and the agents that have any. */
export class PushDirectory {
  readonly #client: RedisConnection['client'];
  readonly #prefix: string;
  readonly #listAgent: RedisScript<null>;
  readonly #agentById = new LRUCache<string, string>({ max: MAX_REMEMBERED });
  /** The last day of expiry that each agent was listed for. Short-lived, since Redis may lose the list. */
  readonly #listed = new LRUCache<string, number>({ max: MAX_REMEMBERED, ttl: 1_000 });
  readonly #pollAt = new Map<string, number>();
  #turn = 0;

  constructor(connection: RedisConnection) {
    this.#client = connection.client;
    this.#prefix = `${connection.prefix}push:`;
    this.#listAgent = connection.script(LIST_AGENT);
  }

  async agentOf(id: string): Promise<string | undefined> {
    const agent = this.#agentById.get(id) ?? (await this.#client.get(`${this.#prefix}agent-of:${id}`)) ?? undefined;
    if (agent !== undefined) this.remember(id, agent);
    return agent;
  }

  remember(id: string, agent: string): void {
    this.#agentById.set(id, agent);
  }

  /** A listing lasts a day longer than its webhook, so it is renewed only when the day of expiry moves on. */
  async list(webhook: Webhook, before: Webhook | undefined): Promise<void> {
    const { id, agent } = webhook;
    const day = Math.floor(webhook.expiresAt / DAY_MS);
    if (before && day <= Math.floor(before.expiresAt / DAY_MS)) return;
    const ttl = timeToLive(webhook) + DAY_MS;
    const isListed = (this.#listed.get(agent) ?? -1) >= day;
    await Promise.all([
      this.#client.set(`${this.#prefix}agent-of:${id}`, agent, 'PX', ttl),
      isListed || this.#listAgent([`${this.#prefix}agents`], [agent, ttl, Date.now()]),
    ]);
    if (!isListed) this.#listed.set(agent, day);
    this.remember(id, agent);
  }

  async forget(id: string): Promise<void> {
    await this.#client.del(`${this.#prefix}agent-of:${id}`);
  }

  agents(): Promise<string[]> {
    return this.#client.zrange(`${this.#prefix}agents`, '0', '-1');
  }

  pollAt(agent: string, at: number): void {
    if (at < (this.#pollAt.get(agent) ?? Infinity)) this.#pollAt.set(agent, at);
  }

  /** Those known to be due, and the next in turn. Whoever polls one says when to do so again. */
  async agentsToPoll(now: number): Promise<string[]> {
    const all = await this.agents().catch(() => []);
    if (this.#turn >= all.length) this.#turn = 0;
    const due = [...this.#pollAt].filter(([, at]) => at <= now).map(([agent]) => agent);
    const agents = new Set([...due, ...all.slice(this.#turn, this.#turn + AGENTS_PER_POLL)]);
    this.#turn += AGENTS_PER_POLL;
    for (const agent of agents) this.#pollAt.delete(agent);
    return [...agents];
  }
}
