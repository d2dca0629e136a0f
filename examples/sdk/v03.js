// How A2A 0.3 is spelled with the official SDK. v1.js exports the same names.
import { randomUUID } from 'node:crypto';
import { DefaultRequestHandler, InMemoryTaskStore } from 'a2a-sdk-v03/server';

export * as client from 'a2a-sdk-v03/client';
export * as express from 'a2a-sdk-v03/server/express';

export const card = (legacy) => ({ protocolVersion: '0.3.0', ...legacy });

export function requestHandler(publicCard, extendedCard, executor) {
  const defaults = [undefined, undefined, undefined];
  return new DefaultRequestHandler(publicCard, new InMemoryTaskStore(), executor, ...defaults, () => extendedCard);
}

const base64 = (text) => Buffer.from(text).toString('base64');

const parts = (text) => [{ kind: 'text', text }];

const message = (role, text, ids) => ({ kind: 'message', messageId: randomUUID(), role, parts: parts(text), ...ids });

const status = (state, text, ids) => ({
  state: state.replace('_', '-'),
  timestamp: new Date().toISOString(),
  message: text && message('agent', text, ids),
});

/** What an executor publishes. */
export const events = {
  task: ({ taskId, contextId }) => ({ kind: 'task', id: taskId, contextId, status: status('submitted') }),
  resumed: (task) => task,
  status: (ids, state, text, metadata) => ({
    kind: 'status-update',
    ...ids,
    // On the message, since this SDK does not copy an event's metadata to its task.
    status: status(state, text, { ...ids, metadata }),
    final: state !== 'submitted' && state !== 'working',
  }),
  artifact: (ids, text, { id, append, lastChunk, filename }) => ({
    kind: 'artifact-update',
    ...ids,
    append,
    lastChunk,
    artifact: {
      artifactId: id,
      parts: filename ? [{ kind: 'file', file: { name: filename, bytes: base64(text) } }] : parts(text),
    },
  }),
  message: (contextId, text) => message('agent', text, { contextId }),
};

export const sendRequest = (text, { wait, push, ...ids }) => ({
  message: message('user', text, ids),
  configuration: { blocking: wait, pushNotificationConfig: push },
});

export const partText = (part) => part.text ?? '';

export const stateName = (state) => state.replace('-', '_');

export const unwrap = (value) => ({ kind: value.kind.replace('-update', ''), value });
