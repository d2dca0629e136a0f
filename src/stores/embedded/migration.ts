import type { Database, RootDatabase } from 'lmdb';

/** One transaction's changes to indexes that were held back, and then the indexes that it brought up to date. */
type JournalLine = [held: [prefix: string, changes: [member: string, present: boolean][]][], written: string[]];

/** Turns format 2 into format 1. Call it inside a transaction, so that a kill leaves the journal as it was. */
export function applyJournal(root: RootDatabase, indexes: Database<Uint8Array, string>): void {
  const journal = root.openDB<string, number>({ name: 'journal', encoding: 'string' });
  const lines = [...journal.getRange().map(({ value }) => value)].join('').split('\n').slice(0, -1);
  const unapplied = new Map<string, Map<string, boolean>>();
  for (const line of lines) {
    const [held, written]: JournalLine = JSON.parse(line);
    for (const [prefix, changes] of held)
      unapplied.set(prefix, new Map([...(unapplied.get(prefix) ?? []), ...changes]));
    for (const prefix of written) unapplied.delete(prefix);
  }
  for (const [prefix, changes] of unapplied) {
    for (const [member, present] of changes) {
      if (present) indexes.putSync(prefix + member, new Uint8Array());
      else indexes.removeSync(prefix + member);
    }
  }
  journal.clearSync();
}
