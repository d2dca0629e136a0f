import type { Slot } from '../../shares/call-slots.js';
import type { FilterFactory } from '../filter.js';
import { requireWithinLimits } from './lineage.js';

/** Holds one of the agent's `maxConcurrentCalls`. A cancel needs none, as it is how slots are freed. */
export const concurrencyFilter: FilterFactory = (context) => {
  const { route, call, share, services, downstream, lineage } = context;
  const { maxConcurrentCalls: max, timeouts } = route.agent.settings;
  if (max === undefined || call.method === 'CancelTask') return undefined;
  const { slots } = services.shares;
  const slot: Slot = {
    usage: share.usage,
    wouldDeadlock:
      lineage && (async () => (await lineage.findAncestors())?.some(([agent]) => agent === route.agent.name) === true),
  };
  return {
    // By `timeouts.response`, every call that was in flight has ended or become a stream.
    onRequest: () =>
      slots.take(slot, max, timeouts.response, downstream.signal).catch(async (refusal) => {
        // A loop is the cause of the load, and a retry would not help.
        if (lineage) await requireWithinLimits(context, lineage);
        throw refusal;
      }),
    onEvent({ facts }) {
      if (facts.taskId !== undefined) slot.evict ??= (refusal) => downstream.abort(refusal);
      return undefined;
    },
    onFinish: () => slots.free(slot),
  };
};
