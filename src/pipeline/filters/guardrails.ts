import { RequestEnvelope } from '../../a2a/translate/envelope.js';
import { isGuarded } from '../../model/guardrail.js';
import { Refusal } from '../../model/refusal.js';
import type { FilterFactory } from '../filter.js';
import { inspectorOf } from '../guardrails/occasion.js';
import { rewrite } from '../guardrails/request.js';

/** Shows the request to the agent's guardrails. Replies are checked before any filter sees them, in `guardrails/`. */
export const guardrailsFilter: FilterFactory = (context) => {
  const { route, call, codec, head, share } = context;
  if (route.agent.settings.guardrails.length === 0) return undefined;
  if (call.dialect.version === '0.1') {
    throw new Refusal(
      'VERSION_NOT_SUPPORTED',
      'This agent has a guardrail, which cannot read A2A 0.1. Use 0.3 or 1.0.',
    );
  }
  if (!isGuarded(route.agent.settings, 'request')) return undefined;
  const inspector = inspectorOf(context, 'request');
  const envelope = () => new RequestEnvelope(codec, head, context.request, inspector.losses);
  return {
    /** Before the push filter, so that it checks the config that will be sent. */
    async onRequest() {
      const request = envelope();
      const full = share.timed(() => request.full());
      // Before 1.0 a list has no form in which it could be written again.
      if (!call.list || call.dialect.version === '1.0') rewrite(context, request, full);
      else if (inspector.losses.unknownFields.length > 0) {
        throw new Refusal(
          'INVALID_PARAMS',
          'This agent has a guardrail, so a list takes only the parameters of A2A 1.0.',
        );
      }
      inspector.countDrops();
    },
    /** After admission, so that a call which is refused anyway costs the hook nothing. It never answers. */
    async answer() {
      const request = envelope();
      const full = share.timed(() => request.full());
      const checked = await inspector.request(full);
      if (checked !== full) rewrite(context, request, checked);
      inspector.countDrops();
      context.downstream.signal.throwIfAborted();
      return undefined;
    },
  };
};
