/** Calls that leave the window within one such part of it are counted together. Limits up to this are exact. */
export const WINDOW_PARTS = 32;

export interface WindowUsage {
  /** Includes the call itself when it was admitted. */
  readonly used: number;
  /** Until more calls are allowed than now. */
  readonly resetsInMs: number;
}

/**
 * The calls of the last window, in a size that does not depend on the limit. A group of calls leaves the window with
 * its latest, so a call may be counted a little too long, and never too briefly. The Redis script does the same.
 */
export class SlidingWindow {
  /** For each group, oldest first: when it leaves the window, then how many calls it has. */
  readonly #groups: number[];

  constructor(groups: number[] = []) {
    this.#groups = groups;
  }

  usage(now: number, max: number, windowMs: number): WindowUsage {
    const groups = this.#groups;
    while ((groups[0] ?? Number.POSITIVE_INFINITY) <= now) groups.splice(0, 2);
    let used = 0;
    let resetsAt = now + windowMs;
    // From the newest, because after a limit is lowered several groups must leave before a call fits.
    for (let at = groups.length - 2; at >= 0; at -= 2) {
      if (used < max) resetsAt = groups[at] ?? resetsAt;
      used += groups[at + 1] ?? 0;
    }
    return { used, resetsInMs: resetsAt - now };
  }

  add(now: number, max: number, windowMs: number): void {
    const groups = this.#groups;
    const last = groups.at(-2) ?? Number.NEGATIVE_INFINITY;
    const leavesAt = Math.max(now + windowMs, last);
    const partMs = max > WINDOW_PARTS ? windowMs / WINDOW_PARTS : 1;
    const joins = Math.floor(last / partMs) === Math.floor(leavesAt / partMs);
    const earlier = joins ? (groups.splice(-2)[1] ?? 0) : 0;
    groups.push(leavesAt, earlier + 1);
  }

  removeLatest(): void {
    const [leavesAt, calls] = this.#groups.splice(-2);
    if (leavesAt !== undefined && calls !== undefined && calls > 1) this.#groups.push(leavesAt, calls - 1);
  }
}
