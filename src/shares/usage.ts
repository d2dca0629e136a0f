import type { Caller } from '../model/caller.js';

/** Time spent this long ago counts for about a third. */
const MEMORY_MS = 1000;
const FORGET_AFTER_MS = 10_000;
/** Beyond this many, new callers are counted together, by consumer or issuer. */
const MAX_USERS = 50_000;

/** Whose work something is. */
export interface User {
  readonly agent: string;
  /** As from `clientKey`. */
  readonly key: string;
  /** What is shown: a caller's name, or an anonymous caller's address. */
  readonly name: string;
  /** Unset for an anonymous caller. */
  readonly account: Caller['account'] | undefined;
}

export interface LeaseOptions {
  /** Gives up the work that holds the bytes, to make room for a lighter user. Without it, they are never taken back. */
  readonly evict?: () => void;
  /** For a request that no agent has seen, which is safe to refuse: the size that it declares, or 0. */
  readonly upload?: number;
}

/** A lease, as it is seen by whoever needs its room. */
export interface Holding {
  readonly options: LeaseOptions;
  readonly changedAt: number;
  readonly isWhole: boolean;
  evict(): void;
}

/** What is in use now. */
export class Totals {
  bytes = 0;
  calls = 0;
  /** Of a caller: its calls that were let in while it was being shed. */
  spared = 0;
  /** How many entries of the table add to it. */
  users = 0;
  #spentMs = 0;
  #spentAt = 0;

  /** The part of the event loop's recent time that was spent here, from 0 to 1. */
  load(now: number): number {
    return (this.#spentMs * Math.exp((this.#spentAt - now) / MEMORY_MS)) / MEMORY_MS;
  }

  spend(ms: number, now: number): void {
    this.#spentMs = this.load(now) * MEMORY_MS + ms;
    this.#spentAt = now;
  }
}

export class AgentTotals extends Totals {
  /** The load of its heaviest caller, as last sampled. */
  topLoad = 0;
}

/** What one caller uses at one agent. It adds to the totals of both, so neither gains by spreading out. */
export class Usage extends Totals {
  readonly leases: Holding[] = [];
  /** Calls that count against the agent's `maxConcurrentCalls`. */
  slots = 0;
  usedAt = performance.now();
  /** When it last moved many bytes, or took a long step, while heavy. */
  bulkAt = Number.NEGATIVE_INFINITY;
  isForgotten = false;

  constructor(
    readonly user: User,
    readonly caller: Totals,
    readonly agent: AgentTotals,
  ) {
    super();
    caller.users++;
    agent.users++;
  }

  add(resource: 'bytes' | 'calls', amount: number): void {
    this[resource] += amount;
    this.caller[resource] += amount;
    this.agent[resource] += amount;
  }

  override spend(ms: number, now: number): void {
    super.spend(ms, now);
    this.caller.spend(ms, now);
    this.agent.spend(ms, now);
    this.usedAt = now;
  }
}

/** Everyone who holds something or was active lately. */
export class UsageTable {
  /** The highest load, and the most calls in flight, of any caller or agent when last sampled. */
  readonly top = { load: 0, calls: 0 };
  readonly #usages = new Map<string, Usage>();
  readonly #callers = new Map<string, Totals>();
  readonly #agents = new Map<string, AgentTotals>();

  of(user: User): Usage {
    const known = this.#usages.get(`${user.agent} ${user.key}`);
    if (known) return known;
    if (this.#usages.size < MAX_USERS) return this.#add(user);
    const pooled = { ...user, key: `*${user.account ?? ''}`, name: `other ${user.account ?? 'anonymous'} callers` };
    return this.#usages.get(`${user.agent} ${pooled.key}`) ?? this.#add(pooled);
  }

  all(): Iterable<Usage> {
    return this.#usages.values();
  }

  /** Finds the heaviest, and forgets the idle. */
  sample(now: number): void {
    const { top } = this;
    top.load = top.calls = 0;
    for (const agent of this.#agents.values()) agent.topLoad = 0;
    for (const [id, usage] of this.#usages) {
      const { user, caller, agent } = usage;
      agent.topLoad = Math.max(agent.topLoad, usage.load(now));
      top.load = Math.max(top.load, caller.load(now), agent.load(now));
      top.calls = Math.max(top.calls, caller.calls, agent.calls);
      if (usage.bytes > 0 || usage.calls > 0 || now - usage.usedAt < FORGET_AFTER_MS) continue;
      usage.isForgotten = true;
      this.#usages.delete(id);
      if (--caller.users === 0) this.#callers.delete(user.key);
      if (--agent.users === 0) this.#agents.delete(user.agent);
    }
  }

  #add(user: User): Usage {
    const usage = new Usage(
      user,
      this.#callers.get(user.key) ?? new Totals(),
      this.#agents.get(user.agent) ?? new AgentTotals(),
    );
    this.#callers.set(user.key, usage.caller);
    this.#agents.set(user.agent, usage.agent);
    this.#usages.set(`${user.agent} ${user.key}`, usage);
    return usage;
  }
}
