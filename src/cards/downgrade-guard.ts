import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { type Declaration, statedDeclaration } from '../a2a/card/declaration.js';
import { resolveSecurity } from '../a2a/card/security.js';
import type { AgentSettings, Settings } from '../config/settings.js';
import type { KeyValueStore } from '../model/key-value-store.js';
import { type Logger, messageOf } from '../util/logger.js';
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

/** What is asked of callers when the card declares nothing. */
export const DEFAULT_DECLARATION: Declaration = {
  schemes: { apiKey: { type: 'apiKey', in: 'header', name: 'X-API-Key' }, bearer: { type: 'http', scheme: 'bearer' } },
  requirements: [{ apiKey: [] }, { bearer: [] }],
};

/**
 * When the default applies to a card that declares nothing. `remembered`: only to an agent that had it before, as when
 * the config's last consumer is removed.
 */
export type DefaultSecurity = 'always' | 'remembered' | 'never';

export function defaultSecurityOf({ consumers, issuers, fromFlags }: Settings): DefaultSecurity {
  if (fromFlags) return 'never';
  return Object.keys({ ...consumers, ...issuers }).length > 0 ? 'always' : 'remembered';
}

export interface EffectiveSecurity {
  readonly declaration: Declaration;
  readonly basis: 'card' | 'setting' | 'default' | 'held_back';
}

const OPEN = 0;
const OPTIONAL = 1;
const REQUIRED = 2;

/** An optional credential is protection too, because it gives tasks an owner. */
function protectionOf({ requirements }: Declaration): number {
  const named = requirements.filter((requirement) => Object.keys(requirement).length > 0);
  if (named.length === 0) return OPEN;
  return named.length < requirements.length ? OPTIONAL : REQUIRED;
}

function withoutAnonymous({ schemes, requirements }: Declaration): Declaration {
  return { schemes, requirements: requirements.filter((requirement) => Object.keys(requirement).length > 0) };
}

/** Remembers how an agent was protected, so that only its `security` setting can ever open it. */
export class DowngradeGuard {
  readonly #settings: AgentSettings;
  readonly #defaultSecurity: DefaultSecurity;
  readonly #keyValues: KeyValueStore;
  readonly #log: Logger;
  /** The last requirements that named a credential. Null: there are none. Undefined: not read yet. */
  #protectedBy: Declaration | null | undefined;
  #saveAt = Number.POSITIVE_INFINITY;

  constructor(
    settings: AgentSettings,
    defaultSecurity: DefaultSecurity,
    keyValues: KeyValueStore,
    log: Logger,
    previous?: DowngradeGuard,
  ) {
    this.#settings = settings;
    this.#defaultSecurity = defaultSecurity;
    this.#keyValues = keyValues;
    this.#log = log;
    if (!previous) return;
    this.#protectedBy = previous.#protectedBy;
    this.#saveAt = previous.#saveAt;
  }

  /** What to enforce for a card that declares this. Rejects when that depends on a note that cannot be read. */
  async rule(declared: Declaration): Promise<EffectiveSecurity> {
    const { security, auth } = this.#settings;
    const stated = security && statedDeclaration(security);
    const isReadable = !resolveSecurity(declared).problem;
    const protection = protectionOf(declared);
    if (stated && protectionOf(stated) < REQUIRED) this.#remember(null);
    else if (isReadable && protection === REQUIRED) this.#remember(declared);

    if (stated) return { declaration: stated, basis: 'setting' };
    if (!isReadable || protection === REQUIRED || auth === 'delegate') return { declaration: declared, basis: 'card' };
    if (this.#protectedBy === undefined) {
      this.#protectedBy = await this.#read();
      if (this.#protectedBy) this.#saveAt = 0;
    }
    const effective = this.#ruleOnOpenCard(declared, this.#protectedBy);
    if (protectionOf(effective.declaration) > OPEN) this.#remember(effective.declaration);
    return effective;
  }

  #ruleOnOpenCard(declared: Declaration, remembered: Declaration | null): EffectiveSecurity {
    const hadDefault = isDeepStrictEqual(remembered, DEFAULT_DECLARATION);
    const before = hadDefault && this.#defaultSecurity === 'never' ? null : remembered;
    if (this.#defaultSecurity === 'always' && Object.keys(declared.schemes).length === 0) {
      if (!before || hadDefault) return { declaration: DEFAULT_DECLARATION, basis: 'default' };
      return { declaration: withoutAnonymous(before), basis: 'held_back' };
    }
    if (before && protectionOf(before) > protectionOf(declared)) return { declaration: before, basis: 'held_back' };
    return { declaration: declared, basis: 'card' };
  }

  /** Writes the note when it has changed or is a day old. A failed write is tried again at the next call. */
  async save(): Promise<void> {
    if (Date.now() < this.#saveAt) return;
    try {
      await this.#keyValues.write(
        this.#key,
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

  get #key(): string {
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
    const text = await this.#keyValues.read(this.#key).catch((error: unknown) => {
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
