import type { Logger } from '../util/logger.js';
import type { ServedAgent } from './snapshot.js';

/** Undefined until the agent has a card. */
const isPublic = ({ cards, authenticatorFor }: ServedAgent) =>
  cards.current && authenticatorFor(cards.current.security).isPublic;

/** Logs each agent that anyone may call, once for each time that it becomes so. */
export class PublicAgentLog {
  readonly #log: Logger;
  #logged = new Set<string>();

  constructor(log: Logger) {
    this.#log = log;
  }

  /** It also compiles the agent's authenticator, whose warnings should not wait for the first call. */
  noteChange(agent: ServedAgent | undefined): void {
    if (agent && isPublic(agent) === false) this.#logged.delete(agent.name);
  }

  logNew(served: Iterable<ServedAgent>): void {
    const names = [...served].filter(isPublic).map(({ name }) => name);
    const agents = names.filter((name) => !this.#logged.has(name));
    this.#logged = new Set(names);
    if (agents.length > 0) this.#log.info({ agents }, 'these agents are public: anyone may call them');
  }
}
