import type { AgentSettings } from '../../config/settings.js';
import type { AgentEvent } from '../../model/agent-event.js';
import type { TaskScope } from '../../model/task-scope.js';
import type { Shortages } from '../../shares/shortages.js';
import { type Logger, messageOf } from '../../util/logger.js';
import { Counts } from '../../util/per-key.js';
import { addressOf } from '../address.js';
import { applyDue, applyNotFound, type Decision, type Records, withLiveness } from '../lifecycle/decisions.js';
import { observationOf } from '../lifecycle/observation.js';
import { isOpen } from '../lifecycle/records.js';
import type { Timing } from '../lifecycle/schedule.js';
import type { Recorder } from '../storage/recorder.js';
import type { StoredAgent, TaskRepository } from '../storage/repository.js';
import { TaskTransaction } from '../storage/transaction.js';
import type { PollAgent } from '../types.js';
import { FollowUpQueue } from './follow-up-queue.js';

/** Requests past `shared` are kept for agents that have none in flight. */
const MAX_IN_FLIGHT = { all: 64, shared: 48, agent: 8 };
/** However many tasks are due, so that they take only a small part of a core. Those of one period share a commit. */
const PACE = { count: 60, periodMs: 400 };
const PER_SECOND = (PACE.count * 1000) / PACE.periodMs;
/** Results that wait for a slow store. */
const MAX_UNDER_WAY = 1_000;
/** A task whose result cannot be stored is still due, and would be asked about again at once. */
const STORE_PAUSE_MS = 5_000;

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

/**
 * Sends GetTask for open tasks that have gone silent. A task stays due in the store until its result is written, and the
 * sweeper's lock keeps other gateways away meanwhile.
 */
export class FollowUps {
  readonly queue = new FollowUpQueue();
  readonly #deps: BackgroundDeps;
  readonly #onDrained: (agent: string) => void;
  /** By agent: the records that have left the queue, until their results are stored. */
  readonly #underWay = new Map<string, Set<string>>();
  #totalUnderWay = 0;
  readonly #inFlight = new Counts();
  /** Each lets one result be written. */
  readonly #writers: (() => void)[] = [];
  /** How many may still start in this period. */
  #allowance = 0;
  #periodBegan = 0;
  /** By agent: when the store last failed to take a result. */
  readonly #pausedAt = new Map<string, number>();
  /** The agents with follow-ups left whose latest one failed. */
  readonly #failing = new Set<string>();
  #stopped = false;

  constructor(deps: BackgroundDeps, onDrained: (agent: string) => void) {
    this.#deps = deps;
    this.#onDrained = onDrained;
  }

  tick(now: number): void {
    // The clock may have stepped back.
    const isOver = (began: number, ms: number) => Math.abs(now - began) >= ms;
    if (isOver(this.#periodBegan, PACE.periodMs)) [this.#allowance, this.#periodBegan] = [PACE.count, now];
    for (const [agent, at] of this.#pausedAt) if (isOver(at, STORE_PAUSE_MS)) this.#pausedAt.delete(agent);
    this.#writeResults();
    this.#startWaiting();
  }

  /** Whether any of the agent's follow-ups wait or are under way. */
  has(agent: string): boolean {
    return this.queue.has(agent) || this.#underWay.has(agent);
  }

  /** Marks a task unobserved if failing requests have kept it waiting until then. An agent that hangs can take hours to try. */
  overdue({ name, tasks }: StoredAgent, { task }: Records, now: number): Decision | undefined {
    if (!this.#failing.has(name) || !task || !isOpen(task.lifecycle)) return undefined;
    const { seenAt, condition } = task.lifecycle.liveness;
    if (condition === 'unobserved' || now < Math.max(seenAt + tasks.stuckAfter, task.dueAt + tasks.followUp))
      return undefined;
    return { task: withLiveness(task, { condition: 'unobserved' }, tasks) };
  }

  /** Follows up a task that is due, now or when its turn comes. */
  add(agent: AgentSettings, { task, names: [name = ''] }: TaskTransaction): void {
    if (this.#underWay.get(agent.name)?.has(name)) return;
    this.queue.add(agent.name, task?.owner || task?.client || '', task?.ownerName, name);
    if (this.#hasRoom(agent.name)) this.#startWaiting();
  }

  /** Names the caller whose tasks are most of the agent's backlog, if that takes over a few seconds. */
  reportWaiting(agent: string): void {
    const { callerName, waiting } = this.queue.heaviest(agent);
    if (waiting < 3 * PER_SECOND) return;
    const user = { agent, key: '', name: callerName ?? 'anonymous callers', account: callerName?.split(':')[0] };
    const detail = `${waiting} of the caller's silent tasks wait for a follow-up, and a gateway sends ${PER_SECOND} a second; raise tasks.followUp`;
    this.#deps.shortages?.report(user, 'follow_ups', 'slowed', detail);
  }

  /** Replies that come later are dropped. Their tasks are still due, so the next sweep follows them up. */
  stop(): void {
    this.#stopped = true;
    this.#writeResults();
  }

  #startWaiting(): void {
    while (this.#allowance >= 1 && this.#totalUnderWay < MAX_UNDER_WAY && !this.#stopped) {
      const next = this.queue.take((agent) => this.#hasRoom(agent));
      if (!next) return;
      const agent = this.#deps.agents().get(next.agent);
      if (agent) void this.#run(agent, next.name);
    }
  }

  async #run(agent: AgentSettings, name: string): Promise<void> {
    const { repository, log } = this.#deps;
    const names = this.#underWay.get(agent.name) ?? new Set();
    this.#underWay.set(agent.name, names.add(name));
    this.#totalUnderWay++;
    this.#allowance--;
    try {
      const write = await this.#inTurn(agent.name, () => this.#ask(agent, name));
      if (write && !(await write())) this.#pausedAt.set(agent.name, Date.now());
    } catch (error) {
      this.#pausedAt.set(agent.name, Date.now());
      repository.metrics.storeError('write');
      log.debug({ agent: agent.name, error: messageOf(error) }, 'a follow-up could not be recorded');
    }
    this.#totalUnderWay--;
    if (names.delete(name) && names.size === 0) this.#underWay.delete(agent.name);
    if (this.has(agent.name)) return;
    this.#failing.delete(agent.name);
    this.#onDrained(agent.name);
  }

  /** Counts `ask` as in flight. Its result then waits until none is, or for the next tick, to share a commit. */
  async #inTurn<T>(agent: string, ask: () => Promise<T>): Promise<T> {
    const release = this.#inFlight.hold(agent);
    try {
      return await ask();
    } finally {
      release();
      this.#startWaiting();
      if (this.#inFlight.total === 0) this.#writeResults();
      else if (!this.#stopped) await new Promise<void>((resolve) => this.#writers.push(resolve));
    }
  }

  #writeResults(): void {
    for (const write of this.#writers.splice(0)) write();
  }

  /** None is started while the agent's earlier results wait for the store. */
  #hasRoom(agent: string): boolean {
    if (this.#pausedAt.has(agent) || this.#deps.recorder.isBehind(agent)) return false;
    const load = this.#inFlight.of(agent);
    const most = load === 0 ? MAX_IN_FLIGHT.all : MAX_IN_FLIGHT.shared;
    return load < MAX_IN_FLIGHT.agent && this.#inFlight.total < most;
  }

  /** Asks the agent, if the task is still due, and returns what stores the result and says whether it did. */
  async #ask(agent: AgentSettings, name: string): Promise<(() => Promise<boolean>) | undefined> {
    const { repository, recorder, poll, log } = this.#deps;
    // Read again, since a caller may have come back while it waited, or a reload may have changed `followUp`.
    const transaction = new TaskTransaction().load([name], await repository.store.read(agent.name, [name]));
    const { task } = transaction;
    const requestedAt = Date.now();
    if (!task || task.dueAt > requestedAt || applyDue({ task }, agent.tasks, requestedAt) !== 'follow_up')
      return undefined;
    const { id, dialect, scope } = task;
    const result = !dialect
      ? 'cannot_ask'
      : await poll(agent.name, addressOf(task, dialect)).then(
          (reply) => resultOf(reply, id, scope),
          (error): Result => {
            log.debug({ agent: agent.name, taskId: id, error: messageOf(error) }, 'a follow-up failed');
            return 'failed';
          },
        );
    if (this.#stopped) return undefined;
    if (result === 'failed') this.#failing.add(agent.name);
    else this.#failing.delete(agent.name);
    repository.metrics.taskFollowedUp(agent.name, typeof result === 'string' ? result : 'answered');
    const end = (records: Records) => afterFollowUp(records, result, requestedAt, agent.tasks);
    if (typeof result === 'string') return () => repository.update(agent, { transaction, decide: end });
    const event = { ...result, kind: 'task', taskId: id, contextId: undefined } as const;
    const observation = observationOf(event, { via: 'follow_up', requestedAt });
    const amend = (seen: Decision) => ({ ...seen, task: end(seen).task });
    // The recorder does not reject when the store fails.
    return () =>
      recorder.record(agent, transaction, observation, undefined, amend).then(() => transaction.task !== task);
  }
}

function resultOf(reply: Exclude<Result, 'failed'>, id: string, scope: TaskScope | undefined): Result {
  // The agent may want something that the task's caller sent, and the gateway could not repeat.
  const notFound = scope && scope.rest === undefined ? 'gone' : 'cannot_ask';
  if (reply === 'cannot_ask') return reply;
  if (reply === 'gone' || reply.taskNotFound) return notFound;
  return reply.state !== undefined && (reply.taskId ?? id) === id ? reply : 'failed';
}

function afterFollowUp(records: Records, result: Result, requestedAt: number, timing: Timing): Decision {
  let { task } = records;
  // An answer shows that the headers which the gateway repeats are enough.
  if (task && typeof result !== 'string') task = { ...task, scope: { headers: task.scope?.headers ?? {} } };
  if (!task || !isOpen(task.lifecycle) || task.lifecycle.liveness.seenAt >= requestedAt) return { task };
  // A reply that was stale leaves `seenAt` alone, and so counts as none.
  const { seenAt, followUps = 0 } = task.lifecycle.liveness;
  const followedUpAt = Date.now();
  task = withLiveness(task, { followUps: followUps + 1, followedUpAt }, timing);
  if (result === 'gone') return applyNotFound({ task }, timing);
  const isUnobserved = result === 'cannot_ask' || followedUpAt - seenAt >= timing.stuckAfter;
  return { task: isUnobserved ? withLiveness(task, { condition: 'unobserved' }, timing) : task };
}
