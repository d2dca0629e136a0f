/** A full log drops this part of itself at once, so that adding a call costs little. */
const TRIMMED_PART = 0.2;

interface Entry {
  readonly agent: string;
  readonly caller?: string;
  readonly endedAt: number;
}

/** The latest calls, up to a bound. The busiest pairs of agent and caller give way, so a flood pushes out only itself. */
export class CallLog<Call extends Entry> {
  /** When the latest of the dropped calls ended. */
  droppedUpTo = Number.NEGATIVE_INFINITY;
  readonly #capacity: number;
  #calls: Call[] = [];

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  /** Oldest first. */
  get calls(): readonly Call[] {
    return this.#calls;
  }

  /** Calls that ended before `countedFrom` are in no figure, and go first. */
  add(call: Call, countedFrom: number): void {
    if (this.#calls.length >= this.#capacity) this.#trim(countedFrom);
    this.#calls.push(call);
  }

  #trim(countedFrom: number): void {
    const calls = this.#calls;
    const counts = new Map<string, Map<string | undefined, number>>();
    // A call's depth is how many later calls its pair has made. The deepest go.
    const depths = new Uint32Array(calls.length);
    for (let index = calls.length - 1; index >= 0; index--) {
      const { agent, caller, endedAt } = calls[index] as Call;
      const callers = counts.get(agent) ?? new Map<string | undefined, number>();
      const depth = callers.get(caller) ?? 0;
      counts.set(agent, callers.set(caller, depth + 1));
      depths[index] = endedAt < countedFrom ? calls.length : depth;
    }
    const kept = Math.floor(calls.length * (1 - TRIMMED_PART));
    const sorted = depths.toSorted();
    const limit = sorted[kept] ?? 0;
    // Of those at the limit, the oldest go.
    let spare = sorted.lastIndexOf(limit) + 1 - kept;
    this.#calls = calls.filter(({ endedAt }, index) => {
      const depth = depths[index] ?? 0;
      if (depth < limit || (depth === limit && spare-- <= 0)) return true;
      this.droppedUpTo = Math.max(this.droppedUpTo, endedAt);
      return false;
    });
  }
}
