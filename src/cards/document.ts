import { readFile } from 'node:fs/promises';
import type { Dispatcher } from 'undici';
import { assertCard, parseCardJson } from '../a2a/card/parse.js';
import type { Generation } from '../a2a/card/shape.js';
import { ByteList } from '../util/byte-list.js';
import type { JsonObject } from '../util/json.js';

const MAX_CARD_BYTES = 2 ** 20;
const TIMEOUT_MS = 10_000;
const MAX_REDIRECTS = 3;
const REDIRECTS = [301, 302, 303, 307, 308];

const utf8 = new TextDecoder('utf-8', { fatal: true });

/** A card as its agent gave it. An unchanged card keeps its object, so `===` detects a change. */
export interface CardDocument {
  readonly card: JsonObject;
  readonly text: string;
  readonly generation: Generation;
  /** Its file, or its URL without the query. */
  readonly source: string;
  /** The id of the replica that it describes. Unset for a card that stands for all. */
  readonly replica?: string;
}

/** Drops a BOM. */
export function decodeText(bytes: Uint8Array): string {
  try {
    return utf8.decode(bytes);
  } catch {
    throw new Error('it is not UTF-8 text; save it as UTF-8');
  }
}

export function cardText(bytes: Uint8Array): string {
  if (bytes.length > MAX_CARD_BYTES) throw new Error('it is larger than 1 MiB');
  return decodeText(bytes);
}

export async function readTextFile(file: string): Promise<string> {
  return decodeText(await readFile(file));
}

/** `known` are documents to reuse, so that an unchanged card is neither parsed again nor held twice. */
export function toDocument(
  bytes: Uint8Array,
  origin: Pick<CardDocument, 'generation' | 'source' | 'replica'>,
  known: readonly CardDocument[],
): CardDocument {
  const text = cardText(bytes);
  const sameText = known.filter((document) => document.text === text);
  const same = sameText.find(({ generation, source }) => generation === origin.generation && source === origin.source);
  if (same) return same;
  if (sameText[0]) return { ...sameText[0], ...origin };

  const card = parseCardJson(text);
  assertCard(card);
  return { card, text, ...origin };
}

/**
 * GETs a small document, and stops reading just past the size limit. Redirects are followed only within the origin,
 * which is the one that the config names.
 */
export async function download(dispatcher: Dispatcher, url: URL, headers: Record<string, string>) {
  const deadline = new AbortController();
  const timer = setTimeout(() => deadline.abort(new Error(`no answer within ${TIMEOUT_MS / 1000} s`)), TIMEOUT_MS);
  try {
    for (let target = url, redirects = 0; ; redirects++) {
      const reply = await dispatcher.request({
        method: 'GET',
        origin: url.origin,
        path: target.pathname + target.search,
        headers: { accept: 'application/json', 'user-agent': 'a2a-gateway', ...headers },
        signal: deadline.signal,
      });
      const body = await readUpToLimit(reply.body);
      const { location, etag } = reply.headers;
      const moved = REDIRECTS.includes(reply.statusCode) && redirects < MAX_REDIRECTS && typeof location === 'string';
      const next = moved ? URL.parse(location, target.href) : null;
      if (next?.origin !== url.origin) return { status: reply.statusCode, etag: etag?.toString(), body };
      target = next;
    }
  } finally {
    clearTimeout(timer);
  }
}

async function readUpToLimit(stream: AsyncIterable<Buffer>): Promise<Buffer> {
  const body = new ByteList();
  for await (const chunk of stream) {
    body.add(chunk);
    if (body.size > MAX_CARD_BYTES) break;
  }
  return body.take();
}
