import { type DeclaredSecurity, formOf, type Scheme, type SchemeDemand } from '../model/security.js';
import type { HeldCredential, VerifiedCredential } from './credential.js';
import { hasScopes } from './verifiers/scopes.js';

/** Schemes that must all be met, with their scopes. Meeting any one alternative admits a caller. */
export type Alternative = readonly SchemeDemand[];

/** A verified credential, with the forms (see `formOf`) of the schemes that it answers. */
export interface SuppliedCredential {
  readonly credential: VerifiedCredential;
  readonly forms: readonly string[];
}

const PRECEDENCE = ['token', 'key', 'certificate'];
const SCHEMES_ANSWERED: Record<HeldCredential['kind'], readonly Scheme['kind'][]> = {
  token: ['bearer', 'oauth2'],
  key: ['apiKey', 'basic', 'bearer'],
  certificate: ['mtls'],
};

/** The alternatives that identify a caller. Where the requirements name none, any one scheme, as the extended card needs. */
export function credentialAlternatives({ schemes, alternatives }: DeclaredSecurity): Alternative[] {
  const named = alternatives.filter((demands) => demands.length > 0);
  return named.length > 0 ? named : Object.entries(schemes).map(([name, scheme]) => [{ name, scheme, scopes: [] }]);
}

/**
 * The credential that names the caller, or undefined when no alternative is met. Only a credential in a met alternative
 * counts: a stolen token that needs a certificate beside it gains nothing from the thief's own API key.
 */
export function identify(alternatives: readonly Alternative[], supplied: readonly SuppliedCredential[]) {
  const counted: VerifiedCredential[] = [];
  for (const demands of alternatives) {
    const credentials = demands.map(({ scheme, scopes }) => {
      const credential = credentialFor(scheme, supplied);
      return credential && hasScopes(credential, scopes) ? credential : undefined;
    });
    if (credentials.every((credential) => credential !== undefined)) counted.push(...credentials);
  }
  return counted.sort((a, b) => PRECEDENCE.indexOf(a.kind) - PRECEDENCE.indexOf(b.kind)).at(0);
}

/** The scopes of the first alternative that lacks nothing else. */
export function scopesWanted(alternatives: readonly Alternative[], supplied: readonly SuppliedCredential[]) {
  const nearest = alternatives.find((demands) => demands.every(({ scheme }) => credentialFor(scheme, supplied)));
  return nearest && [...new Set(nearest.flatMap(({ scopes }) => scopes))];
}

function credentialFor(scheme: Scheme, supplied: readonly SuppliedCredential[]): VerifiedCredential | undefined {
  return supplied.find(({ forms }) => forms.includes(formOf(scheme)))?.credential;
}

/**
 * Whether a caller who holds `own` could meet an alternative, with `others` beside them.
 * Where those were not recorded, they are taken to meet each scheme that `own` cannot answer.
 */
export function canMeet(demands: Alternative, own: readonly HeldCredential[], others?: readonly HeldCredential[]) {
  const meets = (held: readonly HeldCredential[], { scheme, scopes }: SchemeDemand) =>
    held.some((credential) => SCHEMES_ANSWERED[credential.kind].includes(scheme.kind) && hasScopes(credential, scopes));
  const othersMeet = (demand: SchemeDemand) =>
    others ? meets(others, demand) : !meets(own, { ...demand, scopes: [] });
  return demands.some((it) => meets(own, it)) && demands.every((it) => meets(own, it) || othersMeet(it));
}

const PLACE_WORDS = { header: 'header', query: 'query parameter', cookie: 'cookie' };
const SCHEME_WORDS = {
  basic: 'HTTP Basic credentials',
  bearer: 'a bearer token',
  oauth2: 'an OAuth access token',
  mtls: 'a client certificate',
  unsupported: 'an unsupported credential',
};

export function describeAlternatives(alternatives: readonly Alternative[]): string {
  return [...new Set(alternatives.map((demands) => demands.map(describeDemand).join(' and ')))].join(', or ');
}

function describeDemand({ scheme, scopes }: SchemeDemand): string {
  const what =
    scheme.kind === 'apiKey' ? `an API key in the ${scheme.name} ${PLACE_WORDS[scheme.in]}` : SCHEME_WORDS[scheme.kind];
  return scopes.length > 0 ? `${what} with ${describeScopes(scopes)}` : what;
}

export function describeScopes(scopes: readonly string[]): string {
  return `the ${scopes.length > 1 ? 'scopes' : 'scope'} ${scopes.join(' ')}`;
}
