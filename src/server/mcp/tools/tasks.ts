import { type ClientCapabilities, inputResponse, ProtocolError, ProtocolErrorCode } from '@modelcontextprotocol/server';
import type { DetailedTask, Task, TaskStore } from '@modelcontextprotocol/server/ext/tasks';
import { usableAgent } from '../agents.js';
import { CallFailed } from '../calls/agent-call.js';
import { Conversation, failedFor } from '../calls/conversation.js';
import type { McpContext } from '../context.js';
import { HANDLE_LIFE_MS, type Handles } from '../handles.js';
import type { Answers } from './answers.js';
import { wordsOf } from './content.js';
import { failureOf, questionKey, questionOf, resultOf } from './results.js';

/** How long a client with the tasks extension is kept waiting, at most. */
export const TASK_WAIT_MS = 2000;
const POLL_INTERVAL_MS = 2000;
const MAX_STATUS = 1000;
/** Another poll would end the same way. */
const FINAL_FAILURES = ['RESULT_TOO_LARGE', 'GUARDRAIL_DENIED'];

export function taskOf({ view, handle }: Conversation, taskId: string): Task {
  return {
    taskId,
    status: 'working',
    statusMessage: wordsOf(view.message, MAX_STATUS) || undefined,
    createdAt: new Date(handle.createdAt).toISOString(),
    lastUpdatedAt: view.status.timestamp ?? new Date().toISOString(),
    ttlMs: HANDLE_LIFE_MS,
    pollIntervalMs: POLL_INTERVAL_MS,
  };
}

/** The tasks extension over the agents' own tasks. Nothing is stored: an MCP task's id is a handle. */
export function agentTasks(
  context: McpContext,
  { handles, answers }: { handles: Handles; answers: Answers },
  client: () => ClientCapabilities | undefined,
): TaskStore {
  /** Undefined when the caller has no such task. */
  async function about<Result>(taskId: string, act: (conversation: Conversation) => Promise<Result>) {
    const handle = await handles.open(taskId, context);
    const agent = handle?.taskId !== undefined && (await usableAgent(context, handle.agent));
    if (!agent) return undefined;
    const conversation = new Conversation(context, agent, handle);
    try {
      return await act(conversation);
    } catch (error) {
      if (failedFor(error, ['TASK_NOT_FOUND'])) return undefined;
      throw error instanceof CallFailed ? new ProtocolError(ProtocolErrorCode.InternalError, error.message) : error;
    } finally {
      conversation.close();
    }
  }

  async function describe(conversation: Conversation, taskId: string): Promise<DetailedTask> {
    try {
      await conversation.get();
      const task = taskOf(conversation, taskId);
      const { state } = conversation.view;
      const result = await answers.of(context, taskId);
      if (result) return { ...task, status: 'completed', result };
      if (state === 'working') return { ...task, status: 'working' };
      if (state === 'canceled') return { ...task, status: 'cancelled' };
      const inputRequests = questionOf(conversation, client());
      if (inputRequests) return { ...task, status: 'input_required', inputRequests } as DetailedTask;
      return { ...task, status: 'completed', result: resultOf(conversation, await handles.sealerFor(context)) };
    } catch (error) {
      const task = taskOf(conversation, taskId);
      if (failedFor(error, FINAL_FAILURES)) return { ...task, status: 'completed', result: failureOf(error) };
      // An error would make most clients give the task up.
      if (failedFor(error, ['RATE_LIMITED', 'OVERLOADED'])) return { ...task, status: 'working' };
      throw error;
    }
  }

  async function answer(
    conversation: Conversation,
    taskId: string,
    responses: Record<string, unknown>,
  ): Promise<boolean> {
    await conversation.get();
    const response = inputResponse(responses, questionKey(conversation.view));
    if (conversation.view.state !== 'input_required' || response.kind !== 'elicit') return true;
    if (response.action !== 'accept') return cancel(conversation);
    const text = response.content?.answer;
    if (typeof text !== 'string')
      throw new ProtocolError(ProtocolErrorCode.InvalidParams, 'Give `answer` as a string.');
    await conversation.send([{ text }], AbortSignal.timeout(TASK_WAIT_MS));
    if (conversation.view.isBareMessage) {
      await answers.keep(context, taskId, resultOf(conversation, await handles.sealerFor(context)));
    }
    return true;
  }

  async function cancel(conversation: Conversation): Promise<boolean> {
    await conversation.cancel().catch((error) => {
      if (!failedFor(error, ['TASK_NOT_CANCELABLE'])) throw error;
    });
    return true;
  }

  return {
    create: async (params) => params.context as Task,
    get: (taskId) => about(taskId, (conversation) => describe(conversation, taskId)),
    update: async (taskId, responses) => (await about(taskId, (it) => answer(it, taskId, responses))) ?? false,
    cancel: async (taskId) => (await about(taskId, cancel)) ?? false,
  };
}
