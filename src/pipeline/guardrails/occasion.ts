import type { Phase } from '../../model/guardrail.js';
import type { CallContext } from '../context.js';
import { Inspector } from './inspector.js';

/** The inspector of one phase of a call. */
export function inspectorOf(context: CallContext, phase: Phase): Inspector {
  const { route, call, identity, share, services, stats } = context;
  const agent = route.agent.settings;
  const callbacks = agent.push.mode === 'relay' ? services.push.callbackBase(agent) : undefined;
  // The relay puts the caller's own URL in place of a callback URL.
  const isCallback = (url: string) =>
    callbacks !== undefined && url.startsWith(callbacks) && /^[\w-]{43}$/.test(url.slice(callbacks.length));
  const named = [call.taskId, call.contextId, call.messageId, call.pushConfigId];
  return new Inspector(phase, {
    agent,
    operation: call.method,
    caller: identity.caller?.name,
    taskId: call.taskId,
    share,
    metrics: services.metrics,
    tally: stats.guardrails(),
    isKnown: phase === 'reply' ? (value) => named.includes(value) || isCallback(value) : undefined,
  });
}
