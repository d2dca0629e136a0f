import type { Guard, Identity } from '../auth/guard.js';
import type { Presented } from '../auth/presented.js';
import type { ServedCard } from '../cards/agent-cards.js';
import type { Admission } from '../limits/limits.js';
import { sentText } from '../protocol/message-text.js';
import type { Decoded } from '../protocol/request.js';
import type { AdmittedCall } from './admitted-call.js';
import { receiveCall } from './decode.js';
import type { Exchange } from './exchange.js';
import { forward } from './forward.js';
import type { OpenCalls } from './open-calls.js';
import { passThrough } from './passthrough.js';
import type { AgentRoute } from './routes.js';
import { refresher, serveTaskList } from './task-list.js';

interface Authenticated {
  readonly exchange: Exchange;
  readonly route: AgentRoute;
  readonly card: ServedCard;
  readonly guard: Guard;
  readonly presented: Presented;
  readonly identity: Identity;
}

/**
 * The life of a call: authenticate, decode, authorize, limit, forward and observe. Any phase refuses by throwing.
 * Credentials are checked from the head alone, so that a stranger cannot make the gateway hold a large body.
 */
export async function serveCall(exchange: Exchange, route: AgentRoute, open: OpenCalls, handOver: () => void) {
  exchange.context.capacity.admitCall();
  const authenticated = await authenticate(exchange, route);
  const admitted = await receiveCall(exchange, route, authenticated.card).then((decoded) =>
    admit(authenticated, decoded),
  );
  try {
    const { call, context } = exchange;
    const { ledger } = context.services;
    await open.follow(admitted);
    const { caller } = admitted.identity;
    const page = call.list && (await ledger.list(taskAgent(authenticated), call, caller, refresher(admitted)));
    if (call.list && page) await serveTaskList(admitted, call.list, page);
    else if (route.kind === 'passthrough') await passThrough(admitted, handOver);
    else await forward(admitted);
  } finally {
    admitted.admission.release();
    admitted.tracker.close();
    admitted.push?.close?.(admitted.left);
  }
}

export async function authenticate(exchange: Exchange, route: AgentRoute): Promise<Authenticated> {
  const { request, context } = exchange;
  const { cards } = route.agent;
  const card = cards.current ?? (await cards.ensure());
  const guard = route.agent.guardFor(card.security);
  const { headers, rawHeaders, socket } = request;
  const presented = { headers, rawHeaders, socket, query: context.query, address: context.client.address };
  const identity = await guard.authenticate(presented);
  exchange.findings.caller = identity.caller;
  return { exchange, route, card, guard, presented, identity };
}

async function admit(authenticated: Authenticated, { call, json }: Decoded): Promise<AdmittedCall> {
  const { exchange, route, card, guard, presented, identity } = authenticated;
  const { services, snapshot, client } = exchange.context;
  const { limits, settings } = route.agent;
  const { caller } = identity;
  guard.authorize(identity, { operation: call.method, tenant: call.tenant, address: client.address });
  const push = await services.push.check(settings, call, json, caller);

  // Started together, so that on Redis they share one round trip.
  const limiting = limits.admit(call.method, caller, client.address);
  const checking = attempt(() => services.ledger.check(taskAgent(authenticated), call, caller, client.address));
  let admission: Admission | undefined;
  try {
    admission = await limiting;
    Object.assign(exchange.ownHeaders, admission.headers);
    return {
      exchange,
      route,
      card,
      identity,
      hasOwnership: guard.hasOwnership,
      outgoing: guard.outgoing(presented, snapshot.knownPlaces()),
      admission,
      tracker: await checking,
      push,
      sentText: settings.recordContent ? sentText(json) : undefined,
      left: false,
    };
  } catch (refusal) {
    admission?.release();
    throw refusal;
  }
}

function taskAgent({ route, guard, card }: Authenticated) {
  const { name, settings } = route.agent;
  return { name, settings, hasOwnership: guard.hasOwnership, takesPickedTaskIds: card.takesPickedTaskIds };
}

/** A result whose failure surfaces only if it is awaited. */
function attempt<T>(start: () => T | Promise<T>): T | Promise<T> {
  let result: T | Promise<T>;
  try {
    result = start();
  } catch (error) {
    result = Promise.reject(error);
  }
  if (result instanceof Promise) result.catch(() => {});
  return result;
}
