import { type ClientHttp2Session, connect } from 'node:http2';
import type { Socket } from 'node:net';
import { unbracketed } from '../../util/url.js';
import { retirementTime } from '../connections/connection-pool.js';
import type { Connector } from '../connections/connector.js';

const IDLE_MS = 60_000;
/** By default a gRPC server drops a client that pings a quiet connection more often than every five minutes. */
const PING_AFTER_MS = 330_000;
const PING_TIMEOUT_MS = 20_000;
/** Each stream has a window of its own, which is what holds an agent back. */
const CONNECTION_WINDOW_BYTES = 4 * 2 ** 20;

class Connection {
  readonly session: ClientHttp2Session;
  #open = 0;
  #retireAt = retirementTime();

  constructor(session: ClientHttp2Session) {
    this.session = session;
    session.setLocalWindowSize(CONNECTION_WINDOW_BYTES);
    session.on('timeout', () => this.#onSilence());
    this.#setBusy(false);
  }

  get hasRoom(): boolean {
    const { closed, destroyed, remoteSettings } = this.session;
    return (
      !closed &&
      !destroyed &&
      !this.#isRetired &&
      this.#open < (remoteSettings.maxConcurrentStreams ?? Number.POSITIVE_INFINITY)
    );
  }

  /** Counts one more stream, until the function returned is called. */
  acquire(): () => void {
    if (this.#open++ === 0) this.#setBusy(true);
    return () => {
      if (--this.#open > 0 || this.session.destroyed) return;
      if (this.#isRetired) this.#close();
      else this.#setBusy(false);
    };
  }

  /** Closes it once its streams are over. Closing it at once would refuse those that are not yet on the wire. */
  retire(): void {
    this.#retireAt = 0;
    if (this.#open === 0) this.#close();
  }

  #close(): void {
    // Node does not clear the timer of a destroyed session, which keeps the session in memory until it fires.
    this.session.setTimeout(0);
    this.session.close();
  }

  get #isRetired(): boolean {
    return performance.now() >= this.#retireAt;
  }

  #setBusy(isBusy: boolean): void {
    this.session.setTimeout(isBusy ? PING_AFTER_MS : IDLE_MS);
    if (isBusy) this.session.ref();
    else this.session.unref();
  }

  #onSilence(): void {
    const { session } = this;
    if (this.#open === 0) session.destroy();
    if (session.destroyed) return;
    const timer = setTimeout(
      () => session.destroy(new Error('the agent did not answer a ping')),
      PING_TIMEOUT_MS,
    ).unref();
    session.ping(() => {
      clearTimeout(timer);
      if (!session.destroyed) session.setTimeout(PING_AFTER_MS);
    });
  }
}

/** HTTP/2 connections to one origin. Another is opened once all carry as many streams as the agent allows. */
export class SessionPool {
  readonly #origin: string;
  readonly #connector: Connector;
  readonly #connections = new Set<Connection>();
  #opening: Promise<void> | undefined;
  #isClosed = false;

  constructor(origin: string, connector: Connector) {
    this.#origin = origin;
    this.#connector = connector;
  }

  /** Calls `use` with a session that has room for one stream, and with what to call when that stream is over. */
  async withSession<Result>(use: (session: ClientHttp2Session, release: () => void) => Result): Promise<Result> {
    for (;;) {
      for (const connection of this.#connections) {
        if (!connection.hasRoom) continue;
        const result = use(connection.session, connection.acquire());
        if (this.#isClosed) connection.retire();
        return result;
      }
      this.#opening ??= this.#open().finally(() => {
        this.#opening = undefined;
      });
      await this.#opening;
    }
  }

  /** Streams in flight run to their end. */
  close(): void {
    this.#isClosed = true;
    for (const connection of this.#connections) connection.retire();
  }

  async #open(): Promise<void> {
    const { protocol, host, hostname, port } = new URL(this.#origin);
    const { connectHttp2, connectTimeout } = this.#connector;
    const socket = await new Promise<Socket>((resolve, reject) => {
      const to = { protocol, host, hostname: unbracketed(hostname), port };
      connectHttp2(to, (error, opened) => (error ? reject(error) : resolve(opened)));
    });
    // The gateway's own buffer budget bounds what waits to be sent.
    const options = { createConnection: () => socket, maxSessionMemory: 2 ** 20, settings: { enablePush: false } };
    const session = connect(this.#origin, options);
    // Until the agent's settings arrive, it is not known to speak HTTP/2, and no request is sent.
    await new Promise((resolve, reject) => {
      const fail = (cause: string) => {
        clearTimeout(timer);
        session.destroy();
        reject(
          new Error(`${this.#origin} does not answer as a gRPC server (${cause}); check endpoints.grpc and its scheme`),
        );
      };
      const timer = setTimeout(fail, connectTimeout, 'it sent no settings within timeouts.connect');
      const onClose = () => fail('it closed the connection');
      session.on('error', ({ message }) => fail(message));
      session.once('close', onClose).once('remoteSettings', () => {
        clearTimeout(timer);
        session.off('close', onClose);
        resolve(undefined);
      });
    });
    const connection = session.destroyed ? undefined : new Connection(session);
    if (!connection?.hasRoom) {
      session.destroy();
      throw new Error(`${this.#origin} accepts no gRPC calls on a new connection`);
    }
    this.#connections.add(connection);
    session.once('close', () => this.#connections.delete(connection));
  }
}
