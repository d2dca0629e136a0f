import { z } from 'zod';
import type { AgentSettings } from '../config/settings.js';
import type { KeyValueStore } from '../model/key-value-store.js';
import { type Logger, messageOf } from '../model/logger.js';
import { admitsAnonymous } from '../model/security.js';
import { type Declaration, statedDeclaration } from '../protocol/card/declaration.js';
import { resolveSecurity } from '../protocol/card/security.js';
import { CardError } from './advice.js';

const DAY_MS = 86_400_000;
const KEEP_FOR_MS = 400 * DAY_MS;

const noteSchema = z.object({
  format: z.literal(1),
  protectedBy: z
    .object({
      schemes: z.record(z.string(), z.record(z.string(), z.unknown())),
      requirements: z.array(z.record(z.string(), z.array(z.string()))),
    })
    .nullable(),
});

const STATE_IT = "state the agent's requirements in `security` (`requirements: []` for a public agent)";

export interface Ruling {
  readonly declaration: Declaration;
  readonly basis: 'card' | 'setting' | 'held_back';
}

/** Remembers that an agent was protected, so that a change to its card alone can never open it to everyone. */
export class HoldBack {
  readonly #settings: AgentSettings;
  readonly #notes: KeyValueStore;
  readonly #log: Logger;
  /** The card's last requirements that kept anonymous callers out. Null: there are none. Undefined: not read yet. */
  #protectedBy: Declaration | null | undefined;
  #saveAt = Number.POSITIVE_INFINITY;

  constructor(settings: AgentSettings, notes: KeyValueStore, log: Logger, previous?: HoldBack) {
    this.#settings = settings;
    this.#notes = notes;
    this.#log = log;
    if (!previous) return;
    this.#protectedBy = previous.#protectedBy;
    this.#saveAt = previous.#saveAt;
  }

  /** What to enforce for a card that declares this. Rejects when that depends on a note that cannot be read. */
  async rule(declared: Declaration): Promise<Ruling> {
    const { security, auth } = this.#settings;
    const stated = security && statedDeclaration(security);
    const resolved = resolveSecurity(declared);
    const isOpen = admitsAnonymous(resolved);
    if (stated && admitsAnonymous(resolveSecurity(stated))) this.#remember(null);
    else if (!isOpen && !resolved.problem) this.#remember(declared);

    if (stated) return { declaration: stated, basis: 'setting' };
    if (!isOpen || auth === 'delegate') return { declaration: declared, basis: 'card' };
    if (this.#protectedBy === undefined) {
      this.#protectedBy = await this.#read();
      if (this.#protectedBy) this.#saveAt = 0;
    }
    return this.#protectedBy
      ? { declaration: this.#protectedBy, basis: 'held_back' }
      : { declaration: declared, basis: 'card' };
  }

  /** Writes the note when it has changed or is a day old. A failed write is tried again at the next call. */
  async save(): Promise<void> {
    if (Date.now() < this.#saveAt) return;
    try {
      await this.#notes.write(
        this.#noteName,
        JSON.stringify({ format: 1, protectedBy: this.#protectedBy }),
        KEEP_FOR_MS,
      );
      this.#saveAt = Date.now() + DAY_MS;
    } catch (error) {
      this.#log.debug({ agent: this.#settings.name, problem: messageOf(error) }, 'card requirements not stored yet');
    }
  }

  get isSaved(): boolean {
    return this.#saveAt !== 0;
  }

  get #noteName(): string {
    return `card-security:${this.#settings.name}`;
  }

  #remember(protectedBy: Declaration | null): void {
    if (JSON.stringify(protectedBy) === JSON.stringify(this.#protectedBy)) return;
    this.#protectedBy = protectedBy;
    this.#saveAt = 0;
  }

  async #read(): Promise<Declaration | null> {
    const summary =
      'The card admits anonymous callers, and the gateway cannot tell whether the agent was protected before';
    const text = await this.#notes.read(this.#noteName).catch((error: unknown) => {
      throw new CardError(summary, `Bring the \`store\` back, or ${STATE_IT}.`, messageOf(error));
    });
    try {
      return text === undefined ? null : noteSchema.parse(JSON.parse(text)).protectedBy;
    } catch {
      throw new CardError(
        summary,
        `Upgrade the gateway, or ${STATE_IT}.`,
        'its record in the store is not in format 1',
      );
    }
  }
}
