import { createServer } from 'node:http2';
import { buffer } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';
import { afterEach, describe, expect, it, vi } from 'vitest';
import { Refusal } from '../../src/model/refusal.js';
import { cleanUp } from '../support/cleanup.js';
import { freePort, server } from '../support/http.js';
import { collector, decodeSpans } from '../support/otlp.js';
import { telemetry } from './harness.js';

const TRACEPARENT = `00-${'a'.repeat(32)}-${'b'.repeat(16)}-01`;

afterEach(() => vi.unstubAllEnvs());

function setEnv(variables) {
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
}

async function oneCall(config, call) {
  const t = await telemetry(config);
  const forwarded = t.call(call);
  await t.shutdown();
  return forwarded;
}

const answerOk = (request, response) => request.resume().once('end', () => response.end('{}'));

describe('with no collector', () => {
  it("passes the caller's context unchanged, and logs its trace id", async () => {
    const t = await telemetry();
    const headers = { traceparent: TRACEPARENT, tracestate: 'vendor=1' };
    expect(t.call({ headers }).headers).toEqual(headers);
    expect(t.logs).toMatchObject([{ msg: 'call', traceId: 'a'.repeat(32) }]);
  });

  it.each([undefined, 'nonsense', `00-${'0'.repeat(32)}-${'b'.repeat(16)}-01`])(
    'starts a trace for %s',
    async (sent) => {
      const { headers, trace } = await oneCall({}, { headers: { traceparent: sent, tracestate: 'vendor=1' } });
      expect(headers).toEqual({ traceparent: `00-${trace.traceId}-${trace.spanId}-01` });
      expect(trace.traceId).toMatch(/^(?!0+$)[0-9a-f]{32}$/);
    },
  );
});

describe('exporting', () => {
  it.each(['', '/', '/v1/traces', '/v1/traces/'])('takes an endpoint that ends in "%s"', async (ending) => {
    const { url, spans, requests } = await collector();
    await oneCall({ tracing: { endpoint: url + ending } });
    expect(requests.map((request) => request.url)).toEqual(['/v1/traces']);
    expect(spans[0].resource).toMatchObject({ 'service.name': 'a2a-gateway' });
    expect(spans[0].resource).not.toHaveProperty(['process.command_args']);
  });

  it('follows the standard variables', async () => {
    const { url, spans, requests } = await collector();
    setEnv({
      OTEL_EXPORTER_OTLP_ENDPOINT: url,
      OTEL_EXPORTER_OTLP_HEADERS: 'x-team=blue',
      OTEL_SERVICE_NAME: 'edge',
      OTEL_RESOURCE_ATTRIBUTES: 'deployment.environment.name=test',
    });
    await oneCall();
    expect(requests).toMatchObject([{ headers: { 'x-team': 'blue' } }]);
    expect(spans[0].resource).toMatchObject({ 'service.name': 'edge', 'deployment.environment.name': 'test' });
  });

  it('compresses when asked to', async () => {
    const bodies = [];
    const { url } = await server(async (request, response) => bodies.push(await buffer(request)) && response.end());
    setEnv({ OTEL_EXPORTER_OTLP_COMPRESSION: 'gzip' });
    await oneCall({ tracing: { endpoint: url } });
    expect(bodies.flatMap((body) => decodeSpans(gunzipSync(body)))).toMatchObject([{ name: 'SendMessage' }]);
  });

  it('sends all that is queued when it stops', async () => {
    const { url, spans } = await collector();
    setEnv({ OTEL_BSP_MAX_EXPORT_BATCH_SIZE: '2', OTEL_BSP_SCHEDULE_DELAY: '600000' });
    const t = await telemetry({ tracing: { endpoint: url } });
    for (let n = 0; n < 75; n++) t.call();
    await t.shutdown();
    expect(spans).toHaveLength(75);
  });

  it('speaks OTLP as JSON, and Zipkin, when asked to', async () => {
    const { url, requests } = await server(answerOk);
    setEnv({
      OTEL_TRACES_EXPORTER: 'otlp,zipkin',
      OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json',
      OTEL_EXPORTER_ZIPKIN_ENDPOINT: `${url}/zipkin`,
    });
    await oneCall({ tracing: { endpoint: url } });
    const sent = Object.fromEntries(requests.map((request) => [request.url, JSON.parse(request.body)]));
    expect(sent['/v1/traces'].resourceSpans[0].scopeSpans[0].spans).toMatchObject([{ name: 'SendMessage' }]);
    expect(sent['/zipkin']).toMatchObject([{ name: 'SendMessage' }]);
  });

  it('speaks OTLP over gRPC when asked to', async () => {
    const spans = [];
    const grpc = createServer(async (request, response) => {
      spans.push(...decodeSpans((await buffer(request)).subarray(5)));
      response.writeHead(200, { 'content-type': 'application/grpc' }).addTrailers({ 'grpc-status': '0' });
      response.end(Buffer.alloc(5));
    });
    await new Promise((resolve) => grpc.listen(0, '127.0.0.1', resolve));
    cleanUp(() => void grpc.close());
    setEnv({ OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc', no_grpc_proxy: '127.0.0.1' });
    await oneCall({ tracing: { endpoint: `http://127.0.0.1:${grpc.address().port}` } });
    await expect.poll(() => spans).toMatchObject([{ name: 'SendMessage' }]);
  });

  it.each([
    [{ OTEL_SDK_DISABLED: 'true' }, undefined],
    [{ OTEL_TRACES_EXPORTER: 'none' }, undefined],
    [{ OTEL_TRACES_SAMPLER: 'always_off' }, undefined],
    [{}, 0],
  ])('sends nothing under %o and sampleRatio %s, yet gives the agent a context', async (variables, sampleRatio) => {
    const { url, requests } = await collector();
    setEnv(variables);
    const { headers } = await oneCall({ tracing: { endpoint: url, sampleRatio } });
    expect(requests).toEqual([]);
    expect(headers.traceparent).toMatch(/^00-[0-9a-f]{32}-[0-9a-f]{16}-0[01]$/);
  });

  it("follows a caller's decision to sample, whatever the ratio", async () => {
    const { url, spans } = await collector();
    await oneCall({ tracing: { endpoint: url, sampleRatio: 0 } }, { headers: { traceparent: TRACEPARENT } });
    expect(spans).toMatchObject([{ traceId: 'a'.repeat(32), parentSpanId: 'b'.repeat(16) }]);
  });

  it("drops none of a burst that would overflow the SDK's default queue", async () => {
    const { url, spans } = await collector();
    const t = await telemetry({ tracing: { endpoint: url }, log: { access: false } });
    for (let n = 0; n < 3000; n++) t.call();
    await expect.poll(() => t.metric('spans_exported_total')).toBe(3000);
    expect([spans.length, await t.metric('spans_dropped_total')]).toEqual([3000, 0]);
  });
});

describe('a collector that fails', () => {
  it('has every lost span counted, and is logged once when it goes and once when it returns', async () => {
    const port = await freePort();
    setEnv({ OTEL_EXPORTER_OTLP_TIMEOUT: '700', OTEL_BSP_MAX_EXPORT_BATCH_SIZE: '2' });
    const t = await telemetry({ tracing: { endpoint: `http://127.0.0.1:${port}` }, log: { access: false } });
    for (let n = 0; n < 6; n++) t.call();
    await expect.poll(() => t.metric('spans_dropped_total', { reason: 'export_failed' })).toBe(6);

    await collector({ port });
    await vi.waitUntil(() => t.call() && t.logs.length > 1, { timeout: 30_000 });
    expect(t.logs).toMatchObject([
      { level: 'warn', error: expect.stringContaining('ECONNREFUSED') },
      { level: 'info' },
    ]);
  });

  it('holds up the next batch only for OTEL_BSP_EXPORT_TIMEOUT, and its late answer counts', async () => {
    const held = [];
    const { url } = await server((request, response) => (held.push(response) > 1 ? answerOk(request, response) : 0));
    setEnv({ OTEL_BSP_EXPORT_TIMEOUT: '1000', OTEL_BSP_MAX_EXPORT_BATCH_SIZE: '2' });
    const t = await telemetry({ tracing: { endpoint: url } });
    for (let n = 0; n < 4; n++) t.call();
    await expect.poll(() => t.metric('spans_exported_total')).toBe(2);
    held[0].end();
    await t.shutdown();
    expect([await t.metric('spans_exported_total'), await t.metric('spans_dropped_total')]).toEqual([4, 0]);
  });

  it('is sent the whole queue at once at shutdown, without waiting for its answers', async () => {
    const held = [];
    const { url } = await server((request, response) => {
      if (held.push([request, response]) === 10) for (const each of held) answerOk(...each);
    });
    setEnv({ OTEL_BSP_MAX_EXPORT_BATCH_SIZE: '2' });
    const t = await telemetry({ tracing: { endpoint: url }, log: { access: false } });
    for (let n = 0; n < 20; n++) t.call();
    await t.shutdown();
    expect([await t.metric('spans_exported_total'), t.logs]).toEqual([20, []]);
  });

  it('is not waited for forever at shutdown, and the log says what it did not take', async () => {
    const { url } = await server(() => {});
    setEnv({ OTEL_BSP_MAX_EXPORT_BATCH_SIZE: '2', OTEL_EXPORTER_OTLP_TIMEOUT: '60000' });
    const t = await telemetry({ tracing: { endpoint: url }, log: { access: false } });
    for (let n = 0; n < 61; n++) t.call();
    await t.shutdown();
    expect(t.logs).toMatchObject([{ level: 'warn', spans: 61 }]);
  });

  it.each([
    ['spans', undefined, 20],
    ['events', Array(10).fill({ kind: 'artifact' }), 14],
  ])('is kept a bounded number of %s while it hangs', async (_, events, accepted) => {
    let release = () => {};
    const released = new Promise((resolve) => {
      release = resolve;
    });
    const { url } = await server((request, response) => released.then(() => answerOk(request, response)));
    setEnv({ OTEL_BSP_MAX_QUEUE_SIZE: '15', OTEL_BSP_MAX_EXPORT_BATCH_SIZE: '5' });
    const t = await telemetry({ tracing: { endpoint: url } });
    for (let n = 0; n < 100; n++) t.call({ events });
    const dropped = await t.metric('spans_dropped_total', { reason: 'queue_full' });
    expect(dropped).toBeGreaterThanOrEqual(100 - accepted);

    release();
    await expect.poll(() => t.metric('spans_exported_total')).toBe(100 - dropped);
  });
});

describe('the access log', () => {
  it('follows log.access across a reload', async () => {
    const t = await telemetry({ log: { access: false } });
    t.call();
    t.reload({});
    t.call({ taskId: 'second' });
    expect(t.logs).toMatchObject([{ taskId: 'second' }]);
  });

  it('hides the token of a push callback that missed its route', async () => {
    const t = await telemetry();
    const refusal = new Refusal('ROUTE_NOT_FOUND', 'No such route.');
    t.call({ head: { path: '/prefix/push/s3cret/' }, call: { method: '_OTHER' }, refusal });
    expect(t.logs).toMatchObject([{ path: '/prefix/push/TOKEN', reason: 'ROUTE_NOT_FOUND' }]);
  });

  it('reports a fault of its own once, and never to the call', async () => {
    const t = await telemetry();
    for (let n = 0; n < 3; n++) t.call({ dialect: undefined });
    expect(t.logs).toMatchObject([{ level: 'error', msg: expect.stringContaining('not fully recorded') }]);
  });
});
