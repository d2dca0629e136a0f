import { setImmediate as nextTurn } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { isTerminal, TERMINAL_STATES } from '../../src/model/task-state.js';
import { intercepted, ledgerOn, recordingMetrics, stopClock, task } from './ledger.js';
import { onEachStore } from './stores.js';

const history = fc
  .tuple(
    fc.array(fc.constantFrom('working', 'input_required', 'auth_required'), { maxLength: 4 }),
    fc.constantFrom(...TERMINAL_STATES),
  )
  .map(([middle, end]) => ['submitted', ...middle, end]);

const observer = fc.record({
  kind: fc.constantFrom('poll', 'cancel', 'message', 'stream', 'list', 'webhook'),
  gateway: fc.nat(1),
  sees: fc.nat(),
  copies: fc.integer({ min: 1, max: 3 }),
  startsAfter: fc.nat(12),
});

const scenario = fc.record({
  states: history,
  stamped: fc.boolean(),
  observers: fc.array(observer, { minLength: 2, maxLength: 10, size: 'max' }),
  /** How many turns of the event loop each request to the store is held back. */
  delays: fc.array(fc.nat(4), { minLength: 1, maxLength: 30, size: 'max' }),
});

const METHODS = { poll: 'GetTask', cancel: 'CancelTask', message: 'SendMessage', send: 'SendMessage' };

async function turns(count) {
  for (let turn = 0; turn < count; turn++) await nextTurn();
}

/** A reply shows no state older than one that was reported before its request, but may take long to arrive. */
async function observe(gw, { kind, sees, startsAfter }, events, run) {
  const fields = kind === 'send' ? {} : { taskId: events[0].taskId };
  const tracker =
    kind === 'webhook' || kind === 'list' ? undefined : await gw.call(METHODS[kind] ?? 'SubscribeToTask', fields);
  const requestedAt = Date.now();
  const first = Math.max(sees % events.length, kind === 'webhook' ? 0 : run.reported);
  const [seen, ...later] = events.slice(first);
  await turns(startsAfter);
  run.reported = Math.max(run.reported, kind === 'stream' ? events.length - 1 : first);
  if (kind === 'webhook') return gw.ledger.observe('echo', { ...seen, kind: 'status' });
  if (kind === 'list') return gw.ledger.observe('echo', seen, { requestedAt });
  const updates = kind === 'stream' ? later : [];
  await gw.answer(tracker, seen, ...updates.map((update) => ({ ...update, kind: 'status' })));
}

onEachStore(
  (open, redis) => {
    it('counts a task once however its observations are repeated and interleaved on two gateways', async () => {
      const store = await open();
      const clock = stopClock();
      const counted = recordingMetrics();
      let [delay, runs] = [() => 0, 0];
      const slow = intercepted(store, (_, send) => turns(delay()).then(send));
      const gateways = [0, 1].map(() => ledgerOn(slow, { counted }));

      const countsOnce = fc.asyncProperty(scenario, async ({ states, stamped, observers, delays }) => {
        const id = `task-${runs++}`;
        for (const list of Object.values(counted.seen)) list.length = 0;
        let requests = 0;
        delay = () => delays[requests++ % delays.length];
        const events = states.map((state, nth) => task(id, state, stamped ? { statusAt: Date.now() + nth } : {}));
        const run = { reported: 0 };
        const [first, second] = observers;
        const everyone = [{ ...first, kind: 'send', copies: 1 }, { ...second, sees: states.length - 1 }, ...observers];
        const copies = everyone.flatMap((each) => Array(each.copies).fill(each));
        await Promise.all(
          copies.map(async (each) => {
            await turns(each.startsAfter);
            clock.pass(1);
            await observe(gateways[each.gateway], each, events, run);
          }),
        );
        // Closing waits for the writes that no call waits for.
        await Promise.all(gateways.map(({ ledger }) => ledger.close()));

        const { started, finished, moved, errors } = counted.seen;
        expect([started.length, finished.map(([state]) => state), errors]).toEqual([1, [states.at(-1)], []]);
        const steps = (await gateways[0].get(id)).timeline.filter(({ via }) => via !== 'implied');
        expect(moved).toHaveLength(steps.length - 1);
        expect(steps.findIndex(({ state }) => isTerminal(state))).toBe(steps.length - 1);
        expect(Object.values((await gateways[0].gauges()).open).filter(Boolean)).toEqual([]);
        if (!stamped) return;
        const inOrder = new RegExp(steps.map(({ state }) => state).join('.*'));
        expect(states.join(' ')).toMatch(inOrder);
      });
      await fc.assert(countsOnce, { seed: 4, numRuns: redis ? 60 : 300 });
    });
  },
  ['Redis'],
);
