import { isActive } from '../../../a2a/translate/events.js';
import type { A2aReply, Message, Task } from '../../../a2a/translate/model.js';
import { repeatsStatus } from '../places.js';
import { atLeastOne, cutEnd, joined, MEDIA, perMedium } from '../text.js';

// The end of a text that is still being written may be the start of a secret, so it is not passed on yet.

/** A checked reply whose running tasks lack their ends. A later poll has them. */
export function withoutEnds(reply: A2aReply, window: number): A2aReply {
  const cut = (task: Task) => cutTask(task, window).task;
  const { task, taskPage } = reply;
  if (taskPage) return { taskPage: { ...taskPage, tasks: taskPage.tasks.map(cut) } };
  return task ? { task: cut(task) } : reply;
}

/**
 * Takes the ends off a running task's artifacts and messages, or those whole that it never `cuts`. `ends` are the events
 * that would give them back.
 */
export function cutTask(
  task: Task,
  window: number,
  cuts = { messages: true, artifacts: true },
): { task: Task; ends: A2aReply[] } {
  const { id: taskId, contextId, status, history = [] } = task;
  if (!isActive(status.state)) return { task, ends: [] };

  const left = perMedium(() => window);
  const artifactEnds: A2aReply[] = [];
  const artifacts = task.artifacts?.map((artifact) => {
    const [start, parts] = cutEnd(artifact.parts, left);
    if (parts.length === 0) return artifact;
    // One that waits whole replaces the empty text that keeps its place.
    const append = cuts.artifacts && start.length > 0;
    const end = append ? { append, artifact: { artifactId: artifact.artifactId, parts } } : { artifact };
    artifactEnds.push({ artifactUpdate: { taskId, contextId, ...end } });
    return { ...artifact, parts: atLeastOne(append ? start : []) };
  });

  const messageEnds: A2aReply[] = [];
  const cut = (message: Message): Message | undefined => {
    if (left.text <= 0 && left.raw <= 0) return message;
    const [start, parts] = cutEnd(message.parts, left);
    for (const medium of MEDIA) left[medium] -= joined(parts, medium).length;
    if (parts.length === 0) return message;
    messageEnds.push({ statusUpdate: { taskId, contextId, status: { ...status, message } } });
    return cuts.messages && start.length > 0 ? { ...message, parts: start } : undefined;
  };
  const isRepeated = repeatsStatus(task);
  const own = status.message && !isRepeated ? cut(status.message) : undefined;
  // What the agent said before the user's last message was given out when that turn ended.
  const turn = history.findLastIndex(({ role }) => role === 'ROLE_USER') + 1;
  const said = history.slice(turn).reverse().map(cut).reverse();
  const shown = task.history?.slice(0, turn).concat(said.flatMap((it) => it ?? []));
  return {
    task: { ...task, artifacts, history: shown, status: { ...status, message: isRepeated ? said.at(-1) : own } },
    ends: [...artifactEnds, ...messageEnds.reverse()],
  };
}
