import { isGuarded } from '../model/guardrail.js';
import { Refusal } from '../model/refusal.js';
import { SMALL_BODY_BYTES, TINY_BODY_BYTES } from '../shares/buffers.js';
import type { Share } from '../shares/shares.js';
import { type Access, type CallContext, payerOfCall, type RequestContext } from './context.js';
import { FilterChain } from './filter-chain.js';
import { forward } from './forward.js';
import { ReplyGuard } from './guardrails/response.js';
import { askingWholeHistory } from './guardrails/whole-history.js';
import { recordDenial } from './own-requests/denials.js';
import { refuse } from './refuse.js';
import { relay } from './relay.js';

/**
 * Every phase of a call. Any phase refuses by throwing, and the call is reported once however it ends.
 * `proxy` takes the place of forward and relay, for passthrough paths.
 */
export async function serveCall(request: RequestContext, proxy?: (context: CallContext) => Promise<void>) {
  const filters = new FilterChain();
  let context: CallContext | undefined;
  let share: Share | undefined;
  try {
    // From the head alone, so that a stranger cannot make the gateway hold a large body.
    const access = await authenticate(request);
    share = chargeRequest(request, access);
    context = await decode(request, access, share);
    const isReplyGuarded = isGuarded(request.route.agent.settings, 'reply');
    if (isReplyGuarded) context = await askingWholeHistory(context);
    await filters.admit(context);
    const answer = await filters.answer();
    const guard = isReplyGuarded ? new ReplyGuard(context, filters) : undefined;
    if (answer) context.downstream.send(guard ? await guard.answer(answer) : answer);
    else if (proxy) {
      filters.requestSent();
      await proxy(context);
    } else {
      const response = await forward(context, filters);
      await relay(context, filters, guard ? await guard.response(response) : response);
    }
  } catch (error) {
    share ??= chargeRequest(request);
    // Refusals cost time too, so a flood of them is slowed like any other. Shed calls must not queue.
    const isShed = error instanceof Refusal && error.reason === 'OVERLOADED';
    if (!context) share.release();
    if (!context && !isShed) await share.turn(request.downstream.signal);
    await refuse(context ?? request, error, filters.wasSent);
  } finally {
    share?.release();
    filters.finish();
    const report = request.stats.finish(request.downstream.status);
    if (context) request.services.usage.callEnded(request.route.agent.name, payerOfCall(context), report.verdict);
    request.route.agent.upstream.record(report, context?.task?.replica !== undefined);
    if (context && report.outcome === 'caller_error') void recordDenial(context, report);
  }
}

export async function authenticate({ route: { agent }, head, info, snapshot, stats }: RequestContext): Promise<Access> {
  const card = agent.cards.current ?? (await agent.cards.ensure());
  stats.cardFound(card.summary);
  const authenticator = agent.authenticatorFor(card.security);
  const { headers, rawHeaders, query, socket, verified } = head;
  const credentials = { headers, rawHeaders, query, socket, verified, address: info.address };
  const identity = await authenticator.authenticate(credentials);
  stats.authenticated(identity.caller);
  return {
    card,
    authenticator,
    identity,
    forwarding: authenticator.forwarding(credentials, snapshot.credentialLocations(head)),
  };
}

/** A sender who is not authenticated is charged by address. */
export function chargeRequest({ info, services, downstream }: RequestContext<unknown>, access?: Access): Share {
  const share = services.shares.of(info.agent, access?.identity.caller, info.address);
  downstream.chargeTo(share);
  share.requested();
  return share;
}

/** Refuses a large request before the work of reading it, where that is already possible. */
async function receive(context: RequestContext, { identity }: Access, share: Share): Promise<Buffer> {
  const { info, head, route, codec, downstream, stats } = context;
  const checkLimits = (start?: Buffer) => {
    const { method } = (start && codec.guessFromBody?.(head, start)) ?? codec.guessCall(head);
    return route.agent.limits.check(method, identity.caller, info.address);
  };
  codec.checkHead(head);
  const declared = Number(head.headers['content-length']);
  if (declared > TINY_BODY_BYTES) share.admit();
  else if (!downstream.hasWholeBody) share.admit(true);
  if (declared > SMALL_BODY_BYTES) await checkLimits();
  const began = performance.now();
  const body = await downstream.readBody(route.agent.settings.maxBodySize, checkLimits);
  stats.waitedSince(began);
  if (body.length <= TINY_BODY_BYTES) return body;
  if (Number.isNaN(declared)) share.admit();
  await share.firstTurn(downstream.signal);
  downstream.signal.throwIfAborted();
  return body;
}

async function decode(context: RequestContext, access: Access, share: Share): Promise<CallContext> {
  const { info, head, route, codec, downstream, stats, snapshot, services } = context;
  const { card, authenticator, identity, forwarding } = access;
  const body = await receive(context, access, share);
  const reading = codec.readAhead?.(body, share);
  if (reading) await reading;
  const request = share.timed(() => codec.decodeRequest(head, body, route.agent.settings));
  // The tenant that a translation adds is checked like one that the caller named.
  const tenant = request.facts.method === '_OTHER' ? request.facts.tenant : card.table.tenantFor(request.facts);
  const call = tenant === request.facts.tenant ? request.facts : { ...request.facts, tenant };
  stats.decoded(call);
  // A tiny body is read first, because it may be a cancel, which is how a heavy user lightens its load.
  if (body.length <= TINY_BODY_BYTES) {
    share.admit(call.method === 'CancelTask');
    const turn = share.firstTurn(downstream.signal);
    if (turn) await turn;
  }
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
    share,
    request,
  };
}
