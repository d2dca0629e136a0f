import type { AgentSettings } from '../config/settings.js';
import type { Logger } from '../util/logger.js';
import { connectorFor } from './connector.js';
import type { Hosts } from './hosts.js';
import { Replica, replicaId } from './replica.js';

export type { Replica };

/** The replicas of one agent. The constructor throws when the agent's TLS files are unusable. */
export class Upstream {
  readonly replicas: readonly Replica[];
  readonly #recoveryListeners: (() => void)[] = [];
  #turn = 0;

  /** `previous` is the same agent before a reload. */
  constructor(settings: AgentSettings, hosts: Hosts, log: Logger, previous?: Upstream) {
    const connector = connectorFor(settings);
    const recovered = () => {
      for (const listener of this.#recoveryListeners) listener();
    };
    const bases = new Map(settings.url.map((url) => [replicaId(new URL(url)), new URL(url)]));
    this.replicas = Array.from(bases.values(), (base) => new Replica(base, settings, connector, hosts, log, recovered));
    for (const replica of this.replicas) {
      const before = previous?.byId(replica.id);
      if (before) replica.inherit(before);
    }
  }

  /** The least busy healthy replica, round robin among equals. When none is healthy, an unhealthy one is tried. */
  pick(except?: readonly Replica[]): Replica | undefined {
    const count = this.replicas.length;
    const first = this.#turn;
    let best: Replica | undefined;
    for (let step = 0; step < count; step++) {
      const index = (first + step) % count;
      const replica = this.replicas[index];
      if (!replica || except?.includes(replica)) continue;
      if (!best || (replica.healthy === best.healthy ? replica.busy < best.busy : replica.healthy)) {
        best = replica;
        this.#turn = index + 1;
      }
    }
    return best;
  }

  byId(id: string): Replica | undefined {
    return this.replicas.find((replica) => replica.id === id);
  }

  /** Calls the listener whenever a replica that was down is healthy again. */
  onRecovery(listener: () => void): void {
    this.#recoveryListeners.push(listener);
  }

  /** Starts the active health checks. */
  start(): void {
    for (const replica of this.replicas) replica.start();
  }

  /** Stops the checks, and closes the connections that no other agent shares once their calls have finished. */
  async close(): Promise<void> {
    await Promise.all(this.replicas.map((replica) => replica.close()));
  }
}
