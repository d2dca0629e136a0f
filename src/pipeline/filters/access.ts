import { Refusal } from '../../model/refusal.js';
import { accessOf } from '../admitted-calls.js';
import type { FilterFactory } from '../filter.js';

/** Authorizes the call, and keeps it where a later revocation finds it. */
export const accessFilter: FilterFactory = (context) => {
  const { call, card, authenticator, identity, services } = context;
  const place = services.admittedCalls.add(context);
  return {
    async onRequest() {
      // A tenant can select another agent at the same URL.
      if (call.tenant !== undefined && !card.tenants.has(call.tenant)) {
        throw new Refusal(
          'INVALID_PARAMS',
          "The agent's card declares no such tenant. Use the one in the card, or none.",
        );
      }
      authenticator.authorize(identity, accessOf(context));
      // The config or the card can change while a body arrives.
      if (services.admittedCalls.isStale(context)) await services.admittedCalls.review(context);
      context.downstream.signal.throwIfAborted();
    },
    onFinish: () => services.admittedCalls.remove(place),
  };
};
