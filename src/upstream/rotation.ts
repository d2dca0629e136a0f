import type { Replica } from './replica.js';

/** The replicas of one release and weight. Any of them does as well as another. */
interface Group {
  credit: number;
  /** Where the next search for the least busy starts. */
  turn: number;
}

/**
 * Splits work by weight between groups, in a smooth weighted round robin, and gives it to the least busy replica of the
 * group. Load never moves work between groups, or a canary that fails fast would draw more than its share.
 */
export class Rotation {
  readonly #groups = new Map<string, Group>();

  next(replicas: readonly Replica[]): Replica | undefined {
    if (replicas.length <= 1) return replicas[0];
    let total = 0;
    const groups = replicas.map((replica) => {
      const group = this.#groupOf(replica);
      // Only a read reaches replicas of weight 0, and then they are all there is.
      const weight = replica.weight || 1;
      group.credit += weight;
      total += weight;
      return group;
    });
    const due = groups.reduce((most, group) => (group.credit > most.credit ? group : most));
    due.credit -= total;

    const first = due.turn;
    let best: Replica | undefined;
    for (let step = 0; step < replicas.length; step++) {
      const index = (first + step) % replicas.length;
      const replica = replicas[index];
      if (!replica || groups[index] !== due || (best && replica.busy >= best.busy)) continue;
      best = replica;
      due.turn = index + 1;
    }
    return best;
  }

  /** Forgets the groups that none of these replicas is in. */
  keepOnly(replicas: readonly Replica[]): void {
    const keys = new Set(replicas.map(keyOf));
    for (const key of this.#groups.keys()) if (!keys.has(key)) this.#groups.delete(key);
  }

  #groupOf(replica: Replica): Group {
    const key = keyOf(replica);
    const group = this.#groups.get(key) ?? { credit: 0, turn: 0 };
    this.#groups.set(key, group);
    return group;
  }
}

const keyOf = ({ weight, release = '' }: Replica) => `${weight} ${release}`;
