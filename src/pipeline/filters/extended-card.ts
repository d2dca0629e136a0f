import { editAsJson } from '../../a2a/codec.js';
import type { FilterFactory } from '../filter.js';

/** The extended card is rewritten like the public one. A translation has done that already, since only it sees the card as signed. */
export const extendedCardFilter: FilterFactory = (context) => {
  const { call, codec, route } = context;
  if (call.method !== 'GetExtendedAgentCard') return undefined;
  return {
    onReply: async ({ facts, bytes }) =>
      facts.kind === 'error' || context.translation
        ? undefined
        : editAsJson(codec.replyJson, bytes, (json) =>
            route.agent.cards.publisher.rewriteExtended(json, call.dialect, route.publicBase),
          ),
    mustRead: () => true,
  };
};
