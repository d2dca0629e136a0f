import type { FilterFactory } from '../filter.js';

/** Holds one of the agent's `maxConcurrentCalls`. A cancel needs none, as it is how slots are freed. */
export const concurrencyFilter: FilterFactory = ({ route, call, share, services, downstream }) => {
  const max = route.agent.settings.maxConcurrentCalls;
  if (max === undefined || call.method === 'CancelTask') return undefined;
  const { slots } = services.shares;
  const { usage } = share;
  let hasSlot = false;
  return {
    async onRequest() {
      await slots.take(usage, max, downstream.signal);
      hasSlot = true;
    },
    onFinish() {
      if (hasSlot) slots.free(usage);
    },
  };
};
