import { hash } from 'node:crypto';
import type { Settings } from '../config/settings.js';
import { consumerCaller, type VerifiedKey } from './credential.js';

const HASHED = 'sha256:';

/** Consumers by API key. Lookup is by digest, so its timing says nothing about a key. */
export class ApiKeys {
  readonly #credentials = new Map<string, VerifiedKey>();

  constructor(consumers: Settings['consumers']) {
    for (const [name, consumer] of Object.entries(consumers)) {
      const proven = { caller: consumerCaller(name, consumer), scopes: new Set(consumer.scopes) };
      for (const key of consumer.apiKeys) {
        const digest = key.startsWith(HASHED) ? key.slice(HASHED.length).toLowerCase() : hash('sha256', key);
        this.#credentials.set(digest, { kind: 'key', digest, ...proven });
      }
    }
  }

  get configured(): boolean {
    return this.#credentials.size > 0;
  }

  find(key: string): VerifiedKey | undefined {
    return key === '' ? undefined : this.#credentials.get(hash('sha256', key));
  }

  /** What a key that was verified under an earlier config proves under this one. */
  recheck({ digest }: VerifiedKey): VerifiedKey | undefined {
    return this.#credentials.get(digest);
  }
}
