import { fieldsShowingAgent } from '../a2a/card/addresses.js';
import { skillsWithRequirements } from '../a2a/card/declaration.js';
import { strictestDeclaration } from '../a2a/card/security.js';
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

function addressWarnings(snapshot: CardSnapshot): Advice[] {
  const origins = snapshot.location.replicas.map(({ base }) => base.origin);
  const fields = snapshot.distinctCards.flatMap((card) =>
    fieldsShowingAgent(snapshot.rewrite(card, ''), card, origins),
  );
  if (fields.length === 0) return [];
  const message = `The published card shows the agent's own address in ${commaList(fields)}. Only A2A's own endpoint fields are rewritten, and a client that reads these bypasses the gateway.`;
  return [
    {
      message,
      remedy:
        'Change those fields in the agent or in a `card.file`. If its endpoint is only there, name it in `endpoints`.',
    },
  ];
}

/** Problems that do not keep the card from being served. */
export function warningsFor(snapshot: CardSnapshot): Advice[] {
  const unusableUrls = snapshot.table.targets.flatMap(({ warning }) => warning ?? []);
  return [...securityWarnings(snapshot), ...unusableUrls, ...addressWarnings(snapshot)];
}
