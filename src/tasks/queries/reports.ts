import { ANONYMOUS_NAME } from '../../model/caller.js';
import type { TaskCounts } from '../../model/metrics-sink.js';
import { isWaitingOnCaller, TASK_STATES, TERMINAL_STATES } from '../../model/task-state.js';
import { hasWords, wordsOf } from '../../util/text.js';
import { isFinished, isOpen, type Lifecycle, type TaskRecord } from '../lifecycle/records.js';
import { spendOf } from '../lifecycle/tally.js';
import { readTask } from '../storage/format.js';
import {
  ABANDONED,
  backdatedIndex,
  contextName,
  GAUGE_INDEXES,
  indexesOfStates,
  isBackdated,
  OPEN_STATES,
  ownerIndex,
  SENDS,
  STUCK,
  taskName,
  timeKey,
} from '../storage/keys.js';
import type { TaskStore } from '../storage/store.js';
import type { TaskDetail, TaskFilter, TaskOverview, TaskPage, TaskSummary } from '../types.js';
import { eachAgent, fromCursor, scan, toCursor } from './scan.js';

// What the operator reads: gauges and the console.

/** The most records that one page looks at. */
const BUDGET = 2_000;

const UNOBSERVED_INDEXES = indexesOfStates(OPEN_STATES).slice(OPEN_STATES.length);
const OVERVIEW_STATES = ['failed', 'completed'] as const;
const ENDED_INDEXES = [...indexesOfStates(OVERVIEW_STATES), ...OVERVIEW_STATES.map(backdatedIndex)];

/** For the gauges, which leave a task out of its state once it is unobserved. */
export async function countTasks(store: TaskStore, agents: readonly string[]): Promise<Map<string, TaskCounts>> {
  const counts = new Map<string, TaskCounts>();
  await eachAgent(agents, async (agent) => {
    const { observed, open: _open, ...rest } = await countOpen(store, agent);
    counts.set(agent, { open: observed, ...rest });
  });
  return counts;
}

export async function overviewOf(
  store: TaskStore,
  agents: readonly string[],
  since: number,
): Promise<Map<string, TaskOverview>> {
  const overviews = new Map<string, TaskOverview>();
  await eachAgent(agents, async (agent) => {
    const [{ observed: _observed, ...open }, [failed = 0, completed = 0, backdatedFailed = 0, backdatedCompleted = 0]] =
      await Promise.all([countOpen(store, agent), store.count(agent, ENDED_INDEXES, timeKey(since))]);
    overviews.set(agent, { ...open, failed: failed + backdatedFailed, completed: completed + backdatedCompleted });
  });
  return overviews;
}

async function countOpen(store: TaskStore, agent: string) {
  const [stuck = 0, ...sizes] = await store.count(agent, GAUGE_INDEXES);
  const sends = sizes.pop() ?? 0;
  const observed: TaskOverview['open'] = {};
  const open: TaskOverview['open'] = {};
  let unobserved = 0;
  let waiting = 0;
  for (const [nth, state] of OPEN_STATES.entries()) {
    const followed = (sizes[nth] ?? 0) + (state === 'working' ? sends : 0);
    const silent = sizes[OPEN_STATES.length + nth] ?? 0;
    observed[state] = followed;
    open[state] = followed + silent;
    unobserved += silent;
    if (isWaitingOnCaller(state)) waiting += followed + silent;
  }
  return { observed, open, stuck, unobserved, waiting };
}

export async function findTasks(
  store: TaskStore,
  agents: readonly string[],
  filter: TaskFilter,
  { cursor, limit }: { cursor?: string; limit: number },
): Promise<TaskPage> {
  const after = fromCursor(cursor);
  const words = wordsOf(filter.search ?? '');
  const matches = (task: TaskRecord, lifecycle: Lifecycle, agent: string) =>
    passes(filter, task, lifecycle) && (words.length === 0 || hasWords(words, textsOf(agent, task, lifecycle)));
  if (filter.search && !after) {
    const exact: TaskSummary[] = [];
    const id = filter.search;
    await eachAgent(agents, async (agent) => {
      const task = await fetchTask(store, agent, id);
      if (task?.lifecycle && passes(filter, task, task.lifecycle)) exact.push(summarize(agent, task, task.lifecycle));
    });
    if (exact.length > 0) return { tasks: exact.sort((a, b) => b.changedAt - a.changedAt) };
  }
  const { found, next } = await scan(store, {
    agents,
    indexes: [
      ...indexesFor(filter),
      ...(mayBeSend(filter) ? [SENDS] : []),
      ...(filter.since === undefined ? [] : TERMINAL_STATES.map(backdatedIndex)),
    ],
    from: filter.since === undefined ? undefined : timeKey(filter.since),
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

/** Whether running blocking sends can match, and are not found among the stuck already. */
function mayBeSend({ state = 'working', stuck, unobserved, abandoned, contextId }: TaskFilter): boolean {
  return state === 'working' && !unobserved && !abandoned && (!stuck || Boolean(contextId));
}

/** The narrowest indexes that hold every match among tasks. */
function indexesFor({ contextId, open, stuck, unobserved, abandoned, state, callerId }: TaskFilter): string[] {
  if (contextId) return [contextName(contextId)];
  if (stuck) return [STUCK];
  if (unobserved) return UNOBSERVED_INDEXES;
  if (abandoned) return [callerId ? ownerIndex(callerId, ABANDONED) : ABANDONED];
  const states = state ? [state] : open ? OPEN_STATES : TASK_STATES;
  if (callerId) return [...states, ABANDONED as typeof ABANDONED].map((group) => ownerIndex(callerId, group));
  return state || open ? indexesOfStates(states) : [...indexesOfStates(states), ABANDONED];
}

function passes(filter: TaskFilter, task: TaskRecord, lifecycle: Lifecycle): boolean {
  const { state, caller, callerId, contextId, since = 0 } = filter;
  const condition = lifecycle.liveness?.condition;
  return (
    (!state || (lifecycle.current.state === state && (filter.abandoned || condition !== 'abandoned'))) &&
    (callerId ? task.owner === callerId : !caller || task.ownerName === caller) &&
    (!filter.anonymous || task.ownerName === undefined) &&
    (!contextId || task.contextId === contextId) &&
    (!filter.open || isOpen(lifecycle)) &&
    (['stuck', 'unobserved', 'abandoned'] as const).every((wanted) => !filter[wanted] || condition === wanted) &&
    (isBackdated(lifecycle) ? lifecycle.current.at : lifecycle.updatedAt) >= since
  );
}

/** The words that the console shows of a task. */
function textsOf(
  agent: string,
  { id, contextId, ownerName, unnamed }: TaskRecord,
  { current: { state }, liveness }: Lifecycle,
) {
  return [unnamed ? 'Blocking send' : id, contextId, agent, ownerName ?? ANONYMOUS_NAME, state, liveness?.condition];
}

export function describeTask(agent: string, task: TaskRecord, lifecycle: Lifecycle): TaskDetail {
  const { origin } = task;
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
    rootCaller: task.lineage?.root.name,
    team: task.lineage?.root.team,
    reason: lifecycle.reason,
    usage: usageOf(task),
  };
}

export function usageOf({ tally }: TaskRecord): TaskDetail['usage'] {
  const spend = spendOf(tally);
  return spend && { inputTokens: spend.input, outputTokens: spend.output };
}

export async function fetchTask(store: TaskStore, agent: string, id: string): Promise<TaskRecord | undefined> {
  const [text] = await store.read(agent, [taskName(id)]);
  return readTask(text);
}

export function summarize(agent: string, task: TaskRecord, lifecycle: Lifecycle): TaskSummary {
  const condition = lifecycle.liveness?.condition;
  return {
    agent,
    id: task.id,
    contextId: task.contextId,
    state: lifecycle.current.state,
    owner: task.ownerName,
    replica: task.replica,
    release: task.release,
    startedAt: lifecycle.startedAt,
    changedAt: lifecycle.current.at,
    finishedAt: isFinished(lifecycle) ? lifecycle.current.at : undefined,
    stuck: condition === 'stuck',
    unobserved: condition === 'unobserved',
    abandoned: condition === 'abandoned',
    unnamed: task.unnamed,
  };
}
