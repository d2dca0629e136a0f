import type { Dialect } from '../../model/call.js';
import { isObject, type JsonObject } from '../../util/json.js';
import { readJson } from '../json/raw/read.js';
import { assertCard, parseCardJson } from './parse.js';

interface ExtendedReply {
  readonly card: JsonObject;
  /** The same reply with another card in it. */
  wrap(card: JsonObject): string;
}

/** Finds the card in a reply to GetExtendedAgentCard. Undefined for the agent's own error; throws on anything else. */
export function openExtendedReply(text: string, { binding }: Dialect): ExtendedReply | undefined {
  const json = parseCardJson(text);
  if (binding !== 'jsonrpc') {
    assertCard(json);
    return { card: json, wrap: (card) => JSON.stringify(card) };
  }
  if (!isObject(json)) throw new Error('it is not a JSON-RPC response');
  if (json.error && !json.result) return undefined;
  assertCard(json.result);
  // Copied as text, because parsing rounds a large id.
  const id = readJson(Buffer.from(text)).id ?? 'null';
  const wrap = (card: JsonObject) => `{"jsonrpc":"2.0","id":${id},"result":${JSON.stringify(card)}}`;
  return { card: json.result, wrap };
}
