import type { AgentEvent } from '../model/agent-event.js';
import { type Call, isSend } from '../model/call.js';
import type { Caller } from '../model/caller.js';
import { clientKey } from '../model/client-key.js';
import { Refusal } from '../model/refusal.js';
import { pinsContexts } from '../model/replica-spec.js';
import { type Capacity, TASK_BYTES } from './capacity/capacity.js';
import { applyObservation, type Decision } from './lifecycle/decisions.js';
import type { Observation, ObservationSource } from './lifecycle/observation.js';
import { ANONYMOUS, isFinished } from './lifecycle/records.js';
import { silenceTimeout } from './lifecycle/schedule.js';
import {
  isAnonymous,
  isSomeoneElses,
  requiredOwner,
  requireOwner,
  storeUnavailable,
  type TaskAgent,
} from './ownership.js';
import { type LocalSlots, SlotLease, tooManyOpenTasks } from './quota.js';
import { readContext, readTask } from './storage/format.js';
import { contextName, nameOf, taskName, timeKey } from './storage/keys.js';
import type { Recorder } from './storage/recorder.js';
import type { TaskRepository } from './storage/repository.js';
import { TaskTransaction } from './storage/transaction.js';

const LISTED_TASKS_PER_READ = 1_000;
/** How many of a context's oldest tasks are read to tell whether an anonymous caller began it. */
const CONTEXT_TASKS_READ = 16;

export interface AdmissionDeps {
  readonly repository: TaskRepository;
  readonly recorder: Recorder;
  readonly localSlots: LocalSlots;
  readonly capacity?: Pick<Capacity, 'admit'>;
}

export interface TaskCall {
  readonly agent: TaskAgent;
  readonly call: Call;
  readonly caller: Caller | undefined;
  readonly address: string;
}

/** What a call must pass before it is forwarded: the owner check, and for a send its picked ids and its quota slot. */
export class TaskAdmission {
  /** The call's own records. */
  readonly transaction = new TaskTransaction();
  readonly mustOwn: string | undefined;
  /** Set while the store holds a quota slot for the send. */
  lease: SlotLease | undefined;
  /** The replica of the latest task in the call's context, when the context's own record names none. */
  contextReplica: string | undefined;
  readonly #deps: AdmissionDeps;
  readonly #request: TaskCall;
  #storeIsUp = true;
  #isAnonymousContext = false;
  #slotSought = false;
  #holdsLocalSlot = false;
  /** Which records this send created. On failover they follow it to the next replica. */
  #created = { task: false, context: false };

  constructor(deps: AdmissionDeps, request: TaskCall) {
    this.#deps = deps;
    this.#request = request;
    this.mustOwn = requiredOwner(request.agent, request.caller);
  }

  /** Whether the agent has owners that this caller must respect. Undefined until the store has said. */
  get hasOwners(): boolean | undefined {
    return this.mustOwn !== undefined && this.#deps.repository.hasOwners.get(this.#request.agent.name);
  }

  /** Whose quota the call uses. */
  get client(): string {
    return clientKey(this.#request.caller, this.#request.address);
  }

  /** Reads the records that the call names. Rejects with TASK_NOT_FOUND or STORE_UNAVAILABLE. */
  async check(): Promise<void> {
    const { transaction, mustOwn } = this;
    const { agent, call } = this.#request;
    // A list's context is only a filter.
    const readsContext = (mustOwn !== undefined || tracksContexts(agent)) && !call.list;
    transaction.select(call.taskId, readsContext ? call.contextId : undefined);
    const own = transaction.names;
    const others = mustOwn === undefined ? [] : [...(call.referenceTaskIds ?? []), ...(call.possibleTaskIds ?? [])];
    const names = own.concat(others.map(taskName));
    // Even with nothing to look up, a task must not start when its owner could not be recorded.
    if (names.length === 0 && !(agent.hasOwnership && isSend(call.method))) return this.#checkRoom();
    try {
      const texts = await this.#read(names);
      transaction.load(own, texts);
      if (mustOwn !== undefined) requireOwner(agent, call, mustOwn, transaction, texts.slice(own.length).map(readTask));
      const takesContext = agent.hasOwnership && isSend(call.method) && transaction.context?.owner === undefined;
      if (takesContext && call.contextId !== undefined)
        this.#isAnonymousContext = await this.#hasAnonymousTask(call.contextId);
      const startsTask = isSend(call.method) && call.taskId === undefined;
      if (startsTask && call.contextId !== undefined && !transaction.context && pinsContexts(agent.settings))
        this.contextReplica = await this.#latestReplica(call.contextId);
    } catch (error) {
      this.#failed('read', error, this.#failsClosed);
      this.#storeIsUp = false;
    }
    return this.#checkRoom();
  }

  /** For each task of a forwarded list, whether it or its context is someone else's. Rejects with STORE_UNAVAILABLE. */
  async findHidden(tasks: readonly AgentEvent[]): Promise<boolean[]> {
    const hidden: boolean[] = [];
    try {
      while (this.mustOwn !== undefined && hidden.length < tasks.length) {
        const batch = tasks.slice(hidden.length, hidden.length + LISTED_TASKS_PER_READ);
        const names = batch.flatMap(({ taskId = '', contextId = '' }) => [taskName(taskId), contextName(contextId)]);
        const others = (await this.#read(names)).map((text) => isSomeoneElses(readContext(text), this.mustOwn));
        hidden.push(...batch.map((_, nth) => Boolean(others[2 * nth] || others[2 * nth + 1])));
      }
    } catch (error) {
      this.#failed('read', error, this.#failsClosed);
    }
    return hidden;
  }

  /** Takes the ids that a send's caller picked, and a quota slot for the task that it may start. */
  async reserve(source: ObservationSource): Promise<void> {
    const { transaction } = this;
    const { agent, call } = this.#request;
    const { repository, localSlots } = this.#deps;
    const picksIds = (call.picksTaskId || call.contextId !== undefined) && tracksContexts(agent);
    if (!picksIds && agent.settings.maxOpenTasksPerCaller === undefined) return;

    const now = source.requestedAt;
    const lifecycle = transaction.task?.lifecycle;
    const mayStart = call.picksTaskId || call.taskId === undefined || this.#storeIsUp;
    const startsTask = mayStart && (!lifecycle || isFinished(lifecycle));
    const limit = startsTask && !this.#slotSought ? agent.settings.maxOpenTasksPerCaller : undefined;
    this.#slotSought = true;
    if (this.#storeIsUp) {
      const lease = limit === undefined ? undefined : new SlotLease(repository, agent.settings, this.client, now);
      const take = lease && {
        entry: lease.entry,
        cap: { index: lease.entry.index, from: timeKey(now), limit: limit ?? 0 },
      };
      const created = this.#created;
      try {
        const update = { transaction, decide: () => this.#reserveIds(source, created), take };
        if (!(await repository.update(agent.settings, update))) throw tooManyOpenTasks(agent.settings);
        this.lease ??= lease;
        return;
      } catch (error) {
        this.#failed('write', error, agent.hasOwnership);
      }
    }
    if (limit === undefined) return;
    this.#holdsLocalSlot = localSlots.take(agent.name, this.client, this, limit, now);
    if (!this.#holdsLocalSlot) throw tooManyOpenTasks(agent.settings);
  }

  /** Gives back the send's slot. `openTaskId` is the task that it leaves open, if any. */
  release(openTaskId: string | undefined): void {
    this.lease?.release();
    this.lease = undefined;
    if (!this.#holdsLocalSlot) return;
    const { name, tasks } = this.#request.agent.settings;
    this.#deps.localSlots.release(name, this.client, this, openTaskId, Date.now() + silenceTimeout(tasks));
  }

  /** A send that goes on with a known task adds next to nothing, and is never refused for room. */
  #checkRoom(): Promise<void> | undefined {
    const { agent, call, caller } = this.#request;
    if (!isSend(call.method) || this.transaction.task?.lifecycle) return undefined;
    return this.#deps.capacity?.admit({
      agent: agent.name,
      caller,
      bytes: TASK_BYTES,
      isOptional: !agent.hasOwnership,
    });
  }

  #reserveIds(source: ObservationSource, before: { task: boolean; context: boolean }): Decision {
    const { agent, call } = this.#request;
    const { task, context, hasContext } = this.transaction;
    // Another caller may have taken an id since the check.
    if (this.mustOwn !== undefined) requireOwner(agent, call, this.mustOwn, this.transaction, []);
    if (!tracksContexts(agent)) return { task, context };

    const contextIsFree = !context || (context.owner === undefined && agent.hasOwnership);
    const createsTask = call.picksTaskId === true && (before.task || !task);
    this.#created = { task: createsTask, context: hasContext && (before.context || contextIsFree) };
    const ids = { taskId: createsTask ? call.taskId : undefined, contextId: call.contextId };
    const mention: Observation = { source, kind: 'mention', at: source.requestedAt, starts: true, writeId: '', ...ids };
    const staysAnonymous = this.#isAnonymousContext && contextIsFree;
    const records = { task, context: staysAnonymous ? { ...context, owner: ANONYMOUS, usedAt: 0, dueAt: 0 } : context };
    const reserved = applyObservation(records, mention, agent.settings.tasks, this.#created.context);
    return { task: reserved.task ?? task, context: reserved.context };
  }

  /** A public agent's contexts have no owner, and most have no record. Only their tasks show who began them. */
  async #hasAnonymousTask(contextId: string): Promise<boolean> {
    const { store } = this.#deps.repository;
    const { name } = this.#request.agent;
    const [members = []] = await store.range(name, [contextName(contextId)], { limit: CONTEXT_TASKS_READ });
    return members.length > 0 && (await store.read(name, members.map(nameOf))).map(readTask).some(isAnonymous);
  }

  /** A public agent's contexts had no record while it had one replica, and must stay there when a second is added. */
  async #latestReplica(contextId: string): Promise<string | undefined> {
    const { store } = this.#deps.repository;
    const { name } = this.#request.agent;
    const [members = []] = await store.range(name, [contextName(contextId)], { limit: 1, descending: true });
    return members.length > 0 ? readTask((await store.read(name, members.map(nameOf)))[0])?.replica : undefined;
  }

  /** Only an agent that is known never to have had an owner can do without the store. */
  get #failsClosed(): boolean {
    return this.#request.agent.hasOwnership || this.hasOwners !== false;
  }

  /**
   * Owners that still wait in memory are written first, or their ids would look free. A full store takes none
   * of them, and a call on one task is served all the same unless that task is among them.
   */
  #read(names: readonly string[]) {
    const { repository, recorder } = this.#deps;
    const { name } = this.#request.agent;
    if (!this.#failsClosed || !recorder.isBehind(name)) return repository.store.read(name, names);
    const { method, taskId } = this.#request.call;
    const unlessUnaffected = (error: unknown) => {
      if (isSend(method) || taskId === undefined || recorder.waitsFor(name, { taskId })) throw error;
    };
    return recorder
      .catchUp(name)
      .catch(unlessUnaffected)
      .then(() => repository.store.read(name, names));
  }

  #failed(operation: 'read' | 'write', error: unknown, failsClosed: boolean): void {
    if (error instanceof Refusal) throw error;
    this.#deps.repository.metrics.storeError(operation);
    if (failsClosed) throw storeUnavailable(error);
  }
}

/** Whether the agent's new contexts get records: for their owner, or for the replica that holds them. */
function tracksContexts({ settings, hasOwnership }: TaskAgent): boolean {
  return hasOwnership || pinsContexts(settings);
}
