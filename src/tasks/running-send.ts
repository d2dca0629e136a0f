import { randomUUID } from 'node:crypto';
import type { AgentSettings } from '../config/settings.js';
import type { TaskCall } from './admission.js';
import type { ObservationSource } from './lifecycle/observation.js';
import { isOpen, type Lifecycle, type TaskRecord } from './lifecycle/records.js';
import type { TaskRepository } from './storage/repository.js';
import { TaskTransaction } from './storage/transaction.js';

export const SEND_ID_PREFIX = 'send:';
/** A quicker send is over before anyone could look, and costs no write. */
export const SHOW_SEND_AFTER_MS = 500;
/** How long the record outlives a gateway that died. */
const LEASE_MS = 30_000;
const RETRY_MS = 1_000;
/** Most tasks that are seen elsewhere are seen early, so the pause between looks grows with the send's age. */
const LOOK = { minMs: 250, partOfAge: 0.1 };

/** The task that a notification to the send's webhook has named, if one has. */
type NotifiedTaskId = () => Promise<string | undefined>;

/** A send that is timed out before `stuckAfter` would never be seen as stuck. */
function stuckAfter({ tasks, timeouts }: AgentSettings): number {
  const limit = Math.min(tasks.stuckAfter, tasks.maxAge ?? Infinity);
  return limit < timeouts.response ? limit : (timeouts.response * 2) / 3;
}

/** A record that stands for a blocking send's task until the agent names it, so that gauges and lists show the work. */
export class RunningSend {
  readonly #id = SEND_ID_PREFIX + randomUUID();
  readonly #transaction = new TaskTransaction(this.#id);
  readonly #repository: TaskRepository;
  readonly #request: TaskCall;
  readonly #source: ObservationSource;
  /** That of the call's task, before the send. */
  readonly #before: Lifecycle | undefined;
  readonly #notifiedTaskId: NotifiedTaskId | undefined;
  #lookAt = 0;
  #writeAt = 0;
  #isRemoved = false;
  #written: Promise<void> = Promise.resolve();

  constructor(
    repository: TaskRepository,
    request: TaskCall,
    source: ObservationSource,
    before?: Lifecycle,
    notifiedTaskId?: NotifiedTaskId,
  ) {
    this.#before = before;
    this.#notifiedTaskId = notifiedTaskId;
    this.#repository = repository;
    this.#request = request;
    this.#source = source;
  }

  /** Keeps the record true. It gives way to the task's own, when a webhook or a poll shows the task before the reply. */
  renew(now: number): void {
    if (this.#isRemoved || now < this.#lookAt) return;
    if (this.#request.call.taskId !== undefined || this.#notifiedTaskId) void this.#look(now);
    else this.#writeIfDue(now);
  }

  /** Never rejects. A record that cannot be deleted lapses by itself. */
  remove(): Promise<void> {
    const isStored = !this.#isRemoved && this.#writeAt > 0;
    this.#isRemoved = true;
    return isStored ? this.#write(undefined) : this.#written;
  }

  async #look(now: number): Promise<void> {
    this.#lookAt = Infinity;
    if (await this.#isNamed().catch(() => false)) return this.remove();
    const pause = Math.max(LOOK.minMs, (now - this.#source.requestedAt) * LOOK.partOfAge);
    this.#lookAt = now + Math.min(pause, LEASE_MS / 6);
    this.#writeIfDue(now);
  }

  /** Whether the send's task has a record of its own by now. */
  async #isNamed(): Promise<boolean> {
    const { agent, call } = this.#request;
    const id = call.taskId ?? (await this.#notifiedTaskId?.());
    if (id === undefined) return false;
    const lifecycle = (await this.#repository.read(agent.name, new TaskTransaction(id))).task?.lifecycle;
    // The id may be that of a finished task which is being run again.
    return lifecycle !== undefined && (isOpen(lifecycle) || lifecycle.startedAt !== this.#before?.startedAt);
  }

  /** Writes the record when it is new, has become stuck, or needs its lease renewed. */
  #writeIfDue(now: number): void {
    if (this.#isRemoved || now < this.#writeAt) return;
    const stuckAt = this.#source.requestedAt + stuckAfter(this.#request.agent.settings);
    this.#writeAt = Math.min(now + LEASE_MS / 3, stuckAt > now ? stuckAt : Infinity);
    void this.#write(this.#record(now, now >= stuckAt));
  }

  #write(task: TaskRecord | undefined): Promise<void> {
    const update = { transaction: this.#transaction, decide: () => ({ task }) };
    this.#written = this.#written.then(async () => {
      try {
        await this.#repository.update(this.#request.agent.settings, update);
      } catch {
        this.#repository.metrics.storeError('write');
        this.#writeAt = Math.min(this.#writeAt, Date.now() + RETRY_MS);
      }
    });
    return this.#written;
  }

  #record(now: number, isStuck: boolean): TaskRecord {
    const { requestedAt: at, replica, release, trace, newOwner } = this.#source;
    return {
      id: this.#id,
      unnamed: true,
      contextId: this.#request.call.contextId,
      owner: newOwner?.id,
      ownerName: this.#request.caller?.name,
      replica,
      release,
      origin: trace,
      lineage: this.#source.lineage?.applyTo(undefined, true),
      usedAt: now,
      dueAt: now + LEASE_MS,
      lifecycle: {
        current: { state: 'working', at, via: 'implied' },
        startedAt: at,
        updatedAt: at,
        liveness: { movedAt: at, seenAt: now, progressAt: at, condition: isStuck ? 'stuck' : undefined },
      },
    };
  }
}
