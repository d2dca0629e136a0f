import { randomUUID } from 'node:crypto';
import { isActive } from '../../a2a/translate/events.js';
import type { A2aReply, Artifact, Message, Part, Task } from '../../a2a/translate/model.js';
import type { Inspector } from './inspector.js';
import { repeatsStatus } from './places.js';
import { atLeastOne, cutEnd, joinedText, sharedEnds, trailingText } from './text.js';

// The end of a text that is still being written may be the start of a secret, so it is not passed on yet.

/** How far a held text may grow while the hook keeps changing its end. */
const MAX_WINDOWS = 8;

/** Checks a text that may go on. `keep` is how many characters at its end must wait. */
export async function checkUnfinished(inspector: Inspector, text: string): Promise<{ text: string; keep: number }> {
  const { window } = inspector;
  if (text.length <= window) return { text, keep: Infinity };
  const checked = await inspector.text(text);
  // What the hook found near the end may go on in the next chunk, and it would not know the rest without the start.
  const isSettled = checked === text || sharedEnds(text, checked).end >= window;
  return isSettled || text.length > MAX_WINDOWS * window ? { text: checked, keep: window } : { text, keep: Infinity };
}

/** A checked reply whose running tasks lack their ends. A later poll has them. */
export function withoutEnds(reply: A2aReply, window: number): A2aReply {
  const cut = (task: Task) => cutTask(task, task, window).task;
  const { task, taskPage } = reply;
  if (taskPage) return { taskPage: { ...taskPage, tasks: taskPage.tasks.map(cut) } };
  return task ? { task: cut(task) } : reply;
}

/**
 * Takes the end off a running task's messages, and off its last `most` artifacts. Those ends are to be checked again
 * with what follows.
 */
export function cutTask(original: Task, checked: Task, window: number, most = Infinity) {
  const ends = { artifacts: [] as Artifact[], messages: [] as Message[] };
  if (!isActive(checked.status.state)) return { task: checked, ends };

  const artifacts = checked.artifacts?.map((artifact, n, all) => {
    if (n < all.length - most) return artifact;
    const text = trailingText(artifact.parts);
    const { starts, rests } = cutLists([trailingText(original.artifacts?.[n]?.parts ?? [])], [text], window);
    if (rests[0]?.length) ends.artifacts.push({ artifactId: artifact.artifactId, parts: rests[0] });
    const others = artifact.parts.slice(0, artifact.parts.length - text.length);
    return { ...artifact, parts: atLeastOne([...others, ...starts.flat()]) };
  });

  const isRepeated = repeatsStatus(original);
  const said = lastSaid(checked, isRepeated);
  const partsOf = ({ parts }: Message) => parts;
  const { starts, rests } = cutLists(lastSaid(original, isRepeated).map(partsOf), said.map(partsOf), window);
  const shown = said.map((message, n) => {
    const [start = [], rest = []] = [starts[n], rests[n]];
    const messageId = start.length > 0 ? randomUUID() : message.messageId;
    if (rest.length > 0) ends.messages.push({ ...message, messageId, parts: rest });
    return start.length > 0 ? { ...message, parts: start } : undefined;
  });
  const message = checked.status.message && (isRepeated ? shown.at(-1) : shown.pop());
  const earlier = checked.history?.slice(0, checked.history.length - shown.length);
  const history = earlier?.concat(shown.flatMap((it) => it ?? []));
  return { task: { ...checked, artifacts, history, status: { ...checked.status, message } }, ends };
}

/** The agent's messages since the user's last one. */
function lastSaid({ history = [], status }: Task, isRepeated: boolean): Message[] {
  const said = history.slice(history.findLastIndex(({ role }) => role === 'ROLE_USER') + 1);
  return status.message && !isRepeated ? [...said, status.message] : said;
}

type Lists = readonly (readonly Part[])[];

/** Where the hook has changed the end, the rest is the agent's own text, which the hook needs to know what follows. */
function cutLists(original: Lists, checked: Lists, window: number) {
  const [before, after] = [joinedText(original.flat()), joinedText(checked.flat())];
  const shared = before === after ? { start: after.length, end: window } : sharedEnds(before, after);
  const cut = Math.max(after.length - window, 0);
  const early = Math.min(shared.start, cut);
  const isUnsettled = shared.end < window && before.length - early <= MAX_WINDOWS * window;
  const split = (lists: Lists, at: number) =>
    lists.map((parts) => {
      const { length } = joinedText(parts);
      at -= length;
      return cutEnd(parts, Math.max(-at, 0));
    });
  return {
    starts: split(checked, isUnsettled ? early : cut).map(([start]) => start),
    rests: (isUnsettled ? split(original, early) : split(checked, cut)).map(([, rest]) => rest),
  };
}
