import { skillsWithRequirements } from '../a2a/card/declaration.js';
import { strictestDeclaration } from '../a2a/card/security.js';
import { isObject } from '../util/json.js';
import { commaList } from '../util/text.js';
import type { Advice } from './advice.js';
import type { CardSnapshot } from './snapshot.js';

const HELD_BACK: Advice = {
  message:
    'The card now admits anonymous callers to an agent that was protected. The earlier requirements still apply.',
  remedy: 'If that is meant, state it in `security`: `requirements: []` makes the agent public.',
};

const DISAGREEMENT: Advice = {
  message:
    "The agent's versions, replicas or spellings declare different requirements. One set, the strictest, applies to all.",
  remedy: 'Make the cards agree, or state the requirements in `security`.',
};

function securityWarnings({ documents, effective, location }: CardSnapshot): Advice[] {
  if (location.settings.auth === 'delegate') return [];
  const cards = documents.map(({ card }) => card);
  const warnings = effective.basis === 'held_back' ? [HELD_BACK] : [];
  if (effective.basis === 'card' && !strictestDeclaration(cards).unanimous) warnings.push(DISAGREEMENT);
  const skills = cards.flatMap(skillsWithRequirements);
  if (skills.length > 0) {
    warnings.push({
      message: `The requirements of single skills (${commaList(skills)}) are not enforced, because a message names no skill.`,
      remedy: 'Require them of the whole agent in `security`, or have the agent check them.',
    });
  }
  return warnings;
}

function fieldsNaming(origins: readonly string[], value: unknown, path: string): string[] {
  if (typeof value === 'string') return origins.some((origin) => `${value}/`.includes(`${origin}/`)) ? [path] : [];
  if (!isObject(value) && !Array.isArray(value)) return [];
  return Object.entries(value).flatMap(([key, child]) => fieldsNaming(origins, child, path ? `${path}.${key}` : key));
}

function addressWarnings(snapshot: CardSnapshot): Advice[] {
  const origins = snapshot.location.replicas.map(({ base }) => base.origin);
  const fields = snapshot.distinctCards.flatMap((card) => fieldsNaming(origins, snapshot.rewrite(card, ''), ''));
  if (fields.length === 0) return [];
  const message = `The published card shows the agent's own address in ${commaList(fields)}. Only endpoints are rewritten.`;
  return [{ message, remedy: 'If the address is private, change those fields in the agent or in a `card.file`.' }];
}

/** Problems that do not keep the card from being served. */
export function warningsFor(snapshot: CardSnapshot): Advice[] {
  const unusableUrls = snapshot.table.targets.flatMap(({ warning }) => warning ?? []);
  return [...securityWarnings(snapshot), ...unusableUrls, ...addressWarnings(snapshot)];
}
