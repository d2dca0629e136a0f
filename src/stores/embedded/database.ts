import { accessSync, constants, mkdirSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { type Database, open, type RootDatabase } from 'lmdb';
import { messageOf } from '../../model/logger.js';

const FORMAT = 1;
/** Format 1 and a journal, which a gateway that does not know of it must not pass over. */
const FORMAT_WITH_JOURNAL = 2;
const CLOSE_MS = 2_000;
// Address space, not memory. lmdb keeps every mapping that the file outgrows, and each would count as resident again.
// Windows may allocate the file at that size.
const MAPPING = process.platform === 'win32' ? {} : { mapSize: 2 ** 36 };

/** One LMDB environment. Each user opens its own named database in it. */
export type EmbeddedDatabase = RootDatabase;

/** Opens the embedded store in a folder, which it creates unless `readOnly`. Throws a one-line error. */
export function openEmbedded(path: string, { readOnly = false } = {}): EmbeddedDatabase {
  const root = openFolder(path, readOnly);
  // Read-only, lmdb gives no database where it would have had to create one.
  const meta: Database<number, string> | undefined = root.openDB({ name: 'meta', encoding: 'json' });
  const format = meta?.get('format');
  if (format === undefined && !readOnly) meta?.putSync('format', FORMAT);
  if (format !== undefined && format !== FORMAT && format !== FORMAT_WITH_JOURNAL) {
    void root.close();
    throw new Error(
      `the store at ${path} has format ${format} and this gateway reads up to format ${FORMAT_WITH_JOURNAL}: upgrade a2a-gateway, or set store.path to another folder`,
    );
  }
  return root;
}

/** Gives a function to call inside the batch that starts or empties the journal. */
export function formatMarker(root: EmbeddedDatabase): (hasJournal: boolean) => void {
  const meta = root.openDB<number, string>({ name: 'meta', encoding: 'json' });
  return (hasJournal) => void meta.put('format', hasJournal ? FORMAT_WITH_JOURNAL : FORMAT);
}

/**
 * Every asynchronous write must pass through here. lmdb rejects a failed one with a generic error, and puts the cause
 * in a second promise, which ends the process unless it is handled.
 */
export async function written<T>(write: Promise<T>): Promise<T> {
  try {
    return await write;
  } catch (error) {
    if (error instanceof Error && 'commitError' in error) await error.commitError;
    throw error;
  }
}

/** After a failed commit lmdb waits for its flush forever. What was committed outlives the process all the same. */
export async function closeEmbedded(root: EmbeddedDatabase): Promise<void> {
  const timer = new AbortController();
  await Promise.race([written(root.close()), delay(CLOSE_MS, undefined, timer)]).catch(() => {});
  timer.abort();
}

/** The process id of another gateway that has the store open. If there is none, the store is now this one's. */
export function claimEmbedded(root: EmbeddedDatabase): number | undefined {
  const meta = root.openDB<number, string>({ name: 'meta', encoding: 'json' });
  try {
    return root.transactionSync(() => {
      const pid = meta.get('gateway');
      // LMDB tells live readers by their file locks, so neither a crash nor a reused id leaves the store claimed.
      root.readerCheck();
      if (pid !== process.pid && new RegExp(`^ *${pid} `, 'm').test(root.readerList())) return pid;
      meta.putSync('gateway', process.pid);
      return undefined;
    });
  } catch {
    // A full disk need not keep public agents from being served.
    return undefined;
  }
}

function openFolder(path: string, readOnly: boolean): RootDatabase {
  try {
    // Private, because it holds owners and webhook secrets.
    if (!readOnly) mkdirSync(path, { recursive: true, mode: 0o700 });
    accessSync(path, readOnly ? constants.R_OK : constants.W_OK);
    // When a commit fails, lmdb's own batching rejects a promise that nobody holds, which would end the process.
    return open({ path, noSubdir: false, maxDbs: 16, readOnly, eventTurnBatching: false, ...MAPPING });
  } catch (error) {
    const cause = messageOf(error);
    const remedy = /MDB_(INVALID|CORRUPTED)/.test(cause)
      ? 'restore the folder from a backup, or move it away to start with no tasks'
      : 'set store.path to a writable folder';
    throw new Error(`cannot open the store at ${path} (${cause}): ${remedy}`);
  }
}
