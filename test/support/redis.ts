import { type ChildProcess, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Redis, type RedisOptions } from 'ioredis';
import { vi } from 'vitest';
import { configSchema } from '../../src/config/schema.js';
import { RedisConnection } from '../../src/stores/redis/connection.js';
import type { testCa } from './certificates.js';
import { cleanUp, cleanUpAfterFile } from './cleanup.js';
import { freePort } from './http.js';
import { program } from './programs.js';

/** For `describe.skipIf(!hasRedis)`. */
export const hasRedis = program('redis-server') !== undefined;

const PATIENTLY = { timeout: 50_000, interval: 25 };
const silent = { debug() {}, info() {}, warn() {}, error() {} };

interface ServerOptions {
  /** Lines of redis.conf. */
  config?: string[];
  /** Speak only TLS, with certificates from this authority. */
  tls?: ReturnType<typeof testCa>;
  /** The names on its certificate, as `testCa().server` takes them. */
  altNames?: string[];
  /** What the test's own commands log in with, when `config` asks for it. */
  login?: Pick<RedisOptions, 'username' | 'password'>;
  sentinel?: boolean;
}

function tlsConfig(ca: ReturnType<typeof testCa>, port: number, altNames?: string[]): string[] {
  const [server, client] = [ca.server(altNames), ca.client('redis')];
  return [
    `port 0\ntls-port ${port}\ntls-auth-clients no\ntls-replication yes\ntls-cluster yes`,
    `tls-ca-cert-file ${ca.caFile}\ntls-cert-file ${server.certFile}\ntls-key-file ${server.keyFile}`,
    `tls-client-cert-file ${client.certFile}\ntls-client-key-file ${client.keyFile}`,
  ];
}

/** A real redis-server on loopback. It keeps what it acknowledged across kill() and restart(). */
class RedisServer {
  port = 0;
  readonly #options: ServerOptions;
  readonly #folder = mkdtempSync(join(tmpdir(), 'a2a-gateway-redis-'));
  #process: ChildProcess | undefined;

  constructor(options: ServerOptions) {
    this.#options = options;
    // So that tests can share one, whichever of them started it.
    cleanUpAfterFile(() => this.stop());
  }

  get url() {
    return `${this.#options.tls ? 'rediss' : 'redis'}://127.0.0.1:${this.port}`;
  }

  /** The `store` section of a config. */
  get store() {
    return { redis: this.url };
  }

  async start(triesLeft = 5): Promise<this> {
    const { config = [], tls } = this.#options;
    this.port = await freePort();
    const listen = tls ? tlsConfig(tls, this.port, this.#options.altNames) : [`port ${this.port}`];
    const bus = config.includes('cluster-enabled yes') ? [`cluster-port ${await freePort()}`] : [];
    const data = this.#options.sentinel ? [] : ['save ""', 'appendonly yes', 'appendfsync no'];
    writeFileSync(
      join(this.#folder, 'redis.conf'),
      ['bind 127.0.0.1', ...listen, ...bus, ...data, ...config].join('\n'),
    );
    try {
      await this.restart();
      return this;
    } catch (error) {
      // Another test may take a port between its being found and its being used.
      if (triesLeft === 0) throw error;
      return this.start(triesLeft - 1);
    }
  }

  /** On the same port, with the same data. */
  async restart(): Promise<void> {
    await this.kill();
    const args = [join(this.#folder, 'redis.conf'), ...(this.#options.sentinel ? ['--sentinel'] : [])];
    const child = spawn('redis-server', args, { cwd: this.#folder });
    this.#process = child;
    let output = '';
    await new Promise<void>((resolve, reject) => {
      const read = (chunk: Buffer) => {
        output += chunk;
        if (/Ready to accept connections|\+monitor master/i.test(output)) resolve();
      };
      child.stdout.on('data', read);
      child.stderr.on('data', read);
      child.on('error', reject).on('close', () => reject(new Error(`redis-server ended:\n${output}`)));
    });
  }

  async kill(): Promise<void> {
    const child = this.#process;
    this.#process = undefined;
    if (child?.kill('SIGKILL')) await once(child, 'close');
  }

  /** Connections stay open and new ones are accepted, but nothing is answered. */
  freeze(): void {
    this.#process?.kill('SIGSTOP');
  }

  thaw(): void {
    this.#process?.kill('SIGCONT');
  }

  async stop(): Promise<void> {
    await this.kill();
    rmSync(this.#folder, { recursive: true, force: true });
  }

  /** Runs one command on a connection of its own. */
  command(name: string, ...args: (string | number)[]) {
    return this.#withClient((client) => client.call(name, ...args));
  }

  /** Every key, with its remaining life in milliseconds: -1 if it never expires. */
  keys(): Promise<Record<string, number>> {
    return this.#withClient(async (client) => {
      const keys = await client.keys('*');
      return Object.fromEntries(await Promise.all(keys.map(async (key) => [key, await client.pttl(key)])));
    });
  }

  async #withClient<T>(use: (client: Redis) => Promise<T>): Promise<T> {
    const { tls, login } = this.#options;
    const client = new Redis(this.port, '127.0.0.1', {
      ...login,
      protocol: 2,
      retryStrategy: null,
      enableReadyCheck: false,
      tls: tls && { rejectUnauthorized: false },
    });
    client.on('error', () => {});
    return use(client).finally(() => client.disconnect());
  }
}

export function startRedis(options: ServerOptions = {}): Promise<RedisServer> {
  return new RedisServer(options).start();
}

/** Three masters that share the slots evenly. */
export async function startCluster(options: ServerOptions = {}) {
  const config = ['cluster-enabled yes', 'cluster-require-full-coverage no', ...(options.config ?? [])];
  const nodes = await Promise.all([0, 1, 2].map(() => startRedis({ ...options, config })));
  for (const [index, node] of nodes.entries()) {
    await node.command('cluster', 'set-config-epoch', index + 1);
    await node.command('cluster', 'addslotsrange', index * 5462, Math.min(index * 5462 + 5461, 16_383));
  }
  for (const [index, node] of nodes.entries()) {
    const [, busPort] = await node.command('config', 'get', 'cluster-port');
    for (const other of nodes.slice(index + 1)) await other.command('cluster', 'meet', '127.0.0.1', node.port, busPort);
  }
  for (const node of nodes) await until(node, ['cluster', 'info'], /cluster_state:ok[\s\S]*cluster_slots_ok:16384/);
  return { nodes, store: { redis: nodes.map((node) => node.url), cluster: true } };
}

/** A master, its replica in step, and a Sentinel that promotes the replica a second after the master dies. */
export async function startSentinel(options: Pick<ServerOptions, 'tls'> & { password?: string } = {}) {
  const { tls, password } = options;
  const config = [
    'repl-diskless-sync-delay 0',
    ...(password ? [`requirepass ${password}`, `masterauth ${password}`] : []),
  ];
  const master = await startRedis({ tls, config, login: { password } });
  const replicaOf = `replicaof 127.0.0.1 ${master.port}`;
  const replica = await startRedis({ tls, config: [...config, replicaOf], login: { password } });
  await until(replica, ['info', 'replication'], /master_link_status:up/);
  await until(master, ['info', 'replication'], /state=online/);
  const sentinel = await startRedis({
    tls,
    sentinel: true,
    config: [
      `sentinel monitor tasks 127.0.0.1 ${master.port} 1`,
      'sentinel down-after-milliseconds tasks 1000',
      'sentinel failover-timeout tasks 3000',
      ...(password ? [`sentinel auth-pass tasks ${password}`] : []),
    ],
  });
  await until(sentinel, ['sentinel', 'replicas', 'tasks'], /master-link-status,ok/);
  return { master, replica, sentinel, store: { redis: sentinel.url, sentinel: { name: 'tasks', password } } };
}

function until(server: RedisServer, [name, ...args]: string[], pattern: RegExp) {
  return vi.waitUntil(async () => pattern.test(String(await server.command(name, ...args))), PATIENTLY);
}

/** The gateway's connection for a `store` section, closed with the test. Its prefix is fresh unless one is given. */
export async function connectTo(store: object, log = silent) {
  const settings = configSchema.shape.store.parse({ prefix: `${randomUUID()}:`, timeout: '10s', ...store });
  const connection = new RedisConnection(settings, log);
  cleanUp(() => connection.close());
  await connection.ready;
  return connection;
}
