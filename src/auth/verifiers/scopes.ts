import type { IssuerSettings } from '../../config/settings.js';
import { isObject, type JsonObject } from '../../util/json.js';
import type { HeldCredential, VerifiedToken } from '../credential.js';
import { claimAt, quote } from './claims.js';

/** The scopes that a token holds, each also as a card would spell it. */
export function scopesOf(claims: JsonObject, settings: Pick<IssuerSettings, 'scopeClaims' | 'scopePrefix'>) {
  const held = settings.scopeClaims.flatMap((claim) => {
    const value = claimAt(claims, claim);
    const entries = [value].flat().filter((entry) => typeof entry === 'string');
    // In a list of roles, "former admin" is one role and does not grant "admin".
    const spaced = !Array.isArray(value) || claim === 'scope' || claim === 'scp';
    return (spaced ? entries.flatMap((entry) => entry.split(' ')) : entries).filter(Boolean);
  });
  return new Set(held.flatMap((scope) => [scope, (settings.scopePrefix ?? '') + scope]));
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
export function scopeHint(token: VerifiedToken, scopes: readonly string[]): string | undefined {
  const lacking = scopes.find((scope) => !hasScopes(token, [scope]));
  if (lacking === undefined) return undefined;
  const { claims, settings, caller } = token;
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
