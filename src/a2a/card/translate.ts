import type { Dialect } from '../../model/call.js';
import { isObject, type JsonObject, mapValues } from '../../util/json.js';
import type { Losses } from '../translate/losses.js';
import { readDeclarations, wrapRequirement } from './declaration.js';
import { BINDING_LABELS, readInterfaces } from './interfaces.js';
import { writeSecurity } from './security.js';
import { generationOf, hasLegacyShape, hasModernShape } from './shape.js';
import { entriesFor, textFor, valuesFor, without, withValue } from './spelling.js';

/** `both` is for a request that names no version, which clients of either may send. `protobuf` is 0.3's. */
export type CardShape = 'modern' | 'legacy' | 'both' | 'protobuf';

/** An interface as 1.0 spells it. */
export interface OfferedInterface {
  readonly url: string;
  readonly protocolBinding: string;
  readonly protocolVersion: string;
  readonly tenant?: string;
}

const LEGACY_ONLY = ['url', 'preferredTransport', 'additionalInterfaces', 'protocolVersion'];
const EXTENDED = 'supportsAuthenticatedExtendedCard';
const LEGACY_REQUIRED = { description: '', version: '', defaultInputModes: [], defaultOutputModes: [] };
const NOT_IN_PROTOBUF = ['iconUrl'];

export function shapeFor({ binding, version }: Dialect): CardShape {
  return version === '1.0' ? 'modern' : binding === 'jsonrpc' || version !== '0.3' ? 'legacy' : 'protobuf';
}

/**
 * A card whose endpoints are already the gateway's, with every offered interface after the agent's own, in the shape
 * that its reader needs. `converts`: the card came in another dialect, so even a shape that it has is written anew.
 */
export function translateCard(
  card: JsonObject,
  offered: readonly OfferedInterface[],
  shape: CardShape,
  converts?: Losses,
): JsonObject {
  const modern = shape === 'modern' || shape === 'both';
  const legacy = shape !== 'modern';
  let result = card;
  if (modern) result = withModernInterfaces(result, offered);
  if (legacy) result = withLegacyInterfaces(result, offered, hasLegacyShape(card));
  const hasShape = (!modern || hasModernShape(card)) && (!legacy || hasLegacyShape(card));
  if (hasShape && !converts) return result;

  if (!modern) result = without(result, 'supportedInterfaces');
  if (!legacy) result = without(result, ...LEGACY_ONLY);
  if (shape === 'protobuf') result = dropping(result, NOT_IN_PROTOBUF, converts);
  const skills = entriesFor(card, 'skills').map((skill) => reshapeSkill(skill, card, shape));
  result = withValue(withCapabilities(result, shape, converts), 'skills', skills);
  const [declaration] = readDeclarations(card);
  if (declaration && !declaration.fault) {
    const schemes = mapValues(declaration.schemes, (scheme) => withFlows(scheme, shape, converts));
    result = writeSecurity(result, { ...declaration, schemes }, shape === 'protobuf');
  }
  // ProtoJSON leaves out what is empty.
  const missing = Object.entries(LEGACY_REQUIRED).filter(([name]) => legacy && valuesFor(result, name).length === 0);
  return { ...result, ...Object.fromEntries(missing) };
}

function withModernInterfaces(card: JsonObject, offered: readonly OfferedInterface[]): JsonObject {
  const keyOf = (entry: object) => {
    const version = textFor(entry, 'protocolVersion');
    const generation = version ? generationOf(version) : 'modern';
    return [textFor(entry, 'protocolBinding'), generation, textFor(entry, 'tenant')].join();
  };
  // Python's 1.x client will not use an interface that says 0.2.
  const inLegacyShape = readInterfaces(without(card, 'supportedInterfaces')).map(({ url, label }) => ({
    url,
    protocolBinding: label,
    protocolVersion: '0.3',
  }));
  const listed: object[] = entriesFor(card, 'supportedInterfaces');
  for (const entry of [...inLegacyShape, ...offered]) {
    if (entry.url !== '' && !listed.some((other) => keyOf(other) === keyOf(entry))) listed.push(entry);
  }
  return withValue(card, 'supportedInterfaces', listed);
}

function withLegacyInterfaces(card: JsonObject, offered: readonly OfferedInterface[], hadShape: boolean): JsonObject {
  const legacy = offered.filter(({ protocolVersion }) => generationOf(protocolVersion) === 'legacy');
  let result = card;
  if (!hadShape || !legacy.some(({ url }) => url.startsWith(textFor(card, 'url') ?? ' '))) {
    // Every 0.3 client speaks JSON-RPC, many nothing else, and it loses the least.
    const main = legacy.find(({ protocolBinding }) => protocolBinding === BINDING_LABELS.jsonrpc);
    result = withValue(withValue(result, 'url', main?.url), 'preferredTransport', main?.protocolBinding);
  }
  if (!hadShape) result = withValue(result, 'protocolVersion', '0.3.0');
  const main = {
    url: textFor(result, 'url'),
    transport: textFor(result, 'preferredTransport') ?? BINDING_LABELS.jsonrpc,
  };
  const listed = entriesFor(result, 'additionalInterfaces');
  const all = [main, ...legacy.map(({ url, protocolBinding }) => ({ url, transport: protocolBinding }))];
  const isListed = (transport: string) => listed.some((other) => textFor(other, 'transport') === transport);
  for (const entry of all) if (!isListed(entry.transport)) listed.push(entry);
  return withValue(result, 'additionalInterfaces', listed);
}

function withCapabilities(card: JsonObject, shape: CardShape, losses: Losses | undefined): JsonObject {
  const own = valuesFor(card, 'capabilities').find(isObject) ?? {};
  const [extended] = [...valuesFor(own, 'extendedAgentCard'), ...valuesFor(card, EXTENDED)];
  let capabilities = without(own, 'extendedAgentCard');
  if (shape === 'modern' || shape === 'protobuf')
    capabilities = dropping(capabilities, ['stateTransitionHistory'], losses);
  const result = without(card, EXTENDED);
  if (extended !== undefined && (shape === 'modern' || shape === 'both')) capabilities.extendedAgentCard = extended;
  if (extended !== undefined && shape !== 'modern') result[EXTENDED] = extended;
  return withValue(result, 'capabilities', capabilities);
}

function reshapeSkill(skill: JsonObject, card: JsonObject, shape: CardShape): JsonObject {
  const result = {
    ...skill,
    ...(shape !== 'modern' && { description: skill.description ?? '', tags: skill.tags ?? [] }),
  };
  const security = entriesFor(skill, 'securityRequirements', 'security');
  const [declaration] = security.length > 0 ? readDeclarations({ ...card, securityRequirements: security }) : [];
  if (!declaration || declaration.fault) return result;
  const plain = [...new Map(declaration.requirements.map((it) => [JSON.stringify(it), it])).values()];
  const wrapped = plain.map(wrapRequirement);
  return {
    ...without(result, 'securityRequirements', 'security'),
    ...((shape === 'modern' || shape === 'both') && { securityRequirements: wrapped }),
    ...(shape !== 'modern' && { security: shape === 'protobuf' ? wrapped : plain }),
  };
}

/** Protobuf holds one OAuth flow. 0.3 has no device code or PKCE, and requires `scopes`. */
function withFlows(scheme: JsonObject, shape: CardShape, losses: Losses | undefined): JsonObject {
  if (!isObject(scheme.flows)) return scheme;
  if (Object.keys(scheme.flows).length > 1 && shape !== 'legacy') losses?.add('card_field');
  if (shape === 'modern') return scheme;
  const known = shape === 'both' ? scheme.flows : dropping(scheme.flows, ['deviceCode'], losses);
  const flows = mapValues(known, (flow) => {
    if (!isObject(flow)) return flow;
    return { scopes: {}, ...(shape === 'both' ? flow : dropping(flow, ['pkceRequired'], losses)) };
  });
  return { ...scheme, flows };
}

function dropping(object: JsonObject, names: string[], losses: Losses | undefined): JsonObject {
  for (const value of valuesFor(object, ...names)) if (value) losses?.add('card_field');
  return without(object, ...names);
}
