import { serveApiCatalog, serveCatalog } from '../cards/catalog.js';
import { GET_CARD } from '../model/access-rule.js';
import type { PlainReply } from '../model/http.js';
import { Refusal } from '../model/refusal.js';
import type { RequestContext } from '../pipeline/context.js';
import { authenticate, chargeRequest } from '../pipeline/pipeline.js';
import { refuse } from '../pipeline/refuse.js';
import { publicRootOf, type Route } from './router.js';

/** What the data listener answers itself. None of it is a call, so it is reported only when it is refused. */
export async function servePage(context: RequestContext<Route>): Promise<void> {
  const { downstream, stats } = context;
  const share = chargeRequest(context);
  try {
    await share.turn(downstream.signal);
    downstream.send(await pageOf(context));
  } catch (error) {
    await refuse(context, error);
    stats.finish(downstream.status);
  }
}

async function pageOf(context: RequestContext<Route>): Promise<PlainReply> {
  const { route, snapshot, info, head, downstream, services } = context;
  const allCards = () => Array.from(snapshot.agents.values(), (agent) => agent.cards);
  switch (route.kind) {
    case 'none':
      throw new Refusal('ROUTE_NOT_FOUND', route.explanation);
    case 'mcp':
    case 'mcp-metadata':
      throw new Error('the MCP endpoint serves its own routes');
    case 'catalog':
      return serveCatalog(allCards(), publicRootOf(snapshot, info), head.query);
    case 'api-catalog':
      return serveApiCatalog(allCards(), publicRootOf(snapshot, info));
    case 'jwks': {
      if (!snapshot.signer) throw new Refusal('ROUTE_NOT_FOUND', 'Cards are not signed here: cardSigning is not set.');
      const headers = { 'content-type': 'application/jwk-set+json', 'cache-control': 'public, max-age=300' };
      return { status: 200, headers, body: JSON.stringify(snapshot.signer.jwks) };
    }
    case 'push':
      // Never shed under overload, because most agents send a notification only once.
      return services.push.receive({
        token: route.token,
        headers: head.headers,
        readBody(max, share) {
          downstream.chargeTo(share);
          return downstream.readBody(max);
        },
      });
    default:
      if (route.agent.settings.card.requireCredential) {
        const { authenticator, identity } = await authenticate({ ...context, route });
        authenticator.authorize(identity, { operation: GET_CARD, address: info.address });
      }
      return route.agent.cards.publisher.serve(route.publicBase, head.headers, head.query);
  }
}
