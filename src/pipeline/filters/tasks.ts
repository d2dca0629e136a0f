import type { Envelope } from '../../a2a/codec.js';
import { readTaskPage, withoutTasks } from '../../a2a/json/task-list.js';
import type { AgentEvent } from '../../model/agent-event.js';
import { isSend } from '../../model/call.js';
import { type TaskAgent, taskNotFound } from '../../tasks/ownership.js';
import type { TaskTracker } from '../../tasks/tracker.js';
import { unusableReply } from '../../upstream/failures.js';
import { type CallContext, isPollable } from '../context.js';
import type { Attempt, Filter, FilterFactory } from '../filter.js';
import { recordListed } from '../lists/merged-tasks.js';
import { scopeOf } from '../task-scope.js';

const MAX_LISTED_TASKS = 1000;

export const tasksFilter: FilterFactory = (context) => new TasksFilter(context);

export function taskAgentOf({ route: { agent }, authenticator, card }: CallContext): TaskAgent {
  const { name, settings } = agent;
  return { name, settings, hasOwnership: authenticator.hasOwnership, takesPickedTaskIds: card.takesPickedTaskIds };
}

/** Keeps a caller to its own tasks, and records what the agent says of them before the caller hears it. */
class TasksFilter implements Filter {
  readonly #context: CallContext;
  #tracker: TaskTracker | undefined;
  #replica: string | undefined;
  /** The agent may be about to name a task whose owner is not yet recorded. */
  #awaitsNewTask: boolean;

  constructor(context: CallContext) {
    const { call, authenticator } = context;
    this.#context = context;
    this.#awaitsNewTask = authenticator.hasOwnership && isSend(call.method) && call.taskId === undefined;
  }

  async onAdmit(): Promise<void> {
    const { services, call, identity, info } = this.#context;
    this.#tracker = await services.ledger.check(taskAgentOf(this.#context), call, identity.caller, info.address);
    this.#context.task = this.#tracker;
    if (this.#context.lineage) this.#context.lineage.task = this.#tracker.record;
  }

  async onSend(_body: Buffer, { replica, release, trace }: Attempt): Promise<undefined> {
    this.#replica = replica;
    const context = this.#context;
    const { lineage } = context;
    const destination = { replica, release, trace, lineage, pollable: isPollable(context), scope: scopeOf(context) };
    await this.#tracker?.begin(destination, this.#abort);
  }

  /** The agent works on whether or not anyone waits, and only its reply can tell of the task. */
  onSent(): void {
    const { call, downstream, stats } = this.#context;
    if (call.method !== 'SendMessage') return;
    downstream.outlivesCaller = () => {
      stats.clientClosed();
      return this.#tracker?.detach() === true;
    };
  }

  async onReply(reply: Envelope<AgentEvent>): Promise<Buffer | undefined> {
    const { kind, taskId } = reply.facts;
    // What cannot be read may name a task, which would then have no owner.
    const isUnread = reply.value === undefined && reply.bytes.length > 0;
    if (this.#awaitsNewTask && kind !== 'error' && (isUnread || (kind === 'task' && taskId === undefined))) {
      throw unusableReply('a successful send was answered with no readable task or message; check url and endpoints');
    }
    await this.onEvent(reply);
    return this.#context.call.method === 'ListTasks' && kind !== 'error' ? this.#filterList(reply) : undefined;
  }

  onEvent({ facts }: Envelope<AgentEvent>): Promise<undefined> | undefined {
    if (facts.taskId !== undefined) this.#awaitsNewTask = false;
    const recorded = this.#tracker?.observe(facts);
    if (facts.taskNotFound && this.#tracker?.masksNotFound) return Promise.reject(taskNotFound(undefined));
    return recorded?.then(() => undefined);
  }

  mustRead(isStream: boolean): boolean {
    return this.#awaitsNewTask || (!isStream && this.#tracker?.filtersList === true);
  }

  onFinish(): void {
    this.#tracker?.close();
  }

  readonly #abort: CallContext['downstream']['abort'] = (conflict) => this.#context.downstream.abort(conflict);

  /** Records the tasks of a forwarded list, and takes out those of other callers. */
  async #filterList({ value, bytes }: Envelope<AgentEvent>): Promise<Buffer | undefined> {
    const { route, share } = this.#context;
    if (value === undefined && this.#tracker?.filtersList) throw unusableReply('a list of tasks is not JSON');
    const listed = (await readTaskPage(value, share, route.agent.settings.usage)).tasks;
    const tasks = listed.map(({ facts }) => facts);
    const hidden = await this.#tracker?.findHidden(tasks);
    recordListed(this.#context, this.#replica, tasks.slice(0, MAX_LISTED_TASKS));
    if (!hidden?.includes(true)) return undefined;
    const json = withoutTasks(
      value,
      listed.map(({ task }) => task),
      hidden,
    );
    return this.#context.codec.replyJson?.write(json, bytes) ?? json;
  }
}
