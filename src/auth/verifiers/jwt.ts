import { decodeJwt, decodeProtectedHeader, errors, jwtVerify } from 'jose';
import type { IssuerSettings } from '../../config/settings.js';
import { Refusal } from '../../model/refusal.js';
import type { JsonObject } from '../../util/json.js';
import { ASYMMETRIC_ALGORITHMS } from '../../util/signing-algorithm.js';
import { BadCredential } from '../credential.js';
import { CLOCK_SKEW_SECONDS, checkType, EXPIRED, NOT_YET_VALID, quote } from './claims.js';
import type { KeyFor, KeySet } from './key-set.js';

export function algorithmsOf(settings: IssuerSettings): string[] {
  return settings.algorithms ?? ASYMMETRIC_ALGORITHMS;
}

/** A JWT's claims, not yet verified: only for choosing among configured issuers. Undefined for an opaque token. */
export function peekClaims(token: string): JsonObject | undefined {
  try {
    return decodeJwt(token);
  } catch {
    return undefined;
  }
}

/** Verifies a JWT's signature and times as of `at`. Throws BadCredential, or a Refusal when the issuer's keys cannot be had. */
export async function verifyJwt(token: string, name: string, settings: IssuerSettings, keys: KeySet, at: number) {
  const options = {
    algorithms: algorithmsOf(settings),
    requiredClaims: ['exp'],
    clockTolerance: CLOCK_SKEW_SECONDS,
    currentDate: new Date(at),
  };
  const verify = (keyFor: KeyFor) =>
    jwtVerify(token, keyFor, options).catch(async (error: unknown) => {
      if (!(error instanceof errors.JWKSMultipleMatchingKeys)) throw error;
      // A token with no key id, from an issuer that is between two keys.
      for await (const key of error) {
        const verified = await jwtVerify(token, key, options).catch(unlessWrongKey);
        if (verified) return verified;
      }
      throw new errors.JWSSignatureVerificationFailed();
    });
  try {
    const { payload, protectedHeader } = await keys.use(verify);
    checkType({ typ: protectedHeader.typ });
    return { claims: payload, algorithm: protectedHeader.alg };
  } catch (error) {
    if (error instanceof Refusal || error instanceof BadCredential) throw error;
    if (!(error instanceof errors.JOSEAlgNotAllowed)) throw new BadCredential(explain(error));
    const { alg = '' } = decodeProtectedHeader(token);
    const remedy = ASYMMETRIC_ALGORITHMS.includes(alg)
      ? `issuers.${name}.algorithms does not list`
      : 'is never verified here';
    throw new BadCredential(
      'The token is signed with an algorithm that is not allowed.',
      `The token's alg is ${quote(alg)}, which ${remedy}.`,
    );
  }
}

function unlessWrongKey(error: unknown): undefined {
  if (!(error instanceof errors.JWSSignatureVerificationFailed)) throw error;
}

function explain(error: unknown): string {
  if (error instanceof errors.JWTExpired) return EXPIRED;
  if (error instanceof errors.JWKSNoMatchingKey) return 'The token is signed with a key that its issuer does not list.';
  if (error instanceof errors.JWSInvalid) return 'The token is malformed. Send the JWT alone, with no quotes.';
  if (!(error instanceof errors.JWTClaimValidationFailed)) return "The token's signature does not verify.";
  if (error.reason === 'missing') return `The token has no ${error.claim} claim.`;
  return error.claim === 'nbf' ? NOT_YET_VALID : `The token's ${error.claim} claim is not acceptable.`;
}
