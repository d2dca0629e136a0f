import type { Call, TaskListQuery } from '../../model/call.js';
import { TASK_STATES, type TaskState } from '../../model/task-state.js';
import { addressOf } from '../address.js';
import { ANONYMOUS, isLost, type Lifecycle, type TaskRecord } from '../lifecycle/records.js';
import {
  contextName,
  forgottenIndex,
  indexesOfStates,
  OPEN_STATES,
  ownerIndex,
  timeKey,
  timeOf,
} from '../storage/keys.js';
import type { TaskStore } from '../storage/store.js';
import type { TaskList } from '../types.js';
import { fromCursor, scan, toCursor } from './scan.js';

/** The most records that one list reads when no index answers its filters alone. */
const BUDGET = 10_000;
/** The most tasks that are brought up to date before a list. Under a filter it is more, up to 100 with the page. */
const MAX_UNSETTLED = 25;
const MAX_FETCHED = 100;
/** The states that a task can leave with no call. */
const UNSETTLED_STATES = OPEN_STATES.filter((state) => state !== 'input_required');

/** The newest tasks in a list's scope that may have moved on since they were last seen. */
export async function unsettledTasks(store: TaskStore, agent: string, call: Call, owner: string | undefined) {
  if (owner === ANONYMOUS) return [];
  const { state, changedSince, pageSize = 0 } = call.list ?? {};
  const isFiltered = state !== undefined || changedSince !== undefined;
  const limit = Math.max(MAX_UNSETTLED, isFiltered ? MAX_FETCHED - pageSize : 0);
  const { found } = await scan(store, { ...scopeOf(agent, call, UNSETTLED_STATES, owner), limit });
  return found.map(({ task }) => addressOf(task, call.dialect));
}

/** A page of ListTasks for one owner, or with no owner for a caller who sees all. Anonymous tasks are never in it. */
export async function listTasks(
  store: TaskStore,
  agent: string,
  call: Call,
  { state, changedSince, pageSize, pageToken }: TaskListQuery,
  owner: string | undefined,
): Promise<TaskList> {
  const after = fromCursor(pageToken);
  if (owner === ANONYMOUS) return { tasks: [], nextPageToken: '', totalSize: 0 };
  const states = state ? [state] : TASK_STATES;
  const from = changedSince === undefined ? undefined : timeKey(changedSince);
  const query = { ...scopeOf(agent, call, states, owner), from };

  const sum = async (of: readonly string[]) => (await store.count(agent, of, from)).reduce((a, b) => a + b, 0);
  const total = async () => {
    if (call.contextId || call.tenant !== undefined)
      return (await scan(store, { ...query, limit: BUDGET })).found.length;
    const unlisted = owner ? 0 : await sum([...ownedBy(ANONYMOUS, states), ...states.map(forgottenIndex)]);
    return (await sum(query.indexes)) - unlisted;
  };
  const { found, next } = await scan(store, { ...query, after, limit: pageSize });
  // A scan that ran out of budget may have stopped at someone else's task, so its token holds only that task's time.
  const last = next === found.at(-1)?.position ? next : next && `${timeKey(timeOf(next))}t: \t${agent}`;
  return {
    tasks: found.map(({ task, position }) => ({
      ...addressOf(task, call.dialect),
      contextId: task.contextId,
      state: task.lifecycle?.current.state ?? 'unknown',
      statusAt: task.lifecycle?.statusAt,
      nextPageToken: toCursor(position),
    })),
    nextPageToken: last ? toCursor(last) : '',
    totalSize: await total(),
  };
}

function scopeOf(agent: string, { contextId, tenant }: Call, states: readonly TaskState[], owner: string | undefined) {
  const indexes = contextId ? [contextName(contextId)] : owner ? ownedBy(owner, states) : indexesOfStates(states);
  const matches = (task: TaskRecord, lifecycle: Lifecycle) =>
    (owner ? task.owner === owner : task.owner !== ANONYMOUS) &&
    states.includes(lifecycle.current.state) &&
    !isLost(lifecycle) &&
    (tenant === undefined || task.tenant === tenant);
  return { agents: [agent], indexes, matches, budget: BUDGET };
}

function ownedBy(owner: string, states: readonly TaskState[]): string[] {
  return states.map((state) => ownerIndex(owner, state));
}
