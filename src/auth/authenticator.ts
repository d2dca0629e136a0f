import type { AgentSettings } from '../config/settings.js';
import { type AccessRule, compileRule, GET_CARD } from '../model/access-rule.js';
import { keyId } from '../model/api-key.js';
import type { Method } from '../model/call.js';
import { type AccessRecord, type Caller, isSelected } from '../model/caller.js';
import type { ReplyHeaders } from '../model/http.js';
import { causeOf, Refusal } from '../model/refusal.js';
import type { DeclaredSecurity } from '../model/security.js';
import type { JsonObject } from '../util/json.js';
import type { Logger } from '../util/logger.js';
import { commaList } from '../util/text.js';
import { challenges, scopeChallenge } from './challenges.js';
import { BadCredential, type VerifiedCredential } from './credential.js';
import { BadToken, CredentialReader, misconfigured } from './credential-reader.js';
import { CredentialFilter, type CredentialLocations, type Forwarding } from './forwarding.js';
import { type Policy, PUBLIC, policyOf } from './policy.js';
import type { RequestCredentials } from './request-credentials.js';
import * as requirements from './requirements.js';
import { hasScopes, scopeHint } from './verifiers/scopes.js';
import type { Verifiers } from './verifiers/verifiers.js';

/** Who made a call. It holds credentials, so only `caller` may be logged or stored. */
export interface Identity {
  readonly caller?: Caller;
  /** The caller's verified token, for a token exchange. */
  readonly subjectToken?: string;
  /** The credential that names the caller. */
  readonly credential?: VerifiedCredential;
  readonly supplied: readonly requirements.SuppliedCredential[];
  readonly seesAllTasks?: boolean;
}

/** What a caller asks for, as far as `require` and `operationScopes` care. */
export interface Access {
  readonly operation?: Method | typeof GET_CARD;
  readonly tenant?: string;
  readonly address?: string;
}

const ANONYMOUS: Identity = { supplied: [] };

/** What `admitsRecord` needs to judge a call again after its credentials are gone. */
export function accessRecord(identity: Identity, access: Pick<AccessRecord, keyof Access>): AccessRecord {
  const { caller, credential, supplied, seesAllTasks } = identity;
  const otherCallerIds = supplied.flatMap((other) =>
    other.credential === credential ? [] : other.credential.caller.id,
  );
  const keyIds = supplied.flatMap((one) => (one.credential.kind === 'key' ? keyId(one.credential.digest) : []));
  return { ...access, callerId: caller?.id, claims: credential?.claims, otherCallerIds, keyIds, seesAllTasks };
}

/** Compiles the authenticator, and logs once whatever keeps it from working. */
export function compileAuthenticator(
  agent: AgentSettings,
  declared: DeclaredSecurity,
  verifiers: Verifiers,
  log: Logger,
): Authenticator {
  const authenticator = new Authenticator(agent, declared, verifiers);
  const { problem, warnings } = authenticator;
  if (problem) log.error({ agent: agent.name, remedy: problem }, 'calls to this agent are refused');
  for (const remedy of warnings) log.warn({ agent: agent.name, remedy }, 'security is not fully configured');
  return authenticator;
}

/** Admits to one agent the callers that its requirements and the config allow. Every failure is a Refusal. */
export class Authenticator {
  /** Why every call is refused with 503, and the remedy. */
  readonly problem: string | undefined;
  readonly warnings: readonly string[];
  /** The effective auth in plain words. */
  readonly summary: string;
  readonly hasOwnership: boolean;
  /** Callers with no credential are admitted, and the agent is not trusted to check them. */
  readonly isPublic: boolean;

  readonly #agent: AgentSettings;
  readonly #verifiers: Verifiers;
  readonly #policy: Policy;
  readonly #reader: CredentialReader;
  readonly #filter: CredentialFilter;
  readonly #rule: AccessRule | undefined;

  constructor(agent: AgentSettings, declared: DeclaredSecurity, verifiers: Verifiers) {
    this.#agent = agent;
    this.#verifiers = verifiers;
    this.#policy = policyOf(agent, declared, verifiers);
    this.problem = this.#policy.problem;
    this.warnings = this.#policy.warnings;
    this.summary = this.#policy.summary;
    // An unreadable declaration may be hiding requirements.
    const protectedAgent = this.#policy.hasRequirements || !this.#policy.anonymous;
    this.hasOwnership = protectedAgent && agent.ownership !== 'off';
    this.#reader = new CredentialReader(this.#policy.schemes, verifiers, verifiers.issuersOf(agent));
    this.#filter = new CredentialFilter(agent, declared);
    this.isPublic = this.#policy.anonymous && !agent.allow && !this.problem && agent.auth !== 'delegate';
    this.#rule = agent.require === undefined ? undefined : compileRule(agent.require);
  }

  /** Decides all that can be decided before the body is read. */
  async authenticate(request: RequestCredentials): Promise<Identity> {
    if (this.problem) throw misconfigured(this.problem);
    try {
      const identity = this.#admit(await this.#reader.read(request));
      const { load } = this.#verifiers.blocklist;
      if (load && !this.#policy.anonymous) await load();
      return identity;
    } catch (error) {
      throw error instanceof BadCredential ? this.#invalid(error, request.address) : error;
    }
  }

  authorize({ credential, caller }: Identity, access: Access): void {
    // A caller can be blocked while its body arrives.
    if (caller) this.#verifiers.blocklist.check(caller);
    const denial = this.#denial(caller, credential?.claims, access);
    if (denial) throw denial;
    const scopes = this.#scopesFor(access);
    if (credential && !hasScopes(credential, scopes)) throw this.#lacksScopes(scopes, credential);
    const { operation } = access;
    const isProtectedCard = operation === GET_CARD || (operation === 'GetExtendedAgentCard' && this.#policy.schemes[0]);
    if (!credential && (scopes.length > 0 || isProtectedCard)) throw this.#needsCredential();
  }

  /** Why a call that was admitted under an earlier config or card must end, if it must. Token expiry ends no call. */
  async revocation(before: Identity, access: Access): Promise<string | undefined> {
    if (this.problem) return this.problem;
    const supplied: requirements.SuppliedCredential[] = [];
    for (const { credential, forms } of before.supplied) {
      const trusted = await this.#reader.recheck(credential);
      if (trusted) supplied.push({ credential: trusted, forms });
      else if (credential === before.credential) return 'The config no longer trusts its credential.';
    }
    try {
      const now = this.#admit(this.#policy.usable.length > 0 ? supplied : []);
      this.authorize(now, access);
      if (!this.#policy.hasRequirements) return undefined;
      if (now.caller?.id !== before.caller?.id) return 'Its credential now names another caller.';
      // The call may be about another caller's task.
      const demoted = this.hasOwnership && before.seesAllTasks && !now.seesAllTasks;
      return demoted ? `The caller is no longer in agents.${this.#agent.name}.seeAllTasks.` : undefined;
    } catch (error) {
      return causeOf(error);
    }
  }

  /** Whether the caller of an earlier call is still admitted. Throws while the config cannot tell. */
  admitsRecord(record: AccessRecord): boolean {
    const held = this.#verifiers.heldBy(record, this.#agent);
    const caller = held[0]?.caller;
    if (record.callerId !== undefined && !caller) return false;
    if (this.problem) throw misconfigured(this.problem);
    if (!caller && (!this.#policy.anonymous || this.#agent.allow)) return false;
    if (caller && this.#policy.hasRequirements) {
      const others = record.otherCallerIds?.flatMap((callerId) =>
        this.#verifiers.heldBy({ callerId, keyIds: record.keyIds }, this.#agent),
      );
      if (record.otherCallerIds?.some((id) => this.#verifiers.blocklist.ids.has(id))) return false;
      if (others?.some((other) => this.#outsider(other.caller))) return false;
      if (!this.#policy.usable.some((demands) => requirements.canMeet(demands, held, others))) return false;
    }
    const scopes = this.#scopesFor(record);
    if (scopes.length > 0 && !held.some((credential) => hasScopes(credential, scopes))) return false;
    if (caller && record.seesAllTasks && this.hasOwnership && !isSelected(this.#agent.seeAllTasks, caller))
      return false;
    return this.#denial(caller, record.claims, record) === undefined;
  }

  forwarding(request: RequestCredentials, known: CredentialLocations): Forwarding {
    return this.#filter.apply(request, known);
  }

  #scopesFor({ operation = '_OTHER' }: Access): readonly string[] {
    return operation === GET_CARD || operation === '_OTHER' ? [] : (this.#agent.operationScopes[operation] ?? []);
  }

  /** Applies `allow` and `require`. */
  #denial(caller: Caller | undefined, claims: JsonObject | undefined, { operation, tenant, address }: Access) {
    const { name, allow, require } = this.#agent;
    if (caller && allow && !isSelected(allow, caller)) {
      const setting = caller.issuer ? `issuers.${caller.issuer}.groupsClaim` : `consumers.${caller.name}.groups`;
      const none = allow.some((it) => typeof it !== 'string' && it.group) ? ` It has no group from ${setting}.` : '';
      const groups = caller.groups?.length ? ` Its groups: ${commaList(caller.groups, 10)}.` : none;
      const team = caller.team === undefined ? '' : ` Its team: ${caller.team}.`;
      const detail = `${caller.name} is not in agents.${name}.allow.${groups}${team}`;
      return new Refusal('CALLER_NOT_ALLOWED', 'This caller is not allowed to use this agent.', { detail });
    }
    const outsider = caller && this.#outsider(caller);
    if (outsider) return outsider;
    const verdict = this.#rule?.({ caller, claims, agent: name, operation, tenant, address });
    if (!verdict) return undefined;
    return new Refusal('CALLER_NOT_ALLOWED', "This agent's access rule does not allow this call.", {
      detail: `The rule agents.${name}.require ${verdict}: ${require}`,
    });
  }

  /** A team can give a key to anyone, so outside that team's file it counts only where `allow` names its consumer. */
  #outsider(caller: Caller): Refusal | undefined {
    const { name, allow, source } = this.#agent;
    if (caller.source === undefined || caller.source === source?.id || (allow && isSelected(allow, caller))) return;
    const detail = `${caller.name} is a consumer of ${caller.source}, and is not in agents.${name}.allow.`;
    return new Refusal('CALLER_NOT_ALLOWED', 'This caller is not allowed to use this agent.', { detail });
  }

  #admit(supplied: readonly requirements.SuppliedCredential[]): Identity {
    if (supplied.length === 0) {
      if (this.#policy.anonymous && !this.#agent.allow) return ANONYMOUS;
      throw this.#needsCredential();
    }
    for (const { credential } of supplied) this.#verifiers.blocklist.check(credential.caller);
    const keys = supplied.filter(({ credential }) => credential.kind === 'key');
    if (keys.some(({ credential }) => credential.caller.id !== keys[0]?.credential.caller.id)) {
      throw new BadCredential('The keys belong to different consumers. Send those of one.');
    }
    const credential = requirements.identify(this.#policy.usable, supplied);
    if (!credential) {
      const scopes = requirements.scopesWanted(this.#policy.usable, supplied);
      const token = supplied.find((one) => one.credential.kind === 'token')?.credential;
      throw scopes ? this.#lacksScopes(scopes, token) : this.#needsCredential();
    }
    const { caller } = credential;
    const outsider = keys[0] && keys[0].credential !== credential && this.#outsider(keys[0].credential.caller);
    if (outsider) throw outsider;
    const subjectToken = credential.kind === 'token' ? credential.token : undefined;
    return { caller, subjectToken, credential, supplied, seesAllTasks: isSelected(this.#agent.seeAllTasks, caller) };
  }

  #invalid(error: BadCredential, address: string): Refusal {
    const closing = error.closesConnection && { connection: 'close' };
    const throttled = this.#verifiers.throttle.failed(address, error.message);
    if (throttled) {
      const detail = [throttled.detail, error.detail].filter(Boolean).join(' ');
      return new Refusal(throttled.reason, throttled.message, {
        headers: { ...throttled.headers, ...closing },
        detail,
      });
    }
    const headers = { ...this.#challenge(error instanceof BadToken), ...closing };
    return new Refusal('CREDENTIAL_INVALID', error.message, { headers, detail: error.detail });
  }

  #needsCredential(): Refusal {
    const { usable } = this.#policy;
    if (usable.length === 0) return misconfigured(this.warnings.join(' '));
    const why = ` That is the default for an agent whose card declares none. To make it public, its operator sets \`${PUBLIC}\`.`;
    const message = `This call needs ${requirements.describeAlternatives(usable)}.${this.#policy.byDefault ? why : ''}`;
    return new Refusal('CREDENTIAL_MISSING', message, { headers: this.#challenge(false) });
  }

  #challenge(tokenWasBad: boolean): ReplyHeaders {
    const { usable, schemes } = this.#policy;
    const offered = (usable.length > 0 ? usable.flat() : schemes).map(({ scheme }) => scheme);
    return { 'www-authenticate': challenges(this.#agent.name, offered, tokenWasBad) };
  }

  #lacksScopes(scopes: readonly string[], credential: VerifiedCredential | undefined): Refusal {
    const message = `This call needs ${requirements.describeScopes(scopes)}.`;
    if (credential?.kind !== 'token') return new Refusal('INSUFFICIENT_SCOPE', message);
    const headers = { 'www-authenticate': scopeChallenge(this.#agent.name, scopes) };
    return new Refusal('INSUFFICIENT_SCOPE', message, { headers, detail: scopeHint(credential, scopes) });
  }
}
