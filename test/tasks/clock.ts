import { setImmediate as nextTurn } from 'node:timers/promises';
import { vi } from 'vitest';
import { cleanUp } from '../support/cleanup.js';
import { intercepted, ledgerOn, recordingMetrics } from './ledger.js';

export const MINUTE = 60_000;
export const DAY = 1_440 * MINUTE;
export const TICK = 100;

/** Started ledgers on a clock that only `pass` moves. `pass` returns once the store has been left alone. */
export function onFakeClock(store) {
  vi.useFakeTimers({ toFake: ['Date', 'setInterval', 'clearInterval'] });
  cleanUp(() => vi.useRealTimers());
  const counted = recordingMetrics();
  let busy = 0;
  const watched = intercepted(store, async (_, send) => {
    busy++;
    return Promise.resolve(send()).finally(() => busy--);
  });
  return {
    start: Date.now(),
    seen: counted.seen,
    gateway(options) {
      const gw = ledgerOn(watched, { counted, ...options });
      gw.ledger.start();
      return gw;
    },
    async pass(ms, steps = 1) {
      for (let step = 0; step < steps; step++) {
        vi.setSystemTime(Date.now() + ms - TICK);
        vi.advanceTimersByTime(TICK);
        for (let quiet = 0; quiet < 3; quiet = busy ? 0 : quiet + 1) await nextTurn();
      }
    },
  };
}
