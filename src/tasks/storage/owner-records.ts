import { isOwnerRecord } from '../lifecycle/records.js';
import { readContext, readCount, writeCount } from './format.js';
import { nameOf, OWNER_RANKING, OWNER_TOTAL, ownerCountName, ownerRecordIndex, timeKey, timeOf } from './keys.js';
import type { TaskRepository } from './repository.js';
import type { Entry, RecordWrite, TaskStore } from './store.js';

/** For each agent. */
export const MAX_OWNER_RECORDS = 1_000_000;
const OWNERS_AT_ONCE = 100;
const EVICTIONS_AT_ONCE = 1_000;

interface Holder {
  readonly key: string;
  readonly countText: string | undefined;
  count: number;
  toEvict: number;
}

/**
 * Counts again the owner records of these owners, and evicts the agent's records past `max`: the oldest of the callers
 * who hold most. Calls never write the counts, so one can be too high until its owner is counted again.
 */
export async function boundOwnerRecords(
  { store, metrics }: TaskRepository,
  agent: string,
  ownerKeys: readonly string[],
  max: number,
): Promise<void> {
  // Nobody outside `keys` holds more than `floor`.
  let [keys, floor] = [ownerKeys, Infinity];
  while (keys.length > 0) {
    const [totalText, ...countTexts] = await store.read(agent, [OWNER_TOTAL, ...keys.map(ownerCountName)]);
    const counts = await store.count(agent, keys.map(ownerRecordIndex));
    const holders = keys.map((key, nth) => ({ key, countText: countTexts[nth], count: counts[nth] ?? 0, toEvict: 0 }));
    let total = holders.reduce((sum, { count, countText }) => sum + count - readCount(countText), readCount(totalText));
    total -= planEvictions(holders, Math.min(total - max, EVICTIONS_AT_ONCE), floor);

    const evictions = await Promise.all(holders.map((holder) => evictionsOf(store, agent, holder)));
    const deletions = evictions.flatMap(({ writes }) => writes);
    const result = await store.commit(agent, {
      writes: [
        ...deletions,
        countWrite(OWNER_TOTAL, totalText, total),
        ...holders.map(({ key, countText, count }) => countWrite(ownerCountName(key), countText, count)),
      ],
      leave: [
        ...evictions.flatMap(({ leave }) => leave),
        ...holders.map(({ key, countText }) => rankEntry(key, readCount(countText))),
      ],
      join: holders.filter(({ count }) => count > 0).map(({ key, count }) => rankEntry(key, count)),
      keepMs: 0,
    });
    if (result !== 'done') continue;
    if (deletions.length > 0) metrics.ownerRecordsEvicted(agent, deletions.length);
    if (total <= max) return;
    const [ranks = []] = await store.range(agent, [OWNER_RANKING], { limit: OWNERS_AT_ONCE, descending: true });
    keys = ranks.map(nameOf);
    floor = timeOf(ranks[OWNERS_AT_ONCE - 1] ?? timeKey(1));
  }
}

/** Takes one record at a time from whoever then holds most, and returns how many it took. */
function planEvictions(holders: readonly Holder[], excess: number, floor: number): number {
  let taken = 0;
  for (; taken < excess; taken++) {
    const most = holders.reduce((a, b) => (b.count > a.count ? b : a));
    if (most.count < floor) break;
    most.count--;
    most.toEvict++;
  }
  return taken;
}

async function evictionsOf(store: TaskStore, agent: string, { key, toEvict }: Holder) {
  if (toEvict === 0) return { writes: [], leave: [] };
  const index = ownerRecordIndex(key);
  const [members = []] = await store.range(agent, [index], { limit: toEvict });
  const texts = await store.read(agent, members.map(nameOf));
  const writes = members.flatMap((member, nth): RecordWrite[] => {
    const record = readContext(texts[nth]);
    // Its owner may have begun to use the id again.
    const isListed = isOwnerRecord(record) && record?.usedAt === timeOf(member);
    return isListed ? [{ name: nameOf(member), expected: texts[nth], text: undefined }] : [];
  });
  return { writes, leave: members.map((member) => ({ index, member })) };
}

function countWrite(name: string, expected: string | undefined, count: number): RecordWrite {
  return { name, expected, text: count > 0 ? writeCount(count) : undefined, permanent: true };
}

function rankEntry(key: string, count: number): Entry {
  return { index: OWNER_RANKING, member: timeKey(count) + key, permanent: true };
}
