import { Readable } from 'node:stream';
import { Registry } from 'prom-client';
import type { AgentSettings, Settings } from '../../config/settings.js';
import { keyId, keysOf } from '../../model/api-key.js';
import { NO_AGENT } from '../../model/call-report.js';
import type { AgentGauges, TaskCounts } from '../../model/metrics-sink.js';
import type { SourceStatus } from '../../model/source-status.js';
import { DATA_LOSSES } from '../../model/store-space.js';
import { VERSION } from '../../util/package.js';
import { AgentMetrics } from './agent-metrics.js';
import { createMetrics, GATEWAY_METRICS } from './definitions.js';
import {
  type AnyRegistry,
  exposition,
  type Family,
  familiesOf,
  inSlices,
  openMetricsRegistry,
  processRegistry,
} from './exposition.js';

const ALSO_UNROUTED = /_(requests|request_duration_seconds|refusals|shortages|push_notifications)$/;
const TASK_GAUGE = /_tasks_(open|stuck|unobserved|waiting)$/;

const releasesOf = (agent?: AgentGauges) => new Set(agent?.replicas.flatMap(({ release }) => release ?? []));

/** Where gauges are read at scrape time. */
export interface GaugeSources {
  agents(): Iterable<AgentGauges>;
  configSources(): Iterable<SourceStatus>;
  consumers(): Settings['consumers'];
  taskCounts(): Promise<Map<string, TaskCounts>>;
}

export interface Scrape {
  readonly contentType: string;
  readonly body: Readable;
}

/** Every metric of one gateway. */
export class Metrics {
  readonly #registry = openMetricsRegistry();
  readonly #ofProcess = processRegistry();
  readonly #agents = new Map<string, AgentMetrics>();
  readonly #sources: GaugeSources;
  readonly gateway = createMetrics(GATEWAY_METRICS, this.#registry);

  constructor(sources: GaugeSources) {
    this.#sources = sources;
    const { build, lastReloadOk, reloads, storeErrors, spansDropped } = this.gateway;
    build.set({ version: VERSION }, 1);
    lastReloadOk.set(1);
    for (const result of ['ok', 'failed']) reloads.inc({ result }, 0);
    for (const operation of ['read', 'write', 'limit', 'lost']) storeErrors.inc({ operation }, 0);
    for (const cause of DATA_LOSSES) this.gateway.storeLosses.inc({ cause }, 0);
    for (const reason of ['queue_full', 'export_failed', 'rejected']) spansDropped.inc({ reason }, 0);
  }

  /** `agent` is a configured name or NO_AGENT, never a caller's text. */
  of(agent: string): AgentMetrics {
    let metrics = this.#agents.get(agent);
    if (!metrics) {
      metrics = new AgentMetrics(agent, () =>
        releasesOf([...this.#sources.agents()].find(({ name }) => name === agent)),
      );
      this.#agents.set(agent, metrics);
    }
    return metrics;
  }

  configure(agents: Record<string, AgentSettings>): void {
    for (const name of this.#agents.keys()) {
      if (name !== NO_AGENT && !Object.hasOwn(agents, name)) this.#agents.delete(name);
    }
    for (const { name, guardrails } of Object.values(agents)) if (guardrails.length > 0) this.of(name).expectChecks();
    const relaying = Object.values(agents).filter(({ push }) => push.mode === 'relay');
    for (const { name } of relaying) this.of(name).expectPush();
    // While the store is down, a callback's token names no agent.
    if (relaying.length > 0) this.of(NO_AGENT).expectPush();
  }

  async scrape(accept = ''): Promise<Scrape> {
    const openMetrics = accept.includes('application/openmetrics-text');
    this.#setConfigGauges();
    const families = [...(await this.#agentFamilies()), ...familiesOf(this.#registry), ...familiesOf(this.#ofProcess)];
    return {
      contentType: openMetrics ? Registry.OPENMETRICS_CONTENT_TYPE : Registry.PROMETHEUS_CONTENT_TYPE,
      body: Readable.from(exposition(families, openMetrics), { objectMode: false }),
    };
  }

  #setConfigGauges(): void {
    const { sourceProblems, keyExpiry } = this.gateway;
    sourceProblems.reset();
    for (const { id, maintainer = '', problems } of this.#sources.configSources())
      sourceProblems.set({ source: id, maintainer }, problems.length);
    keyExpiry.reset();
    for (const [consumer, { apiKeys, disabled }] of Object.entries(this.#sources.consumers())) {
      for (const key of keysOf({ apiKeys: apiKeys.filter((it) => typeof it !== 'string'), disabled })) {
        if (key.expires !== undefined && !key.disabled)
          keyExpiry.set({ consumer, key: keyId(key.digest) }, key.expires / 1000);
      }
    }
  }

  async #agentFamilies(): Promise<Family[]> {
    const counts = await this.#sources.taskCounts().catch(() => undefined);
    const registries: AnyRegistry[] = [];
    await inSlices([...this.#sources.agents()], (agent) => {
      const metrics = this.of(agent.name);
      metrics.setGauges(agent, counts?.get(agent.name));
      registries.push(metrics.registry, ...metrics.releases.registries(releasesOf(agent)));
    });
    const unrouted = this.of(NO_AGENT).registry;
    // While the store is down the task gauges are absent, because zero would be wrong.
    return familiesOf(unrouted)
      .filter(({ name }) => counts || !TASK_GAUGE.test(name))
      .map((family) => ({
        ...family,
        registries: ALSO_UNROUTED.test(family.name) ? [...registries, unrouted] : registries,
      }));
  }
}
