import { Client, type Dispatcher } from 'undici';

export type OnConnectionError = (error: Error) => void;

/** An older connection gets no new request, so that a busy agent's name is looked up again. */
const MAX_AGE_MS = 10_000;

export const retirementTime = () => performance.now() + MAX_AGE_MS * (1 - Math.random() / 4);

class Connection extends Client {
  /** Jitter keeps the connections of one burst from all being replaced at once. */
  readonly retireAt = retirementTime();
}

/**
 * Connections to one origin, each carrying one request at a time. undici's own Pool looks at every busy connection for
 * each request, and an agent's streams keep thousands busy.
 */
export class ConnectionPool {
  /** Each with the listener of its latest request. */
  readonly #clients = new Map<Client, OnConnectionError>();
  /** The last one used is on top, so those that are not needed time out. */
  readonly #idle: Connection[] = [];
  readonly #origin: string;
  readonly #options: Client.Options;

  constructor(origin: string, options: Client.Options) {
    this.#origin = origin;
    this.#options = options;
  }

  /** A request with `reset` gets a new connection. */
  dispatch(
    options: Dispatcher.DispatchOptions,
    handler: Dispatcher.DispatchHandler,
    onConnectionError: OnConnectionError,
  ): void {
    const client = (options.reset ? undefined : this.#takeIdle()) ?? this.#open();
    this.#clients.set(client, onConnectionError);
    // No drain follows a request that was refused as invalid.
    if (!client.dispatch(options, handler) && client.stats.size === 0) this.#release(client);
  }

  /** Resolves once the requests in flight have ended. */
  async close(): Promise<void> {
    this.#idle.length = 0;
    const clients = [...this.#clients.keys()];
    this.#clients.clear();
    await Promise.all(clients.map((client) => client.close()));
  }

  #takeIdle(): Connection | undefined {
    const now = performance.now();
    for (let client = this.#idle.pop(); client; client = this.#idle.pop()) {
      if (now < client.retireAt) return client;
      this.#clients.delete(client);
      client.close(() => {});
    }
    return undefined;
  }

  #open(): Connection {
    const client = new Connection(this.#origin, this.#options);
    return client
      .on('drain', () => this.#release(client))
      .on('disconnect', () => this.#dropIfIdle(client))
      .on('connectionError', (_origin, _targets, error) => {
        this.#clients.get(client)?.(error);
        // After a certificate for another name, undici neither drains nor closes the client.
        this.#clients.delete(client);
      });
  }

  #release(client: Connection): void {
    if (client.stats.connected && !client.closed) this.#idle.push(client);
    else this.#clients.delete(client);
  }

  #dropIfIdle(client: Connection): void {
    const index = this.#idle.indexOf(client);
    if (index === -1) return;
    this.#idle.splice(index, 1);
    this.#clients.delete(client);
  }
}
