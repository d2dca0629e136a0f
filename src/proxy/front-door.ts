import type { IncomingMessage, ServerResponse } from 'node:http';
import { describeArrival, readClient } from './arrival.js';
import { serveCall } from './call.js';
import { Capacity } from './capacity.js';
import { isPreflight } from './cors.js';
import { guessCall } from './decode.js';
import { Exchange } from './exchange.js';
import { OpenCalls } from './open-calls.js';
import { servePage } from './pages.js';
import { refuse } from './refuse.js';
import { type AgentRoute, findRoute, type Route } from './routes.js';
import type { Services, Snapshot } from './snapshot.js';
import { endOfTurn } from './turn.js';

/** Takes every request to the data listener, and sees that each is answered and reported once. */
export class FrontDoor {
  readonly openCalls: OpenCalls;
  readonly capacity: Capacity;
  /** Asks clients to connect elsewhere next time. */
  closing = false;

  constructor(
    private readonly current: () => Snapshot,
    private readonly services: Services,
  ) {
    this.openCalls = new OpenCalls(current);
    this.capacity = new Capacity(() => current().settings.overload);
  }

  /** `handOver` gives a passthrough request to its proxy. */
  async serve(request: IncomingMessage, response: ServerResponse, url: string, handOver: () => void): Promise<void> {
    const { exchange, route } = this.open(request, response, url);
    let isReported = isCall(route);
    const place = this.openCalls.add(exchange);
    try {
      if (isPreflight(request)) {
        isReported = false;
        exchange.send({ status: 204, headers: {} });
      } else if (isCall(route)) {
        await endOfTurn();
        await serveCall(exchange, route, this.openCalls, handOver);
      } else {
        exchange.send(await servePage(exchange, route));
      }
    } catch (error) {
      isReported = true;
      await refuse(exchange, error);
    } finally {
      this.openCalls.remove(exchange, place);
      if (isReported) exchange.finish();
    }
  }

  private open(request: IncomingMessage, response: ServerResponse, url: string) {
    const { services, capacity } = this;
    const snapshot = this.current();
    const httpMethod = request.method ?? 'GET';
    const mark = url.indexOf('?');
    const path = mark === -1 ? url : url.slice(0, mark);
    // Servers disagree on whether a fragment is part of the query, so the agent is sent none.
    const query = mark === -1 ? '' : url.slice(mark + 1).replace(/#.*/s, '');
    const client = readClient(request, snapshot);
    const route = findRoute(snapshot, httpMethod, path, client.host);
    const arrival = describeArrival(request, path, client, route);
    const context = { snapshot, services, capacity, client, arrival, query };
    const exchange = new Exchange(request, response, context, guessCall(route, httpMethod, request.headers));
    if (this.closing) exchange.ownHeaders.connection = 'close';
    return { exchange, route };
  }
}

function isCall(route: Route): route is AgentRoute {
  return route.agent !== undefined && route.kind !== 'card' && route.kind !== 'none';
}
