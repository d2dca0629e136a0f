import { textOf } from '../../a2a/json/raw/open.js';
import type { Part } from '../../a2a/translate/model.js';

export const isText = (part: Part) => part.text !== undefined;

/** What a client shows of these parts. */
export function joinedText(parts: readonly Part[]): string {
  return parts.map(({ text }) => textOf(text) ?? '').join('');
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
 * and the rest goes to the piece in which the change begins, but to none before `first`.
 */
export function spread(pieces: readonly string[], changed: string, first = 0): string[] {
  const original = pieces.join('');
  const { start, end } = sharedEnds(original, changed);
  let middle = changed.slice(start, changed.length - end);
  let at = 0;
  return pieces.map((piece, index) => {
    const from = at;
    at += piece.length;
    const takesMiddle = index >= first && (start < at || index === pieces.length - 1);
    const inserted = takesMiddle ? middle : '';
    if (takesMiddle) middle = '';
    return (
      piece.slice(0, Math.max(start - from, 0)) + inserted + piece.slice(Math.max(original.length - end - from, 0))
    );
  });
}

/** These parts, with `text` spread over those that are text. */
export function withText(parts: readonly Part[], text: string): readonly Part[] {
  if (text === joinedText(parts)) return parts;
  const pieces = parts.filter(isText).map((part) => joinedText([part]));
  const texts = spread(pieces, text).values();
  return parts.map((part) => (isText(part) ? { ...part, text: texts.next().value } : part));
}

/** Cuts off the last `length` characters. Parts that are no text stay with the start. */
export function cutEnd(parts: readonly Part[], length: number): [start: Part[], end: Part[]] {
  const text = joinedText(parts);
  let cut = wholeCut(text, text.length - length);
  const [start, end]: [Part[], Part[]] = [[], []];
  for (const part of parts) {
    const piece = joinedText([part]);
    if (cut >= piece.length || piece === '') start.push(part);
    else {
      if (cut > 0) start.push({ ...part, text: piece.slice(0, cut) });
      end.push({ ...part, text: piece.slice(Math.max(cut, 0)) });
    }
    cut -= piece.length;
  }
  return [start, end];
}

/** The text parts at the end, which a later chunk may continue. */
export function trailingText(parts: readonly Part[]): readonly Part[] {
  return parts.slice(parts.findLastIndex((part) => !isText(part)) + 1);
}

/** A2A requires a part, and clients refuse a message with none. */
export function atLeastOne(parts: readonly Part[]): readonly Part[] {
  return parts.length > 0 ? parts : [{ text: '' }];
}
