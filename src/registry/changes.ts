import { isDeepStrictEqual } from 'node:util';
import type { ConsumerSettings } from '../config/settings.js';
import { keyId, keysOf } from '../model/api-key.js';

const MAX_CHANGES = 50;
const SECTIONS = ['agents', 'consumers', 'issuers'];
const UNWRITTEN = ['warnings', 'problems', 'sourceDefaults'];

type Entries = Readonly<Record<string, unknown>>;

/** What differs between two configs, by the names of keys alone. Any value may be a secret. */
export function describeChanges(before: Entries, after: Entries): string[] {
  const changes = changedKeys(before, after).flatMap((key) => {
    if (UNWRITTEN.includes(key)) return [];
    if (!SECTIONS.includes(key)) return `changed ${key}`;
    const [old, now] = [before[key], after[key]] as [Record<string, Entries>, Record<string, Entries>];
    return changedKeys(old, now).map((name) => {
      if (!Object.hasOwn(old, name)) return `added ${key}.${name}`;
      if (!Object.hasOwn(now, name)) return `removed ${key}.${name}`;
      const [from = {}, to = {}] = [old[name], now[name]];
      const keys = changedKeys(from, to).map((it) => (it === 'apiKeys' ? describeKeys(from, to) : it));
      return `changed ${key}.${name}: ${keys.join(', ')}`;
    });
  });
  const more = changes.length - MAX_CHANGES;
  return more > 0 ? [...changes.slice(0, MAX_CHANGES), `and ${more} more`] : changes;
}

function changedKeys(before: Entries, after: Entries): string[] {
  const keys = new Set([...Object.keys(before), ...Object.keys(after)]);
  return [...keys].filter((key) => !isDeepStrictEqual(before[key], after[key]));
}

function describeKeys(before: Entries, after: Entries): string {
  const byId = ({ apiKeys }: Entries) =>
    Object.fromEntries(keysOf({ apiKeys } as ConsumerSettings).map((key) => [keyId(key.digest), key]));
  const [old, now] = [byId(before), byId(after)];
  const verbOf = (id: string) => (!old[id] ? 'added' : now[id] ? 'changed' : 'removed');
  const changes = changedKeys(old, now).map((id) => `${verbOf(id)} ${id}`);
  return changes.length > 0 ? `apiKeys (${changes.slice(0, MAX_CHANGES).join(', ')})` : 'apiKeys';
}
