import { LRUCache } from 'lru-cache';
import type { AgentSettings } from '../config/settings.js';
import { Refusal } from '../model/refusal.js';
import { newWriteId } from './lifecycle/observation.js';
import { slotIndex, timeKey } from './storage/keys.js';
import type { TaskRepository } from './storage/repository.js';
import type { Entry } from './storage/store.js';

/** How long a send's slot outlives a gateway that died. */
const LEASE_MS = 30_000;
const MAX_LOCAL_CLIENTS = 10_000;

export function tooManyOpenTasks({ maxOpenTasksPerCaller: limit }: AgentSettings): Refusal {
  const message = `You have reached this agent's limit of ${limit} open tasks. Wait for one to end, or cancel one.`;
  return new Refusal('TOO_MANY_OPEN_TASKS', message, { headers: { 'retry-after': '5' } });
}

/** A slot in a client's quota, held by a send until its task is recorded or it turns out to start none. */
export class SlotLease {
  entry: Entry;
  readonly #token = `s:${newWriteId()}`;
  readonly #swap: (old: Entry, join: Entry[]) => void;
  #renewAt = 0;

  constructor(repository: TaskRepository, agent: AgentSettings, client: string, now: number) {
    this.entry = this.#entryAt(slotIndex(client), now);
    // A lease that cannot be written lapses by itself.
    this.#swap = (old, join) => void repository.commit(agent, { writes: [], leave: [old], join }).catch(() => {});
  }

  renew(now: number): void {
    if (now < this.#renewAt) return;
    const old = this.entry;
    this.entry = this.#entryAt(old.index, now);
    this.#swap(old, [this.entry]);
  }

  release(): void {
    this.#swap(this.entry, []);
  }

  #entryAt(index: string, now: number): Entry {
    this.#renewAt = now + LEASE_MS / 3;
    return { index, member: timeKey(now + LEASE_MS) + this.#token };
  }
}

/** This process's own count of the tasks started on public agents while the store is down. */
export class LocalSlots {
  /** By agent and client: when the slot of each send or task lapses. */
  readonly #held = new LRUCache<string, Map<object | string, number>>({ max: MAX_LOCAL_CLIENTS });

  take(agent: string, client: string, send: object, limit: number, now: number): boolean {
    const held = this.#held.get(`${agent} ${client}`) ?? new Map<object | string, number>();
    for (const [holder, until] of held) if (until <= now) held.delete(holder);
    if (held.size >= limit) return false;
    this.#held.set(`${agent} ${client}`, held.set(send, Infinity));
    return true;
  }

  /** Frees a send's slot or a task's, or passes a send's to the task that it left open. */
  release(agent: string, client: string, holder: object | string, openTaskId?: string, until = 0): void {
    const held = this.#held.get(`${agent} ${client}`);
    if (held?.delete(holder) && openTaskId !== undefined) held.set(openTaskId, until);
  }
}
