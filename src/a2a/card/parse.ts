import { asText, isObject, type JsonObject } from '../../util/json.js';
import { messageOf } from '../../util/logger.js';
import { readJson } from '../json/raw/read.js';
import { keysFor } from './spelling.js';

const MAX_TOKENS = 100_000;
const MAX_DEPTH = 64;

/** A card is rewritten and signed as a whole tree, so the size of that tree is limited before it is built. */
export function parseCardJson(text: string): unknown {
  if (readJson(Buffer.from(text)).tokens > MAX_TOKENS)
    throw new Error(`it has more than ${MAX_TOKENS} keys and values`);
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`it is not JSON: ${messageOf(error)}`);
  }
}

function deeperThan(limit: number, value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return limit === 0 || Object.values(value).some((child) => deeperThan(limit - 1, child));
}

/** Throws unless the value is a card. An error page in JSON must never pass for a card that asks for no credential. */
export function assertCard(value: unknown): asserts value is JsonObject {
  if (!isObject(value)) throw new Error('it is not a JSON object');
  if (!asText(value.name)) throw new Error('it has no "name"');
  if (keysFor(value, 'skills', 'capabilities', 'url', 'supportedInterfaces').length === 0) {
    throw new Error('it has none of "skills", "capabilities", "url" and "supportedInterfaces"');
  }
  if (deeperThan(MAX_DEPTH, value)) throw new Error(`it is nested more than ${MAX_DEPTH} levels deep`);
}
