import { hash } from 'node:crypto';
import type { SourceContent } from '../../config/settings.js';
import { keyId, keysOf } from '../../model/api-key.js';
import type { KeyValueStore } from '../../model/key-value-store.js';

export const MAIN_FILE = 'the main file';
const KEEP_FOR_MS = 400 * 86_400_000;

/** What only one source can have: each agent's name and host, and each consumer's name and keys. */
export function claimsOf({ agents, consumers }: Pick<SourceContent, 'agents' | 'consumers'>): Map<string, string> {
  const claims = new Map<string, string>();
  for (const { name, host } of Object.values(agents)) {
    claims.set(`agent:${name}`, `agents.${name}: this name`);
    if (host) claims.set(`host:${host}`, `agents.${name}.host: this host`);
  }
  for (const [name, consumer] of Object.entries(consumers)) {
    claims.set(`consumer:${name}`, `consumers.${name}: this name`);
    for (const { digest } of keysOf(consumer))
      claims.set(`key:${digest}`, `consumers.${name}: the key ${keyId(digest)}`);
  }
  return claims;
}

/** One source's claims as the store has them, one a line. Nothing here rejects: the store reports its own outage. */
export class ClaimRecord {
  /** Whether it has been read, or is being read. */
  isAsked = false;
  readonly #name: string;
  readonly #keyValues: KeyValueStore;
  /** Unset until it has been read. */
  #stored: ReadonlySet<string> | undefined;
  #written = '';

  constructor(sourceId: string, keyValues: KeyValueStore) {
    this.#name = `source-claims:${hash('sha256', sourceId)}`;
    this.#keyValues = keyValues;
  }

  has(claim: string): boolean {
    return this.#stored?.has(claim) ?? false;
  }

  /** Undefined while the store is down. */
  async read(): Promise<string[] | undefined> {
    this.isAsked = true;
    try {
      const text = await this.#keyValues.read(this.#name);
      this.#stored = new Set(text?.split('\n').filter(Boolean));
      return [...this.#stored];
    } catch {
      this.isAsked = false;
      return undefined;
    }
  }

  /** Never replaces a record that it has not read. An unchanged one is written once, which renews it. */
  async write(claims: readonly string[]): Promise<void> {
    const text = claims.join('\n');
    if (!this.#stored || (text === this.#written && claims.length === this.#stored.size)) return;
    [this.#stored, this.#written] = [new Set(claims), text];
    try {
      await this.#keyValues.write(this.#name, `${text}\n`, claims.length > 0 ? KEEP_FOR_MS : 1000);
    } catch {
      this.#written = '';
    }
  }
}
