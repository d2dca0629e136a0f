import type { Database } from 'lmdb';
import { type EmbeddedDatabase, formatMarker } from './database.js';

/** An entry is cut into values that fit one page, because longer ones need runs of free pages that are hard to reuse. */
const PAGE_CHARACTERS = 4_000;

/** A queue of JSON entries in LMDB. An entry's position is the key of its first page. */
export class Journal<Entry> {
  readonly #pages: Database<string, number>;
  readonly #markFormat: (hasJournal: boolean) => void;
  #start: number;
  #end: number;

  constructor(root: EmbeddedDatabase) {
    this.#pages = root.openDB({ name: 'journal', encoding: 'string' });
    this.#markFormat = formatMarker(root);
    const [first = 0] = this.#pages.getKeys({ limit: 1 });
    this.#start = first;
    this.#end = first + this.#pages.getKeysCount();
  }

  /** The position of the next entry. */
  get end(): number {
    return this.#end;
  }

  *entries(): Generator<[position: number, entry: Entry]> {
    let position = this.#start;
    let text = '';
    for (const { key, value } of this.#pages.getRange()) {
      text += value;
      if (!value.endsWith('\n')) continue;
      yield [position, JSON.parse(text)];
      position = key + 1;
      text = '';
    }
  }

  /**
   * Inside a batch: drops the entries before `keepFrom`, and appends one unless it is undefined. Call the result once
   * the batch is written.
   */
  stage(entry: Entry | undefined, keepFrom: number): () => void {
    const text = entry === undefined ? '' : `${JSON.stringify(entry)}\n`;
    let end = this.#end;
    for (let key = this.#start; key < keepFrom; key++) void this.#pages.remove(key);
    for (let at = 0; at < text.length; at += PAGE_CHARACTERS) {
      void this.#pages.put(end++, text.slice(at, at + PAGE_CHARACTERS));
    }
    const [had, has] = [this.#start < this.#end, keepFrom < end];
    if (had !== has) this.#markFormat(has);
    return () => {
      this.#start = keepFrom;
      this.#end = end;
    };
  }
}
