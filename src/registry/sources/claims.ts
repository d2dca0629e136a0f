import { hash } from 'node:crypto';
import type { Settings, SourceContent } from '../../config/settings.js';
import { keyId, keysOf } from '../../model/api-key.js';
import type { KeyValueStore } from '../../model/key-value-store.js';
import { addressClaim, addressClaims, claimsAbove } from './addresses.js';

export const MAIN_FILE = 'the main file';
const KEEP_FOR_MS = 400 * 86_400_000;

/** What only one source can have: each agent's name, host and addresses, and each consumer's name and keys. */
export function claimsOf(
  { agents, consumers }: Pick<SourceContent, 'agents' | 'consumers'>,
  main: Settings,
): Map<string, string> {
  const claims = new Map<string, string>();
  const shared = main.sources.allowShared.map((url) => addressClaim(new URL(url)));
  for (const agent of Object.values(agents)) {
    const { name, host } = agent;
    claims.set(`agent:${name}`, `agents.${name}: this name`);
    if (host) claims.set(`host:${host}`, `agents.${name}.host: this host`);
    // Only an included file can be refused an address.
    for (const [claim, key] of main.include.length > 0 ? addressClaims(agent) : []) {
      if (!shared.some((it) => claim.startsWith(it))) claims.set(claim, `agents.${name}.${key}: this address`);
    }
  }
  for (const [name, consumer] of Object.entries(consumers)) {
    claims.set(`consumer:${name}`, `consumers.${name}: this name`);
    for (const { digest } of keysOf(consumer))
      claims.set(`key:${digest}`, `consumers.${name}: the key ${keyId(digest)}`);
  }
  return claims;
}

/** Which source holds each claim. */
export class Holders {
  readonly #holders = new Map<string, string>();
  /** By address: the claims that are held below it. */
  readonly #below = new Map<string, Set<string>>();

  get(claim: string): string | undefined {
    return this.#holders.get(claim);
  }

  /** What other sources hold of this claim, or of an address above or below it. */
  rivals(claim: string, id: string): { claim: string; holder: string }[] {
    return [claim, ...claimsAbove(claim), ...(this.#below.get(claim) ?? [])].flatMap((claim) => {
      const holder = this.#holders.get(claim) ?? id;
      return holder === id ? [] : { claim, holder };
    });
  }

  set(claim: string, id: string): void {
    for (const above of this.#holders.has(claim) ? [] : claimsAbove(claim))
      this.#below.set(above, (this.#below.get(above) ?? new Set<string>()).add(claim));
    this.#holders.set(claim, id);
  }

  delete(claim: string): void {
    this.#holders.delete(claim);
    for (const above of claimsAbove(claim)) {
      const claims = this.#below.get(above);
      if (claims?.delete(claim) && claims.size === 0) this.#below.delete(above);
    }
  }

  deleteAllOf(id: string): void {
    for (const [claim, holder] of this.#holders) if (holder === id) this.delete(claim);
  }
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
