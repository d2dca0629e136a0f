import { createHash } from 'node:crypto';
import type { Charge } from '../../model/usage.js';
import { nameOf, timeKey, timeOf } from './keys.js';
import type { Entry } from './store.js';

// Everything here is part of the stored format.

/** An agent's charges that are not yet in the roll-ups. Each joins in the commit that counts its tokens on the task. */
export const CHARGES = 'charges';
const MAX_NAME_BYTES = 300;

export function chargeEntry({ id, at, payer, input, output, cost, unpriced, isFirst }: Charge): Entry {
  const row = [id, shortName(payer.name), shortName(payer.team), input, output, cost, unpriced, isFirst];
  const member = timeKey(at) + Buffer.from(JSON.stringify(row)).toString('base64url');
  return { index: CHARGES, member, permanent: true };
}

export function readCharge(member: string): Charge {
  const row = JSON.parse(Buffer.from(nameOf(member), 'base64url').toString());
  const [id, name, team, input, output, cost, unpriced, isFirst] = row;
  const payer = { name: name ?? undefined, team: team ?? undefined };
  return { id, at: timeOf(member), payer, input, output, cost, unpriced, isFirst };
}

/** A name from a token can have any length. */
export function shortName(name: string | undefined): string | undefined {
  if (name === undefined || name.length < MAX_NAME_BYTES / 6) return name;
  if (Buffer.byteLength(JSON.stringify(name)) <= MAX_NAME_BYTES) return name;
  return `${Array.from(name.slice(0, 64)).slice(0, 32).join('')}…${createHash('sha256').update(name).digest('hex').slice(0, 16)}`;
}
