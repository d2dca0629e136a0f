import { asText, isObject, type JsonObject, mapValues } from '../../util/json.js';
import { parseCardJson } from './parse.js';
import { flattenScheme, readSchemes } from './schemes.js';
import { entriesFor, fold, textFor, valuesFor, without } from './spelling.js';

/** Scopes by scheme name. A caller must meet every entry. */
type Requirement = Readonly<Record<string, readonly string[]>>;

/** A card's security in one spelling, which is also that of the `security` setting. It is stored, so keep it stable. */
export interface Declaration {
  readonly schemes: Readonly<Record<string, JsonObject>>;
  /** Alternatives. None: a public agent. */
  readonly requirements: readonly Requirement[];
  /** What could not be read. */
  readonly fault?: string;
}

class Unreadable extends Error {}

function unreadable(what: string, value: unknown): never {
  throw new Unreadable(`${what} cannot be read: ${JSON.stringify(value).slice(0, 120)}`);
}

function anyOneOf(schemes: Declaration['schemes']): Requirement[] {
  return Object.keys(schemes).map((name) => ({ [name]: [] }));
}

function readScopes(value: unknown): string[] {
  const wrapped = isObject(value) && Object.keys(value).every((key) => key === 'list');
  const scopes = (wrapped ? value.list : value) ?? [];
  if (Array.isArray(scopes) && scopes.every((scope) => typeof scope === 'string')) return scopes;
  return unreadable('a list of scopes', value);
}

function readRequirement(entry: unknown, schemes: Declaration['schemes']): Requirement {
  if (!isObject(entry)) return unreadable('a security requirement', entry);
  const inner = entry.schemes;
  const isWrapper = Object.keys(entry).length === 1 && isObject(inner);
  // `{ schemes: {} }` admits anyone, unless it can also be read as naming a scheme called "schemes".
  const namesScheme =
    isWrapper && Object.hasOwn(schemes, 'schemes') && Object.keys(inner).every((key) => key === 'list');
  return mapValues(isWrapper && !namesScheme ? inner : entry, readScopes);
}

/** A requirement as protobuf spells it. */
export function wrapRequirement(requirement: Requirement): JsonObject {
  return { schemes: mapValues(requirement, (list) => ({ list })) };
}

function readSchemeMaps(card: JsonObject): Record<string, JsonObject> {
  const schemes = new Map<string, JsonObject>();
  for (const map of valuesFor(card, 'securitySchemes')) {
    if (Array.isArray(map) && map.length === 0) continue;
    if (!isObject(map)) return unreadable('securitySchemes', map);
    for (const [name, raw] of Object.entries(map)) {
      const scheme = flattenScheme(raw);
      const earlier = schemes.get(name) ?? scheme;
      const meanings = Object.values(readSchemes({ earlier, scheme })).map((meaning) => JSON.stringify(meaning));
      if (meanings[0] !== meanings[1]) throw new Unreadable(`scheme ${JSON.stringify(name)} has two definitions`);
      schemes.set(name, earlier);
    }
  }
  return Object.fromEntries(schemes);
}

/** 0.1 keeps a key's place in `credentials`, as JSON text. Later cards invent fields for it. */
function readLegacyDetails(authentication: JsonObject): JsonObject {
  let details: unknown = authentication.credentials;
  try {
    if (typeof details === 'string') details = parseCardJson(details);
  } catch {
    // Free text is allowed there.
  }
  const sources = { ...authentication, ...(isObject(details) ? details : {}) };
  const header = textFor(sources, 'apiKeyHeader', 'headerName', 'header');
  return header ? { in: 'header', name: header } : { in: textFor(sources, 'in', 'location'), name: sources.name };
}

function readLegacySchemes(authentication: unknown): Record<string, JsonObject> {
  const fields = Array.isArray(authentication) ? { schemes: authentication } : authentication;
  if (!isObject(fields)) return unreadable('authentication', authentication);
  const named = valuesFor(fields, 'schemes', 'type');
  const saysMore = Object.values(without(fields, 'schemes', 'type', 'credentials', 'description')).some(Boolean);
  if (named.length === 0 && saysMore) return unreadable('authentication', authentication);

  const entries = named.flat().map((entry): [string, JsonObject] => {
    if (isObject(entry)) return [textFor(entry, 'type', 'scheme') ?? 'scheme', flattenScheme(entry)];
    const type = asText(entry) ?? unreadable('authentication.schemes', entry);
    const details = fold(type) === 'apikey' ? readLegacyDetails(fields) : { scheme: fields.scheme };
    return [type, flattenScheme({ ...details, type })];
  });
  return Object.fromEntries(entries);
}

function readLegacy(authentication: unknown): Declaration {
  const named = readLegacySchemes(authentication);
  const schemes = without(named, 'none', 'public', 'anonymous');
  const requirements = anyOneOf(schemes);
  const optional = requirements.length > 0 && requirements.length < Object.keys(named).length;
  return { schemes, requirements: optional ? [...requirements, {}] : requirements };
}

function readAll(card: JsonObject): Declaration[] {
  const schemes = readSchemeMaps(card);
  const declarations = valuesFor(card, 'securityRequirements', 'security').flatMap((list) => {
    if (!Array.isArray(list)) return unreadable('the list of security requirements', list);
    // Protobuf cannot tell an empty list from none, so an empty one never makes an agent public.
    return list.length > 0 ? [{ schemes, requirements: list.map((entry) => readRequirement(entry, schemes)) }] : [];
  });
  if (declarations.length > 0) return declarations;
  const legacy = Object.keys(schemes).length === 0 ? valuesFor(card, 'authentication').map(readLegacy) : [];
  return legacy.length > 0 ? legacy : [{ schemes, requirements: anyOneOf(schemes) }];
}

/** What the card declares: one entry for each spelling in which it lists requirements, and always at least one. */
export function readDeclarations(card: JsonObject): Declaration[] {
  try {
    return readAll(card);
  } catch (error) {
    if (error instanceof Unreadable) return [{ schemes: {}, requirements: [], fault: error.message }];
    throw error;
  }
}

/** The `security` setting. Unlike a card, it can say "public" with an empty list. */
export function statedDeclaration(setting: {
  readonly schemes: Readonly<Record<string, unknown>>;
  readonly requirements?: readonly Requirement[];
}): Declaration {
  const schemes = mapValues(setting.schemes, flattenScheme);
  const requirements = setting.requirements ?? anyOneOf(schemes);
  // Written as an empty alternative, because a card with schemes and an empty list reads as protected.
  return { schemes, requirements: requirements.length === 0 && anyOneOf(schemes).length > 0 ? [{}] : requirements };
}

export function skillsWithRequirements(card: JsonObject): string[] {
  return entriesFor(card, 'skills')
    .filter((skill) => entriesFor(skill, 'security', 'securityRequirements').length > 0)
    .map((skill) => textFor(skill, 'id', 'name') ?? '?');
}
