import type { JsonObject } from '../../util/json.js';
import { BadCredential, type VerifiedToken } from '../credential.js';
import { issuerNames, quote } from './claims.js';
import type { Issuer } from './issuer.js';
import { peekClaims } from './jwt.js';

/** Visible ASCII. An issuer may answer anything else with an error, which would pass for an outage. */
const POSSIBLE_TOKEN = /^[!-~]+$/;

export const UNKNOWN_TOKEN = 'The bearer token is unknown, expired or revoked.';

export function cachedToken(token: string, issuers: readonly Issuer[]): VerifiedToken | undefined {
  for (const issuer of issuers) {
    const credential = issuer.cached(token);
    if (credential) return credential;
  }
  return undefined;
}

/**
 * A JWT goes only to the entries for the issuer that it names (one issuer can have several, by audience).
 * Any other token goes to each issuer that introspects. None is introspected before `mayIntrospect` resolves,
 * and what it resolves to is called at the end.
 */
export async function verifyToken(
  token: string,
  issuers: readonly Issuer[],
  mayIntrospect: () => Promise<() => void>,
): Promise<VerifiedToken> {
  if (!POSSIBLE_TOKEN.test(token)) throw new BadCredential(UNKNOWN_TOKEN);
  const claims = peekClaims(token);
  const candidates = claims ? entriesFor(claims, issuers) : issuers.filter(({ settings }) => settings.introspection);
  if (candidates.length === 0) throw claims ? untrusted(claims, issuers) : notJwt(issuers);
  const introspects = ({ settings }: Issuer) => !claims || settings.introspection?.jwt;
  // A token that was valid before skips the throttle, so that others' failures from its address cannot delay it.
  const isUnknown = candidates.some(introspects) && !candidates.some((issuer) => issuer.vouchedFor(token));
  const done = isUnknown ? await mayIntrospect() : undefined;

  const failures: unknown[] = [];
  let credential: VerifiedToken | undefined;
  for (const issuer of candidates) {
    try {
      credential ??= await (introspects(issuer) ? issuer.introspect(token) : issuer.verifyJwt(token));
    } catch (error) {
      failures.push(error);
    }
  }
  done?.();
  if (credential) return credential;
  const rejections = failures.filter((error) => error instanceof BadCredential);
  const details = new Set(rejections.flatMap(({ detail }) => detail ?? []));
  // An issuer that could not be asked might have accepted the token, so an outage outweighs a rejection.
  throw (
    failures.find((error) => !(error instanceof BadCredential)) ??
    new BadCredential(rejections.at(-1)?.message ?? UNKNOWN_TOKEN, [...details].slice(0, 3).join(' ') || undefined)
  );
}

function entriesFor(claims: JsonObject, issuers: readonly Issuer[]): Issuer[] {
  const matches = issuerNames(claims).map((name) => issuers.filter(({ settings }) => settings.issuer === name));
  return matches.find((entries) => entries.length > 0) ?? [];
}

function untrusted(claims: JsonObject, issuers: readonly Issuer[]): BadCredential {
  const trusted = issuers
    .slice(0, 3)
    .map(({ name, settings }) => `issuers.${name}.issuer is ${quote(settings.issuer)}`);
  const found = [`The token's iss is ${quote(issuerNames(claims)[0])} (not verified)`, ...trusted].join('; ');
  const remedy =
    "It needs an entry under `issuers` with exactly that `issuer`, which the agent's `issuers` does not leave out.";
  return new BadCredential('The token is from an issuer that this agent does not trust.', `${found}. ${remedy}`);
}

function notJwt([first]: readonly Issuer[]): BadCredential {
  const detail =
    first && `The token is not a JWT. An opaque token needs a setting such as issuers.${first.name}.introspection.`;
  return new BadCredential(UNKNOWN_TOKEN, detail);
}
