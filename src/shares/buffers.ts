import type { Shortages } from './shortages.js';
import type { Holding, LeaseOptions, Usage, UsageTable } from './usage.js';

/** A body up to this size is not held to its caller's part of the budget. */
export const SMALL_BODY_BYTES = 64 * 1024;
/** A body up to this size always fits, so a cancel does. It is less than a request's head may take. */
export const TINY_BODY_BYTES = 4096;
/** A caller's uploads may hold this many times what is still free, so alone it gets seven eighths. */
export const HELD_PER_FREE = 7;
/** A lease that has not changed for this long is stalled. */
const STALLED_MS = 1000;

/** One holder's part of the buffer budget. */
export class BufferLease implements Holding {
  bytes = 0;
  changedAt = 0;
  /** Set once an upload is complete. An agent may then have it, so it is the last to be evicted. */
  isWhole = false;
  readonly #budget: BufferBudget;
  readonly #holder: { readonly usage: Usage };
  #isEvicted = false;

  constructor(
    budget: BufferBudget,
    holder: { readonly usage: Usage },
    readonly options: LeaseOptions,
  ) {
    this.#budget = budget;
    this.#holder = holder;
  }

  /** States how many bytes it now holds, and says whether they fit once heavier users have made room. 0 frees them. */
  resize(bytes: number): boolean {
    this.hold(bytes);
    return !this.#isEvicted && (bytes <= TINY_BODY_BYTES || this.#budget.makeRoom(this, this.#holder.usage));
  }

  /** The same for bytes that cannot be refused, because they are already written. */
  hold(bytes: number): void {
    if (bytes === this.bytes || this.#isEvicted) return;
    const { usage } = this.#holder;
    if (this.bytes <= TINY_BODY_BYTES !== bytes <= TINY_BODY_BYTES) {
      if (bytes > TINY_BODY_BYTES) usage.leases.push(this);
      else usage.leases.splice(usage.leases.indexOf(this), 1);
    }
    usage.add('bytes', bytes - this.bytes);
    this.#budget.usedBytes += bytes - this.bytes;
    this.bytes = bytes;
    if (bytes > TINY_BODY_BYTES) this.changedAt = performance.now();
  }

  evict(): void {
    this.hold(0);
    this.#isEvicted = true;
    this.options.evict?.();
  }
}

/** `overload.maxBufferedBytes`, shared so that the heaviest user is the one who goes without. */
export class BufferBudget {
  usedBytes = 0;
  readonly #maxBytes: () => number;
  readonly #table: UsageTable;
  readonly #shortages: Shortages;

  constructor(maxBytes: () => number, table: UsageTable, shortages: Shortages) {
    this.#maxBytes = maxBytes;
    this.#table = table;
    this.#shortages = shortages;
  }

  makeRoom(lease: BufferLease, usage: Usage): boolean {
    while (!this.#fits(lease, usage)) {
      const victim = this.#victimFor(lease, usage);
      if (!victim) {
        this.#shortages.report(usage.user, 'bytes', 'refused', this.#describe(usage));
        return false;
      }
      this.#shortages.report(victim.usage.user, 'bytes', 'evicted', this.#describe(victim.usage));
      victim.lease.evict();
    }
    return true;
  }

  #fits({ bytes, options }: BufferLease, usage: Usage): boolean {
    const free = this.#maxBytes() - this.usedBytes;
    if (options.upload === undefined || bytes <= SMALL_BODY_BYTES) return free >= 0;
    return usage.caller.bytes <= free * HELD_PER_FREE;
  }

  /** The longest-stalled lease of the heaviest user who may be made to give one up. */
  #victimFor(needy: BufferLease, { caller, agent }: Usage) {
    const { upload } = needy.options;
    const toCome = Math.max((upload ?? 0) - needy.bytes, 0);
    const stalledBefore = performance.now() - STALLED_MS;
    let victim: { usage: Usage; lease: Holding; rank: number } | undefined;
    for (const usage of this.#table.all()) {
      if (usage.leases.length === 0) continue;
      // Twice as heavy, or equals would evict each other in turn.
      const isHeavier =
        usage.caller.bytes > 2 * (caller.bytes + toCome) ||
        usage.agent.bytes > 2 * (Math.max(agent.bytes, caller.bytes) + toCome);
      for (const lease of usage.leases) {
        if (lease === needy || !lease.options.evict) continue;
        // The agent has acted on a reply, so it also goes before what has stalled, even its own caller's.
        const isStalled = !lease.isWhole && lease.changedAt < stalledBefore;
        if (!isHeavier && !(isStalled && upload === undefined && usage.caller.bytes >= caller.bytes)) continue;
        // The agent's part is not halved, or its light callers' uploads would go before its main caller's calls.
        const rank = usage.agent.bytes + usage.caller.bytes * (lease.isWhole ? 0.5 : 1);
        if (!victim || rank > victim.rank || (rank === victim.rank && lease.changedAt < victim.lease.changedAt)) {
          victim = { usage, lease, rank };
        }
      }
    }
    return victim;
  }

  #describe({ caller, agent }: Usage): string {
    const [own, agents, max] = [caller.bytes, agent.bytes, this.#maxBytes()].map((it) => (it / 2 ** 20).toFixed(1));
    return `the caller holds ${own} MiB and the agent's calls ${agents} MiB, of ${max} MiB in overload.maxBufferedBytes`;
  }
}
