import type { OrderedStore } from '../../model/ordered-store.js';
import type { EmbeddedDatabase } from './database.js';

export function embeddedOrderedStore(database: EmbeddedDatabase): OrderedStore {
  const { operator } = database;
  return {
    read: async (key) => operator.get(key),
    async list({ from, to }, limit) {
      const range = operator.getRange({
        start: to,
        end: from,
        reverse: true,
        exclusiveStart: true,
        inclusiveEnd: true,
        limit,
      });
      return Array.from(range, ({ key, value }) => [key, value]);
    },
    write: (changes) =>
      database.batch(() => {
        for (const [key, text] of Object.entries(changes)) {
          void (text === undefined ? operator.remove(key) : operator.put(key, text));
        }
      }),
    add: (key, amount) =>
      database.transaction(() => {
        const sum = Number(operator.get(key) ?? 0) + amount;
        void operator.put(key, String(sum));
        return sum;
      }),
  };
}
