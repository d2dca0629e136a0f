import pLimit from 'p-limit';
import { Refusal } from '../../model/refusal.js';
import { isTerminal, type TaskState } from '../../model/task-state.js';
import { addressOf } from '../../tasks/address.js';
import { isOpen } from '../../tasks/lifecycle/records.js';
import { sendsOf } from '../../tasks/lineage/links.js';
import { subtreeOf } from '../../tasks/lineage/tree.js';
import { messageOf } from '../../util/logger.js';
import type { Cancellation, CancelResult } from '../api/schemas/action.js';
import type { AdminSources } from '../sources.js';

const AT_ONCE = 8;
/** A task can start another until its cancel arrives, so the tree is read again. */
const MAX_PASSES = 4;
const NEEDS_CALLER =
  "The agent takes only its caller's own credential, which the gateway does not keep. Its owner must cancel it.";
const UNNAMED =
  'This is a blocking send, whose task the agent has not named. In a canceled tree it can start no more tasks.';

interface TaskRef {
  readonly agent: string;
  readonly id: string;
}

type Outcome = Omit<CancelResult, keyof TaskRef>;

const hasEnded = (state: TaskState | undefined) => state !== undefined && isTerminal(state);

/** Cancels one level of a tree after another, so that no parent is left to replace its canceled children. */
export async function cancelAll(sources: AdminSources, top: TaskRef, descendants: boolean): Promise<Cancellation> {
  const results = new Map<string, CancelResult>();
  const keyOf = ({ agent, id }: TaskRef) => `${agent}/${id}`;
  const limit = pLimit(AT_ONCE);
  const cancelOne = async (task: TaskRef) => ({ ...task, ...(await cancel(sources, task).catch(failure)) });
  if (!descendants) return { results: [await cancelOne(top)], partial: false };

  // A task that cannot be canceled, as in a loop of blocking sends, must still start no more.
  const node = (await sources.ledger.record(top.agent, top.id))?.lineage?.node;
  if (node) await sources.overrides.stop(node);

  for (let pass = 0; pass < MAX_PASSES; pass++) {
    // What has been canceled is reported even if the store fails meanwhile.
    const tree = await sources.ledger
      .tree(top.agent, top.id)
      .catch((error) => (pass === 0 ? Promise.reject(error) : undefined));
    if (!tree) break;
    const levels: TaskRef[][] = [];
    for (const { task, depth } of subtreeOf(tree)) {
      if (!task || results.has(keyOf(task))) continue;
      levels[depth] ??= [];
      levels[depth].push({ agent: task.agent, id: task.id });
    }
    if (levels.length === 0) return { results: [...results.values()], partial: tree.isPartial };
    if (node) {
      // A canceled task's link ends, so an agent that works on would start a new tree. The cancels go out regardless.
      const found = await Promise.all(levels.flat().map((task) => limit(openSendsOf, sources, task)));
      await sources.overrides.stop(node, found.flat()).catch((error) => {
        sources.log.warn({ problem: messageOf(error) }, "a canceled tree's sends were not stored");
      });
    }
    for (const level of Object.values(levels)) {
      for (const result of await Promise.all(level.map((task) => limit(cancelOne, task))))
        results.set(keyOf(result), result);
    }
  }
  return { results: [...results.values()], partial: true };
}

async function openSendsOf({ ledger }: AdminSources, { agent, id }: TaskRef): Promise<string[]> {
  const task = await ledger.record(agent, id).catch(() => undefined);
  return task?.lineage && isOpen(task.lifecycle) ? sendsOf(task.lineage) : [];
}

async function cancel({ ledger, cancelTask }: AdminSources, { agent, id }: TaskRef): Promise<Outcome> {
  const task = await ledger.record(agent, id);
  const state = task?.lifecycle?.current.state;
  if (!task || hasEnded(state)) return { result: 'already_ended', state };
  const refused = (error: string): Outcome => ({ result: 'failed', state, error });
  if (task.unnamed) return refused(UNNAMED);
  if (!task.dialect) return refused('The gateway has seen no call about this task, so it cannot address it.');

  const requestedAt = Date.now();
  const reply = await cancelTask(agent, addressOf(task, task.dialect)).catch((error) => {
    if (task.pollable || (error as Refusal).reason !== 'UPSTREAM_AUTH_FAILED') throw error;
    return 'cannot_ask' as const;
  });
  if (reply === 'cannot_ask') return refused(NEEDS_CALLER);
  if (reply === 'gone') return refused('The agent does not know this task, or shows it only to its caller.');
  if (reply.errorCode === -32002) return refused('The agent says that this task cannot be canceled.');
  if (reply.kind === 'error') return refused(`The agent answered with the error ${reply.errorCode}.`);
  if (reply.kind !== 'task' || reply.taskId !== id) return refused('The agent did not answer with this task.');
  await ledger.observe(agent, reply, { requestedAt, replica: task.replica, via: 'call' });
  const result = reply.state === 'canceled' ? 'canceled' : hasEnded(reply.state) ? 'already_ended' : 'requested';
  return { result, state: reply.state };
}

function failure(error: unknown): Outcome {
  return {
    result: 'failed',
    error: [messageOf(error), error instanceof Refusal && error.detail].filter(Boolean).join(' '),
  };
}
