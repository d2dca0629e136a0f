// How A2A 1.0 is spelled with the official SDK. v03.js exports the same names.
import { randomUUID } from 'node:crypto';
import * as a2a from '@a2a-js/sdk';
import { parseLegacyAgentCard } from '@a2a-js/sdk/compat/v0_3/client';
import * as server from '@a2a-js/sdk/server';

export * as client from '@a2a-js/sdk/client';
export * as express from '@a2a-js/sdk/server/express';

/** Takes a card in the 0.3 shape, which is shorter to write. */
export function card(legacy) {
  const core = parseLegacyAgentCard({ ...legacy, additionalInterfaces: legacy.additionalInterfaces.slice(1) });
  for (const entry of core.supportedInterfaces) entry.protocolVersion = '1.0';
  return core;
}

export function requestHandler(publicCard, extendedCard, executor) {
  const defaults = [undefined, undefined, undefined];
  const store = new server.InMemoryTaskStore();
  return new server.DefaultRequestHandler(publicCard, store, executor, ...defaults, async () => extendedCard);
}

const message = (role, text, ids) => ({ messageId: randomUUID(), role, parts: [{ text }], ...ids });

const status = (state, text, ids) => ({
  state: `TASK_STATE_${state.toUpperCase()}`,
  timestamp: new Date().toISOString(),
  message: text && message('ROLE_AGENT', text, ids),
});

/** What an executor publishes. */
export const events = {
  task: ({ taskId, contextId }) =>
    server.AgentEvent.task(a2a.Task.fromJSON({ id: taskId, contextId, status: status('submitted') })),
  resumed: (task) => server.AgentEvent.task(task),
  status: (ids, state, text, metadata) =>
    server.AgentEvent.statusUpdate(
      a2a.TaskStatusUpdateEvent.fromJSON({ ...ids, status: status(state, text, ids), metadata }),
    ),
  artifact: (ids, text, { id, append, lastChunk, filename }) =>
    server.AgentEvent.artifactUpdate(
      a2a.TaskArtifactUpdateEvent.fromJSON({
        ...ids,
        append,
        lastChunk,
        artifact: {
          artifactId: id,
          parts: [filename ? { filename, raw: Buffer.from(text).toString('base64') } : { text }],
        },
      }),
    ),
  message: (contextId, text) =>
    server.AgentEvent.message(a2a.Message.fromJSON(message('ROLE_AGENT', text, { contextId }))),
};

export const sendRequest = (text, { wait, push, ...ids }) =>
  a2a.SendMessageRequest.fromJSON({
    message: message('ROLE_USER', text, ids),
    configuration: { returnImmediately: !wait, taskPushNotificationConfig: push },
  });

export const partText = (part) => (part.content?.$case === 'text' ? part.content.value : '');

export const stateName = (state) => a2a.taskStateToJSON(state).replace('TASK_STATE_', '').toLowerCase();

export function unwrap(result) {
  if (result.payload) return { kind: result.payload.$case.replace('Update', ''), value: result.payload.value };
  return { kind: 'messageId' in result ? 'message' : 'task', value: result };
}
