// What must hold of the store's folder before LMDB may open it. `serve` and `doctor` make the same checks.
import { accessSync, constants, existsSync, statfsSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { open, type RootDatabase } from 'lmdb';
import { messageOf } from '../../util/logger.js';
import { DataFile } from './data-file.js';

export const FORMAT = 1;
/** Format 1 with a journal of index changes, as version 0.1.0 leaves a folder when it is killed. */
const FORMAT_WITH_JOURNAL = 2;
// Address space, not memory. lmdb keeps every mapping that the file outgrows, and each would count as resident again.
// Windows may allocate the file at that size.
export const MAPPING = process.platform === 'win32' ? {} : { mapSize: 2 ** 36 };

export const DATA_FILE = 'data.mdb';
const LOCK_FILE = 'gateway.lock';
const FILES = [DATA_FILE, 'lock.mdb', LOCK_FILE, `${LOCK_FILE}-lock`];
const MIN_FREE_BYTES = 2 ** 20;

/** One line: the folder, the cause and the remedy. */
export class StoreError extends Error {
  readonly problem: string;
  readonly remedy: string;

  constructor(path: string, problem: string, remedy: string) {
    super(`the store at ${path} ${problem}: ${remedy}`);
    this.problem = `the store at ${path} ${problem}`;
    this.remedy = remedy;
  }
}

const RESTORE = 'restore the folder from a backup, or move it away to start with no tasks';
const NO_MEMORY = /ENOMEM|Cannot allocate memory|Out of memory/;
const REMEDIES: readonly (readonly [RegExp, string])[] = [
  [/MDB_(INVALID|CORRUPTED|PAGE_NOTFOUND|VERSION_MISMATCH)/, RESTORE],
  [NO_MEMORY, 'set `ulimit -v` to unlimited, since the store reserves 64 GiB of address space'],
  [/ENOSPC|No space left|quota|too large|Input\/output/i, 'make room on its disk, and check the disk for errors'],
];

export function storeError(path: string, problem: string, error: unknown): StoreError {
  if (error instanceof StoreError) return error;
  const cause = messageOf(error);
  const remedy = REMEDIES.find(([symptom]) => symptom.test(cause))?.[1];
  const otherwise = 'make the folder and its files writable by this user, or set store.path to another folder';
  return new StoreError(path, `${problem} (${cause})`, remedy ?? otherwise);
}

/** For a folder that does not exist, checks that it can be made. Returns the problem if the disk is full. */
export function checkFolder(path: string): StoreError | undefined {
  let nearest = path;
  while (!existsSync(nearest)) nearest = dirname(nearest);
  if (!statSync(nearest).isDirectory()) throw new Error(`${nearest} is not a folder`);
  accessSync(nearest, constants.W_OK | constants.X_OK);
  const files = FILES.map((name) => join(path, name)).filter(existsSync);
  for (const file of files) accessSync(file, constants.R_OK | constants.W_OK);

  const { bavail, bfree, blocks, bsize } = statfsSync(nearest);
  // Some file systems report no size at all.
  if (blocks === 0 || (process.getuid?.() === 0 ? bfree : bavail) * bsize >= MIN_FREE_BYTES) return undefined;
  const full = storeError(path, 'cannot be written', new Error('No space left on device'));
  // LMDB maps the lock files that it makes, and would be killed on touching a page that the disk cannot hold.
  if (files.length < FILES.length) throw full;
  return full;
}

/** Makes the store's mapping on a temporary file. */
export async function checkAddressSpace(): Promise<void> {
  try {
    await open({ ...MAPPING }).close();
  } catch (error) {
    if (NO_MEMORY.test(messageOf(error))) throw error;
  }
}

/** Checks the format, and up to `pages` pages, and then calls `use`. Undefined when there is no data file yet. */
export function checkDataFile<T>(path: string, pages: number, use: (file: DataFile) => T): T | undefined {
  if (!existsSync(join(path, DATA_FILE))) return undefined;
  try {
    return DataFile.read(join(path, DATA_FILE), (file, isBeingWritten) => {
      const format = file.entries('meta').get('format') ?? FORMAT;
      if (format !== FORMAT && format !== FORMAT_WITH_JOURNAL) {
        const problem = `has format ${format} and this gateway reads up to format ${FORMAT_WITH_JOURNAL}`;
        throw new StoreError(path, problem, 'upgrade a2a-gateway, or set store.path to another folder');
      }
      if (!isBeingWritten) file.verify(pages);
      return use(file);
    });
  } catch (error) {
    if (error instanceof StoreError || (error instanceof Error && 'syscall' in error)) throw error;
    const cause = error instanceof RangeError ? 'a page of data.mdb is overwritten' : messageOf(error);
    throw new StoreError(path, `is damaged (${cause})`, RESTORE);
  }
}

/**
 * The folder's lock is an empty LMDB file, held by keeping a read transaction open. LMDB tells live readers by their
 * file locks, so the lock works between containers and ends with its process.
 */
export function openLock(path: string): RootDatabase {
  try {
    return open({ path: join(path, LOCK_FILE), noSubdir: true, overlappingSync: false });
  } catch (error) {
    if (!messageOf(error).includes('MDB_')) throw error;
    throw new StoreError(path, `has a damaged lock (${messageOf(error)})`, `remove ${LOCK_FILE}, which holds no data`);
  }
}

/** The problem, if any process has read from this LMDB file and still has it open. */
export function inUse(path: string, file: RootDatabase): StoreError | undefined {
  file.readerCheck();
  const pid = /^ *(\d+) /m.exec(file.readerList())?.[1];
  if (pid === undefined) return undefined;
  const remedy = 'stop that one, set store.path to another folder, or share a store.redis';
  return new StoreError(path, `is in use by another gateway (process ${pid})`, remedy);
}

/** Asks without taking the lock or making its files. */
export async function heldByGateway(path: string): Promise<StoreError | undefined> {
  if (!existsSync(join(path, LOCK_FILE)) || !existsSync(join(path, `${LOCK_FILE}-lock`))) return undefined;
  const lock = openLock(path);
  const problem = inUse(path, lock);
  await lock.close();
  return problem;
}
