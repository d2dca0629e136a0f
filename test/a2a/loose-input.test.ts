import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { CODECS } from '../../src/a2a/codecs.js';
import { DIALECTS } from '../../src/a2a/dialects.js';
import { writeJson } from '../../src/a2a/json/raw/write.js';
import { rememberedTask } from '../../src/a2a/json/task-list.js';
import { asBuffer, ReplyEnvelope } from '../../src/a2a/translate/envelope.js';
import { Losses } from '../../src/a2a/translate/losses.js';

const codec = CODECS.jsonrpc;

/** A 0.3 agent's result as a 1.0 caller gets it. */
function translated(result) {
  const call = { method: 'SendMessage', dialect: DIALECTS.jsonrpc['0.3'] };
  const decoded = codec.decodeReply(200, Buffer.from(JSON.stringify({ jsonrpc: '2.0', id: 1, result })), {});
  const reply = new ReplyEnvelope({ codec, call, status: 200 }, decoded);
  const { body } = codec.encodeReply(reply.full(), { ...call, dialect: DIALECTS.jsonrpc['1.0'] }, new Losses());
  return { ...codec.decodeReply(200, asBuffer(body), {}), lost: [...reply.losses.counts] };
}

describe('a translated reply', () => {
  it.each([
    [{ id: 't', status: { state: 'done' } }, 'task', 'completed'],
    [{ id: 't', status: { state: 'Failed' } }, 'task', 'failed'],
    [{ id: 't', status: 'completed' }, 'task', 'completed'],
    [{ id: 't', state: 'running' }, 'task', 'working'],
    [{ task: { id: 't', status: 'success' } }, 'task', 'completed'],
    [{ taskId: 't', status: 'error' }, 'status', 'failed'],
    [{ task_id: 't', state: 'queued' }, 'status', 'submitted'],
  ])('keeps the state of %j', (result, kind, state) => {
    const { facts, lost } = translated(result);
    expect(facts).toMatchObject({ kind, taskId: 't', state });
    expect(lost).toEqual([]);
  });

  it.each([
    [{ id: 't', status: { state: 'pondering' } }, 'unknown'],
    [{ id: 't', state: 'failed', status: { state: 'working' } }, 'working'],
    [{ status: 'ok', task: { id: 't', status: { state: 'working' } } }, 'working'],
    [{ id: 't', status: 'completed', result: { total: 3 } }, 'completed'],
  ])('counts what it drops from %j', (result, state) => {
    const { facts, lost } = translated(result);
    expect(facts).toMatchObject({ taskId: 't', state });
    expect(lost).toEqual([['unknown_field', 1]]);
  });
});

it.each([
  ['2026-03-01T12:00:00', '2026-03-01T12:00:00Z'],
  ['2026-03-01T12:00:00+02:00', '2026-03-01T10:00:00Z'],
  ['2026-03-01', '2026-03-01T00:00:00Z'],
  ['1970-01-01T00:00:00Z', '1970-01-01T00:00:00Z'],
])("lists tasks from %s, whatever the gateway's time zone", (statusTimestampAfter, instant) => {
  vi.stubEnv('TZ', 'America/Los_Angeles');
  onTestFinished(() => vi.unstubAllEnvs());
  const body = writeJson({ jsonrpc: '2.0', id: 1, method: 'ListTasks', params: { statusTimestampAfter } });
  const { facts } = codec.decodeRequest({ method: 'POST', path: '', query: '', headers: {} }, body, {});
  expect(facts.list.changedSince).toBe(Date.parse(instant));
});

it.each([
  [DIALECTS.rest['1.0'], { status: { state: 'TASK_STATE_CANCELED' } }],
  [DIALECTS.rest['0.3'], { status: { state: 'TASK_STATE_CANCELLED' } }],
  [DIALECTS.jsonrpc['0.3'], { kind: 'task', status: { state: 'canceled' } }],
])('lists a task that its replica could not give as %j spells one', (dialect, spelled) => {
  const task = rememberedTask({ id: 't', contextId: 'c', state: 'canceled' }, dialect);
  expect(task).toEqual({ id: 't', contextId: 'c', metadata: { 'a2a-gateway.dev/incomplete': true }, ...spelled });
});
