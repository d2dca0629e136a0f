/** Past either, a task stays due in the store until a later sweep. A caller with few waiting always gets in. */
const MAX_WAITING = { caller: 20_000, all: 100_000, few: 10 };

/** The names of one caller's records that are due, in order. */
interface Line {
  readonly callerName: string | undefined;
  readonly names: Set<string>;
}

/** The tasks that wait for a follow-up. Agents take turns, and so do the callers of each. */
export class FollowUpQueue {
  /** By agent, then by caller, both in the order of their turns. */
  readonly #agents = new Map<string, Map<string, Line>>();
  #size = 0;

  has(agent: string): boolean {
    return this.#agents.has(agent);
  }

  add(agent: string, callerId: string, callerName: string | undefined, name: string): void {
    const lines = this.#agents.get(agent) ?? new Map<string, Line>();
    const line = lines.get(callerId) ?? { callerName, names: new Set() };
    const room = this.#size < MAX_WAITING.all ? MAX_WAITING.caller : MAX_WAITING.few;
    if (line.names.size >= room || this.#size >= 2 * MAX_WAITING.all || line.names.has(name)) return;
    line.names.add(name);
    this.#agents.set(agent, lines.set(callerId, line));
    this.#size++;
  }

  /** The next task of the first agent that `hasRoom`. */
  take(hasRoom: (agent: string) => boolean): { agent: string; name: string } | undefined {
    for (const [agent, lines] of this.#agents) {
      if (!hasRoom(agent)) continue;
      for (const [callerId, line] of lines) {
        const [name = ''] = line.names;
        line.names.delete(name);
        this.#size--;
        lines.delete(callerId);
        if (line.names.size > 0) lines.set(callerId, line);
        this.#agents.delete(agent);
        if (lines.size > 0) this.#agents.set(agent, lines);
        return { agent, name };
      }
    }
    return undefined;
  }

  drop(agent: string): void {
    for (const { names } of this.#agents.get(agent)?.values() ?? []) this.#size -= names.size;
    this.#agents.delete(agent);
  }

  /** The agent's caller with the most tasks waiting. */
  heaviest(agent: string): { callerName: string | undefined; waiting: number } {
    let most = { callerName: undefined as string | undefined, waiting: 0 };
    for (const { callerName, names } of this.#agents.get(agent)?.values() ?? []) {
      if (names.size > most.waiting) most = { callerName, waiting: names.size };
    }
    return most;
  }
}
