import { STREAM_ENDS } from '../../model/call-report.js';
import { TERMINAL_STATES } from '../../model/task-state.js';
import { createMetrics, RELEASE_METRICS } from './definitions.js';
import { type AnyRegistry, openMetricsRegistry } from './exposition.js';

export const MAX_RELEASES = 16;
/** How long the series of a release that no replica runs outlive their last change. */
const KEEP_RETIRED_MS = 3_600_000;
const MAX_REMEMBERED_OTHERS = 1000;

export type ReleaseSeries = ReturnType<typeof createMetrics<typeof RELEASE_METRICS>>;

interface Release {
  readonly registry: AnyRegistry;
  readonly series: ReleaseSeries;
  usedAt: number;
}

/** A counter that first appears at 1 shows no increase, so those whose first event matters start at zero. */
export function startAtZero({ tasksFinished, streamsEnded }: ReleaseSeries): void {
  for (const state of TERMINAL_STATES) tasksFinished.inc({ state }, 0);
  for (const reason of STREAM_ENDS) streamsEnded.inc({ reason }, 0);
}

/** One agent's series with a `release` label. Each release has a registry, so that its series go in one step. */
export class ReleaseMetrics {
  readonly #agent: string;
  readonly #running: () => ReadonlySet<string>;
  readonly #releases = new Map<string, Release>();
  /** Those that found no room since the last scrape. */
  readonly #others = new Set<string>();
  #other: Release | undefined;

  /** `running` gives the releases of the agent's replicas. It is slow, and called only at the bound. */
  constructor(agent: string, running: () => ReadonlySet<string>) {
    this.#agent = agent;
    this.#running = running;
  }

  of(name: string): ReleaseSeries {
    const release = this.#releases.get(name) ?? this.#admit(name);
    release.usedAt = Date.now();
    return release.series;
  }

  /** The registries to scrape. The releases that are `running` show from now on, and long retired ones go. */
  registries(running: ReadonlySet<string>): AnyRegistry[] {
    this.#others.clear();
    for (const [name, { usedAt }] of this.#releases)
      if (!running.has(name) && Date.now() - usedAt > KEEP_RETIRED_MS) this.#releases.delete(name);
    for (const name of running) this.of(name);
    return [...this.#releases.values(), ...(this.#other ? [this.#other] : [])].map(({ registry }) => registry);
  }

  #admit(name: string): Release {
    if (this.#releases.size < MAX_RELEASES || (!this.#others.has(name) && this.#makeRoomFor(name))) {
      const release = this.#create(name);
      this.#releases.set(name, release);
      return release;
    }
    if (this.#others.size < MAX_REMEMBERED_OTHERS) this.#others.add(name);
    this.#other ??= this.#create('_OTHER');
    return this.#other;
  }

  /** Only a running release displaces another, and only a retired one, so that series never come and go in turn. */
  #makeRoomFor(name: string): boolean {
    const running = this.#running();
    if (!running.has(name)) return false;
    const [oldest] = [...this.#releases].filter(([it]) => !running.has(it)).sort(([, a], [, b]) => a.usedAt - b.usedAt);
    return oldest !== undefined && this.#releases.delete(oldest[0]);
  }

  #create(release: string): Release {
    const registry = openMetricsRegistry();
    registry.setDefaultLabels({ agent: this.#agent, release });
    const series = createMetrics(RELEASE_METRICS, registry);
    startAtZero(series);
    return { registry, series, usedAt: 0 };
  }
}
