import pLimit, { type LimitFunction } from 'p-limit';
import type { Share, Shares } from '../shares/shares.js';
import { overloaded } from '../shares/shortages.js';

/** An agent's replies over this size are read one at a time, or together they would fill the budget and all fail. */
const LARGE_BYTES = 1024 * 1024;

interface Reading {
  readonly signal: AbortSignal;
  readonly share: Share;
  onBytes(bytes: number): Promise<void> | undefined;
}

/** Runs requests of the gateway's own with their replies inside the byte budget, and charges them to the agent. */
export function budgetedReads(shares: Shares, timeoutMs: number) {
  const large = new Map<string, LimitFunction>();
  return async <Result>(agent: string, read: (reading: Reading) => Promise<Result>): Promise<Result> => {
    const share = shares.own(agent);
    const controller = new AbortController();
    const timer = setTimeout(() => controller.abort(new Error(`no answer within ${timeoutMs} ms`)), timeoutMs);
    const lease = share.lease({ evict: () => controller.abort(overloaded()) });
    let size = 0;
    let endTurn: (() => void) | undefined;

    function takeTurn(): Promise<void> {
      const limit = large.get(agent) ?? pLimit(1);
      large.set(agent, limit);
      const ended = new Promise<void>((resolve) => {
        endTurn = resolve;
      });
      return new Promise((start) => {
        void limit(() => Promise.resolve(start()).then(() => ended)).then(() => {
          if (limit.activeCount + limit.pendingCount === 0) large.delete(agent);
        });
      });
    }

    function onBytes(bytes: number): Promise<void> | undefined {
      size += bytes;
      share.moved(bytes);
      if (!lease.resize(size)) throw overloaded();
      return size > LARGE_BYTES && !endTurn ? takeTurn() : share.turn(controller.signal);
    }

    share.begin();
    try {
      await share.turn(controller.signal);
      return await read({ signal: controller.signal, share, onBytes });
    } finally {
      clearTimeout(timer);
      lease.resize(0);
      endTurn?.();
      share.end();
    }
  };
}
