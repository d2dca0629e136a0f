import { hash } from 'node:crypto';
import type { Settings } from '../../config/settings.js';
import { keyId, keyState, keysOf } from '../../model/api-key.js';
import { BadCredential, consumerHolder, type VerifiedKey } from '../credential.js';

/** Consumers by API key. Lookup is by digest, so its timing says nothing about a key. */
export class ApiKeys {
  readonly #credentials = new Map<string, VerifiedKey>();
  /** When each key was last presented to this gateway, by digest. Whoever stores the times takes them out. */
  readonly used: Map<string, number>;

  constructor(previous?: ApiKeys) {
    this.used = previous?.used ?? new Map();
  }

  replace(before: Settings['consumers'], after: Settings['consumers']): void {
    for (const [name, consumer] of Object.entries(before)) {
      for (const { digest } of keysOf(consumer)) {
        if (this.#credentials.get(digest)?.caller.name === name) this.#credentials.delete(digest);
      }
    }
    for (const [name, consumer] of Object.entries(after)) {
      const holder = consumerHolder(name, consumer);
      for (const key of keysOf(consumer)) {
        // Of two entries for one key, the one that ends it counts.
        const earlier = this.#credentials.get(key.digest);
        if (
          earlier &&
          (earlier.disabled || (!key.disabled && (earlier.expires ?? Infinity) < (key.expires ?? Infinity)))
        )
          continue;
        this.#credentials.set(key.digest, { kind: 'key', ...key, ...holder });
      }
    }
  }

  /** Ended keys count, so that a caller with one is told so. */
  get configured(): boolean {
    return this.#credentials.size > 0;
  }

  /** The next moment at which a key expires. */
  get nextExpiry(): number {
    const now = Date.now();
    let next = Infinity;
    for (const { expires = 0 } of this.#credentials.values()) if (expires > now && expires < next) next = expires;
    return next;
  }

  /** Whether this is some consumer's key, working or not. */
  has(key: string): boolean {
    return this.#credentials.has(hash('sha256', key));
  }

  /** Throws BadCredential for a key that has expired or is disabled. */
  find(key: string): VerifiedKey | undefined {
    const found = key === '' ? undefined : this.#credentials.get(hash('sha256', key));
    if (!found) return undefined;
    const state = keyState(found);
    if (state !== 'active') {
      const what = state === 'expired' ? 'has expired' : 'is disabled';
      const detail = `The key ${keyId(found.digest)} of ${found.caller.name} ${what}.`;
      throw new BadCredential(`The API key ${what}. Ask the gateway's operator for a new one.`, detail);
    }
    this.used.set(found.digest, Date.now());
    return found;
  }

  /** HTTP Basic: a consumer's name, and one of its API keys as the password. */
  verifyBasic(encoded: string): VerifiedKey {
    const decoded = Buffer.from(encoded, 'base64');
    const [, user, password = ''] = /^([^:]*):(.*)$/s.exec(decoded.toString()) ?? [];
    const key = this.find(password);
    // Decoders differ on stray characters, and an agent that is sent this header must read the same user from it.
    const isCanonical = decoded.toString('base64').startsWith(encoded);
    if (isCanonical && key && key.caller.name === user) return key;
    throw new BadCredential('The user name or password is wrong.');
  }

  /** A key that was verified under an earlier config, if it still works. */
  recheck({ digest }: VerifiedKey): VerifiedKey | undefined {
    const key = this.#credentials.get(digest);
    return key && keyState(key) === 'active' ? key : undefined;
  }
}
