import type { Dispatcher } from 'undici';
import type { AgentSettings } from '../config/settings.js';
import { type Logger, messageOf } from '../model/logger.js';
import { ConnectionPool } from './connection-pool.js';
import type { Connector } from './connector.js';
import { Health } from './health.js';

/** The base URL without what may hold a credential. Tasks are pinned to it, so it is a stored format. */
export function replicaId(base: URL): string {
  return base.origin + base.pathname.replace(/\/+$/, '');
}

/** One running copy of an agent: its connections and its health. */
export class Replica {
  readonly id: string;
  /** One health check, now. Rejects with the cause. */
  readonly check: () => Promise<void>;
  readonly #origin: string;
  readonly #agent: AgentSettings;
  readonly #connect: Connector;
  readonly #health: Health;
  readonly #pools = new Map<string, ConnectionPool>();
  #load = { calls: 0 };
  #closed = false;

  constructor(
    readonly base: URL,
    agent: AgentSettings,
    connect: Connector,
    log: Logger,
    onRecovery: () => void,
  ) {
    this.id = replicaId(base);
    this.#origin = base.origin;
    this.#agent = agent;
    this.#connect = connect;
    const { path, interval } = agent.health;
    this.check = path === undefined ? () => this.#checkConnection() : () => this.#checkPath(path);
    this.#health = new Health(this.check, interval, (problem) => {
      const fields = { agent: agent.name, replica: this.id };
      if (problem !== undefined) return log.warn({ ...fields, problem }, 'replica is down');
      log.info(fields, 'replica is up');
      onRecovery();
    });
  }

  /** Carries on from the same replica before a reload, whose calls are still in flight. */
  takeOverFrom(previous: Replica): void {
    this.#load = previous.#load;
    this.#health.inherit(previous.#health);
  }

  /** Calls in flight from this gateway. The proxy adds and subtracts. */
  get busy(): number {
    return this.#load.calls;
  }

  set busy(calls: number) {
    this.#load.calls = calls;
  }

  get healthy(): boolean {
    return this.#health.problem === undefined;
  }

  /** Why the replica counts as down. */
  get problem(): string | undefined {
    return this.#health.problem;
  }

  /** Never retries, and never queues a request behind another. `origin` must come from the config, not a card. */
  dispatcher(origin = this.#origin): Dispatcher {
    return this.#pools.get(origin) ?? this.#openPool(origin);
  }

  /** The agent answered a call, whatever it said. */
  succeeded(): void {
    this.#health.callSucceeded();
  }

  /** A call got no answer, through no fault of its caller. */
  failed(error: unknown): void {
    this.#health.callFailed(messageOf(error));
  }

  start(): void {
    this.#health.start();
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#health.stop();
    const pools = [...this.#pools.values()];
    this.#pools.clear();
    await Promise.all(pools.map((pool) => pool.close()));
  }

  #openPool(origin: string): ConnectionPool {
    const options = {
      connect: this.#connect,
      headersTimeout: this.#agent.timeouts.response,
      bodyTimeout: this.#agent.timeouts.idle,
      // A call that began before a reload may be forwarded after it. It is served, but its socket is not kept.
      pipelining: this.#closed ? 0 : 1,
    };
    const pool = new ConnectionPool(origin, options, (error) => {
      if (origin === this.#origin) this.#health.unreachable(messageOf(error));
    });
    this.#pools.set(origin, pool);
    return pool;
  }

  #checkConnection(): Promise<void> {
    const { protocol, host, port } = this.base;
    const hostname = this.base.hostname.replace(/^\[|\]$/g, '');
    return new Promise((resolve, reject) => {
      this.#connect({ protocol, host, hostname, port }, (error, socket) => {
        if (error) return reject(error);
        // A reset in the middle of a TLS handshake's last step would fill the agent's log.
        socket.resume().unref().destroySoon();
        resolve();
      });
    });
  }

  async #checkPath(path: string): Promise<void> {
    const { pathname, search } = new URL(path, `${this.id}/`);
    const { statusCode, body } = await this.dispatcher().request({
      method: 'GET',
      path: pathname + search,
      headers: { 'user-agent': 'a2a-gateway health check' },
      signal: this.#agent.timeouts.connect ? AbortSignal.timeout(this.#agent.timeouts.connect) : undefined,
    });
    await body.dump();
    if (statusCode < 200 || statusCode > 299) throw new Error(`health.path ${pathname} answered ${statusCode}`);
  }
}
