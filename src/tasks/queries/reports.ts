import type { TaskCounts } from '../../model/metrics-sink.js';
import { isWaitingOnCaller, TASK_STATES } from '../../model/task-state.js';
import { isFinished, type Lifecycle, type TaskRecord } from '../lifecycle/records.js';
import { readTask } from '../storage/format.js';
import {
  ABANDONED,
  contextName,
  GAUGE_INDEXES,
  indexesOfStates,
  OPEN_STATES,
  ownerIndex,
  STUCK,
  taskName,
} from '../storage/keys.js';
import type { TaskStore } from '../storage/store.js';
import type { TaskDetail, TaskFilter, TaskPage, TaskSummary } from '../types.js';
import { eachAgent, fromCursor, scan, toCursor } from './scan.js';

// What the operator reads: gauges and the console.

/** The most records that one page looks at. */
const BUDGET = 2_000;

export async function countTasks(store: TaskStore, agents: readonly string[]): Promise<Map<string, TaskCounts>> {
  const counts = new Map<string, TaskCounts>();
  await eachAgent(agents, async (agent) => {
    const [stuck = 0, ...sizes] = await store.count(agent, GAUGE_INDEXES);
    const open = Object.fromEntries(OPEN_STATES.map((state, nth) => [state, sizes[nth] ?? 0]));
    let unobserved = 0;
    let waiting = 0;
    for (const [nth, state] of OPEN_STATES.entries()) {
      const silent = sizes[OPEN_STATES.length + nth] ?? 0;
      unobserved += silent;
      if (isWaitingOnCaller(state)) waiting += (open[state] ?? 0) + silent;
    }
    counts.set(agent, { open, stuck, unobserved, waiting });
  });
  return counts;
}

export async function findTasks(
  store: TaskStore,
  agents: readonly string[],
  filter: TaskFilter,
  { cursor, limit }: { cursor?: string; limit: number },
): Promise<TaskPage> {
  const after = fromCursor(cursor);
  const matches = (task: TaskRecord, lifecycle: Lifecycle) => passes(filter, task, lifecycle);
  if (filter.search && !after) {
    const exact: TaskSummary[] = [];
    const id = filter.search;
    await eachAgent(agents, async (agent) => {
      const task = await fetchTask(store, agent, id);
      if (task?.lifecycle && matches(task, task.lifecycle)) exact.push(summarize(agent, task, task.lifecycle));
    });
    if (exact.length > 0) return { tasks: exact.sort((a, b) => b.changedAt - a.changedAt) };
  }
  const { found, next } = await scan(store, {
    agents,
    indexes: indexesFor(filter),
    after,
    limit,
    matches,
    budget: BUDGET,
  });
  return {
    tasks: found.map(({ agent, task, lifecycle }) => summarize(agent, task, lifecycle)),
    next: next && toCursor(next),
  };
}

/** The narrowest indexes that hold every match. */
function indexesFor({ contextId, stuck, state, callerId }: TaskFilter): string[] {
  if (contextId) return [contextName(contextId)];
  if (stuck) return [STUCK];
  const groups = [...(state ? [state] : TASK_STATES), ABANDONED] as const;
  if (callerId) return groups.map((group) => ownerIndex(callerId, group));
  return state ? indexesOfStates([state]) : [...indexesOfStates(TASK_STATES), ABANDONED];
}

function passes(
  { state, caller, callerId, contextId, stuck, search }: TaskFilter,
  task: TaskRecord,
  lifecycle: Lifecycle,
) {
  const condition = lifecycle.liveness?.condition;
  return (
    (!state || (lifecycle.current.state === state && condition !== 'abandoned')) &&
    (callerId ? task.owner === callerId : !caller || task.ownerName === caller) &&
    (!contextId || task.contextId === contextId) &&
    (!stuck || condition === 'stuck') &&
    (!search || task.id.includes(search))
  );
}

export async function describeTask(store: TaskStore, agent: string, id: string): Promise<TaskDetail | undefined> {
  const task = await fetchTask(store, agent, id);
  if (!task?.lifecycle) return undefined;
  const { lifecycle, origin } = task;
  const transitions = [...(lifecycle.earlier ?? []), lifecycle.current];
  const timeline = transitions.map(({ state, at, via = 'call', traceId }, nth) => {
    const next = transitions[nth + 1];
    return {
      state,
      at,
      via,
      durationMs: next && next.at - at,
      traceId: traceId ?? (via === 'call' ? origin?.traceId : undefined),
    };
  });
  const traceIds = [origin?.traceId, ...timeline.map((entry) => entry.traceId)].filter((each) => each !== undefined);
  return {
    ...summarize(agent, task, lifecycle),
    timeline,
    omittedSteps: lifecycle.omitted ?? 0,
    traceIds: [...new Set(traceIds)],
    origin,
  };
}

async function fetchTask(store: TaskStore, agent: string, id: string): Promise<TaskRecord | undefined> {
  const [text] = await store.read(agent, [taskName(id)]);
  return readTask(text);
}

function summarize(agent: string, task: TaskRecord, lifecycle: Lifecycle): TaskSummary {
  const condition = lifecycle.liveness?.condition;
  return {
    agent,
    id: task.id,
    contextId: task.contextId,
    state: lifecycle.current.state,
    owner: task.ownerName,
    replica: task.replica,
    startedAt: lifecycle.startedAt,
    changedAt: lifecycle.current.at,
    finishedAt: isFinished(lifecycle) ? lifecycle.current.at : undefined,
    stuck: condition === 'stuck',
    unobserved: condition === 'unobserved',
    abandoned: condition === 'abandoned',
  };
}
