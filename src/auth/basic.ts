import type { ApiKeys } from './api-key.js';
import { BadCredential, type VerifiedKey } from './credential.js';

/** HTTP Basic: a consumer's name, and one of its API keys as the password. */
export function verifyBasic(encoded: string, keys: ApiKeys): VerifiedKey {
  const decoded = Buffer.from(encoded, 'base64');
  const pair = decoded.toString();
  const colon = pair.indexOf(':');
  const credential = colon < 0 ? undefined : keys.find(pair.slice(colon + 1));
  // Decoders differ on stray characters, and an agent that is shown this header must read the same user from it.
  const canonical = decoded.toString('base64').startsWith(encoded);
  if (!canonical || credential?.caller.name !== pair.slice(0, colon)) {
    throw new BadCredential('The user name or password is wrong.');
  }
  return credential;
}
