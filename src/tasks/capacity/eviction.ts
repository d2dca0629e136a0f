import { isNewerFormat } from '../storage/format.js';
import { contextName, DUE_CLOSED, isTaskName, nameOf } from '../storage/keys.js';
import type { TaskStore } from '../storage/store.js';
import { type Changes, TaskTransaction } from '../storage/transaction.js';
import { isExpendable } from './census.js';

const BATCH = 100;

/** Deletes anonymous callers' finished tasks before their time, oldest first, with their contexts. */
export class Eviction {
  readonly #store: TaskStore;
  /** By agent: how far its records have been looked through, so that owned ones are not read again and again. */
  readonly #from = new Map<string, string>();
  #batch = BATCH;

  constructor(store: TaskStore) {
    this.#store = store;
  }

  /** Looks at one batch of an agent's records. `isLast` says that the next call starts over. */
  async next(agent: string): Promise<{ taskIds: string[]; isLast: boolean }> {
    const limit = this.#batch;
    // A full disk may have room only for a small transaction, so a batch that fails is followed by one record.
    this.#batch = 1;
    const [members = []] = await this.#store.range(agent, [DUE_CLOSED], { from: this.#from.get(agent), limit });
    const tasks = await this.#delete(agent, members.map(nameOf));
    const contexts = tasks.flatMap(({ contextId }) => (contextId === undefined ? [] : [contextName(contextId)]));
    await this.#delete(agent, [...new Set(contexts)]);
    this.#batch = Math.min(limit * 2, BATCH);
    const isLast = members.length < limit;
    if (isLast) this.#from.delete(agent);
    else this.#from.set(agent, `${members.at(-1)} `);
    return { taskIds: tasks.map(({ id }) => id), isLast };
  }

  async #delete(agent: string, names: readonly string[]) {
    if (names.length === 0) return [];
    const texts = await this.#store.read(agent, names);
    const contexts = names.filter((name) => !isTaskName(name));
    const tasksIn = contexts.length > 0 ? await this.#store.range(agent, contexts, { limit: 1 }) : [];
    const inUse = new Set(contexts.filter((_, nth) => tasksIn[nth]?.length));
    const changes: Changes = { writes: [], leave: [], join: [] };
    const tasks = names.flatMap((name, nth) => {
      if (inUse.has(name) || isNewerFormat(texts[nth])) return [];
      const transaction = new TaskTransaction().load([name], [texts[nth]]);
      const record = transaction.task ?? transaction.context;
      if (!record || !isExpendable(record)) return [];
      transaction.stage({}, changes);
      return transaction.task ?? [];
    });
    if (changes.writes.length === 0) return [];
    return (await this.#store.commit(agent, { ...changes, keepMs: 0, frees: true })) === 'done' ? tasks : [];
  }
}
