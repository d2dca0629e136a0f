import type { KeyValueStore } from '../../model/key-value-store.js';
import type { RedisConnection } from './connection.js';

export function redisKeyValueStore({ client, prefix }: RedisConnection): KeyValueStore {
  return {
    read: async (name) => (await client.get(`${prefix}note:${name}`)) ?? undefined,
    async write(name, text, keepForMs) {
      await client.set(`${prefix}note:${name}`, text, 'PX', Math.ceil(keepForMs));
    },
  };
}
