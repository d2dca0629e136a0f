import { LRUCache } from 'lru-cache';
import type { Settings } from '../config/settings.js';
import { ANONYMOUS_NAME } from '../model/caller.js';
import type { MetricsSink } from '../model/metrics-sink.js';
import type { Charge, IgnoredReason, Payer, Spend, TokenReport } from '../model/usage.js';
import type { Verdict } from '../model/verdict.js';
import type { TaskMetrics } from '../tasks/lifecycle/transition.js';
import { storeUnavailable } from '../tasks/ownership.js';
import { eachAgent } from '../tasks/queries/scan.js';
import { shortName } from '../tasks/storage/charges.js';
import type { UsageSink } from '../tasks/storage/repository.js';
import type { TaskStore } from '../tasks/storage/store.js';
import { type Logger, messageOf } from '../util/logger.js';
import { type Budget, exhausted, spendingName, spentUntil } from './budgets.js';
import { DayTable, type Figures, NO_TEAM } from './day-table.js';
import { priceOf } from './prices.js';
import { sumUsage, type UsageQuery, type UsageRow } from './report.js';
import { type Batch, dayOf, newBatch, Rollups, USAGE } from './rollups.js';

const FLUSH_MS = 1_000;
/** How often to look for the charges that a dead gateway left. */
const RECOVER_MS = 60_000;
const AGENTS_PER_BATCH = 16;
const MAX_REMEMBERED_REFUSALS = 10_000;

interface MeterOptions {
  readonly store: TaskStore;
  readonly settings: () => Pick<Settings, 'agents' | 'prices' | 'budgets'>;
  readonly metrics: MetricsSink;
  readonly log: Logger;
}

/** Counts calls, tasks and tokens for whoever pays for them, and says whose budget is spent. */
export class UsageMeter implements UsageSink {
  readonly #options: MeterOptions;
  readonly #rollups: Rollups;
  /** By agent, then by day. An agent with new charges is here too, with or without counts. */
  readonly #counts = new Map<string, Map<number, DayTable>>();
  /** The records of spending that were last found spent, for while the store is down. */
  readonly #spent = new LRUCache<string, string>({
    max: MAX_REMEMBERED_REFUSALS,
    maxSize: 2 ** 23,
    sizeCalculation: (text) => text.length,
  });
  /** Its commit may have gone through, so it is sent again as it was. */
  #unconfirmed: Batch | undefined;
  #flushing: Promise<void> = Promise.resolve();
  #nextFlush: Promise<void> | undefined;
  #recoveredAt = Number.NEGATIVE_INFINITY;
  #timer: NodeJS.Timeout | undefined;

  constructor(options: MeterOptions) {
    this.#options = options;
    this.#rollups = new Rollups(options.store);
  }

  /** Resolves once the charges that an earlier run left are in the budgets, or the store has failed. */
  start(): Promise<void> {
    let isBusy = false;
    const tick = async () => {
      if (isBusy) return;
      isBusy = true;
      await this.#catchUp().catch((error) => this.#failed(error));
      isBusy = false;
    };
    this.#timer ??= setInterval(tick, FLUSH_MS).unref();
    return tick();
  }

  async close(): Promise<void> {
    clearInterval(this.#timer);
    await this.#flush().catch((error) => {
      this.#options.log.error({ error: messageOf(error) }, 'counts of calls were lost: the store was down at shutdown');
    });
  }

  callEnded(agent: string, payer: Payer, verdict: Verdict): void {
    const figures = this.#figuresOf(agent, payer);
    figures.calls++;
    if (verdict === 'refused') figures.refusedCalls++;
    if (verdict === 'failed') figures.failedCalls++;
  }

  taskCounted(agent: string, payer: Payer, { started, finished, abandoned }: TaskMetrics): void {
    if (!started && !finished && !abandoned) return;
    const figures = this.#figuresOf(agent, payer);
    if (started) figures.tasks++;
    if (abandoned) figures.abandoned++;
    if (finished) figures[finished.state as 'completed' | 'failed' | 'canceled' | 'rejected']++;
  }

  price(agent: string, report: TokenReport): Spend {
    const { prices, agents } = this.#options.settings();
    return priceOf(report, prices, agents[agent]?.usage.model);
  }

  charged(agent: string, { payer, input, output }: Charge): void {
    this.#options.metrics.tokensUsed(agent, shortName(payer.team), input, output);
    this.#daysOf(agent);
  }

  ignored(agent: string, reason: IgnoredReason): void {
    this.#options.metrics.usageIgnored(agent, reason);
  }

  /** Resolves once the charges that this gateway has stored count on every gateway. Never rejects. */
  settle(): Promise<void> {
    return this.#flush().catch((error) => this.#failed(error));
  }

  /** The refusal of a new send, if one of these budgets is spent. One read. */
  async check(payer: Payer, budgets: readonly Budget[]) {
    const names = budgets.map(({ per }) => spendingName(payer, per));
    const texts = await this.#options.store.read(USAGE, names).catch(() => {
      this.#options.metrics.storeError('limit');
      return names.map((name) => this.#spent.get(name));
    });
    const ends = budgets.map((budget, nth) => spentUntil(texts[nth], budget));
    const until = Math.max(...ends);
    if (until <= Date.now()) return undefined;
    const nth = ends.indexOf(until);
    this.#spent.set(names[nth] as string, texts[nth]);
    return exhausted(budgets[nth] as Budget, payer, until);
  }

  /** Rejects with STORE_UNAVAILABLE. */
  async report(query: UsageQuery): Promise<UsageRow[]> {
    try {
      // A full store can still be read.
      await this.#findCharges().then(() => this.settle());
      return await sumUsage(this.#rollups, query);
    } catch (error) {
      throw storeUnavailable(error);
    }
  }

  #daysOf(agent: string): Map<number, DayTable> {
    const days = this.#counts.get(agent) ?? new Map();
    if (days.size === 0) this.#counts.set(agent, days);
    return days;
  }

  #figuresOf(agent: string, { name, team }: Payer): Figures {
    const [days, day] = [this.#daysOf(agent), dayOf(Date.now())];
    let table = days.get(day);
    if (!table) {
      table = new DayTable();
      days.set(day, table);
    }
    return table.figuresOf(shortName(team) ?? NO_TEAM, shortName(name) ?? ANONYMOUS_NAME);
  }

  async #catchUp(): Promise<void> {
    const isDue = performance.now() - this.#recoveredAt >= RECOVER_MS;
    if (isDue) {
      this.#recoveredAt = performance.now();
      await this.#findCharges();
      await this.#rollups.prune();
    }
    await this.#flush();
  }

  async #findCharges(): Promise<void> {
    const { store, settings } = this.#options;
    const agents = [...new Set([...Object.keys(settings().agents), ...store.agents()])];
    await eachAgent(agents, async (agent) => {
      if (await this.#rollups.hasCharges(agent)) this.#daysOf(agent);
    });
  }

  /** Those who ask while one runs share the next. */
  #flush(): Promise<void> {
    const run = () => {
      this.#nextFlush = undefined;
      this.#flushing = this.#write();
      return this.#flushing;
    };
    this.#nextFlush ??= this.#flushing.then(run, run);
    return this.#nextFlush;
  }

  async #write(): Promise<void> {
    const agents = [...this.#counts.keys()];
    while (this.#unconfirmed || agents.length > 0) {
      this.#unconfirmed ??= newBatch(new Map(agents.splice(0, AGENTS_PER_BATCH).map((it) => [it, this.#take(it)])));
      const unfinished = await this.#rollups.add(this.#unconfirmed, this.#options.settings().budgets);
      this.#unconfirmed = undefined;
      agents.push(...unfinished.filter((agent) => !agents.includes(agent)));
    }
  }

  #take(agent: string): Map<number, DayTable> {
    const days = this.#daysOf(agent);
    this.#counts.delete(agent);
    return days;
  }

  /** The store reports its own outage. */
  #failed(error: unknown): void {
    this.#options.log.debug({ error: messageOf(error) }, 'usage could not be rolled up yet');
  }
}
