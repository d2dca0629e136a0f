import type { Replica } from './replica.js';
import { Rotation } from './rotation.js';

const FAILURES_UNTIL_AVOIDED = 3;
/** Doubled by each further failure, so that a caller who calls seldom does not try the replica every time. */
const AVOIDED_MS = 10_000;
const LONGEST_AVOIDED_MS = 300_000;
const MAX_CLIENTS = 1000;
/** Behind a replica that is being probed, and before one that is avoided. */
const TRANSLATION_RANK = 1.5;
/** Behind every replica that takes new work. */
const DRAINING_RANK = 10;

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
  /** The call may start a task. Only such calls count towards the split by weight, and none goes to a draining replica. */
  readonly isNewWork?: boolean;
}

interface Failure {
  readonly count: number;
  readonly at: number;
}

type Failures = Map<string, Failure>;

/**
 * Chooses a replica for new work. It is handed the list each time and knows replicas only by id, so the list may change.
 * A client whose calls keep failing on one replica is steered to the others. That needs no probe, since it moves nobody
 * else's calls.
 */
export class Balancer {
  /** By client, then by replica id. */
  readonly #failures = new Map<string, Failures>();
  /** Apart, since polls between sends would otherwise take some of the sends' turns. */
  readonly #newWork = new Rotation();
  readonly #otherCalls = new Rotation();

  /** The replica whose turn it is, of those that stand best. One that is down is the last resort. */
  pick(replicas: readonly Replica[], { except, among, client, isNewWork }: Wanted): Replica | undefined {
    const failures = client === undefined ? undefined : this.#failures.get(client);
    let best: Replica[] = [];
    let bestRank = Number.POSITIVE_INFINITY;
    for (const replica of replicas) {
      if (except?.includes(replica) || (isNewWork && replica.isDraining)) continue;
      const isNative = !among || among.native.includes(replica);
      if (!isNative && !among.translated.includes(replica)) continue;
      if (!replica.isDraining && replica.ejection.takesTrial()) return replica;
      const rank =
        rankOf(replica, failures) + (isNative ? 0 : TRANSLATION_RANK) + (replica.isDraining ? DRAINING_RANK : 0);
      if (rank === bestRank) best.push(replica);
      else if (rank < bestRank) {
        best = [replica];
        bestRank = rank;
      }
    }
    return (isNewWork ? this.#newWork : this.#otherCalls).next(best);
  }

  /** Call when replicas or their weights have changed. */
  keepOnly(replicas: readonly Replica[]): void {
    this.#newWork.keepOnly(replicas);
    this.#otherCalls.keepOnly(replicas);
    const ids = new Set(replicas.map(({ id }) => id));
    for (const failures of this.#failures.values())
      for (const id of failures.keys()) if (!ids.has(id)) failures.delete(id);
  }

  failed(client: string, { id }: Replica): void {
    const failures: Failures = this.#failures.get(client) ?? new Map();
    const before = failures.get(id);
    // Calls that were in flight together are one try.
    if (isAvoided(before)) return;
    failures.set(id, { count: (before?.count ?? 0) + 1, at: performance.now() });
    this.#failures.delete(client);
    this.#failures.set(client, failures);
    if (this.#failures.size > MAX_CLIENTS) this.#failures.delete(this.#failures.keys().next().value ?? '');
  }

  /** A success where the client failed before shows that the failures lay in its requests, on every replica. */
  succeeded(client: string, { id }: Replica): void {
    if (this.#failures.get(client)?.has(id)) this.#failures.delete(client);
  }

  /** The ids of the replicas that a client is steered away from. */
  avoidedBy(client: string): string[] {
    return [...(this.#failures.get(client) ?? [])].flatMap(([id, failure]) => (isAvoided(failure) ? id : []));
  }
}

function isAvoided(failure: Failure | undefined): boolean {
  if (!failure || failure.count < FAILURES_UNTIL_AVOIDED) return false;
  const avoidedMs = Math.min(AVOIDED_MS * 2 ** (failure.count - FAILURES_UNTIL_AVOIDED), LONGEST_AVOIDED_MS);
  return performance.now() - failure.at < avoidedMs;
}

/** Lower is better. */
function rankOf(replica: Replica, failures: Failures | undefined): number {
  if (!replica.passesChecks) return 4;
  if (!replica.isUsable) return 3;
  if (replica.awaitsCard) return 2.75;
  if (isAvoided(failures?.get(replica.id))) return 2;
  return replica.ejection.isSuspect ? 1 : 0;
}
