import { expect, test } from 'vitest';
import { Capacity } from '../../src/tasks/capacity/capacity.js';
import { cleanUp } from '../support/cleanup.js';
import { alice, bob } from './ledger.js';
import { embeddedStore, silent } from './stores.js';

const LIMIT = 100_000_000;
/** 600 callers of one agent, who together store 60% of the limit. */
const CROWD = Array.from({ length: 600 }, (_, nth) => ({
  agent: 'crowded',
  callerId: `id:${nth}`,
  bytes: LIMIT / 1000,
}));

/** Who may add a task to a store that is so full. Alice stores a fifth of it, and Bob nothing. */
async function admittedAt(fullness) {
  let isMeasured = false;
  const capacity = new Capacity({
    store: embeddedStore(),
    space: async () => ({ used: LIMIT * fullness, limit: LIMIT, remedy: 'raise store.maxSize', isExhausted: false }),
    agents: () => ['crowded', 'quiet', 'public'],
    webhooks: { sample: async () => [...CROWD, { agent: 'quiet', callerId: alice.id, bytes: LIMIT / 5 }] },
    shortages: { report() {} },
    metrics: { storeMeasured: () => (isMeasured = true) },
    log: silent,
  });
  cleanUp(() => capacity.close());
  capacity.start();
  await expect.poll(() => isMeasured).toBe(true);
  await capacity.close();
  const additions = {
    heavy: { agent: 'quiet', caller: alice },
    crowded: { agent: 'crowded', caller: bob },
    quiet: { agent: 'quiet', caller: bob },
    public: { agent: 'public', isOptional: true },
  };
  return Object.keys(additions).filter((name) => {
    try {
      return capacity.admit({ ...additions[name], bytes: 1 }) === undefined;
    } catch (error) {
      expect([error.reason, error.headers]).toEqual(['STORE_UNAVAILABLE', { 'retry-after': '30' }]);
      return false;
    }
  });
}

test.each([
  [0.89, ['heavy', 'crowded', 'quiet', 'public']],
  [0.94, ['crowded', 'quiet', 'public']],
  [0.96, ['quiet', 'public']],
  [1, ['public']],
])('a store that is %s full takes the tasks of %j', async (fullness, admitted) => {
  expect(await admittedAt(fullness)).toEqual(admitted);
});
