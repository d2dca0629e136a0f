import { serveApiCatalog, serveCatalog } from '../cards/catalog.js';
import { serveCard } from '../cards/serve-card.js';
import { GET_CARD } from '../model/access-rule.js';
import type { PlainReply } from '../model/plain-reply.js';
import { Refusal } from '../model/refusal.js';
import { authenticate } from './call.js';
import type { Exchange } from './exchange.js';
import { readBody } from './read-body.js';
import { type AgentRoute, publicBaseOf, publicRootOf, type Route } from './routes.js';

/** What the data listener answers itself. None of it is a call, so it is reported only when it is refused. */
export async function servePage(exchange: Exchange, route: Route): Promise<PlainReply> {
  const { snapshot, client, query } = exchange.context;
  const allCards = () => Array.from(snapshot.agents.values(), (agent) => agent.cards);
  switch (route.kind) {
    case 'none':
      throw new Refusal('ROUTE_NOT_FOUND', route.explanation);
    case 'catalog':
      return serveCatalog(allCards(), publicRootOf(snapshot, client), query);
    case 'api-catalog':
      return serveApiCatalog(allCards(), publicRootOf(snapshot, client));
    case 'jwks': {
      if (!snapshot.signer) throw new Refusal('ROUTE_NOT_FOUND', 'Cards are not signed here: cardSigning is not set.');
      const headers = { 'content-type': 'application/jwk-set+json', 'cache-control': 'public, max-age=300' };
      return { status: 200, headers, body: JSON.stringify(snapshot.signer.jwks) };
    }
    case 'push':
      return receiveCallback(exchange, route.token);
    default:
      return cardPage(exchange, route);
  }
}

async function cardPage(exchange: Exchange, route: AgentRoute): Promise<PlainReply> {
  const { snapshot, client, query } = exchange.context;
  if (route.agent.settings.card.requireCredential) {
    const { guard, identity } = await authenticate(exchange, route);
    guard.authorize(identity, { operation: GET_CARD, address: client.address });
  }
  const publicBase = publicBaseOf(snapshot, client, route);
  return serveCard(route.agent.cards, { publicBase, headers: exchange.request.headers, query });
}

/** Never shed under overload, because most agents send a notification only once. */
async function receiveCallback(exchange: Exchange, token: string): Promise<PlainReply> {
  const { push } = exchange.context.services;
  return push.receive({ token, headers: exchange.request.headers, readBody: (max) => readBody(exchange, max) });
}
