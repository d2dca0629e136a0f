import { LRUCache } from 'lru-cache';
import type { MetricsSink, ShortageAction, ShortResource } from '../model/metrics-sink.js';
import { Refusal } from '../model/refusal.js';
import type { Logger } from '../util/logger.js';
import type { User } from './usage.js';

const MAX_LISTED = 100;
const LISTED_FOR_MS = 5 * 60_000;
/** In this time, one line for each user and cause, and no more than `MAX_LINES` in all. */
const LOG_INTERVAL_MS = 10_000;
const MAX_LINES = 20;

/** One user who went without one resource. Times are epoch milliseconds. */
export interface Shortage {
  readonly agent: string;
  readonly caller: string;
  readonly resource: ShortResource;
  readonly action: ShortageAction;
  detail: string;
  count: number;
  lastAt: number;
}

/** Tells the operator who was slowed, refused or evicted, and why. */
export class Shortages {
  readonly #metrics: Pick<MetricsSink, 'shortage'>;
  readonly #log: Logger;
  readonly #recent = new LRUCache<string, Shortage>({ max: MAX_LISTED });
  readonly #logged = new Set<string>();
  #loggedSince = 0;

  constructor(metrics: Pick<MetricsSink, 'shortage'>, log: Logger) {
    this.#metrics = metrics;
    this.#log = log;
  }

  report({ agent, name: caller, account }: User, resource: ShortResource, action: ShortageAction, detail: string) {
    const now = Date.now();
    const id = `${agent} ${resource} ${action} ${caller}`;
    const count = (this.#recent.get(id)?.count ?? 0) + 1;
    this.#recent.set(id, { agent, caller, resource, action, detail, count, lastAt: now });
    this.#metrics.shortage(agent, account, resource, action);
    if (Math.abs(now - this.#loggedSince) > LOG_INTERVAL_MS) {
      this.#logged.clear();
      this.#loggedSince = now;
    }
    if (this.#logged.has(id) || this.#logged.size >= MAX_LINES) return;
    this.#logged.add(id);
    this.#log.warn({ agent, caller, resource, action, detail }, 'a heavy user was held back');
  }

  /** The latest first. */
  list(): Shortage[] {
    return [...this.#recent.values()].filter(({ lastAt }) => Date.now() - lastAt < LISTED_FOR_MS);
  }
}

/** For a call that no agent has seen. */
export function overloaded(detail = 'too many bytes are buffered; raise overload.maxBufferedBytes'): Refusal {
  const headers = { 'retry-after': '1' };
  return new Refusal('OVERLOADED', 'The gateway is overloaded. Try again shortly.', { headers, detail });
}
