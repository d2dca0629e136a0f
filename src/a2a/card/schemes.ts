import type { Scheme } from '../../model/security.js';
import { isObject, type JsonObject, mapValues } from '../../util/json.js';
import { fold, textFor, valuesFor, without } from './spelling.js';

/** The 0.3 name of each type of scheme, and the key that wraps it in 1.0. */
const WRAPPERS = new Map([
  ['apiKey', 'apiKeySecurityScheme'],
  ['http', 'httpAuthSecurityScheme'],
  ['oauth2', 'oauth2SecurityScheme'],
  ['openIdConnect', 'openIdConnectSecurityScheme'],
  ['mutualTLS', 'mtlsSecurityScheme'],
]);

const TYPE_SPELLINGS = new Map<string, JsonObject>([
  ...[...WRAPPERS].flatMap(([type, wrapper]) => [type, wrapper].map((word) => [fold(word), { type }] as const)),
  ['httpauth', { type: 'http' }],
  ['bearer', { type: 'http', scheme: 'bearer' }],
  ['basic', { type: 'http', scheme: 'basic' }],
  ['oauth', { type: 'oauth2' }],
  ['oidc', { type: 'openIdConnect' }],
  ['mtls', { type: 'mutualTLS' }],
  ['mutualtlssecurityscheme', { type: 'mutualTLS' }],
]);

const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;

/** The JS SDK serves its in-memory form of a protobuf `oneof`, `{ $case, value }`, in place of `{ [case]: value }`. */
function unwrapCase(holder: JsonObject, key: string): JsonObject {
  const oneof = holder[key];
  return isObject(oneof) && typeof oneof.$case === 'string' ? { [oneof.$case]: oneof.value } : holder;
}

/** Java writes no discriminator, so the type is inferred from the fields. */
function guessType(scheme: JsonObject): string | undefined {
  const has = (...names: string[]) => valuesFor(scheme, ...names).length > 0;
  const fits = [
    has('in', 'location') && 'apiKey',
    has('scheme') && 'http',
    has('flows', 'oauth2MetadataUrl') && 'oauth2',
    has('openIdConnectUrl') && 'openIdConnect',
  ].filter((type) => type !== false);
  return fits.length === 1 ? fits[0] : undefined;
}

/** Any spelling of a scheme, in the 0.3 spelling. One that cannot be read comes back with no known `type`. */
export function flattenScheme(raw: unknown): JsonObject {
  if (!isObject(raw)) return {};
  const scheme = unwrapCase(raw, 'scheme');
  const wrapped = Object.entries(scheme).filter(
    ([key, value]) => isObject(value) && fold(key).endsWith('securityscheme'),
  );
  if (wrapped.length > 1) return {};
  const [wrapper, inner] = wrapped[0] ?? [];
  const fields = isObject(inner) ? inner : scheme;
  const word = wrapper ?? textFor(scheme, 'type') ?? guessType(scheme);
  const flat: JsonObject = { ...without(fields, 'type'), ...(TYPE_SPELLINGS.get(fold(word ?? '')) ?? { type: word }) };
  if (isObject(flat.flows)) flat.flows = unwrapCase(flat.flows, 'flow');
  if (flat.type !== 'apiKey') return flat;
  return { ...without(flat, 'in', 'location'), in: textFor(flat, 'in', 'location')?.toLowerCase() };
}

/** A flat scheme in the 1.0 spelling. */
export function wrapScheme(flat: JsonObject): JsonObject {
  const wrapper = WRAPPERS.get(textFor(flat, 'type') ?? '');
  if (!wrapper) return flat;
  const fields = without(flat, 'type', 'in');
  if (flat.type === 'apiKey') fields.location = flat.in;
  // 1.0 holds a single flow, and its parsers reject a second.
  if (isObject(fields.flows)) fields.flows = Object.fromEntries(Object.entries(fields.flows).slice(0, 1));
  return { [wrapper]: fields };
}

/** Whether the scheme is spelled as 0.3 or 1.0 defines it. */
export function isStandardScheme(raw: unknown): boolean {
  return isObject(raw) && [...WRAPPERS].some(([type, wrapper]) => raw.type === type || isObject(raw[wrapper]));
}

/** The card with its `{ $case, value }` schemes in the 1.0 spelling. No client reads them, not even the JS SDK's. */
export function normalizeSchemes(card: JsonObject): JsonObject {
  const isInMemory = (raw: unknown) => isObject(raw) && unwrapCase(raw, 'scheme') !== raw;
  const schemes = card.securitySchemes;
  if (!isObject(schemes)) return card;
  const securitySchemes = mapValues(schemes, (raw) => (isInMemory(raw) ? wrapScheme(flattenScheme(raw)) : raw));
  return { ...card, securitySchemes };
}

function readApiKey(flat: JsonObject): Scheme {
  const name = textFor(flat, 'name');
  const place = flat.in;
  if (!name || (place !== 'header' && place !== 'query' && place !== 'cookie')) {
    return { kind: 'unsupported', why: 'it does not say in which header, query parameter or cookie the key goes' };
  }
  if (place !== 'query' && !HEADER_NAME.test(name)) {
    return { kind: 'unsupported', why: `${JSON.stringify(name)} is not a valid ${place} name` };
  }
  return { kind: 'apiKey', in: place, name };
}

function readScheme(flat: JsonObject): Scheme {
  switch (flat.type) {
    case 'apiKey':
      return readApiKey(flat);
    case 'http': {
      const kind = textFor(flat, 'scheme')?.trim().toLowerCase();
      if (kind === 'basic' || kind === 'bearer') return { kind };
      return { kind: 'unsupported', why: `its HTTP scheme is ${JSON.stringify(kind ?? '')}, not Basic or Bearer` };
    }
    case 'oauth2':
    case 'openIdConnect':
      return { kind: 'oauth2' };
    case 'mutualTLS':
      return { kind: 'mtls' };
    default: {
      const stated = flat.type === undefined ? 'its type cannot be told' : `its type is ${JSON.stringify(flat.type)}`;
      return { kind: 'unsupported', why: `${stated}; the known types are ${[...WRAPPERS.keys()].join(', ')}` };
    }
  }
}

export function readSchemes(flat: Readonly<Record<string, JsonObject>>): Record<string, Scheme> {
  return mapValues(flat, readScheme);
}
