import { readFile } from 'node:fs/promises';
import { assertCard, type Generation } from '../a2a/card/shape.js';
import type { JsonObject } from '../util/json.js';
import { messageOf } from '../util/logger.js';

export const MAX_CARD_BYTES = 2 ** 20;

const utf8 = new TextDecoder('utf-8', { fatal: true });

/** A card as its agent gave it. The object stays the same while the text does, so identity tells of change. */
export interface CardDocument {
  readonly card: JsonObject;
  readonly text: string;
  readonly generation: Generation;
  /** Its file, or its URL without the query. */
  readonly source: string;
}

/** Drops a BOM. */
export function decodeText(bytes: Uint8Array): string {
  try {
    return utf8.decode(bytes);
  } catch {
    throw new Error('it is not UTF-8 text; save it as UTF-8');
  }
}

export async function readTextFile(file: string): Promise<string> {
  return decodeText(await readFile(file));
}

/** `known` are documents to reuse, so that an unchanged card is neither parsed again nor held twice. */
export function toDocument(
  bytes: Uint8Array,
  place: Pick<CardDocument, 'generation' | 'source'>,
  known: readonly CardDocument[],
): CardDocument {
  if (bytes.length > MAX_CARD_BYTES) throw new Error('it is larger than 1 MiB');
  const text = decodeText(bytes);
  const twins = known.filter((document) => document.text === text);
  const same = twins.find(({ generation, source }) => generation === place.generation && source === place.source);
  if (same) return same;
  if (twins[0]) return { ...twins[0], ...place };

  let card: unknown;
  try {
    card = JSON.parse(text);
  } catch (error) {
    throw new Error(`it is not JSON: ${messageOf(error)}`);
  }
  assertCard(card);
  return { card, text, ...place };
}
