import type { AgentSettings } from '../config/settings.js';
import type { Awaitable } from '../model/awaitable.js';
import type { Method } from '../model/call.js';
import type { Caller } from '../model/caller.js';
import type { Logger } from '../model/logger.js';
import { Refusal, type ReplyHeaders } from '../model/refusal.js';
import type { DeclaredSecurity } from '../model/security.js';
import { challenges, scopeChallenge } from './challenges.js';
import { BadToken, CredentialReader, misconfigured } from './credential-reader.js';
import type { KnownPlaces } from './known-places.js';
import { CredentialFilter, type Outgoing } from './outgoing.js';
import { type Policy, policyOf } from './policy.js';
import type { Presented } from './presented.js';
import { BadCredential, type Proof } from './proof.js';
import { hasScopes, keyHolders, Requirements, type Shown } from './requirements.js';
import type { Verifiers } from './verifiers.js';
import { describeAlternatives, describeScopes } from './wording.js';

/** Who made a call. It holds credentials, so only `caller` may be logged or stored. */
export interface Identity {
  readonly caller?: Caller;
  /** The caller's verified token, for a token exchange. */
  readonly subjectToken?: string;
  /** The credential that names the caller. */
  readonly proof?: Proof;
  readonly shown: readonly Shown[];
  readonly seesAllTasks?: boolean;
}

const ANONYMOUS: Identity = { shown: [] };

/** Compiles the guard, and logs once whatever keeps it from working. */
export function compileGuard(
  agent: AgentSettings,
  declared: DeclaredSecurity,
  verifiers: Verifiers,
  log: Logger,
): Guard {
  const guard = new Guard(agent, declared, verifiers);
  if (guard.problem) log.error({ agent: agent.name, remedy: guard.problem }, 'calls to this agent are refused');
  for (const remedy of guard.warnings) log.warn({ agent: agent.name, remedy }, 'security is not fully configured');
  return guard;
}

/** Admits to one agent the callers that its requirements and the config allow. Every failure is a Refusal. */
export class Guard {
  /** Why every call is refused with 503, and the remedy. */
  readonly problem: string | undefined;
  readonly warnings: readonly string[];
  /** The effective auth in plain words. */
  readonly summary: string;
  readonly hasOwnership: boolean;

  private readonly policy: Policy;
  private readonly reader: CredentialReader;
  private readonly requirements: Requirements;
  private readonly filter: CredentialFilter;
  private readonly allowed: ReadonlySet<string> | undefined;
  private readonly seeAllTasks: ReadonlySet<string>;

  constructor(
    private readonly agent: AgentSettings,
    declared: DeclaredSecurity,
    private readonly verifiers: Verifiers,
  ) {
    this.policy = policyOf(agent, declared, verifiers);
    this.problem = this.policy.problem;
    this.warnings = this.policy.warnings;
    this.summary = this.policy.summary;
    // An unreadable declaration may be hiding requirements.
    const protectedAgent = this.policy.hasRequirements || !this.policy.anonymous;
    this.hasOwnership = protectedAgent && agent.ownership !== 'off';
    this.reader = new CredentialReader(this.policy.schemes, verifiers, verifiers.issuersOf(agent));
    this.requirements = new Requirements(this.policy.usable);
    this.filter = new CredentialFilter(agent, declared);
    this.allowed = agent.allow && new Set(agent.allow.filter((it) => typeof it === 'string'));
    this.seeAllTasks = new Set(agent.seeAllTasks.filter((it) => typeof it === 'string'));
  }

  /** Decides all that can be decided before the body is read. */
  authenticate(presented: Presented): Awaitable<Identity> {
    if (this.problem) throw misconfigured(this.problem);
    try {
      const shown = this.reader.read(presented);
      if (!(shown instanceof Promise)) return this.admit(shown);
      return shown.then((verified) => this.admit(verified)).catch((error: unknown) => this.refuse(error, presented));
    } catch (error) {
      return this.refuse(error, presented);
    }
  }

  /** `card` is the public card of an agent with `card.requireCredential`. */
  authorize({ proof, caller }: Identity, method: Method | 'card'): void {
    if (caller && this.allowed?.has(caller.name) === false) {
      throw new Refusal('CALLER_NOT_ALLOWED', 'This caller is not allowed to use this agent.', {
        detail: `${caller.name} is not in agents.${this.agent.name}.allow.`,
      });
    }
    const scopes = method === 'card' || method === '_OTHER' ? undefined : this.agent.operationScopes[method];
    if (proof) {
      if (scopes && !hasScopes(proof, scopes)) throw this.lacksScopes(scopes, proof.kind === 'token');
    } else if (scopes?.length || method === 'card' || (method === 'GetExtendedAgentCard' && this.policy.schemes[0])) {
      throw this.needsCredential();
    }
  }

  /** Whether a stream that another guard admitted may stay open. A token's expiry is no reason to end it. */
  async stillAdmits(before: Identity, method: Method): Promise<boolean> {
    if (this.problem) return false;
    if (!this.policy.hasRequirements) return true;
    const shown: Shown[] = [];
    for (const { proof, forms } of before.shown) {
      const trusted = await this.reader.recheck(proof);
      if (trusted) shown.push({ proof: trusted, forms });
    }
    try {
      const now = this.admit(shown);
      this.authorize(now, method);
      // Its stream may be another caller's task.
      const demoted = this.hasOwnership && before.seesAllTasks && !now.seesAllTasks;
      return now.caller?.id === before.caller?.id && !demoted;
    } catch {
      return false;
    }
  }

  outgoing(presented: Presented, known: KnownPlaces): Outgoing {
    return this.filter.apply(presented, known);
  }

  private admit(shown: readonly Shown[]): Identity {
    if (shown.length === 0) {
      if (this.policy.anonymous && !this.allowed) return ANONYMOUS;
      throw this.needsCredential();
    }
    if (shown.length > 1 && keyHolders(shown).size > 1) {
      throw new BadCredential('The keys belong to different consumers. Send those of one.');
    }
    const proof = this.requirements.identify(shown);
    if (!proof) {
      const scopes = this.requirements.scopesWanted(shown);
      const withToken = shown.some((one) => one.proof.kind === 'token');
      throw scopes ? this.lacksScopes(scopes, withToken) : this.needsCredential();
    }
    const { caller } = proof;
    const subjectToken = proof.kind === 'token' ? proof.token : undefined;
    return { caller, subjectToken, proof, shown, seesAllTasks: this.seeAllTasks.has(caller.name) };
  }

  private refuse(error: unknown, { address }: Presented): never {
    if (!(error instanceof BadCredential)) throw error;
    const throttled = this.verifiers.throttle.failed(address, error.message);
    if (throttled) throw throttled;
    throw new Refusal('CREDENTIAL_INVALID', error.message, { headers: this.challenge(error instanceof BadToken) });
  }

  private needsCredential(): Refusal {
    const { usable } = this.policy;
    if (usable.length === 0) return misconfigured(this.warnings.join(' '));
    const headers = this.challenge(false);
    return new Refusal('CREDENTIAL_MISSING', `This call needs ${describeAlternatives(usable)}.`, { headers });
  }

  private challenge(tokenWasBad: boolean): ReplyHeaders {
    const { usable, schemes } = this.policy;
    const offered = (usable.length > 0 ? usable.flat() : schemes).map(({ scheme }) => scheme);
    return { 'www-authenticate': challenges(this.agent.name, offered, tokenWasBad) };
  }

  private lacksScopes(scopes: readonly string[], withToken: boolean): Refusal {
    const headers = withToken ? { 'www-authenticate': scopeChallenge(this.agent.name, scopes) } : undefined;
    return new Refusal('INSUFFICIENT_SCOPE', `This call needs ${describeScopes(scopes)}.`, { headers });
  }
}
