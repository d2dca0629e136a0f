import type { EmbeddedDatabase } from './database.js';
import { Journal } from './journal.js';
import type { IndexChanges, Overlay } from './overlay.js';

/** An index is written at this many changes. They vary, so that a fleet's indexes are not all due in one batch. */
const CHANGES = { fewest: 8, most: 24 };
/** About 8 MB, which also bounds the memory. The indexes that would keep it longer are written. */
const MAX_JOURNAL_PAGES = 2_000;

/** What one batch did: the changes that it held back, and then the indexes that it brought up to date. */
type JournalEntry = [held: [prefix: string, changes: [string, boolean][]][], written: string[]];

interface Held {
  readonly changes: IndexChanges;
  /** The journal's position at the first of the changes. */
  readonly since: number;
  readonly limit: number;
}

/**
 * Changes to indexes that are safe in a journal, and wait for more of their kind. LMDB copies a page for each index
 * that a batch touches, so a batch over many agents or owners would otherwise cost several pages for each task.
 */
export class IndexBacklog {
  /** By prefix, oldest first. */
  readonly #held = new Map<string, Held>();
  readonly #journal: Journal<JournalEntry>;
  #turn = 0;

  constructor(
    root: EmbeddedDatabase,
    private readonly write: (prefix: string, changes: IndexChanges) => void,
  ) {
    this.#journal = new Journal(root);
    for (const [position, [held, written]] of this.#journal.entries()) {
      for (const [prefix, changes] of held) this.#hold(prefix, changes, position);
      for (const prefix of written) this.#held.delete(prefix);
    }
  }

  get isEmpty(): boolean {
    return this.#held.size === 0;
  }

  changesTo(prefix: string): IndexChanges | undefined {
    return this.#held.get(prefix)?.changes;
  }

  /**
   * Inside a batch: writes or journals its changes to indexes, and writes the `oldest` indexes whether or not they are
   * due. Call the result once the batch is written. A batch that failed can be staged again.
   */
  stage({ records, indexes }: Overlay, oldest: number): () => void {
    const { end } = this.#journal;
    const held: JournalEntry[0] = [];
    const due = new Set<string>();
    for (const [prefix, changes] of indexes) {
      // The page of a record is being copied anyway, and the index of the same name follows it.
      const isCheap = changes.size >= CHANGES.most || records.has(prefix.slice(0, -1));
      if (isCheap && !this.#held.has(prefix)) this.write(prefix, changes);
      else if (this.#hold(prefix, changes, end) || isCheap) due.add(prefix);
      else held.push([prefix, [...changes]]);
    }
    const keepFrom = this.#addOldest(due, oldest);
    for (const prefix of due) this.write(prefix, this.changesTo(prefix) ?? new Map());
    const isNeeded = keepFrom !== undefined && held.length + due.size > 0;
    const journaled = this.#journal.stage(isNeeded ? [held, [...due]] : undefined, keepFrom ?? end);
    return () => {
      journaled();
      for (const prefix of due) this.#held.delete(prefix);
    };
  }

  /** Says whether the index is now due. */
  #hold(prefix: string, changes: Iterable<[string, boolean]>, since: number): boolean {
    let held = this.#held.get(prefix);
    if (!held) {
      held = { changes: new Map(), since, limit: CHANGES.fewest + (this.#turn++ % (CHANGES.most - CHANGES.fewest)) };
      this.#held.set(prefix, held);
    }
    for (const [member, present] of changes) held.changes.set(member, present);
    return held.changes.size >= held.limit;
  }

  /** Returns the journal's first position that is still needed, if any is. */
  #addOldest(due: Set<string>, atLeast: number): number | undefined {
    const lapsedBefore = this.#journal.end - MAX_JOURNAL_PAGES;
    for (const [prefix, { since }] of this.#held) {
      if (!due.has(prefix) && since >= lapsedBefore && due.size >= atLeast) return since;
      due.add(prefix);
    }
    return undefined;
  }
}
