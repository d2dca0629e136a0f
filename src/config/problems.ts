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
