import type { Snapshot } from '../../registry/snapshot.js';

const POLL_MS = 250;
const QUIET_MS = 1500;

/**
 * Whether the gateway has started: every card was tried, or no more are arriving. One agent whose card hangs must not
 * keep the others out of the load balancer.
 */
export function watchStart(current: () => Snapshot, cardsTried: Promise<unknown>): () => boolean {
  let hasStarted = false;
  let cards = 0;
  let quietMs = 0;
  const done = () => {
    hasStarted = true;
    clearInterval(timer);
  };
  const timer = setInterval(() => {
    const now = [...current().agents.values()].filter((agent) => agent.cards.current).length;
    quietMs = now === cards ? quietMs + POLL_MS : 0;
    cards = now;
    if (quietMs >= QUIET_MS) done();
  }, POLL_MS).unref();
  void cardsTried.then(done);
  return () => hasStarted;
}
