import type { A2aReply, Task } from '../../../a2a/translate/model.js';
import { repeatsStatus } from '../places.js';
import { joined, sharedEnds, trimmed, wholeCut } from '../text.js';

/**
 * A client may show a Task's last message after its artifacts, or before them. Takes out of a checked reply what the
 * hook finds across either seam. `check` is given the text around every seam at once.
 */
export async function acrossTaskSeams(
  reply: A2aReply,
  window: number,
  check: (texts: readonly string[]) => Promise<readonly string[]>,
): Promise<A2aReply> {
  const tasks = reply.taskPage?.tasks ?? (reply.task ? [reply.task] : []);
  const seams = tasks.map((task) => {
    const message = joined(lastMessage(task)?.parts ?? [], 'text');
    const artifacts = message && joined(artifactParts(task), 'text');
    const around = (left: string, right: string) =>
      [left.slice(wholeCut(left, left.length - window)), right.slice(0, wholeCut(right, window))] as const;
    return artifacts ? [around(artifacts, message), around(message, artifacts)] : [];
  });
  const texts = seams.flat().map((sides) => sides.join(''));
  if (texts.length === 0) return reply;
  const answers = (await check(texts)).values();
  const mended = tasks.map((task, n) => {
    const [toMessage, toArtifacts] = (seams[n] ?? []).map(([left, right]) => {
      const changed = answers.next().value ?? '';
      const { start, end } = sharedEnds(left + right, changed);
      if (start >= left.length || end >= right.length) return undefined;
      return { tail: left.length - start, head: right.length - end, mark: changed.slice(start, changed.length - end) };
    });
    if (!toMessage && !toArtifacts) return task;
    const [last, parts] = [
      lastMessage(task),
      trimmed(artifactParts(task), 'text', { ...toArtifacts, tail: toMessage?.tail }),
    ];
    const message = last && { ...last, parts: trimmed(last.parts, 'text', { ...toMessage, tail: toArtifacts?.tail }) };
    let at = 0;
    const artifacts = task.artifacts?.map((artifact) => {
      at += artifact.parts.length;
      return { ...artifact, parts: parts.slice(at - artifact.parts.length, at) };
    });
    const copy = repeatsStatus(task) ? task.history?.at(-1) : last;
    const history = task.history?.map((it) => (it === copy && message) || it);
    return { ...task, artifacts, history, status: { ...task.status, message: task.status.message && message } };
  });
  return reply.taskPage ? { taskPage: { ...reply.taskPage, tasks: mended } } : { task: mended[0] };
}

const artifactParts = ({ artifacts = [] }: Task) => artifacts.flatMap(({ parts }) => parts);
const lastMessage = ({ status, history }: Task) =>
  status.message ?? history?.findLast(({ role }) => role !== 'ROLE_USER');
