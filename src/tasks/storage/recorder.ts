import { isDeepStrictEqual } from 'node:util';
import type { AgentSettings } from '../../config/settings.js';
import { Refusal } from '../../model/refusal.js';
import { pinsContexts } from '../../model/replica-spec.js';
import { type Logger, messageOf } from '../../util/logger.js';
import { withTokens } from '../lifecycle/charge.js';
import { applyNotFound, applyObservation, type Decision } from '../lifecycle/decisions.js';
import type { Observation } from '../lifecycle/observation.js';
import { needsRenewal } from '../lifecycle/schedule.js';
import type { TaskMetrics } from '../lifecycle/transition.js';
import { NewerFormatError } from './format.js';
import type { TaskRepository, Update } from './repository.js';
import type { Entry } from './store.js';
import { TaskTransaction } from './transaction.js';

/** Public agents are served through an outage, so their observations must leave room for those with an owner. */
const MAX_BACKLOG = { public: 10_000, owned: 20_000 };
const REPLAY_BATCH = 128;

type Amendment = (decision: Decision) => Decision;

interface Deferred {
  readonly agent: AgentSettings;
  readonly observation: Observation;
  unconfirmed: TaskMetrics | undefined;
}

/** Stores observations. Those that the store cannot take wait in memory, in order for each task. */
export class Recorder {
  readonly #repository: TaskRepository;
  readonly #log: Logger;
  /** By agent, then by task or context. */
  readonly #backlog = new Map<string, Map<string, Deferred[]>>();
  readonly #replays = new Map<string, Promise<void>>();
  #size = 0;
  #overflowing = false;

  constructor(repository: TaskRepository, log: Logger) {
    this.#repository = repository;
    this.#log = log;
  }

  /** Rejects only with OWNER_CONFLICT. `also` goes into the same commit, and is dropped if the observation must wait. */
  async record(
    agent: AgentSettings,
    transaction: TaskTransaction,
    observation: Observation,
    release?: Entry,
    also?: Amendment,
  ) {
    if (this.#backlog.get(agent.name)?.has(subjectOf(observation))) return this.defer(agent, observation);
    const update = updateFor(this.#repository, agent, transaction, observation, release, also);
    try {
      await this.#repository.update(agent, update);
    } catch (error) {
      if (error instanceof Refusal) throw error;
      this.#repository.metrics.storeError('write');
      if (error instanceof NewerFormatError && observation.source.mustOwn !== undefined) {
        const message = "The gateway cannot tell whose task the agent's reply is about";
        throw new Refusal('OWNER_CONFLICT', message, { detail: error.message });
      }
      this.defer(agent, observation, update.unconfirmed);
    }
  }

  /** The agent no longer knows the transaction's task. Never rejects, and nothing waits for a store that is down. */
  async recordNotFound(agent: AgentSettings, transaction: TaskTransaction): Promise<void> {
    const decide = () => ({ ...applyNotFound(transaction, agent.tasks), context: transaction.context });
    await this.#repository
      .update(agent, { transaction, decide })
      .catch(() => this.#repository.metrics.storeError('write'));
  }

  defer(agent: AgentSettings, observation: Observation, unconfirmed?: TaskMetrics): void {
    if (observation.kind === 'keepalive') return;
    const subjects = this.#backlog.get(agent.name) ?? new Map<string, Deferred[]>();
    const queue = subjects.get(subjectOf(observation)) ?? [];
    if (!unconfirmed && repeats(observation, queue.at(-1)?.observation)) return;
    if (this.#size >= (observation.source.newOwner ? MAX_BACKLOG.owned : MAX_BACKLOG.public)) {
      this.#repository.metrics.storeError('lost');
      if (!this.#overflowing)
        this.#log.error({ waiting: this.#size }, 'task records are being lost: the store is down');
      this.#overflowing = true;
      return;
    }
    queue.push({ agent, observation, unconfirmed });
    this.#backlog.set(agent.name, subjects.set(subjectOf(observation), queue));
    this.#size++;
  }

  isBehind(agent: string): boolean {
    return this.#backlog.has(agent);
  }

  /** Whether a record that waits could change the answer to a read of this task, or of this owner's tasks. */
  waitsFor(agent: string, about: { taskId: string } | { owner: string | undefined }): boolean {
    const subjects = this.#backlog.get(agent);
    if (!subjects) return false;
    if ('taskId' in about) return subjects.has(`t${about.taskId}`);
    const isOwners = ({ observation: { source, starts } }: Deferred) =>
      starts && (about.owner === undefined || source.newOwner?.id === about.owner);
    for (const queue of subjects.values()) if (queue.some(isOwners)) return true;
    return false;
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
    if (this.#size > 0) this.#log.error({ lost: this.#size }, 'task records were lost: the store was down at shutdown');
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
        this.#repository.metrics.storeError('lost');
        const fields = { agent: next.agent.name, taskId: next.observation.taskId, error: messageOf(error) };
        this.#log.error(fields, 'a reply that was delivered without its record cannot be recorded');
      }
      queue.shift();
      this.#size--;
    }
    subjects.delete(subject);
  }

  async #replay(deferred: Deferred): Promise<void> {
    const { agent, observation, unconfirmed } = deferred;
    const { taskId, contextId, writeId } = observation;
    const transaction = await this.#repository.read(agent.name, new TaskTransaction(taskId, contextId));
    const { current, earlier = [] } = transaction.task?.lifecycle ?? {};
    if (unconfirmed && [current, ...earlier].some((transition) => transition?.writeId === writeId)) {
      return this.#repository.count(agent.name, unconfirmed, transaction.task);
    }
    const update = updateFor(this.#repository, agent, transaction, observation);
    await this.#repository.update(agent, update).finally(() => {
      deferred.unconfirmed = update.unconfirmed;
    });
  }
}

function updateFor(
  { usage }: TaskRepository,
  agent: AgentSettings,
  transaction: TaskTransaction,
  seen: Observation,
  release?: Entry,
  also?: Amendment,
): Update {
  transaction.select(seen.taskId, contextToWrite(agent, transaction, seen));
  const decide = () => {
    const decision = applyObservation(transaction, seen, agent.tasks, transaction.hasContext);
    if (!usage || !(seen.usage || decision.task?.tally)) return decision;
    return withTokens(decision, seen, (report) => usage.price(agent.name, report));
  };
  return { transaction, release, decide: also ? () => also(decide()) : decide };
}

/** A context has a record only for its owner or its replica, and most observations of a known task change neither. */
function contextToWrite(agent: AgentSettings, { task }: TaskTransaction, observation: Observation) {
  const { source, taskId, contextId, at } = observation;
  const known = task?.id === taskId ? task : undefined;
  const needsOwner = source.newOwner || source.checksContext || known?.owner !== undefined;
  if (!needsOwner && !pinsContexts(agent)) return undefined;
  const id = contextId ?? known?.contextId;
  const settled = known && known.contextId === id && (known.owner !== undefined || !source.newOwner);
  return settled && !source.isSend && !needsRenewal(known.usedAt, agent.tasks, at) ? undefined : id;
}

function subjectOf({ taskId, contextId }: Observation): string {
  return taskId === undefined ? `c${contextId}` : `t${taskId}`;
}

function repeats(next: Observation, last: Observation | undefined): boolean {
  if (!last || (next.source.isSend && next.source !== last.source)) return false;
  if (next.usage && (next.taskId === undefined || !isDeepStrictEqual(next.usage, last.usage))) return false;
  if (last.kind === 'mention' && next.kind !== 'mention') return false;
  return next.contextId === last.contextId && (next.state === undefined || next.state === last.state);
}
