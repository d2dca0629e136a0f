import { randomUUID } from 'node:crypto';
import { DIALECTS } from '../a2a/dialects.js';
import type { EndpointTable, InterfaceTarget } from '../cards/endpoint-table.js';
import { Refusal } from '../model/refusal.js';
import { isCallerError } from '../model/verdict.js';
import type { ServedAgent } from '../registry/snapshot.js';
import type { ProbeFailure } from '../upstream/ejection.js';
import { causeOf } from '../upstream/failures.js';
import type { Replica } from '../upstream/upstream.js';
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

/** Asks a replica for a task that cannot exist, which starts nothing. A sound agent turns that down as a mistake. */
export async function probeReplica(agent: ServedAgent, replica: Replica): Promise<ProbeFailure | undefined> {
  const card = agent.cards.current;
  const target = card && probeOrder(card.tableOf(replica))[0];
  const own = await agent.credentials.own().catch(() => undefined);
  // Neither a missing card nor an issuer's outage says how the replica answers.
  if (!card || !target || !own) return undefined;

  const { binding, generation, tenant } = target;
  const dialect = DIALECTS[binding][generation === 'modern' ? '1.0' : '0.3'];
  const task = { id: randomUUID(), dialect, tenant, replica: replica.id };
  const timeoutMs = agent.settings.timeouts.connect;
  const signal = AbortSignal.timeout(timeoutMs);
  try {
    const headers = { ...own, 'user-agent': 'a2a-gateway probe' };
    const { status, reply } = await getTask(agent, card, task, { headers, signal });
    const { facts } = reply;
    if (facts.kind !== 'error' || isCallerError(facts, status, binding)) return undefined;
    const problem = `calls fail: a probe was answered with error ${facts.errorCode ?? status}`;
    return { kind: status >= 502 && status <= 504 ? 'unavailable' : 'error', problem };
  } catch (error) {
    const reason = error instanceof Refusal ? error.reason : undefined;
    if (signal.aborted || reason === 'AGENT_TIMEOUT') {
      return { kind: 'silent', problem: 'calls hang: a probe was not answered in time' };
    }
    // Any other refusal is of an answer, or is the gateway's own.
    if (reason !== 'AGENT_UNREACHABLE') return undefined;
    return { kind: 'unavailable', problem: `calls fail: a probe met ${causeOf(error)}` };
  }
}
