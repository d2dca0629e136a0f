import { randomUUID } from 'node:crypto';
import { DIALECTS } from '../../a2a/dialects.js';
import type { EndpointTable, InterfaceTarget } from '../../cards/endpoint-table.js';
import { causeOf, Refusal } from '../../model/refusal.js';
import { isCallerError } from '../../model/verdict.js';
import type { ServedAgent } from '../../registry/snapshot.js';
import type { TaskAddress } from '../../tasks/address.js';
import type { ProbeFailure } from '../../upstream/ejection.js';
import type { Replica } from '../../upstream/replica.js';
import { getTask } from './get-task.js';

/**
 * 1.0 comes first, because some 1.0 agents answer every mistake in an older version with an internal error. gRPC comes
 * last, so that a port which the gateway cannot reach does not take a replica from its JSON callers.
 */
export function probeOrder({ targets }: EndpointTable): InterfaceTarget[] {
  const rank = ({ binding, generation }: InterfaceTarget) =>
    (binding === 'grpc' ? 2 : 0) + (generation === 'modern' ? 0 : 1);
  return targets.toSorted((a, b) => rank(a) - rank(b));
}

/** A task that cannot exist, at one of a replica's interfaces. Asking for it starts nothing. */
export function unknownTaskAt({ binding, generation, tenant }: InterfaceTarget, replica: Replica): TaskAddress {
  const dialect = DIALECTS[binding][generation === 'modern' ? '1.0' : '0.3'];
  return { id: randomUUID(), dialect, tenant, replica: replica.id };
}

/** Undefined while there is no card or no token to ask with. Neither lack says how the replica answers. */
export async function sendProbe(agent: ServedAgent, replica: Replica) {
  const card = agent.cards.current;
  const target = card && probeOrder(card.tableOf(replica))[0];
  const own = await agent.credentials.own().catch(() => undefined);
  if (!card || !target || !own) return undefined;
  const headers = { ...own, 'user-agent': 'a2a-gateway probe' };
  const signal = AbortSignal.timeout(agent.settings.timeouts.connect);
  const { status, reply } = await getTask(agent, card, unknownTaskAt(target, replica), { headers, signal });
  return { status, facts: reply.facts, binding: target.binding };
}

/** A sound agent turns a probe down as a mistake. */
export async function probeReplica(agent: ServedAgent, replica: Replica): Promise<ProbeFailure | undefined> {
  try {
    const answer = await sendProbe(agent, replica);
    if (!answer) return undefined;
    const { facts, status, binding } = answer;
    if (facts.kind !== 'error' || isCallerError(facts, status, binding)) return undefined;
    const problem = `calls fail: a probe was answered with error ${facts.errorCode ?? status}`;
    return { kind: status >= 502 && status <= 504 ? 'unavailable' : 'error', problem };
  } catch (error) {
    const reason = error instanceof Refusal ? error.reason : undefined;
    if (reason === 'AGENT_TIMEOUT' || (error instanceof DOMException && error.name === 'TimeoutError')) {
      return { kind: 'silent', problem: 'calls hang: a probe was not answered in time' };
    }
    // Any other refusal is of an answer, or is the gateway's own.
    if (reason !== 'AGENT_UNREACHABLE') return undefined;
    return { kind: 'unavailable', problem: `calls fail: a probe met ${causeOf(error)}` };
  }
}
