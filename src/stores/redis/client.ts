import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { unescape as percentDecoded } from 'node:querystring';
import { type ConnectionOptions, checkServerIdentity } from 'node:tls';
import {
  type AbstractConnector,
  Cluster,
  type Command,
  Redis,
  type RedisOptions,
  type SentinelAddress,
  SentinelConnector,
} from 'ioredis';
import type { StoreSettings } from '../../config/settings.js';
import { unbracketed } from '../../util/url.js';

const REDIS_PORT = 6379;
const SENTINEL_PORT = 26379;
const DEMOTION_GAP_MS = 2_000;

const retryDelay = (attempt: number) => Math.min(attempt * 100, 1_000);

const FAIL_FAST = {
  protocol: 2,
  maintNotifications: 'disabled',
  disableClientInfo: true,
  connectTimeout: 3_000,
  disconnectTimeout: 100,
  maxLoadingRetryTime: 500,
  // A command is sent at most once. Its caller knows whether it is safe to repeat.
  maxRetriesPerRequest: 0,
  autoResendUnfulfilledCommands: false,
} satisfies RedisOptions;

const ONE_MASTER = {
  ...FAIL_FAST,
  enableOfflineQueue: false,
  retryStrategy: retryDelay,
} satisfies RedisOptions;

/** Sends all the commands of one turn of the event loop in one write, which is most of what a command costs. */
class CoalescingRedis extends Redis {
  override sendCommand(command: Command, pipeline?: Parameters<Redis['sendCommand']>[1]): unknown {
    const socket = this.stream;
    if (this.status === 'ready' && socket.writableCorked === 0) {
      socket.cork();
      setImmediate(() => socket.uncork());
    }
    return super.sendCommand(command, pipeline);
  }
}

/**
 * A client for the configured topology that queues nothing while Redis is away, and never stops reconnecting.
 * `onRefusal` hears of every error that Redis answers to a command.
 */
export function createClient(store: StoreSettings, onRefusal: (error: Error) => void): Redis | Cluster {
  const urls = (store.redis ?? []).map((url) => new URL(url));
  const [first] = urls;
  if (!first) throw new Error('store.redis is not set');
  const username = percentDecoded(first.username) || undefined;
  const password = percentDecoded(first.password) || undefined;
  const db = Number(first.pathname.slice(1));
  const names = urls.map((url) => addressOf(url, 0).host).filter((host) => !isIP(host));
  const tlsFor = (servername?: string) =>
    first.protocol === 'rediss:' ? tlsOptions(store.ca, names, servername) : undefined;
  // SNI cannot carry an address, so a server that is known only by one is asked for the first configured name.
  const nameFor = (host: string) => (isIP(host) ? names[0] : host);
  const tls = tlsFor(names[0]);
  let demotedAt = Number.NEGATIVE_INFINITY;
  function reconnectOnError(error: Error): boolean {
    onRefusal(error);
    // The master was demoted: look its name up again, though not for every write if it stays a replica.
    if (!error.message.includes('READONLY') || performance.now() < demotedAt + DEMOTION_GAP_MS) return false;
    demotedAt = performance.now();
    return true;
  }

  if (store.cluster) {
    const nodes = urls.map((url) => addressOf(url, REDIS_PORT));
    const cluster = new Cluster(nodes, {
      redisOptions: { ...FAIL_FAST, username, password, tls, reconnectOnError },
      enableOfflineQueue: false,
      // Each node has its own. The Cluster's would be sent to a node that is still connecting, and fail.
      enableReadyCheck: false,
      clusterRetryStrategy: retryDelay,
      clusterNodeRetryStrategy: retryDelay,
      retryDelayOnFailover: 0,
      retryDelayOnClusterDown: 0,
      retryDelayOnTryAgain: Math.ceil(store.timeout / 20),
      slotsRefreshTimeout: Math.max(store.timeout, 1_000),
      // Certificates name hosts, so names must reach TLS unresolved.
      dnsLookup: (host, done) => done(null, host),
    });
    return cluster.on('+node', ({ options }: Redis) => {
      options.tls = tlsFor(nameFor(options.host ?? ''));
    });
  }
  if (store.sentinel) {
    return new CoalescingRedis({
      ...ONE_MASTER,
      ...store.sentinel,
      reconnectOnError,
      db,
      tls: tlsFor(),
      // The only hook that sees the master's address. What it returns is passed to TLS.
      natMap(key) {
        const [, host = '', port] = /^(.*):(\d+)$/.exec(key) ?? [];
        return { host, port: Number(port), servername: nameFor(host) };
      },
      sentinels: urls.map((url) => addressOf(url, SENTINEL_PORT)),
      sentinelUsername: username,
      sentinelPassword: password,
      Connector: sentinelConnector((host) => tlsFor(nameFor(host))),
      enableTLSForSentinelMode: tls !== undefined,
      sentinelCommandTimeout: Math.max(store.timeout, 1_000),
      sentinelRetryStrategy: retryDelay,
      sentinelReconnectStrategy: retryDelay,
      failoverDetector: true,
    });
  }
  const address = addressOf(first, REDIS_PORT);
  return new CoalescingRedis({ ...ONE_MASTER, ...address, username, password, db, tls, reconnectOnError });
}

/** ioredis has one set of TLS options for all Sentinels, and no public hook that sees which one it connects to. */
function sentinelConnector(tlsFor: (host: string) => ConnectionOptions | undefined): RedisOptions['Connector'] {
  const Base = SentinelConnector as unknown as new (
    options: unknown,
  ) => AbstractConnector &
    Pick<SentinelConnector, 'connect'> & {
      connectToSentinel(address: SentinelAddress, options?: RedisOptions): Redis;
    };
  return class extends Base {
    override connectToSentinel(address: SentinelAddress, options?: RedisOptions): Redis {
      return super.connectToSentinel(address, { ...options, tls: tlsFor(address.host) });
    }
  };
}

/** The CA is read for each connection, so that one that was renewed needs no restart. */
function tlsOptions(caFile: string | undefined, names: readonly string[], servername?: string): ConnectionOptions {
  let ca = caFile && readFileSync(caFile);
  return {
    ...(servername && { servername }),
    rejectUnauthorized: true,
    // Node calls this on the options of one connection, and `name` is the server name that was sent. Nodes and
    // Sentinels often announce addresses that their certificates do not list, so a configured name will do too.
    checkServerIdentity(this: ConnectionOptions, name, certificate) {
      const problems = [this.host ?? name, ...names].map((host) => checkServerIdentity(host, certificate));
      return problems.every(Boolean) ? problems[0] : undefined;
    },
    get ca() {
      try {
        ca = caFile && readFileSync(caFile);
      } catch {
        // It is being replaced.
      }
      return ca;
    },
  };
}

function addressOf(url: URL, defaultPort: number): { host: string; port: number } {
  return { host: unbracketed(url.hostname), port: Number(url.port) || defaultPort };
}
