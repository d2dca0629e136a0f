import type { OrderedStore } from '../../model/ordered-store.js';
import type { RedisConnection } from './connection.js';

/** As with owner records, a block must outlast any pause in the writes. */
const EXPIRE = `for _, key in ipairs(KEYS) do redis.call('EXPIRE', key, ${3650 * 86_400}) end`;

const LIST = `
local entries = {}
for nth, key in ipairs(redis.call('ZREVRANGEBYLEX', KEYS[2], '(' .. ARGV[2], '[' .. ARGV[1], 'LIMIT', 0, ARGV[3])) do
  entries[nth] = { key, redis.call('HGET', KEYS[1], key) or '' }
end
return entries`;

const WRITE = `
for at = 1, #ARGV, 2 do
  if ARGV[at + 1] == '' then
    redis.call('HDEL', KEYS[1], ARGV[at])
    redis.call('ZREM', KEYS[2], ARGV[at])
  else
    redis.call('HSET', KEYS[1], ARGV[at], ARGV[at + 1])
    redis.call('ZADD', KEYS[2], 0, ARGV[at])
  end
end
${EXPIRE}`;

const ADD = `
redis.call('ZADD', KEYS[2], 0, ARGV[1])
local sum = redis.call('HINCRBY', KEYS[1], ARGV[1], ARGV[2])
${EXPIRE}
return sum`;

/** A hash of the texts, and a sorted set of its keys. */
export function redisOrderedStore(connection: RedisConnection): OrderedStore {
  const keys = [`${connection.prefix}{_operator}:texts`, `${connection.prefix}{_operator}:order`] as const;
  const list = connection.script<[string, string][]>(LIST);
  const write = connection.script(WRITE);
  const add = connection.script<number>(ADD);
  return {
    read: async (key) => (await connection.client.hget(keys[0], key)) ?? undefined,
    list: async ({ from, to }, limit) => (await list(keys, [from, to, limit])).filter(([, text]) => text !== ''),
    async write(changes) {
      await write(
        keys,
        Object.entries(changes).flatMap(([key, text = '']) => [key, text]),
      );
    },
    add: (key, amount) => add(keys, [key, amount]),
  };
}
