import { z } from 'zod';

const MILLISECONDS = unitTable({
  ms: 1,
  's sec secs second seconds': 1e3,
  'm min mins minute minutes': 6e4,
  'h hr hrs hour hours': 36e5,
  'd day days': 864e5,
  'w week weeks': 6048e5,
});
const BYTES = unitTable({ b: 1, kb: 1e3, mb: 1e6, gb: 1e9, 'kib ki': 2 ** 10, 'mib mi': 2 ** 20, 'gib gi': 2 ** 30 });
const TERM = /(\d+(?:\.\d+)?)\s*([a-z]+)\s*/g;

function unitTable(spellings: Record<string, number>): Map<string, number> {
  return new Map(
    Object.entries(spellings).flatMap(([names, factor]) => names.split(' ').map((name) => [name, factor])),
  );
}

/** The sum of terms such as `1h 30m`, or NaN. */
function amountOf(text: string, units: Map<string, number>): number {
  const lower = text.trim().toLowerCase();
  if (lower === '0') return 0;
  if (lower === '' || lower.replace(TERM, '') !== '') return Number.NaN;
  const terms = [...lower.matchAll(TERM)].map(
    ([, count, unit = '']) => Number(count) * (units.get(unit) ?? Number.NaN),
  );
  return Math.round(terms.reduce((sum, term) => sum + term));
}

/** Text that `read` turns into a value. It calls `refuse` with the remedy when it cannot. */
export function textAs<Value>(read: (text: string, refuse: (remedy: string) => never) => Value) {
  return z.string().transform((text, context) =>
    read(text.trim(), (message) => {
      context.addIssue({ code: 'custom', message });
      return z.NEVER;
    }),
  );
}

export function durationUpTo(longest: string, { orZero = false } = {}) {
  const limit = amountOf(longest, MILLISECONDS);
  return textAs((text, refuse) => {
    if (/\d\s*M\b/.test(text)) return refuse('"M" could mean months or minutes; write days (30d) or minutes (30m)');
    const amount = amountOf(text, MILLISECONDS);
    if (Number.isNaN(amount)) return refuse('write a number with a unit, such as 500ms, 30s, 1m, 2h or 7d');
    if (amount === 0 && !orZero) return refuse('cannot be zero; write 1ms or more');
    return amount > limit ? refuse(`is too long; write ${longest} or less`) : amount;
  });
}

// Durations are in milliseconds. A timer set beyond 2^31 ms, a little over 24 days, would fire at once.
export const duration = durationUpTo('24d');
export const durationOrZero = durationUpTo('24d', { orZero: true });
/** Compared with the clock, never given to a timer. */
export const longDuration = durationUpTo('3650d');

/** Bytes. */
export function sizeUpTo(largest: string) {
  const limit = amountOf(largest, BYTES);
  return textAs((text, refuse) => {
    const amount = amountOf(text, BYTES);
    if (!(amount > 0)) return refuse('write a number above zero with a unit, such as 512KiB, 10MB or 10MiB');
    return amount > limit ? refuse(`is too large; write ${largest} or less`) : amount;
  });
}

export const text = z.string().trim().min(1, 'is empty; give it a value');

/** Trimmed, because a secret that comes from a file usually ends in a newline. */
export const secret = z
  .string()
  .trim()
  .min(1, 'a secret cannot be empty; give it a value')
  .refine((value) => !/\p{Cc}/u.test(value), 'holds a line break or control character; write it on one line');

/** The loader makes it absolute, from the config file's folder. */
export const filePath = text.meta({ format: 'path' });
export const filePathOrUrl = text.meta({ format: 'path-or-url' });

/** Scopes are quoted in WWW-Authenticate, and joined by spaces. */
export const scopes = z.array(
  text.regex(/^[!#-[\]-~]*$/, 'write each scope as an entry of its own, in ASCII with no spaces or quotes'),
);

// Agent names go into URL paths, metric labels and store keys. Starting with a letter or digit keeps them apart from
// `.well-known` and from the labels that the gateway reserves, such as `_NONE`.
const PLAIN_NAME = /^[A-Za-z0-9][A-Za-z0-9._-]{0,126}$/;
// Consumer names also travel in a request header, and are Basic user names.
const CONSUMER_NAME = /^[A-Za-z0-9][A-Za-z0-9._@+-]{0,127}$/;

/** For agents and issuers. */
export function nameProblem(name: string): string | undefined {
  if (PLAIN_NAME.test(name)) return undefined;
  return 'choose a name of up to 127 ASCII letters, digits, ".", "_" and "-" that starts with a letter or digit';
}

export function consumerNameProblem(name: string): string | undefined {
  if (name.includes(':')) return 'a consumer\'s name cannot hold ":", which marks issuer:subject; choose another';
  if (CONSUMER_NAME.test(name)) return undefined;
  return 'choose a name of up to 128 ASCII letters, digits, ".", "_", "@", "+" and "-" that starts with a letter or digit';
}
