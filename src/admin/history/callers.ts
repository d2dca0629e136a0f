import { ANONYMOUS_NAME } from '../../model/caller.js';
import { firstStep, STEPS, stepAt } from './window.js';

const MAX_CALLERS_PER_STEP = 50;

/** The callers who were too many to count one by one. */
export const OTHERS = '(others)';

export interface CallerCounts {
  caller: string;
  calls: number;
  errors: number;
}

/** Who called within the window. Callers beyond the bound are counted together. */
export class Callers {
  readonly #steps: { step: number; callers: Map<string, CallerCounts> }[] = [];

  add(name: string | undefined, isError: boolean, now: number): void {
    const step = stepAt(now);
    let slot = this.#steps[step % STEPS];
    if (slot?.step !== step) {
      slot = { step, callers: new Map() };
      this.#steps[step % STEPS] = slot;
    }
    const { callers } = slot;
    const caller = name ?? ANONYMOUS_NAME;
    const counts = callers.get(caller) ?? countsOf(callers, callers.size < MAX_CALLERS_PER_STEP ? caller : OTHERS);
    counts.calls++;
    if (isError) counts.errors++;
  }

  read(now: number): CallerCounts[] {
    const totals = new Map<string, CallerCounts>();
    for (const { callers } of this.#steps.filter(({ step }) => step >= firstStep(now))) {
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
