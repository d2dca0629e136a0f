import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Caller } from '../../model/caller.js';
import type { MetricsSink } from '../../model/metrics-sink.js';
import { Refusal } from '../../model/refusal.js';
import type { Space, Stored } from '../../model/store-space.js';
import type { Shortages } from '../../shares/shortages.js';
import { type Logger, messageOf } from '../../util/logger.js';
import type { TaskStore } from '../storage/store.js';
import { Census } from './census.js';
import { Eviction } from './eviction.js';

/** Parts of the limit. Eviction runs from `short` down to `roomy`. Then callers are refused, and then agents. */
const FULLNESS = { roomy: 0.75, short: 0.8, callers: 0.9, agents: 0.95 };
/** The part of the limit that may be added before the store is measured again, and a census is taken again. */
const STEP = 0.02;
const MEASURE_MS = 1_000;
const CENSUS_MS = 30_000;
const BATCHES_PER_CHECK = 100;
/** What a task is allowed for, with its context and indexes. */
export const TASK_BYTES = 2_500;

interface CapacityDeps {
  readonly store: TaskStore;
  readonly space: () => Promise<Space>;
  readonly agents: () => Iterable<string>;
  readonly webhooks: {
    sample(): Promise<Stored[]>;
    /** Removes the webhooks of tasks that were evicted, unless notifications wait. */
    forget(agent: string, taskIds: readonly string[]): Promise<void>;
  };
  readonly shortages: Pick<Shortages, 'report'>;
  readonly metrics: Pick<MetricsSink, 'storeMeasured'>;
  readonly log: Logger;
}

/** Something that a caller is about to have stored. */
interface Addition {
  readonly agent: string;
  readonly caller: Caller | undefined;
  readonly bytes: number;
  /** The call is served without its record while the store takes no writes. */
  readonly isOptional?: boolean;
}

/** Keeps the store from filling: anonymous callers' finished tasks go first, and then the heaviest users are refused. */
export class Capacity {
  readonly #deps: CapacityDeps;
  readonly #eviction: Eviction;
  #timer: NodeJS.Timeout | undefined;
  #checking: Promise<void> | undefined;
  #space: Space | undefined;
  #counted: { census: Census; used: number; at: number } | undefined;
  /** The bytes that may be added before the store must be measured. */
  #allowance = Number.POSITIVE_INFINITY;
  #isShort = false;
  #isClosed = false;

  constructor(deps: CapacityDeps) {
    this.#deps = deps;
    this.#eviction = new Eviction(deps.store);
  }

  start(): void {
    this.#timer ??= setInterval(() => void this.#check(), MEASURE_MS).unref();
    void this.#check();
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    clearInterval(this.#timer);
    await this.#checking;
  }

  /** From 0 to 1, or more. Undefined until the store has been measured. */
  get #fullness(): number | undefined {
    return this.#space && this.#space.used / Math.max(this.#space.limit, 1);
  }

  /** Throws or rejects with a Refusal. Returns a promise only when additions have outrun the measuring. */
  admit(addition: Addition): Promise<void> | undefined {
    if (this.#allowance < 0) return this.#check().then(() => this.admit(addition));
    if (this.#isShort) this.#refuseIfHeavy(addition);
    this.#allowance -= addition.bytes;
    return undefined;
  }

  /** A user may hold as much as is still free, so each one that is stopped leaves room for lighter ones. */
  #refuseIfHeavy({ agent, caller, isOptional }: Addition): void {
    const [space, census, fullness = 0] = [this.#space, this.#counted?.census, this.#fullness];
    if (!space || fullness < FULLNESS.callers || (space.isExhausted && isOptional)) return;
    const free = Math.max(space.limit - space.used, 0);
    const own = census?.ofCaller(agent, caller?.id) ?? 0;
    const agents =
      fullness < FULLNESS.agents ? 0 : (census?.ofLightCallers(agent, space.limit * (1 - FULLNESS.callers)) ?? 0);
    const isHeavy = own > free || agents > space.used / 2;
    if (!isHeavy && (free > 0 || isOptional)) return;

    const held =
      own > free || !isHeavy ? `the caller stores about ${mib(own)}` : `the agent's callers store about ${mib(agents)}`;
    const detail = `${held}, and ${describe(space)}`;
    this.#deps.shortages.report(userOf(agent, caller), 'records', 'refused', detail);
    const message =
      "The gateway's store has no room for new tasks or webhooks. Existing tasks still work. Try again later";
    throw new Refusal('STORE_UNAVAILABLE', message, { headers: { 'retry-after': '30' }, detail });
  }

  #check(): Promise<void> {
    this.#checking ??= this.#makeRoom()
      // The store reports its own outage.
      .catch((error) => this.#deps.log.debug({ error: messageOf(error) }, 'no room could be made in the store'))
      .finally(() => {
        const { limit = Infinity, used = 0 } = this.#space ?? {};
        this.#allowance = Math.max((limit * FULLNESS.short - used) / 2, limit * STEP, 0);
        this.#checking = undefined;
      });
    return this.#checking;
  }

  async #makeRoom(): Promise<void> {
    if (this.#isClosed) return;
    let space = await this.#measure();
    if (!this.#isShort) return;
    const { webhooks, shortages } = this.#deps;
    const { expendable } = await this.#census(space);
    for (let batch = 0; batch < BATCHES_PER_CHECK && this.#isShort && !this.#isClosed; batch++) {
      const [agent, bytes = 0] = [...expendable].sort((a, b) => b[1] - a[1])[0] ?? [];
      if (agent === undefined) break;
      const { taskIds, isLast } = await this.#eviction.next(agent);
      if (isLast) expendable.delete(agent);
      else expendable.set(agent, bytes - taskIds.length * TASK_BYTES);
      if (taskIds.length > 0) {
        const detail = `finished tasks were deleted before their retention ended: ${describe(space)}`;
        shortages.report(userOf(agent, undefined), 'records', 'evicted', detail);
        await webhooks.forget(agent, taskIds);
      }
      await nextTurn();
      space = await this.#measure();
    }
    if (this.#isShort) await this.#census(space);
  }

  async #measure(): Promise<Space> {
    const space = await this.#deps.space();
    this.#space = space;
    this.#deps.metrics.storeMeasured(space.used, space.limit);
    this.#isShort = (this.#fullness ?? 0) >= (this.#isShort ? FULLNESS.roomy : FULLNESS.short);
    if (!this.#isShort) this.#counted = undefined;
    return space;
  }

  async #census({ used, limit, holds }: Space): Promise<Census> {
    const last = this.#counted;
    if (last && Math.abs(used - last.used) < (limit * STEP) / 2 && performance.now() < last.at + CENSUS_MS)
      return last.census;
    const all = [...new Set(this.#deps.agents())];
    const isHeld = holds && (await Promise.all(all.map(holds)));
    const agents = new Set(all.filter((_, nth) => isHeld?.[nth] ?? true));
    const webhooks = (await this.#deps.webhooks.sample()).filter(({ agent }) => agents.has(agent));
    const census = await Census.take(this.#deps.store, [...agents], webhooks);
    this.#counted = { census, used, at: performance.now() };
    return census;
  }
}

function userOf(agent: string, caller: Caller | undefined) {
  return { agent, key: caller?.id ?? '', name: caller?.name ?? 'anonymous callers', account: caller?.account };
}

function describe({ used, limit, remedy }: Space): string {
  return `the store has ${mib(used)} of ${mib(limit)} in use; ${remedy}, or shorten tasks.retention`;
}

function mib(bytes: number): string {
  return `${(bytes / 2 ** 20).toFixed(1)} MiB`;
}
