import pLimit, { type LimitFunction } from 'p-limit';
import { listedTask, rememberedTask } from '../../a2a/json/task-list.js';
import type { TaskListQuery } from '../../model/call.js';
import { type Reason, Refusal } from '../../model/refusal.js';
import type { TaskState } from '../../model/task-state.js';
import type { TaskAddress } from '../../tasks/address.js';
import type { TaskList } from '../../tasks/types.js';
import { noReplica } from '../../upstream/failures.js';
import type { JsonObject } from '../../util/json.js';
import { type CallContext, isPollable } from '../context.js';
import { getTask } from '../own-requests/get-task.js';
import { scopeOf } from '../task-scope.js';
import { isReplicaLost, type ListRequests } from './requests.js';

const FETCHES_PER_REPLICA = 8;
/** A larger task that was fetched only to bring the ledger up to date is not kept in case the page wants it. */
const MAX_REFRESHED_BYTES = 64 * 1024;
const REFRESH_MS = 5_000;
/** A task that is too large to read, or on a replica whose card lacks the list's binding. */
const FAILURES_OF_ONE_TASK: readonly Reason[] = ['AGENT_REPLY_UNUSABLE', 'ROUTE_NOT_FOUND'];

/** `no_room`: it does not fit on this page. `unknown`: its replica could not give it. */
type Fetched = { task: JsonObject; state: TaskState | undefined; size: number } | 'gone' | 'no_room' | 'unknown';

/** Fills a page of the ledger's index with the tasks themselves, each fetched from its replica. */
export class OwnTasks {
  readonly #context: CallContext;
  readonly #query: TaskListQuery;
  readonly #requests: ListRequests;
  readonly #refreshed = new Map<string, Fetched>();
  /** One for each replica, so that a frozen one holds up no other. */
  readonly #turns = new Map<string | undefined, LimitFunction>();
  /** The replicas that are asked no more. */
  readonly #lost = new Map<string | undefined, unknown>();
  #pageBytes = 0;

  constructor(context: CallContext, query: TaskListQuery, requests: ListRequests) {
    this.#context = context;
    this.#query = query;
    this.#requests = requests;
  }

  /** Tells the ledger how these tasks stand. One that cannot be fetched in time is ordered by what is known of it. */
  async refresh(tasks: readonly TaskAddress[]): Promise<void> {
    const until = performance.now() + REFRESH_MS;
    const refreshOne = async (task: TaskAddress) => {
      if (performance.now() > until) return;
      const fetched = await this.#fetch(task);
      if (fetched === 'no_room' || (typeof fetched === 'object' && fetched.size > MAX_REFRESHED_BYTES)) return;
      if (typeof fetched === 'object') this.#requests.keep(fetched.size);
      this.#refreshed.set(task.id, fetched);
    };
    await Promise.allSettled(tasks.map((task) => this.#inTurn(task, () => refreshOne(task))));
  }

  /** A page that would pass `maxResponseSize`, or the room for buffers, ends early. */
  async page({ tasks: entries, nextPageToken, totalSize }: TaskList): Promise<object> {
    const { settings, upstream } = this.#context.route.agent;
    const results = await Promise.all(entries.map((it, nth) => this.#inTurn(it, () => this.#forPage(it, nth === 0))));
    if (upstream.replicas.length === 0) throw noReplica(0);
    // With no replica to survive on, an error says more than a page of old news.
    if (upstream.replicas.every(({ id }) => this.#lost.has(id))) throw this.#lost.values().next().value;

    const page = { tasks: [] as JsonObject[], nextPageToken, pageSize: this.#query.pageSize, totalSize };
    let bytes = 0;
    for (const [nth, entry] of entries.entries()) {
      const fetched = results[nth] ?? 'unknown';
      if (typeof fetched === 'object') bytes += fetched.size;
      const before = entries[nth - 1];
      if (before && (fetched === 'no_room' || bytes > settings.maxResponseSize)) {
        return { ...page, nextPageToken: before.nextPageToken };
      }
      if (fetched === 'unknown') page.tasks.push(rememberedTask(entry, this.#context.call.dialect));
      else if (typeof fetched === 'object' && (this.#query.state ?? fetched.state) === fetched.state) {
        page.tasks.push(fetched.task);
      } else page.totalSize--;
    }
    return page;
  }

  #inTurn<Result>({ replica }: TaskAddress, step: () => Promise<Result>): Promise<Result> {
    const inTurn = this.#turns.get(replica) ?? pLimit(FETCHES_PER_REPLICA);
    this.#turns.set(replica, inTurn);
    return inTurn(step);
  }

  async #forPage(task: TaskAddress, isFirst: boolean): Promise<Fetched> {
    const refreshed = this.#refreshed.get(task.id);
    if (refreshed) return refreshed;
    if (!isFirst && this.#pageBytes > this.#context.route.agent.settings.maxResponseSize) return 'no_room';
    try {
      const fetched = await this.#fetch(task);
      if (typeof fetched === 'object') {
        this.#pageBytes += fetched.size;
        this.#requests.keep(fetched.size);
      }
      return fetched;
    } catch (error) {
      this.#requests.throwIfStopped();
      if (!isFirst && error instanceof Refusal && error.reason === 'OVERLOADED') return 'no_room';
      throw error;
    }
  }

  /** Fetches a task, and tells the ledger. */
  async #fetch(task: TaskAddress): Promise<Fetched> {
    const { route, card, identity, services, share } = this.#context;
    const { name, upstream } = route.agent;
    const { historyLength, includeArtifacts } = this.#query;
    const holder = task.replica === undefined ? undefined : upstream.byId(task.replica);
    if (this.#lost.has(task.replica) || (holder?.ejection.problem && upstream.replicas.length > 1)) return 'unknown';
    try {
      if (upstream.hasLostTasksOf(task.replica)) return 'gone';
      return await this.#requests.make(async (options) => {
        const requestedAt = Date.now();
        const { reply, replica } = await getTask(route.agent, card, task, { ...options, historyLength });
        const { facts, value, bytes } = reply;
        if (facts.taskNotFound) {
          const asker = { caller: identity.caller, pollable: isPollable(this.#context), scope: scopeOf(this.#context) };
          await services.ledger.notFound(name, task.id, asker);
          return 'gone';
        }
        if (facts.kind !== 'task' || facts.taskId !== task.id) return 'unknown';
        await services.ledger.observe(name, facts, { replica, requestedAt });
        const listed = share.timed(() => listedTask(value, includeArtifacts));
        return { task: listed.task, state: facts.state, size: listed.size ?? bytes.length };
      });
    } catch (error) {
      if (isReplicaLost(error)) this.#lost.set(task.replica, error);
      else if (!(error instanceof Refusal) || !FAILURES_OF_ONE_TASK.includes(error.reason)) throw error;
      return 'unknown';
    }
  }
}
