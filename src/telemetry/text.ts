import type { CallReport } from '../model/call-report.js';

const MAX_TEXT = 1024;

/** Cuts outside text down to size. The result is a copy, since a slice would keep the whole text in memory. */
export function clip(text: string | undefined): string | undefined {
  return text === undefined || text.length <= MAX_TEXT ? text : copyOf(text);
}

/** Like `clip`, for text that may itself be a slice of a large body. */
export function copyOf(text: string | undefined): string | undefined {
  return text === undefined ? undefined : Buffer.from(text.slice(0, MAX_TEXT)).toString();
}

/** A push callback that misses its route still holds its token. */
export function pathOf({ info, refusal }: CallReport): string | undefined {
  return clip(refusal ? info.path.replace(/\/push\/.+/, '/push/TOKEN') : info.path);
}
