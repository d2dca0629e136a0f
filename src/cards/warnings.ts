import { skillsWithRequirements } from '../a2a/card/declaration.js';
import { strictestDeclaration } from '../a2a/card/security.js';
import { isObject } from '../util/json.js';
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

function listed(names: readonly string[]): string {
  const distinct = [...new Set(names)];
  return distinct.slice(0, 5).join(', ') + (distinct.length > 5 ? ` and ${distinct.length - 5} more` : '');
}

function securityWarnings({ documents, effective, location }: CardSnapshot): Advice[] {
  if (location.settings.auth === 'delegate') return [];
  const cards = documents.map(({ card }) => card);
  const warnings = effective.basis === 'held_back' ? [HELD_BACK] : [];
  if (effective.basis === 'card' && !strictestDeclaration(cards).unanimous) warnings.push(DISAGREEMENT);
  const skills = cards.flatMap(skillsWithRequirements);
  if (skills.length > 0) {
    warnings.push({
      message: `The requirements of single skills (${listed(skills)}) are not enforced, because a message names no skill.`,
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
  const cards = [...new Set(Object.values(snapshot.originals))];
  const fields = cards.flatMap((card) => fieldsNaming(origins, snapshot.rewrite(card, ''), ''));
  if (fields.length === 0) return [];
  const message = `The published card shows the agent's own address in ${listed(fields)}. Only endpoints are rewritten.`;
  return [{ message, remedy: 'If the address is private, change those fields in the agent or in a `card.file`.' }];
}

/** What the operator should know of cards that are served all the same. */
export function warningsFor(snapshot: CardSnapshot): Advice[] {
  const guesses = snapshot.table.targets.flatMap(({ guess }) => guess ?? []);
  return [...securityWarnings(snapshot), ...guesses, ...addressWarnings(snapshot)];
}
