import type { Method } from '../model/call.js';
import { clientKey } from '../model/client-key.js';
import { type AgentResponse, send } from '../upstream/client.js';
import { unusableReply } from '../upstream/failures.js';
import type { CallContext } from './context.js';
import type { FilterChain } from './filter-chain.js';
import { upstreamHeaders } from './request-headers.js';
import { targetOf } from './targets.js';

const NO_BYTES = Buffer.alloc(0);

/** Sends the call to the replica that holds its task, else to the best that can serve it. Resolves when the reply's head arrives. */
export async function forward(context: CallContext, filters: FilterChain): Promise<AgentResponse> {
  const { route, head, info, card, call, identity, downstream, stats } = context;
  const { headers, trace } = await upstreamHeaders(context);
  context.request = { facts: call, bytes: context.request.bytes, value: undefined };
  const response = await send(route.agent, {
    replica: context.task?.replica,
    among: card.replicasFor(call),
    client: route.agent.upstream.replicas.length > 1 ? clientKey(identity.caller, info.address) : undefined,
    isRead: isRead(call.method),
    subjectToken: identity.subjectToken,
    signal: downstream.signal,
    async prepare(replica) {
      const { origin, path } = targetOf(context, replica);
      stats.sending(replica.id);
      const body = await filters.onSend(context.request.bytes, { replica: replica.id, trace });
      return { method: head.method, origin, path, headers, body };
    },
    onSent: () => filters.requestSent(),
  });
  context.request = { facts: call, bytes: NO_BYTES, value: undefined };
  downstream.releaseBody();

  const { status } = response;
  if (status < 300 || status >= 400 || status === 304) return response;
  response.close();
  const place = String(response.headers.location).replace(/\?.*/s, '');
  throw unusableReply(`the agent redirected (${status}) to ${place}; correct its url or endpoints`);
}

/** Whether sending the call twice does no more than sending it once. */
function isRead(method: Method): boolean {
  return method.startsWith('Get') || method.startsWith('List') || method === 'SubscribeToTask';
}
