import canonicalize from 'canonicalize';
import { isObject, type JsonObject, mapValues } from '../../util/json.js';
import { snakeCase } from '../../util/text.js';
import { hasModernShape } from './shape.js';
import { keysFor, without } from './spelling.js';

/** A field of the 1.0 card's protobuf definition. Its `empty` value is omitted unless it is required or optional. */
interface Field {
  readonly empty?: unknown;
  readonly presence?: 'required' | 'optional';
  /** The type of the field, of its list's items, or (with `map`) of its map's values. */
  readonly message?: Message;
  readonly map?: true;
}

type Message = Readonly<Record<string, Field>>;

const text: Field = { empty: '' };
const flag: Field = { empty: false };
const list: Field = { empty: [] };
const dictionary: Field = { empty: {} };
const optional = (field: Field): Field => ({ ...field, presence: 'optional' });
const required = (field: Field): Field => ({ ...field, presence: 'required' });
const one = (message: Message): Field => ({ message });
const many = (message: Message): Field => ({ ...list, message });
const named = (message: Message): Field => ({ ...dictionary, message, map: true });

const flow = { refreshUrl: text, scopes: required(dictionary), tokenUrl: required(text) };
const requirement = { schemes: named({ list }) };

const SCHEME: Message = {
  apiKeySecurityScheme: one({ description: text, location: required(text), name: required(text) }),
  httpAuthSecurityScheme: one({ description: text, scheme: required(text), bearerFormat: text }),
  openIdConnectSecurityScheme: one({ description: text, openIdConnectUrl: required(text) }),
  mtlsSecurityScheme: one({ description: text }),
  oauth2SecurityScheme: one({
    description: text,
    oauth2MetadataUrl: text,
    flows: one({
      authorizationCode: one({ ...flow, authorizationUrl: required(text), pkceRequired: flag }),
      clientCredentials: one(flow),
      deviceCode: one({ ...flow, deviceAuthorizationUrl: required(text) }),
      implicit: one({ authorizationUrl: text, refreshUrl: text, scopes: dictionary }),
      password: one({ tokenUrl: text, refreshUrl: text, scopes: dictionary }),
    }),
  }),
};

const CARD: Message = {
  name: required(text),
  description: required(text),
  version: required(text),
  documentationUrl: optional(text),
  iconUrl: optional(text),
  provider: one({ url: required(text), organization: required(text) }),
  supportedInterfaces: required(
    many({ url: required(text), protocolBinding: required(text), protocolVersion: required(text), tenant: text }),
  ),
  capabilities: one({
    streaming: optional(flag),
    pushNotifications: optional(flag),
    extendedAgentCard: optional(flag),
    extensions: many({ uri: text, description: text, required: flag, params: {} }),
  }),
  securitySchemes: named(SCHEME),
  securityRequirements: many(requirement),
  defaultInputModes: required(list),
  defaultOutputModes: required(list),
  skills: required(
    many({
      id: required(text),
      name: required(text),
      description: required(text),
      tags: required(list),
      examples: list,
      inputModes: list,
      outputModes: list,
      securityRequirements: many(requirement),
    }),
  ),
};

function descend(value: unknown, { message, map }: Field): unknown {
  if (!message) return value;
  const visit = (child: unknown) => (isObject(child) ? applyPresence(child, message) : child);
  if (Array.isArray(value)) return value.map(visit);
  return map && isObject(value) ? mapValues(value, visit) : visit(value);
}

function isDefault(value: unknown, { presence, empty }: Field): boolean {
  return !presence && JSON.stringify(value) === JSON.stringify(empty);
}

function applyPresence(object: JsonObject, message: Message): JsonObject {
  const result = { ...object };
  for (const [name, field] of Object.entries(message)) {
    const value = object[name] ?? undefined;
    if (value !== undefined && !isDefault(value, field)) result[name] = descend(value, field);
    else if (field.presence !== 'required') delete result[name];
    else if (keysFor(object, name).length === 0) result[name] = field.empty;
  }
  return result;
}

/** Forces a value into its field's type, as the JS SDK's parser does. */
function coerce(value: unknown, { empty, message }: Field): unknown {
  const item = (child: unknown) => (message ? keepKnown(child, message) : String(isObject(child) ? {} : child));
  if (typeof empty === 'boolean') return Boolean(value);
  if (Array.isArray(empty)) return Array.isArray(value) ? value.map(item) : [];
  if (isObject(empty)) return isObject(value) ? mapValues(value, item) : {};
  return message || typeof empty === 'string' ? item(value) : value;
}

function keepKnown(object: unknown, message: Message): JsonObject {
  if (!isObject(object)) return {};
  return mapValues(message, (field, name) => {
    const given = object[name] ?? object[snakeCase(name)] ?? undefined;
    const value = given === undefined ? undefined : coerce(given, field);
    return isDefault(value, field) ? undefined : value;
  });
}

function dropEmpty(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value === '' ? undefined : (value ?? undefined);
  const kept = Object.entries(value)
    .map(([key, child]) => [key, dropEmpty(child)] as const)
    .filter(([, child]) => child !== undefined);
  if (kept.length === 0) return undefined;
  return Array.isArray(value) ? kept.map(([, child]) => child) : Object.fromEntries(kept);
}

// The package is CommonJS, but its types describe an ES module.
const jcs = canonicalize as unknown as typeof canonicalize.default;

/** The distinct RFC 8785 texts of the forms. */
export function payloadsOf(forms: readonly unknown[]): string[] {
  return [...new Set(forms.map((form) => jcs(form) ?? '{}'))];
}

/** What section 8.4.1 of the specification signs. Unknown fields stay, so they are covered. 0.x defines no defaults. */
export function specificationForm(card: JsonObject): JsonObject {
  const unsigned = without(card, 'signatures');
  return hasModernShape(card) ? applyPresence(unsigned, CARD) : unsigned;
}

/**
 * What the official SDKs sign: the 1.0 fields alone, with everything empty dropped. The JS SDK also loses the
 * schemes of a card that it has already parsed, hence the second form. Neither covers an older card's `url`.
 */
export function sdkForms(card: JsonObject): unknown[] {
  return [card, without(card, 'securitySchemes')].map((form) => dropEmpty(keepKnown(form, CARD)));
}
