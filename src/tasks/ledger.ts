import type { AgentSettings } from '../config/settings.js';
import type { AgentEvent } from '../model/agent-event.js';
import type { Awaitable } from '../model/awaitable.js';
import type { Call } from '../model/call.js';
import type { Caller } from '../model/caller.js';
import type { Logger } from '../model/logger.js';
import type { MetricsSink, TaskCounts } from '../model/metrics-sink.js';
import { Refusal } from '../model/refusal.js';
import { Slab } from '../model/slab.js';
import { admit } from './admission.js';
import { Book } from './book.js';
import { afterLoss } from './decisions.js';
import type { Desk } from './desk.js';
import { Folio } from './folio.js';
import { listTasks, unsettledTasks } from './lists.js';
import { MAX_OWNER_RECORDS } from './owner-records.js';
import { claimantOf, requiredOwner, storeUnavailable, wouldBeShown } from './ownership.js';
import { Recorder } from './recorder.js';
import { countTasks, describeTask, findTasks } from './reports.js';
import { kindOf, newMark, type Sighting, type Witness } from './sighting.js';
import { LocalSlots } from './slots.js';
import type { TaskStore } from './store.js';
import { Sweeper } from './sweeper.js';
import type {
  AskAgent,
  Asker,
  Hearsay,
  Refresh,
  TaskAgent,
  TaskDetail,
  TaskFilter,
  TaskList,
  TaskPage,
  Visit,
} from './types.js';
import { CallVisit } from './visit.js';

const TICK_MS = 100;

interface LedgerOptions {
  readonly store: TaskStore;
  readonly monitor: MetricsSink;
  readonly log: Logger;
  readonly agents: () => ReadonlyMap<string, AgentSettings>;
  readonly ask: AskAgent;
  readonly maxOwnerRecords?: number;
}

/** Knows every task that has passed through: whose it is, where it lives and what has become of it. */
export class Ledger {
  readonly #store: TaskStore;
  readonly #agents: LedgerOptions['agents'];
  readonly #desk: Desk;
  readonly #sweeper: Sweeper;
  #timer: NodeJS.Timeout | undefined;

  constructor({ store, monitor, log, agents, ask, maxOwnerRecords = MAX_OWNER_RECORDS }: LedgerOptions) {
    const book = new Book(store, monitor, (agent, at) => this.#sweeper.wakeBy(agent, at));
    const recorder = new Recorder(book, monitor, log);
    this.#store = store;
    this.#agents = agents;
    this.#desk = { book, recorder, monitor, localSlots: new LocalSlots(), lasting: new Set(), writing: new Slab() };
    this.#sweeper = new Sweeper(this.#desk, agents, ask, log, maxOwnerRecords);
  }

  /** Starts the background work: follow-ups, deletion, and writes left over from an outage. */
  start(): void {
    this.#timer ??= setInterval(() => {
      const now = Date.now();
      for (const visit of this.#desk.lasting) visit.keepAlive(now);
      void this.#desk.recorder.catchUpAll();
      this.#sweeper.tick(now);
    }, TICK_MS).unref();
  }

  /** Resolves when all that can be stored is. The store's database or connection stays open. */
  async close(): Promise<void> {
    clearInterval(this.#timer);
    await Promise.all([this.#sweeper.stop(), ...this.#desk.writing.list()]);
    await this.#desk.recorder.close();
    await this.#store.flush();
  }

  /** Writes nothing. Throws TASK_NOT_FOUND or STORE_UNAVAILABLE. */
  check(agent: TaskAgent, call: Call, caller: Caller | undefined, address: string): Awaitable<Visit> {
    const desk = this.#desk;
    const folio = admit(desk, agent, call, requiredOwner(agent, caller));
    if (folio instanceof Promise) return folio.then((read) => new CallVisit(desk, agent, call, caller, address, read));
    return new CallVisit(desk, agent, call, caller, address, folio);
  }

  /** The page that answers a ListTasks call. Undefined when the call is to be forwarded as it is. */
  async list(
    agent: TaskAgent,
    call: Call,
    caller: Caller | undefined,
    refresh: Refresh,
  ): Promise<TaskList | undefined> {
    const query = call.list;
    if (!agent.hasOwnership || !query) return undefined;
    const { recorder } = this.#desk;
    const owner = requiredOwner(agent, caller);
    // Filters and order go by what was last seen, and a task that nobody watches may have moved on.
    const unsettled = await this.#reading(async () => {
      if (recorder.isBehind(agent.name)) await recorder.catchUp(agent.name);
      return query.pageToken ? [] : unsettledTasks(this.#store, agent.name, call, owner);
    });
    if (unsettled.length > 0) await refresh(unsettled);
    return this.#reading(() => listTasks(this.#store, agent.name, call, query, owner));
  }

  /** Records a webhook, or a task that was fetched for a list. Throws only OWNER_CONFLICT. */
  async observe(name: string, event: AgentEvent, hearsay: Hearsay = {}): Promise<void> {
    const settings = this.#agents().get(name);
    const { taskId, contextId, state, statusAt, outputSize } = event;
    if (!settings || taskId === undefined || event.kind === 'error') return;
    const at = Date.now();
    const witness = witnessOf(settings, hearsay, at);
    const starts = hearsay.call?.sentAt !== undefined;
    const sighting: Sighting = {
      witness,
      kind: kindOf(event),
      at,
      taskId,
      contextId,
      state,
      statusAt,
      outputSize,
      starts,
      mark: newMark(),
    };
    const folio = Folio.of(taskId);
    try {
      await this.#desk.book.read(name, folio);
    } catch {
      this.#desk.monitor.storeError('read');
      return this.#desk.recorder.defer(settings, sighting);
    }
    // A webhook sends a task's updates in order, so each follows the state that is known.
    const previous = witness.via === 'webhook' ? folio.task?.life?.step.state : undefined;
    await this.#desk.recorder.record(settings, folio, { ...sighting, previous });
  }

  /** The agent, asked for a task in a list, says that it has no such task. Never rejects. */
  async gone(name: string, taskId: string, asker: Asker): Promise<void> {
    const settings = this.#agents().get(name);
    if (!settings) return;
    const { book, monitor } = this.#desk;
    try {
      const folio = await book.read(name, Folio.of(taskId));
      if (!folio.task || !wouldBeShown(folio.task, asker)) return;
      await book.revise(settings, { folio, decide: () => afterLoss(folio, settings.tasks) });
    } catch {
      monitor.storeError('write');
    }
  }

  counts(): Promise<Map<string, TaskCounts>> {
    return this.#reading(() => countTasks(this.#store, [...this.#agents().keys()]));
  }

  /** Newest status first. */
  find(filter: TaskFilter, page: { cursor?: string; limit: number }): Promise<TaskPage> {
    const agents = [...this.#agents().keys()].filter((name) => !filter.agent || name === filter.agent);
    return this.#reading(() => findTasks(this.#store, agents, filter, page));
  }

  async get(agent: string, id: string): Promise<TaskDetail | undefined> {
    return this.#agents().has(agent) ? this.#reading(() => describeTask(this.#store, agent, id)) : undefined;
  }

  async #reading<T>(read: () => Promise<T>): Promise<T> {
    try {
      return await read();
    } catch (error) {
      if (error instanceof Refusal) throw error;
      this.#desk.monitor.storeError('read');
      throw storeUnavailable(error);
    }
  }
}

function witnessOf(settings: AgentSettings, { call, askedAt, replica, trace }: Hearsay, now: number): Witness {
  if (!call) return { via: askedAt === undefined ? 'webhook' : 'list', askedAt: askedAt ?? now, replica, trace };
  const { caller, hasOwnership, askable, dialect, tenant, sentAt } = call;
  const agent = { name: settings.name, settings, hasOwnership };
  const claimant = claimantOf(agent, caller, sentAt !== undefined);
  const mustOwn = requiredOwner(agent, caller);
  return { via: 'webhook', askedAt: sentAt ?? now, claimant, mustOwn, replica, trace, askable, dialect, tenant };
}
