import type { AgentSettings } from '../config/settings.js';
import type { Awaitable } from '../model/awaitable.js';
import type { MetricsSink } from '../model/metrics-sink.js';
import type { Decision } from './decisions.js';
import type { Draft, Folio } from './folio.js';
import { HAS_OWNERS } from './keys.js';
import type { TaskRecord } from './records.js';
import { backstop } from './schedule.js';
import type { Cap, CommitResult, Entry, TaskStore } from './store.js';
import type { Tally } from './transition.js';

// Each lost race means that another writer got through, so only a storm on one task comes near this.
const MAX_TRIES = 100;

export type Shelf = Pick<AgentSettings, 'name' | 'tasks'>;

/** A change to a folio that is decided anew each time the store turns out to hold something else. */
export interface Revision {
  readonly folio: Folio;
  decide(folio: Folio): Decision;
  /** A task slot to take or give back in the same commit. */
  readonly take?: { readonly entry: Entry; readonly cap: Cap };
  readonly release?: Entry;
  /** What is still to be counted if the last commit, whose reply never came, did go through. */
  unconfirmed?: Tally;
}

/** Changes records by compare-and-set, and counts each change once, when it is stored. */
export class Book {
  /** By agent: whether it has `HAS_OWNERS`. Absent until the store has been asked. */
  readonly hasOwners = new Map<string, boolean>();

  constructor(
    readonly store: TaskStore,
    readonly monitor: MetricsSink,
    private readonly onDue: (agent: string, at: number) => void,
  ) {}

  read(agent: string, folio: Folio): Awaitable<Folio> {
    const texts = this.store.read(agent, folio.names);
    return texts instanceof Promise ? texts.then((known) => folio.load(known)) : folio.load(texts);
  }

  /** False when there is no slot to take. Throws what `decide` and the store throw. */
  revise(agent: Shelf, revision: Revision, tries = 1): Awaitable<boolean> {
    const { folio, take, release } = revision;
    const decision = revision.decide(folio);
    const draft = folio.draft(decision);
    const { writes, leave, join } = draft;
    if (release) leave.push(release);
    if (take) join.push(take.entry);
    if (writes.length + leave.length + join.length === 0) return true;

    this.markOwners(agent.name, decision, draft);
    revision.unconfirmed = decision.tally;
    const result = this.store.commit(agent.name, {
      writes,
      leave,
      join,
      cap: take?.cap,
      keepMs: backstop(agent.tasks),
    });
    if (!(result instanceof Promise)) return this.#conclude(agent, revision, decision, draft, result, tries);
    return result.then((settled) => this.#conclude(agent, revision, decision, draft, settled, tries));
  }

  #conclude(agent: Shelf, revision: Revision, decision: Decision, draft: Draft, result: CommitResult, tries: number) {
    revision.unconfirmed = undefined;
    if (result === 'full') return false;
    if (result === 'done') {
      revision.folio.accept(decision, draft);
      if (draft.join.includes(HAS_OWNERS)) this.hasOwners.set(agent.name, true);
      const dueAt = Math.min(decision.task?.dueAt ?? Infinity, decision.context?.dueAt ?? Infinity);
      this.onDue(agent.name, dueAt);
      if (decision.tally) this.count(agent.name, decision.tally, decision.task);
      return true;
    }
    if (tries === MAX_TRIES) throw new Error(`a task's record changed ${MAX_TRIES} times while it was being written`);
    for (const [position, { name }] of draft.writes.entries()) revision.folio.learn(name, result[position]);
    return this.revise(agent, revision, tries + 1);
  }

  markOwners(agent: string, { task, context }: Decision, { leave, join }: Draft): void {
    if (!(task?.owner || context?.owner) || this.hasOwners.get(agent) || join.includes(HAS_OWNERS)) return;
    leave.push(HAS_OWNERS);
    join.push(HAS_OWNERS);
  }

  count(agent: string, { started, moved, workedMs, finished, abandoned }: Tally, task?: TaskRecord): void {
    const { monitor } = this;
    if (started) monitor.taskStarted(agent);
    if (moved) monitor.taskMoved(agent, moved.from, moved.to, moved.ms / 1000);
    if (workedMs !== undefined) monitor.taskWorked(agent, workedMs / 1000);
    if (finished) monitor.taskFinished(agent, finished.state, finished.ms && finished.ms / 1000, task?.origin);
    if (abandoned) monitor.taskAbandoned(agent);
  }
}
