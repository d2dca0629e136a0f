import type { Database } from 'lmdb';
import type { KeyValueStore } from '../../model/key-value-store.js';
import { type EmbeddedDatabase, written } from './database.js';

interface Note {
  readonly text: string;
  readonly keepUntil: number;
}

/** Writes nothing, so it also serves a store that was opened read-only and may have no notes yet. */
export function embeddedNoteReader(root: EmbeddedDatabase): KeyValueStore['read'] {
  const db: Database<Note, string> | undefined = root.openDB({ name: 'notes', encoding: 'json' });
  return async (name) => {
    const note = db?.get(name);
    return note && note.keepUntil > Date.now() ? note.text : undefined;
  };
}

export function embeddedNotes(root: EmbeddedDatabase): KeyValueStore {
  const db = root.openDB<Note, string>({ name: 'notes', encoding: 'json' });
  // There are only a few for each agent, so lapsed ones are cleared at start-up alone.
  const lapsed = [...db.getRange().filter(({ value }) => value.keepUntil <= Date.now())];
  for (const { key } of lapsed) db.removeSync(key);
  return {
    read: embeddedNoteReader(root),
    async write(name, text, keepForMs) {
      await written(db.put(name, { text, keepUntil: Date.now() + keepForMs }));
    },
  };
}
