import { closeSync, fstatSync, openSync, readSync } from 'node:fs';

// Byte offsets and flags of LMDB's data format 2, on a 64-bit little-endian machine.
const PAGE = { number: 0, transaction: 8, flags: 18, pointerBytes: 20, body: 24, isBranch: 1, isLeaf: 2 };
const META = { magic: 24, pageSize: 48, flags: 52, freeRoot: 88, mainRoot: 136, lastPage: 144, transaction: 152 };
const NODE = { flags: 4, keySize: 6, key: 8, isOverflow: 1, isDatabase: 2, databaseRoot: 40 };
const MAGIC = 0xbeefc0de;
const META_BYTES = 168;
const UNFLUSHED = 0x1000;
const MAX_TRIES = 20;

interface Leaf {
  readonly key: Buffer;
  /** Set when the value is a named database. */
  readonly root?: number;
  readonly value: Buffer;
}

/**
 * Reads LMDB's `data.mdb` with plain reads. LMDB itself cannot be used to examine a file: it maps it, so a missing page
 * kills the process, and opening a file that another process is writing can undo that process's last commit.
 */
export class DataFile {
  /** Whether the last commit was made with lmdb's `overlappingSync`, so that a power cut may have torn it. */
  readonly mayBeTorn: boolean;
  readonly #fd: number;
  readonly #meta: Buffer;
  readonly #pageSize: number;
  readonly #newestTransaction: number;

  /** Tries again if a gateway reused a page during the reading. Throws if the file is damaged. */
  static read<T>(path: string, use: (file: DataFile, isBeingWritten: boolean) => T): T {
    const fd = openSync(path, 'r');
    try {
      for (let tries = 1; ; tries++) {
        const file = new DataFile(fd);
        try {
          return use(file, tries > 1);
        } catch (error) {
          if (tries === MAX_TRIES || !file.#hasChanged()) throw error;
        }
      }
    } finally {
      closeSync(fd);
    }
  }

  private constructor(fd: number) {
    this.#fd = fd;
    const first = this.#bytes(0, META_BYTES);
    if (first.readUInt32LE(META.magic) !== MAGIC) throw new Error('data.mdb is not an LMDB file');
    this.#pageSize = first.readUInt32LE(META.pageSize);
    const second = this.#bytes(this.#pageSize, META_BYTES);
    if (second.readUInt32LE(META.magic) !== MAGIC) throw new Error('page 1 of data.mdb is overwritten');
    const newest = integer(first, META.transaction) >= integer(second, META.transaction) ? first : second;
    const flushed = this.#bytes(this.#pageSize / 2, META_BYTES);
    this.mayBeTorn = (newest.readUInt16LE(META.flags) & UNFLUSHED) !== 0;
    this.#meta = this.mayBeTorn && integer(flushed, META.transaction) > 0 ? flushed : newest;
    this.#newestTransaction = integer(newest, META.transaction);
  }

  /** Throws if a page in use is missing or overwritten. Stops after `limit` pages, unless the file looks short. */
  verify(limit: number): void {
    // A short file may be whole, because LMDB does not write final pages that it has freed again.
    const isShort = fstatSync(this.#fd).size < (integer(this.#meta, META.lastPage) + 1) * this.#pageSize;
    const pages = [integer(this.#meta, META.freeRoot), integer(this.#meta, META.mainRoot)];
    for (const [count, page] of pages.entries()) {
      if (count >= limit && !isShort) return;
      for (const { root } of this.#leaves(page, pages)) if (root !== undefined) pages.push(root);
    }
  }

  /** The entries of a named database whose keys are plain text and whose values are JSON. */
  entries<Value>(database: string): Map<string, Value> {
    const isNamed = ({ key }: Leaf) => key.toString() === `${database}\0`;
    const root = this.#tree(integer(this.#meta, META.mainRoot)).find(isNamed)?.root;
    return new Map(this.#tree(root ?? -1).map(({ key, value }) => [key.toString(), JSON.parse(value.toString())]));
  }

  #tree(root: number): Leaf[] {
    const pages = [root];
    const leaves: Leaf[] = [];
    for (const page of pages) leaves.push(...this.#leaves(page, pages));
    return leaves;
  }

  /** A branch page has no leaves, and adds its children to `pages`. An empty tree's root is -1. */
  #leaves(number: number, pages: number[]): Leaf[] {
    if (number === -1) return [];
    const page = this.#page(number, this.#pageSize);
    const kind = page.readUInt16LE(PAGE.flags) & (PAGE.isBranch | PAGE.isLeaf);
    // More pages than the file has means that a tree leads back into itself.
    if (!kind || pages.length > 2 * integer(this.#meta, META.lastPage)) throw overwritten(number);
    const leaves: Leaf[] = [];
    for (let pointer = 0; pointer < page.readUInt16LE(PAGE.pointerBytes); pointer += 2) {
      const node = page.subarray(PAGE.body + page.readUInt16LE(PAGE.body + pointer));
      if (kind === PAGE.isBranch) pages.push(node.readUIntLE(0, 6));
      else leaves.push(this.#leaf(node));
    }
    return leaves;
  }

  #leaf(node: Buffer): Leaf {
    const [size, flags] = [node.readUInt32LE(0), node.readUInt16LE(NODE.flags)];
    const start = NODE.key + node.readUInt16LE(NODE.keySize);
    const value =
      flags & NODE.isOverflow
        ? this.#page(integer(node, start), PAGE.body + size).subarray(PAGE.body)
        : node.subarray(start, start + size);
    const root = flags & NODE.isDatabase ? integer(value, NODE.databaseRoot) : undefined;
    return { key: node.subarray(NODE.key, start), root, value };
  }

  #page(number: number, length: number): Buffer {
    const page = this.#bytes(number * this.#pageSize, length);
    const isReused = integer(page, PAGE.transaction) > integer(this.#meta, META.transaction) && this.#hasChanged();
    if (isReused || integer(page, PAGE.number) !== number) throw overwritten(number);
    return page;
  }

  #bytes(position: number, length: number): Buffer {
    const bytes = Buffer.allocUnsafe(length);
    if (readSync(this.#fd, bytes, 0, length, position) === length) return bytes;
    throw new Error(`data.mdb is cut short, at ${fstatSync(this.#fd).size} bytes`);
  }

  #hasChanged(): boolean {
    return new DataFile(this.#fd).#newestTransaction !== this.#newestTransaction;
  }
}

function integer(bytes: Buffer, offset: number): number {
  return Number(bytes.readBigInt64LE(offset));
}

function overwritten(page: number): Error {
  return new Error(`page ${page} of data.mdb is overwritten`);
}
