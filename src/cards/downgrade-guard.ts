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

const recordSchema = z.object({
  format: z.literal(1),
  protectedBy: z
    .object({
      schemes: z.record(z.string(), z.record(z.string(), z.unknown())),
      requirements: z.array(z.record(z.string(), z.array(z.string()))),
    })
    .nullable(),
});

const SET_SECURITY = "state the agent's requirements in `security` (`requirements: []` for a public agent)";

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

/** What is enforced, and where it comes from. `held_back`: the card dropped requirements, which still apply. */
export interface EffectiveSecurity {
  readonly declaration: Declaration;
  readonly basis: 'card' | 'setting' | 'default' | 'held_back';
}

const OPEN = 0;
const OPTIONAL = 1;
const REQUIRED = 2;

/** An optional credential is protection too, because it gives tasks an owner. */
function protectionOf(declaration: Declaration): number {
  const named = withoutAnonymous(declaration).requirements;
  if (named.length === 0) return OPEN;
  return named.length < declaration.requirements.length ? OPTIONAL : REQUIRED;
}

function withoutAnonymous({ schemes, requirements }: Declaration): Declaration {
  return { schemes, requirements: requirements.filter((requirement) => Object.keys(requirement).length > 0) };
}

export interface DowngradeGuardOptions {
  readonly settings: AgentSettings;
  readonly defaultSecurity: DefaultSecurity;
  readonly keyValues: KeyValueStore;
  readonly log: Logger;
}

/** Remembers how an agent was protected, so that only its `security` setting can ever open it. */
export class DowngradeGuard {
  readonly #options: DowngradeGuardOptions;
  /** The last requirements that named a credential. Null: there are none. Undefined: not read yet. */
  #protectedBy: Declaration | null | undefined;
  #saveAt = Number.POSITIVE_INFINITY;

  constructor(options: DowngradeGuardOptions, previous?: DowngradeGuard) {
    this.#options = options;
    if (!previous) return;
    this.#protectedBy = previous.#protectedBy;
    this.#saveAt = previous.#saveAt;
  }

  /** What to enforce for a card that declares this. Rejects when that depends on a stored record that cannot be read. */
  async resolve(declared: Declaration): Promise<EffectiveSecurity> {
    const { security, auth } = this.#options.settings;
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
    const effective = this.#resolveOpenCard(declared, this.#protectedBy);
    if (protectionOf(effective.declaration) > OPEN) this.#remember(effective.declaration);
    return effective;
  }

  #resolveOpenCard(declared: Declaration, remembered: Declaration | null): EffectiveSecurity {
    const hadDefault = isDeepStrictEqual(remembered, DEFAULT_DECLARATION);
    const before = hadDefault && this.#options.defaultSecurity === 'never' ? null : remembered;
    if (this.#options.defaultSecurity === 'always' && Object.keys(declared.schemes).length === 0) {
      if (!before || hadDefault) return { declaration: DEFAULT_DECLARATION, basis: 'default' };
      return { declaration: withoutAnonymous(before), basis: 'held_back' };
    }
    // A team's card cannot open its agent, not even to callers who would own no task.
    if (this.#options.settings.source) {
      const closed = withoutAnonymous(before && protectionOf(declared) === OPEN ? before : declared);
      const isDefault = protectionOf(closed) === OPEN || isDeepStrictEqual(closed, DEFAULT_DECLARATION);
      return isDefault
        ? { declaration: DEFAULT_DECLARATION, basis: 'default' }
        : { declaration: closed, basis: 'held_back' };
    }
    if (before && protectionOf(before) > protectionOf(declared)) return { declaration: before, basis: 'held_back' };
    return { declaration: declared, basis: 'card' };
  }

  /** Writes the stored record when it has changed or is a day old. A failed write is tried again at the next call. */
  async save(): Promise<void> {
    if (Date.now() < this.#saveAt) return;
    const { settings, keyValues, log } = this.#options;
    try {
      await keyValues.write(this.#key, JSON.stringify({ format: 1, protectedBy: this.#protectedBy }), KEEP_FOR_MS);
      this.#saveAt = Date.now() + DAY_MS;
    } catch (error) {
      log.debug({ agent: settings.name, problem: messageOf(error) }, 'card requirements not stored yet');
    }
  }

  get isSaved(): boolean {
    return this.#saveAt !== 0;
  }

  get #key(): string {
    return `card-security:${this.#options.settings.name}`;
  }

  #remember(protectedBy: Declaration | null): void {
    if (JSON.stringify(protectedBy) === JSON.stringify(this.#protectedBy)) return;
    this.#protectedBy = protectedBy;
    this.#saveAt = 0;
  }

  async #read(): Promise<Declaration | null> {
    const summary =
      'The card admits anonymous callers, and the gateway cannot tell whether the agent was protected before';
    const text = await this.#options.keyValues.read(this.#key).catch((error: unknown) => {
      throw new CardError(summary, `Bring the \`store\` back, or ${SET_SECURITY}.`, messageOf(error));
    });
    try {
      return text === undefined ? null : recordSchema.parse(JSON.parse(text)).protectedBy;
    } catch {
      const detail = 'its record in the store is not in format 1';
      throw new CardError(summary, `Upgrade the gateway, or ${SET_SECURITY}.`, detail);
    }
  }
}
