import type { AgentEvent } from '../model/agent-event.js';
import { isSend, isStreaming } from '../model/call.js';
import type { TraceRef } from '../model/call-report.js';
import { Refusal } from '../model/refusal.js';
import type { TaskScope } from '../model/task-scope.js';
import { isTerminal, isWaitingOnCaller, type TaskState } from '../model/task-state.js';
import type { Slab } from '../util/slab.js';
import type { AdmissionDeps, TaskAdmission, TaskCall } from './admission.js';
import type { DetachedSends } from './detached-sends.js';
import { kindOf, newWriteId, type Observation, type ObservationSource } from './lifecycle/observation.js';
import { isFinished, isOpen, isOwnerRecord, type TaskRecord, transitionCount } from './lifecycle/records.js';
import { minWriteInterval, taskExpiry } from './lifecycle/schedule.js';
import type { SendLineage } from './lineage/send.js';
import { newOwnerOf, wouldBeShown } from './ownership.js';
import { RunningSend, SHOW_SEND_AFTER_MS } from './running-send.js';

/** A stream waits once this many of its writes are queued. */
const MAX_QUEUED_WRITES = 16;

export interface TrackerDeps extends AdmissionDeps {
  /** Open streams, and sends that have not been answered. */
  readonly keptAlive: Slab<TaskTracker>;
  readonly detachedSends: DetachedSends;
  /** What shutdown waits for. */
  readonly pendingWrites: Slab<Promise<unknown>>;
  /** Logs a failure that no call waits for. */
  readonly report: (error: unknown) => void;
}

/** Where a call is about to go. */
export interface Destination {
  readonly replica: string;
  readonly release?: string;
  readonly trace?: TraceRef;
  /** False when the call forwards the caller's credential, without which the gateway could not poll its task. */
  readonly pollable: boolean;
  readonly scope?: TaskScope;
  readonly lineage?: SendLineage;
}

/** Records what an agent says about tasks in reply to one admitted call. */
export class TaskTracker {
  /** The replica that holds the call's task or context, as far as `affinity` ties them to one. */
  readonly replica: string | undefined;
  /** The span that started the call's task. */
  readonly origin: TraceRef | undefined;
  /** Set for a send with a relayed webhook: the task that a notification has named, if one has. */
  notifiedTaskId: (() => Promise<string | undefined>) | undefined;
  readonly #deps: TrackerDeps;
  readonly #request: TaskCall;
  readonly #admission: TaskAdmission;
  readonly #answers: number | undefined;
  #lineage: SendLineage | undefined;
  #source: ObservationSource | undefined;
  #abort: ((refusal: Refusal) => void) | undefined;
  /** The ids that are known to be the caller's, and the state last reported. */
  #taskId: string | undefined;
  #contextId: string | undefined;
  #state: TaskState | undefined;
  #statusAt: number | undefined;
  /** Two times, or an event just after a keep-alive would be skipped as a repeat. */
  #observedAt = 0;
  #keptAliveAt = 0;
  #lastWrite: Promise<void> | undefined;
  #queuedWrites = 0;
  #closed = false;
  #keptAlivePlace: number | undefined;
  /** The call is a blocking send that the agent has not answered. */
  #isBlocked = false;
  /** How that send is shown: by a record of its own, or as work on the task that was waiting in this state. */
  #runningSend: RunningSend | undefined;
  #leftState: TaskState | undefined;
  #releaseDetached: (() => void) | undefined;

  constructor(deps: TrackerDeps, request: TaskCall, admission: TaskAdmission) {
    this.#deps = deps;
    this.#request = request;
    this.#admission = admission;
    const { task, context } = admission.transaction;
    const { affinity } = request.agent.settings;
    const ofContext = affinity === 'context' ? (context?.replica ?? admission.contextReplica) : undefined;
    this.replica = affinity === 'off' ? undefined : (task?.replica ?? ofContext);
    this.origin = task?.origin;
    if (task && !isOwnerRecord(task) && (task.owner !== undefined || !request.agent.hasOwnership)) {
      this.#taskId = task.id;
      this.#contextId = task.contextId;
    }
    if (!task?.lifecycle || !isSend(request.call.method)) return;
    if (isFinished(task.lifecycle) || isWaitingOnCaller(task.lifecycle.current.state))
      this.#answers = transitionCount(task.lifecycle);
  }

  /** Read before the call is sent. */
  get continuesOpenTask(): boolean {
    return this.#request.call.taskId !== undefined && isOpen(this.#admission.transaction.task?.lifecycle);
  }

  /** The call's task, as last read or written. */
  get record(): TaskRecord | undefined {
    return this.#admission.transaction.task;
  }

  /** The agent's own "task not found" must be replaced, or its wording would tell a missing task from someone else's. */
  get masksNotFound(): boolean {
    const { hasOwnership, settings } = this.#request.agent;
    return hasOwnership ? settings.ownership === 'adopt' : this.#admission.hasOwners === true;
  }

  /** The call is a forwarded list on an agent that may have owners, so its reply must go through `findHidden`. */
  get filtersList(): boolean {
    const { agent, call } = this.#request;
    return call.method === 'ListTasks' && !agent.hasOwnership && this.#admission.hasOwners !== false;
  }

  findHidden(tasks: readonly AgentEvent[]): Promise<boolean[]> {
    return this.#admission.findHidden(tasks);
  }

  /**
   * Call before each try at a replica. Rejects with TASK_NOT_FOUND, TOO_MANY_OPEN_TASKS or STORE_UNAVAILABLE.
   * `abort` must end the call: it is used when a write that nothing waits for finds that the task is someone else's.
   */
  async begin(
    { replica, release, trace, pollable, scope, lineage }: Destination,
    abort: (refusal: Refusal) => void,
  ): Promise<void> {
    const { agent, call, caller } = this.#request;
    const admission = this.#admission;
    const sends = isSend(call.method);
    const hasQuota = sends && agent.settings.maxOpenTasksPerCaller !== undefined;
    this.#abort = abort;
    this.#lineage = lineage;
    if (trace) lineage?.open(trace.spanId);
    this.#source = {
      via: 'call',
      requestedAt: Date.now(),
      isSend: sends,
      newOwner: newOwnerOf(agent, caller, sends && (call.taskId === undefined || call.picksTaskId === true)),
      mustOwn: admission.mustOwn,
      checksContext: admission.hasOwners,
      pickable: call.picksTaskId || agent.takesPickedTaskIds || undefined,
      // The address of an anonymous caller is stored only where a quota needs it.
      client: hasQuota && !caller ? admission.client : undefined,
      replica: agent.settings.affinity === 'off' ? undefined : replica,
      release,
      continuesTask: call.taskId !== undefined && !call.picksTaskId,
      tenant: call.tenant,
      dialect: call.dialect,
      pollable,
      callerId: caller?.id,
      scope,
      trace,
      lineage,
    };
    if (hasQuota || call.method === 'SendMessage') this.#keepTicking();
    if (sends) await admission.reserve(this.#source);
    this.#isBlocked = call.method === 'SendMessage';
    // The caller can leave while its slot is being taken.
    if (this.#closed) this.close();
  }

  /** The caller has left. True when its blocking send may go on, so that the task and its ending are still learnt. */
  detach(): boolean {
    if (!this.#isBlocked || this.#closed) return false;
    this.#releaseDetached ??= this.#deps.detachedSends.take(this.#request.agent.name, this.#admission.client);
    return this.#releaseDetached !== undefined;
  }

  /**
   * Never throws. A promise means that the event's bytes must wait for it, as they do for tokens and for every id
   * that is new to the call. It rejects with OWNER_CONFLICT, but never because the store is down.
   */
  observe(event: AgentEvent): Promise<void> | undefined {
    const unblocked = this.#isBlocked ? this.#unblock(event.state === undefined) : undefined;
    const recorded = this.#observe(event);
    return unblocked ? Promise.all([unblocked, recorded, this.#lastWrite]).then(() => {}) : recorded;
  }

  #observe(event: AgentEvent): Promise<void> | undefined {
    const source = this.#source;
    if (!source) return;
    if (event.kind === 'error') return event.taskNotFound ? void this.#recordNotFound(source) : undefined;
    const { call, agent } = this.#request;
    const kind = kindOf(event);
    // A reply that names no task, such as a push config, still lets its caller adopt the call's.
    const taskId = event.taskId ?? this.#taskId ?? (kind !== 'mention' || source.newOwner ? call.taskId : undefined);
    const contextId = event.contextId ?? this.#contextId ?? (source.isSend ? call.contextId : undefined);
    const usage = taskId !== undefined || source.isSend ? event.usage : undefined;
    if (taskId === undefined && contextId === undefined && !usage) return;

    const at = Date.now();
    const { state } = event;
    const hasNewId = (taskId !== undefined && taskId !== this.#taskId) || contextId !== this.#contextId;
    const isRepeat = !usage && kind !== 'snapshot' && !event.final && (state === undefined || state === this.#state);
    if (!hasNewId && isRepeat && at - this.#observedAt < minWriteInterval(agent.settings.tasks)) return;

    const observation: Observation = {
      source,
      kind,
      at,
      taskId,
      contextId,
      state,
      statusAt: event.statusAt,
      outputSize: event.outputSize,
      reason: event.reason,
      previous: this.#state,
      previousStatusAt: this.#statusAt,
      starts: source.isSend && (call.picksTaskId === true || taskId !== call.taskId),
      answers: this.#answers,
      conclusive: event.final === true || !isStreaming(call.method),
      usage,
      payer: usage && (this.#lineage?.root ?? this.#request.caller),
      isWholeReply: !isStreaming(call.method),
      writeId: newWriteId(),
    };
    this.#taskId = taskId ?? this.#taskId;
    this.#contextId = contextId;
    this.#state = state ?? this.#state;
    this.#statusAt = event.statusAt ?? this.#statusAt;
    if (kind !== 'mention') this.#observedAt = at;
    if (isStreaming(call.method)) this.#keepTicking();

    const freesSlot = agent.settings.maxOpenTasksPerCaller !== undefined && state !== undefined && isTerminal(state);
    if (freesSlot && taskId) this.#deps.localSlots.release(agent.name, this.#admission.client, taskId);
    // The caller's next call must find this state, and a read does not see a write that is queued behind another.
    const endsTurn = state !== undefined && (isTerminal(state) || isWaitingOnCaller(state));
    const waits =
      hasNewId ||
      usage !== undefined ||
      freesSlot ||
      (endsTurn && this.#queuedWrites > 0) ||
      this.#queuedWrites >= MAX_QUEUED_WRITES;
    const written = this.#enqueue(() => this.#record(observation), waits);
    return waits ? written : undefined;
  }

  /** An open stream or send would report any change, so its task is neither unobserved nor in need of a follow-up. */
  keepAlive(at: number): void {
    this.#admission.lease?.renew(at);
    const source = this.#source;
    if (source && this.#isBlocked && at - source.requestedAt >= SHOW_SEND_AFTER_MS) this.#showBlocked(source, at);
    if (!source || this.#observedAt === 0) return;
    const silence = at - Math.max(this.#observedAt, this.#keptAliveAt);
    if (silence < 2 * minWriteInterval(this.#request.agent.settings.tasks)) return;
    this.#keptAliveAt = at;
    if (!isOpen(this.#admission.transaction.task?.lifecycle)) return;
    void this.#enqueue(() => this.#record({ source, kind: 'keepalive', at, taskId: this.#taskId, writeId: '' }));
  }

  restore(): void {
    const { repository } = this.#deps;
    const write = () => repository.restore(this.#request.agent.settings, this.#admission.transaction);
    if (this.#source) void this.#enqueue(() => write().catch(() => repository.metrics.storeError('write')));
  }

  close(): void {
    this.#closed = true;
    if (this.#keptAlivePlace !== undefined) this.#deps.keptAlive.remove(this.#keptAlivePlace);
    this.#releaseDetached?.();
    this.#keptAlivePlace = this.#releaseDetached = undefined;
    if (this.#isBlocked) void this.#unblock(false);
    this.#admission.release(this.#state && !isTerminal(this.#state) ? this.#taskId : undefined);
    if (this.#lineage) this.#closeLink(this.#lineage);
  }

  /** Whether the link outlives the send follows from the task's record, which may still be on its way. */
  #closeLink(lineage: SendLineage): void {
    const keepMs = taskExpiry(0, this.#request.agent.settings.tasks);
    if (this.#observedAt === 0 || (this.#state && isTerminal(this.#state))) lineage.close(undefined, 0);
    else if (this.#lastWrite) void this.#lastWrite.then(() => lineage.close(this.record, keepMs));
    else lineage.close(this.record, keepMs);
  }

  #keepTicking(): void {
    if (!this.#closed) this.#keptAlivePlace ??= this.#deps.keptAlive.add(this);
  }

  #showBlocked(source: ObservationSource, at: number): void {
    const lifecycle = this.#admission.transaction.task?.lifecycle;
    if (!isOpen(lifecycle) || this.#taskId === undefined) {
      if (this.#observedAt === 0)
        this.#runningSend ??= new RunningSend(
          this.#deps.repository,
          this.#request,
          source,
          lifecycle,
          this.notifiedTaskId,
        );
      this.#runningSend?.renew(at);
    } else if (this.#observedAt === 0) {
      this.#observedAt = at;
      if (!isWaitingOnCaller(lifecycle.current.state)) return;
      this.#leftState = lifecycle.current.state;
      void this.#imply(source, 'working', at);
    }
  }

  /** Takes back what showed a blocking send. `isDeclined`: the agent answered, and said nothing of the task. */
  #unblock(isDeclined: boolean): Promise<void> | undefined {
    const runningSend = this.#runningSend;
    this.#isBlocked = false;
    if (runningSend) return this.#enqueue(() => runningSend.remove());
    if (!this.#leftState || !this.#source) return undefined;
    return isDeclined ? this.#imply(this.#source, this.#leftState, Date.now()) : Promise.resolve();
  }

  #imply(source: ObservationSource, state: TaskState, at: number): Promise<void> {
    const ids = { taskId: this.#taskId, writeId: newWriteId() };
    const step = { state, previous: this.#state, answers: this.#answers, implied: true };
    this.#state = state;
    return this.#enqueue(() => this.#record({ source, kind: 'update', at, ...ids, ...step }));
  }

  #record(observation: Observation): Promise<void> {
    const admission = this.#admission;
    // From here the task's own entry holds the slot, unless a stream may yet start a task.
    const lease = observation.kind !== 'mention' || observation.conclusive ? admission.lease : undefined;
    const { settings } = this.#request.agent;
    const recorded = this.#deps.recorder.record(settings, admission.transaction, observation, lease?.entry);
    if (!lease) return recorded;
    admission.lease = undefined;
    return recorded.catch((conflict) => {
      lease.release();
      throw conflict;
    });
  }

  #recordNotFound({ replica, pollable, tenant, scope }: ObservationSource): void {
    const { agent, call, caller } = this.#request;
    const { transaction } = this.#admission;
    const { task } = transaction;
    const isProof = call.method === 'GetTask' || (call.method === 'CancelTask' && isOpen(task?.lifecycle));
    if (!task?.lifecycle || !isProof || replica !== task.replica || tenant !== task.tenant) return;
    if (!wouldBeShown(task, { caller, pollable, scope })) return;
    void this.#enqueue(() => this.#deps.recorder.recordNotFound(agent.settings, transaction));
  }

  /** Keeps the call's writes in order. The result's failure is handled here unless it `isAwaited`. */
  #enqueue(write: () => Promise<void>, isAwaited = false): Promise<void> {
    const written = this.#lastWrite ? this.#lastWrite.then(write) : write();
    const finish = () => {
      this.#deps.pendingWrites.remove(place);
      if (--this.#queuedWrites === 0) this.#lastWrite = undefined;
    };
    this.#queuedWrites++;
    this.#lastWrite = written.then(finish, (error) => {
      finish();
      if (!isAwaited) this.#failed(error);
    });
    const place = this.#deps.pendingWrites.add(this.#lastWrite);
    return written;
  }

  #failed(error: unknown): void {
    try {
      if (!(error instanceof Refusal)) throw error;
      if (!this.#closed) this.#abort?.(error);
    } catch (unexpected) {
      this.#deps.report(unexpected);
    }
  }
}
