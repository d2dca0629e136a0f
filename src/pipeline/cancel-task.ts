import type { Codec } from '../a2a/codec.js';
import { Losses } from '../a2a/translate/losses.js';
import type { Snapshot } from '../registry/snapshot.js';
import type { Shares } from '../shares/shares.js';
import type { PollAgent } from '../tasks/types.js';
import { callAsOwner } from './get-task.js';
import { budgetedReads } from './own-reply.js';

const TIMEOUT_MS = 10_000;

/** Sends CancelTask for an operator, as the task's owner would. An agent's error is an event too. */
export function agentCanceler(current: () => Snapshot, shares: Shares): PollAgent {
  const budgeted = budgetedReads(shares, TIMEOUT_MS);
  return async (name, task) => {
    const agent = current().agents.get(name);
    if (!agent || agent.credentials.needsCaller) return 'cannot_ask';
    if (agent.upstream.hasLostTasksOf(task.replica)) return 'gone';
    const card = await agent.cards.ensure();
    const headers = { ...(await agent.credentials.own()), 'user-agent': 'a2a-gateway operator' };
    const request = { operation: 'CancelTask', tenant: task.tenant, params: { id: task.id } } as const;
    const encode = (codec: Codec) => codec.encodeRequest(request, task.dialect, new Losses());
    const { reply } = await budgeted(name, (reading) =>
      callAsOwner(agent, card, task, encode, { method: 'CancelTask', headers, ...reading }),
    );
    return reply.facts.taskNotFound ? 'gone' : reply.facts;
  };
}
