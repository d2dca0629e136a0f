import { BINDING_LABELS } from '../a2a/card/interfaces.js';
import type { Generation } from '../a2a/card/shape.js';
import type { CardSummary } from '../a2a/card/summary.js';
import type { JsonObject } from '../util/json.js';
import type { Advice } from './advice.js';
import type { CardSnapshot } from './snapshot.js';

/** The state of an agent's card, for the operator: it names internal addresses. */
export interface CardReport {
  /** Why the last try failed. The last good card, if there is one, is still served. */
  readonly error: Advice | undefined;
  readonly warnings: readonly Advice[];
  /** When a card was last fetched and accepted, in epoch milliseconds. */
  readonly fetchedAt: number | undefined;
  readonly card: CardFacts | undefined;
}

export interface CardFacts extends CardSummary {
  /** The file or URL where it was found. */
  readonly source: string;
  /** The bindings served, by their names in a card. */
  readonly bindings: readonly string[];
  /** What the agent gives 1.0 clients and older ones: the same object when it gives them the same. */
  readonly originals: Readonly<Record<Generation, JsonObject>>;
}

export function factsOf({ summary, documents, table, originals }: CardSnapshot): CardFacts {
  const bindings = table.bindings.map((binding) => BINDING_LABELS[binding]);
  return { ...summary, source: documents[0]?.source ?? '', bindings, originals };
}
