import { Redis } from 'ioredis';
import { expect, test, vi } from 'vitest';
import { configSchema } from '../../../src/config/schema.js';
import { webhookIdOf } from '../../../src/push/webhook.js';
import { openStores } from '../../../src/stores/open.js';
import { cleanUp } from '../../support/cleanup.js';
import { hasRedis, startRedis } from '../../support/redis.js';
import { silent } from '../../tasks/stores.js';

test.skipIf(!hasRedis)(
  'push data does not share a connection with the records that ownership checks read',
  async () => {
    const { store } = await startRedis();
    const stores = await openStores(configSchema.shape.store.parse({ ...store, timeout: '10s' }), {}, silent);
    cleanUp(() => stores.close());
    const sent = vi.spyOn(Redis.prototype, 'sendCommand');
    cleanUp(() => sent.mockRestore());
    const id = webhookIdOf('token');
    await Promise.all([stores.tasks.read('echo', ['t:wanted']), stores.push.read(id)]);
    const connectionFor = (text) =>
      sent.mock.contexts[sent.mock.calls.findIndex(([{ args }]) => args.join().includes(text))];
    const connections = new Set([connectionFor('t:wanted'), connectionFor(id)]);
    expect([...connections].filter(Boolean)).toHaveLength(2);
  },
);
