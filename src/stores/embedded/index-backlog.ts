import { contextName } from '../../tasks/storage/keys.js';
import type { EmbeddedDatabase } from './database.js';
import { Journal } from './journal.js';
import type { IndexChanges, Overlay } from './overlay.js';

/** An index is written at this many changes. They vary, so that a fleet's indexes are not all due in one batch. */
const CHANGES = { fewest: 8, most: 24 };
/** Past either bound, the oldest indexes are written. The pages are about 8 MB. */
const MAX_INDEXES = 16_000;
const MAX_JOURNAL_PAGES = 2_000;
/** So that what a deleted task leaves in the indexes of a quiet gateway goes too. */
const HOLD_MS = 30_000;
const MAX_LAPSED_PER_BATCH = 2_000;
/** A context's index gathers few changes, and shares its page with the context's record. */
const OF_A_CONTEXT = `\t${contextName('')}`;

/** What one batch did: the changes that it held back, and then the indexes that it brought up to date. */
type JournalEntry = [held: [prefix: string, changes: [string, boolean][]][], written: string[]];

interface Held {
  readonly changes: IndexChanges;
  /** The journal's position at the first of the changes. */
  readonly since: number;
  readonly limit: number;
  readonly lapsesAt: number;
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

  /** Whether any index will have been held for long enough at that time. */
  hasLapsedBy(time: number): boolean {
    const [oldest] = this.#held.values();
    return oldest !== undefined && oldest.lapsesAt <= time;
  }

  changesTo(prefix: string): IndexChanges | undefined {
    return this.#held.get(prefix)?.changes;
  }

  /**
   * Inside a batch: writes or journals its changes to indexes, and writes indexes that have lapsed by
   * `time`. Call the result once the batch is written. A batch that failed can be staged again.
   */
  stage({ indexes }: Overlay, time: number): () => void {
    const { end } = this.#journal;
    const held: JournalEntry[0] = [];
    const due = new Set<string>();
    for (const [prefix, changes] of indexes) {
      const needNotWait = changes.size >= CHANGES.most || prefix.includes(OF_A_CONTEXT);
      if (needNotWait && !this.#held.has(prefix)) this.write(prefix, changes);
      else if (this.#hold(prefix, changes, end)) due.add(prefix);
      else held.push([prefix, [...changes]]);
    }
    const keepFrom = this.#addOldest(due, time);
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
      const limit = CHANGES.fewest + (this.#turn++ % (CHANGES.most - CHANGES.fewest));
      held = { changes: new Map(), since, limit, lapsesAt: Date.now() + HOLD_MS };
      this.#held.set(prefix, held);
    }
    for (const [member, present] of changes) held.changes.set(member, present);
    return held.changes.size >= held.limit;
  }

  /** Returns the journal's first position that is still needed, if any is. */
  #addOldest(due: Set<string>, time: number): number | undefined {
    for (const [prefix, { since, lapsesAt }] of this.#held) {
      const isOverBound = this.#held.size - due.size > MAX_INDEXES || this.#journal.end - since > MAX_JOURNAL_PAGES;
      const hasLapsed = lapsesAt <= time && due.size < MAX_LAPSED_PER_BATCH;
      if (!due.has(prefix) && !isOverBound && !hasLapsed) return since;
      due.add(prefix);
    }
    return undefined;
  }
}
