import type { A2aReply, A2aRequest, State, Task } from './model.js';

// What one version requires of streams and webhooks, and the other does not give.

const ACTIVE: readonly State[] = ['TASK_STATE_SUBMITTED', 'TASK_STATE_WORKING', 'TASK_STATE_UNSPECIFIED'];

/** Whether the task has neither ended nor stopped to wait for its caller. */
export function isActive(state: State): boolean {
  return ACTIVE.includes(state);
}

/** The Task with which a 1.0 stream begins, made from the update that came in its place. */
export function openingTask({ statusUpdate, artifactUpdate }: A2aReply): Task | undefined {
  const update = statusUpdate ?? artifactUpdate;
  const state = statusUpdate && isActive(statusUpdate.status.state) ? statusUpdate.status.state : 'TASK_STATE_WORKING';
  return update && { id: update.taskId, contextId: update.contextId, status: { state } };
}

export function historyLengthOf({ params }: A2aRequest): number | undefined {
  if ('message' in params) return params.configuration?.historyLength;
  return 'historyLength' in params ? params.historyLength : undefined;
}

/** 1.0 means no history by 0, where 0.3 agents may mean all of it. */
export function withHistoryLength(task: Task, length: number | undefined): Task {
  if (length === undefined || !task.history || task.history.length <= length) return task;
  return { ...task, history: length === 0 ? undefined : task.history.slice(-length) };
}

/**
 * The whole Task that a 0.3 webhook expects in place of an event. `current` is the task as the agent holds it now,
 * which may be ahead of the event, so the event's own status is kept.
 */
export function taskAfter(event: A2aReply, taskId: string, current: Task | undefined): Task {
  const { statusUpdate, artifactUpdate, message } = event;
  const contextId = (statusUpdate ?? artifactUpdate ?? message)?.contextId;
  const task = current ?? { id: taskId, contextId, status: { state: 'TASK_STATE_WORKING' } };
  const metadata = task.metadata ?? (statusUpdate ?? artifactUpdate)?.metadata;
  if (statusUpdate) return { ...task, status: statusUpdate.status, metadata };
  if (!artifactUpdate) return { ...task, status: { ...task.status, message } };
  const { artifact } = artifactUpdate;
  const known = task.artifacts ?? [];
  const artifacts = known.some(({ artifactId }) => artifactId === artifact.artifactId) ? known : [...known, artifact];
  const status = isActive(task.status.state) ? task.status : ({ state: 'TASK_STATE_WORKING' } as const);
  return { ...task, status, artifacts, metadata };
}
