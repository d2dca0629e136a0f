import { asText, type JsonObject } from '../../util/json.js';
import { versionInQuery } from '../dialects.js';
import { entriesFor, textFor } from './spelling.js';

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

export function requestedGeneration(headers: Readonly<Record<string, unknown>>, query: string): Generation {
  return generationOf(asText(headers['a2a-version']) ?? versionInQuery(query));
}

/** Version labels are often wrong, so the shape decides. A card can have both shapes. */
export function hasModernShape(card: JsonObject): boolean {
  return entriesFor(card, 'supportedInterfaces').length > 0;
}

export function hasLegacyShape(card: JsonObject): boolean {
  return !hasModernShape(card) || textFor(card, 'url') !== undefined;
}
