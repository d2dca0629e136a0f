import { Dispatcher } from 'undici';
import { unbracketed } from '../../util/url.js';
import { ConnectionPool, type OnConnectionError } from './connection-pool.js';
import type { Connector } from './connector.js';

/** One origin, as reached with one set of TLS files, timeouts and proxy setting. */
class Host {
  readonly pool: ConnectionPool;
  users = 0;
  readonly #origin: string;
  readonly #connect: Connector['options']['connect'];
  #acceptedAt = Number.NEGATIVE_INFINITY;

  constructor(origin: string, options: Connector['options']) {
    this.#origin = origin;
    this.#connect = options.connect;
    this.pool = new ConnectionPool(origin, options);
  }

  /** Passes if a new connection is accepted, or if the last check passed less than `maxAgeMs` ago. */
  async check(maxAgeMs: number): Promise<void> {
    if (performance.now() - this.#acceptedAt < maxAgeMs) return;
    this.#acceptedAt = Number.NEGATIVE_INFINITY;
    const { protocol, host, hostname, port } = new URL(this.#origin);
    await new Promise<void>((resolve, reject) => {
      this.#connect({ protocol, host, hostname: unbracketed(hostname), port }, (error, socket) => {
        if (error) return reject(error);
        // A reset in the middle of a TLS handshake's last step would fill the agent's log.
        socket
          .on('error', () => {})
          .resume()
          .unref()
          .destroySoon();
        resolve();
      });
    });
    this.#acceptedAt = performance.now();
  }
}

/** One replica's use of a host. It is told of a connection error only when its own request met it. */
export class HostLease extends Dispatcher {
  readonly #onConnectionError: OnConnectionError;

  constructor(
    readonly host: Host,
    onConnectionError: OnConnectionError,
    readonly release: () => Promise<void>,
  ) {
    super();
    this.#onConnectionError = onConnectionError;
  }

  override dispatch(options: Dispatcher.DispatchOptions, handler: Dispatcher.DispatchHandler): boolean {
    this.host.pool.dispatch(options, handler, this.#onConnectionError);
    return true;
  }
}

/** Lets the agents on one host share connections and health checks. */
export class Hosts {
  readonly #hosts = new Map<string, Host>();

  /** Releasing the last lease closes the connections, once their requests have ended. */
  lease(origin: string, { fingerprint, options }: Connector, onConnectionError: OnConnectionError): HostLease {
    const key = `${origin} ${fingerprint}`;
    const host = this.#hosts.get(key) ?? new Host(origin, options);
    this.#hosts.set(key, host);
    host.users++;
    return new HostLease(host, onConnectionError, async () => {
      if (--host.users > 0) return;
      this.#hosts.delete(key);
      await host.pool.close();
    });
  }
}
