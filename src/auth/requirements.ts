import type { DeclaredSecurity, KeyPlace, Scheme, SchemeDemand } from '../model/security.js';
import { isObject } from '../util/json.js';
import { quote, scopesOf } from './claims.js';
import type { HeldCredential, VerifiedCredential } from './credential.js';
import { normalPlace } from './request-credentials.js';

export type Alternative = readonly SchemeDemand[];

/** A verified credential, with the forms (see `formOf`) of the schemes that it answers. */
export interface SuppliedCredential {
  readonly credential: VerifiedCredential;
  readonly forms: readonly string[];
}

/** How a scheme's credential travels. Two schemes of one form are answered by the same credential. */
export function formOf(scheme: Scheme): string {
  return scheme.kind === 'apiKey' ? placeForm(scheme) : scheme.kind;
}

export function placeForm(place: KeyPlace): string {
  return `${place.in} ${normalPlace(place).name}`;
}

/** The ways to be identified. Where the requirements name none, any one scheme, as the extended card needs. */
export function credentialAlternatives({ schemes, alternatives }: DeclaredSecurity): Alternative[] {
  const named = alternatives.filter((demands) => demands.length > 0);
  return named.length > 0 ? named : Object.entries(schemes).map(([name, scheme]) => [{ name, scheme, scopes: [] }]);
}

const PRECEDENCE = { token: 0, key: 1, certificate: 2 };
const ANSWERS: Record<HeldCredential['kind'], readonly Scheme['kind'][]> = {
  token: ['bearer', 'oauth2'],
  key: ['apiKey', 'basic', 'bearer'],
  certificate: ['mtls'],
};

/** Alternatives (OR) of sets (AND) of schemes with scopes. */
export class Requirements {
  readonly #alternatives: (SchemeDemand & { form: string })[][];

  constructor(alternatives: readonly Alternative[]) {
    this.#alternatives = alternatives.map((demands) =>
      demands.map((demand) => ({ ...demand, form: formOf(demand.scheme) })),
    );
  }

  /**
   * The credential that names the caller, or undefined when no alternative is met. Only a credential in a met alternative
   * counts: a stolen token that needs a certificate beside it gains nothing from the thief's own API key.
   */
  identify(supplied: readonly SuppliedCredential[]): VerifiedCredential | undefined {
    let best: VerifiedCredential | undefined;
    for (const demands of this.#alternatives) {
      const credentials = demands.map(({ form, scopes }) => {
        const credential = answer(supplied, form);
        return credential && hasScopes(credential, scopes) ? credential : undefined;
      });
      if (credentials.includes(undefined)) continue;
      for (const credential of credentials)
        if (credential && (!best || PRECEDENCE[credential.kind] < PRECEDENCE[best.kind])) best = credential;
    }
    return best;
  }

  /**
   * Whether a caller who holds `own` could meet an alternative, with `others` beside them.
   * Where those were not recorded, they are taken to meet each scheme that `own` cannot answer.
   */
  canBeMet(own: readonly HeldCredential[], others: readonly HeldCredential[] | undefined): boolean {
    const meets = (held: readonly HeldCredential[], { scheme }: SchemeDemand, scopes: readonly string[]) =>
      held.some((credential) => ANSWERS[credential.kind].includes(scheme.kind) && hasScopes(credential, scopes));
    const isMet = (demand: SchemeDemand) =>
      meets([...own, ...(others ?? [])], demand, demand.scopes) || (!others && !meets(own, demand, []));
    return this.#alternatives.some(
      (demands) => demands.every(isMet) && demands.some((it) => meets(own, it, it.scopes)),
    );
  }

  /** The scopes of the first alternative that lacks nothing else. */
  scopesWanted(supplied: readonly SuppliedCredential[]): string[] | undefined {
    const nearest = this.#alternatives.find((demands) => demands.every(({ form }) => answer(supplied, form)));
    return nearest && [...new Set(nearest.flatMap(({ scopes }) => scopes))];
  }
}

function answer(supplied: readonly SuppliedCredential[], form: string): VerifiedCredential | undefined {
  return supplied.find(({ forms }) => forms.includes(form))?.credential;
}

/** They ask for facts about a user and grant nothing, and many issuers leave them out of the token. */
const OPENID_SCOPES = new Set(['openid', 'profile', 'email', 'address', 'phone', 'offline_access']);

function tokenMeets(held: ReadonlySet<string>, scope: string): boolean {
  // `.default` is how a client asks Entra for whatever it was granted. No token holds that name.
  return held.has(scope) || OPENID_SCOPES.has(scope) || (held.size > 0 && /(^|\/)\.default$/.test(scope));
}

export function hasScopes({ kind, scopes: held }: HeldCredential, scopes: readonly string[]): boolean {
  return !held || scopes.every((scope) => (kind === 'token' ? tokenMeets(held, scope) : held.has(scope)));
}

/** For the operator: the issuer settings under which a token that lacks these scopes would have had them. */
export function scopeHint(credential: VerifiedCredential, scopes: readonly string[]): string | undefined {
  const lacking = scopes.find((scope) => !hasScopes(credential, [scope]));
  if (credential.kind !== 'token' || lacking === undefined) return undefined;
  const { claims, settings, caller } = credential;
  const prefixes = Array.from(lacking.matchAll(/[/:.]/g), ({ index }) => lacking.slice(0, index + 1));
  const others = claimPaths(claims).filter((path) => /(scopes?|scp|roles?|permissions?)$/i.test(path));
  for (const claim of [undefined, ...others.slice(0, 16)]) {
    for (const prefix of [undefined, ...prefixes]) {
      const scopeClaims = settings.scopeClaims.concat(claim ?? []);
      const held = scopesOf(claims, { scopeClaims, scopePrefix: prefix ?? settings.scopePrefix });
      if (!scopes.every((scope) => tokenMeets(held, scope))) continue;
      const key = `issuers.${caller.account}`;
      const changes = [
        claim && `${key}.scopeClaims: ${quote(scopeClaims)}`,
        prefix && `${key}.scopePrefix: ${quote(prefix)}`,
      ];
      return `The token would pass with ${changes.filter(Boolean).join(' and ')}.`;
    }
  }
  return undefined;
}

/** Three levels reach Keycloak's `resource_access.CLIENT.roles`. */
function claimPaths(value: unknown, depth = 3): string[] {
  if (!isObject(value) || depth === 0) return [];
  return Object.entries(value).flatMap(([name, inner]) => [
    name,
    ...claimPaths(inner, depth - 1).map((path) => `${name}.${path}`),
  ]);
}

export function keyHolders(supplied: readonly SuppliedCredential[]): Set<string> {
  return new Set(supplied.flatMap(({ credential }) => (credential.kind === 'key' ? credential.caller.id : [])));
}
