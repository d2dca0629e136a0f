import type { Access, CallContext, RequestContext } from './context.js';
import { FilterChain } from './filter-chain.js';
import { forward } from './forward.js';
import { refuse } from './refuse.js';
import { relay } from './relay.js';

/**
 * Every phase of a call. Any phase refuses by throwing, and the call is reported once however it ends.
 * `proxy` takes the place of forward and relay, for passthrough paths.
 */
export async function serveCall(request: RequestContext, proxy?: (context: CallContext) => Promise<void>) {
  const filters = new FilterChain();
  let context: CallContext | undefined;
  try {
    request.services.overload.admitCall();
    // From the head alone, so that a stranger cannot make the gateway hold a large body.
    const access = await authenticate(request);
    context = await decode(request, access);
    await filters.admit(context);
    const answer = await filters.answer();
    if (answer) context.downstream.send(answer);
    else if (proxy) await proxy(context);
    else await relay(context, filters, await forward(context, filters));
  } catch (error) {
    await refuse(context ?? request, error);
  } finally {
    filters.finish();
    request.stats.finish(request.downstream.status);
  }
}

export async function authenticate({ route: { agent }, head, info, snapshot, stats }: RequestContext): Promise<Access> {
  const card = agent.cards.current ?? (await agent.cards.ensure());
  const authenticator = agent.authenticatorFor(card.security);
  const { headers, rawHeaders, query, socket } = head;
  const credentials = { headers, rawHeaders, query, socket, address: info.address };
  const identity = await authenticator.authenticate(credentials);
  stats.authenticated(identity.caller);
  return {
    card,
    authenticator,
    identity,
    forwarding: authenticator.forwarding(credentials, snapshot.credentialLocations()),
  };
}

async function decode(context: RequestContext, access: Access): Promise<CallContext> {
  const { info, head, route, codec, downstream, stats, snapshot, services } = context;
  const { card, authenticator, identity, forwarding } = access;
  codec.checkHead(head);
  const began = performance.now();
  const body = await downstream.readBody(route.agent.settings.maxBodySize);
  stats.waitedSince(began);
  const request = codec.decodeRequest(head, body, route.agent.settings);
  const call = request.facts;
  stats.decoded(call);
  return {
    info,
    head,
    route,
    codec,
    downstream,
    stats,
    snapshot,
    services,
    card,
    authenticator,
    identity,
    forwarding,
    call,
    request,
  };
}
