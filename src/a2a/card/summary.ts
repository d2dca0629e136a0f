import type { JsonObject } from '../../util/json.js';
import { type CardInterface, readInterfaces } from './interfaces.js';
import { hasModernShape } from './shape.js';
import { entriesFor, textFor, valuesFor } from './spelling.js';

interface SkillSummary {
  readonly id: string;
  readonly name: string;
  readonly description: string;
  readonly tags: readonly string[];
}

/** What a card says of its agent, with every field present and of the right type. */
export interface CardSummary {
  readonly name: string;
  readonly description: string;
  readonly version: string;
  readonly skills: readonly SkillSummary[];
  /** Protocol versions as major.minor, newest first. */
  readonly versions: readonly string[];
}

function readSkill(skill: JsonObject): SkillSummary {
  return {
    id: textFor(skill, 'id', 'name') ?? '',
    name: textFor(skill, 'name', 'id') ?? '',
    description: textFor(skill, 'description') ?? '',
    tags: valuesFor(skill, 'tags')
      .flat()
      .filter((tag) => typeof tag === 'string'),
  };
}

function versionOf({ generation, version }: CardInterface, card: JsonObject): string | undefined {
  if (generation === 'modern') return /^[1-9]\d*\.\d+/.exec(version ?? '')?.[0] ?? '1.0';
  if (hasModernShape(card) && !version?.startsWith('0')) return undefined;
  // The label became required in 0.2.5, and `authentication` went out with 0.1.
  const unlabelled = valuesFor(card, 'authentication').length > 0 ? '0.1' : '0.2';
  return version ? (/^0\.\d+/.exec(version)?.[0] ?? '0.3') : unlabelled;
}

/** The text comes from the first card, the versions from all. */
export function summarize(cards: readonly JsonObject[]): CardSummary {
  const versions = cards.flatMap((card) =>
    readInterfaces(card).flatMap((entry) => (entry.binding && versionOf(entry, card)) ?? []),
  );
  return {
    name: textFor(cards[0], 'name') ?? '',
    description: textFor(cards[0], 'description') ?? '',
    version: textFor(cards[0], 'version') ?? '',
    skills: entriesFor(cards[0], 'skills').map(readSkill),
    versions: [...new Set(versions)].sort().reverse(),
  };
}
