import { setTimeout as delay, setImmediate as nextTurn } from 'node:timers/promises';
import { endOfTurn } from '../util/end-of-turn.js';
import type { Shortages } from './shortages.js';
import type { Usage } from './usage.js';

/** From this part of the event loop's time, a caller or an agent is heavy. */
const HEAVY_LOAD = 0.15;
/** What all heavy users together get of one turn of the event loop: beside light users, and alone. */
const SLICE_MS = 1;
const SLICE_ALONE_MS = 10;
/** A step this long could not be sliced, so heavy users then pause for a multiple of it. */
const LONG_STEP_MS = 8;
const PAUSE_PER_STEP = 3;
const MAX_PAUSE_MS = 2000;
/** How long after a light user's last step the slices stay short, and the pauses go on. */
const SHORT_SLICES_MS = 1000;
const PAUSES_MS = 10_000;
/** A shorter wait is not worth reporting. */
const SLOWED_MS = 20;

interface Waiter {
  readonly since: number;
  readonly resume: () => void;
}

/** Shares the event loop. Light users never wait. Heavy ones take turns, in slices that leave the loop responsive. */
export class Scheduler {
  readonly #shortages: Shortages;
  /** In the order of their next turns. */
  readonly #queues = new Map<Usage, Waiter[]>();
  #isRunning = false;
  #turnBegan: number | undefined;
  #lightAt = Number.NEGATIVE_INFINITY;
  #lightUser: Usage | undefined;
  /** When a light user other than `#lightUser` last took a step. */
  #otherLightAt = Number.NEGATIVE_INFINITY;
  #pausedUntil = 0;

  constructor(shortages: Shortages) {
    this.#shortages = shortages;
  }

  spend(usage: Usage, ms: number): void {
    const now = performance.now();
    usage.spend(ms, now);
    if (ms > LONG_STEP_MS && isHeavy(usage, now) && this.#sinceLight(usage, now) < PAUSES_MS) {
      this.#pausedUntil = now + Math.min(ms * PAUSE_PER_STEP, MAX_PAUSE_MS);
    }
  }

  turn(usage: Usage, isCall: boolean, signal?: AbortSignal): Promise<void> | undefined {
    const now = performance.now();
    if (!isHeavy(usage, now)) {
      if (isCall) this.#sawLight(usage, now);
      return undefined;
    }
    if (!this.#isRunning && now >= this.#pausedUntil && this.#turnAge(now) < this.#sliceMs(usage, now))
      return undefined;
    if (signal?.aborted) return undefined;
    return new Promise((resolve) => {
      const resume = () => {
        signal?.removeEventListener('abort', resume);
        resolve();
      };
      signal?.addEventListener('abort', resume);
      const queue = this.#queues.get(usage) ?? [];
      this.#queues.set(usage, queue);
      queue.push({ since: now, resume });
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
    while (this.#queues.size > 0) {
      const pauseMs = this.#pausedUntil - performance.now();
      await (pauseMs > 0 ? delay(pauseMs) : nextTurn());
      const began = performance.now();
      for (const [usage, queue] of this.#queues) {
        const now = performance.now();
        if (now - began >= this.#sliceMs(usage, now) || now < this.#pausedUntil) break;
        const waiter = queue.shift();
        this.#queues.delete(usage);
        if (queue.length > 0) this.#queues.set(usage, queue);
        if (waiter && now - waiter.since > SLOWED_MS && this.#sinceLight(usage, now) < PAUSES_MS) {
          this.#shortages.report(usage.user, 'time', 'slowed', describeLoad(usage, now));
        }
        waiter?.resume();
        // A tick comes after every promise reaction, so by then the step is over.
        await new Promise((resolve) => process.nextTick(resolve));
      }
    }
    this.#isRunning = false;
  }

  #sawLight(usage: Usage, now: number): void {
    if (usage !== this.#lightUser) this.#otherLightAt = this.#lightAt;
    this.#lightUser = usage;
    this.#lightAt = now;
  }

  /** Every heavy user starts light, and must not be slowed for its own sake. */
  #sinceLight(usage: Usage, now: number): number {
    return now - (usage === this.#lightUser ? this.#otherLightAt : this.#lightAt);
  }

  #sliceMs(usage: Usage, now: number): number {
    return this.#sinceLight(usage, now) < SHORT_SLICES_MS ? SLICE_MS : SLICE_ALONE_MS;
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

/** At a heavy agent, only its main callers are heavy. */
function isHeavy(usage: Usage, now: number): boolean {
  const { caller, agent } = usage;
  if (caller.load(now) > HEAVY_LOAD) return true;
  const agentLoad = agent.load(now);
  return agentLoad > HEAVY_LOAD && isMainCaller(usage, now);
}

export function isMainCaller(usage: Usage, now: number): boolean {
  const { agent } = usage;
  return usage.load(now) >= Math.max(agent.topLoad, agent.load(now) / agent.users) / 2;
}

export function describeLoad({ caller, agent }: Usage, now: number): string {
  const [own, agents] = [caller, agent].map((it) => Math.min(Math.round(it.load(now) * 100), 100));
  return `the caller takes ${own}% of the event loop's time, and the agent's calls ${agents}%`;
}
