import { Client, type Dispatcher } from 'undici';

export type OnConnectionError = (error: Error) => void;

/**
 * Connections to one origin, each carrying one request at a time. undici's own Pool looks at every busy connection for
 * each request, and an agent's streams keep thousands busy.
 */
export class ConnectionPool {
  /** Each with the listener of its latest request. */
  readonly #clients = new Map<Client, OnConnectionError>();
  /** The last one used is on top, so those that are not needed time out. */
  readonly #idle: Client[] = [];
  readonly #origin: string;
  readonly #options: Client.Options;

  constructor(origin: string, options: Client.Options) {
    this.#origin = origin;
    this.#options = options;
  }

  dispatch(
    options: Dispatcher.DispatchOptions,
    handler: Dispatcher.DispatchHandler,
    onConnectionError: OnConnectionError,
  ): void {
    const client = this.#idle.pop() ?? this.#open();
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

  #open(): Client {
    const client = new Client(this.#origin, this.#options);
    return client
      .on('drain', () => this.#release(client))
      .on('disconnect', () => this.#dropIfIdle(client))
      .on('connectionError', (_origin, _targets, error) => {
        this.#clients.get(client)?.(error);
        // After a certificate for another name, undici neither drains nor closes the client.
        this.#clients.delete(client);
      });
  }

  #release(client: Client): void {
    if (client.stats.connected && !client.closed) this.#idle.push(client);
    else this.#clients.delete(client);
  }

  #dropIfIdle(client: Client): void {
    const index = this.#idle.indexOf(client);
    if (index === -1) return;
    this.#idle.splice(index, 1);
    this.#clients.delete(client);
  }
}
