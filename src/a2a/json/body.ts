import { isUtf8 } from 'node:buffer';
import { Refusal } from '../../model/refusal.js';
import type { RequestHead } from '../codec.js';
import { MAX_KEY_BYTES, MAX_KEYS } from './raw/parser.js';
import { type JsonDocument, readJson } from './raw/read.js';
import { MAX_DEPTH } from './scan.js';

const JSON_TYPE = /^(?:application\/(?:[\w.-]+\+)?json(?:-rpc)?|text\/plain)\s*(?:;|$)/i;
const OTHER_CHARSET = /charset\s*=(?!\s*"?utf-?8"?\s*(?:;|$))/i;

/** Refuses a body that an agent would decode into other text than the gateway reads. */
export function requireJsonEncoding(head: RequestHead): void {
  const { 'content-type': type, 'transfer-encoding': chunked, 'content-length': length } = head.headers;
  const hasBody = chunked !== undefined || Number(length) > 0;
  if (hasBody && type !== undefined && type !== 'application/json' && !JSON_TYPE.test(type)) {
    throw new Refusal('UNSUPPORTED_ENCODING', 'The body must be JSON. Send Content-Type: application/json.');
  }
  requireReadableEncoding(head);
}

/** The same for a body of any type, which is only checked for being an A2A call. */
export function requireReadableEncoding({ headers }: RequestHead): void {
  const { 'content-encoding': encoding, 'content-type': type = '' } = headers;
  if (encoding !== undefined && encoding.toLowerCase() !== 'identity') {
    throw new Refusal('UNSUPPORTED_ENCODING', 'Compressed bodies are not accepted. Send no Content-Encoding.', {
      headers: { 'accept-encoding': 'identity' },
    });
  }
  if (type.includes(';') && JSON_TYPE.test(type) && OTHER_CHARSET.test(type)) {
    throw new Refusal('UNSUPPORTED_ENCODING', 'The body must be UTF-8. Send charset=utf-8, or no charset.');
  }
}

export function parseBody(body: Buffer): JsonDocument {
  const document = readJson(body);
  if (document.depth > MAX_DEPTH) {
    throw new Refusal('INVALID_REQUEST', `The body is nested more than ${MAX_DEPTH} levels deep. Flatten it.`);
  }
  if (document.value === undefined || !isUtf8(body)) {
    throw new Refusal('PARSE_ERROR', 'The body is not JSON. Send one JSON value in UTF-8.');
  }
  if (document.tooManyKeys) {
    const limit = `at most ${MAX_KEYS} keys in all, of ${MAX_KEY_BYTES} bytes each`;
    throw new Refusal('INVALID_REQUEST', `A request's protocol objects may have ${limit}. Put data in a data part.`);
  }
  return document;
}

export function refuseRepeatedKey(key: string | undefined): void {
  if (!key) return;
  const message = `The key ${JSON.stringify(key.slice(0, 64))} appears twice, in some spelling. Give it once.`;
  throw new Refusal('INVALID_REQUEST', message);
}
