import type { IssuerSettings } from '../../config/settings.js';
import { isObject, type JsonObject } from '../../util/json.js';
import { BadCredential, tokenCaller } from '../credential.js';

/** An issuer's clock may run this far ahead. Expiry gets no such grace. */
export const CLOCK_SKEW_SECONDS = 5;
const MAX_GROUPS = 1_000;

export const EXPIRED = 'The token has expired.';
export const NOT_YET_VALID = 'The token is not valid yet.';

/** A subject or a team becomes a header, a log field and part of a store key. */
const USABLE_NAME = /^[^\p{Cc}\p{Cs}]{1,255}$/u;
/** What issuers call an access token, and the names that say no more than "a JWT". */
const ACCESS_TYPE = /^(application\/|urn:.+:)?(bearer|access([_ -]?token)?|at|([\w-]+-)?at\+jwt|jwt|jws|jose)$/i;
/** Claims that say nothing of a user. Any other might name one. */
const IMPERSONAL_CLAIM =
  /^(iss|aud|exp|iat|nbf|jti|azp|cid|client_.+|scope|scp|typ|token_type|token_use|active|expires_in|ver)$/;
const AUDIENCE_CLAIMS = ['aud', 'client_id', 'azp', 'cid', 'appid'];

/** A claim by its whole name, else by a dotted path, whose steps may hold dots too: `kubernetes.io.namespace`. */
export function claimAt(claims: unknown, name: string): unknown {
  if (!isObject(claims)) return undefined;
  if (Object.hasOwn(claims, name)) return claims[name] ?? undefined;
  for (const { index } of name.matchAll(/\./g)) {
    const found = claimAt(claims[name.slice(0, index)], name.slice(index + 1));
    if (found !== undefined) return found;
  }
  return undefined;
}

/** A claim's value for the operator to read. Anyone can write one, so it is escaped and short. */
export function quote(value: unknown): string {
  const json = JSON.stringify(value) ?? 'missing';
  return json.length > 200 ? `${json.slice(0, 200)}…` : json;
}

/** The values of `issuer` that match a token, the exact one first. */
export function issuerNames({ iss, sub }: JsonObject): unknown[] {
  // Google writes its name with and without the scheme.
  if (iss === 'accounts.google.com') return [iss, `https://${iss}`];
  // A SPIFFE token need not name an issuer: its trust domain is one.
  return [iss ?? (typeof sub === 'string' ? /^spiffe:\/\/[^/]+/.exec(sub)?.[0] : undefined)];
}

/** Refuses claims, or a JWT's header, that declare an ID token, a refresh token or any other type. */
export function checkType(fields: JsonObject): void {
  for (const name of ['typ', 'token_use', 'token_type']) {
    const type = fields[name] ?? 'bearer';
    if (typeof type === 'string' && ACCESS_TYPE.test(type)) continue;
    throw new BadCredential('The token is not a bearer access token.', `The token's ${name} is ${quote(type)}.`);
  }
}

/** In epoch milliseconds. */
export function expiryOf({ exp }: JsonObject): number {
  return exp === undefined ? Infinity : Number(exp) * 1000;
}

export function checkLifetime(claims: JsonObject, at: number): void {
  if (!(at < expiryOf(claims))) throw new BadCredential(EXPIRED);
  if (Number(claims.nbf) > at / 1000 + CLOCK_SKEW_SECONDS) throw new BadCredential(NOT_YET_VALID);
}

/**
 * The caller that verified claims name under the entry `name`. Throws BadCredential. Faults that no setting can fix are
 * checked first, so that the detail never suggests a setting that would not help.
 */
export function readCaller(claims: JsonObject, name: string, settings: IssuerSettings, introspected: boolean) {
  const key = `issuers.${name}`;
  checkType(claims);
  // Its issuer meant it to be useless without a key, whose possession the gateway does not check.
  if (claims.cnf) throw new BadCredential('The token is bound to a key (cnf). Only bearer tokens are accepted.');
  if (!(introspected && claims.iss === undefined) && !issuerNames(claims).includes(settings.issuer)) {
    const detail = `The token's iss is ${quote(claims.iss)}, and ${key}.issuer is ${quote(settings.issuer)}.`;
    throw new BadCredential('The token is from another issuer.', detail);
  }
  checkAudience(claims, key, settings, introspected);
  const { groupsClaim, teamClaim } = settings;
  const subject = subjectOf(claims, key, settings);
  const groups = groupsClaim ? groupsOf(claims, key, groupsClaim) : [];
  const teams = teamClaim ? [claimAt(claims, teamClaim)].flat() : [];
  const team = teams.length === 1 ? nameOf(teams[0]) : undefined;
  return { ...tokenCaller(name, settings.issuer, subject, groups), team };
}

function checkAudience(claims: JsonObject, key: string, settings: IssuerSettings, introspected: boolean): void {
  const { audience, audienceClaim, introspection } = settings;
  const valuesOf = (claim: string) => [claimAt(claims, claim) ?? []].flat();
  const isOurs = (claim: string) => [audience].flat().some((ours) => valuesOf(claim).includes(ours));
  const absent = valuesOf(audienceClaim).length === 0;
  if (absent ? introspected && !introspection?.requireAudience : isOurs(audienceClaim)) return;

  const other = AUDIENCE_CLAIMS.find(isOurs);
  const remedies = [
    !absent && `Add it to ${key}.audience if it names this gateway.`,
    other && `Its ${other} would match under ${key}.audienceClaim: ${other}.`,
    absent && introspected && `${key}.introspection.requireAudience: false accepts that.`,
    absent && !introspected && !other && `Name another claim in ${key}.audienceClaim, or set ${key}.introspection.jwt.`,
  ];
  const found = `The token's ${audienceClaim} is ${quote(claimAt(claims, audienceClaim))}, and ${key}.audience is ${quote(audience)}.`;
  const missing = introspected ? 'The token has no audience.' : `The token has no ${audienceClaim} claim.`;
  const detail = [found, ...remedies].filter(Boolean).join(' ');
  throw new BadCredential(absent ? missing : 'The token is meant for another audience.', detail);
}

function subjectOf(claims: JsonObject, key: string, settings: IssuerSettings): string {
  const { subjectClaim } = settings;
  const subject = nameOf(claimAt(claims, subjectClaim) ?? (isClientToken(claims, settings) && claims.client_id));
  if (subject) return subject;
  const other = ['sub', 'oid', 'username', 'preferred_username', 'email'].find((claim) => nameOf(claims[claim]));
  const forClients = other ? `, such as ${other}` : ' (client_id, if the issuer gives no tokens to users)';
  throw new BadCredential(
    `The token names no usable subject in ${subjectClaim}.`,
    `The token has no usable ${subjectClaim}. Have the issuer add it, or set ${key}.subjectClaim to a claim that every token has${forClients}.`,
  );
}

/** Every user of a client shares its id, so `client_id` may name the caller only when the token has no user. */
function isClientToken(claims: JsonObject, { subjectClaim, audienceClaim, scopeClaims }: IssuerSettings): boolean {
  const { sub, client_id: client, gty, grant_type: grant = gty } = claims;
  if (sub && (sub === client || sub === `${client}@clients`)) return true;
  if (grant !== undefined) return grant === 'client_credentials' || grant === 'client-credentials';
  // Several issuers leave `sub` out of a client's token. One that names users by another claim may omit it for them too.
  const isImpersonal = (name: string) => IMPERSONAL_CLAIM.test(name) || [audienceClaim, ...scopeClaims].includes(name);
  return subjectClaim === 'sub' && Object.keys(claims).every((name) => claims[name] === null || isImpersonal(name));
}

/** An incomplete list is refused, because a rule that bars a group would pass on it. */
function groupsOf(claims: JsonObject, key: string, groupsClaim: string): string[] {
  const value = claimAt(claims, groupsClaim);
  // One string is one group: names hold spaces and commas.
  const groups = [value ?? []].flat().map((group) => (Number.isSafeInteger(group) ? String(group) : group));
  const elsewhere = claimAt(claims._claim_names, groupsClaim) || (groupsClaim === 'groups' && claims.hasgroups);
  if ((value === undefined && elsewhere) || groups.length > MAX_GROUPS) {
    const found = value
      ? `The token has ${groups.length} groups, over the limit of ${MAX_GROUPS}`
      : "The token's issuer left its groups out";
    throw new BadCredential(
      "The token's subject is in too many groups.",
      `${found} (group overage). Have the issuer send only this application's groups, or set ${key}.groupsClaim to a claim of roles.`,
    );
  }
  if (groups.every((group) => typeof group === 'string')) return groups;
  const detail = `The token's ${groupsClaim} is ${quote(value)}. Set ${key}.groupsClaim to a claim that is a name or a list of names.`;
  throw new BadCredential("The token's groups cannot be read.", detail);
}

function nameOf(value: unknown): string | undefined {
  const name = Number.isSafeInteger(value) ? String(value) : value;
  return typeof name === 'string' && USABLE_NAME.test(name) ? name : undefined;
}
