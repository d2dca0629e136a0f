import { Counts } from '../util/per-key.js';

/** Each holds a connection to its agent. No caller or agent can take more than a part of the whole. */
export const MAX_DETACHED_SENDS = { caller: 64, agent: 256, all: 1024 };

/** Counts the blocking sends that go on after their callers have left. */
export class DetachedSends {
  readonly #byCaller = new Counts();
  readonly #byAgent = new Counts();

  /** Returns what gives the place back, or nothing when there is no room. */
  take(agent: string, client: string): (() => void) | undefined {
    const most = MAX_DETACHED_SENDS;
    if (this.#byCaller.of(client) >= most.caller || this.#byAgent.of(agent) >= most.agent) return undefined;
    if (this.#byAgent.total >= most.all) return undefined;
    const places = [this.#byCaller.hold(client), this.#byAgent.hold(agent)];
    return () => {
      for (const release of places) release();
    };
  }
}
