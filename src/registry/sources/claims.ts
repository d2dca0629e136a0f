import type { SourceContent } from '../../config/settings.js';
import { keyId, keysOf } from '../../model/api-key.js';

export const MAIN_FILE = 'the main file';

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
