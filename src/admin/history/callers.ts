const MINUTES = 5;
const MAX_CALLERS_PER_MINUTE = 50;

/** Cannot be a consumer's name or `issuer:subject`. */
export const ANONYMOUS = '(anonymous)';
/** The callers who were too many to count one by one. */
export const OTHERS = '(others)';

export interface CallerCounts {
  caller: string;
  calls: number;
  errors: number;
}

/** Callers are counted by whole minutes, so their window is up to a minute shorter than that of the traffic. */
export const callersSince = (now: number) => (Math.floor(now / 60_000) - MINUTES + 1) * 60_000;

/** Who called one agent in the last few minutes. Callers beyond the bound are counted together. */
export class Callers {
  readonly #minutes: { minute: number; callers: Map<string, CallerCounts> }[] = [];

  add(name: string | undefined, isError: boolean, now: number): void {
    const minute = Math.floor(now / 60_000);
    let slot = this.#minutes[minute % MINUTES];
    if (slot?.minute !== minute) {
      slot = { minute, callers: new Map() };
      this.#minutes[minute % MINUTES] = slot;
    }
    const { callers } = slot;
    const caller = name ?? ANONYMOUS;
    const counts = callers.get(caller) ?? countsOf(callers, callers.size < MAX_CALLERS_PER_MINUTE ? caller : OTHERS);
    counts.calls++;
    if (isError) counts.errors++;
  }

  read(now: number): CallerCounts[] {
    const totals = new Map<string, CallerCounts>();
    for (const { callers } of this.#minutes.filter(({ minute }) => minute * 60_000 >= callersSince(now))) {
      for (const { caller, calls, errors } of callers.values()) {
        const total = countsOf(totals, caller);
        total.calls += calls;
        total.errors += errors;
      }
    }
    return [...totals.values()].sort((a, b) => b.calls - a.calls);
  }
}

function countsOf(callers: Map<string, CallerCounts>, caller: string): CallerCounts {
  const counts = callers.get(caller) ?? { caller, calls: 0, errors: 0 };
  callers.set(caller, counts);
  return counts;
}
