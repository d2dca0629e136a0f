import { messageOf } from '../../util/logger.js';
import { readJson } from '../json/raw/read.js';

const MAX_TOKENS = 100_000;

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
