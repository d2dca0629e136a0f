import type { MetricsSink } from '../../model/metrics-sink.js';
import type { Charge, IgnoredReason, Payer, Spend, TokenReport } from '../../model/usage.js';
import { payerOf } from '../lifecycle/charge.js';
import type { Decision } from '../lifecycle/decisions.js';
import { isOpen, type TaskRecord } from '../lifecycle/records.js';
import { contextExpiry, storeExpiry, type Timing, taskExpiry } from '../lifecycle/schedule.js';
import type { TaskMetrics } from '../lifecycle/transition.js';
import { chargeEntry } from './charges.js';
import { HAS_OWNERS, taskName } from './keys.js';
import type { Cap, CommitResult, Entry, TaskStore } from './store.js';
import { type Changes, TaskTransaction } from './transaction.js';

// Each lost race means that another writer got through, so only a storm on one task comes near this.
const MAX_TRIES = 100;
/** For this long after a loss of data, a task that turns up without its start may have been counted before. */
const AFTER_LOSS_MS = 86_400_000;

export interface StoredAgent {
  readonly name: string;
  readonly tasks: Timing;
}

/** Prices tokens, and is told of each change once it is stored. No method throws. */
export interface UsageSink {
  price(agent: string, report: TokenReport): Spend;
  charged(agent: string, charge: Charge): void;
  ignored(agent: string, reason: IgnoredReason): void;
  taskCounted(agent: string, payer: Payer, counted: TaskMetrics): void;
}

export interface Update {
  readonly transaction: TaskTransaction;
  /** Runs again whenever the store turns out to hold something else. */
  decide(transaction: TaskTransaction): Decision;
  /** A quota slot to take or give back in the same commit. */
  readonly take?: { readonly entry: Entry; readonly cap: Cap };
  readonly release?: Entry;
  /** What is still to be counted if the last commit, whose reply never came, did go through. */
  unconfirmed?: TaskMetrics;
}

/** Changes records by compare-and-set, and counts each change once, when it is stored. */
export class TaskRepository {
  /** By agent: whether it has ever had an owner. Absent until the store has said. */
  readonly hasOwners = new Map<string, boolean>();
  /** Told when a record that was just written falls due. */
  onDue: ((agent: string, at: number) => void) | undefined;
  /** Told when the record of a task that was open has been written. */
  onOpenTaskChanged: ((before: TaskRecord, after: TaskRecord | undefined) => void) | undefined;
  /** When the store was last found to have lost data. */
  lostAt = Number.NEGATIVE_INFINITY;

  constructor(
    readonly store: TaskStore,
    readonly metrics: MetricsSink,
    readonly usage?: UsageSink,
  ) {}

  async read(agent: string, transaction: TaskTransaction): Promise<TaskTransaction> {
    const { names } = transaction;
    return transaction.load(names, await this.store.read(agent, names));
  }

  /** False when there is no slot to take. Rejects with what `decide` throws, or with the store's error. */
  async update(agent: StoredAgent, update: Update): Promise<boolean> {
    const { transaction, take, release } = update;
    for (let tries = 0; tries < MAX_TRIES; tries++) {
      const before = transaction.task;
      const decision = update.decide(transaction);
      const changes: Changes = { writes: [], leave: release ? [release] : [], join: take ? [take.entry] : [] };
      transaction.stage(decision, changes);
      if (decision.charge) changes.join.push(chargeEntry(decision.charge));
      if (changes.writes.length === 0 && changes.join.length === 0 && !release) return this.#counted(agent, decision);

      update.unconfirmed = decision.metrics;
      const result = await this.commit(agent, changes, hasOwner(decision), take?.cap);
      update.unconfirmed = undefined;
      if (result === 'full') return false;
      if (result === 'done') {
        if (transaction.task && isOpen(transaction.task.lifecycle))
          this.onOpenTaskChanged?.(transaction.task, decision.task);
        transaction.committed(decision, changes);
        this.onDue?.(agent.name, Math.min(decision.task?.dueAt ?? Infinity, decision.context?.dueAt ?? Infinity));
        if (decision.metrics) this.count(agent.name, decision.metrics, decision.task ?? before);
        return this.#counted(agent, decision);
      }
      const names = changes.writes.map(({ name }) => name);
      transaction.reload(names, result, (task) => isAlive(task, agent));
    }
    throw new Error(`a task's record changed ${MAX_TRIES} times while it was being written`);
  }

  /** Writes the transaction's task and its context's owner again, if the store has lost them. */
  async restore(agent: StoredAgent, transaction: TaskTransaction): Promise<void> {
    const { task } = transaction;
    if (!task || !isAlive(task, agent)) return;
    const { id, contextId, owner, replica, usedAt } = task;
    const names = [taskName(id)];
    transaction.reload(names, await this.store.read(agent.name, names), () => true);
    await this.update(agent, { transaction, decide: (records) => ({ task: records.task, context: records.context }) });
    if (owner === undefined || contextId === undefined || transaction.task?.owner !== owner) return;
    const context = { owner, replica, usedAt, dueAt: contextExpiry(usedAt, agent.tasks) };
    const decide = (found: Decision) => ({ context: found.context ?? context });
    await this.update(agent, { transaction: new TaskTransaction(undefined, contextId), decide });
  }

  /** `owned` says that the changes store an owner. The first such commit also marks the agent as having owners. */
  async commit({ name, tasks }: StoredAgent, changes: Changes, owned = false, cap?: Cap): Promise<CommitResult> {
    let { writes, leave, join } = changes;
    // The store may have lost the mark.
    if (owned && (!this.hasOwners.get(name) || Date.now() < this.lostAt + AFTER_LOSS_MS))
      [leave, join] = [leave.concat(HAS_OWNERS), join.concat(HAS_OWNERS)];
    const result = await this.store.commit(name, {
      writes,
      leave,
      join,
      cap,
      keepMs: storeExpiry(tasks),
      frees: changes.frees,
    });
    if (owned && result === 'done') this.hasOwners.set(name, true);
    return result;
  }

  #counted({ name }: StoredAgent, { charge, ignored }: Decision): true {
    if (charge) this.usage?.charged(name, charge);
    if (ignored) for (const reason of ignored) this.usage?.ignored(name, reason);
    return true;
  }

  count(agent: string, counted: TaskMetrics, task?: TaskRecord): void {
    const { started, moved, workedMs, finished, abandoned, release = task?.release } = counted;
    const { metrics } = this;
    if (started && task?.lifecycle?.startUnknown && Date.now() < this.lostAt + AFTER_LOSS_MS) return;
    this.usage?.taskCounted(agent, payerOf(task), counted);
    if (started) metrics.taskStarted(agent, release);
    if (moved) metrics.taskMoved(agent, moved.from, moved.to, moved.ms / 1000, release);
    if (workedMs !== undefined) metrics.taskWorked(agent, workedMs / 1000, release);
    if (finished) metrics.taskFinished(agent, finished.state, finished.ms && finished.ms / 1000, task?.origin, release);
    if (abandoned) metrics.taskAbandoned(agent, release);
  }
}

/** Whether no gateway would have deleted the record yet. */
function isAlive({ lifecycle, usedAt, unnamed }: TaskRecord, { tasks }: StoredAgent): boolean {
  return lifecycle !== undefined && !unnamed && Date.now() < taskExpiry(usedAt, tasks);
}

export function hasOwner({ task, context }: Decision): boolean {
  return Boolean(task?.owner || context?.owner);
}
