import type { Envelope } from '../a2a/codec.js';
import { requireCheckedIds } from '../a2a/translate/envelope.js';
import { type Call, isSend, type Method } from '../model/call.js';
import { clientKey } from '../model/client-key.js';
import { Refusal } from '../model/refusal.js';
import { type AgentResponse, send } from '../upstream/client.js';
import { unusableReply } from '../upstream/failures.js';
import { requireCheckedWebhook } from './checked-webhook.js';
import type { CallContext } from './context.js';
import type { FilterChain } from './filter-chain.js';
import { upstreamHeaders } from './request-headers.js';
import { targetOf, translationOf } from './targets.js';
import { translateResponse } from './translation/response.js';
import { Translation } from './translation/translation.js';

const NO_BYTES = Buffer.alloc(0);

/** Sends the call to the replica that holds its task, else to the best that can serve it. Resolves when the reply's head arrives. */
export async function forward(context: CallContext, filters: FilterChain): Promise<AgentResponse> {
  const { route, head, info, card, call, identity, downstream, stats } = context;
  const { headers, trace } = await upstreamHeaders(context);
  let translation: Translation | undefined;
  const response = await send(route.agent, {
    replica: holderOf(context),
    among: card.replicasFor(call),
    client: route.agent.upstream.replicas.length > 1 ? clientKey(identity.caller, info.address) : undefined,
    isNewWork: isSend(call.method) || call.method === '_OTHER',
    isRead: isRead(call.method),
    subjectToken: identity.subjectToken,
    signal: downstream.signal,
    async prepare(replica) {
      context.translation = translationOf(context, replica);
      translation = context.translation && new Translation(context, context.translation, headers);
      // Before the filters, so that a binding which the agent lacks leaves nothing behind.
      const target = translation ?? targetOf(context, replica);
      stats.sending(replica);
      const bytes = await filters.onSend(context.request.bytes, {
        replica: replica.id,
        release: replica.release,
        trace,
      });
      const request = bytes === context.request.bytes ? context.request : await checkedAgain(context, bytes);
      // A send's span id would let its caller add to its tree.
      const secret = context.lineage && trace?.spanId;
      if (target instanceof Translation) return { ...(await target.upstreamRequest(request, replica)), secret };
      return { method: head.method, origin: target.origin, path: target.path, headers, body: bytes, secret };
    },
    onSent: () => filters.requestSent(),
  });
  context.request = { facts: call, bytes: NO_BYTES, value: undefined };
  downstream.releaseBody();

  const { status } = response;
  if (status < 300 || status >= 400 || status === 304) {
    return translation ? translateResponse(translation, response) : response;
  }
  response.close();
  const place = String(response.headers.location).replace(/\?.*/s, '');
  throw unusableReply(`the agent redirected (${status}) to ${place}; correct its url or endpoints`);
}

/** The replica that the call must go to, if it is still there. One that is about to stop starts no task, even in its contexts. */
function holderOf({ task, call, route }: CallContext): string | undefined {
  const holder = task?.replica;
  if (call.taskId !== undefined && !call.picksTaskId && route.agent.upstream.hasLostTasksOf(holder)) {
    const detail = 'the pod that held it has left. If the pods share a database, set `affinity: task`';
    throw new Refusal('TASK_NOT_FOUND', 'Task not found', { detail });
  }
  if (holder === undefined || call.taskId !== undefined || !isSend(call.method)) return holder;
  return route.agent.upstream.byId(holder)?.spec.terminating ? undefined : holder;
}

/** Reads a request that a filter has changed, as the agent will. */
async function checkedAgain(context: CallContext, bytes: Buffer): Promise<Envelope<Call>> {
  const { codec, head, call, route, share } = context;
  await codec.readAhead?.(bytes, share);
  const request = share.timed(() => codec.decodeRequest(head, bytes, route.agent.settings));
  requireCheckedIds(request.facts, call);
  requireCheckedWebhook(context, request);
  return request;
}

/** Whether sending the call twice does no more than sending it once. */
function isRead(method: Method): boolean {
  return method.startsWith('Get') || method.startsWith('List') || method === 'SubscribeToTask';
}
