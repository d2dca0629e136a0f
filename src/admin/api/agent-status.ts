import { replicaAdvice } from '../../cards/advice.js';
import type { TaskCounts } from '../../model/metrics-sink.js';
import { Refusal } from '../../model/refusal.js';
import type { AdminAgent, AdminSources } from '../sources.js';
import type { Advice, Health } from './agent-schemas.js';

/** Whether an agent can be served, and if not fully, why. */
export function statusOf({ cards, upstream, authenticator }: AdminAgent): { health: Health; problems: Advice[] } {
  const { card, error } = cards.report;
  const down = upstream.replicas.filter(({ healthy }) => !healthy);
  const problems = down.map(({ id, problem = '' }) => replicaAdvice(id, problem));
  const isUnreachable = down.length === upstream.replicas.length;
  if (error && !isUnreachable) problems.push(error);
  if (authenticator?.problem)
    problems.push({ message: 'Every call is refused with 503.', remedy: authenticator.problem });

  if (isUnreachable || authenticator?.problem || (error && !card)) return { health: 'down', problems };
  if (!card) return { health: 'starting', problems };
  return { health: problems.length > 0 ? 'degraded' : 'up', problems };
}

/** Undefined while the store is down, which is just when the rest of a page is wanted. */
export async function taskCountsOf({ ledger }: AdminSources): Promise<Map<string, TaskCounts> | undefined> {
  try {
    return await ledger.counts();
  } catch (error) {
    if (error instanceof Refusal) return undefined;
    throw error;
  }
}
