import { isObject, type JsonObject } from '../../util/json.js';
import { readDeclarations } from './declaration.js';
import { readInterfaces } from './interfaces.js';
import { isStandardScheme } from './schemes.js';
import { type Generation, hasLegacyShape, hasModernShape } from './shape.js';
import { entriesFor, textFor, valuesFor } from './spelling.js';
import { summarize } from './summary.js';

/** Something on which some client SDKs fail, although the gateway serves the agent. */
export interface SdkIssue {
  readonly sdks: string;
  readonly message: string;
  readonly remedy: string;
}

type Cards = Readonly<Record<Generation, JsonObject>>;

const CARD_FIELDS = ['description', 'version', 'capabilities', 'defaultInputModes', 'defaultOutputModes', 'skills'];
const SKILL_FIELDS = ['id', 'name', 'description', 'tags'];

function missingFields(card: JsonObject): string[] {
  const lacking = (object: JsonObject, names: string[]) => names.filter((it) => valuesFor(object, it).length === 0);
  const ofSkills = entriesFor(card, 'skills').flatMap((skill) => lacking(skill, SKILL_FIELDS));
  return [...lacking(card, CARD_FIELDS), ...new Set(ofSkills.map((name) => `skills[].${name}`))];
}

/** A protobuf parser skips what it does not know, so anything but the standard spellings is lost without an error. */
function hidesSecurity(card: JsonObject): boolean {
  if (readDeclarations(card).every(({ schemes }) => Object.keys(schemes).length === 0)) return false;
  const schemes = valuesFor(card, 'securitySchemes').flatMap((map) => (isObject(map) ? Object.values(map) : []));
  const isWrapped = ({ schemes }: JsonObject) => isObject(schemes) && Object.values(schemes).every(isObject);
  const requirements = entriesFor(card, 'securityRequirements').filter((entry) => Object.keys(entry).length > 0);
  return schemes.length === 0 || !schemes.every(isStandardScheme) || !requirements.every(isWrapped);
}

/** a2a-go takes only a bare list of scopes, which the other SDKs do not read. */
function wrapsScopes(card: JsonObject): boolean {
  return entriesFor(card, 'securityRequirements').some(
    ({ schemes }) => isObject(schemes) && Object.values(schemes).some(isObject),
  );
}

function isLabelledBefore03(card: JsonObject): boolean {
  if (!hasModernShape(card) && !textFor(card, 'protocolVersion')) return false;
  const labels = readInterfaces(card).map(({ version }) => version ?? '');
  return labels.every((label) => /^0\.[12](\.|$)/.test(label));
}

const SDK_ISSUES: readonly (SdkIssue & { applies(cards: Cards, signed: boolean): boolean })[] = [
  {
    applies: ({ legacy }) => !hasLegacyShape(legacy),
    sdks: 'any SDK before 1.0',
    message: 'The card has no top-level `url`, so they find no endpoint in it.',
    remedy: "Set `translate: true`, upgrade those clients, or turn on 0.3 compatibility in the agent's SDK.",
  },
  {
    applies: ({ modern }) => !hasModernShape(modern),
    sdks: 'JS 1.x',
    message: 'The card has no `supportedInterfaces`, so it finds no endpoint in it.',
    remedy: 'Set `translate: true`, or pass `legacyCompat: { enabled: true }` to its card resolver and transports.',
  },
  {
    applies: ({ modern }) => isLabelledBefore03(modern),
    sdks: 'Python 1.x',
    message: 'It passes over interfaces labelled with a version before 0.3, and the card has no other.',
    remedy: 'Upgrade the agent. If it speaks 0.3 already, correct `protocolVersion` in its card.',
  },
  {
    applies: ({ modern, legacy }) => summarize([modern, legacy]).versions.join() === '0.1',
    sdks: 'any SDK after 0.1',
    message:
      'The card looks like that of a 0.1 agent, which has `tasks/send` and none of the later methods for sending.',
    remedy: 'Upgrade the agent; the gateway does not translate 0.1.',
  },
  {
    applies: ({ modern }) => readInterfaces(modern).every(({ binding }) => binding !== 'jsonrpc'),
    sdks: 'Python, and any SDK before 0.3',
    message: 'The agent offers no JSON-RPC, the only binding that they use unless told otherwise.',
    remedy: 'Add HTTP+JSON to the bindings that the client supports, or turn on JSON-RPC in the agent.',
  },
  {
    applies: ({ modern }) => hidesSecurity(modern),
    sdks: 'Python 1.x',
    message: "It does not know the spelling of the card's security, and silently sends no credential.",
    remedy: 'State the same schemes and requirements in `security`, which is published in the standard spelling.',
  },
  {
    applies: ({ modern }) => wrapsScopes(modern),
    sdks: 'Go',
    message:
      'It may fail to read the card, whose `securityRequirements` hold scopes in the standard form, `{"list": []}`.',
    remedy: 'Use an a2a-go that reads that form, or build its client from the endpoint and not from the card.',
  },
  {
    applies: ({ modern }, signed) => signed && !hasModernShape(modern),
    sdks: 'JS 1.x',
    message: "Its verifier rejects the gateway's signature on a card before 1.0, because its own form omits `url`.",
    remedy: 'Verify the JWS over the whole card (section 8.4 of the specification), or upgrade the agent.',
  },
  {
    applies: ({ modern }) => entriesFor(modern, 'supportedInterfaces').some((it) => !textFor(it, 'protocolVersion')),
    sdks: 'any 1.x SDK',
    message: 'An interface has no `protocolVersion`, so each SDK makes its own guess at the version.',
    remedy: "Add it to the agent's card, or to a copy in `card.file`.",
  },
];

/** Takes the cards as the gateway publishes them. */
export function cardSdkIssues(cards: Cards, signed: boolean): SdkIssue[] {
  const found = SDK_ISSUES.flatMap(({ applies, ...issue }) => (applies(cards, signed) ? issue : []));
  const missing = hasLegacyShape(cards.legacy) ? missingFields(cards.legacy) : [];
  if (missing.length === 0) return found;
  const message = `It rejects the card for its lack of ${missing.join(', ')}.`;
  const remedy = "Add that to the agent's card, or to a copy in `card.file`.";
  return [...found, { sdks: 'Python 0.3', message, remedy }];
}
