import { isObject, type JsonObject } from '../../util/json.js';
import { BINDING_LABELS, readBinding, readInterfaces, readMainInterface, type ServedBinding } from './interfaces.js';
import { hasModernShape } from './shape.js';
import { entriesFor, keysFor, textFor, withValue } from './spelling.js';

interface PublicEndpoints {
  /** The agent's public base URL, with no trailing slash. */
  readonly base: string;
  /** The bindings that the gateway can route to the agent; at least one. */
  readonly served: readonly ServedBinding[];
  /** Bindings to list even when the card does not. */
  readonly added: readonly ServedBinding[];
}

export function publicUrl(base: string, binding: ServedBinding): string {
  return binding === 'rest' ? `${base}/rest` : `${base}/`;
}

/** Points an interface, or a card's top level, at the gateway. */
function pointAt(entry: JsonObject, base: string, binding: ServedBinding, labelKey: string): JsonObject {
  const url = publicUrl(base, binding);
  // A card that already names the gateway stays as it is, so that its signature survives.
  const kept = binding === 'jsonrpc' && entry.url === base;
  let result = withValue(entry, 'url', kept ? base : url);
  for (const key of keysFor(entry, 'protocolBinding', 'transport', 'preferredTransport')) {
    result = { ...result, [key]: BINDING_LABELS[binding] };
  }
  const implied = labelKey === 'preferredTransport' && binding === 'jsonrpc';
  return implied ? result : withValue(result, labelKey, BINDING_LABELS[binding]);
}

function rewriteLists(card: JsonObject, name: string, labelKey: string, { base, served }: PublicEndpoints): JsonObject {
  const rewrite = (list: unknown) =>
    (Array.isArray(list) ? list : []).filter(isObject).flatMap((entry) => {
      const { binding } = readBinding(entry);
      return binding && served.includes(binding) ? [pointAt(entry, base, binding, labelKey)] : [];
    });
  const lists = keysFor(card, name).map((key) => [key, card[key] === null ? null : rewrite(card[key])]);
  return { ...card, ...Object.fromEntries(lists) };
}

function addInterface(card: JsonObject, original: JsonObject, base: string, binding: ServedBinding): JsonObject {
  const url = publicUrl(base, binding);
  const label = BINDING_LABELS[binding];
  const append = (name: string, entry: JsonObject) => withValue(card, name, [...entriesFor(card, name), entry]);
  if (!hasModernShape(original)) return append('additionalInterfaces', { url, transport: label });
  const protocolVersion = textFor(entriesFor(original, 'supportedInterfaces')[0], 'protocolVersion') ?? '1.0';
  return append('supportedInterfaces', { url, protocolBinding: label, protocolVersion });
}

/** A copy of the card in which every endpoint is the gateway's, and interfaces that it does not serve are gone. */
export function rewriteEndpoints(card: JsonObject, endpoints: PublicEndpoints): JsonObject {
  const { base, served, added } = endpoints;
  const offered = readInterfaces(card).flatMap(({ binding }) => (binding && served.includes(binding) ? [binding] : []));
  const missing = (offered.length > 0 ? added : served).filter((binding) => !offered.includes(binding));

  let result = rewriteLists(card, 'supportedInterfaces', 'protocolBinding', endpoints);
  result = rewriteLists(result, 'additionalInterfaces', 'transport', endpoints);
  for (const binding of missing) result = addInterface(result, card, base, binding);

  const main = offered[0] ?? missing[0];
  const hasMain = readMainInterface(card) !== undefined || keysFor(card, 'url').length > 0 || !hasModernShape(card);
  return main && hasMain ? pointAt(result, base, main, 'preferredTransport') : result;
}

export function disablePush(card: JsonObject): JsonObject {
  const capabilities = keysFor(card, 'capabilities')
    .map((key) => card[key])
    .find(isObject);
  return withValue(card, 'capabilities', withValue(capabilities ?? {}, 'pushNotifications', false));
}
