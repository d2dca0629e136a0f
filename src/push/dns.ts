import type { LookupAddress } from 'node:dns';
import { lookup } from 'node:dns/promises';

const pending = new Map<string, Promise<LookupAddress[]>>();

/** One lookup at a time for a name: lookups share a few threads, which one slow name would otherwise fill. */
export function resolveName(hostname: string): Promise<LookupAddress[]> {
  const result = pending.get(hostname) ?? lookup(hostname, { all: true }).finally(() => pending.delete(hostname));
  pending.set(hostname, result);
  return result;
}
