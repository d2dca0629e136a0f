import { isSend } from '../../model/call.js';
import { Refusal } from '../../model/refusal.js';
import type { SendLineage } from '../../tasks/lineage/send.js';
import type { CallContext } from '../context.js';
import type { FilterFactory } from '../filter.js';
import { parentIdsOf } from '../trace-context.js';

/** Finds a send's parent, and holds its tree to `delegation`. The task filter opens and closes the send's own link. */
export const lineageFilter: FilterFactory = (context) => {
  const { call, head, identity, route, services, snapshot } = context;
  if (!isSend(call.method)) return undefined;
  const parentIds = parentIdsOf(head.headers);
  const lineage = services.ledger.lineageOf(route.agent.name, identity.caller, snapshot.settings.delegation, parentIds);
  context.lineage = lineage;
  return parentIds && { onAdmit: () => requireWithinLimits(context, lineage) };
};

export async function requireWithinLimits({ head, route, services, stats }: CallContext, lineage: SendLineage) {
  const ancestors = await lineage.findAncestors();
  stats.delegatedBy(lineage.parentAgent);
  const { stoppedNodes } = services.ledger;
  const isStopped = (id: string) => stoppedNodes.has(id);
  // The link of a canceled parent has ended, so it is known only by the id that the send shows.
  if (
    stoppedNodes.size > 0 &&
    (ancestors?.some(([, node]) => isStopped(node)) || parentIdsOf(head.headers)?.some(isStopped))
  ) {
    throw new Refusal(
      'DELEGATION_LIMIT',
      'An operator has canceled the request that this send is part of. End its work.',
    );
  }
  const limit = lineage.exceeded;
  if (!limit) return;
  services.metrics.delegationRefused(route.agent.name, limit === 'maxDepth' ? 'depth' : 'calls');
  throw lineage.refusal(limit);
}
