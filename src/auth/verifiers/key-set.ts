import {
  type CryptoKey,
  createLocalJWKSet,
  createRemoteJWKSet,
  customFetch,
  errors,
  type JSONWebKeySet,
  type JWSHeaderParameters,
} from 'jose';
import type { IssuerSettings } from '../../config/settings.js';
import type { Logger } from '../../util/logger.js';
import {
  describeFailure,
  discover,
  issuerFetch,
  issuerUnavailable,
  sharedAttempt,
} from '../oauth/authorization-server.js';
import { readText } from '../oauth/client-authentication.js';

const FRESH_FOR_MS = 5 * 60_000;
/** How long the last keys stay in use while the issuer cannot be reached. */
const USABLE_FOR_MS = 60 * 60_000;
/** Anyone can invent a key id, so unknown ones cause no more than one fetch in this time. */
const UNKNOWN_KEY_PAUSE_MS = 5_000;

export type KeyFor = (header: JWSHeaderParameters) => Promise<CryptoKey>;

/** The settings that say where an issuer's keys come from. */
export const KEY_SOURCE = ['issuer', 'jwksUri', 'jwksFile', 'ca', 'tokenFile'] as const;

/** One issuer's signing keys. jose's remote set alone would ask a failing issuer again for every token. */
export class KeySet {
  /** Changes whenever the keys do, which voids what was verified with the old ones. */
  generation = 0;
  #held?: { select: ReturnType<typeof createLocalJWKSet>; json: string; fetchedAt: number };
  #failing = false;
  #searchedAt = 0;
  #search: Promise<void> = Promise.resolve();
  readonly #log: Logger;

  constructor(
    readonly source: Pick<IssuerSettings, (typeof KEY_SOURCE)[number]>,
    log: Logger,
  ) {
    this.#log = log;
  }

  /** Undefined when it is discovered. */
  get location(): string | undefined {
    return this.source.jwksFile ?? this.source.jwksUri;
  }

  /** Makes the next token read the keys again. */
  expire(): void {
    this.generation++;
    this.#failing = false;
    if (this.#held) this.#held.fetchedAt = Math.min(this.#held.fetchedAt, Date.now() - FRESH_FOR_MS);
  }

  /** Tokens that these keys verified may be cached until then. The keys are then fetched again, in case one was withdrawn. */
  get freshUntil(): number {
    return (this.#held?.fetchedAt ?? 0) + FRESH_FOR_MS;
  }

  /**
   * Runs `verify` with the keys, and once more with newer ones if none of them made the signature.
   * Throws a Refusal when the keys cannot be had.
   */
  async use<T>(verify: (keyFor: KeyFor) => Promise<T>): Promise<T> {
    let fetchedNow = false;
    let unnamed = false;
    try {
      return await verify(async (header) => {
        unnamed = header.kid === undefined;
        fetchedNow = await this.#freshen();
        return this.#select(header);
      });
    } catch (error) {
      // Where tokens name no key, a wrong signature is the only sign of a new one.
      const mayBeNew =
        error instanceof errors.JWKSNoMatchingKey ||
        (unnamed && error instanceof errors.JWSSignatureVerificationFailed);
      if (fetchedNow || !mayBeNew) throw error;
    }
    if (this.#failing || Date.now() - this.#searchedAt >= UNKNOWN_KEY_PAUSE_MS) {
      this.#searchedAt = Date.now();
      this.#search = this.refresh();
    }
    await this.#search;
    return verify((header) => this.#select(header));
  }

  readonly refresh = sharedAttempt(async () => {
    try {
      // A SPIFFE bundle has its own word for a signing key, and a sequence number that changes without the keys.
      const keys = (await this.#download()).keys.map((key) => (key.use === 'jwt-svid' ? { ...key, use: 'sig' } : key));
      const json = JSON.stringify(keys);
      if (this.#held && json !== this.#held.json) this.generation++;
      this.#held = { select: createLocalJWKSet({ keys }), json, fetchedAt: Date.now() };
      if (this.#failing) this.#search = Promise.resolve();
      this.#failing = false;
    } catch (error) {
      const cause = describeFailure(error);
      const settings = this.source.jwksFile
        ? '`jwksFile`'
        : '`issuer` and `jwksUri`, and `ca` and `tokenFile` if it needs them';
      const detail = `The keys of ${this.source.issuer} could not be fetched: ${cause}. Check its ${settings}.`;
      if (!this.#failing) this.#log.warn({ issuer: this.source.issuer, detail }, 'issuer unavailable');
      this.#failing = true;
      throw issuerUnavailable(detail);
    }
  });

  /** True when it has just fetched the keys. */
  async #freshen(): Promise<boolean> {
    const age = Date.now() - (this.#held?.fetchedAt ?? Number.NEGATIVE_INFINITY);
    if (age < FRESH_FOR_MS) return false;
    if (age >= USABLE_FOR_MS) return this.refresh().then(() => true);
    const refreshed = this.refresh()
      .then(() => true)
      .catch(() => false);
    // Once the issuer is known to be down, calls use the old keys without waiting.
    return this.#failing ? false : refreshed;
  }

  #select(header: JWSHeaderParameters): Promise<CryptoKey> {
    return this.#held?.select(header) ?? Promise.reject(new errors.JWKSNoMatchingKey());
  }

  async #download(): Promise<JSONWebKeySet> {
    if (this.source.jwksFile) return JSON.parse(await readText(this.source.jwksFile));
    const remote = createRemoteJWKSet(await this.#locate(), { [customFetch]: issuerFetch(this.source) });
    await remote.reload();
    return remote.jwks() ?? { keys: [] };
  }

  async #locate(): Promise<URL> {
    const { issuer, jwksUri } = this.source;
    if (jwksUri) return new URL(jwksUri);
    const { jwks_uri: discovered } = await discover(this.source);
    if (!discovered) throw new Error('its metadata has no jwks_uri');
    const url = new URL(discovered);
    if (url.protocol !== 'https:' && url.protocol !== new URL(issuer).protocol) {
      throw new Error('its metadata names a jwks_uri that is not https');
    }
    return url;
  }
}
