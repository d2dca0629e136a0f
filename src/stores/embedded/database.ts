import { mkdirSync } from 'node:fs';
import { stat, statfs } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { type Database, type Key, open, type RootDatabase, type Transaction } from 'lmdb';
import type { Space } from '../../model/store-space.js';
import type { Logger } from '../../util/logger.js';
import {
  checkDataFile,
  checkFolder,
  DATA_FILE,
  FORMAT,
  inUse,
  MAPPING,
  openLock,
  StoreError,
  storeError,
} from './folder.js';
import { applyJournal } from './migration.js';

/** About 32 MB. The rest of a larger file is checked by `doctor`. */
const PAGES_CHECKED = 8_000;
// A transaction starts when the event loop's turn ends, however many writes wait. `eventTurnBatching` does the same,
// but on a failed commit it rejects a promise that nobody holds, which would end the process.
const BATCHING = { eventTurnBatching: false, txnStartThreshold: Number.MAX_SAFE_INTEGER };
/** While writes come together, a batch waits this long for more, to share its flush. lmdb's `commitDelay` hangs on Node. */
const COMMIT_DELAY_MS = 2;
/** It waits on while the event loop has no idle time, because a transaction's fixed cost then delays every call. */
const MAX_COMMIT_DELAY_MS = 8;
const WRITE_TIMEOUT_MS = 10_000;
const RETRY_MS = 1_000;
const PAGE = ' '.repeat(3_000);
/** A write of a few bytes can fit the file's free pages while the disk is still full. */
const PROBE = Array.from({ length: 32 }, (_, nth) => `probe${nth}`);
/** Even a deletion writes new pages. These are kept in the file, and given up when it cannot grow. */
const RESERVE = Array.from({ length: 48 }, (_, nth) => `reserve${nth}`);
/** Free pages that a file needs, for the reserve, the probe and the transactions after them. */
const SPARE_BYTES = 2 ** 20;
/** LMDB reports a write that the disk took only in part as an input/output error. */
const NO_ROOM = /No space left|quota|too large|Input\/output/i;

export interface StoredValue {
  readonly text: string;
  readonly keepUntil: number;
}

/**
 * The LMDB file of one folder, held by one process. LMDB gathers writes into transactions on its own thread, and a
 * write resolves when its transaction has been flushed to disk.
 */
export class EmbeddedDatabase {
  readonly tasks: Database<string, string>;
  /** The same database as `tasks`, so that a context's record and its index share a page. */
  readonly indexes: Database<Uint8Array, string>;
  readonly push: Database<Buffer, (string | number)[]>;
  readonly keyValues: Database<StoredValue, string>;
  readonly operator: Database<string, string>;
  readonly #meta: Database<unknown, string>;
  readonly #ordered: Database;
  readonly #path: string;
  readonly #log: Logger;
  /** The lock and then the data, while they are open. */
  readonly #files: RootDatabase[] = [];
  readonly #root: RootDatabase;
  /** Kept from the garbage collector, which would end it. */
  #lockHold: Transaction | undefined;
  #problem: StoreError | undefined;
  /** What the file has room for, from when it could not grow until it can be written again. */
  #fullAt: number | undefined;
  readonly #queued: { write: () => void; resolve: (done: Promise<void>) => void }[] = [];
  #isBusy = false;

  /** Creates the folder if need be. Throws a one-line error. */
  constructor(path: string, log: Logger) {
    this.#path = path;
    this.#log = log;
    try {
      const diskFull = checkFolder(path);
      // Private, because it holds owners and webhook secrets.
      mkdirSync(path, { recursive: true, mode: 0o700 });
      this.#takeLock();
      this.#root = this.#openData();
      this.#meta = this.#open('meta', 'json');
      this.#ordered = this.#root.openDB({ name: 'meta', strictAsyncOrder: true });
      this.tasks = this.#open('tasks', 'string');
      this.indexes = this.#open('tasks', 'binary');
      this.push = this.#open('push', 'binary');
      this.keyValues = this.#open('notes', 'json');
      this.operator = this.#open('operator', 'string');
      if (this.#root.transactionSync(() => this.#meta.get('format')) !== FORMAT) {
        this.#root.transactionSync(() => {
          applyJournal(this.#root, this.indexes);
          this.#meta.putSync('format', FORMAT);
        });
      }
      // A full disk need not keep public agents from being served.
      if (diskFull) this.#goDown(diskFull);
      else this.batch(() => this.#prepare()).catch(() => {});
    } catch (error) {
      void this.close();
      throw storeError(path, 'cannot be opened', error);
    }
  }

  /** Throws from a write that failed or timed out until a later one has succeeded. */
  assertWritable({ unlessFull = false } = {}): void {
    if (this.#problem && !(unlessFull && this.#fullAt !== undefined)) throw this.#problem;
  }

  /** The pages in use, of what `maxSize` and the disk allow. */
  async space(maxSize = Number.POSITIVE_INFINITY): Promise<Space> {
    const [file, disk] = await Promise.all([stat(join(this.#path, DATA_FILE)), statfs(this.#path)]);
    // Some file systems report no size at all.
    const onDisk = this.#fullAt ?? (disk.blocks === 0 ? Infinity : file.size + disk.bavail * disk.bsize);
    const remedy = maxSize < onDisk ? 'raise store.maxSize' : 'make room on its disk';
    return { used: this.#used(), limit: Math.min(maxSize, onDisk), remedy, isExhausted: this.#fullAt !== undefined };
  }

  /** Applies the puts and removals that `write` queues, all or none, on LMDB's thread. */
  batch(write: () => void): Promise<void> {
    return new Promise((resolve) => {
      if (this.#queued.push({ write, resolve }) > 1) return;
      if (this.#isBusy) this.#submitLater(performance.now() + MAX_COMMIT_DELAY_MS);
      else setImmediate(() => this.#submit());
    });
  }

  /** Runs `change` on the main thread, where it sees every earlier write. It is undone if it throws. */
  async transaction<T>(change: () => T): Promise<T> {
    this.#submit();
    return this.#watch(this.#root.childTransaction(change));
  }

  /** Runs `read` after every earlier write and before every later one. It holds up LMDB's thread meanwhile. */
  async readInOrder<T>(read: () => T): Promise<T> {
    // Without a write between them, lmdb would add the callback to the one before, which has no fixed place.
    const before = this.batch(() => {});
    this.#submit();
    const [, result] = await Promise.all([before, this.#watch(this.#ordered.transaction(read))]);
    return result;
  }

  /** Waits for the writes under way. */
  async close(): Promise<void> {
    this.#submit();
    const [lock, data] = this.#files.splice(0);
    if (data) await this.#watch(data.close()).catch(() => {});
    this.#lockHold?.done();
    this.#lockHold = undefined;
    await lock?.close();
  }

  #prepare(): void {
    // Version 0.1.0 knows no lock file, and looks for this process among the readers.
    void this.#meta.put('gateway', process.pid);
    for (const key of RESERVE) if (!this.#meta.doesExist(key)) void this.#meta.put(key, PAGE);
  }

  #used(): number {
    type Stats = Record<'pageSize' | 'treeBranchPageCount' | 'treeLeafPageCount' | 'overflowPages', number>;
    const stats = [this.tasks, this.push, this.keyValues, this.operator].map(
      (database) => database.getStats() as Stats,
    );
    return stats.reduce(
      (sum, it) => sum + it.pageSize * (it.treeBranchPageCount + it.treeLeafPageCount + it.overflowPages),
      0,
    );
  }

  #takeLock(): void {
    const lock = openLock(this.#path);
    this.#files.push(lock);
    lock.transactionSync(() => {
      const problem = inUse(this.#path, lock);
      if (problem) throw problem;
      this.#lockHold = lock.useReadTransaction();
    });
  }

  #openData(): RootDatabase {
    const options = { path: this.#path, noSubdir: false, maxDbs: 16, ...BATCHING, ...MAPPING };
    const mayBeTorn = checkDataFile(this.#path, PAGES_CHECKED, (file) => file.mayBeTorn);
    // Only in this mode, which version 0.1.0 used, does lmdb go back to the last flushed commit after a reboot.
    if (mayBeTorn) void open({ ...options, overlappingSync: true }).close();
    const root = open({ ...options, overlappingSync: false });
    this.#files.push(root);
    const heldWithoutLock = inUse(this.#path, root);
    if (heldWithoutLock) throw heldWithoutLock;
    return root;
  }

  #open<Value, K extends Key>(name: string, encoding: 'json' | 'string' | 'binary'): Database<Value, K> {
    return this.#root.openDB({ name, encoding });
  }

  #submitLater(latest: number): void {
    const [first] = this.#queued;
    const { idleTime } = performance.nodeTiming;
    setTimeout(() => {
      if (this.#queued[0] !== first) return;
      const isSaturated = performance.nodeTiming.idleTime - idleTime < COMMIT_DELAY_MS / 10;
      if (isSaturated && performance.now() + COMMIT_DELAY_MS <= latest) this.#submitLater(latest);
      else this.#submit();
    }, COMMIT_DELAY_MS);
  }

  #submit(): void {
    const queued = this.#queued.splice(0);
    if (queued.length === 0) return;
    this.#isBusy = queued.length > 1;
    const commit = async () => void (await this.#watch(this.#root.batch(() => queued.map(({ write }) => write()))));
    const done = commit();
    for (const { resolve } of queued) resolve(done);
  }

  #watch<T>(write: Promise<T>): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      const remedy = 'check its disk, or set store.path to a faster one';
      const tooSlow = () => new StoreError(this.#path, `took over ${WRITE_TIMEOUT_MS / 1000} s to write`, remedy);
      const timer = setTimeout(() => reject(this.#goDown(tooSlow())), WRITE_TIMEOUT_MS);
      const fail = (cause: unknown) => reject(this.#goDown(storeError(this.#path, 'cannot be written', cause)));
      // The cause of a failed commit is in a second promise, which ends the process unless it is handled.
      write
        .then(resolve, (error) => (error?.commitError ? error.commitError.catch(fail) : reject(error)))
        .finally(() => clearTimeout(timer));
    });
  }

  #goDown(problem: StoreError): StoreError {
    if (!this.#problem) {
      this.#log.error({}, problem.message);
      void this.#probeUntilWritable();
    }
    this.#problem = problem;
    if (this.#fullAt === undefined && this.#files.length > 0 && NO_ROOM.test(problem.problem)) {
      this.#fullAt = Math.max(this.#used() - SPARE_BYTES, 1);
      this.batch(() => RESERVE.map((key) => this.#meta.remove(key))).catch(() => {});
    }
    return problem;
  }

  async #probeUntilWritable(): Promise<void> {
    while (await delay(RETRY_MS, true, { ref: false })) {
      if (this.#files.length === 0) return;
      try {
        await this.batch(() => [...RESERVE, ...PROBE].map((key) => this.#meta.put(key, PAGE)));
        await this.batch(() => PROBE.map((key) => this.#meta.remove(key)));
        this.#problem = this.#fullAt = undefined;
        return this.#log.info({}, 'the embedded store can be written again');
      } catch {
        // `#problem` has the latest cause.
      }
    }
  }
}
