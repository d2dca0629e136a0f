import type { AgentRegistry } from '../../registry/registry.js';

const POLL_MS = 250;
const QUIET_MS = 1500;

/**
 * Whether the gateway has started: every source was listed, and then every card was tried or no more are arriving. One
 * agent whose card hangs must not keep the others out of the load balancer.
 */
export function watchStart(registry: AgentRegistry): () => boolean {
  let hasStarted = false;
  void registry.sources.listed().then(() => {
    let cards = 0;
    let quietMs = 0;
    const done = () => {
      hasStarted = true;
      clearInterval(timer);
    };
    const timer = setInterval(() => {
      const now = [...registry.current.agents.values()].filter((agent) => agent.cards.current).length;
      quietMs = now === cards ? quietMs + POLL_MS : 0;
      cards = now;
      if (quietMs >= QUIET_MS) done();
    }, POLL_MS).unref();
    void registry.cardsTried().then(done);
  });
  return () => hasStarted;
}
