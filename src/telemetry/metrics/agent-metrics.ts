import type { CallReport } from '../../model/call-report.js';
import { DECISIONS, PHASES } from '../../model/guardrail.js';
import type { AgentGauges, PushResult, ShortageAction, ShortResource, TaskCounts } from '../../model/metrics-sink.js';
import { REASONS, type Reason } from '../../model/refusal.js';
import { isTerminal, TASK_STATES } from '../../model/task-state.js';
import { AGENT_METRICS, createMetrics, observe } from './definitions.js';
import { openMetricsRegistry } from './exposition.js';
import { ReleaseMetrics, type ReleaseSeries, startAtZero } from './release-metrics.js';

/** Of consumers, and of teams. */
const MAX_NAMES = 100;
const OPEN_STATES = TASK_STATES.filter((state) => !isTerminal(state));
const PUSH_RESULTS: PushResult[] = ['queued', 'refused', 'not_stored', 'delivered', 'retried', 'gave_up', 'canceled'];
const SECURITY_REASONS = Object.entries(REASONS)
  .filter(([, [status]]) => status === 401 || status === 403 || status === 429)
  .map(([reason]) => reason)
  .concat(['TASK_NOT_FOUND', 'OWNER_CONFLICT'] satisfies Reason[]);

/**
 * Every agent has a registry of its own. A scrape can then pause between agents, a removed agent's series go in one
 * step, and a call costs the same however many agents there are.
 */
export class AgentMetrics {
  readonly registry = openMetricsRegistry();
  readonly series = createMetrics(AGENT_METRICS, this.registry);
  readonly releases: ReleaseMetrics;
  readonly #consumers = new Set<string>();
  readonly #teams = new Set<string>();

  constructor(agent: string, runningReleases: () => ReadonlySet<string>) {
    this.releases = new ReleaseMetrics(agent, runningReleases);
    this.registry.setDefaultLabels({ agent });
    startAtZero(this.series);
    for (const reason of SECURITY_REASONS) this.series.refusals.inc({ reason }, 0);
    for (const result of ['adopted', 'held_back']) this.series.securityChanges.inc({ result }, 0);
  }

  ofRelease(release: string | undefined): ReleaseSeries {
    return release === undefined ? this.series : this.releases.of(release);
  }

  expectPush(): void {
    for (const result of PUSH_RESULTS) this.series.push.inc({ result }, 0);
  }

  /** So that the first failure of a hook shows as an increase. */
  expectChecks(): void {
    for (const phase of PHASES)
      for (const decision of DECISIONS) this.series.guardrailDecisions.inc({ phase, decision }, 0);
  }

  countCall(report: CallReport, traceId: string | undefined): void {
    const { series } = this;
    const { outcome, dialect } = report;
    const method = report.call?.method ?? '_OTHER';
    const { requests, requestDuration, streamsEnded } = this.ofRelease(report.release);
    requests.inc({ method, binding: dialect.binding, version: dialect.version, outcome });
    series.consumerRequests.inc({ consumer: this.#consumerLabel(report.caller?.account), outcome });
    observe(requestDuration, { method }, report.durationMs / 1000, traceId);
    if (report.addedMs !== undefined) observe(series.overhead, {}, report.addedMs / 1000);
    if (report.refusal) series.refusals.inc({ reason: report.refusal.reason });
    if (report.stream) streamsEnded.inc({ reason: report.stream.end });
  }

  countTokens(name: string | undefined, input: number, output: number): void {
    const team = name === undefined ? '_NONE' : boundedLabel(this.#teams, name);
    this.series.tokens.inc({ team, type: 'input' }, input);
    this.series.tokens.inc({ team, type: 'output' }, output);
  }

  countShortage(account: string | undefined, resource: ShortResource, action: ShortageAction): void {
    this.series.shortages.inc({ consumer: this.#consumerLabel(account), resource, action });
  }

  setGauges({ maintainer = '', replicas, cardFetchedAt }: AgentGauges, counts: TaskCounts | undefined): void {
    const { series } = this;
    series.info.reset();
    series.info.set({ maintainer }, 1);
    series.up.reset();
    for (const { id, name = id, healthy, isDraining } of replicas)
      if (!isDraining) series.up.set({ replica: name }, healthy ? 1 : 0);
    if (replicas.every(({ isDraining }) => isDraining)) series.up.set({ replica: '_NONE' }, 0);
    if (cardFetchedAt === undefined) series.cardAge.remove();
    else series.cardAge.set(Math.max(0, Date.now() - cardFetchedAt) / 1000);
    for (const state of OPEN_STATES) series.tasksOpen.set({ state }, counts?.open[state] ?? 0);
    series.tasksStuck.set(counts?.stuck ?? 0);
    series.tasksUnobserved.set(counts?.unobserved ?? 0);
    series.tasksWaiting.set(counts?.waiting ?? 0);
  }

  #consumerLabel(account: string | undefined): string {
    return account === undefined ? '_ANONYMOUS' : boundedLabel(this.#consumers, account);
  }
}

function boundedLabel(known: Set<string>, name: string): string {
  if (known.has(name)) return name;
  if (known.size >= MAX_NAMES) return '_OTHER';
  known.add(name);
  return name;
}
