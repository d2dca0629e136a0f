import type { AgentSettings } from '../config/settings.js';
import type { AgentEvent } from '../model/agent-event.js';
import type { Call } from '../model/call.js';
import type { Caller } from '../model/caller.js';
import type { MetricsSink, TaskCounts } from '../model/metrics-sink.js';
import { Refusal } from '../model/refusal.js';
import { messageOf } from '../util/logger.js';
import { Slab } from '../util/slab.js';
import { TaskAdmission } from './admission.js';
import type { BackgroundDeps } from './background/follow-ups.js';
import { Sweeper } from './background/sweeper.js';
import { DetachedSends } from './detached-sends.js';
import { FailureReasons } from './failure-reasons.js';
import { type ObservationSource, observationOf } from './lifecycle/observation.js';
import type { TaskRecord } from './lifecycle/records.js';
import { isOpen } from './lifecycle/records.js';
import { taskExpiry } from './lifecycle/schedule.js';
import { Links, sendsOf } from './lineage/links.js';
import { type Delegation, SendLineage } from './lineage/send.js';
import type { LinkStore } from './lineage/store.js';
import { readTree, type TaskTree } from './lineage/tree.js';
import {
  newOwnerOf,
  type Requester,
  requiredOwner,
  storeUnavailable,
  type TaskAgent,
  wouldBeShown,
} from './ownership.js';
import { listTasks, unsettledTasks } from './queries/lists.js';
import { countTasks, describeTask, fetchTask, findTasks, overviewOf } from './queries/reports.js';
import { countEndings, OpenTaskCounter } from './queries/rollout.js';
import { LocalSlots } from './quota.js';
import { MAX_OWNER_RECORDS } from './storage/owner-records.js';
import { Recorder } from './storage/recorder.js';
import { TaskRepository, type UsageSink } from './storage/repository.js';
import type { TaskStore } from './storage/store.js';
import { TaskTransaction } from './storage/transaction.js';
import { TaskTracker, type TrackerDeps } from './tracker.js';
import type {
  Endings,
  EventOrigin,
  OpenTasks,
  Refresh,
  TaskDetail,
  TaskFilter,
  TaskList,
  TaskOverview,
  TaskPage,
} from './types.js';

const TICK_MS = 100;

interface LedgerOptions
  extends Pick<BackgroundDeps, 'log' | 'agents' | 'poll' | 'shortages'>,
    Pick<TrackerDeps, 'capacity'> {
  readonly store: TaskStore;
  readonly links?: LinkStore;
  readonly metrics: MetricsSink;
  readonly usage?: UsageSink;
  readonly maxOwnerRecords?: number;
}

/** The record of every task that has passed through: its owner, its replica and its states. */
export class Ledger {
  /** The tops of the trees that operators have canceled. No send below one is admitted. */
  stoppedNodes: ReadonlySet<string> = new Set();
  readonly #store: TaskStore;
  readonly #agents: LedgerOptions['agents'];
  readonly #deps: TrackerDeps;
  readonly #sweeper: Sweeper;
  readonly #reasons: FailureReasons;
  readonly #openTasks: OpenTaskCounter;
  readonly #links: Links;
  #restored: Promise<void> | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor({
    capacity,
    shortages,
    store,
    links,
    metrics,
    log,
    agents,
    usage,
    poll,
    maxOwnerRecords = MAX_OWNER_RECORDS,
  }: LedgerOptions) {
    const repository = new TaskRepository(store, metrics, usage);
    const recorder = new Recorder(repository, log);
    const report = (error: unknown) => log.error({ error: messageOf(error) }, 'background work on tasks failed');
    const pendingWrites = new Slab<Promise<unknown>>();
    this.#store = store;
    this.#links = new Links(links, metrics);
    repository.onOpenTaskChanged = (before, after) => {
      if (!before.lineage || before.unnamed) return;
      const open = isOpen(after?.lifecycle) ? after?.lineage : undefined;
      if (open !== before.lineage)
        this.#links.end(sendsOf(before.lineage).filter((id) => !open || !sendsOf(open).includes(id)));
    };
    this.#reasons = new FailureReasons(poll);
    this.#openTasks = new OpenTaskCounter(store);
    this.#agents = agents;
    this.#deps = {
      repository,
      recorder,
      report,
      pendingWrites,
      capacity,
      localSlots: new LocalSlots(),
      keptAlive: new Slab(),
      detachedSends: new DetachedSends(),
    };
    this.#sweeper = new Sweeper({ shortages, repository, recorder, log, agents, poll, maxOwnerRecords });
  }

  /** Starts the background work: keep-alives, follow-ups, retention, and writes left over from an outage. */
  start(): void {
    this.#restored ??= this.#links.restore(this.#store, (agent) => {
      const timing = this.#agents().get(agent)?.tasks;
      // An agent may not have been discovered yet. Its tasks' links still end with them.
      return timing ? taskExpiry(0, timing) : Infinity;
    });
    this.#timer ??= setInterval(() => this.#tick().catch(this.#deps.report), TICK_MS).unref();
  }

  /** Resolves when all that can be stored is. The store's database or connection stays open. */
  async close(): Promise<void> {
    clearInterval(this.#timer);
    await Promise.all([this.#sweeper.stop(), this.#restored, ...this.#deps.pendingWrites.list()]);
    await this.#deps.recorder.close();
  }

  /** The store has lost data. Open streams write their tasks again, and the indexes behind the gauges are mended. */
  recover(): void {
    const { repository, keptAlive } = this.#deps;
    repository.lostAt = Date.now();
    this.#sweeper.repair();
    for (const tracker of keptAlive.list()) tracker.restore();
  }

  /** `parentIds` are the span ids in the send's trace context. */
  lineageOf(agent: string, caller: Caller | undefined, limits: Delegation, parentIds?: string[]): SendLineage {
    return new SendLineage(this.#links, agent, caller, limits, parentIds);
  }

  /** Whether the span id may be that of a link. On a shared store any may, since asking would cost a round trip. */
  mayBeLink(id: string): boolean {
    return this.#links.isShared || this.#links.isLocal(id);
  }

  /** Writes nothing. Rejects with TASK_NOT_FOUND or STORE_UNAVAILABLE. */
  async check(agent: TaskAgent, call: Call, caller: Caller | undefined, address: string): Promise<TaskTracker> {
    const request = { agent, call, caller, address };
    const admission = new TaskAdmission(this.#deps, request);
    await admission.check();
    return new TaskTracker(this.#deps, request, admission);
  }

  /** The page that answers a ListTasks call. Undefined when the call is to be forwarded. */
  async list(
    agent: TaskAgent,
    call: Call,
    caller: Caller | undefined,
    refresh: Refresh,
  ): Promise<TaskList | undefined> {
    const query = call.list;
    if (!agent.hasOwnership || !query) return undefined;
    const { recorder } = this.#deps;
    const owner = requiredOwner(agent, caller);
    // Filters and order go by what was last seen, and a task that nobody follows may have moved on.
    const unsettled = await this.#reading(async () => {
      if (recorder.isBehind(agent.name)) {
        await recorder.catchUp(agent.name).catch((error) => {
          // A full store can still list the tasks of a caller who has none waiting.
          if (recorder.waitsFor(agent.name, { owner })) throw error;
        });
      }
      return query.pageToken ? [] : unsettledTasks(this.#store, agent.name, call, owner);
    });
    if (unsettled.length > 0) await refresh(unsettled);
    return this.#reading(() => listTasks(this.#store, agent.name, call, query, owner));
  }

  /** Records a webhook's notification, or a task that was fetched for a list. Rejects only with OWNER_CONFLICT. */
  async observe(name: string, event: AgentEvent, origin: EventOrigin = {}): Promise<void> {
    const settings = this.#agents().get(name);
    if (!settings || event.taskId === undefined || event.kind === 'error') return;
    const source = sourceOf(settings, origin);
    const observation = { ...observationOf(event, source), starts: origin.call?.sentAt !== undefined };
    const transaction = await this.#tryRead(name, event.taskId);
    if (!transaction) return this.#deps.recorder.defer(settings, observation);
    // A webhook gets a task's updates in order, so each follows the state that is known.
    const previous = source.via === 'webhook' ? transaction.task?.lifecycle?.current.state : undefined;
    await this.#deps.recorder.record(settings, transaction, { ...observation, previous });
  }

  /** Records that the agent did not find a task that was fetched for a list. Never rejects. */
  async notFound(name: string, taskId: string, requester: Requester): Promise<void> {
    const settings = this.#agents().get(name);
    const transaction = settings && (await this.#tryRead(name, taskId));
    const task = transaction?.task;
    if (!settings || !task) return;
    // The task's own headers replaced those of the list.
    const scope = task.scope && { headers: task.scope.headers, rest: requester.scope?.rest };
    if (!wouldBeShown(task, { ...requester, scope })) return;
    await this.#deps.recorder.recordNotFound(settings, transaction);
  }

  counts(): Promise<Map<string, TaskCounts>> {
    return this.#reading(() => countTasks(this.#store, [...this.#agents().keys()]));
  }

  /** The operator's counts. Tasks that ended before `since` are left out. */
  overview(since: number): Promise<Map<string, TaskOverview>> {
    return this.#reading(() => overviewOf(this.#store, [...this.#agents().keys()], since));
  }

  openTasks(agent: string): Promise<OpenTasks> {
    return this.#reading(() => this.#openTasks.count(agent));
  }

  endings(agent: string, release: string, since: number): Promise<Endings> {
    return this.#reading(() => countEndings(this.#store, agent, release, since));
  }

  /** Newest status first. */
  async find(filter: TaskFilter, page: { cursor?: string; limit: number }): Promise<TaskPage> {
    const agents = [...this.#agents().keys()].filter((name) => !filter.agent || name === filter.agent);
    return this.#reading(() => findTasks(this.#store, agents, filter, page));
  }

  /** With `asksWhy`, the agent is asked for a failure's reason that is not stored. */
  async get(agent: string, id: string, asksWhy = false): Promise<TaskDetail | undefined> {
    const task = await this.record(agent, id);
    if (!task?.lifecycle) return undefined;
    return { ...describeTask(agent, task, task.lifecycle), ...(asksWhy && (await this.#reasons.of(agent, task))) };
  }

  /** The whole tree that a task is in. `subtreeOf` gives the task and its descendants. */
  tree(agent: string, id: string): Promise<TaskTree | undefined> {
    return this.#reading(async () => {
      const task = this.#agents().has(agent) ? await fetchTask(this.#store, agent, id) : undefined;
      return task?.lifecycle && readTree(this.#store, [...this.#agents().keys()], agent, task);
    });
  }

  /** The stored record, from which a request of the gateway's own is addressed. */
  async record(agent: string, id: string): Promise<TaskRecord | undefined> {
    return this.#agents().has(agent) ? this.#reading(() => fetchTask(this.#store, agent, id)) : undefined;
  }

  async #tick(): Promise<void> {
    const now = Date.now();
    for (const tracker of this.#deps.keptAlive.list()) tracker.keepAlive(now);
    this.#sweeper.tick(now);
    this.#links.tick(now);
    await this.#deps.recorder.catchUpAll();
  }

  #tryRead(agent: string, taskId: string): Promise<TaskTransaction | undefined> {
    return this.#reading(() => this.#deps.repository.read(agent, new TaskTransaction(taskId))).catch(() => undefined);
  }

  async #reading<T>(read: () => Promise<T>): Promise<T> {
    try {
      return await read();
    } catch (error) {
      if (error instanceof Refusal) throw error;
      this.#deps.repository.metrics.storeError('read');
      throw storeUnavailable(error);
    }
  }
}

function sourceOf(settings: AgentSettings, origin: EventOrigin): ObservationSource {
  const { call, requestedAt, replica, trace } = origin;
  const via = origin.via ?? (call || requestedAt === undefined ? 'webhook' : 'list');
  const holder = settings.affinity === 'off' ? undefined : replica;
  const source = { via, requestedAt: call?.sentAt ?? requestedAt ?? Date.now(), replica: holder, trace } as const;
  if (!call) return source;
  const { caller, hasOwnership, askable: pollable, dialect, tenant, scope, sentAt, position } = call;
  const agent = { name: settings.name, settings, hasOwnership };
  const newOwner = newOwnerOf(agent, caller, sentAt !== undefined);
  return {
    ...source,
    release: call.release,
    newOwner,
    mustOwn: requiredOwner(agent, caller),
    pollable,
    dialect,
    tenant,
    scope,
    callerId: caller?.id,
    lineage: position && { applyTo: (old) => old ?? { ...position, isIndexed: true } },
  };
}
