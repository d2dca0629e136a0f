import { randomUUID } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import type { A2aRequest, Part } from '../../../a2a/translate/model.js';
import type { BufferLease } from '../../../shares/buffers.js';
import { overloaded } from '../../../shares/shortages.js';
import type { UsableAgent } from '../agents.js';
import type { McpContext } from '../context.js';
import type { Handle } from '../handles.js';
import { AgentCall, CallFailed, resultTooLarge, type SizedReply } from './agent-call.js';
import { isWaiting, TaskView } from './task-view.js';

const FIRST_POLL_MS = 250;
const SLOWEST_POLL_MS = 5000;
/** After these the task may well be running, so it is asked about. */
const LOST_STREAM = ['STREAM_BROKEN', 'AGENT_TIMEOUT'];
/** After these the caller is to come back with its handle. */
const COME_BACK = ['RATE_LIMITED', 'OVERLOADED', 'SHUTTING_DOWN'];

/** What one MCP request does with one agent's task. Every step is a call through the pipeline. Close it in the end. */
export class Conversation {
  readonly view = new TaskView();
  readonly agent: UsableAgent;
  /** Called after each reply or event. */
  onUpdate: (() => void) | undefined;
  readonly #context: McpContext;
  readonly #earlier: Handle | undefined;
  readonly #createdAt: number;
  readonly #lease: BufferLease;

  constructor(context: McpContext, agent: UsableAgent, earlier?: Handle) {
    this.agent = agent;
    this.#context = context;
    this.#earlier = earlier;
    this.#createdAt = earlier?.createdAt ?? Date.now();
    this.#lease = context.share.lease({ evict: () => context.downstream.abort(overloaded()) });
    this.view.taskId = earlier?.taskId;
    this.view.contextId = earlier?.contextId;
  }

  get handle(): Handle {
    const { taskId, contextId, isOver } = this.view;
    return { agent: this.agent.name, taskId, contextId, isOver, createdAt: this.#createdAt };
  }

  /**
   * Sends a message, and reads on until the task stops running. `stop` and `canceled` end that early, but not before
   * the task's id is known: it could then be neither polled nor canceled.
   */
  async send(parts: Part[], stop: AbortSignal, canceled?: AbortSignal): Promise<void> {
    const { view, agent } = this;
    // A task that is over takes no message, but its context does.
    if (this.#earlier?.isOver) view.taskId = undefined;
    view.beginTurn();
    const { taskId, contextId } = view;
    const message = { messageId: randomUUID(), role: 'ROLE_USER', taskId, contextId, parts } as const;
    // An immediate answer to a second turn is the task as it was, still asking its question.
    const configuration = agent.streams ? undefined : { returnImmediately: taskId === undefined };
    const operation = agent.streams ? 'SendStreamingMessage' : 'SendMessage';
    const call = new AgentCall(this.#context, agent, { operation, params: { message, configuration } });
    let hasAnswered = false;
    const leaveIfDue = () => {
      const isDue = canceled?.aborted || (stop.aborted && (hasAnswered || call.isWithAgent));
      if (isDue && view.taskId !== undefined) call.leave();
    };
    for (const signal of [stop, canceled]) signal?.addEventListener('abort', leaveIfDue, { once: true });
    try {
      for await (const sized of call.replies()) {
        const { task } = sized.reply;
        // So is the Task that opens its stream.
        const isStale = !hasAnswered && agent.streams && taskId !== undefined && task && isWaiting(task.status);
        hasAnswered = true;
        this.#apply(isStale ? { ...sized, reply: { task: { ...task, status: view.status } } } : sized);
        if (!view.isRunning) return;
        leaveIfDue();
      }
    } catch (error) {
      if (!hasAnswered || !failedFor(error, [...LOST_STREAM, ...COME_BACK])) throw error;
    }
    if (view.taskId === undefined)
      throw new CallFailed('The agent ended its stream with no task or message.', 'STREAM_BROKEN');
  }

  /** Polls until the task stops running, or until `stop`. */
  async wait(stop: AbortSignal): Promise<void> {
    for (let ms = FIRST_POLL_MS; this.view.isRunning; ms = Math.min(ms * 2, SLOWEST_POLL_MS)) {
      await delay(ms, undefined, { signal: stop }).catch(() => {});
      if (stop.aborted) return;
      try {
        await this.get(stop);
      } catch (error) {
        if (failedFor(error, COME_BACK)) return;
        throw error;
      }
    }
  }

  get(stop?: AbortSignal): Promise<void> {
    return this.#ask({ operation: 'GetTask', params: { id: this.#taskId(), historyLength: 1 } }, stop);
  }

  cancel(): Promise<void> {
    return this.#ask({ operation: 'CancelTask', params: { id: this.#taskId() } });
  }

  close(): void {
    this.#lease.resize(0);
  }

  #taskId(): string {
    if (this.view.taskId !== undefined) return this.view.taskId;
    throw new CallFailed('This handle names a conversation with no task. Give a message with it.', 'INVALID_PARAMS');
  }

  async #ask(request: A2aRequest, stop?: AbortSignal): Promise<void> {
    const call = new AgentCall(this.#context, this.agent, request);
    const leave = () => call.leave();
    stop?.addEventListener('abort', leave);
    try {
      for await (const sized of call.replies()) this.#apply(sized);
    } finally {
      stop?.removeEventListener('abort', leave);
    }
  }

  #apply(sized: SizedReply): void {
    const { maxBodySize } = this.#context.deps.current().settings.mcp;
    this.view.apply(sized);
    if (this.view.size > maxBodySize) throw resultTooLarge(`${maxBodySize} bytes, the gateway's mcp.maxBodySize`);
    if (!this.#lease.resize(this.view.size)) throw overloaded();
    this.onUpdate?.();
  }
}

export function failedFor(error: unknown, reasons: readonly string[]): boolean {
  return error instanceof CallFailed && reasons.includes(error.reason ?? '');
}
