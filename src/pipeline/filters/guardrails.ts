import { isGuarded } from '../../model/guardrail.js';
import { Refusal } from '../../model/refusal.js';
import type { FilterFactory } from '../filter.js';
import { inspectorOf } from '../guardrails/occasion.js';
import { readRequest, rewrite } from '../guardrails/request.js';

/** Shows the request to the agent's guardrails. Replies are checked before any filter sees them, in `guardrails/`. */
export const guardrailsFilter: FilterFactory = (context) => {
  const { route, call } = context;
  if (route.agent.settings.guardrails.length === 0) return undefined;
  if (call.dialect.version === '0.1') {
    throw new Refusal(
      'VERSION_NOT_SUPPORTED',
      'This agent has a guardrail, which cannot read A2A 0.1. Use 0.3 or 1.0.',
    );
  }
  if (!isGuarded(route.agent.settings, 'request')) return undefined;
  const inspector = inspectorOf(context, 'request');
  return {
    /** Before the push filter, so that it checks the config that will be sent. */
    async onRequest() {
      const full = await readRequest(context, inspector.losses);
      // Before 1.0 a list has no form in which it could be written again.
      if (!call.list || call.dialect.version === '1.0') await rewrite(context, full, inspector.losses);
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
      const full = await readRequest(context, inspector.losses);
      const checked = await inspector.request(full);
      if (checked !== full) await rewrite(context, checked, inspector.losses);
      inspector.countDrops();
      context.downstream.signal.throwIfAborted();
      return undefined;
    },
  };
};
