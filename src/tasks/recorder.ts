import type { AgentSettings } from '../config/settings.js';
import type { Awaitable } from '../model/awaitable.js';
import { type Logger, messageOf } from '../model/logger.js';
import type { MetricsSink } from '../model/metrics-sink.js';
import { Refusal } from '../model/refusal.js';
import type { Book, Revision } from './book.js';
import { afterSighting } from './decisions.js';
import { Folio } from './folio.js';
import { NewerFormatError } from './format.js';
import { needsRenewal } from './schedule.js';
import type { Sighting } from './sighting.js';
import type { Entry } from './store.js';
import type { Tally } from './transition.js';

/** Public agents go on making sightings through an outage. They cannot crowd out those that name an owner. */
const MAX_BACKLOG = { public: 10_000, owned: 20_000 };
const REPLAY_BATCH = 128;

interface Deferred {
  readonly agent: AgentSettings;
  readonly sighting: Sighting;
  unconfirmed: Tally | undefined;
}

/** Stores sightings. Those that the store cannot take wait in memory, in order for each task. */
export class Recorder {
  /** By agent, then by task or context. */
  readonly #backlog = new Map<string, Map<string, Deferred[]>>();
  readonly #replays = new Map<string, Promise<void>>();
  #size = 0;
  #overflowing = false;

  constructor(
    private readonly book: Book,
    private readonly monitor: MetricsSink,
    private readonly log: Logger,
  ) {}

  /** Throws only OWNER_CONFLICT. */
  record(agent: AgentSettings, folio: Folio, sighting: Sighting, release?: Entry): Awaitable<void> {
    if (this.#backlog.get(agent.name)?.has(subjectOf(sighting))) return this.defer(agent, sighting);
    const revision = revisionFor(agent, folio, sighting, release);
    try {
      const stored = this.book.revise(agent, revision);
      if (stored instanceof Promise)
        return stored.then(ignore, (error) => this.#fail(agent, sighting, revision, error));
    } catch (error) {
      return this.#fail(agent, sighting, revision, error);
    }
  }

  #fail(agent: AgentSettings, sighting: Sighting, revision: Revision, error: unknown): void {
    if (error instanceof Refusal) throw error;
    this.monitor.storeError('write');
    if (error instanceof NewerFormatError && sighting.witness.mustOwn !== undefined) {
      throw new Refusal('OWNER_CONFLICT', "The gateway cannot tell whose task the agent's reply is about", {
        detail: error.message,
      });
    }
    this.defer(agent, sighting, revision.unconfirmed);
  }

  defer(agent: AgentSettings, sighting: Sighting, unconfirmed?: Tally): void {
    if (sighting.kind === 'presence') return;
    const subjects = this.#backlog.get(agent.name) ?? new Map<string, Deferred[]>();
    const queue = subjects.get(subjectOf(sighting)) ?? [];
    if (!unconfirmed && repeats(sighting, queue.at(-1)?.sighting)) return;
    if (this.#size >= (sighting.witness.claimant ? MAX_BACKLOG.owned : MAX_BACKLOG.public)) {
      this.monitor.storeError('lost');
      if (!this.#overflowing) this.log.error({ waiting: this.#size }, 'task records are being lost: the store is down');
      this.#overflowing = true;
      return;
    }
    queue.push({ agent, sighting, unconfirmed });
    this.#backlog.set(agent.name, subjects.set(subjectOf(sighting), queue));
    this.#size++;
  }

  isBehind(agent: string): boolean {
    return this.#backlog.has(agent);
  }

  /** Writes an agent's backlog. Rejects if the store is still down. */
  catchUp(agent: string): Promise<void> {
    const replay = this.#replays.get(agent) ?? this.#replayAll(agent).finally(() => this.#replays.delete(agent));
    this.#replays.set(agent, replay);
    return replay;
  }

  async catchUpAll(): Promise<void> {
    await Promise.allSettled([...this.#backlog.keys()].map((agent) => this.catchUp(agent)));
  }

  async close(): Promise<void> {
    await this.catchUpAll();
    if (this.#size > 0) this.log.error({ lost: this.#size }, 'task records were lost: the store was down at shutdown');
  }

  async #replayAll(agent: string): Promise<void> {
    const subjects = this.#backlog.get(agent);
    // One subject first, so that a store that is still down is not flooded.
    for (let batch = 1; subjects?.size; batch = REPLAY_BATCH) {
      const replays: Promise<void>[] = [];
      for (const subject of subjects.keys()) if (replays.push(this.#replaySubject(subjects, subject)) === batch) break;
      const failure = (await Promise.allSettled(replays)).find((result) => result.status === 'rejected');
      if (failure) throw failure.reason;
    }
    this.#backlog.delete(agent);
    this.#overflowing = false;
  }

  async #replaySubject(subjects: Map<string, Deferred[]>, subject: string): Promise<void> {
    const queue = subjects.get(subject) ?? [];
    for (let next = queue[0]; next; next = queue[0]) {
      try {
        await this.#replay(next);
      } catch (error) {
        if (!(error instanceof Refusal || error instanceof NewerFormatError)) throw error;
        this.monitor.storeError('lost');
        const fields = { agent: next.agent.name, taskId: next.sighting.taskId, error: messageOf(error) };
        this.log.error(fields, 'a reply that was delivered without its record cannot be recorded');
      }
      queue.shift();
      this.#size--;
    }
    subjects.delete(subject);
  }

  async #replay(deferred: Deferred): Promise<void> {
    const { agent, sighting, unconfirmed } = deferred;
    const folio = await this.book.read(agent.name, Folio.of(sighting.taskId, sighting.contextId));
    const life = folio.task?.life;
    if (unconfirmed && life && [life.step, ...(life.earlier ?? [])].some(({ mark }) => mark === sighting.mark)) {
      return this.book.count(agent.name, unconfirmed, folio.task);
    }
    const revision = revisionFor(agent, folio, sighting);
    try {
      await this.book.revise(agent, revision);
    } finally {
      deferred.unconfirmed = revision.unconfirmed;
    }
  }
}

function ignore(): void {}

function revisionFor(agent: AgentSettings, folio: Folio, sighting: Sighting, release?: Entry): Revision {
  folio.turnTo(sighting.taskId, contextToWrite(agent, folio, sighting));
  return { folio, release, decide: () => afterSighting(folio, sighting, agent.tasks, folio.hasContext) };
}

/** A context has a record only for its owner or its replica, and most sightings of a known task leave that alone. */
function contextToWrite(agent: AgentSettings, { task }: Folio, { witness, taskId, contextId, at }: Sighting) {
  const known = task?.id === taskId ? task : undefined;
  if (!witness.claimant && !witness.checksContext && known?.owner === undefined && agent.url.length === 1)
    return undefined;
  const id = contextId ?? known?.contextId;
  const settled = known && known.contextId === id && (known.owner !== undefined || !witness.claimant);
  return settled && !witness.sends && !needsRenewal(known.usedAt, agent.tasks, at) ? undefined : id;
}

function subjectOf({ taskId, contextId }: Sighting): string {
  return taskId === undefined ? `c${contextId}` : `t${taskId}`;
}

function repeats(sighting: Sighting, last: Sighting | undefined): boolean {
  if (!last || (sighting.witness.sends && sighting.witness !== last.witness)) return false;
  if (last.kind === 'mention' && sighting.kind !== 'mention') return false;
  return sighting.contextId === last.contextId && (sighting.state === undefined || sighting.state === last.state);
}
