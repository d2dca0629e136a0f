import type { Server, Socket } from 'node:net';
import { connectionAccepted } from '../util/end-of-turn.js';
import { Slab } from '../util/slab.js';
import type { Shortages } from './shortages.js';
import type { User } from './usage.js';

/** Finding whom to close looks at every connection, so this part of the limit is freed at once. */
const CLOSED_AT_ONCE = 1 / 32;

/** One connection to a listener, which keeps these fields true. */
export interface Connection {
  readonly socket: Socket;
  /** Whoever last called on it, else its address. */
  user: User;
  /** Requests that are being served. */
  requests: number;
  /** When it opened or a request last began, by `performance.now()`. */
  usedAt: number;
  close(): void;
}

/** Keeps listeners' connections within a limit, by closing those of whoever has the most: idle ones first. */
export class Connections {
  readonly #max: () => number;
  readonly #userAt: (address: string) => User;
  readonly #shortages: Shortages;
  readonly #open = new Slab<Connection>();
  readonly #bySocket = new WeakMap<object, Connection>();
  /** A TLS or HTTP/2 server shows its requests another socket than it accepted. */
  readonly #byPorts = new Map<string, Connection>();

  constructor(max: () => number, userAt: (address: string) => User, shortages: Shortages) {
    this.#max = max;
    this.#userAt = userAt;
    this.#shortages = shortages;
  }

  get size(): number {
    return this.#open.size;
  }

  watch(server: Server): void {
    server.on('connection', (socket) => this.#accept(socket));
  }

  /** The connection that a request came on. Undefined once it has closed. */
  of(socket: Socket): Connection | undefined {
    let connection = this.#bySocket.get(socket);
    if (connection) return connection;
    connection = this.#byPorts.get(portsOf(socket));
    if (connection) this.#bySocket.set(socket, connection);
    return connection;
  }

  evict(connection: Connection, detail: string): void {
    if (connection.socket.destroyed) return;
    this.#shortages.report(connection.user, 'connections', 'evicted', detail);
    connection.close();
  }

  #accept(socket: Socket): void {
    connectionAccepted();
    if (this.#open.size >= this.#max()) this.#makeRoom();
    const ports = portsOf(socket);
    const close = () => {
      socket.off('close', close).destroy();
      this.#open.remove(place);
      if (this.#byPorts.get(ports) === connection) this.#byPorts.delete(ports);
    };
    const user = this.#userAt(socket.remoteAddress ?? '');
    const connection = { socket, user, requests: 0, usedAt: performance.now(), close };
    const place = this.#open.add(connection);
    this.#byPorts.set(ports, connection);
    socket.on('close', close);
  }

  #makeRoom(): void {
    const max = this.#max();
    const byUser = new Map<string, Connection[]>();
    for (const connection of this.#open.list()) {
      const held = byUser.get(connection.user.key) ?? [];
      byUser.set(connection.user.key, held);
      held.push(connection);
    }
    // Each connection weighs as much as its user would hold were the ones before it closed.
    const ranked = [...byUser.values()].flatMap((held) =>
      held.sort(inClosingOrder).map((connection, index) => ({ connection, held, weight: held.length - index })),
    );
    const idle = ranked.filter(({ connection }) => isIdle(connection));
    // A call is cut off only when its user holds most of the connections, or nothing is idle.
    const candidates = ranked.filter((it) => idle.length === 0 || it.weight > max * (15 / 16) || isIdle(it.connection));
    candidates.sort((a, b) => b.weight - a.weight || a.connection.usedAt - b.connection.usedAt);
    const count = this.#open.size - max + Math.ceil(max * CLOSED_AT_ONCE);
    const heaviest = candidates[0]?.weight ?? 0;
    for (const { connection, held, weight } of candidates.slice(0, idle.length === 0 ? 1 : count)) {
      if (weight * 2 < heaviest) break;
      this.evict(connection, `the caller holds ${held.length} of the ${max} connections that the listener may keep`);
    }
  }
}

const isIdle = ({ requests, socket }: Connection) => requests === 0 && socket.writableLength === 0;

/** The longest idle first. Of those in use the newest, which has the least to lose. */
function inClosingOrder(a: Connection, b: Connection): number {
  if (isIdle(a) !== isIdle(b)) return isIdle(a) ? -1 : 1;
  return isIdle(a) ? a.usedAt - b.usedAt : b.usedAt - a.usedAt;
}

const portsOf = ({ remoteAddress, remotePort, localPort }: Socket) => `${remoteAddress} ${remotePort} ${localPort}`;
