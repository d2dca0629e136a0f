import type { Envelope } from '../../a2a/codec.js';
import type { AgentEvent } from '../../model/agent-event.js';
import { isSend } from '../../model/call.js';
import type { Refusal } from '../../model/refusal.js';
import { payerOfCall } from '../context.js';
import type { FilterFactory } from '../filter.js';

export const budgetsFilter: FilterFactory = (context) => {
  const { snapshot, route, call, services } = context;
  if (snapshot.settings.budgets.length === 0) return undefined;
  const budgets = snapshot.settings.budgets.filter(({ agents }) => agents?.includes(route.agent.name) ?? true);
  if (budgets.length === 0) return undefined;
  // The caller's next send may go to any gateway, and must find these tokens counted.
  const settle = ({ facts }: Envelope<AgentEvent>) => facts.usage && services.usage.settle().then(() => undefined);
  let refusal: Refusal | undefined;
  return {
    async onAdmit() {
      if (!isSend(call.method)) return;
      // Most sends have no parent, so the caller's own budget is read while one is looked for.
      const own = payerOfCall(context);
      [refusal] = await Promise.all([services.usage.check(own, budgets), context.lineage?.findAncestors()]);
      const payer = payerOfCall(context);
      if (payer.name !== own.name || payer.team !== own.team) refusal = await services.usage.check(payer, budgets);
    },
    // Only now is it known whether the send answers an open task.
    async answer() {
      if (refusal && !context.task?.continuesOpenTask) throw refusal;
      return undefined;
    },
    onReply: async (reply) => settle(reply),
    onEvent: settle,
  };
};
