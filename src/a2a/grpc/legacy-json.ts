import { isObject, type JsonObject, mapValues } from '../../util/json.js';

// The SDK exports 0.3's binary codecs but not its ProtoJSON ones. Its message objects differ from ProtoJSON in a few
// regular ways, and a field's name tells which.

const ENUMS: Readonly<Record<string, readonly string[]>> = {
  role: ['UNSPECIFIED', 'USER', 'AGENT'].map((name) => `ROLE_${name}`),
  state: 'UNSPECIFIED SUBMITTED WORKING COMPLETED FAILED CANCELLED INPUT_REQUIRED REJECTED AUTH_REQUIRED'
    .split(' ')
    .map((name) => `TASK_STATE_${name}`),
};
/** Users' own JSON, and maps of strings. */
const VERBATIM = new Set(['metadata', 'params', 'header', 'scopes']);
const NAMED_MESSAGE = new Set(['request', 'update', 'msg']);

const keyed = <Value>(names: string, value: Value) => names.split(' ').map((name) => [name, value] as const);

/** The oneof of which each field is a case. */
const ONEOFS = new Map([
  ...keyed('text file data', 'part'),
  ...keyed('fileWithUri fileWithBytes', 'file'),
  ...keyed('task msg statusUpdate artifactUpdate', 'payload'),
  ...keyed('authorizationCode clientCredentials implicit password', 'flow'),
  ...keyed('apiKey httpAuth oauth2 openIdConnect mtls', 'scheme').map(
    ([kind, oneof]) => [`${kind}SecurityScheme`, oneof] as const,
  ),
]);

/** The encoders need a value for every field that is not itself a message. */
const UNSET = Object.fromEntries<unknown>([
  ...keyed('id name parent contextId taskId messageId artifactId configId description mimeType url token', ''),
  ...keyed('credentials pageToken nextPageToken protocolVersion preferredTransport transport version uri', ''),
  ...keyed('documentationUrl organization protected signature location scheme bearerFormat oauth2MetadataUrl', ''),
  ...keyed('openIdConnectUrl authorizationUrl tokenUrl refreshUrl', ''),
  ...keyed('historyLength pageSize role state', 0),
  ...keyed('blocking final append lastChunk streaming pushNotifications required', false),
  ...keyed('supportsAuthenticatedExtendedCard', false),
  ...keyed('acceptedOutputModes artifacts history content parts extensions schemes configs additionalInterfaces', []),
  ...keyed('security securitySchemes scopes list defaultInputModes defaultOutputModes skills signatures tags', []),
  ...keyed('examples inputModes outputModes', []),
]);

function holdsMap(key: string, value: unknown): value is JsonObject {
  return (key === 'securitySchemes' || key === 'schemes') && isObject(value);
}

/** `holder` is the name of the field that holds the message. */
export function legacyToJson(message: object, holder = ''): JsonObject {
  const json: JsonObject = {};
  for (const [name, field] of Object.entries(message)) {
    const isOneof = !isVerbatim(name, holder) && !holdsMap(name, field) && field?.$case !== undefined;
    const [key, value] = isOneof ? [field.$case, field.value] : [name, field];
    const isEmpty = Array.isArray(value) ? value.length === 0 : holdsMap(key, value) && Object.keys(value).length === 0;
    if (!isOneof && (!value || isEmpty)) continue;
    json[NAMED_MESSAGE.has(key) ? 'message' : key] = isVerbatim(key, holder) ? value : valueToJson(key, value);
  }
  return json;
}

function isVerbatim(key: string, holder: string): boolean {
  return VERBATIM.has(key) || (key === 'data' && holder === 'data');
}

function valueToJson(key: string, value: unknown): unknown {
  if (Buffer.isBuffer(value)) return value.toString('base64');
  if (Array.isArray(value)) return value.map((item) => valueToJson('', item));
  if (holdsMap(key, value)) return mapValues(value, (item) => valueToJson('', item));
  if (isObject(value)) return legacyToJson(value, key);
  return (typeof value === 'number' && ENUMS[key]?.[value]) || value;
}

/** `holder` is `request` or `reply` for a whole message. */
export function legacyFromJson(json: JsonObject, holder: string): object {
  const message: JsonObject = Object.create(UNSET);
  for (const [name, value] of Object.entries(json)) {
    if (value === undefined || value === null) continue;
    const key = name !== 'message' ? name : holder === 'status' ? 'update' : holder === 'reply' ? 'msg' : 'request';
    const oneof = ONEOFS.get(key);
    if (isVerbatim(key, holder)) message[key] = value;
    else message[oneof ?? key] = oneof ? { $case: key, value: valueFromJson(key, value) } : valueFromJson(key, value);
  }
  return message;
}

function valueFromJson(key: string, value: unknown): unknown {
  if (Array.isArray(value)) return value.map((item) => valueFromJson('', item));
  if (holdsMap(key, value)) return mapValues(value, (item) => valueFromJson('', item));
  if (isObject(value)) return legacyFromJson(value, key);
  if (typeof value !== 'string') return value;
  if (key === 'fileWithBytes') return Buffer.from(value, 'base64');
  return key === 'role' || key === 'state' ? Math.max(ENUMS[key]?.indexOf(value) ?? 0, 0) : value;
}
