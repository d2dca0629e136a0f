/** Each holds a connection to its agent. No caller or agent can take more than a part of the whole. */
export const MAX_DETACHED_SENDS = { caller: 64, agent: 256, all: 1024 };

/** Counts the blocking sends that go on after their callers have left. */
export class DetachedSends {
  readonly #counts = new Map<string, number>();

  /** Returns what gives the place back, or nothing when there is no room. */
  take(agent: string, client: string): (() => void) | undefined {
    const limits = [
      [`caller ${client}`, MAX_DETACHED_SENDS.caller],
      [`agent ${agent}`, MAX_DETACHED_SENDS.agent],
      ['all', MAX_DETACHED_SENDS.all],
    ] as const;
    if (limits.some(([key, limit]) => (this.#counts.get(key) ?? 0) >= limit)) return undefined;
    const add = (change: number) => {
      for (const [key] of limits) {
        const count = (this.#counts.get(key) ?? 0) + change;
        if (count > 0) this.#counts.set(key, count);
        else this.#counts.delete(key);
      }
    };
    add(1);
    return () => add(-1);
  }
}
