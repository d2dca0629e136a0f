import type { IncomingHttpHeaders } from 'node:http';
import type { ServedCard } from '../cards/agent-cards.js';
import type { Call } from '../model/call.js';
import { Refusal } from '../model/refusal.js';
import { requireJsonEncoding, requireReadableEncoding } from '../protocol/body-encoding.js';
import { DIALECTS, namedVersion } from '../protocol/dialects.js';
import { type Decoded, decodeJsonRpc, decodeRest, mightBeA2aCall } from '../protocol/request.js';
import { glimpseRest, matchRestRoute } from '../protocol/rest-routes.js';
import type { Exchange } from './exchange.js';
import { passthroughRefused } from './passthrough-rules.js';
import { readBody } from './read-body.js';
import type { AgentRoute, Route } from './routes.js';

/** What the head of a request says of its call: enough to refuse it in the right dialect. */
export function guessCall(route: Route, httpMethod: string, headers: IncomingHttpHeaders): Call {
  if (route.kind === 'rest') return glimpseRest(httpMethod, route.path);
  if (route.kind === 'extended-card') return { method: 'GetExtendedAgentCard', dialect: DIALECTS.rest['0.2'] };
  const dialects = route.kind === 'jsonrpc' ? DIALECTS.jsonrpc : DIALECTS.http;
  return { method: '_OTHER', dialect: dialects[namedVersion(headers['a2a-version'])] };
}

/** Reads the body, and decodes the request into `exchange.call`. */
export async function receiveCall(exchange: Exchange, route: AgentRoute, card: ServedCard): Promise<Decoded> {
  const { headers } = exchange.request;
  if (route.kind === 'passthrough') requireReadableEncoding(headers);
  else requireJsonEncoding(headers);
  const decoded = decode(exchange, route, await readBody(exchange, route.agent.settings.maxBodySize));
  const { tenant } = decoded.call;
  exchange.call = decoded.call;
  // A tenant can select another agent at the same URL.
  if (tenant !== undefined && !card.tenants.has(tenant)) {
    throw new Refusal('INVALID_PARAMS', "The agent's card declares no such tenant. Use the one in the card, or none.");
  }
  return decoded;
}

function decode({ request: { headers }, context, call }: Exchange, route: AgentRoute, body: Buffer): Decoded {
  const request = { headers, query: context.query, body };
  if (route.kind === 'jsonrpc') return decodeJsonRpc(request, route.agent.settings.extraMethods);
  if (route.kind === 'passthrough') {
    if (mightBeA2aCall(request)) throw passthroughRefused();
    return { call, json: undefined };
  }
  const restRoute =
    route.kind === 'rest'
      ? matchRestRoute(context.arrival.httpMethod, route.path)
      : ({ operation: 'GetExtendedAgentCard', dialect: call.dialect } as const);
  if (!restRoute) throw new Refusal('METHOD_NOT_FOUND', 'No A2A operation has this HTTP method and path.');
  return decodeRest(request, restRoute);
}
