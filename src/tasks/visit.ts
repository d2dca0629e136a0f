import type { AgentEvent } from '../model/agent-event.js';
import type { Awaitable } from '../model/awaitable.js';
import { type Call, isSend, isStreaming } from '../model/call.js';
import type { TraceRef } from '../model/call-report.js';
import type { Caller } from '../model/caller.js';
import { clientKey } from '../model/client-key.js';
import { isTerminal, isWaitingOnCaller, type TaskState } from '../model/task-state.js';
import { findHidden } from './admission.js';
import { Claim } from './claim.js';
import { afterLoss } from './decisions.js';
import type { Desk } from './desk.js';
import { Folio } from './folio.js';
import { claimantOf, requiredOwner, wouldBeShown } from './ownership.js';
import { isFinished, isOpen, isOwnerRecord, turnOf } from './records.js';
import { patience, quietPeriod } from './schedule.js';
import { kindOf, newMark, type Sighting, type Witness } from './sighting.js';
import type { Lease } from './slots.js';
import type { Route, TaskAgent, Visit } from './types.js';

/** A stream waits once this many of its writes are queued. */
const MAX_QUEUED_WRITES = 16;

export class CallVisit implements Visit {
  readonly replica: string | undefined;
  readonly origin: TraceRef | undefined;
  readonly #folio: Folio;
  readonly #storeIsUp: boolean;
  readonly #answers: number | undefined;
  #witness: Witness | undefined;
  #claim: Claim | undefined;
  /** The ids that are known to be the caller's, and the state last reported. */
  #taskId: string | undefined;
  #contextId: string | undefined;
  #state: TaskState | undefined;
  /** When an event was last recorded. Apart from `#presentAt`, or news just after a keep-alive would be skipped. */
  #sightedAt = 0;
  #presentAt = 0;
  #lastWrite: Promise<void> | undefined;
  #queuedWrites = 0;
  #closed = false;

  /** `folio` is undefined when the call's records could not be read. */
  constructor(
    private readonly desk: Desk,
    private readonly agent: TaskAgent,
    private readonly call: Call,
    private readonly caller: Caller | undefined,
    private readonly address: string,
    folio: Folio | undefined,
  ) {
    this.#folio = folio ?? new Folio();
    this.#storeIsUp = folio !== undefined;
    const task = folio?.task;
    this.replica = task?.replica ?? folio?.context?.replica;
    this.origin = task?.origin;
    if (task && !isOwnerRecord(task) && (task.owner !== undefined || !agent.hasOwnership)) {
      this.#taskId = task.id;
      this.#contextId = task.contextId;
    }
    if (!task?.life || !isSend(call.method)) return;
    const reopens = call.picksTaskId && isFinished(task.life);
    if (reopens || isWaitingOnCaller(task.life.step.state)) this.#answers = turnOf(task.life);
  }

  get masksNotFound(): boolean {
    return this.agent.hasOwnership ? this.agent.settings.ownership === 'adopt' : this.#publicOwners === true;
  }

  get filtersList(): boolean {
    return this.call.method === 'ListTasks' && !this.agent.hasOwnership && this.#publicOwners !== false;
  }

  /** Whether a public agent has owners to honour. Undefined until the store has said. */
  get #publicOwners(): boolean | undefined {
    return requiredOwner(this.agent, this.caller) !== undefined && this.desk.book.hasOwners.get(this.agent.name);
  }

  findHidden(tasks: readonly AgentEvent[]): Promise<boolean[]> {
    return findHidden(this.desk, this.agent, tasks, requiredOwner(this.agent, this.caller));
  }

  claim({ replica, trace, askable }: Route): Awaitable<void> {
    const { agent, call, caller } = this;
    const sends = isSend(call.method);
    // The address of an anonymous caller is stored only where a quota needs it.
    const counted = sends && !caller && agent.settings.maxOpenTasksPerCaller !== undefined;
    this.#witness = {
      via: 'call',
      askedAt: Date.now(),
      sends,
      claimant: claimantOf(agent, caller, sends && (call.taskId === undefined || call.picksTaskId === true)),
      mustOwn: requiredOwner(agent, caller),
      checksContext: this.#publicOwners,
      pickable: call.picksTaskId || agent.takesPickedTaskIds || undefined,
      client: counted ? clientKey(caller, this.address) : undefined,
      replica,
      tenant: call.tenant,
      dialect: call.dialect,
      askable,
      trace,
    };
    if (!sends || !Claim.isNeeded(agent, call)) return;
    this.#claim ??= new Claim(this.desk, agent, call, clientKey(caller, this.address));
    if (agent.settings.maxOpenTasksPerCaller !== undefined && !this.#closed) this.desk.lasting.add(this);
    const made = this.#claim.make(this.#folio, this.#witness, this.#storeIsUp);
    // The caller can leave while its slot is being taken.
    if (made instanceof Promise) return made.then(() => (this.#closed ? this.close() : undefined));
  }

  observe(event: AgentEvent): Awaitable<void> {
    const witness = this.#witness;
    if (!witness) return;
    if (event.kind === 'error') return event.taskNotFound ? this.#noteLoss(witness) : undefined;
    const { call, agent } = this;
    const kind = kindOf(event);
    // A reply that names no task, such as a push config, still lets its caller adopt the call's.
    const taskId = event.taskId ?? this.#taskId ?? (kind !== 'mention' || witness.claimant ? call.taskId : undefined);
    const contextId = event.contextId ?? this.#contextId ?? (witness.sends ? call.contextId : undefined);
    if (taskId === undefined && contextId === undefined) return;

    const at = Date.now();
    const { state } = event;
    const introduces = (taskId !== undefined && taskId !== this.#taskId) || contextId !== this.#contextId;
    const routine = kind !== 'snapshot' && !event.final && (state === undefined || state === this.#state);
    if (!introduces && routine && at - this.#sightedAt < quietPeriod(agent.settings.tasks)) return;

    const sighting: Sighting = {
      witness,
      kind,
      at,
      taskId,
      contextId,
      state,
      statusAt: event.statusAt,
      outputSize: event.outputSize,
      previous: this.#state,
      starts: witness.sends && (call.picksTaskId === true || taskId !== call.taskId),
      answers: this.#answers,
      conclusive: event.final === true || !isStreaming(call.method),
      mark: newMark(),
    };
    this.#taskId = taskId ?? this.#taskId;
    this.#contextId = contextId;
    this.#state = state ?? this.#state;
    if (kind !== 'mention') this.#sightedAt = at;
    if (isStreaming(call.method) && !this.#closed) this.desk.lasting.add(this);

    const freesSlot = agent.settings.maxOpenTasksPerCaller !== undefined && state !== undefined && isTerminal(state);
    if (freesSlot && taskId) this.desk.localSlots.release(agent.name, clientKey(this.caller, this.address), taskId);
    const written = this.#inTurn(() => this.#record(sighting));
    if (introduces || freesSlot || this.#queuedWrites > MAX_QUEUED_WRITES) return written;
  }

  #record(sighting: Sighting): Awaitable<void> {
    const claim = this.#claim;
    // From here the task's own entry holds the slot, unless a stream may yet start one.
    const lease = sighting.kind !== 'mention' || sighting.conclusive ? claim?.lease : undefined;
    if (claim && lease) claim.lease = undefined;
    if (!lease) return this.desk.recorder.record(this.agent.settings, this.#folio, sighting);
    return this.#handOver(sighting, lease);
  }

  async #handOver(sighting: Sighting, lease: Lease): Promise<void> {
    try {
      await this.desk.recorder.record(this.agent.settings, this.#folio, sighting, lease.entry);
    } catch (conflict) {
      lease.release();
      throw conflict;
    }
  }

  #noteLoss({ replica, askable, tenant }: Witness): void {
    const { desk, agent, call } = this;
    const folio = this.#folio;
    const { task } = folio;
    if (!task?.life || !(call.method === 'GetTask' || (call.method === 'CancelTask' && isOpen(task.life)))) return;
    if (!wouldBeShown(task, { caller: this.caller, askable }) || replica !== task.replica || tenant !== task.tenant)
      return;
    folio.turnTo(task.id, undefined);
    void this.#inTurn(async () => {
      try {
        await desk.book.revise(agent.settings, { folio, decide: () => afterLoss(folio, agent.settings.tasks) });
      } catch {
        desk.monitor.storeError('write');
      }
    });
  }

  /** Keeps a call's writes in order, and lets shutdown wait for those that the call does not. */
  #inTurn(write: () => Awaitable<void>): Awaitable<void> {
    const result = this.#lastWrite ? this.#lastWrite.then(write) : write();
    if (!(result instanceof Promise)) return;
    const finish = () => {
      this.desk.writing.remove(place);
      if (--this.#queuedWrites === 0) this.#lastWrite = undefined;
    };
    const settled = result.then(finish, finish);
    this.#queuedWrites++;
    this.#lastWrite = settled;
    const place = this.desk.writing.add(settled);
    return result;
  }

  /** An open stream would tell of any change, so its task is neither unobserved nor in need of a follow-up. */
  keepAlive(at: number): void {
    this.#claim?.lease?.keepAlive(at);
    const witness = this.#witness;
    if (!witness || this.#sightedAt === 0) return;
    if (at - Math.max(this.#sightedAt, this.#presentAt) < patience(this.agent.settings.tasks) / 2) return;
    this.#presentAt = at;
    if (!isOpen(this.#folio.task?.life)) return;
    void this.#inTurn(() => this.#record({ witness, kind: 'presence', at, taskId: this.#taskId, mark: '' }));
  }

  close(): void {
    this.#closed = true;
    this.desk.lasting.delete(this);
    this.#claim?.close(this.#state && !isTerminal(this.#state) ? this.#taskId : undefined);
  }
}
