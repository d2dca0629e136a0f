import { createServer } from 'node:http2';
import { buffer } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';
import { afterEach, describe, expect, it, vi } from 'vitest';
import { checkCollector } from '../../src/cli/doctor/dependencies.js';
import { Refusal } from '../../src/model/refusal.js';
import { testCa } from '../support/certificates.js';
import { cleanUp } from '../support/cleanup.js';
import { behindProxy, forwardProxy } from '../support/forward-proxy.js';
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

async function grpcCollector(answer = Buffer.alloc(0)) {
  const spans = [];
  const grpc = createServer(async (request, response) => {
    spans.push(...decodeSpans((await buffer(request)).subarray(5)));
    response.writeHead(200, { 'content-type': 'application/grpc' }).addTrailers({ 'grpc-status': '0' });
    response.end(Buffer.from([0, 0, 0, 0, answer.length, ...answer]));
  });
  await new Promise((resolve) => grpc.listen(0, '127.0.0.1', resolve));
  cleanUp(() => void grpc.close());
  return { url: `http://127.0.0.1:${grpc.address().port}`, spans };
}

/** An ExportTraceServiceResponse with `partial_success` set. */
const partialSuccess = (rejected, text) =>
  Buffer.from([10, text.length + 4, 8, rejected, 18, text.length, ...Buffer.from(text)]);

const quiet = (endpoint) => telemetry({ tracing: { endpoint }, log: { access: false } });

const counts = async (t) => ({
  exported: await t.metric('spans_exported_total'),
  rejected: await t.metric('spans_dropped_total', { reason: 'rejected' }),
  failed: await t.metric('spans_dropped_total', { reason: 'export_failed' }),
});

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
    const { url, spans } = await grpcCollector();
    setEnv({ OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc' });
    await oneCall({ tracing: { endpoint: url } });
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

  it.each([7, 20])('sends no request of more than a batch of %i, though it encodes spans in groups', async (size) => {
    const sizes = [];
    const { url } = await server(async (request, response) => {
      sizes.push(decodeSpans(await buffer(request)).length);
      response.end();
    });
    setEnv({ OTEL_BSP_MAX_EXPORT_BATCH_SIZE: String(size) });
    const t = await quiet(url);
    for (let n = 0; n < 3 * size + 1; n++) t.call();
    await t.shutdown();
    expect(sizes.toSorted((a, b) => a - b)).toEqual([1, size, size, size]);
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

describe("the collector's answer", () => {
  const answering = (body) => server((request, response) => request.resume().once('end', () => response.end(body)));
  const json = (rejectedSpans) => JSON.stringify({ partialSuccess: { rejectedSpans, errorMessage: 'too old' } });

  it.each([
    ['http/protobuf', () => answering(partialSuccess(2, 'too old')), 2],
    ['grpc', () => grpcCollector(partialSuccess(2, 'too old')), 2],
    ['http/json', () => answering(json('2')), 2],
    ['http/json', () => answering(json('99')), 5],
    ['http/json', () => answering(json('-1')), 0],
    ['http/protobuf', () => answering(partialSuccess(0, 'too old')), 0],
  ])('is counted and logged when it is a partial success over %s (%#)', async (protocol, start, rejected) => {
    setEnv({ OTEL_EXPORTER_OTLP_PROTOCOL: protocol });
    const t = await quiet((await start()).url);
    for (let n = 0; n < 5; n++) t.call();
    await t.shutdown();
    expect(await counts(t)).toEqual({ exported: 5 - rejected, rejected, failed: 0 });
    expect(t.logs).toMatchObject([{ level: 'warn', reason: 'too old' }]);
  });

  it.each([
    [429, () => '2'],
    [503, (now) => new Date(now + 3000).toUTCString()],
  ])("pauses all exports when it is %i with a Retry-After beyond the SDK's timeouts", async (status, retryAfter) => {
    const times = [];
    const { url } = await server((request, response) => {
      if (times.push(Date.now()) > 1) return answerOk(request, response);
      response.writeHead(status, { 'retry-after': retryAfter(times[0]) }).end();
    });
    setEnv({
      OTEL_EXPORTER_OTLP_TIMEOUT: '1500',
      OTEL_BSP_EXPORT_TIMEOUT: '1000',
      OTEL_BSP_MAX_EXPORT_BATCH_SIZE: '2',
    });
    const t = await quiet(url);
    for (let n = 0; n < 4; n++) t.call();
    await expect.poll(() => counts(t)).toEqual({ exported: 4, rejected: 0, failed: 0 });
    expect(times[1] - times[0]).toBeGreaterThan(1900);
    expect(t.logs).toMatchObject([{ level: 'warn', msg: expect.stringContaining('pause') }]);
  });

  it('is not retried when it is 400, whatever Retry-After says', async () => {
    const { url, requests } = await server((_, response) => response.writeHead(400, { 'retry-after': '1' }).end());
    const t = await quiet(url);
    t.call();
    await t.shutdown();
    expect([requests.length, await counts(t)]).toEqual([1, { exported: 0, rejected: 0, failed: 1 }]);
  });

  /** Sends a batch of over 5 MB to a collector that answers 413 past `limit` bytes. */
  async function largeBatch(limit) {
    const seen = [];
    const { url } = await server(async (request, response) => {
      const body = await buffer(request);
      seen.push(...decodeSpans(body).map(({ spanId }) => spanId));
      response.writeHead(body.length > limit ? 413 : 200).end();
    });
    const t = await quiet(url);
    const events = Array(5).fill({ kind: 'artifact', content: 'é'.repeat(1000) });
    for (let n = 0; n < 512; n++) t.call({ events });
    await expect.poll(async () => Object.values(await counts(t)).reduce((sum, count) => sum + count)).toBe(512);
    return { seen, logs: t.logs, ...(await counts(t)) };
  }

  it('is never 413 from a collector that takes 1 MiB, however large the batch', async () => {
    expect(await largeBatch(2 ** 20)).toMatchObject({ exported: 512, logs: [] });
  });

  it('is counted, logged and not retried when it is 413, and later requests fit', async () => {
    const { seen, logs, exported, failed } = await largeBatch(500_000);
    expect([seen.length, new Set(seen).size]).toEqual([512, 512]);
    expect(failed).toBeGreaterThan(0);
    expect(exported).toBeGreaterThan(430);
    expect(logs).toMatchObject([{ level: 'warn', spans: failed, msg: expect.stringContaining('413') }]);
  });
});

describe('behind a proxy', () => {
  const http = () => server(answerOk);
  const EXPORTERS = [
    ['http/protobuf', 'otlp', http],
    ['grpc', 'otlp', grpcCollector],
    ['http/json', 'zipkin', http],
  ];

  async function exportOne(endpoint, protocol, exporter) {
    setEnv({
      OTEL_EXPORTER_OTLP_PROTOCOL: protocol,
      OTEL_TRACES_EXPORTER: exporter,
      OTEL_EXPORTER_ZIPKIN_ENDPOINT: endpoint,
    });
    const t = await quiet(endpoint);
    t.call();
    await t.shutdown();
    return { ...(await counts(t)), logs: t.logs };
  }

  it.each(EXPORTERS)('%s (%s) is tunnelled, except to loopback', async (protocol, exporter, start) => {
    const [proxy, { url }] = [await forwardProxy({ credentials: 'me:p@ss:1' }), await start()];
    setEnv({ http_proxy: `http://me:p%40ss%3A1@${proxy.host}`, no_proxy: 'other.test,' });
    const far = behindProxy(url, 'collector');
    for (const endpoint of [far, url])
      expect(await exportOne(endpoint, protocol, exporter)).toMatchObject({ exported: 1 });
    expect(proxy.tunnels).toEqual([new URL(far).host]);
  });

  it.each(EXPORTERS)('%s (%s) names the variable when the proxy refuses', async (protocol, exporter, start) => {
    setEnv({ HTTP_PROXY: `http://me:s3cret@${(await forwardProxy({ status: 407 })).host}` });
    const { failed, logs } = await exportOne(behindProxy((await start()).url, 'collector'), protocol, exporter);
    expect([failed, logs]).toMatchObject([1, [{ error: expect.stringMatching(/HTTP_PROXY .* 407/) }]]);
    expect(JSON.stringify(logs)).not.toContain('s3cret');
  });

  it.each(EXPORTERS)('%s (%s) names a malformed variable', async (protocol, exporter) => {
    setEnv({ HTTP_PROXY: 'socks5://proxy.test' });
    const { logs } = await exportOne('http://collector.test:4318', protocol, exporter);
    expect(logs).toMatchObject([{ error: expect.stringMatching(/^HTTP_PROXY is not/) }]);
  });

  it("is checked by doctor, under the collector's own CA", async () => {
    const ca = testCa();
    const [proxy, { url }] = [await forwardProxy(), await collector({ tls: ca.server(['DNS:collector.test']) })];
    const endpoint = behindProxy(url, 'collector');
    setEnv({ HTTPS_PROXY: proxy.url, OTEL_EXPORTER_OTLP_CERTIFICATE: ca.caFile });
    expect(await checkCollector({ endpoint })).toMatchObject({ state: 'tested', findings: [] });
    setEnv({ HTTPS_PROXY: (await forwardProxy({ status: 403 })).url });
    expect((await checkCollector({ endpoint })).findings).toMatchObject([
      { message: expect.stringMatching(/HTTPS_PROXY .* 403/), remedy: expect.stringContaining('proxy') },
    ]);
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
