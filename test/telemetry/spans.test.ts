import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { Refusal } from '../../src/model/refusal.js';
import { EventSample } from '../../src/telemetry/tracing/event-sample.js';
import { collector } from '../support/otlp.js';
import { telemetry } from './harness.js';

async function spansOf(play) {
  const { url, spans } = await collector();
  const t = await telemetry({ tracing: { endpoint: url } });
  play(t);
  await t.shutdown();
  expect(t.logs.filter(({ level }) => level !== 'info')).toEqual([]);
  return spans;
}

const spanOf = async (call) => (await spansOf((t) => t.call(call)))[0];

describe('the span of a call', () => {
  it('has the A2A and HTTP attributes', async () => {
    const span = await spanOf({
      head: { userAgent: 'tester' },
      call: { rpcId: '9007199254740993', messageId: 'm', tenant: 'eu', referenceTaskIds: ['r'] },
      caller: { id: 'stored', name: 'corp:alice', account: 'corp' },
      replica: 'http://agent',
      taskId: 't',
      contextId: 'c',
      state: 'input_required',
    });
    expect(span).toMatchObject({ name: 'SendMessage', kind: 'server', failed: false, events: [] });
    expect(span.endMs - span.startMs).toBeCloseTo(20, 1);
    expect(span.attributes).toEqual({
      'a2a.method.name': 'SendMessage',
      'a2a.protocol.version': '1.0',
      'a2a.tenant': 'eu',
      'a2a.message.id': 'm',
      'a2a.message.reference_task_ids': ['r'],
      'a2a.task.id': 't',
      'a2a.task.state': 'TASK_STATE_INPUT_REQUIRED',
      'gen_ai.conversation.id': 'c',
      'gen_ai.agent.name': 'echo',
      'jsonrpc.request.id': '9007199254740993',
      'http.request.method': 'POST',
      'http.response.status_code': 200,
      'network.protocol.version': '1.1',
      'url.path': '/agents/echo',
      'url.scheme': 'http',
      'server.address': 'gateway.test',
      'server.port': 8080,
      'client.address': '127.0.0.1',
      'user_agent.original': 'tester',
      'a2a_gateway.binding': 'jsonrpc',
      'a2a_gateway.outcome': 'ok',
      'a2a_gateway.caller': 'corp:alice',
      'a2a_gateway.request.id': 'request-1',
      'a2a_gateway.replica': 'http://agent',
    });
  });

  it.each([
    ['a refusal', { outcome: 'not_found', refusal: new Refusal('TASK_NOT_FOUND', 'No.') }, 'TASK_NOT_FOUND'],
    ['an error inside HTTP 200', { outcome: 'agent_error', errorCode: -32603 }, '-32603'],
    ['an HTML error page', { outcome: 'agent_error', status: 500 }, '500'],
    ['a failed task', { state: 'failed', severalStates: true }, 'TASK_FAILED'],
    ['a rejected task', { state: 'rejected' }, 'TASK_REJECTED'],
    ['a stream cut short', { stream: { events: 1, end: 'closed_early' } }, 'STREAM_CLOSED_EARLY'],
    ['a canceled task', { state: 'canceled' }, undefined],
    ['a caller that left', { outcome: 'client_closed', status: 499 }, undefined],
  ])('gives %s its error type', async (_, report, type) => {
    const { attributes, failed } = await spanOf(report);
    expect([attributes['error.type'], failed]).toEqual([type, type !== undefined]);
  });

  it('cuts every long text down to size', async () => {
    const long = 'x'.repeat(100_000);
    const span = await spanOf({
      head: { userAgent: long, path: long, host: long, requestId: long },
      call: { rpcId: `"${long}"`, messageId: long, referenceTaskIds: Array(5000).fill('r') },
      sentText: long,
      events: [{ kind: 'artifact', artifactId: long, content: long }],
      refusal: new Refusal('STREAM_BROKEN', long),
    });
    expect(span.attributes['a2a_gateway.request.content']).toHaveLength(1024);
    expect(JSON.stringify(span).length).toBeLessThan(15_000);
  });

  it('joins a push delivery to the stored trace', async () => {
    let headers = {};
    const [call, delivery] = await spansOf((t) => {
      const side = t.pushTracer.start({ name: 'push.deliver', agent: 'echo', taskId: 't', parent: t.call().trace });
      headers = side.headers;
      side.end({ status: 503, error: 'WEBHOOK_ERROR', attempt: 2 });
    });
    expect(delivery).toMatchObject({ kind: 'client', traceId: call.traceId, parentSpanId: call.spanId, failed: true });
    expect(delivery.attributes).toMatchObject({ 'a2a.task.id': 't', 'a2a_gateway.push.attempt': 2 });
    expect(headers).toEqual({ traceparent: `00-${call.traceId}-${delivery.spanId}-01` });
  });
});

describe("a stream's span events", () => {
  function sampled(states) {
    const sample = new EventSample();
    for (const [size, state] of states.entries()) sample.add({ kind: state ? 'status' : 'artifact', size, state });
    const kept = [];
    const span = { addEvent: (_, attributes) => kept.push(attributes['a2a_gateway.event.size']), setAttribute() {} };
    sample.writeTo(span, Date.now());
    return kept;
  }

  it('always hold every change of state and the last event, in order', () => {
    const state = fc.option(fc.constantFrom('working', 'input_required'), { nil: undefined });
    const run = fc.tuple(state, fc.integer({ min: 1, max: 30 })).map(([value, length]) => Array(length).fill(value));
    const property = fc.property(fc.array(run, { minLength: 1, maxLength: 100, size: 'max' }), (runs) => {
      const states = runs.flat();
      const changes = [...states.keys()].filter((n) => states[n] && states[n] !== states.slice(0, n).findLast(Boolean));
      const kept = sampled(states);
      expect(kept).toEqual(expect.arrayContaining([...changes, states.length - 1]));
      expect(kept).toEqual([...new Set(kept)].sort((a, b) => a - b));
      expect(kept.length).toBeLessThanOrEqual(changes.length + 17);
    });
    fc.assert(property, { seed: 4, numRuns: 40 });
  });

  it('fit in a span when the state never stops changing', async () => {
    const flips = Array.from({ length: 1000 }, (_, n) => ({ kind: 'status', state: n % 2 ? 'working' : 'submitted' }));
    const chunks = Array(50).fill({ kind: 'artifact' });
    const events = [{ kind: 'task' }, ...chunks, ...flips, { kind: 'status', state: 'failed' }, { kind: 'message' }];
    const span = await spanOf({ events });
    expect(span.events).toHaveLength(128);
    expect(span.events[0].name).toBe('task');
    expect(span.events.slice(-2)).toMatchObject([
      { attributes: { 'a2a.task.state': 'TASK_STATE_FAILED' } },
      { name: 'message' },
    ]);
    expect(span.attributes['a2a_gateway.stream.events_omitted']).toBe(events.length - 128);
  });
});
