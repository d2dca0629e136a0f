import type { AgentSettings } from '../config/settings.js';
import type { Call } from '../model/call.js';
import { type Caller, isSelected } from '../model/caller.js';
import { Refusal } from '../model/refusal.js';
import { coversScope, type TaskScope } from '../model/task-scope.js';
import { messageOf } from '../util/logger.js';
import { ANONYMOUS, type ContextRecord, type TaskRecord } from './lifecycle/records.js';

export interface TaskAgent {
  readonly name: string;
  readonly settings: AgentSettings;
  /** New tasks get owners, and a task with none is refused or adopted. */
  readonly hasOwnership: boolean;
  /** Its card may be that of an agent whose callers pick task ids. */
  readonly takesPickedTaskIds?: boolean;
}

/** Who sent a request to an agent. `pollable` means that the agent was shown no credential of the caller's. */
export interface Requester {
  readonly caller?: Pick<Caller, 'id'>;
  readonly pollable?: boolean;
  readonly scope?: TaskScope;
}

export const ANONYMOUS_OWNER = { id: ANONYMOUS, name: '' };

function seesAll(settings: AgentSettings, caller: Caller | undefined): boolean {
  return caller !== undefined && isSelected(settings.seeAllTasks, caller);
}

/** A public agent gets no new owners, but those that it has still hold unless the operator has turned checks off. */
function checksOwners({ settings, hasOwnership }: TaskAgent): boolean {
  return hasOwnership || (settings.ownership !== 'off' && settings.auth !== 'delegate');
}

/** The id that a call's tasks and contexts must belong to, or undefined when it may use any. */
export function requiredOwner(agent: TaskAgent, caller: Caller | undefined): string | undefined {
  return checksOwners(agent) && !seesAll(agent.settings, caller) ? (caller?.id ?? ANONYMOUS) : undefined;
}

/** Who gets the unowned ids in a reply. Those who may use any task take only the ones that they start. */
export function newOwnerOf(agent: TaskAgent, caller: Caller | undefined, starts: boolean) {
  if (starts) return caller ?? (agent.hasOwnership ? ANONYMOUS_OWNER : undefined);
  return agent.hasOwnership && !seesAll(agent.settings, caller) ? caller : undefined;
}

/**
 * A public agent's tasks are stored with no owner. So are a delegated agent's, and those that began elsewhere, which must
 * stay closed. A task is known to be an anonymous caller's only if the gateway saw it start, and forwarded no credential.
 */
export function isAnonymous(task: TaskRecord | undefined): boolean {
  if (task?.owner !== undefined) return task.owner === ANONYMOUS;
  return task?.pollable === true && task.lifecycle !== undefined && !task.lifecycle.startUnknown;
}

export function isSomeoneElses(record: ContextRecord | undefined, mustOwn: string | undefined): boolean {
  const owner = record?.owner;
  return mustOwn !== undefined && owner !== undefined && owner !== ANONYMOUS && owner !== mustOwn;
}

/** Throws TASK_NOT_FOUND unless the call may use its task, its context and `others`: its references, then its possible ids. */
export function requireOwner(
  agent: TaskAgent,
  call: Call,
  mustOwn: string,
  { task, context }: { task?: TaskRecord; context?: ContextRecord },
  others: readonly (TaskRecord | undefined)[],
): void {
  if (call.taskId !== undefined && !mayUseTask(task, mustOwn, agent, call)) throw taskNotFound(task, mustOwn);
  if (isSomeoneElses(context, mustOwn)) throw taskNotFound(context, mustOwn, 'context');
  for (const [nth, other] of others.entries()) {
    const isReference = nth < (call.referenceTaskIds?.length ?? 0);
    const isRefused = isReference ? !mayUseTask(other, mustOwn, agent) : isSomeoneElses(other, mustOwn);
    if (isRefused) throw taskNotFound(other, mustOwn);
  }
}

/** `call` is given for the task that the call acts on, and not for one that it only refers to. */
function mayUseTask(task: TaskRecord | undefined, mustOwn: string, agent: TaskAgent, call?: Call): boolean {
  if (!agent.hasOwnership) return !isSomeoneElses(task, mustOwn);
  const mayAdopt = agent.settings.ownership === 'adopt' && mustOwn !== ANONYMOUS;
  if (task?.owner === undefined) return isAnonymous(task) || mayAdopt || (call?.picksTaskId === true && !task);
  if (isSomeoneElses(task, mustOwn)) return false;
  // Where the agent names its tasks, a picked id that it never accepted may be that of a task the gateway has not seen.
  const isUnconfirmed =
    !task.lifecycle && (task.pickable || task.dialect?.version === '0.1') && !agent.takesPickedTaskIds;
  return !isUnconfirmed || call?.picksTaskId === true || (mayAdopt && task.owner === mustOwn);
}

/** An agent may hide a task from other callers or sessions, so its "not found" counts only if this holds. */
export function wouldBeShown(task: TaskRecord, { caller, pollable, scope }: Requester): boolean {
  if (!coversScope(scope, task.scope)) return false;
  // The agent is told who calls even when it is not sent their credential.
  if (caller || task.owner) return task.owner === caller?.id;
  return pollable === true && task.pollable === true;
}

/** The message is the same for every cause. Only the log has the detail. */
export function taskNotFound(record: ContextRecord | undefined, mustOwn?: string, what = 'task'): Refusal {
  return new Refusal('TASK_NOT_FOUND', 'Task not found', { detail: whyHidden(record, mustOwn, what) });
}

function whyHidden(record: ContextRecord | undefined, mustOwn: string | undefined, what: string): string {
  if (isSomeoneElses(record, mustOwn)) {
    const remedy =
      '; an owner must present a credential, even where the agent has become public, unless `ownership: off`';
    return `this ${what} belongs to another caller${mustOwn === ANONYMOUS ? remedy : ''}`;
  }
  if (record?.owner !== undefined) return 'this task id was picked in a 0.1 send, which the agent has not accepted';
  return 'the gateway knows no owner of this task; `ownership: adopt` lets callers take tasks that began without it';
}

export function ownerConflict(what: 'task' | 'context'): Refusal {
  return new Refusal(
    'OWNER_CONFLICT',
    `The agent replied with a ${what} that belongs to another caller. Its operator must make it give each ${what} a unique id, or set \`ownership: off\` for it`,
  );
}

export function storeUnavailable(error: unknown): Refusal {
  return new Refusal('STORE_UNAVAILABLE', "The gateway's task store is unavailable. Try again shortly", {
    headers: { 'retry-after': '1' },
    detail: messageOf(error),
  });
}
