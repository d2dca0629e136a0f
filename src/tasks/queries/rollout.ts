import { setImmediate as nextTurn } from 'node:timers/promises';
import { isOpen } from '../lifecycle/records.js';
import { readTask } from '../storage/format.js';
import { DUE_OPEN, ENDINGS, nameOf, releaseIndex, timeKey } from '../storage/keys.js';
import type { TaskStore } from '../storage/store.js';
import type { Endings, OpenTasks } from '../types.js';

const BATCH = 250;
const MAX_COUNTED = 200_000;
/** A count is reused for this many times as long as it took, so a page left open costs little at any size. */
const REUSE_FACTOR = 20;
const MIN_REUSED_MS = 50;

/** Counts open tasks from their records when the operator asks, which spares every task the cost of another index. */
export class OpenTaskCounter {
  readonly #store: TaskStore;
  readonly #counts = new Map<string, Promise<OpenTasks>>();

  constructor(store: TaskStore) {
    this.#store = store;
  }

  count(agent: string): Promise<OpenTasks> {
    const known = this.#counts.get(agent);
    if (known) return known;
    const began = performance.now();
    const forget = () => void this.#counts.delete(agent);
    const counting = this.#scan(agent);
    this.#counts.set(agent, counting);
    counting.then(() => {
      const tookMs = performance.now() - began;
      if (tookMs < MIN_REUSED_MS) forget();
      else setTimeout(forget, tookMs * REUSE_FACTOR).unref();
    }, forget);
    return counting;
  }

  async #scan(agent: string): Promise<OpenTasks> {
    const [byReplica, byRelease] = [new Map<string, number>(), new Map<string, number>()];
    const add = (counts: Map<string, number>, key?: string) => key && counts.set(key, (counts.get(key) ?? 0) + 1);
    // A task that is rescheduled meanwhile comes up again.
    const seen = new Set<string>();
    for (let from = '', read = 0; read < MAX_COUNTED; read += BATCH) {
      const [members = []] = await this.#store.range(agent, [DUE_OPEN], { from, limit: BATCH });
      const names = members.map(nameOf).filter((name) => !seen.has(name) && seen.add(name));
      for (const task of (await this.#store.read(agent, names)).map(readTask)) {
        if (!isOpen(task?.lifecycle)) continue;
        add(byReplica, task.replica);
        add(byRelease, task.release);
      }
      if (members.length < BATCH) return { byReplica, byRelease, isPartial: false };
      from = `${members.at(-1)} `;
      await nextTurn();
    }
    return { byReplica, byRelease, isPartial: true };
  }
}

/** How the tasks that began on a release have ended since a time. */
export async function countEndings(store: TaskStore, agent: string, release: string, since: number): Promise<Endings> {
  const indexes = ENDINGS.map((ending) => releaseIndex(release, ending));
  const [completed = 0, failed = 0, canceled = 0, rejected = 0, abandoned = 0] = await store.count(
    agent,
    indexes,
    timeKey(since),
  );
  return { completed, failed, canceled, rejected, abandoned };
}
