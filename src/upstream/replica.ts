import type { Dispatcher } from 'undici';
import type { AgentSettings } from '../config/settings.js';
import type { ReplicaSpec } from '../model/replica-spec.js';
import { type Logger, messageOf, runLogged } from '../util/logger.js';
import { redactedUrl, withoutTrailingSlash } from '../util/url.js';
import { type Connector, dialing } from './connections/connector.js';
import { type HostLease, Hosts } from './connections/hosts.js';
import { Ejection, type ProbeFailure } from './ejection.js';
import { GrpcTransport } from './grpc/transport.js';
import { Health } from './health.js';
import { http1Transport } from './http1-transport.js';
import { SendFailures } from './send-failures.js';
import type { Transport } from './transport.js';

/** A healthy replica reuses another's connection check of the same host, if it is younger than this part of its interval. */
const SHARED_CHECK_AGE = 0.1;
const MAX_GRPC_ORIGINS = 8;

const plainUrl = (base: URL) => withoutTrailingSlash(redactedUrl(base));

/** Tasks are pinned to it, so it is a stored format. */
export const replicaId = ({ id, url }: ReplicaSpec) => id ?? plainUrl(new URL(url));

/** What a replica needs of the agent that it belongs to. */
export interface ReplicaOwner {
  probe(replica: Replica): Promise<ProbeFailure | undefined>;
  silenceMs(): number;
  mayHaveRestarted(): void;
}

/** One running copy of an agent: its connections and its health. */
export class Replica {
  readonly id: string;
  readonly base: URL;
  /** `base` without what may hold a credential, and with no trailing slash. */
  readonly url: string;
  /** The path of `base` with no trailing slash, so empty at the root. */
  readonly basePath: string;
  readonly ejection: Ejection;
  /** Why the gateway has no card to go by for this replica. */
  cardProblem: string | undefined;
  /** The origin of its gRPC server, if that is all that it offers. Health checks then go there. */
  onlyGrpcAt: string | undefined;
  /** It joined a running agent, and has not been asked for its card yet. */
  awaitsCard = false;
  /** Set through `Upstream.overrideWeight`. */
  weightOverride: number | undefined;
  readonly #agent: AgentSettings;
  readonly #health: Health;
  readonly #leases = new Map<string, HostLease>();
  readonly #grpcTransports = new Map<string, GrpcTransport>();
  #isClosed = false;
  #connector: Connector;
  #hosts: Hosts;
  #load = { calls: 0 };
  #sends = new SendFailures();

  constructor(
    /** Replaced when its weight, release or state changes. Its id, URL and address never do. */
    public spec: ReplicaSpec,
    agent: AgentSettings,
    connector: Connector,
    hosts: Hosts,
    log: Logger,
    owner: ReplicaOwner,
  ) {
    const base = new URL(spec.url);
    this.id = replicaId(spec);
    this.base = base;
    this.url = plainUrl(base);
    this.basePath = withoutTrailingSlash(base.pathname);
    this.#agent = agent;
    this.#connector = spec.address ? dialing(connector, base.hostname, spec.address) : connector;
    this.#hosts = hosts;
    const { interval } = agent.health;
    const check = () => this.check(this.passesChecks ? interval * SHARED_CHECK_AGE : 0);
    const announce = (problem: string | undefined) => {
      const fields = { agent: agent.name, replica: this.name };
      if (problem !== undefined) log[this.isDraining ? 'info' : 'warn']({ ...fields, problem }, 'replica is down');
      else if (this.healthy) log.info(fields, 'replica is up');
    };
    const mayHaveRestarted = () => void runLogged(log, 'reacting to a changed replica', owner.mayHaveRestarted);
    this.#health = new Health(check, interval, (problem) => {
      announce(problem);
      if (problem !== undefined) return;
      this.ejection.probeIfEjected();
      mayHaveRestarted();
    });
    this.ejection = new Ejection({
      probe: () => owner.probe(this),
      silenceMs: owner.silenceMs,
      onChange: () => {
        announce(this.ejection.problem);
        mayHaveRestarted();
      },
    });
  }

  /** Takes the health and the calls in flight of the same replica before a reload. */
  inherit(previous: Replica): void {
    this.#load = previous.#load;
    this.#sends = previous.#sends;
    this.#health.inherit(previous.#health);
    this.ejection.inherit(previous.ejection);
    this.cardProblem = previous.cardProblem;
    this.onlyGrpcAt = previous.onlyGrpcAt;
    this.awaitsCard = previous.awaitsCard;
    this.weightOverride = previous.weightOverride;
  }

  /** What operators know it by. */
  get name(): string {
    return this.spec.name ?? this.id;
  }

  get release(): string | undefined {
    return this.spec.release;
  }

  get weight(): number {
    return this.weightOverride ?? this.spec.weight ?? 1;
  }

  /** It gets no new work, so it may go down with no alert. */
  get isDraining(): boolean {
    return this.weight === 0 || this.spec.terminating === true;
  }

  get isNotReady(): boolean {
    return this.spec.notReady === true;
  }

  /** A path or URL from the config. `/x` starts at the replica's root, `x` at its base URL. */
  resolve(pathOrUrl: string): URL {
    return new URL(pathOrUrl, `${this.url}/`);
  }

  /** What follows the base path in `path`, or undefined when `path` lies outside it. */
  pathBelow(path: string): string | undefined {
    return `${path}/`.startsWith(`${this.basePath}/`) ? path.slice(this.basePath.length) : undefined;
  }

  /** Calls in flight from this gateway. */
  get busy(): number {
    return this.#load.calls;
  }

  /** Counts one more call in flight, until the function returned is called. */
  acquire(): () => void {
    const load = this.#load;
    load.calls++;
    return () => load.calls--;
  }

  get passesChecks(): boolean {
    return this.#health.problem === undefined;
  }

  get sends(): SendFailures {
    return this.#sends;
  }

  /** Whether it is given new work while there are others. Unlike `healthy`, no one caller can change it. */
  get isUsable(): boolean {
    return this.passesChecks && this.ejection.problem === undefined && this.cardProblem === undefined;
  }

  get healthy(): boolean {
    return this.problem === undefined;
  }

  /** Why the replica counts as down. */
  get problem(): string | undefined {
    return this.#health.problem ?? this.ejection.problem ?? this.cardProblem ?? this.#sends.problem;
  }

  /** Never retries, and never queues a request behind another. `origin` must come from the config, not a card. */
  dispatcher(origin = this.base.origin): Dispatcher {
    return this.#leaseOf(origin);
  }

  /** A gRPC server's origin has the scheme `grpc` or `grpcs`. */
  transport(origin: string): Transport {
    return origin.startsWith('grpc') ? this.#grpcTransportOf(origin) : http1Transport(this.#leaseOf(origin));
  }

  /** One health check. Rejects with the cause. */
  check(maxAgeMs = 0): Promise<void> {
    const { path } = this.#agent.health;
    if (path === undefined && this.onlyGrpcAt) return this.#grpcTransportOf(this.onlyGrpcAt).check();
    return path === undefined ? this.#leaseOf(this.base.origin).host.check(maxAgeMs) : this.#checkPath(path);
  }

  /** The head of a reply came, whatever it said. */
  answered(): void {
    this.#health.answered();
    this.ejection.answered();
  }

  start(): void {
    this.#health.start();
    this.ejection.start();
  }

  async close(): Promise<void> {
    this.#health.stop();
    this.ejection.stop();
    // A call that began before a reload may be forwarded after it. It is served, but on a socket that is not kept.
    this.#hosts = new Hosts();
    this.#connector = { ...this.#connector, options: { ...this.#connector.options, pipelining: 0 } };
    this.#isClosed = true;
    for (const transport of this.#grpcTransports.values()) transport.close();
    const leases = [...this.#leases.values()];
    this.#leases.clear();
    await Promise.all(leases.map((lease) => lease.release()));
  }

  #leaseOf(origin: string): HostLease {
    const known = this.#leases.get(origin);
    if (known) return known;
    const lease = this.#hosts.lease(origin, this.#connector, (error) => {
      if (origin === this.base.origin) this.#health.unreachable(messageOf(error));
    });
    this.#leases.set(origin, lease);
    return lease;
  }

  #grpcTransportOf(origin: string): GrpcTransport {
    const known = this.#grpcTransports.get(origin);
    if (known) return known;
    // A card can name one port after another.
    for (const [oldest, unused] of this.#grpcTransports) {
      if (this.#grpcTransports.size < MAX_GRPC_ORIGINS) break;
      unused.close();
      this.#grpcTransports.delete(oldest);
    }
    const transport = new GrpcTransport(origin.replace('grpc', 'http'), this.#connector, (error) => {
      if (origin === this.onlyGrpcAt) this.#health.unreachable(messageOf(error));
    });
    if (this.#isClosed) transport.close();
    this.#grpcTransports.set(origin, transport);
    return transport;
  }

  async #checkPath(path: string): Promise<void> {
    const { pathname, search } = this.resolve(path);
    const { statusCode, body } = await this.dispatcher().request({
      method: 'GET',
      path: pathname + search,
      headers: { 'user-agent': 'a2a-gateway health check' },
      signal: AbortSignal.timeout(this.#agent.timeouts.connect),
    });
    await body.dump();
    if (statusCode < 200 || statusCode > 299) throw new Error(`health.path ${pathname} answered ${statusCode}`);
  }
}
