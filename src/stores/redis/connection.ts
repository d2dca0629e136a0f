import { Cluster, type Command, type Redis } from 'ioredis';
import type { StoreSettings } from '../../config/settings.js';
import { type Logger, messageOf } from '../../util/logger.js';
import { createClient } from './client.js';
import { startWatchdog } from './watchdog.js';

const FIRST_TRY_MS = 5_000;
const CLUSTER_REFRESH_MS = 1_000;
const REFUSAL_LOG_GAP_MS = 60_000;
const NO_SUCH_DATABASE = /DB index is out of range|SELECT is not allowed|'select' command/;

export type RedisScript<Reply> = (
  keys: readonly string[],
  args: readonly (string | number | Buffer)[],
) => Promise<Reply>;

/**
 * Commands reject at once while Redis is down, and within `store.timeout` when it hangs. None is sent twice, but one
 * that was rejected may have run, or may run when Redis thaws.
 */
export class RedisConnection {
  readonly client: Redis | Cluster;
  /** The client does not add it: start every key with it. */
  readonly prefix: string;
  /** Resolves once Redis has answered or the first attempt has failed. Never rejects. */
  readonly ready: Promise<void>;
  /** Why Redis, or a part of the Cluster, is out of reach, with the remedy. */
  problem: string | undefined;
  readonly #log: Logger;
  readonly #timers: NodeJS.Timeout[];
  readonly #recoveryListeners: (() => void)[] = [];
  #tried = () => {};
  #scripts = 0;
  #closed = false;
  #refusalLoggedAt = Number.NEGATIVE_INFINITY;

  /** Returns at once, whether or not Redis is up, and keeps reconnecting until closed. */
  constructor(store: StoreSettings, log: Logger) {
    const client = createClient(store, (error) => this.#noteRefusal(error));
    this.client = client;
    this.prefix = store.prefix;
    this.#log = log;
    this.ready = new Promise((resolve) => {
      this.#tried = resolve;
    });
    this.#timers = [startWatchdog(() => this.masters(), store.timeout), setTimeout(this.#tried, FIRST_TRY_MS)];
    this.#explainUnsent(client);
    this.#follow(client);
    if (client instanceof Cluster) this.#followCluster(client);
  }

  /** Whether a command is worth sending. In a Cluster, one whose own node is down still rejects. */
  get available(): boolean {
    if (this.client.status !== 'ready') return false;
    return this.problem === undefined || this.masters().some(isReady);
  }

  /** Calls the listener each time Redis is back after an outage. */
  onRecovery(listener: () => void): void {
    this.#recoveryListeners.push(listener);
  }

  /** A Lua script, sent in full only once on each connection. In a Cluster its keys must share a `{hash tag}`. */
  script<Reply>(lua: string): RedisScript<Reply> {
    const name = `gatewayScript${this.#scripts++}`;
    this.client.defineCommand(name, { lua });
    const run: (...args: unknown[]) => Promise<Reply> = Reflect.get(this.client, name);
    return (keys, args) => run.call(this.client, keys.length, keys, args);
  }

  /** Waits, within the timeout, for the commands already sent. */
  async close(): Promise<void> {
    this.#closed = true;
    await Promise.allSettled(this.masters().map((node) => isReady(node) && node.ping()));
    for (const timer of this.#timers) clearTimeout(timer);
    this.#tried();
    this.client.disconnect();
  }

  masters(): Redis[] {
    return this.client instanceof Cluster ? this.client.nodes('master') : [this.client];
  }

  /** ioredis blames one of its own options for a command that it cannot send. The operator needs the cause. */
  #explainUnsent(client: { sendCommand(command: Command, stream?: never, node?: never): unknown }): void {
    const send = client.sendCommand.bind(client);
    client.sendCommand = (command, stream, node) => {
      const { problem } = this;
      if (problem !== undefined) {
        const { reject } = command;
        command.reject = (error) => reject(isUnsent(error) ? new Unsent(problem) : error);
      }
      return send(command, stream, node);
    };
  }

  #follow(source: Redis | Cluster): void {
    // The loss of a Cluster's replica is no outage.
    const matters = () => source === this.client || this.masters().some((master) => master === source);
    source.on('ready', () => this.#noteProgress());
    source.on('error', (error: Error) => {
      // ioredis would carry on in database 0, which may be someone else's.
      if (NO_SUCH_DATABASE.test(error.message) && !(source instanceof Cluster)) source.stream.destroy();
      // A command that could not be sent is the result of a problem, and says nothing of its cause.
      if (matters() && !isUnsent(error)) this.#noteProblem(explain(error));
    });
    source.on('close', () => matters() && this.problem === undefined && this.#noteProblem('the connection closed'));
  }

  #followCluster(cluster: Cluster): void {
    cluster.on('+node', (node: Redis) => {
      this.#follow(node);
      // Left alone, a node connects at its first command and rejects those that follow meanwhile.
      node.connect().catch(() => {});
    });
    cluster.on('refresh', () => this.#noteProgress());
    const findNewMasters = () => {
      if (this.problem === undefined || cluster.status !== 'ready') return;
      cluster.refreshSlotsCache((error) => {
        // No known node answers, and all may have moved: start again from the configured names.
        if (error && cluster.status === 'ready') cluster.disconnect(true);
      });
    };
    this.#timers.push(setInterval(findNewMasters, CLUSTER_REFRESH_MS).unref());
  }

  #noteProgress(): void {
    if (this.#closed || this.client.status !== 'ready' || !this.masters().every(isReady)) return;
    this.#tried();
    if (this.problem === undefined) return;
    this.problem = undefined;
    this.#log.info({}, 'Redis is back');
    for (const listener of this.#recoveryListeners) listener();
  }

  /** A Redis that is full or forbids a command stays connected, and limits would fall back without a word. */
  #noteRefusal(error: Error): void {
    const routine = this.client instanceof Cluster ? /^(NOSCRIPT|MOVED|ASK|TRYAGAIN) / : /^NOSCRIPT /;
    if (routine.test(error.message) || performance.now() < this.#refusalLoggedAt + REFUSAL_LOG_GAP_MS) return;
    this.#refusalLoggedAt = performance.now();
    this.#log.error({ problem: explain(error, "see Redis's own log") }, 'Redis refuses commands');
  }

  #noteProblem(problem: string): void {
    if (this.#closed) return;
    if (this.problem === undefined) this.#log.error({ problem }, 'Redis is unavailable');
    this.problem = problem;
    this.#tried();
  }
}

class Unsent extends Error {}

function isUnsent(error: Error): boolean {
  return error instanceof Unsent || error.message.includes('enableOfflineQueue');
}

function isReady(node: Redis): boolean {
  return node.status === 'ready';
}

const REMEDIES: readonly (readonly [RegExp, string])[] = [
  [/WRONGPASS|NOAUTH/, 'check the user and password in store.redis, and in store.sentinel for the master'],
  [NO_SUCH_DATABASE, 'end store.redis with the number of a database that this user can select, or with none'],
  [/NOPERM|can't (run|access)/, 'give the user the ACL from docs/storage.md, with store.prefix as its key pattern'],
  [/\bOOM\b/, "raise Redis's maxmemory, or shorten tasks.retention and tasks.contextRetention"],
  [/MISCONF/, "check Redis's disk"],
  [/READONLY/, 'put the master in store.redis, or use store.sentinel'],
  [/^(MOVED|CROSSSLOT|CLUSTERDOWN) /, 'set store.cluster, and check that every slot has a master'],
  [/certificate/i, "set store.ca to the CA that signed Redis's certificate, and use a host name that it lists"],
  [/cluster support disabled/, 'remove store.cluster'],
  [/ECONNRESET|EPIPE|wrong version number/, 'use rediss:// if, and only if, Redis speaks TLS'],
];

function explain(error: Error, otherwise = 'check that Redis is running at store.redis'): string {
  const cause = messageOf('lastNodeError' in error && error.lastNodeError ? error.lastNodeError : error);
  const remedy = REMEDIES.find(([symptom]) => symptom.test(cause))?.[1];
  return `${cause}: ${remedy ?? otherwise}`;
}
