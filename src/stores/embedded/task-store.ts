import type { Cap, Commit, CommitResult, Range, RecordText, TaskStore } from '../../tasks/storage/store.js';
import type { EmbeddedDatabase } from './database.js';
import { keysAt } from './sample.js';

/** LMDB counts by walking, so the size of an index this large is remembered. */
const LARGE_INDEX = 1_000;
const MAX_SIZES = 10_000;
/** Sorts after every member. */
const LAST = '\x7f';
const NO_VALUE = new Uint8Array();

/**
 * A record's key is `agent TAB name`, and an index member's is `agent TAB index TAB member`. One process owns the
 * store, so a record that has no write in flight can be compared here and then written on LMDB's thread.
 * As on one connection to Redis, a read sees the commits made before it, even those that nobody waited for.
 */
export class EmbeddedTaskStore implements TaskStore {
  readonly #db: EmbeddedDatabase;
  /** By the key of each record that is being written. */
  readonly #inFlight = new Map<string, Promise<unknown>>();
  /** Each agent's newest write, while it is in flight. */
  readonly #newest = new Map<string, Promise<unknown>>();
  /** By the prefix of an index's keys. A size includes the commits in flight. */
  readonly #sizes = new Map<string, { size: number; isKnown: boolean }>();

  constructor(database: EmbeddedDatabase) {
    this.#db = database;
  }

  async read(agent: string, names: readonly string[]): Promise<RecordText[]> {
    const keys = names.map((name) => `${agent}\t${name}`);
    if (this.#writeOf(keys)) await this.#newest.get(agent);
    this.#db.assertWritable({ unlessFull: names.length > 0 });
    return keys.map((key) => this.#db.tasks.get(key));
  }

  async commit(agent: string, commit: Commit): Promise<CommitResult> {
    const { writes, cap } = commit;
    const keys = writes.map(({ name }) => `${agent}\t${name}`);
    for (let earlier = this.#writeOf(keys); earlier; earlier = this.#writeOf(keys)) await earlier;
    this.#db.assertWritable({ unlessFull: commit.frees });
    const current = keys.map((key) => this.#db.tasks.get(key));
    if (writes.some(({ expected }, nth) => expected !== current[nth])) return current;

    if (this.#sizes.size > 0) this.#adjustSizes(agent, commit);
    const apply = () => this.#apply(agent, commit);
    // A cap must count the members that other commits in flight add, which only the transaction itself can see.
    const written = cap
      ? this.#db.transaction(() => (this.#isFull(agent, cap) ? 'full' : apply()))
      : this.#db.batch(apply);
    // Its failure is not that of those who wait for it.
    const over = written.catch(() => {});
    for (const key of keys) this.#inFlight.set(key, over);
    this.#newest.set(agent, over);
    try {
      return (await written) ?? 'done';
    } catch (error) {
      this.#sizes.clear();
      throw error;
    } finally {
      for (const key of keys) if (this.#inFlight.get(key) === over) this.#inFlight.delete(key);
      if (this.#newest.get(agent) === over) this.#newest.delete(agent);
    }
  }

  async range(agent: string, indexes: readonly string[], range: Range): Promise<string[][]> {
    await this.#newest.get(agent);
    return indexes.map((index) => this.#members(prefixOf(agent, index), range));
  }

  async count(agent: string, indexes: readonly string[], from?: string): Promise<number[]> {
    await this.#newest.get(agent);
    return indexes.map((index) => {
      const prefix = prefixOf(agent, index);
      return from === undefined ? this.#size(prefix) : this.#count(prefix, from);
    });
  }

  async membersAt(agent: string, index: string, positions: readonly number[]): Promise<string[]> {
    const prefix = prefixOf(agent, index);
    return (await keysAt(this.#db.indexes, prefix, prefix + LAST, positions)).map((key) => key.slice(prefix.length));
  }

  /** One process owns the store. */
  async lockSweep(): Promise<boolean> {
    return true;
  }

  agents(): string[] {
    const agents: string[] = [];
    for (let start = ' '; ; start = `${agents.at(-1)}\n`) {
      const [key] = this.#db.indexes.getKeys({ start, limit: 1 });
      if (key === undefined) return agents;
      agents.push(key.slice(0, key.indexOf('\t')));
    }
  }

  #writeOf(keys: readonly string[]): Promise<unknown> | undefined {
    const key = keys.find((each) => this.#inFlight.has(each));
    return key === undefined ? undefined : this.#inFlight.get(key);
  }

  #apply(agent: string, { writes, leave, join }: Commit): undefined {
    const { tasks, indexes } = this.#db;
    for (const { name, text } of writes) {
      void (text === undefined ? tasks.remove(`${agent}\t${name}`) : tasks.put(`${agent}\t${name}`, text));
    }
    for (const { index, member } of leave) void indexes.remove(prefixOf(agent, index) + member);
    for (const { index, member } of join) void indexes.put(prefixOf(agent, index) + member, NO_VALUE);
  }

  #isFull(agent: string, { index, from, limit }: Cap): boolean {
    const prefix = prefixOf(agent, index);
    for (const lapsed of this.#members(prefix, { below: from, limit })) this.#db.indexes.removeSync(prefix + lapsed);
    return this.#count(prefix, from) >= limit;
  }

  #members(prefix: string, { from = '', below = LAST, limit, descending }: Range): string[] {
    const members: string[] = [];
    const [start, end] = descending ? [prefix + below, prefix] : [prefix + from, prefix + LAST];
    for (const key of this.#db.indexes.getKeys({ start, end, reverse: descending })) {
      const member = key.slice(prefix.length);
      if (members.length === limit || (descending ? member < from : member >= below)) break;
      if (member !== below) members.push(member);
    }
    return members;
  }

  #count(prefix: string, from: string): number {
    return this.#db.indexes.getKeysCount({ start: prefix + from, end: prefix + LAST });
  }

  #size(prefix: string): number {
    const remembered = this.#sizes.get(prefix);
    if (remembered?.isKnown) return remembered.size;
    const size = this.#count(prefix, '');
    if (size < LARGE_INDEX || remembered) return size;
    if (this.#sizes.size >= MAX_SIZES) this.#sizes.clear();
    // Counted again in the order of writes: earlier commits are in that count, and later ones adjust it.
    const entry = { size: 0, isKnown: false };
    this.#sizes.set(prefix, entry);
    this.#db
      .readInOrder(() => this.#count(prefix, ''))
      .then(
        (counted) => Object.assign(entry, { size: entry.size + counted, isKnown: true }),
        () => this.#sizes.clear(),
      );
    return size;
  }

  #adjustSizes(agent: string, { writes, leave, join, cap }: Commit): void {
    // A capped commit may be refused, and without a record's lock another commit may be changing the same members.
    const isCertain = !cap && writes.length > 0;
    for (const [nth, { index, member }] of leave.concat(join).entries()) {
      const prefix = prefixOf(agent, index);
      const entry = this.#sizes.get(prefix);
      if (!entry) continue;
      if (!isCertain) this.#sizes.delete(prefix);
      else if (nth >= leave.length) entry.size++;
      else if (this.#db.indexes.doesExist(prefix + member)) entry.size--;
    }
  }
}

function prefixOf(agent: string, index: string): string {
  return `${agent}\t${index}\t`;
}
