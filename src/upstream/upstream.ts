import type { AgentSettings } from '../config/settings.js';
import { isSend } from '../model/call.js';
import type { CallReport } from '../model/call-report.js';
import { clientKey } from '../model/client-key.js';
import type { Logger } from '../util/logger.js';
import { Balancer, type Wanted } from './balancer.js';
import { connectorFor } from './connector.js';
import type { Hosts } from './hosts.js';
import { Replica, type ReplicaOwner, replicaId } from './replica.js';

export type { Replica };

/** How long calls may go unanswered before a probe. There is less hurry when they can go nowhere else. */
const SILENCE_MS = 1_000;
const LONE_SILENCE_MS = 5_000;

/** The replicas of one agent. The constructor throws when the agent's TLS files are unusable. */
export class Upstream {
  readonly replicas: readonly Replica[];
  readonly #restartListeners: (() => void)[] = [];
  readonly #balancer = new Balancer();
  #probe: ReplicaOwner['probe'] | undefined;

  /** `previous` is the same agent before a reload. */
  constructor(settings: AgentSettings, hosts: Hosts, log: Logger, previous?: Upstream) {
    const connector = connectorFor(settings);
    const owner: ReplicaOwner = {
      probe: async (replica) => this.#probe?.(replica),
      silenceMs: () => (this.replicas.length > 1 ? SILENCE_MS : LONE_SILENCE_MS),
      mayHaveRestarted: () => {
        for (const listener of this.#restartListeners) listener();
      },
    };
    const bases = new Map(settings.url.map((url) => [replicaId(new URL(url)), new URL(url)]));
    this.replicas = Array.from(bases.values(), (base) => new Replica(base, settings, connector, hosts, log, owner));
    for (const replica of this.replicas) {
      const before = previous?.byId(replica.id);
      if (before) replica.inherit(before);
    }
  }

  /** The replica for new work. */
  pick(wanted: Wanted = {}): Replica | undefined {
    return this.#balancer.pick(this.replicas, wanted);
  }

  /** Learns from how a call ended. `pinned`: it had to go to the replica that holds its task or context. */
  record(report: CallReport, pinned: boolean): void {
    const { call, caller, verdict, outcome } = report;
    const replica = report.replica === undefined ? undefined : this.byId(report.replica);
    // Other paths and methods are not the agent's A2A service.
    if (!replica || !call || call.method === '_OTHER') return;
    const client = this.replicas.length > 1 && !pinned ? clientKey(caller, report.info.address) : undefined;
    const sends = isSend(call.method);
    if (outcome === 'ok') {
      replica.ejection.callSucceeded(sends);
      if (sends) replica.sends.succeeded();
      if (client) this.#balancer.succeeded(client, replica);
    } else if (verdict === 'failed' && replica.passesChecks) {
      const cause = report.refusal?.reason ?? `error ${report.errorCode ?? report.status}`;
      // An address proves little, so all anonymous callers are one.
      replica.ejection.callFailed(cause, sends ? (caller?.id ?? '') : undefined);
      if (sends) replica.sends.failed(cause);
      if (client) this.#balancer.failed(client, replica);
    } else if (client && outcome === 'client_closed' && report.state === undefined && !report.stream?.events) {
      this.#balancer.failed(client, replica);
    }
  }

  byId(id: string): Replica | undefined {
    return this.replicas.find((replica) => replica.id === id);
  }

  /** Calls the listener whenever a replica may have restarted: it passes its check again, is ejected, or returns. */
  onRestart(listener: () => void): void {
    this.#restartListeners.push(listener);
  }

  /** Starts the active health checks, and the probes of replicas whose calls fail. */
  start(probe?: ReplicaOwner['probe']): void {
    this.#probe = probe;
    for (const replica of this.replicas) replica.start();
  }

  /** Stops the checks, and closes the connections that no other agent shares once their calls have finished. */
  async close(): Promise<void> {
    await Promise.all(this.replicas.map((replica) => replica.close()));
  }
}
