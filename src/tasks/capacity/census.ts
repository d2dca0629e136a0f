import { setImmediate as nextTurn } from 'node:timers/promises';
import { type Stored, samplePositions } from '../../model/store-space.js';
import { type ContextRecord, isFinished, type TaskRecord } from '../lifecycle/records.js';
import { eachAgent } from '../queries/scan.js';
import { isNewerFormat } from '../storage/format.js';
import { addEntries, DUE_CLOSED, DUE_OPEN, keyOf, nameOf, OWNER_RANKING, timeOf } from '../storage/keys.js';
import type { Entry, TaskStore } from '../storage/store.js';
import { TaskTransaction } from '../storage/transaction.js';

/** Records read for one census. A caller who holds a tenth of the store is then judged to within a few percent. */
const SAMPLE_SIZE = 2_000;
/** About what either store adds to a key. */
const KEY_BYTES = 100;
const OWNER_RECORD_BYTES = 400;
const TOP_OWNERS = 100;
const RECORDS_PER_TURN = 100;

/** Nobody owns it, and nothing more is expected of it. */
export function isExpendable({ owner, lifecycle }: ContextRecord & Partial<TaskRecord>): boolean {
  return !owner && (!lifecycle || isFinished(lifecycle) || lifecycle.liveness?.condition === 'abandoned');
}

/** Who stores how many bytes. It is estimated when the store runs short, so that calls keep no counters. */
export class Census {
  /** By agent. */
  readonly expendable = new Map<string, number>();
  /** By agent, then by the key of a caller's id. */
  readonly #bytes = new Map<string, Map<string, number>>();
  readonly #byCaller = new Map<string, number>();

  static async take(store: TaskStore, agents: readonly string[], others: readonly Stored[]): Promise<Census> {
    const census = new Census();
    for (const { agent, callerId, bytes } of others) census.#add(agent, keyOf(callerId), bytes);
    const counts = new Map<string, number[]>();
    await eachAgent(agents, async (agent) => void counts.set(agent, await store.count(agent, [DUE_OPEN, DUE_CLOSED])));
    const total = [...counts.values()].flat().reduce((sum, count) => sum + count, 0);
    await eachAgent(agents, async (agent) => {
      for (const [nth, index] of [DUE_OPEN, DUE_CLOSED].entries()) {
        const count = counts.get(agent)?.[nth] ?? 0;
        if (count > 0) await census.#sample(store, agent, index, count, Math.ceil((SAMPLE_SIZE * count) / total));
      }
      const [ranks = []] = await store.range(agent, [OWNER_RANKING], { limit: TOP_OWNERS, descending: true });
      for (const rank of ranks) census.#add(agent, nameOf(rank), timeOf(rank) * OWNER_RECORD_BYTES);
    });
    return census;
  }

  /** A caller's bytes at every agent. Anonymous callers count as one caller for each agent. */
  ofCaller(agent: string, callerId: string | undefined): number {
    return (callerId ? this.#byCaller.get(keyOf(callerId)) : this.#bytes.get(agent)?.get('')) ?? 0;
  }

  /** What an agent's callers store, but for those who each have over `heavy` bytes. */
  ofLightCallers(agent: string, heavy: number): number {
    let sum = 0;
    for (const bytes of this.#bytes.get(agent)?.values() ?? []) if (bytes <= heavy) sum += bytes;
    return sum;
  }

  async #sample(store: TaskStore, agent: string, index: string, count: number, size: number): Promise<void> {
    const names = (await store.membersAt(agent, index, samplePositions(count, size))).map(nameOf);
    const texts = names.length > 0 ? await store.read(agent, names) : [];
    for (const [nth, name] of names.entries()) {
      if (nth % RECORDS_PER_TURN === RECORDS_PER_TURN - 1) await nextTurn();
      const text = texts[nth];
      if (text === undefined || isNewerFormat(text)) continue;
      const { task, context } = new TaskTransaction().load([name], [text]);
      const record = task ?? context;
      if (!record) continue;
      const entries: Entry[] = [];
      addEntries(entries, name, record);
      const keys = [name + text, ...entries.map((entry) => entry.index + entry.member)];
      const bytes = (keys.reduce((sum, key) => sum + key.length + KEY_BYTES, 0) * count) / names.length;
      this.#add(agent, keyOf(record.owner ?? ''), bytes);
      if (isExpendable(record)) this.expendable.set(agent, (this.expendable.get(agent) ?? 0) + bytes);
    }
  }

  #add(agent: string, key: string, bytes: number): void {
    const callers = this.#bytes.get(agent) ?? new Map<string, number>();
    this.#bytes.set(agent, callers.set(key, (callers.get(key) ?? 0) + bytes));
    this.#byCaller.set(key, (this.#byCaller.get(key) ?? 0) + bytes);
  }
}
