import { writeJson } from '../json/raw/write.js';
import type { A2aReply, Part, Task } from './model.js';

/**
 * The first events of a subscription, less the chunks that a Task fetched meanwhile already ends with. A caller that
 * appended them would hold them twice.
 */
export function withoutRepeatedChunks(task: Task, events: readonly A2aReply[]): A2aReply[] {
  const repeated = new Set<A2aReply>();
  const byArtifact = new Map<string | undefined, A2aReply[]>(task.artifacts?.map((it) => [it.artifactId, []]));
  for (const event of events) {
    if (event.artifactUpdate) byArtifact.get(event.artifactUpdate.artifact.artifactId)?.push(event);
  }
  for (const { artifactId, parts } of task.artifacts ?? []) {
    const chunks = byArtifact.get(artifactId)?.splice(0) ?? [];
    // A chunk that replaces the artifact makes those before it moot, and those after it needed.
    if (!chunks.every(({ artifactUpdate }) => artifactUpdate?.append)) continue;
    const sent = chunks.map(({ artifactUpdate }) => artifactUpdate?.artifact.parts ?? []);
    const overlap = overlapOf(parts, sent.flat());
    for (let index = 0, covered = 0; index < chunks.length; index++) {
      covered += sent[index]?.length ?? 0;
      if (covered > overlap || overlap === 0) break;
      repeated.add(chunks[index] as A2aReply);
    }
  }
  return events.flatMap((event) => {
    const update = event.artifactUpdate;
    if (!update || !repeated.has(event)) return event;
    const saysMore = update.lastChunk || update.metadata !== undefined;
    return saysMore ? { artifactUpdate: { ...update, artifact: { ...update.artifact, parts: [] } } } : [];
  });
}

/** Comparing takes the square of this. */
const MAX_OVERLAP = 1000;

/** The most parts with which `held` ends and `sent` begins. */
function overlapOf(held: readonly Part[], sent: readonly Part[]): number {
  let length = Math.min(held.length, sent.length, MAX_OVERLAP);
  if (length === 0) return 0;
  const textOf = (part: Part) => writeJson(part).toString('latin1');
  const [ends, starts] = [held.slice(-length).map(textOf), sent.slice(0, length).map(textOf)];
  while (length > 0 && !ends.slice(-length).every((part, index) => part === starts[index])) length--;
  return length;
}
