import { Refusal } from '../model/refusal.js';
import { messageOf } from '../util/logger.js';
import type { CallContext, RequestContext } from './context.js';
import { ClientDisconnected } from './downstream.js';

/** Answers a request that any phase gave up on, in the caller's dialect. */
export async function refuse(context: RequestContext<unknown> | CallContext, error: unknown): Promise<void> {
  const { head, codec, downstream, stats } = context;
  if (error instanceof ClientDisconnected) return stats.clientClosed();
  const refusal = asRefusal(context, error);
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

export function asRefusal({ info: { agent, requestId }, services }: RequestContext<unknown>, error: unknown): Refusal {
  if (error instanceof Refusal) return error;
  const stack = error instanceof Error ? error.stack : undefined;
  services.log.error({ agent, requestId, stack }, 'a call failed inside the gateway; please report this');
  const message = "The gateway failed. Give its operator this answer's X-Request-Id.";
  return new Refusal('INTERNAL_ERROR', message, { detail: messageOf(error) });
}
