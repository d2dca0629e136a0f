import { isIP } from 'node:net';
import { onTestFinished } from 'vitest';

let zone = {};
let lookups = [];

/** For this test, webhook names have these addresses, or a promise of them. Returns the names that get looked up. */
export function resolving(names) {
  [zone, lookups] = [names, []];
  onTestFinished(() => {
    zone = {};
  });
  return lookups;
}

/** Stands in for `lookup(name, { all: true })`. */
export async function lookUp(name) {
  lookups.push(name);
  const addresses = await (zone[name] ?? (name === 'localhost' ? ['127.0.0.1'] : undefined));
  if (!addresses) throw Object.assign(new Error(`no such name: ${name}`), { code: 'ENOTFOUND' });
  return addresses.map((address) => ({ address, family: isIP(address) }));
}
