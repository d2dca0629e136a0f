import { admitsAnonymous, type DeclaredSecurity, formOf, type SchemeDemand } from '../../model/security.js';
import { type JsonObject, mapValues } from '../../util/json.js';
import { type Declaration, readDeclarations, statedDeclaration, wrapRequirement } from './declaration.js';
import { readSchemes, wrapScheme } from './schemes.js';
import { hasLegacyShape, hasModernShape } from './shape.js';
import { keysFor, without } from './spelling.js';

const CARD_REMEDY = "Mend the card, state the agent's requirements in `security`, or set `auth: delegate`.";

function findFault({ schemes, requirements, fault }: Declaration): string | undefined {
  const dangling = requirements.flatMap(Object.keys).find((name) => !Object.hasOwn(schemes, name));
  if (fault || dangling === undefined) return fault;
  return `a requirement names the scheme ${JSON.stringify(dangling)}, which is not defined`;
}

/** What the gateway enforces for a declaration. */
export function resolveSecurity(declaration: Declaration): DeclaredSecurity {
  const schemes = readSchemes(declaration.schemes);
  const fault = findFault(declaration);
  if (fault) return { schemes, alternatives: [], problem: `In the card's security, ${fault}. ${CARD_REMEDY}` };
  const alternatives = declaration.requirements.map((requirement) =>
    Object.entries(requirement).flatMap(([name, scopes]) => {
      const scheme = schemes[name];
      return scheme ? [{ name, scheme, scopes }] : [];
    }),
  );
  return { schemes, alternatives };
}

/** Why a `security` setting cannot be enforced, for the config check. */
export function securitySettingProblem(setting: Parameters<typeof statedDeclaration>[0]): string | undefined {
  const declaration = statedDeclaration(setting);
  for (const [name, scheme] of Object.entries(readSchemes(declaration.schemes))) {
    if (scheme.kind === 'unsupported') return `scheme ${JSON.stringify(name)} cannot be enforced: ${scheme.why}`;
  }
  const fault = findFault(declaration);
  return fault && `${fault}; add it under \`schemes\``;
}

function implies(held: readonly SchemeDemand[], wanted: readonly SchemeDemand[]): boolean {
  return wanted.every(({ scheme, scopes }) =>
    held.some((it) => formOf(it.scheme) === formOf(scheme) && scopes.every((s) => it.scopes.includes(s))),
  );
}

/** Whether `other` admits everyone whom `one` admits. An optional credential counts: it gives tasks an owner. */
function isAsStrict(one: DeclaredSecurity, other: DeclaredSecurity): boolean {
  if (one.problem || other.problem) return one.problem !== undefined;
  if (admitsAnonymous(one) !== admitsAnonymous(other)) return admitsAnonymous(other);
  const [ones, others] = [withCredentials(one), withCredentials(other)];
  if (ones.length === 0 || others.length === 0) return others.length === 0;
  return ones.every((held) => others.some((wanted) => implies(held, wanted)));
}

function withCredentials({ alternatives }: DeclaredSecurity): DeclaredSecurity['alternatives'] {
  return alternatives.filter((demands) => demands.length > 0);
}

/** Whether the two admit the same callers, whatever they call their schemes. */
export function admitSameCallers(one: Declaration, other: Declaration): boolean {
  const [a, b] = [resolveSecurity(one), resolveSecurity(other)];
  return isAsStrict(a, b) && isAsStrict(b, a);
}

/** One declaration for all of the cards: the strictest, and the earlier of two that cannot be compared. */
export function strictestDeclaration(cards: readonly JsonObject[]): { declaration: Declaration; unanimous: boolean } {
  const all = cards.flatMap(readDeclarations);
  const declaration = all.reduce((best, next) => {
    const [held, offered] = [resolveSecurity(best), resolveSecurity(next)];
    // Of two that are equally strict, one with requirements wins, because it protects the extended card.
    const keeps = isAsStrict(held, offered) && (best.requirements.length > 0 || held.problem !== undefined);
    return !keeps && isAsStrict(offered, held) ? next : best;
  });
  return { declaration, unanimous: all.every((other) => admitSameCallers(declaration, other)) };
}

/**
 * A copy of the card that declares this security, in the spelling of each version that the card has the shape of.
 * `protobuf` is for 0.3's HTTP+JSON binding, which has the 0.3 keys with the 1.0 values.
 */
export function writeSecurity(card: JsonObject, { schemes, requirements }: Declaration, protobuf: boolean): JsonObject {
  const result = without(card, 'securitySchemes', 'securityRequirements', 'security', 'authentication');
  if (requirements.length === 0) return result;
  const modern = hasModernShape(card);
  const legacy = hasLegacyShape(card);
  const wrapped = requirements.map(wrapRequirement);

  result.securitySchemes = mapValues(schemes, (scheme) => ({
    ...(modern || protobuf ? wrapScheme(scheme) : {}),
    ...(legacy && !protobuf ? { ...(scheme.type === 'oauth2' ? { flows: {} } : {}), ...scheme } : {}),
  }));
  if (modern) result.securityRequirements = wrapped;
  if (legacy) result.security = protobuf ? wrapped : requirements;
  if (keysFor(card, 'authentication').length > 0) result.authentication = writeAuthentication(schemes);
  return result;
}

const LEGACY_NAMES = { apiKey: 'ApiKey', basic: 'Basic', bearer: 'Bearer', oauth2: 'OAuth2', mtls: 'mTLS' };

function writeAuthentication(flat: Declaration['schemes']): JsonObject {
  const schemes = Object.values(readSchemes(flat)).filter((scheme) => scheme.kind !== 'unsupported');
  const key = schemes.find((scheme) => scheme.kind === 'apiKey');
  return {
    schemes: [...new Set(schemes.map(({ kind }) => LEGACY_NAMES[kind]))],
    ...(key && { credentials: JSON.stringify({ in: key.in, name: key.name }) }),
  };
}
