import type { IncomingMessage, ServerResponse } from 'node:http';
import type { KeyValueStore } from '../model/key-value-store.js';
import type { Refusal } from '../model/refusal.js';
import { type CallHistory, CallStats } from '../pipeline/call-stats.js';
import type { CallContext, RequestContext, Services } from '../pipeline/context.js';
import type { Downstream } from '../pipeline/downstream.js';
import { serveCall } from '../pipeline/pipeline.js';
import type { Snapshot } from '../registry/snapshot.js';
import type { Telemetry } from '../telemetry/telemetry.js';
import { endOfTurn } from '../util/end-of-turn.js';
import { Slab } from '../util/slab.js';
import { corsHeaders, isPreflight } from './cors.js';
import { Http1Downstream } from './http1/downstream.js';
import type { McpEndpoint } from './mcp/endpoint.js';
import { servePage } from './pages.js';
import { readOrigin, requestInfo } from './request-info.js';
import { codecOf, findRoute, type Route } from './router.js';

/** Node reads on however many requests wait, so one connection could otherwise queue any number. */
const MAX_PIPELINED = 64;

export interface HandlerDeps extends Services {
  readonly telemetry: Telemetry;
  readonly history: CallHistory;
  readonly keyValues: KeyValueStore;
}

/** Proxies an admitted request for a passthrough path. */
export type Passthrough = (context: CallContext, downstream: Http1Downstream) => Promise<void>;

/** Routes each request of the data listener to the pipeline or to a page, and knows which are still open. */
export class RequestHandler {
  /** Asks clients to connect elsewhere next time. */
  closing = false;
  readonly #current: () => Snapshot;
  readonly #services: HandlerDeps;
  readonly #open = new Slab<Downstream>();
  #unsentReplies = 0;
  #mcp: Promise<McpEndpoint> | undefined;

  constructor(current: () => Snapshot, deps: HandlerDeps) {
    this.#current = current;
    this.#services = deps;
  }

  get openRequests(): number {
    return this.#open.size;
  }

  /** Whether a request that is over has bytes that its caller has yet to take. */
  get hasUnsentReplies(): boolean {
    return this.#unsentReplies > 0;
  }

  async handle(
    request: IncomingMessage,
    response: ServerResponse,
    url: string,
    passthrough: Passthrough,
  ): Promise<void> {
    const { connections } = this.#services.shares;
    const connection = connections.of(request.socket);
    if (connection && connection.requests >= MAX_PIPELINED) {
      connections.evict(connection, `the caller pipelined over ${MAX_PIPELINED} requests on one connection`);
    }
    if (request.socket.destroyed) return;
    const context = this.#contextOf(request, response, url);
    const { downstream } = context;
    const place = this.#open.add(downstream);
    downstream.connection = connection;
    if (connection) connection.requests++;
    try {
      // A body that came with its head is parsed by then, and is read in one step.
      await endOfTurn();
      if (isPreflight(request)) downstream.send({ status: 204, headers: {} });
      else if (isMcp(context.route)) await (await this.#loadMcp()).serve(context);
      else if (!isCall(context)) await servePage(context);
      else
        await serveCall(
          context,
          context.route.kind === 'passthrough' ? (call) => passthrough(call, downstream) : undefined,
        );
    } finally {
      this.#open.remove(place);
      if (connection) connection.requests--;
      if (!response.writableFinished && response.socket?.destroyed === false) {
        this.#unsentReplies++;
        response.once('close', () => this.#unsentReplies--);
      }
    }
  }

  abortAll(refusal: Refusal): void {
    for (const downstream of this.#open.list()) downstream.abort(refusal);
  }

  /** The MCP SDK is large, so only a gateway that serves MCP loads it. */
  #loadMcp(): Promise<McpEndpoint> {
    const deps = { services: this.#services, open: this.#open, current: this.#current, isClosing: () => this.closing };
    this.#mcp ??= import('./mcp/endpoint.js').then(({ McpEndpoint }) => new McpEndpoint(deps));
    return this.#mcp;
  }

  #contextOf(request: IncomingMessage, response: ServerResponse, url: string) {
    const snapshot = this.#current();
    const services = this.#services;
    const { method = 'GET', headers, rawHeaders, socket } = request;
    const mark = url.indexOf('?');
    const fullPath = mark === -1 ? url : url.slice(0, mark);
    // Servers disagree on whether a fragment is part of the query, so the agent is sent none.
    const query = mark === -1 ? '' : url.slice(mark + 1).replace(/#.*/s, '');
    const origin = readOrigin(request, snapshot);
    const route = findRoute(snapshot, method, fullPath, origin);
    const info = requestInfo(request, fullPath, origin, route);
    const head = { method, path: route.path ?? '', query, headers, rawHeaders, socket };
    const codec = codecOf(route);
    const stats = new CallStats(
      info,
      codec.guessCall(head),
      services.telemetry.observeCall(info, headers),
      services.history,
    );

    const downstream = new Http1Downstream(request, response, snapshot.settings.requestTimeout);
    downstream.addHeaders(corsHeaders(request, snapshot.settings.cors.origins));
    downstream.addHeaders({ 'x-request-id': info.requestId });
    if (this.closing) downstream.addHeaders({ connection: 'close' });
    return { info, head, route, codec, downstream, stats, snapshot, services };
  }
}

function isMcp({ kind }: Route): boolean {
  return kind === 'mcp' || kind === 'mcp-metadata';
}

function isCall(context: RequestContext<Route>): context is RequestContext {
  const { agent, kind } = context.route;
  return agent !== undefined && kind !== 'card' && kind !== 'none';
}
