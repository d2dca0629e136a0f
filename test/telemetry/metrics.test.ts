import { spawnSync } from 'node:child_process';
import { describe, expect, it } from 'vitest';
import { Refusal } from '../../src/model/refusal.js';
import { collector } from '../support/otlp.js';
import { program } from '../support/programs.js';
import { arrivalAt, OPEN_METRICS, telemetry } from './harness.js';

const url = 'http://127.0.0.1:9999';
const named = (samples, name) => samples.filter((sample) => sample.name === `a2a_gateway_${name}`);

describe('metrics', () => {
  it('starts the counters that alerts rest on at zero', async () => {
    const t = await telemetry({ agents: { echo: { url, push: { mode: 'relay', callbackUrl: url } } } });
    const page = await t.page();
    for (const series of [
      'tasks_started_total{agent="echo"}',
      'tasks_abandoned_total{agent="echo"}',
      'tasks_finished_total{state="failed",agent="echo"}',
      'streams_ended_total{reason="broken",agent="echo"}',
      'push_notifications_total{result="gave_up",agent="echo"}',
      'push_notifications_total{result="not_stored",agent="echo"}',
      'push_notifications_total{result="not_stored",agent="_NONE"}',
      'refusals_total{reason="OWNER_CONFLICT",agent="echo"}',
      'refusals_total{reason="CREDENTIAL_INVALID",agent="echo"}',
      'store_errors_total{operation="write"}',
      'config_reloads_total{result="failed"}',
    ]) {
      expect(page).toContain(`\na2a_gateway_${series} 0\n`);
    }
  });

  it('counts a call, its consumer and the time added to it', async () => {
    const t = await telemetry();
    t.call({ addedMs: 0.4, caller: { id: 'x', name: 'corp:alice', account: 'corp' } });
    t.call({ outcome: 'rate_limited', refusal: new Refusal('RATE_LIMITED', 'Slow down.') });
    expect(await t.metric('requests_total', { method: 'SendMessage', binding: 'jsonrpc', version: '1.0' })).toBe(2);
    expect(await t.metric('consumer_requests_total', { consumer: 'corp', outcome: 'ok' })).toBe(1);
    expect(await t.metric('consumer_requests_total', { consumer: '_ANONYMOUS', outcome: 'rate_limited' })).toBe(1);
    expect(await t.metric('refusals_total', { reason: 'RATE_LIMITED' })).toBe(1);
    expect(await t.metric('request_duration_seconds_sum')).toBeCloseTo(0.04);
    expect(await t.metric('request_overhead_seconds_sum')).toBeCloseTo(0.0004, 6);
  });

  it('shows a stream and its first event while it is still open', async () => {
    const t = await telemetry();
    const info = arrivalAt('echo');
    const observer = t.observeCall(info, {});
    observer.streamOpened();
    for (const kind of ['task', 'artifact', 'artifact']) observer.event({ kind, size: 1 });
    expect(await t.metric('streams_active')).toBe(1);
    expect(await t.metric('stream_first_event_seconds_count')).toBe(1);
    expect(await t.metric('stream_events_total', { kind: 'artifact' })).toBe(2);

    const dialect = { binding: 'rest', version: '0.3' };
    observer.finish({ info, dialect, outcome: 'client_closed', durationMs: 5, stream: { end: 'client_closed' } });
    expect(await t.metric('streams_active')).toBe(0);
    expect(await t.metric('streams_ended_total', { reason: 'client_closed' })).toBe(1);
  });

  it('keeps time spent waiting apart from time spent working, and survives impossible durations', async () => {
    const { metrics, metric } = await telemetry();
    metrics.taskMoved('echo', 'working', 'input_required', 2);
    metrics.taskMoved('echo', 'input_required', 'working', 7200);
    metrics.taskWorked('echo', 3);
    for (const seconds of [7205, undefined, Number.NaN, -1]) metrics.taskFinished('echo', 'completed', seconds);
    expect(await metric('task_state_duration_seconds_sum', { state: 'working' })).toBe(5);
    expect(await metric('task_state_duration_seconds_bucket', { state: 'input_required', le: '3600' })).toBe(0);
    expect(await metric('task_state_duration_seconds_bucket', { state: 'input_required', le: '10800' })).toBe(1);
    expect(await metric('task_transitions_total', { from: 'working', to: 'input_required' })).toBe(1);
    expect(await metric('tasks_finished_total')).toBe(4);
    expect(await metric('task_duration_seconds_sum')).toBe(7205);
  });

  it('caps the consumers of an agent and loses no call', async () => {
    const t = await telemetry();
    for (let n = 0; n < 500; n++) t.call({ caller: { id: `${n}`, name: `c${n}`, account: `c${n}` } });
    expect(named(await t.samples(), 'consumer_requests_total')).toHaveLength(101);
    expect(await t.metric('consumer_requests_total', { consumer: '_OTHER' })).toBe(400);
  });

  it('reads gauges at each scrape, and leaves task gauges out while the store is down', async () => {
    let replicas = [{ id: 'http://a', healthy: true }];
    let taskCounts = async () => new Map([['echo', { open: { working: 3 }, stuck: 1, unobserved: 2, waiting: 4 }]]);
    const agents = () => [{ name: 'echo', replicas, cardFetchedAt: Date.now() - 90_000 }];
    const t = await telemetry({}, { agents, taskCounts: () => taskCounts() });
    expect(await t.metric('tasks_open', { state: 'working' })).toBe(3);
    expect([await t.metric('tasks_stuck'), await t.metric('tasks_unobserved')]).toEqual([1, 2]);
    expect(await t.metric('tasks_waiting')).toBe(4);
    expect(await t.metric('card_age_seconds')).toBeGreaterThanOrEqual(90);

    replicas = [{ id: 'http://b', healthy: false }];
    taskCounts = () => Promise.reject(new Error('down'));
    const samples = await t.samples();
    expect(named(samples, 'agent_up')).toMatchObject([{ labels: { replica: 'http://b' }, value: 0 }]);
    expect([...named(samples, 'tasks_open'), ...named(samples, 'tasks_waiting')]).toEqual([]);
  });

  it('has no card age before a card is fetched', async () => {
    expect(named(await (await telemetry()).samples(), 'card_age_seconds')).toEqual([]);
  });

  it('keeps counts across a reload, and drops the series of a removed agent', async () => {
    const t = await telemetry({ agents: { echo: { url }, old: { url } } });
    t.call();
    t.call({ agent: 'old' });
    t.reload({});
    t.metrics.taskStarted('old');
    expect(await t.metric('requests_total')).toBe(1);
    expect(await t.page()).not.toContain('agent="old"');
  });

  it('gives unrouted requests no task series', async () => {
    const t = await telemetry();
    t.call({ agent: '_NONE', outcome: 'not_found' });
    expect(await t.metric('requests_total', { agent: '_NONE' })).toBe(1);
    expect(await t.page()).not.toMatch(/tasks_.*_NONE/);
  });

  it('gives exemplars under OpenMetrics alone, and only for traces that are exported', async () => {
    const t = await telemetry({ tracing: { endpoint: (await collector()).url } });
    const { trace } = t.call();
    t.metrics.taskFinished('echo', 'failed', 3, trace);
    t.call({ durationMs: 4000, headers: { traceparent: `00-${'a'.repeat(32)}-${'b'.repeat(16)}-00` } });
    const page = await t.page(OPEN_METRICS);
    expect(page.match(/^\w+\{le="[^"]+"(?=.* # )/gm)).toEqual([
      'a2a_gateway_request_duration_seconds_bucket{le="0.025"',
      'a2a_gateway_task_duration_seconds_bucket{le="5"',
    ]);
    expect(page).toContain(`# {trace_id="${trace.traceId}"} 0.02 `);
    expect(page).toContain('# TYPE a2a_gateway_requests counter\na2a_gateway_requests_total{');
    expect(page).toMatch(/[^\n]\n# EOF\n$/);
    expect(await t.page()).not.toContain('trace_id');

    const unexported = await telemetry();
    unexported.metrics.taskFinished('echo', 'failed', 3, unexported.call().trace);
    expect(await unexported.page(OPEN_METRICS)).not.toContain('trace_id');
  });

  it('lets other work run during a large scrape, and loses no series', async () => {
    const agents = Object.fromEntries(Array.from({ length: 300 }, (_, n) => [`agent${n}`, { url }]));
    const t = await telemetry({ agents });
    const { body } = await t.scrape();
    let turns = 0;
    let waiting = setImmediate(function turn() {
      turns += 1;
      waiting = setImmediate(turn);
    });
    const page = Buffer.concat(await body.toArray()).toString();
    clearImmediate(waiting);
    expect(turns).toBeGreaterThan(1);
    expect(page.match(/^a2a_gateway_tasks_started_total\{agent="agent\d+"\} 0$/gm)).toHaveLength(300);
  });

  it.skipIf(!program('promtool'))('is clean under promtool, with odd characters in a label', async () => {
    const t = await telemetry();
    const account = 'a"b\\c\n} # {trace_id="00"} 1 1';
    t.call({ caller: { id: 'x', name: 'x', account } });
    const { status, stderr } = spawnSync('promtool', ['check', 'metrics'], { input: await t.page(), encoding: 'utf8' });
    expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
    expect(await t.metric('consumer_requests_total', { consumer: account })).toBe(1);
  });
});
