export const PHASES = ['request', 'reply'] as const;

export type Phase = (typeof PHASES)[number];

/** The last two are a check that could not be made, under `failure: deny` and `failure: allow`. */
export const DECISIONS = ['pass', 'replace', 'deny', 'failed_closed', 'failed_open'] as const;

export type Decision = (typeof DECISIONS)[number];

interface Guarded {
  readonly guardrails: readonly { readonly phases: readonly Phase[] }[];
}

export function isGuarded({ guardrails }: Guarded, phase: Phase): boolean {
  return guardrails.length > 0 && guardrails.some(({ phases }) => phases.includes(phase));
}

/** The decisions about one call or notification. */
export class DecisionTally {
  readonly #counts = new Map<string, number>();

  add(phase: Phase, decision: Decision): void {
    const key = `${phase} ${decision}`;
    this.#counts.set(key, (this.#counts.get(key) ?? 0) + 1);
  }

  /** Such as "request pass: 1, reply replace: 2". */
  get summary(): string | undefined {
    return Array.from(this.#counts, ([key, count]) => `${key}: ${count}`).join(', ') || undefined;
  }
}
