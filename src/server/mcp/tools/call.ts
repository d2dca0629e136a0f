import {
  type CallToolRequest,
  type CallToolResult,
  type ClientCapabilities,
  type InputRequiredResult,
  inputRequired,
  inputResponse,
  ProtocolError,
  ProtocolErrorCode,
  type ServerContext,
} from '@modelcontextprotocol/server';
import { declaresTasksExtension, type TasksExtension } from '@modelcontextprotocol/server/ext/tasks';
import { z } from 'zod';
import { type UsableAgent, usableAgent } from '../agents.js';
import { CallFailed } from '../calls/agent-call.js';
import { Conversation, failedFor } from '../calls/conversation.js';
import type { McpContext } from '../context.js';
import type { Handles, Seal } from '../handles.js';
import { partsOf, wordsOf } from './content.js';
import {
  type AgentArguments,
  agentArguments,
  CALL_TOOL,
  callArguments,
  SEARCH_TOOL,
  searchAgents,
  searchArguments,
} from './definitions.js';
import { failureOf, metaOf, questionOf, resultOf } from './results.js';
import { TASK_WAIT_MS, taskOf } from './tasks.js';

const MAX_PROGRESS = 1000;

/** One `tools/call`. */
export interface ToolCall {
  readonly context: McpContext;
  readonly request: ServerContext;
  readonly handles: Handles;
  readonly tasks: TasksExtension;
  /** Unset for a client of 2025, which states them only when it connects. */
  readonly client: ClientCapabilities | undefined;
  /** Aborted when the client cancels. */
  readonly canceled: AbortSignal;
  /** The `data` argument, byte for byte. */
  readonly exactData: unknown;
}

type Result = CallToolResult | InputRequiredResult;

export async function callTool(
  call: ToolCall,
  { name, arguments: given = {} }: CallToolRequest['params'],
): Promise<Result> {
  const { context } = call;
  try {
    if (name === SEARCH_TOOL) {
      context.share.admit();
      return await searchAgents(context, parse(searchArguments, given).query);
    }
    if (name === CALL_TOOL) {
      const { agent: wanted, ...rest } = parse(callArguments, given);
      const agent = await usableAgent(context, wanted);
      if (!agent) throw invalid(`You have no agent of that name. Find one with ${SEARCH_TOOL}.`);
      return await callAgent(call, agent, rest);
    }
    const agent = await usableAgent(context, name);
    if (!agent) throw new ProtocolError(ProtocolErrorCode.InvalidParams, 'Unknown tool. List the tools again.');
    return await callAgent(call, agent, parse(agentArguments, given));
  } catch (error) {
    return failureOf(error);
  }
}

async function callAgent(call: ToolCall, agent: UsableAgent, given: AgentArguments): Promise<Result> {
  const { context, request, handles, canceled } = call;
  const state = request.mcpReq.requestState();
  // After a question the client repeats its first arguments, which the agent already has.
  const resumed = typeof state === 'string' ? afterQuestion(request, state) : undefined;
  const args = resumed ?? given;
  const parts = partsOf(args, call.exactData);
  const earlier = args.handle ? await handles.open(args.handle, context) : undefined;
  if ((resumed || args.handle) && earlier?.agent !== agent.name) {
    if (resumed) throw new ProtocolError(ProtocolErrorCode.InvalidParams, 'Invalid or expired requestState');
    throw invalid('This handle is unknown, has expired or is for another agent. Start again without it.');
  }
  if (args.cancel && (!earlier || parts.length > 0)) throw invalid('To cancel, give a handle and no message.');
  if (!earlier && parts.length === 0) throw invalid('Give a message, or the handle from an earlier result.');

  const seal = await handles.sealerFor(context);
  const hasTasks = declaresTasksExtension(request);
  const { wait } = context.deps.current().settings.mcp;
  const stop = new AbortController();
  const onStop = () => stop.abort();
  const timer = setTimeout(onStop, hasTasks ? Math.min(wait, TASK_WAIT_MS) : wait);
  for (const signal of [canceled, context.downstream.signal]) signal.addEventListener('abort', onStop, { once: true });
  const conversation = new Conversation(context, agent, earlier);
  const { view } = conversation;
  conversation.onUpdate = progressReporter(call, conversation);
  try {
    if (args.cancel) await conversation.cancel();
    else {
      if (canceled.aborted || context.downstream.signal.aborted)
        throw new CallFailed('The call ended before it began.');
      await (parts.length > 0 ? conversation.send(parts, stop.signal, canceled) : conversation.get());
      await conversation.wait(stop.signal);
    }
    if (view.isRunning && hasTasks && !args.cancel) {
      return await call.tasks.create(request, { context: taskOf(conversation, seal(conversation.handle)) });
    }
    // A user who has declined to answer leaves the question to the model.
    const inputRequests = resumed?.isDeclined ? undefined : questionOf(conversation, call.client);
    if (inputRequests) return inputRequired({ inputRequests, requestState: seal(conversation.handle) });
    const result = context.share.timed(() => resultOf(conversation, seal));
    return view.state === 'canceled' && !args.cancel ? { ...result, isError: true } : result;
  } catch (error) {
    return { ...failureOf(error, handleAfter(error, conversation, seal)), _meta: metaOf(conversation) };
  } finally {
    clearTimeout(timer);
    // Nobody is left to hear of a failure, which is reported like any call's.
    if (canceled.aborted && view.taskId !== undefined && !view.isOver) await conversation.cancel().catch(() => {});
    conversation.close();
  }
}

/** What a request that repeats `requestState` asks for. With no answer, the question is asked again. */
function afterQuestion(
  { mcpReq: { inputResponses } }: ServerContext,
  handle: string,
): AgentArguments & { isDeclined?: boolean } {
  const response = Object.keys(inputResponses ?? {})
    .map((key) => inputResponse(inputResponses, key))
    .find(({ kind }) => kind === 'elicit');
  if (response?.kind !== 'elicit') return { handle };
  if (response.action !== 'accept') return { handle, isDeclined: true };
  const answer = response.content?.answer;
  return { handle, message: typeof answer === 'string' ? answer : undefined };
}

function handleAfter(error: unknown, { view, handle }: Conversation, seal: Seal): string | undefined {
  return view.taskId === undefined || failedFor(error, ['TASK_NOT_FOUND', 'RESULT_TOO_LARGE'])
    ? undefined
    : seal(handle);
}

/** Reports each new status, unless the client has yet to read the earlier ones. */
function progressReporter({ context, request: { mcpReq } }: ToolCall, { view }: Conversation) {
  const progressToken = mcpReq._meta?.progressToken;
  if (progressToken === undefined) return undefined;
  let progress = 0;
  let last = '';
  return () => {
    const message = wordsOf(view.message, MAX_PROGRESS) || view.state;
    if (!view.isRunning || message === last || context.downstream.isBehind) return;
    last = message;
    const params = { progressToken, progress: ++progress, message };
    mcpReq.notify({ method: 'notifications/progress', params }).catch(() => {});
  };
}

function parse<Shape extends z.ZodType>(shape: Shape, given: unknown): z.output<Shape> {
  const { data, error } = shape.safeParse(given);
  if (error) throw invalid(z.prettifyError({ issues: error.issues.slice(0, 5) }));
  return data;
}

function invalid(message: string): CallFailed {
  return new CallFailed(message, 'INVALID_PARAMS');
}
