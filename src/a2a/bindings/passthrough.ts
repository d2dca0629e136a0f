import { Refusal } from '../../model/refusal.js';
import { runAtOnce, runInTurns, type Steps } from '../../util/turns.js';
import type { Codec } from '../codec.js';
import { DIALECTS, namedVersion } from '../dialects.js';
import { requireReadableEncoding } from '../json/body.js';
import { queryPairs } from '../json/containers.js';
import { foldKey } from '../json/fields.js';
import { isA2aMethod } from '../json/methods.js';
import { SLICE_BYTES } from '../json/raw/read.js';
import { OPEN_ARRAY, OPEN_OBJECT } from '../json/raw/tokens.js';
import { scanEnvelope } from '../json/scan.js';
import { restCodec } from './rest.js';

const scannedEarlier = new WeakMap<Buffer, boolean>();

/** For what is not A2A: passthrough paths and the gateway's own pages. Refusals look as in HTTP+JSON 1.0. */
export const passthroughCodec: Codec = {
  ...restCodec,
  checkHead: requireReadableEncoding,
  guessCall: ({ headers }) => ({ method: '_OTHER', dialect: DIALECTS.http[namedVersion(headers['a2a-version'])] }),

  readAhead(body, meter) {
    if (body.length <= SLICE_BYTES / 8) return undefined;
    return runInTurns(holdsA2aCall(body), meter).then((holds) => void scannedEarlier.set(body, holds));
  },

  decodeRequest(head, bytes) {
    if (mightBeA2aCall(head.query, bytes)) throw passthroughRefused();
    return { facts: this.guessCall(head), bytes, value: undefined };
  },
};

/** Whether an agent that answers JSON-RPC on every path might take this request for an A2A call. */
function mightBeA2aCall(query: string, body: Buffer): boolean {
  if (queryPairs(query).some(([name, value]) => foldKey(name) === 'method' && isA2aMethod(value))) return true;
  return scannedEarlier.get(body) ?? runAtOnce(holdsA2aCall(body));
}

function* holdsA2aCall(body: Buffer): Steps<boolean> {
  // Without its zero bytes and byte order mark, UTF-16 or UTF-32 JSON scans like UTF-8.
  let text: Buffer | undefined;
  let size = 0;
  for (let at = 0; at < body.length; at++) {
    if (at % SLICE_BYTES === SLICE_BYTES - 1) yield;
    const byte = body[at] as number;
    if (byte === 0 || (!text && (byte <= 0x20 || byte >= 0x80))) continue;
    if (!text && byte !== OPEN_OBJECT && byte !== OPEN_ARRAY) return false;
    text ??= Buffer.allocUnsafe(body.length);
    text[size++] = byte;
  }
  const scan = text && (yield* scanEnvelope(text.subarray(0, size)));
  return scan !== undefined && (scan.tooDeep || scan.namesA2aMethod);
}

export function passthroughRefused(): Refusal {
  const message = "A2A is not served on passthrough paths. Use an interface from the agent's card.";
  return new Refusal('ROUTE_NOT_FOUND', message);
}
