import type { Replica } from './replica.js';

const FAILURES_UNTIL_AVOIDED = 3;
const AVOIDED_MS = 10_000;
const MAX_CLIENTS = 1000;
/** Behind a replica that is being probed, and before one that is avoided. */
const TRANSLATION_RANK = 1.5;

/** The replicas that can serve a call. */
export interface Candidates {
  /** Their own cards offer it. */
  readonly native: readonly Replica[];
  /** They serve it by translation, which can lose fields, so they get it only when the others are in trouble. */
  readonly translated: readonly Replica[];
}

/** What narrows the choice of a replica. */
export interface Wanted {
  readonly except?: readonly Replica[];
  /** Unset: all. */
  readonly among?: Candidates;
  /** Whose call it is, as a `clientKey`. */
  readonly client?: string;
}

type Failures = Map<string, { count: number; at: number }>;

/**
 * Chooses a replica for new work. It is handed the list each time and knows replicas only by id, so the list may change.
 * A client whose calls keep failing on one replica is steered to the others. That needs no probe, since it moves nobody
 * else's calls.
 */
export class Balancer {
  /** By client, then by replica id. */
  readonly #failures = new Map<string, Failures>();
  #turn = 0;

  /** The least busy of the replicas that stand best, round robin among equals. One that is down is the last resort. */
  pick(replicas: readonly Replica[], { except, among, client }: Wanted): Replica | undefined {
    const failures = client === undefined ? undefined : this.#failures.get(client);
    const first = this.#turn;
    let best: Replica | undefined;
    let bestRank = Number.POSITIVE_INFINITY;
    for (let step = 0; step < replicas.length; step++) {
      const index = (first + step) % replicas.length;
      const replica = replicas[index];
      if (!replica || except?.includes(replica)) continue;
      const isNative = !among || among.native.includes(replica);
      if (!isNative && !among.translated.includes(replica)) continue;
      if (replica.ejection.takesTrial()) return replica;
      const rank = rankOf(replica, failures) + (isNative ? 0 : TRANSLATION_RANK);
      if (!best || rank < bestRank || (rank === bestRank && replica.busy < best.busy)) {
        best = replica;
        bestRank = rank;
        this.#turn = index + 1;
      }
    }
    return best;
  }

  failed(client: string, { id }: Replica): void {
    const failures: Failures = this.#failures.get(client) ?? new Map();
    failures.set(id, { count: (failures.get(id)?.count ?? 0) + 1, at: performance.now() });
    this.#failures.delete(client);
    this.#failures.set(client, failures);
    if (this.#failures.size > MAX_CLIENTS) this.#failures.delete(this.#failures.keys().next().value ?? '');
  }

  /** A success where the client failed before shows that the failures lay in its requests, on every replica. */
  succeeded(client: string, { id }: Replica): void {
    if (this.#failures.get(client)?.has(id)) this.#failures.delete(client);
  }
}

/** Lower is better. */
function rankOf(replica: Replica, failures: Failures | undefined): number {
  if (!replica.passesChecks) return 4;
  if (!replica.isUsable) return 3;
  const own = failures?.get(replica.id);
  if (own && own.count >= FAILURES_UNTIL_AVOIDED && performance.now() - own.at < AVOIDED_MS) return 2;
  return replica.ejection.isSuspect ? 1 : 0;
}
