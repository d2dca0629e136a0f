import { lookup } from 'node:dns/promises';
import { isIP } from 'node:net';
import type { AgentSettings } from '../../config/settings.js';
import type { ReplicaSpec } from '../../model/replica-spec.js';
import { type Logger, messageOf } from '../../util/logger.js';
import { replicaId } from '../replica.js';

const LONGEST_INTERVAL_MS = 10_000;
const FIRST_RETRY_MS = 250;
const MAX_ADDRESSES = 256;

/** The name to look up, or undefined for an IP address. */
function nameOf({ url }: ReplicaSpec): string | undefined {
  const { hostname } = new URL(url);
  return hostname.startsWith('[') || isIP(hostname) ? undefined : hostname;
}

/** Under `resolve: addresses`, makes a replica of every address of each URL's host name, and follows DNS. */
export class AddressWatch {
  readonly #agent: AgentSettings;
  readonly #log: Logger;
  readonly #serve: (specs: ReplicaSpec[]) => void;
  /** By name: the last good answer, which is empty until there is one. */
  readonly #addresses: Map<string, readonly string[]>;
  readonly #failing = new Set<string>();
  #specs: readonly ReplicaSpec[] = [];
  #round: Promise<void> | undefined;
  #timer: NodeJS.Timeout | undefined;
  #retryMs = FIRST_RETRY_MS;
  #running = false;

  constructor(agent: AgentSettings, log: Logger, serve: (specs: ReplicaSpec[]) => void, previous?: AddressWatch) {
    this.#agent = agent;
    this.#log = log;
    this.#serve = serve;
    this.#addresses = new Map(previous ? previous.#addresses : []);
  }

  /** A list with a new name takes effect once that has been looked up, so that the agent is not left without replicas. */
  set(specs: readonly ReplicaSpec[]): void {
    this.#specs = specs;
    if (this.#hasAskedForAll) this.#publish();
    else if (this.#running) void this.#refresh();
  }

  /** Resolves once every name has been looked up, whatever came of it. */
  async ready(): Promise<void> {
    if (!this.#hasAskedForAll) await this.#refresh();
  }

  start(): void {
    this.#running = true;
    void this.#refresh();
  }

  stop(): void {
    this.#running = false;
    clearTimeout(this.#timer);
  }

  get #names(): string[] {
    return [...new Set(this.#specs.flatMap((spec) => nameOf(spec) ?? []))];
  }

  get #hasAskedForAll(): boolean {
    return this.#names.every((name) => this.#addresses.has(name));
  }

  #refresh(): Promise<void> {
    this.#round ??= this.#lookUpAll();
    return this.#round;
  }

  async #lookUpAll(): Promise<void> {
    clearTimeout(this.#timer);
    // The list may be replaced meanwhile.
    do await Promise.all(this.#names.map((name) => this.#lookUp(name)));
    while (!this.#hasAskedForAll);
    this.#round = undefined;
    this.#publish();

    const interval = Math.min(this.#agent.health.interval || LONGEST_INTERVAL_MS, LONGEST_INTERVAL_MS);
    const delay = this.#failing.size > 0 ? Math.min(this.#retryMs, interval) : interval;
    this.#retryMs = this.#failing.size > 0 ? delay * 2 : FIRST_RETRY_MS;
    if (this.#running) this.#timer = setTimeout(() => void this.#refresh(), delay).unref();
  }

  async #lookUp(name: string): Promise<void> {
    const fields = { agent: this.#agent.name, host: name };
    try {
      const found = await lookup(name, { all: true });
      if (found.length === 0) throw new Error('it has no address');
      // Sorted, since resolvers rotate their answers.
      this.#addresses.set(name, [...new Set(found.map(({ address }) => address))].sort().slice(0, MAX_ADDRESSES));
      if (this.#failing.delete(name)) this.#log.info(fields, "the agent's host name resolves again");
    } catch (error) {
      this.#addresses.set(name, this.#addresses.get(name) ?? []);
      if (this.#failing.has(name)) return;
      this.#failing.add(name);
      const problem = messageOf(error);
      this.#log.warn({ ...fields, problem }, "the agent's host name does not resolve; its last addresses are kept");
    }
  }

  #publish(): void {
    const names = this.#names;
    for (const known of [this.#addresses, this.#failing])
      for (const name of known.keys()) if (!names.includes(name)) known.delete(name);
    const replicasOf = (spec: ReplicaSpec) => {
      const name = nameOf(spec);
      if (name === undefined) return spec;
      return (this.#addresses.get(name) ?? []).map((address) => ({
        ...spec,
        address,
        id: `${replicaId(spec)}#${address}`,
      }));
    };
    this.#serve(this.#specs.flatMap(replicasOf));
  }
}
