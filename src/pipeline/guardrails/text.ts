import { textOf } from '../../a2a/json/raw/open.js';
import type { Part } from '../../a2a/translate/model.js';

/** What a client joins: text, and the bytes of files. Bytes are handled as text with one character for each. */
export const MEDIA = ['text', 'raw'] as const;

export type Medium = (typeof MEDIA)[number];
export type PerMedium<Value> = Record<Medium, Value>;

export function perMedium<Value>(make: (medium: Medium) => Value): PerMedium<Value> {
  return { text: make('text'), raw: make('raw') };
}

export function contentOf(part: Part | undefined, medium: Medium): string {
  const content = textOf(part?.[medium]) ?? '';
  return medium === 'raw' && content ? Buffer.from(content, 'base64').toString('latin1') : content;
}

export function withContent(part: Part, medium: Medium, content: string): Part {
  return { ...part, [medium]: medium === 'raw' ? Buffer.from(content, 'latin1').toString('base64') : content };
}

export function joined(parts: readonly Part[], medium: Medium): string {
  return parts.map((part) => contentOf(part, medium)).join('');
}

/** Moves a cut back, so that it does not fall inside a character. */
export function wholeCut(text: string, at: number): number {
  return at > 0 && /[\udc00-\udfff]/.test(text.charAt(at)) ? at - 1 : Math.max(at, 0);
}

/** The lengths of the start and the end that two texts share. They do not overlap. */
export function sharedEnds(a: string, b: string): { start: number; end: number } {
  const most = Math.min(a.length, b.length);
  let [start, end] = [0, 0];
  while (start < most && a[start] === b[start]) start++;
  start = wholeCut(a, start);
  while (end < most - start && a[a.length - 1 - end] === b[b.length - 1 - end]) end++;
  if (end > 0 && wholeCut(a, a.length - end) !== a.length - end) end--;
  return { start, end };
}

/**
 * Spreads `changed` over the pieces that were joined to make it. What is unchanged at either end stays in its piece,
 * and the rest goes to the piece in which the change begins.
 */
export function spread(pieces: readonly string[], changed: string): string[] {
  const original = pieces.join('');
  const { start, end } = sharedEnds(original, changed);
  let middle = changed.slice(start, changed.length - end);
  let at = 0;
  return pieces.map((piece, index) => {
    const from = at;
    at += piece.length;
    const takesMiddle = start < at || index === pieces.length - 1;
    const inserted = takesMiddle ? middle : '';
    if (takesMiddle) middle = '';
    return (
      piece.slice(0, Math.max(start - from, 0)) + inserted + piece.slice(Math.max(original.length - end - from, 0))
    );
  });
}

/** These parts, less `head` characters at their start and `tail` at their end. `mark` stands for the first. */
export function trimmed(parts: readonly Part[], medium: Medium, { head = 0, tail = 0, mark = '' }): readonly Part[] {
  if (head + tail + mark.length === 0) return parts;
  const end = joined(parts, medium).length - tail;
  let at = 0;
  return parts.map((part) => {
    if (part[medium] === undefined) return part;
    const content = contentOf(part, medium);
    const kept = mark + content.slice(Math.max(head - at, 0), Math.max(end - at, 0));
    [at, mark] = [at + content.length, ''];
    return kept === content ? part : withContent(part, medium, kept);
  });
}

/** Cuts the parts where no less than `keep` of each medium follows. A file stays whole. */
export function cutEnd(parts: readonly Part[], keep: PerMedium<number>): [Part[], Part[]] {
  const left = { ...keep };
  let cut: { index: number; medium: Medium; content: string; at: number } | undefined;
  for (let index = parts.length - 1; index >= 0; index--) {
    for (const medium of MEDIA) {
      const content = left[medium] > 0 && contentOf(parts[index], medium);
      if (!content) continue;
      const at = medium === 'text' ? wholeCut(content, content.length - left[medium]) : 0;
      cut = { index, medium, content, at };
      left[medium] -= content.length;
    }
  }
  if (!cut) return [[...parts], []];
  const { index, medium, content, at } = cut;
  const [start, part, end] = [parts.slice(0, index), parts[index] as Part, parts.slice(index + 1)];
  if (at === 0) return [start, [part, ...end]];
  return [
    [...start, withContent(part, medium, content.slice(0, at))],
    [withContent(part, medium, content.slice(at)), ...end],
  ];
}

/** A2A requires a part, and clients refuse a message with none. */
export function atLeastOne(parts: readonly Part[]): readonly Part[] {
  return parts.length > 0 ? parts : [{ text: '' }];
}
