import type { KeyValueStore } from '../../model/key-value-store.js';
import type { EmbeddedDatabase, StoredValue } from './database.js';

export function unexpiredText(value: StoredValue | undefined): string | undefined {
  return value && value.keepUntil > Date.now() ? value.text : undefined;
}

export function embeddedKeyValueStore(database: EmbeddedDatabase): KeyValueStore {
  const { keyValues } = database;
  // There are only a few for each agent, so expired ones are deleted at start-up alone.
  const expired = [...keyValues.getRange().filter(({ value }) => unexpiredText(value) === undefined)];
  if (expired.length > 0) database.batch(() => expired.map(({ key }) => keyValues.remove(key))).catch(() => {});
  return {
    read: async (name) => unexpiredText(keyValues.get(name)),
    write: (name, text, keepForMs) =>
      database.batch(() => keyValues.put(name, { text, keepUntil: Date.now() + keepForMs })),
  };
}
