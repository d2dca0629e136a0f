import { describe, expect, test } from 'vitest';
import { AuditLog } from '../../src/admin/operator/audit.js';
import { keysUnder } from '../../src/model/ordered-store.js';
import { EmbeddedDatabase } from '../../src/stores/embedded/database.js';
import { embeddedOrderedStore } from '../../src/stores/embedded/ordered-store.js';
import { redisOrderedStore } from '../../src/stores/redis/ordered-store.js';
import { stores } from '../e2e/push/setup.js';
import { cleanUp, tempFolder } from '../support/cleanup.js';
import { connectTo } from '../support/redis.js';

const DAY = 86_400_000;
const log = { debug() {}, info() {}, warn() {}, error() {} };
const by = (name) => ({ name, address: '192.0.2.1' });

describe.each(stores())('on $store', ({ fresh }) => {
  async function open(daily?) {
    const settings = fresh().store;
    const database = settings ? undefined : new EmbeddedDatabase(tempFolder(), log);
    if (database) cleanUp(() => database.close());
    const store = database ? embeddedOrderedStore(database) : redisOrderedStore(await connectTo(settings));
    const another = () => new AuditLog(store, () => DAY, log, daily);
    return { store, audit: another(), another };
  }

  test("a reader who floods the log is refused, and pushes out nobody's record", async () => {
    const { audit } = await open({ each: 3, all: 5 });
    await audit.record(by('ann'), { action: 'read_reason' });
    const flood = await Promise.allSettled(
      Array.from({ length: 20 }, () => audit.record(by('bob'), { action: 'read_reason' })),
    );
    expect(flood.filter(({ reason }) => reason?.status === 429)).toHaveLength(17);
    await audit.record(by('cat'), { action: 'read_reason' });
    await expect(audit.record(by('dan'), { action: 'read_reason' })).rejects.toThrow(/5 looks a day in all/);
    await audit.record(by('bob'), { action: 'block' });

    const actors = [];
    let cursor = '';
    do {
      const page = await audit.list({ limit: 2, cursor });
      actors.push(...page.records.map(({ actor }) => actor));
      cursor = page.next;
    } while (cursor);
    expect(actors).toEqual(['bob', 'cat', 'bob', 'bob', 'bob', 'ann']);
  });

  test('failed sign-ins are summed by address and minute over gateways, for 20 addresses a minute', async () => {
    const { audit, another } = await open();
    const [second, now] = [another(), Date.now()];
    second.signInFailed('2001:db8::1', now - 60_000);
    second.signInFailed('2001:db8::1', now);
    await second.flush();
    audit.signInFailed('2001:db8::2', now);
    for (let nth = 0; nth < 100; nth++) audit.signInFailed(`192.0.2.${nth}`, now);
    const { records } = await audit.list({ limit: 50 });
    const countsOf = (wanted) => records.filter(({ address }) => address === wanted).map(({ count }) => count);
    expect([records.length, countsOf('2001:db8::/64'), countsOf('(others)')]).toEqual([22, [2, 1], [81]]);
  });

  test('records are kept for their time, and then nothing is left', async () => {
    const { store, audit } = await open();
    await audit.record(by('ann'), { action: 'block' });
    audit.signInFailed('192.0.2.1');
    await audit.flush();
    await audit.prune(Date.now() + DAY / 2);
    expect((await audit.list({ limit: 9 })).records).toHaveLength(2);
    await audit.prune(Date.now() + 3 * DAY);
    expect(await store.list({ ...keysUnder(''), from: '!' }, 9)).toEqual([]);
  });
});
