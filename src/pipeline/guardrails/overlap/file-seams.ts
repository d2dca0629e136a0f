import type { A2aReply, Part } from '../../../a2a/translate/model.js';
import { type Places, type PlaceVisitor, placesOfReply } from '../places.js';
import { contentOf, joined, spread, trimmed, withContent } from '../text.js';

/** The start, the end or all of the bytes in one list of parts. */
interface Piece {
  readonly list: number;
  readonly side: 'head' | 'tail';
  readonly bytes: string;
}

const UNCHANGED: Omit<PlaceVisitor, 'parts'> = { text: (it) => it, texts: (it) => it, data: (it) => it, fixed() {} };

export const placesOfFiles: Places<readonly Part[]> = (files, visit) =>
  files.map((file, n) => visit.parts([file], `file ${n}`)[0] ?? {});

/**
 * Takes out of a checked reply what the hook finds across the files of a Task's artifacts, or of its messages. `check`
 * is given only the bytes around each seam, since the files joined whole would double the size of the check.
 */
export async function acrossFileSeams(
  reply: A2aReply,
  window: number,
  check: (files: readonly Part[]) => Promise<readonly Part[]>,
): Promise<A2aReply> {
  if (!reply.task && !reply.taskPage) return reply;
  const lists: (readonly Part[])[] = [];
  const groups = new Map<string, number[]>();
  placesOfReply(reply, {
    ...UNCHANGED,
    parts(parts, group) {
      if (parts.some(({ raw }) => raw)) (groups.get(group) ?? groups.set(group, []).get(group))?.push(lists.length);
      lists.push(parts);
      return parts;
    },
  });
  const runs = [...groups.values()].flatMap((group) => (group.length > 1 ? runsOf(group, lists, window) : []));
  if (runs.length === 0) return reply;
  const answers = await check(runs.map((run) => withContent({}, 'raw', run.map(({ bytes }) => bytes).join(''))));
  for (const [n, run] of runs.entries()) {
    const changes = spread(
      run.map(({ bytes }) => bytes),
      contentOf(answers[n], 'raw'),
    );
    for (const [index, piece] of run.entries()) {
      const changed = changes[index] ?? '';
      if (changed !== piece.bytes) lists[piece.list] = replaced(lists[piece.list] ?? [], piece, changed);
    }
  }
  let next = 0;
  return placesOfReply(reply, { ...UNCHANGED, parts: (parts) => lists[next++] ?? parts });
}

/** Pieces that follow each other. The middle of a long file ends a run. */
function runsOf(group: readonly number[], lists: readonly (readonly Part[])[], window: number): Piece[][] {
  const runs: Piece[][] = [[]];
  for (const list of group) {
    const bytes = joined(lists[list] ?? [], 'raw');
    const isLong = bytes.length > 2 * window;
    runs.at(-1)?.push({ list, side: 'head', bytes: isLong ? bytes.slice(0, window) : bytes });
    if (isLong) runs.push([{ list, side: 'tail', bytes: bytes.slice(-window) }]);
  }
  return runs.filter((run) => run.length > 1);
}

function replaced(parts: readonly Part[], { side, bytes }: Piece, changed: string): readonly Part[] {
  if (side === 'head') return trimmed(parts, 'raw', { head: bytes.length, mark: changed });
  const last = parts.findLastIndex(({ raw }) => raw !== undefined);
  return trimmed(parts, 'raw', { tail: bytes.length }).map((part, index) =>
    index === last ? withContent(part, 'raw', contentOf(part, 'raw') + changed) : part,
  );
}
