import type { AgentSettings } from '../config/settings.js';
import { isSend } from '../model/call.js';
import type { CallReport } from '../model/call-report.js';
import { clientKey } from '../model/client-key.js';
import { POD_ID, type ReplicaEntry, type ReplicaSpec, specOf } from '../model/replica-spec.js';
import type { Logger } from '../util/logger.js';
import { Balancer, type Wanted } from './balancer.js';
import { AddressWatch } from './connections/address-watch.js';
import { connectorFor } from './connections/connector.js';
import type { Hosts } from './connections/hosts.js';
import type { ProbeFailure } from './ejection.js';
import { unknownPod } from './failures.js';
import { Replica, type ReplicaOwner, replicaId } from './replica.js';

/** How long calls may go unanswered before a probe. There is less hurry when they can go nowhere else. */
const SILENCE_MS = 1_000;
const LONE_SILENCE_MS = 5_000;

/** The replicas of one agent. The constructor throws when the agent's TLS files are unusable. */
export class Upstream {
  readonly #restartListeners: (() => void)[] = [];
  readonly #changeListeners: ((joined: readonly Replica[]) => void)[] = [];
  readonly #balancer = new Balancer();
  readonly #create: (spec: ReplicaSpec) => Replica;
  readonly #addressWatch: AddressWatch | undefined;
  readonly #settings: Pick<AgentSettings, 'affinity' | 'source'>;
  #replicas: readonly Replica[] = [];
  #byId = new Map<string, Replica>();
  #state: 'new' | 'started' | 'closed' = 'new';
  #probe: ReplicaOwner['probe'] | undefined;

  /** `previous` is the same agent before a reload. */
  constructor(settings: AgentSettings, hosts: Hosts, log: Logger, previous?: Upstream) {
    const connector = connectorFor(settings);
    const owner: ReplicaOwner = {
      probe: (replica) => this.#probeBesidePeer(replica),
      silenceMs: () => (this.replicas.length > 1 ? SILENCE_MS : LONE_SILENCE_MS),
      mayHaveRestarted: () => {
        for (const listener of this.#restartListeners) listener();
      },
    };
    this.#settings = settings;
    this.#create = (spec) => new Replica(spec, settings, connector, hosts, log, owner);
    if (settings.resolve === 'addresses') {
      const before = previous ? previous.#addressWatch : undefined;
      this.#addressWatch = new AddressWatch(settings, log, (specs) => this.#serve(specs), before);
    }
    this.setReplicas(settings.url);
    for (const replica of this.replicas) {
      const before = previous?.byId(replica.id);
      if (before) replica.inherit(before);
    }
  }

  /** Another array whenever a replica joins or leaves. It may be empty. */
  get replicas(): readonly Replica[] {
    return this.#replicas;
  }

  /**
   * Replaces the list. A replica that stays keeps its health, connections and card, and the calls in flight on one that
   * leaves run to their end.
   */
  setReplicas(entries: readonly ReplicaEntry[]): void {
    if (this.#addressWatch) this.#addressWatch.set(entries.map(specOf));
    else this.#serve(entries.map(specOf));
  }

  /** Resolves once the replicas are known, which under `resolve: addresses` takes a lookup. */
  async resolved(): Promise<void> {
    await this.#addressWatch?.ready();
  }

  #serve(list: readonly ReplicaSpec[]): void {
    if (this.#state === 'closed') return;
    const before = this.#byId;
    const specs = new Map(list.map((spec) => [replicaId(spec), spec]));
    const replicas = Array.from(specs, ([id, spec]) => {
      const known = before.get(id);
      if (known?.spec.url === spec.url && known.spec.address === spec.address) return Object.assign(known, { spec });
      return Object.assign(this.#create(spec), { weightOverride: known?.weightOverride });
    });
    this.#byId = new Map(replicas.map((replica) => [replica.id, replica]));
    this.#balancer.keepOnly(replicas);
    const joined = replicas.filter((replica) => before.get(replica.id) !== replica);
    const left = this.#replicas.filter((replica) => this.#byId.get(replica.id) !== replica);
    if (joined.length === 0 && left.length === 0) return;
    this.#replicas = replicas;
    for (const replica of left) replica.close().catch(() => {});
    if (this.#state === 'started') for (const replica of joined) replica.start();
    for (const listener of this.#changeListeners) listener(joined);
  }

  /** Puts a weight in place of a replica's own, across reloads, until it is undone with `undefined` or the replica leaves. */
  overrideWeight(id: string, weight: number | undefined): void {
    const replica = this.byId(id);
    if (replica) replica.weightOverride = weight;
    this.#balancer.keepOnly(this.replicas);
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
    const client = this.#steerable(report, pinned);
    const sends = isSend(call.method);
    // A task that its caller did not wait for was taken on all the same.
    if (sends && (outcome === 'ok' || (outcome === 'client_closed' && report.state))) replica.sends.succeeded();
    if (outcome === 'ok') {
      replica.ejection.callSucceeded(sends);
      if (client) this.#balancer.succeeded(client, replica);
      if (client && sends) for (const id of this.#balancer.avoidedBy(client)) this.byId(id)?.sends.succeededElsewhere();
    } else if (verdict === 'failed' && replica.passesChecks) {
      const cause = failureOf(report);
      // An address proves little, so all anonymous callers are one.
      replica.ejection.callFailed(cause, sends ? (caller?.id ?? '') : undefined);
      if (sends) replica.sends.failed(cause);
      if (client) this.#balancer.failed(client, replica);
    } else if (client && outcome === 'client_closed' && report.state === undefined && !report.stream?.events) {
      this.#balancer.failed(client, replica);
    }
  }

  /** A send was turned down, and so was a probe. The gateway's own request may lack what callers' have, so it ejects nothing. */
  recordDenial(report: CallReport, pinned: boolean): void {
    const replica = this.byId(report.replica ?? '');
    const client = this.#steerable(report, pinned);
    replica?.sends.failed(`${failureOf(report)}, which a probe met too`);
    if (replica && client) this.#balancer.failed(client, replica);
  }

  /** Whose call it was, if another replica could have had it. */
  #steerable({ caller, info }: CallReport, pinned: boolean): string | undefined {
    return this.replicas.length > 1 && !pinned ? clientKey(caller, info.address) : undefined;
  }

  byId(id: string): Replica | undefined {
    return this.#byId.get(id);
  }

  /**
   * Whether this was a pod that took its tasks with it. No other is asked, not even one at the same address. Throws
   * while discovery is behind, since the pod may be a new one that another gateway knows.
   */
  hasLostTasksOf(id: string | undefined): boolean {
    if (!id?.startsWith(POD_ID) || this.#settings.affinity !== 'context' || this.#byId.has(id)) return false;
    if (this.#settings.source?.isStale?.()) throw unknownPod();
    return true;
  }

  /** Calls the listener whenever replicas have joined or left. */
  onChange(listener: (joined: readonly Replica[]) => void): void {
    this.#changeListeners.push(listener);
  }

  /** Calls the listener whenever a replica may have restarted: it passes its check again, is ejected, or returns. */
  onRestart(listener: () => void): void {
    this.#restartListeners.push(listener);
  }

  /** Starts the active health checks, and the probes of replicas whose calls fail. */
  start(probe?: ReplicaOwner['probe']): void {
    this.#probe = probe;
    this.#state = 'started';
    this.#addressWatch?.start();
    for (const replica of this.replicas) replica.start();
  }

  /** Stops the checks, and closes the connections that no other agent shares once their calls have finished. */
  async close(): Promise<void> {
    this.#state = 'closed';
    this.#addressWatch?.stop();
    await Promise.all(this.replicas.map((replica) => replica.close()));
  }

  /** Some agents answer an unknown task with an internal error. That is no fault if a replica that serves calls does too. */
  async #probeBesidePeer(replica: Replica): Promise<ProbeFailure | undefined> {
    const failure = await this.#probe?.(replica);
    const peer = failure?.kind === 'error' && this.replicas.find((it) => it !== replica && it.ejection.isServing);
    return peer && (await this.#probe?.(peer))?.kind === 'error' ? undefined : failure;
  }
}

function failureOf({ refusal, errorCode, status }: CallReport): string {
  return refusal?.reason ?? `error ${errorCode ?? status}`;
}
