import { isObject, type JsonObject } from '../../util/json.js';
import { BINDING_LABELS, readBinding, readInterfaces, readMainInterface, type ServedBinding } from './interfaces.js';
import { type Generation, generationOf, hasModernShape } from './shape.js';
import { entriesFor, keysFor, textFor, withValue } from './spelling.js';

/** Where clients reach one agent. */
export interface PublicAddresses {
  /** The agent's public base URL, with no trailing slash. */
  readonly base: string;
  /** As `host:port`. 1.0 names the agent in its tenant, and 0.3 needs a host of the agent's own. */
  readonly grpc?: { readonly name: string; readonly modern: string; readonly legacy: string | undefined };
}

interface PublicEndpoints extends PublicAddresses {
  /** The bindings that the gateway can route to the agent; at least one. */
  readonly served: readonly ServedBinding[];
  /** Bindings to list even when the card does not. */
  readonly added: readonly ServedBinding[];
}

/** What a card says for one of the agent's interfaces. Undefined for gRPC that no client could reach. */
export function publicInterface(
  { base, grpc }: PublicAddresses,
  binding: ServedBinding,
  generation: Generation,
  tenant?: string,
): { url: string; tenant?: string } | undefined {
  if (binding !== 'grpc') return { url: binding === 'rest' ? `${base}/rest` : `${base}/`, ...(tenant && { tenant }) };
  if (generation === 'legacy') return grpc?.legacy === undefined ? undefined : { url: grpc.legacy };
  return grpc && { url: grpc.modern, tenant: tenant ? `${grpc.name}/${tenant}` : grpc.name };
}

/** Points an interface, or a card's top level, at the gateway. */
function pointAt(
  entry: JsonObject,
  at: PublicAddresses,
  binding: ServedBinding,
  labelKey: string,
): JsonObject | undefined {
  const generation =
    labelKey === 'protocolBinding' ? generationOf(textFor(entry, 'protocolVersion') ?? '1.0') : 'legacy';
  const place = publicInterface(at, binding, generation, textFor(entry, 'tenant'));
  if (!place) return undefined;
  // A card that already names the gateway stays as it is, so that its signature survives.
  const kept = binding === 'jsonrpc' && entry.url === at.base;
  let result = withValue(entry, 'url', kept ? at.base : place.url);
  if (binding === 'grpc' && place.tenant) result = withValue(result, 'tenant', place.tenant);
  for (const key of keysFor(entry, 'protocolBinding', 'transport', 'preferredTransport')) {
    result = { ...result, [key]: BINDING_LABELS[binding] };
  }
  const implied = labelKey === 'preferredTransport' && binding === 'jsonrpc';
  return implied ? result : withValue(result, labelKey, BINDING_LABELS[binding]);
}

function rewriteLists(card: JsonObject, name: string, labelKey: string, endpoints: PublicEndpoints): JsonObject {
  const rewrite = (list: unknown) =>
    (Array.isArray(list) ? list : []).filter(isObject).flatMap((entry) => {
      const { binding } = readBinding(entry);
      return (binding && endpoints.served.includes(binding) && pointAt(entry, endpoints, binding, labelKey)) || [];
    });
  const lists = keysFor(card, name).map((key) => [key, card[key] === null ? null : rewrite(card[key])]);
  return { ...card, ...Object.fromEntries(lists) };
}

function addInterface(card: JsonObject, original: JsonObject, at: PublicAddresses, binding: ServedBinding): JsonObject {
  const label = BINDING_LABELS[binding];
  const protocolVersion = textFor(entriesFor(original, 'supportedInterfaces')[0], 'protocolVersion') ?? '1.0';
  const isModern = hasModernShape(original);
  const place = publicInterface(at, binding, isModern ? generationOf(protocolVersion) : 'legacy');
  const append = (name: string, entry: JsonObject) => withValue(card, name, [...entriesFor(card, name), entry]);
  if (!place) return card;
  if (!isModern) return append('additionalInterfaces', { ...place, transport: label });
  return append('supportedInterfaces', { ...place, protocolBinding: label, protocolVersion });
}

/** A copy of the card in which every endpoint is the gateway's, and interfaces that it does not serve are gone. */
export function rewriteEndpoints(card: JsonObject, endpoints: PublicEndpoints): JsonObject {
  const { served, added } = endpoints;
  const offered = readInterfaces(card).flatMap(({ binding, generation }) =>
    binding && served.includes(binding) && publicInterface(endpoints, binding, generation) ? [binding] : [],
  );
  const missing = (offered.length > 0 ? added : served).filter((binding) => !offered.includes(binding));

  let result = rewriteLists(card, 'supportedInterfaces', 'protocolBinding', endpoints);
  result = rewriteLists(result, 'additionalInterfaces', 'transport', endpoints);
  for (const binding of missing) result = addInterface(result, card, endpoints, binding);

  const hasMain = readMainInterface(card) !== undefined || keysFor(card, 'url').length > 0 || !hasModernShape(card);
  // An agent whose gRPC cannot be published is reached by translation.
  const main = [...offered, ...missing].find((binding) => publicInterface(endpoints, binding, 'legacy')) ?? 'jsonrpc';
  return (hasMain && pointAt(result, endpoints, main, 'preferredTransport')) || result;
}

export function disablePush(card: JsonObject): JsonObject {
  const capabilities = keysFor(card, 'capabilities')
    .map((key) => card[key])
    .find(isObject);
  return withValue(card, 'capabilities', withValue(capabilities ?? {}, 'pushNotifications', false));
}
