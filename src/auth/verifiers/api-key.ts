import { hash } from 'node:crypto';
import type { Settings } from '../../config/settings.js';
import { BadCredential, consumerHolder, type VerifiedKey } from '../credential.js';

const HASHED = 'sha256:';

/** Consumers by API key. Lookup is by digest, so its timing says nothing about a key. */
export class ApiKeys {
  readonly #credentials = new Map<string, VerifiedKey>();

  constructor(consumers: Settings['consumers']) {
    for (const [name, consumer] of Object.entries(consumers)) {
      const holder = consumerHolder(name, consumer);
      for (const key of consumer.apiKeys) {
        const digest = key.startsWith(HASHED) ? key.slice(HASHED.length).toLowerCase() : hash('sha256', key);
        this.#credentials.set(digest, { kind: 'key', digest, ...holder });
      }
    }
  }

  get configured(): boolean {
    return this.#credentials.size > 0;
  }

  find(key: string): VerifiedKey | undefined {
    return key === '' ? undefined : this.#credentials.get(hash('sha256', key));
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

  /** A key that was verified under an earlier config, if this one still has it. */
  recheck({ digest }: VerifiedKey): VerifiedKey | undefined {
    return this.#credentials.get(digest);
  }
}
