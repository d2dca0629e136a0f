import type { AgentSettings } from '../../config/settings.js';
import type { AgentEvent } from '../../model/agent-event.js';
import type { TaskScope } from '../../model/task-scope.js';
import type { Shortages } from '../../shares/shortages.js';
import { type Logger, messageOf } from '../../util/logger.js';
import { addressOf } from '../address.js';
import { applyNotFound, type Decision, type Records, withLiveness } from '../lifecycle/decisions.js';
import { observationOf } from '../lifecycle/observation.js';
import { isOpen } from '../lifecycle/records.js';
import type { Timing } from '../lifecycle/schedule.js';
import type { Recorder } from '../storage/recorder.js';
import type { TaskRepository } from '../storage/repository.js';
import { TaskTransaction } from '../storage/transaction.js';
import type { PollAgent } from '../types.js';
import { FollowUpQueue } from './follow-up-queue.js';

/** Requests past `shared` are kept for agents that have none in flight. */
const MAX_IN_FLIGHT = { all: 64, shared: 48, agent: 8 };
/** How long the other gateways leave a task to the one that is following it up. */
const LEASE_MS = 60_000;
/** However many tasks are due, so that they take only a small part of a core. */
const PACE = { perSecond: 150, burst: 30 };

type Result = AgentEvent | 'gone' | 'cannot_ask' | 'failed';

export interface BackgroundDeps {
  readonly repository: TaskRepository;
  readonly recorder: Recorder;
  readonly log: Logger;
  readonly agents: () => ReadonlyMap<string, AgentSettings>;
  readonly poll: PollAgent;
  readonly shortages?: Pick<Shortages, 'report'>;
  readonly maxOwnerRecords: number;
}

/** Sends GetTask for open tasks that have gone silent. */
export class FollowUps {
  readonly queue = new FollowUpQueue();
  readonly #deps: BackgroundDeps;
  readonly #onDrained: (agent: string) => void;
  readonly #inFlight = new Map<string, number>();
  #total = 0;
  /** How many may start now, as of `#pacedAt`. */
  #allowance = PACE.burst;
  #pacedAt = 0;
  #stopped = false;

  constructor(deps: BackgroundDeps, onDrained: (agent: string) => void) {
    this.#deps = deps;
    this.#onDrained = onDrained;
  }

  tick(now: number): void {
    const earned = (Math.max(now - this.#pacedAt, 0) * PACE.perSecond) / 1000;
    this.#allowance = Math.min(this.#allowance + earned, PACE.burst);
    this.#pacedAt = now;
    this.#startWaiting();
  }

  /** Follows up a task that is due, now or when its turn comes. */
  add(agent: AgentSettings, transaction: TaskTransaction): void {
    const { task, names } = transaction;
    if (this.#allowance >= 1 && this.#hasRoom(agent.name)) this.#start(agent, transaction);
    else this.queue.add(agent.name, task?.owner || task?.client || '', task?.ownerName, names[0] ?? '');
  }

  /** Names the caller whose tasks are most of the agent's backlog, if that takes over a few seconds. */
  reportWaiting(agent: string): void {
    const { callerName, waiting } = this.queue.heaviest(agent);
    if (waiting < 3 * PACE.perSecond) return;
    const user = { agent, key: '', name: callerName ?? 'anonymous callers', account: callerName?.split(':')[0] };
    const detail = `${waiting} of the caller's silent tasks wait for a follow-up, and a gateway sends ${PACE.perSecond} a second; raise tasks.followUp`;
    this.#deps.shortages?.report(user, 'follow_ups', 'slowed', detail);
  }

  /** Replies that come later are dropped. Their tasks are followed up again when the lease ends. */
  stop(): void {
    this.#stopped = true;
  }

  #startWaiting(): void {
    while (this.#allowance >= 1 && !this.#stopped) {
      const next = this.queue.take((agent) => this.#hasRoom(agent));
      if (!next) return;
      const agent = this.#deps.agents().get(next.agent);
      if (agent) this.#start(agent, next.name);
      if (!this.queue.has(next.agent)) this.#onDrained(next.agent);
    }
  }

  /** A task that has waited is known by its name, and read again. */
  #start(agent: AgentSettings, task: TaskTransaction | string): void {
    const { repository, log } = this.#deps;
    const read = async (name: string) =>
      new TaskTransaction().load([name], await repository.store.read(agent.name, [name]));
    this.#allowance--;
    this.#addLoad(agent.name, 1);
    (typeof task === 'string' ? read(task).then((it) => this.#followUp(agent, it)) : this.#followUp(agent, task))
      .catch((error) => {
        repository.metrics.storeError('write');
        log.debug({ agent: agent.name, error: messageOf(error) }, 'a follow-up could not be recorded');
      })
      .finally(() => {
        this.#addLoad(agent.name, -1);
        this.#startWaiting();
      });
  }

  #hasRoom(agent: string): boolean {
    const load = this.#load(agent);
    return load < MAX_IN_FLIGHT.agent && this.#total < (load === 0 ? MAX_IN_FLIGHT.all : MAX_IN_FLIGHT.shared);
  }

  #load(agent: string): number {
    return this.#inFlight.get(agent) ?? 0;
  }

  #addLoad(agent: string, change: number): void {
    this.#total += change;
    this.#inFlight.set(agent, this.#load(agent) + change);
    if (this.#load(agent) === 0) this.#inFlight.delete(agent);
  }

  async #lease(agent: AgentSettings, transaction: TaskTransaction): Promise<boolean> {
    const now = Date.now();
    let won = false;
    const decide = ({ task }: Records): Decision => {
      won = task !== undefined && isOpen(task.lifecycle) && task.dueAt <= now;
      if (!task || !won) return { task };
      const followUps = (task.lifecycle?.liveness?.followUps ?? 0) + 1;
      return { task: { ...withLiveness(task, { followUps, followedUpAt: now }, agent.tasks), dueAt: now + LEASE_MS } };
    };
    await this.#deps.repository.update(agent, { transaction, decide });
    return won;
  }

  async #followUp(agent: AgentSettings, transaction: TaskTransaction): Promise<void> {
    if (!(await this.#lease(agent, transaction)) || !transaction.task?.dialect) return;
    const { id, dialect, scope } = transaction.task;
    const { repository, recorder, poll, log } = this.#deps;
    const requestedAt = Date.now();
    const result = await poll(agent.name, addressOf(transaction.task, dialect)).then(
      (reply) => resultOf(reply, id, scope),
      (error): Result => {
        log.debug({ agent: agent.name, taskId: id, error: messageOf(error) }, 'a follow-up failed');
        return 'failed';
      },
    );
    if (this.#stopped) return;
    repository.metrics.taskFollowedUp(agent.name, typeof result === 'string' ? result : 'answered');
    const end = (records: Records) => endLease(records, result, requestedAt, agent.tasks);
    if (typeof result === 'string') return void (await repository.update(agent, { transaction, decide: end }));
    const event = { ...result, kind: 'task', taskId: id, contextId: undefined } as const;
    const observation = observationOf(event, { via: 'follow_up', requestedAt });
    await recorder.record(agent, transaction, observation, undefined, (seen) => ({ ...seen, task: end(seen).task }));
  }
}

function resultOf(reply: Exclude<Result, 'failed'>, id: string, scope: TaskScope | undefined): Result {
  // The agent may want something that the task's caller sent, and the gateway could not repeat.
  const notFound = scope && scope.rest === undefined ? 'gone' : 'cannot_ask';
  if (reply === 'cannot_ask') return reply;
  if (reply === 'gone' || reply.taskNotFound) return notFound;
  return reply.state !== undefined && (reply.taskId ?? id) === id ? reply : 'failed';
}

function endLease(records: Records, result: Result, requestedAt: number, timing: Timing): Decision {
  let { task } = records;
  // An answer shows that the headers which the gateway repeats are enough.
  if (task && typeof result !== 'string') task = { ...task, scope: { headers: task.scope?.headers ?? {} } };
  if (!task || !isOpen(task.lifecycle) || task.lifecycle.liveness.seenAt > requestedAt) return { task };
  if (result === 'gone') return applyNotFound({ task }, timing);
  const followedUpAt = Date.now();
  const { seenAt, condition } = task.lifecycle.liveness;
  // A reply that was stale leaves `seenAt` alone, and so counts as none.
  const isUnobserved = result === 'cannot_ask' || followedUpAt - seenAt >= timing.stuckAfter;
  return { task: withLiveness(task, { followedUpAt, condition: isUnobserved ? 'unobserved' : condition }, timing) };
}
