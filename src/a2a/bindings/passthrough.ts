import { Refusal } from '../../model/refusal.js';
import type { Codec } from '../codec.js';
import { DIALECTS, namedVersion } from '../dialects.js';
import { requireReadableEncoding } from '../json/body.js';
import { queryPairs } from '../json/containers.js';
import { foldKey } from '../json/fields.js';
import { isA2aMethod } from '../json/methods.js';
import { scanJson } from '../json/scan.js';
import { restCodec } from './rest.js';

/** For what is not A2A: passthrough paths and the gateway's own pages. Refusals look as in HTTP+JSON 1.0. */
export const passthroughCodec: Codec = {
  ...restCodec,
  checkHead: requireReadableEncoding,
  guessCall: ({ headers }) => ({ method: '_OTHER', dialect: DIALECTS.http[namedVersion(headers['a2a-version'])] }),

  decodeRequest(head, bytes) {
    if (mightBeA2aCall(head.query, bytes)) throw passthroughRefused();
    return { facts: this.guessCall(head), bytes, value: undefined };
  },
};

/** Whether an agent that answers JSON-RPC on every path might take this request for an A2A call. */
function mightBeA2aCall(query: string, body: Buffer): boolean {
  if (queryPairs(query).some(([name, value]) => foldKey(name) === 'method' && isA2aMethod(value))) return true;
  // Without its zero bytes and byte order mark, UTF-16 or UTF-32 JSON scans like UTF-8.
  const text = body.toString().replaceAll('\0', '');
  if (!/^[\s\ufffd]*[{[]/.test(text)) return false;
  const { methods, tooDeep } = scanJson(text);
  return tooDeep || methods.some(isA2aMethod);
}

export function passthroughRefused(): Refusal {
  const message = "A2A is not served on passthrough paths. Use an interface from the agent's card.";
  return new Refusal('ROUTE_NOT_FOUND', message);
}
