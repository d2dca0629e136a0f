import type { AgentSettings } from '../../config/settings.js';
import type { AgentEvent } from '../../model/agent-event.js';
import type { TaskScope } from '../../model/task-scope.js';
import { type Logger, messageOf } from '../../util/logger.js';
import { addressOf } from '../address.js';
import { applyNotFound, type Decision, type Records, withLiveness } from '../lifecycle/decisions.js';
import { observationOf } from '../lifecycle/observation.js';
import { isOpen } from '../lifecycle/records.js';
import type { Timing } from '../lifecycle/schedule.js';
import type { Recorder } from '../storage/recorder.js';
import type { TaskRepository } from '../storage/repository.js';
import type { TaskTransaction } from '../storage/transaction.js';
import type { PollAgent } from '../types.js';

/** Requests past `shared` are kept for agents that have none in flight. */
const MAX_IN_FLIGHT = { all: 64, shared: 48, agent: 8 };
/** How long the other gateways leave a task to the one that is following it up. */
const LEASE_MS = 60_000;

type Result = AgentEvent | 'gone' | 'cannot_ask' | 'failed';

export interface BackgroundDeps {
  readonly repository: TaskRepository;
  readonly recorder: Recorder;
  readonly log: Logger;
  readonly agents: () => ReadonlyMap<string, AgentSettings>;
  readonly poll: PollAgent;
  readonly maxOwnerRecords: number;
}

/** Sends GetTask for open tasks that have gone silent. */
export class FollowUps {
  readonly #deps: BackgroundDeps;
  readonly #onRoom: () => void;
  readonly #inFlight = new Map<string, number>();
  #total = 0;
  #stopped = false;

  constructor(deps: BackgroundDeps, onRoom: () => void) {
    this.#deps = deps;
    this.#onRoom = onRoom;
  }

  /** The agent that should go next, so that agents that hang cannot keep all the room. */
  leastServed(agents: Iterable<string>): string | undefined {
    return [...agents].filter((agent) => this.#hasRoom(agent)).sort((a, b) => this.#load(a) - this.#load(b))[0];
  }

  /** Follows up a task that is due, unless another gateway gets to it first. False when there is no room. */
  tryStart(agent: AgentSettings, transaction: TaskTransaction): boolean {
    if (!this.#hasRoom(agent.name)) return false;
    this.#addLoad(agent.name, 1);
    this.#followUp(agent, transaction)
      .finally(() => {
        this.#addLoad(agent.name, -1);
        this.#onRoom();
      })
      .catch((error) => {
        this.#deps.repository.metrics.storeError('write');
        this.#deps.log.debug({ agent: agent.name, error: messageOf(error) }, 'a follow-up could not be recorded');
      });
    return true;
  }

  /** Replies that come later are dropped. Their tasks are followed up again when the lease ends. */
  stop(): void {
    this.#stopped = true;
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
    if (typeof result !== 'string') {
      const event = { ...result, kind: 'task', taskId: id, contextId: undefined } as const;
      await recorder.record(agent, transaction, observationOf(event, { via: 'follow_up', requestedAt }));
      transaction.select(id);
    }
    await repository.update(agent, { transaction, decide: (now) => endLease(now, result, requestedAt, agent.tasks) });
  }
}

function resultOf(reply: Exclude<Result, 'failed'>, id: string, scope: TaskScope | undefined): Result {
  // The agent may want something that the task's caller sent, and the gateway could not repeat.
  const notFound = scope && scope.rest === undefined ? 'gone' : 'cannot_ask';
  if (reply === 'cannot_ask') return reply;
  if (reply === 'gone' || reply.taskNotFound) return notFound;
  return reply.state !== undefined && (reply.taskId ?? id) === id ? reply : 'failed';
}

function endLease({ task }: Records, result: Result, requestedAt: number, timing: Timing): Decision {
  if (!task || !isOpen(task.lifecycle) || task.lifecycle.liveness.seenAt > requestedAt) return { task };
  if (result === 'gone') return applyNotFound({ task }, timing);
  const followedUpAt = Date.now();
  const { seenAt, condition } = task.lifecycle.liveness;
  // A reply that was stale leaves `seenAt` alone, and so counts as none.
  const isUnobserved = result === 'cannot_ask' || followedUpAt - seenAt >= timing.stuckAfter;
  // An answer shows that the headers which the gateway repeats are enough.
  const asked = typeof result === 'string' ? task : { ...task, scope: { headers: task.scope?.headers ?? {} } };
  return { task: withLiveness(asked, { followedUpAt, condition: isUnobserved ? 'unobserved' : condition }, timing) };
}
