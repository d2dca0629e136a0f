import { Client, Dispatcher } from 'undici';

/**
 * Connections to one origin, each carrying one request at a time. undici's own Pool looks at every busy connection for
 * each request, and an agent's streams keep thousands busy.
 */
export class ConnectionPool extends Dispatcher {
  readonly #clients = new Set<Client>();
  /** The last one used is on top, so those that are not needed time out. */
  readonly #idle: Client[] = [];

  constructor(
    private readonly origin: string,
    private readonly options: Client.Options,
    private readonly onConnectionError: (error: Error) => void,
  ) {
    super();
  }

  override dispatch(options: Dispatcher.DispatchOptions, handler: Dispatcher.DispatchHandler): boolean {
    const client = this.#idle.pop() ?? this.#open();
    // No drain follows a request that was refused as invalid.
    if (!client.dispatch(options, handler) && client.stats.size === 0) this.#takeBack(client);
    return true;
  }

  /** Resolves once the requests in flight have ended. */
  override async close(): Promise<void> {
    this.#idle.length = 0;
    const clients = [...this.#clients];
    this.#clients.clear();
    await Promise.all(clients.map((client) => client.close()));
  }

  #open(): Client {
    const client = new Client(this.origin, this.options);
    this.#clients.add(client);
    return client
      .on('drain', () => this.#takeBack(client))
      .on('disconnect', () => this.#dropIfIdle(client))
      .on('connectionError', (_origin, _targets, error) => {
        // After a certificate for another name, undici neither drains nor closes the client.
        this.#clients.delete(client);
        this.onConnectionError(error);
      });
  }

  #takeBack(client: Client): void {
    if (client.stats.connected && !client.closed) this.#idle.push(client);
    else this.#clients.delete(client);
  }

  #dropIfIdle(client: Client): void {
    const place = this.#idle.indexOf(client);
    if (place === -1) return;
    this.#idle.splice(place, 1);
    this.#clients.delete(client);
  }
}
