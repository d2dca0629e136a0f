import { randomUUID } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { IssuerSettings } from '../../config/settings.js';
import type { Caller } from '../../model/caller.js';
import { causeOf } from '../../model/refusal.js';
import type { JsonObject } from '../../util/json.js';
import type { VerifiedToken } from '../credential.js';
import { discover } from '../oauth/authorization-server.js';
import { Introspection } from '../oauth/introspection.js';
import { checkLifetime, checkType, expiryOf, readCaller } from './claims.js';
import { algorithmsOf, peekClaims, verifyJwt } from './jwt.js';
import type { KeySet } from './key-set.js';
import { scopesOf } from './scopes.js';

/** Short, because this is how long a token that its issuer revoked goes on working. */
const OPAQUE_CACHE_MS = 30_000;
const MAX_CACHE_BYTES = 32 * 2 ** 20;

interface CacheEntry {
  readonly credential: VerifiedToken;
  readonly until: number;
  /** That of the keys which verified it. */
  readonly generation: number;
}

/** One entry under `issuers`, and the tokens verified under it. Any change to the entry makes a new Issuer. */
export class Issuer {
  readonly #introspection: Introspection | undefined;
  readonly #verified = new LRUCache<string, CacheEntry>({
    maxSize: MAX_CACHE_BYTES,
    // The token, its claims (which a short opaque token does not bound), and the groups and scopes made from them.
    sizeCalculation: ({ credential: { claims, caller, scopes } }, token) =>
      token.length + JSON.stringify(claims).length + 128 * (scopes.size + (caller.groups?.length ?? 0)) + 1_024,
  });

  constructor(
    readonly name: string,
    readonly settings: IssuerSettings,
    readonly keys: KeySet,
  ) {
    this.#introspection = settings.introspection && new Introspection(name, settings, settings.introspection);
  }

  cached(token: string): VerifiedToken | undefined {
    const entry = this.#verified.get(token);
    return entry?.generation === this.keys.generation && Date.now() < entry.until ? entry.credential : undefined;
  }

  /** Whether the token was valid when it was last checked, however long ago. */
  vouchedFor(token: string): boolean {
    return this.#verified.has(token);
  }

  async verifyJwt(token: string, at = Date.now()): Promise<VerifiedToken> {
    // Read first, because the keys can change while a signature is being checked.
    const { generation } = this.keys;
    const { claims, algorithm } = await verifyJwt(token, this.name, this.settings, this.keys, at);
    const signed = { algorithm, keysAt: this.keys.location };
    return this.#cache(this.#credential(token, claims, at, signed), this.keys.freshUntil, generation);
  }

  /** Undefined when this issuer does not know the token. */
  async introspect(token: string): Promise<VerifiedToken | undefined> {
    // An issuer may call an ID token active without repeating its type.
    checkType(peekClaims(token) ?? {});
    const claims = await this.#introspection?.claimsOf(token);
    this.#verified.delete(token);
    const now = Date.now();
    return claims && this.#cache(this.#credential(token, claims, now), now + OPAQUE_CACHE_MS, this.keys.generation);
  }

  /** Verifies a token under this entry as of the time it was first verified, so that expiry plays no part. */
  async recheck({ token, claims, signed, verifiedAt, caller }: VerifiedToken): Promise<VerifiedToken | undefined> {
    if (signed ? !algorithmsOf(this.settings).includes(signed.algorithm) : !this.#introspection) return undefined;
    try {
      const credential = this.#credential(token, claims, verifiedAt, signed);
      if (credential.caller.id !== caller.id) return undefined;
      return signed && signed.keysAt !== this.keys.location ? await this.verifyJwt(token, verifiedAt) : credential;
    } catch {
      return undefined;
    }
  }

  /** The caller that stored claims name under this entry, if any. Expiry plays no part. */
  callerOf(claims: JsonObject): Caller | undefined {
    try {
      return readCaller(claims, this.name, this.settings, this.#introspection !== undefined);
    } catch {
      return undefined;
    }
  }

  /** Contacts the issuer as a call would, and returns what is wrong, each with its remedy. */
  async probe(): Promise<string[]> {
    // An entry that names only its introspection endpoint may have neither metadata nor keys.
    const keys = this.settings.introspection?.url && !this.keys.location ? undefined : this.keys.refresh();
    const tries = await Promise.allSettled([keys, this.#introspection?.claimsOf(randomUUID()), this.#checkSpelling()]);
    const errors: unknown[] = tries.flatMap((tried) => (tried.status === 'rejected' ? [tried.reason] : []));
    return errors.map(causeOf);
  }

  /** Discovery ignores a trailing slash, and the comparison with a token's `iss` does not. */
  async #checkSpelling(): Promise<void> {
    const { issuer, introspection } = this.settings;
    const published =
      this.keys.location || introspection?.url ? undefined : await discover(this.settings).catch(() => undefined);
    if (!published || published.issuer === issuer) return;
    const remedy = `Set \`issuers.${this.name}.issuer\` to exactly that.`;
    throw new Error(
      `Its tokens will be refused, because it calls itself ${JSON.stringify(published.issuer)}. ${remedy}`,
    );
  }

  #credential(token: string, claims: JsonObject, verifiedAt: number, signed?: VerifiedToken['signed']): VerifiedToken {
    const { name, settings } = this;
    checkLifetime(claims, verifiedAt);
    const caller = readCaller(claims, name, settings, !signed);
    return { kind: 'token', caller, scopes: scopesOf(claims, settings), token, claims, signed, settings, verifiedAt };
  }

  #cache(credential: VerifiedToken, latest: number, generation: number): VerifiedToken {
    const until = Math.min(expiryOf(credential.claims), latest);
    this.#verified.set(credential.token, { credential, until, generation });
    return credential;
  }
}
