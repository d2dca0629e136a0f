import { hash } from 'node:crypto';
import {
  type CallToolResult,
  type ClientCapabilities,
  type InputRequests,
  inputRequired,
} from '@modelcontextprotocol/server';
import { Refusal } from '../../../model/refusal.js';
import { CallFailed } from '../calls/agent-call.js';
import type { Conversation } from '../calls/conversation.js';
import type { TaskView } from '../calls/task-view.js';
import type { Seal } from '../handles.js';
import { Content, wordsOf } from './content.js';

const MAX_QUESTION = 8000;
const MAX_ERROR = 4000;
const ANSWER_FORM = {
  type: 'object' as const,
  properties: { answer: { type: 'string' as const, title: 'Your answer', minLength: 1 } },
  required: ['answer'],
};

/** By state: what the model is told, and how it goes on with the handle. */
const NEXT_STEPS: Record<string, [string, string]> = {
  working: ['The agent is still working.', 'To wait for its result, call this tool again with no message and with'],
  input_required: ['The agent needs more input.', 'Call this tool again with the answer as the message, and with'],
  auth_required: [
    'The agent needs an authorization that is given outside this conversation.',
    'Once the user has given it, call this tool again with a message and with',
  ],
  completed: ['', 'To follow up in the same conversation, call this tool with a message and with'],
  canceled: ['The task was canceled.', ''],
  failed: ['The task failed.', ''],
  rejected: ['The agent rejected the task.', ''],
};

/** The result for the task as it stands. A running task's artifacts are left for its last result. */
export function resultOf(conversation: Conversation, seal: Seal): CallToolResult {
  const { view, agent } = conversation;
  const { state, taskId, contextId } = view;
  const content = new Content(agent.name);
  if (!view.isRunning) for (const parts of view.artifacts) content.add(parts, '');
  content.add(view.message?.parts ?? [], '\n');
  const handle = (taskId ?? contextId) === undefined ? undefined : seal(conversation.handle);
  const [fact, step] = NEXT_STEPS[state] ?? [];
  const next = [fact, handle && step && `${step} this handle:`].filter(Boolean).join(' ');
  const note = handle && step ? `${next} ${handle}` : next;
  const data = content.data.length > 0 ? content.data : undefined;
  return {
    content: note ? [...content.blocks, { type: 'text', text: note }] : content.blocks,
    structuredContent: { state, text: content.text, data, next, handle },
    isError: state === 'failed' || state === 'rejected',
    _meta: metaOf(conversation),
  };
}

/** The ids by which the task is known over A2A and in the console. */
export function metaOf({ agent, view: { taskId, contextId } }: Conversation) {
  return { 'a2a-gateway/task': { agent: agent.name, taskId, contextId } };
}

/** A failure as a result, which the model can act on. Rethrows what is no failure of a call. */
export function failureOf(error: unknown, handle?: string): CallToolResult {
  if (!(error instanceof CallFailed || error instanceof Refusal)) throw error;
  const { reason } = error;
  const text = error.message.slice(0, MAX_ERROR);
  const note = handle
    ? ` To check on the task, call this tool again with no message and with this handle: ${handle}`
    : '';
  return {
    content: [{ type: 'text', text: `${reason ? `${reason}: ` : ''}${text}${note}` }],
    structuredContent: { state: 'error', reason, text, handle },
    isError: true,
  };
}

/** Differs from one question of a task to the next. */
export function questionKey({ status }: TaskView): string {
  const asked = [status.timestamp, status.message?.messageId, wordsOf(status.message, MAX_QUESTION)];
  return hash('sha256', JSON.stringify(asked), 'base64url').slice(0, 16);
}

/** The agent's question as a form for the user, if the client shows forms and this one would lose nothing. */
export function questionOf(
  { view, agent }: Conversation,
  client: ClientCapabilities | undefined,
): InputRequests | undefined {
  const modes = client?.elicitation;
  if (view.state !== 'input_required' || !modes || (modes.url && !modes.form)) return undefined;
  const question = wordsOf(view.message, MAX_QUESTION + 1);
  if (question.length > MAX_QUESTION || view.message?.parts.some(({ text }) => text === undefined)) return undefined;
  const message = question ? `The agent ${agent.name} asks: ${question}` : `The agent ${agent.name} needs more input.`;
  return { [questionKey(view)]: inputRequired.elicit({ message, requestedSchema: ANSWER_FORM }) };
}
