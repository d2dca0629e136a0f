import { type Call, isSend } from '../model/call.js';
import { type Reason, Refusal } from '../model/refusal.js';
import { messageOf } from '../util/logger.js';
import type { CallContext, RequestContext } from './context.js';
import { ClientDisconnected } from './downstream.js';

/** These already say what became of the request, or must read the same whatever did. */
const TRUE_AFTER_SENDING: readonly Reason[] = [
  'AGENT_UNREACHABLE',
  'AGENT_REPLY_UNUSABLE',
  'AGENT_TIMEOUT',
  'STREAM_BROKEN',
  'UPSTREAM_AUTH_FAILED',
  'TASK_NOT_FOUND',
];
/** In place of messages that advise another try. */
const CAUSES: Partial<Record<Reason, string>> = {
  OVERLOADED: 'The gateway had no room for this call.',
  STORE_UNAVAILABLE: 'The gateway could not record the task.',
};

/** Answers a request that any phase gave up on, in the caller's dialect. */
export async function refuse(
  context: RequestContext<unknown> | CallContext,
  error: unknown,
  requestSent = false,
): Promise<void> {
  const { head, codec, downstream, stats } = context;
  if (error instanceof ClientDisconnected) return stats.clientClosed();
  let refusal = asRefusal(context, error);
  if (requestSent && 'call' in context) refusal = afterSending(refusal, context.call);
  stats.refused(refusal);
  if (downstream.status !== undefined) return downstream.destroy();
  const call =
    'call' in context
      ? context.call
      : (codec.guessFromBody?.(head, await downstream.readBodyStart()) ?? codec.guessCall(head));
  stats.decoded(call);
  downstream.releaseBody();
  downstream.send(codec.encodeRefusal(refusal, call));
}

/** A send that is repeated runs twice, so once the agent may have it, no refusal invites another try. */
export function afterSending(refusal: Refusal, { method }: Call): Refusal {
  const { reason, message, detail, cause } = refusal;
  if (!(isSend(method) || method === '_OTHER') || TRUE_AFTER_SENDING.includes(reason)) return refusal;
  const { 'retry-after': retryAfter, ...headers } = refusal.headers ?? {};
  const advice = 'The agent may have acted on the request, so check before sending it again.';
  return new Refusal(
    reason,
    `${CAUSES[reason] ?? (retryAfter ? 'The gateway could not finish this call.' : message)} ${advice}`,
    { headers, detail, cause },
  );
}

export function asRefusal(
  { info: { agent, requestId }, services }: Pick<RequestContext, 'info' | 'services'>,
  error: unknown,
): Refusal {
  if (error instanceof Refusal) return error;
  const stack = error instanceof Error ? error.stack : undefined;
  services.log.error({ agent, requestId, stack }, 'a call failed inside the gateway; please report this');
  const message = "The gateway failed. Give its operator this answer's X-Request-Id.";
  return new Refusal('INTERNAL_ERROR', message, { detail: messageOf(error) });
}
