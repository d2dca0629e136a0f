import type { Caller, CallerSelector } from '../model/caller.js';
import { BadCredential } from './credential.js';
import { cachedToken, verifyToken } from './verifiers/token.js';
import type { Verifiers } from './verifiers/verifiers.js';

/** Whose token this is, of the issuers that `selectors` can match. Rejects only while an issuer cannot tell. */
export async function holderOf(
  token: string,
  selectors: readonly CallerSelector[],
  verifiers: Verifiers,
  address: string,
): Promise<Caller | undefined> {
  const issuers = [...verifiers.issuers.values()].filter(({ name }) =>
    selectors.some((it) => (typeof it === 'string' ? it.startsWith(`${name}:`) : (it.issuer ?? name) === name)),
  );
  // A consumer's key is never sent to an issuer.
  if (issuers.length === 0 || verifiers.apiKeys.find(token)) return undefined;
  try {
    const mayIntrospect = () => verifiers.throttle.turn(address, token);
    return (cachedToken(token, issuers) ?? (await verifyToken(token, issuers, mayIntrospect))).caller;
  } catch (error) {
    if (!(error instanceof BadCredential)) throw error;
    verifiers.throttle.failed(address, error.message);
    return undefined;
  }
}
