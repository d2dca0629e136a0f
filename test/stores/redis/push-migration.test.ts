import { readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import { beforeAll, describe, expect, it } from 'vitest';
import { WebhookRepository } from '../../../src/push/store.js';
import { backlogOf, webhookIdOf } from '../../../src/push/webhook.js';
import { RedisPushStore } from '../../../src/stores/redis/push/store.js';
import { connectTo, hasRedis, startCluster } from '../../support/redis.js';
import { stopClock } from '../../tasks/ledger.js';
import { silent } from '../../tasks/stores.js';

const fixture = JSON.parse(gunzipSync(readFileSync(new URL('../fixtures/redis.json.gz', import.meta.url))));
const ids = fixture.webhooks.map(({ token }) => webhookIdOf(token));

describe.skipIf(!hasRedis)('the webhooks that version 0.1.0 left in a Cluster', () => {
  let cluster = null;
  beforeAll(async () => {
    cluster = await startCluster();
  });

  async function restored() {
    stopClock(fixture.writtenAt);
    const connection = await connectTo(cluster.store);
    const { client, prefix } = connection;
    for (const [key, { ttl, dump }] of Object.entries(fixture.keys)) {
      await client.restore(key.replace('a2a-gateway:', prefix), ttl, Buffer.from(dump, 'base64'));
    }
    const keys = async () => (await Promise.all(client.nodes('master').map((node) => node.keys(`${prefix}*`)))).flat();
    return { connection, keys, gateway: (own = connection) => new RedisPushStore(own, silent) };
  }

  async function allIds(store) {
    const found = [];
    for await (const page of store.ids()) found.push(...page);
    return found.sort();
  }

  async function expectWhole(store, keys) {
    expect(await allIds(store)).toEqual(ids.toSorted());
    for (const { agent, taskId } of fixture.webhooks.slice(0, 2)) {
      const [webhook, ...others] = await store.ofTask(agent, taskId);
      expect([others, JSON.parse(webhook.withheld).token]).toEqual([[], 'secret']);
      const deliveries = await new WebhookRepository({ store }).deliveries(webhook);
      expect(deliveries.map(({ result }) => result).join()).toBe(
        'delivered,delivered,retrying,queued,queued,queued,queued',
      );
      for (const n of [2, 3, 4, 5, 6]) {
        expect(JSON.parse((await store.notification(webhook.id, n)).body).statusUpdate.metadata).toEqual({ n });
      }
      expect(webhook.queue).toMatchObject({ length: 5, questions: 1 });
      expect(await store.backlog(agent)).toBe(backlogOf(webhook));
    }
    expect((await store.due(fixture.writtenAt + 60_000, 10)).sort()).toEqual(ids.slice(0, 2).sort());
    expect((await keys()).filter((key) => key.includes('{push}'))).toEqual([]);
  }

  it('are moved once by several gateways that start together', async () => {
    const { gateway, keys } = await restored();
    await Promise.all([gateway(), gateway(), gateway()].map(allIds));
    await expectWhole(gateway(), keys);
  });

  it('are found by a callback or by their task before the move has reached them', async () => {
    const { gateway } = await restored();
    expect(await gateway().read(ids[0])).toMatchObject({ taskId: 'task-0' });
    expect(await gateway().ofTask('other', 'task-1')).toMatchObject([{ id: ids[1] }]);
  });

  /** A gateway whose `nth` script, and every later one, waits for `resume()`. */
  function stoppingAt(nth, { connection, gateway }) {
    let [resume, stop, scripts] = [null, null, 0];
    const resumed = new Promise((resolve) => (resume = resolve));
    const stopped = new Promise((resolve) => (stop = resolve));
    const script = (lua) => {
      const run = connection.script(lua);
      return async (...args) => {
        if (scripts++ >= nth) await Promise.all([stop(true), resumed]);
        return run(...args);
      };
    };
    const done = gateway({ client: connection.client, prefix: connection.prefix, script }).read(ids[0]);
    return { stopped, resume, done };
  }

  // A move of this webhook is nine scripts: freeze, five bodies, list the agent, the record, remove.
  it.each([1, 3, 6, 7, 8])(
    'survive a gateway that stops before step %i, and stay deleted if it goes on',
    async (step) => {
      const redis = await restored();
      const slow = stoppingAt(step, redis);
      await slow.stopped;
      const store = redis.gateway();
      await expectWhole(store, redis.keys);

      await store.commit({ id: ids[0], before: await store.read(ids[0]) });
      slow.resume();
      expect(await slow.done).toBeUndefined();
      expect((await redis.keys()).filter((key) => key.includes(`webhook:${ids[0]}`))).toEqual([]);
    },
  );
});
