import { setTimeout as delay, setImmediate as nextTurn } from 'node:timers/promises';
import { endOfTurn } from '../util/end-of-turn.js';
import type { Shortages } from './shortages.js';
import type { Usage } from './usage.js';

/** From this part of the event loop's time, a caller or an agent is heavy. */
const HEAVY_LOAD = 0.15;
/** What all heavy users together get of one turn of the event loop: beside light users, and alone. */
const SLICE_MS = 1;
const SLICE_ALONE_MS = 10;
/** A step this long is bulk work. Slices cannot bound that, so it is followed by a multiple of its time in pause. */
export const LONG_STEP_MS = 8;
const PAUSE_PER_STEP = 3;
const MAX_PAUSE_MS = 2000;
/** A pause is slept in parts, because a waiter that it does not hold may come meanwhile. */
const PAUSE_PART_MS = 2;
/** How long after another user's last step the slices stay short, and the pauses go on. */
const SHORT_SLICES_MS = 1000;
const PAUSES_MS = 10_000;
/** A shorter wait is not worth reporting. */
const SLOWED_MS = 20;

interface Waiter {
  readonly since: number;
  /** The work that the step sets off for later turns, which timing it would miss. */
  readonly laterMs: number;
  readonly resume: () => void;
}

/** When someone last took a step, other than the user who asks: nobody is slowed for its own sake. */
class LastSeen {
  #user: Usage | undefined;
  #at = Number.NEGATIVE_INFINITY;
  #otherAt = Number.NEGATIVE_INFINITY;

  saw(usage: Usage, now: number): void {
    if (usage !== this.#user) this.#otherAt = this.#at;
    this.#user = usage;
    this.#at = now;
  }

  msAgo(asker: Usage, now: number): number {
    return now - (asker === this.#user ? this.#otherAt : this.#at);
  }
}

/** Shares the event loop. Light users never wait. Heavy ones take turns, in slices that leave the loop responsive. */
export class Scheduler {
  readonly #shortages: Shortages;
  /** In the order of their next turns. */
  readonly #queues = new Map<Usage, Waiter[]>();
  readonly #light = new LastSeen();
  readonly #notBulk = new LastSeen();
  #isRunning = false;
  #turnBegan: number | undefined;
  /** One pause for all who do bulk work, or enough of them would fill each other's. */
  #pausedUntil = 0;

  constructor(shortages: Shortages) {
    this.#shortages = shortages;
  }

  spend(usage: Usage, ms: number, isBulk = ms > LONG_STEP_MS): void {
    const now = performance.now();
    usage.spend(ms, now);
    if (!isBulk || !isHeavy(usage, now)) return;
    usage.bulkAt = now;
    if (this.#notBulk.msAgo(usage, now) > PAUSES_MS) return;
    this.#pausedUntil = Math.min(Math.max(this.#pausedUntil, now) + ms * PAUSE_PER_STEP, now + MAX_PAUSE_MS);
  }

  turn(usage: Usage, isCall: boolean, signal?: AbortSignal, laterMs = 0): Promise<void> | undefined {
    const now = performance.now();
    const isLight = !isHeavy(usage, now);
    if (isCall && !doesBulk(usage, now)) {
      this.#notBulk.saw(usage, now);
      if (isLight) this.#light.saw(usage, now);
    }
    if (isLight || signal?.aborted) return undefined;
    // Only the queue measures a step to its end. Alone, calls may skip it, and so move in step.
    const mustQueue = this.#queues.has(usage) || this.#isPaused(usage, now) || this.#sliceMs(usage, now) === SLICE_MS;
    if (!mustQueue && this.#turnAge(now) < SLICE_ALONE_MS) return undefined;
    return new Promise((resolve) => {
      const resume = () => {
        signal?.removeEventListener('abort', resume);
        resolve();
      };
      signal?.addEventListener('abort', resume);
      const queue = this.#queues.get(usage) ?? [];
      this.#queues.set(usage, queue);
      // The many equal callers of a busy agent would fall behind if a turn started only one of their calls.
      queue.push({ since: now, laterMs: usage.caller.load(now) > HEAVY_LOAD ? laterMs : 0, resume });
      if (!this.#isRunning) void this.#run();
    });
  }

  /** How long the user's oldest step has waited. */
  waitedMs(usage: Usage): number {
    const since = this.#queues.get(usage)?.[0]?.since;
    return since === undefined ? 0 : performance.now() - since;
  }

  async #run(): Promise<void> {
    this.#isRunning = true;
    for (let steps = 1; this.#queues.size > 0; ) {
      await (steps > 0 ? nextTurn() : delay(PAUSE_PART_MS));
      steps = 0;
      const began = performance.now();
      let laterMs = 0;
      for (const [usage, queue] of this.#queues) {
        const now = performance.now();
        if (this.#isPaused(usage, now)) continue;
        if (steps++ > 0 && now - began + laterMs >= this.#sliceMs(usage, now)) break;
        const waiter = queue.shift();
        this.#queues.delete(usage);
        if (queue.length > 0) this.#queues.set(usage, queue);
        const others = doesBulk(usage, now) ? this.#notBulk : this.#light;
        if (waiter && now - waiter.since > SLOWED_MS && others.msAgo(usage, now) < PAUSES_MS) {
          this.#shortages.report(usage.user, 'time', 'slowed', describeLoad(usage, now));
        }
        laterMs += waiter?.laterMs ?? 0;
        waiter?.resume();
        // A tick comes after every promise reaction, so by then the step is over.
        await new Promise((resolve) => process.nextTick(resolve));
      }
    }
    this.#isRunning = false;
  }

  #isPaused(usage: Usage, now: number): boolean {
    return now + PAUSE_PART_MS < this.#pausedUntil && doesBulk(usage, now);
  }

  #sliceMs(usage: Usage, now: number): number {
    const others = doesBulk(usage, now) ? this.#notBulk : this.#light;
    return others.msAgo(usage, now) < SHORT_SLICES_MS ? SLICE_MS : SLICE_ALONE_MS;
  }

  #turnAge(now: number): number {
    if (this.#turnBegan === undefined) {
      this.#turnBegan = now;
      void endOfTurn().then(this.#endTurn);
    }
    return now - this.#turnBegan;
  }

  readonly #endTurn = () => {
    this.#turnBegan = undefined;
  };
}

const doesBulk = ({ bulkAt }: Usage, now: number) => now - bulkAt < MAX_PAUSE_MS;

/** At a heavy agent, only its main callers are heavy. */
function isHeavy(usage: Usage, now: number): boolean {
  return usage.caller.load(now) > HEAVY_LOAD || (usage.agent.load(now) > HEAVY_LOAD && isMainCaller(usage, now));
}

export function isMainCaller(usage: Usage, now: number): boolean {
  const { agent } = usage;
  return usage.load(now) >= Math.max(agent.topLoad, agent.load(now) / agent.users) / 2;
}

export function describeLoad({ caller, agent }: Usage, now: number): string {
  const [own, agents] = [caller, agent].map((it) => Math.min(Math.round(it.load(now) * 100), 100));
  return `the caller takes ${own}% of the event loop's time, and the agent's calls ${agents}%`;
}
