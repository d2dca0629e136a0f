import { hash } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import type { McpContext, McpDeps } from '../context.js';
import { listTools } from './definitions.js';

const CHECK_MS = 1000;

/** Tells listening clients when their own tools have changed. Another caller's agents cause no notice. */
export class ToolChanges {
  readonly #deps: McpDeps;
  #fleet: readonly unknown[] = [];
  #checkedAt = -Infinity;

  constructor(deps: McpDeps) {
    this.#deps = deps;
  }

  /** Notes the tools as they are. The function that it gives runs until `stop`, the gateway's end or a block. */
  async watcher(
    context: McpContext,
  ): Promise<(stop: AbortSignal, onCheck: (hasChanged: boolean) => void) => Promise<void>> {
    const digest = async () => hash('sha256', JSON.stringify(await listTools(context)));
    let fleet = this.#currentFleet();
    let tools = await digest();
    return async (stop, onCheck) => {
      while (await delay(CHECK_MS, true, { signal: stop }).catch(() => false)) {
        const { ids } = this.#deps.current().verifiers.blocklist;
        if (this.#deps.isClosing() || context.credentials.some(({ caller }) => ids.has(caller.id))) return;
        const [fleetBefore, toolsBefore] = [fleet, tools];
        fleet = this.#currentFleet();
        if (fleet !== fleetBefore) tools = await digest();
        onCheck(tools !== toolsBefore);
      }
    };
  }

  /** The same list until the config or a card changes. It is made once for all who listen. */
  #currentFleet(): readonly unknown[] {
    if (performance.now() - this.#checkedAt < CHECK_MS / 2) return this.#fleet;
    this.#checkedAt = performance.now();
    const snapshot = this.#deps.current();
    const fleet = [snapshot, ...Array.from(snapshot.agents.values(), ({ cards }) => cards.current)];
    if (fleet.length !== this.#fleet.length || fleet.some((it, at) => it !== this.#fleet[at])) this.#fleet = fleet;
    return this.#fleet;
  }
}
