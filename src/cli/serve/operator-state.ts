import { AuditLog } from '../../admin/operator/audit.js';
import { Overrides } from '../../admin/operator/overrides.js';
import type { OrderedStore } from '../../model/ordered-store.js';
import type { AgentRegistry } from '../../registry/registry.js';
import type { Ledger } from '../../tasks/ledger.js';
import { storeUnavailable } from '../../tasks/ownership.js';
import type { Upstream } from '../../upstream/upstream.js';
import type { Logger } from '../../util/logger.js';

const TICK_MS = 1_000;
const PRUNE_MS = 600_000;

/** Keeps this gateway in step with the fleet's overrides, and flushes and prunes the audit log. */
export class OperatorState {
  readonly audit: AuditLog;
  readonly overrides: Overrides;
  readonly #registry: AgentRegistry;
  readonly #followed = new WeakSet<Upstream>();
  /** The ids of drained replicas, by agent. */
  #drained = new Map<string, Set<string>>();
  #timer: NodeJS.Timeout | undefined;
  #ticking: Promise<unknown> | undefined;
  #pruneAt = 0;

  constructor(store: OrderedStore, registry: AgentRegistry, ledger: Ledger, log: Logger) {
    this.#registry = registry;
    this.audit = new AuditLog(store, () => registry.current.settings.admin.auditRetention, log);
    this.overrides = new Overrides(store, () => {
      ledger.stoppedNodes = new Set(this.overrides.stops.flatMap(({ node, sends = [] }) => [node, ...sends]));
      this.#changed();
    });
  }

  /** Await it between the first config and the first call. The store reports its own outage. */
  async start(): Promise<void> {
    this.#registry.current.verifiers.blocklist.load = () =>
      this.overrides.refresh().catch((error) => Promise.reject(storeUnavailable(error)));
    await this.overrides.refresh().catch(() => {});
    this.#timer = setInterval(() => {
      this.#ticking ??= Promise.allSettled([this.overrides.refresh(), this.audit.flush(), this.#prune()]).then(() => {
        this.#ticking = undefined;
      });
    }, TICK_MS).unref();
  }

  /** Call it when the agents have changed. */
  applyDrains(agents: Iterable<string> = this.#drained.keys()): void {
    for (const name of agents) {
      const upstream = this.#registry.current.agents.get(name)?.upstream;
      if (!upstream) continue;
      this.#drain(name, upstream);
      if (!this.#followed.has(upstream)) upstream.onChange(() => this.#drain(name, upstream));
      this.#followed.add(upstream);
    }
  }

  async close(): Promise<void> {
    clearInterval(this.#timer);
    await Promise.all([this.#ticking, this.audit.flush()]);
  }

  #changed(): void {
    const before = this.#drained;
    this.#drained = new Map();
    for (const { agent, replica } of this.overrides.drains) {
      this.#drained.set(agent, (this.#drained.get(agent) ?? new Set<string>()).add(replica));
    }
    this.applyDrains([...before.keys(), ...this.#drained.keys()]);

    const { blocklist } = this.#registry.current.verifiers;
    const ids = this.overrides.blocks.map(({ callerId }) => callerId);
    const hasNewBlock = ids.some((id) => !blocklist.ids.has(id));
    blocklist.ids = new Set(ids);
    blocklist.load = undefined;
    if (hasNewBlock) this.#registry.onAccessChange();
  }

  #drain(agent: string, upstream: Upstream): void {
    for (const { id, weightOverride } of upstream.replicas) {
      const weight = this.#drained.get(agent)?.has(id) ? 0 : undefined;
      if (weight !== weightOverride) upstream.overrideWeight(id, weight);
    }
  }

  async #prune(): Promise<void> {
    if (Date.now() >= this.#pruneAt && !(await this.audit.prune())) this.#pruneAt = Date.now() + PRUNE_MS;
  }
}
