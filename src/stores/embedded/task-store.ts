import type { Database } from 'lmdb';
import { type Logger, messageOf } from '../../model/logger.js';
import type { MetricsSink } from '../../model/metrics-sink.js';
import type { Cap, Commit, CommitResult, Range, RecordText, TaskStore } from '../../tasks/storage/store.js';
import { type EmbeddedDatabase, written } from './database.js';
import { IndexBacklog } from './index-backlog.js';
import { type IndexChanges, Overlay } from './overlay.js';

/** Commits are gathered this long and written as one transaction. A crash loses no more than these. */
const BATCH_MS = 250;
/** A transaction holds about two pages in memory for each record, and LMDB never gives that memory back. */
const BATCH_RECORDS = 4_000;
/** Past this many unwritten batches, the disk is not keeping up and the store counts as down. */
const MAX_UNWRITTEN = 25;
/** A commit of this many records is a sweep's. It waits while the disk is behind, to leave the room to calls. */
const BULK_RECORDS = 50;
const MAX_UNWRITTEN_FOR_BULK = 3;
const BACKLOG_CHECK_MS = 1_000;
/** LMDB counts by walking, so the size of an index this large is remembered. */
const LARGE_INDEX = 1_000;
const MAX_SIZES = 10_000;
/** Sorts after every member. */
const LAST = '\x7f';
const NO_VALUE = new Uint8Array();

/**
 * A record's key is `agent TAB name`, and an index member's is `agent TAB index TAB member`. Every method is atomic
 * because one process owns the store, and answers a call at once.
 */
export class EmbeddedTaskStore implements TaskStore {
  readonly #records: Database<string, string>;
  readonly #indexes: Database<Uint8Array, string>;
  #gathering = new Overlay();
  /** Every batch that is not on disk, from the one that is gathering to the oldest. */
  readonly #unwritten = [this.#gathering];
  readonly #backlog: IndexBacklog;
  readonly #backlogTimer = setInterval(() => void this.#writeLapsed(), BACKLOG_CHECK_MS).unref();
  #closing = false;
  #flushing: Promise<void> | undefined;
  #writingLapsed: Promise<void> | undefined;
  #timer: NodeJS.Timeout | undefined;
  #problem: Error | undefined;
  readonly #sizes = new Map<string, number>();

  constructor(
    private readonly root: EmbeddedDatabase,
    private readonly monitor: Pick<MetricsSink, 'storeError'>,
    private readonly log: Logger,
  ) {
    this.#records = root.openDB({ name: 'tasks', encoding: 'string' });
    // The same database, so that a context's record and its index share a page. As binary, no value is encoded.
    this.#indexes = root.openDB({ name: 'tasks', encoding: 'binary' });
    this.#backlog = new IndexBacklog(root, (prefix, changes) => this.#writeIndex(prefix, changes));
  }

  async read(agent: string, names: readonly string[]): Promise<RecordText[]> {
    if (this.#problem) throw this.#problem;
    return names.map((name) => this.#text(`${agent}\t${name}`));
  }

  async commit(agent: string, commit: Commit): Promise<CommitResult> {
    const { writes, leave, join, cap } = commit;
    if (this.#problem) throw this.#problem;
    if (writes.length >= BULK_RECORDS && this.#unwritten.length > MAX_UNWRITTEN_FOR_BULK) {
      return (this.#flushing ?? this.flush()).then(() => this.commit(agent, commit));
    }
    if (this.#unwritten.length > MAX_UNWRITTEN) throw new Error('the disk under store.path is too slow');
    const keys = writes.map(({ name }) => `${agent}\t${name}`);
    const current = keys.map((key) => this.#text(key));
    if (writes.some(({ expected }, nth) => expected !== current[nth])) return current;
    this.#timer ??= setTimeout(() => void this.flush(), BATCH_MS).unref();
    if (cap && this.#isFull(agent, cap)) return 'full';

    for (const [nth, key] of keys.entries()) this.#gathering.records.set(key, writes[nth]?.text);
    for (const { index, member } of leave) this.#remove(prefixOf(agent, index), member);
    for (const { index, member } of join) this.#toggle(prefixOf(agent, index), member, true);
    if (this.#gathering.records.size >= BATCH_RECORDS) this.#seal();
    return 'done';
  }

  async range(agent: string, indexes: readonly string[], range: Range): Promise<string[][]> {
    return indexes.map((index) => this.#members(prefixOf(agent, index), range));
  }

  async count(agent: string, indexes: readonly string[], from?: string): Promise<number[]> {
    return indexes.map((index) => {
      const prefix = prefixOf(agent, index);
      if (from !== undefined) return this.#count(prefix, from);
      const size = this.#sizes.get(prefix) ?? this.#count(prefix, '');
      if (this.#sizes.size >= MAX_SIZES) this.#sizes.clear();
      if (size >= LARGE_INDEX) this.#sizes.set(prefix, size);
      return size;
    });
  }

  agents(): string[] {
    const agents: string[] = [];
    for (let start = ' '; ; start = `${agents.at(-1)}\n`) {
      const [key] = this.#indexes.getKeys({ start, limit: 1 });
      if (key === undefined) return agents;
      agents.push(key.slice(0, key.indexOf('\t')));
    }
  }

  async flush(): Promise<void> {
    while (this.#flushing) await this.#flushing;
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#flushing = this.#write().finally(() => {
      this.#flushing = undefined;
    });
    await this.#flushing;
  }

  /** Empties the journal too, so that a release that knows none can open the folder. */
  async close(): Promise<void> {
    clearInterval(this.#backlogTimer);
    this.#closing = true;
    await this.flush();
    await this.#writeLapsed();
    clearTimeout(this.#timer);
  }

  /** At shutdown the whole backlog has lapsed. */
  get #backlogTime(): number {
    return this.#closing ? Number.POSITIVE_INFINITY : Date.now();
  }

  /** Joins a run that is under way, whose batch would end a second run early. */
  #writeLapsed(): Promise<void> {
    this.#writingLapsed ??= this.#flushWhileLapsed().finally(() => {
      this.#writingLapsed = undefined;
    });
    return this.#writingLapsed;
  }

  /** Any batch writes some of what has lapsed, so an empty one is made only when none is on its way. */
  async #flushWhileLapsed(): Promise<void> {
    while (this.#unwritten.length === 1 && this.#backlog.hasLapsedBy(this.#backlogTime)) {
      this.#seal();
      await this.flush();
    }
  }

  #seal(): void {
    this.#gathering = new Overlay();
    this.#unwritten.unshift(this.#gathering);
  }

  /** A batch that could not be written stays, and is tried again before any newer one. */
  async #write(): Promise<void> {
    try {
      if (!this.#gathering.isEmpty) this.#seal();
      for (const batch of this.#unwritten.slice(1).reverse()) {
        await this.#writeOverlay(batch);
        this.#unwritten.pop();
      }
      if (this.#problem) this.log.info({}, 'the embedded store can be written again');
      this.#problem = undefined;
    } catch (error) {
      const cause = messageOf(error);
      const problem = new Error(`the embedded store cannot be written (${cause}): check the disk under store.path`);
      if (!this.#problem) this.log.error({}, problem.message);
      this.#problem = problem;
      this.monitor.storeError('write');
      this.#timer ??= setTimeout(() => void this.flush(), 4 * BATCH_MS).unref();
    }
  }

  async #writeOverlay(batch: Overlay): Promise<void> {
    let confirm = () => {};
    const stage = () => {
      for (const [key, text] of batch.records) {
        void (text === undefined ? this.#records.remove(key) : this.#records.put(key, text));
      }
      confirm = this.#backlog.stage(batch, this.#backlogTime);
    };
    await written(this.root.batch(stage));
    confirm();
  }

  #writeIndex(prefix: string, changes: IndexChanges): void {
    for (const [member, present] of changes) {
      void (present ? this.#indexes.put(prefix + member, NO_VALUE) : this.#indexes.remove(prefix + member));
    }
  }

  #text(key: string): RecordText {
    for (const { records } of this.#unwritten) if (records.has(key)) return records.get(key);
    return this.#records.get(key);
  }

  #remove(prefix: string, member: string): void {
    let present: boolean | undefined;
    for (const { indexes } of this.#unwritten) present ??= indexes.get(prefix)?.get(member);
    present ??= this.#backlog.changesTo(prefix)?.get(member);
    if (present ?? this.#indexes.doesExist(prefix + member)) this.#toggle(prefix, member, false);
  }

  #toggle(prefix: string, member: string, present: boolean): void {
    this.#gathering.toggle(prefix, member, present);
    const size = this.#sizes.get(prefix);
    if (size !== undefined) this.#sizes.set(prefix, size + (present ? 1 : -1));
  }

  #changes(prefix: string): IndexChanges {
    const unwritten = this.#unwritten.toReversed().map(({ indexes }) => indexes.get(prefix));
    return new Map([this.#backlog.changesTo(prefix), ...unwritten].flatMap((changes) => [...(changes ?? [])]));
  }

  #members(prefix: string, { from = '', below = LAST, limit, descending }: Range): string[] {
    const changes = this.#changes(prefix);
    const members: string[] = [];
    const [start, end] = descending ? [prefix + below, prefix] : [prefix + from, prefix + LAST];
    for (const key of this.#indexes.getKeys({ start, end, reverse: descending })) {
      const member = key.slice(prefix.length);
      if (members.length === limit || (descending ? member < from : member >= below)) break;
      if (member !== below && !changes.has(member)) members.push(member);
    }
    for (const [member, present] of changes) if (present && member >= from && member < below) members.push(member);
    members.sort();
    return (descending ? members.reverse() : members).slice(0, limit);
  }

  #count(prefix: string, from: string): number {
    let count = this.#indexes.getKeysCount({ start: prefix + from, end: prefix + LAST });
    for (const [member, present] of this.#changes(prefix)) {
      if (member >= from) count += Number(present) - Number(this.#indexes.doesExist(prefix + member));
    }
    return count;
  }

  #isFull(agent: string, { index, from, limit }: Cap): boolean {
    const prefix = prefixOf(agent, index);
    for (const lapsed of this.#members(prefix, { below: from, limit })) this.#toggle(prefix, lapsed, false);
    return this.#count(prefix, from) >= limit;
  }
}

function prefixOf(agent: string, index: string): string {
  return `${agent}\t${index}\t`;
}
