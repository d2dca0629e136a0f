import type { KeyValueStore } from '../../model/key-value-store.js';
import type { EmbeddedDatabase, StoredValue } from './database.js';

export function unexpiredText(value: StoredValue | undefined): string | undefined {
  return value && value.keepUntil > Date.now() ? value.text : undefined;
}

export function embeddedKeyValueStore(database: EmbeddedDatabase): KeyValueStore {
  const { notes } = database;
  // There are only a few for each agent, so expired ones are deleted at start-up alone.
  const expired = [...notes.getRange().filter(({ value }) => unexpiredText(value) === undefined)];
  if (expired.length > 0) database.batch(() => expired.map(({ key }) => notes.remove(key))).catch(() => {});
  return {
    read: async (name) => unexpiredText(notes.get(name)),
    write: (name, text, keepForMs) =>
      database.batch(() => notes.put(name, { text, keepUntil: Date.now() + keepForMs })),
  };
}
