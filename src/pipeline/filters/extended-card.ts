import type { FilterFactory } from '../filter.js';

/** The extended card is rewritten like the public one. */
export const extendedCardFilter: FilterFactory = ({ call, route }) => {
  if (call.method !== 'GetExtendedAgentCard') return undefined;
  return {
    onReply: async ({ facts, bytes }) =>
      facts.kind === 'error' ? undefined : route.agent.cards.rewriteExtended(bytes, call.dialect, route.publicBase),
    mustRead: () => true,
  };
};
