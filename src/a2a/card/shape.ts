import { asText, isObject, type JsonObject } from '../../util/json.js';
import { entriesFor, keysFor, textFor } from './spelling.js';

const MAX_DEPTH = 64;

/** Agents may serve one card to 1.0 clients and another to older ones. */
export type Generation = 'modern' | 'legacy';

export const GENERATIONS: readonly Generation[] = ['modern', 'legacy'];

/** The headers with which clients of each generation ask for a card. */
export const GENERATION_HEADERS: Record<Generation, Record<string, string>> = {
  modern: { 'a2a-version': '1.0' },
  legacy: {},
};

/** No version at all means 0.3. */
export function generationOf(version: string | undefined): Generation {
  return !version || version.trim().startsWith('0') ? 'legacy' : 'modern';
}

/** The version comes in a header or, from clients that cannot set one, in the query. */
export function requestedGeneration(headers: Readonly<Record<string, unknown>>, query: string): Generation {
  const inQuery = () => [...new URLSearchParams(query)].find(([name]) => name.toLowerCase() === 'a2a-version')?.[1];
  return generationOf(asText(headers['a2a-version']) ?? inQuery());
}

/** Version labels are often wrong, so the shape decides. A card can have both shapes. */
export function hasModernShape(card: JsonObject): boolean {
  return entriesFor(card, 'supportedInterfaces').length > 0;
}

export function hasLegacyShape(card: JsonObject): boolean {
  return !hasModernShape(card) || textFor(card, 'url') !== undefined;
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
