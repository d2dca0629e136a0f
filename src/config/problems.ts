import type { z } from 'zod';

export type KeyPath = readonly (string | number)[];

/** Records one thing that is wrong. The message ends in a remedy and never quotes a value, which may be a secret. */
export type Report = (path: KeyPath, message: string, level?: 'error' | 'warning') => void;

export const SPECIAL_SPACE = 'holds a non-breaking or other special space; retype the line with plain spaces';

export interface Problem {
  readonly file?: string;
  readonly line?: number;
  readonly key: string;
  readonly message: string;
}

/** Everything that is wrong with a config, one problem per line. */
export class ConfigError extends Error {
  constructor(readonly problems: readonly Problem[]) {
    super(problems.map(describeProblem).join('\n'));
  }
}

export function describeProblem({ file, line, key, message }: Problem): string {
  const place = file && line ? `${file}:${line}` : file;
  return [place, key, message].filter(Boolean).join(': ');
}

/** Such as `agents.weather.limits[0].window`. Characters that cannot be seen are spelled out. */
export function keyOf(path: KeyPath): string {
  return path
    .map((step, index) => (typeof step === 'number' ? `[${step}]` : index === 0 ? step : `.${step}`))
    .join('')
    .replace(/(?! )[\p{C}\p{Z}]/gu, (hidden) => `\\u{${hidden.codePointAt(0)?.toString(16)}}`);
}

interface Places {
  readonly problems?: readonly Problem[];
  locate?(path: KeyPath): Pick<Problem, 'file' | 'line'>;
}

/** Gathers one file's problems. `written` maps a key to the place where it was typed. */
export function collectProblems(places: Places | undefined, written = (path: KeyPath) => path) {
  const errors = [...(places?.problems ?? [])];
  const warnings: Problem[] = [];
  // One report for each key: a later one is usually a consequence, or the same default seen through another agent.
  const reported = new Set<string>();
  const suppressed = new Set<string>();
  const reportFirst: Report = (found, message, level = 'error') => {
    const path = written(found);
    const key = keyOf(path);
    if (!reported.has(level + key))
      (level === 'error' ? errors : warnings).push({ ...places?.locate?.(path), key, message });
    reported.add(level + key);
  };
  const report: Report = (path, ...rest) => {
    if (!suppressed.has(keyOf(written(path)))) reportFirst(path, ...rest);
  };
  return {
    errors,
    warnings,
    report,
    /** Reports on a suppressed key too. */
    reportFirst,
    suppress: (path: KeyPath) => void suppressed.add(keyOf(path)),
    sorted: () => errors.sort((a, b) => (a.line ?? 0) - (b.line ?? 0)),
  };
}

export const MISSING = 'is required; add it';
const BLANK = 'has no value; give it one, or remove the key';

const WANTED: Record<string, string> = {
  string: 'a single value, in quotes if it starts with [ or { or is true or false',
  number: 'a number in plain digits, such as 1000 or 0.5',
  int: 'a whole number',
  boolean: 'true or false',
  array: 'a list, such as [first, second]',
  object: 'indented "key: value" lines under it',
  record: 'indented "name: value" lines under it',
};

/** Messages for zod's generic issues. A key's own message, where it has one, takes precedence. */
export function explainIssue(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.input === undefined) return MISSING;
  if (issue.input === null) return BLANK;
  switch (issue.code) {
    case 'invalid_type':
      return `write ${WANTED[issue.expected] ?? issue.expected}`;
    case 'invalid_value': {
      const choices = issue.values.map(String);
      const meant = closest(String(issue.input), choices);
      return `${meant ? `did you mean "${meant}"? Write` : 'write'} one of: ${choices.join(', ')}`;
    }
    case 'too_small':
      if (issue.origin === 'array') return 'is an empty list; add an entry, or remove the key';
      return `write a number ${issue.inclusive ? 'of at least' : 'above'} ${issue.minimum}`;
    case 'too_big':
      return `write a number of at most ${issue.maximum}`;
    default:
      return undefined;
  }
}

export function reportIssues(issues: readonly z.core.$ZodIssue[], report: Report, base: KeyPath = []): void {
  for (const issue of issues) {
    const path = [...base, ...issue.path.filter((step) => typeof step !== 'symbol')];
    // Of a key's alternative forms, the one that was meant is the one whose own shape fits.
    const meant = issue.code === 'invalid_union' ? issue.errors.find((errors) => !errors.some(isWrongForm)) : undefined;
    if (meant) reportIssues(meant, report, path);
    else report(path, issue.message);
  }
}

function isWrongForm({ code, path, message }: z.core.$ZodIssue): boolean {
  if (path.length === 1) return message === MISSING;
  // A key with no value at all fits every form equally.
  if (message === MISSING || message === BLANK) return false;
  return path.length === 0 && code !== 'custom' && code !== 'too_small';
}

/** The known name that was most likely meant, if any is close. */
export function closest(typed: string, known: Iterable<string>): string | undefined {
  const fold = (name: string) => name.toLowerCase().replace(/[\s_-]/g, '');
  const wanted = fold(typed);
  let best: string | undefined;
  let bestDistance = Math.min(3, 1 + Math.floor(wanted.length / 3));
  for (const name of known) {
    if (Math.abs(name.length - typed.length) > 4) continue;
    const distance = editDistance(wanted, fold(name));
    if (distance < bestDistance) [best, bestDistance] = [name, distance];
  }
  return best;
}

/** Insertions, deletions, replacements and swaps of neighbours. */
function editDistance(a: string, b: string): number {
  const rows: number[][] = [];
  const at = (i: number, j: number) => (i === 0 || j === 0 ? i + j : (rows[i]?.[j] ?? Number.POSITIVE_INFINITY));
  for (let i = 1; i <= a.length; i++) {
    const row: number[] = [];
    rows[i] = row;
    for (let j = 1; j <= b.length; j++) {
      const swapped = i > 1 && j > 1 && a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1];
      const replace = swapped ? at(i - 2, j - 2) + 1 : at(i - 1, j - 1) + Number(a[i - 1] !== b[j - 1]);
      row[j] = Math.min(at(i - 1, j) + 1, at(i, j - 1) + 1, replace);
    }
  }
  return at(a.length, b.length);
}
