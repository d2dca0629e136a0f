import { expect, it } from 'vitest';
import { readError, readReply } from '../../src/a2a/json/reply.js';
import { readListQuery } from '../../src/a2a/json/task-list.js';

const status = (state) => ({ status: { state } });

it.each([
  ['0.1 task', { id: 't', sessionId: 'c', ...status('input-required') }, 'task', 'input_required'],
  ['0.1 status', { id: 't', sessionId: 'c', final: true, ...status('canceled') }, 'status', 'canceled'],
  ['0.3 task', { kind: 'task', id: 't', contextId: 'c', ...status('auth-required') }, 'task', 'auth_required'],
  ['0.3 status', { kind: 'status-update', taskId: 't', contextId: 'c', ...status('working') }, 'status', 'working'],
  ['0.3 HTTP+JSON task', { task: { id: 't', context_id: 'c', ...status('TASK_STATE_CANCELLED') } }, 'task', 'canceled'],
  ['1.0 status', { statusUpdate: { taskId: 't', contextId: 'c', ...status(7) } }, 'status', 'rejected'],
  ['1.0 artifact', { artifactUpdate: { taskId: 't', contextId: 'c', artifact: {} } }, 'artifact', undefined],
  ['1.0 message', { message: { taskId: 't', contextId: 'c', role: 'ROLE_AGENT' } }, 'message', undefined],
  ['task in an invented state', { id: 't', contextId: 'c', ...status('pondering') }, 'task', 'unknown'],
])('reads a %s, with or without an envelope', (_, result, kind, state) => {
  for (const json of [result, { jsonrpc: '2.0', id: 9, result }]) {
    expect(readReply(json, 1)).toMatchObject({ kind, state, taskId: 't', contextId: 'c' });
  }
});

it.each([
  ['2026-01-02T03:04:05Z', Date.UTC(2026, 0, 2, 3, 4, 5)],
  ['2026-01-02T03:04:05.250000', Date.UTC(2026, 0, 2, 3, 4, 5, 250)],
  ['2026-01-02T05:04:05+02:00', Date.UTC(2026, 0, 2, 3, 4, 5)],
  ['yesterday', undefined],
])('reads the status time %s', (timestamp, statusAt) => {
  expect(readReply({ id: 't', status: { timestamp } }, 1).statusAt).toBe(statusAt);
});

it("gives a task's answer as its content, and only when asked", () => {
  const task = { id: 't', ...status('completed'), artifacts: [{ parts: [{ text: 'sunny' }] }] };
  expect(readReply(task, 1, { recordContent: true }).content).toBe('sunny');
  expect(readReply(task, 1).content).toBeUndefined();
});

it.each([
  [{ error: { code: -32001 } }, 200, true],
  [{ error: { code: 404, details: [{ reason: 'TASK_NOT_FOUND' }] } }, 404, true],
  [{ message: 'Task not found' }, 404, true],
  [{ detail: 'Not Found' }, 404, false],
  [undefined, 404, false],
])('takes %j with status %i for a missing task: %s', (json, httpStatus, taskNotFound) => {
  expect(readError(json, 1, httpStatus).taskNotFound).toBe(taskNotFound);
});

it.each(['UNRECOGNIZED', -1, '-1', 'TASK_STATE_UNSPECIFIED', 0])('takes the list status %s for no filter', (value) => {
  expect(readListQuery((name) => (name === 'status' ? value : undefined)).state).toBeUndefined();
});
