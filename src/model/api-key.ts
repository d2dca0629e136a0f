import { hash } from 'node:crypto';

const HASHED = 'sha256:';

/** An entry of a consumer's `apiKeys`. The loader has put a file's content in `key`. */
type KeyEntry = string | { readonly key?: string; readonly expires?: number; readonly disabled?: boolean };

interface KeyHolder {
  readonly apiKeys: readonly KeyEntry[];
  readonly disabled?: boolean;
}

export interface ApiKey {
  readonly digest: string;
  /** In epoch milliseconds. */
  readonly expires?: number;
  readonly disabled: boolean;
}

export function digestOf(key: string): string {
  return key.startsWith(HASHED) ? key.slice(HASHED.length).toLowerCase() : hash('sha256', key);
}

/** Enough of a digest to find its line in a config, and too little to test a guess against. */
export function keyId(digest: string): string {
  return digest.slice(0, 8);
}

export function keysOf({ apiKeys, disabled = false }: KeyHolder): ApiKey[] {
  return apiKeys.map((entry) =>
    typeof entry === 'string'
      ? { digest: digestOf(entry), disabled }
      : { digest: digestOf(entry.key ?? ''), expires: entry.expires, disabled: disabled || entry.disabled === true },
  );
}

export function keyState({ disabled, expires }: ApiKey): 'active' | 'disabled' | 'expired' {
  if (disabled) return 'disabled';
  return expires !== undefined && expires <= Date.now() ? 'expired' : 'active';
}
