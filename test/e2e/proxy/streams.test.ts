import { once } from 'node:events';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { collect, rpc, sendJson, sseEvents } from '../../support/http.js';
import { event, HELLO, KEY, OWNED, openStream, proxied, task, update } from './setup.js';

const stream = (url, init) => rpc(url, 'SendStreamingMessage', HELLO, { headers: KEY, ...init });
const artifact = (text) => ({ artifactUpdate: { taskId: 't1', artifact: { artifactId: 'a', parts: [{ text }] } } });
const STEPS = [{ task: task('TASK_STATE_SUBMITTED') }, artifact('grüß 🌍'), update('TASK_STATE_COMPLETED')];
const FIRST = event(STEPS[0]);
const ERROR = '{"jsonrpc":"2.0","id":1,"error":{"code":-32603,"message":"boom"}}';

const replaying = (text, settings) => proxied(({ response }) => openStream(response).end(text), settings);
const expectEnding = (gw, reason) => expect.poll(() => gw.metric('streams_ended_total', { reason })).toBe(1);

/** An agent whose streams the test writes by hand. */
async function byHand(settings) {
  const responses = [];
  const site = await proxied(({ response }) => {
    responses.push(openStream(response));
    response.flushHeaders();
  }, settings);
  const response = await stream(site.url, { id: 'r-1' });
  return { ...site, response, upstream: responses[0] };
}

describe.each([
  ['a public agent', {}],
  ['an agent with ownership', OWNED],
])('from %s', (_, settings) => {
  it.each([
    ['LF', STEPS.map((step) => event(step))],
    ['CRLF', STEPS.map((step) => event(step, '\r\n\r\n'))],
    ['bare CR', STEPS.map((step) => event(step, '\r\r'))],
    ['id lines', STEPS.map((step, id) => `id: ${id}\nevent: message\n${event(step)}`)],
    ['comments and blank lines', STEPS.map((step) => `: ping\n\n\nretry: 5\n\n${event(step)}`)],
    ['data on several lines', STEPS.map((step) => event(step).replace(',', ',\ndata:'))],
    ['a byte order mark', ['\ufeff', ...STEPS.map((step) => event(step))]],
    ['no blank line at the end', [FIRST, event(STEPS[1]), event(STEPS[2], '')]],
    ['an event of megabytes', [FIRST, event(artifact('x'.repeat(5e6))), event(STEPS[2])]],
    ['integer states', [event({ task: task(1) }), event(STEPS[1]), event(update(3))]],
  ])('a stream with %s is relayed unchanged, and understood', async (_, events) => {
    const { gw, url } = await replaying(events.join(''), settings);
    const received = Buffer.from(await (await stream(url)).arrayBuffer());
    expect(received.equals(Buffer.from(events.join('')))).toBe(true);
    await expectEnding(gw, 'completed');
    expect(await gw.metric('stream_events_total')).toBe(3);
    await expect.poll(() => gw.metric('tasks_finished_total', { state: 'completed' })).toBe(1);
  });

  it.each([
    ['a data line', `data: ${ERROR}\n\n`],
    ['event: error', 'event: error\ndata: {"message":"boom"}\n\n'],
    ['HTML', 'event: error\ndata: <h1>Oops</h1>\n\n'],
  ])('an error as %s is passed on and counted', async (_, error) => {
    const { gw, url } = await replaying(FIRST + error, settings);
    expect(await (await stream(url)).text()).toBe(FIRST + error);
    await expectEnding(gw, 'agent_error');
    expect(await gw.metric('requests_total', { outcome: 'agent_error' })).toBe(1);
  });

  it('an error as JSON in place of the stream is passed on and counted', async () => {
    const { gw, url } = await proxied(({ response }) => sendJson(response, JSON.parse(ERROR)), settings);
    expect(await (await stream(url)).text()).toBe(ERROR);
    await expect.poll(() => gw.metric('requests_total', { outcome: 'agent_error' })).toBe(1);
  });

  it('any chunking yields the same bytes and the same events', async () => {
    const bytes = Buffer.from(`: hi\r\n${FIRST}id: 1\r${event(STEPS[1], '\r\r')}${event(STEPS[2], '\r\n\r\n')}`);
    let cuts = [];
    const { gw, url } = await proxied(
      async ({ response }) => {
        openStream(response);
        for (const [index, start] of cuts.entries()) {
          await new Promise((written) => response.write(bytes.subarray(start, cuts[index + 1]), written));
        }
        response.end();
      },
      { ...settings, heartbeat: '0s' },
    );
    const numRuns = 40;
    const chunkings = fc.uniqueArray(fc.integer({ min: 1, max: bytes.length - 1 }), { maxLength: 200, size: 'max' });
    const relaysWhole = fc.asyncProperty(chunkings, async (places) => {
      cuts = [0, ...places.sort((a, b) => a - b)];
      expect(await (await stream(url)).text()).toBe(bytes.toString());
    });
    await fc.assert(relaysWhole, { seed: 20_260_101, numRuns });
    await expect.poll(() => gw.metric('streams_ended_total', { reason: 'completed' })).toBe(numRuns);
    for (const kind of ['task', 'artifact', 'status']) {
      expect(await gw.metric('stream_events_total', { kind })).toBe(numRuns);
    }
  });
});

it('sends the head at once, with what outer proxies need, and each event as it completes', async () => {
  const { response, upstream } = await byHand();
  expect(Object.fromEntries(response.headers)).toMatchObject({
    'cache-control': 'no-cache, no-transform',
    'x-accel-buffering': 'no',
  });
  const events = sseEvents(response);
  for (const step of STEPS) {
    upstream.write(event(step));
    expect((await events.next()).value.result).toEqual(step);
  }
});

it('beats between events only, with no blank line, and outlives timeouts.response', async () => {
  const { response, upstream } = await byHand({ heartbeat: '20ms', timeouts: { response: '1s' } });
  let text = '';
  const reading = (async () => {
    for await (const more of response.body.pipeThrough(new TextDecoderStream())) text += more;
  })();
  upstream.write(`id: 1\n${FIRST}${event(STEPS[2]).slice(0, 30)}`);
  await expect.poll(() => text).toMatch(/\n\n(: ping\n){100}/);
  upstream.end(event(STEPS[2]).slice(30));
  await reading;
  expect(text.replace(/(?<=^|\n\n)(: ping\n)+/g, '')).toBe(`id: 1\n${FIRST}${event(STEPS[2])}`);
});

it.each([
  ['is cut', (upstream) => upstream.destroy(), 'STREAM_BROKEN', 'broken', {}],
  ['ends within an event', (upstream) => upstream.end('data: {"res'), 'STREAM_BROKEN', 'broken', {}],
  ['falls silent', () => {}, 'AGENT_TIMEOUT', 'idle_timeout', { timeouts: { idle: '1s' } }],
])('ends with an error event, and no outcome, when the stream %s', async (_, fault, reason, ending, settings) => {
  const { gw, response, upstream } = await byHand(settings);
  const events = sseEvents(response);
  upstream.write(FIRST);
  await events.next();
  fault(upstream);
  expect(await collect(events)).toMatchObject([
    { id: 'r-1', error: { code: -32000, message: expect.stringContaining('resubscribe'), data: [{ reason }] } },
  ]);
  await expectEnding(gw, ending);
  expect(await gw.metric('tasks_finished_total')).toBe(0);
});

it('passes on a clean early close as it is, and counts it', async () => {
  const { gw, url } = await replaying(FIRST);
  expect(await (await stream(url)).text()).toBe(FIRST);
  await expectEnding(gw, 'closed_early');
});

it('hangs up on the agent when the caller leaves', async () => {
  const { gw, response, upstream } = await byHand();
  await Promise.all([once(upstream, 'close'), response.body.cancel()]);
  await expectEnding(gw, 'client_closed');
  expect(await gw.metric('streams_active')).toBe(0);
});

describe('an event larger than maxResponseSize', () => {
  const huge = event({ task: { ...task('working'), metadata: { x: 'x'.repeat(500_000) } } });

  it('is passed on unread, and the events after it are read', async () => {
    const text = FIRST + huge + event(STEPS[2]);
    const { gw, url } = await replaying(text, { ...OWNED, maxResponseSize: '100KiB' });
    expect((await (await stream(url)).text()) === text).toBe(true);
    await expectEnding(gw, 'completed');
    expect(await gw.metric('stream_events_total', { kind: 'unknown' })).toBe(1);
  });

  it('is followed by an error event when the stream ends inside it', async () => {
    const { gw, url } = await replaying(FIRST + huge.slice(0, -100), { maxResponseSize: '100KiB' });
    expect((await (await stream(url)).text()).slice(-600)).toMatch(/x\n\nevent: error\ndata: .*STREAM_BROKEN.*\n\n$/);
    await expectEnding(gw, 'broken');
  });

  it('is withheld when it names a task whose owner must be recorded', async () => {
    const { url } = await replaying(huge, { ...OWNED, maxResponseSize: '100KiB' });
    expect(await collect(sseEvents(await stream(url)))).toMatchObject([
      { error: { data: [{ reason: 'AGENT_REPLY_UNUSABLE' }] } },
    ]);
  });
});

it.each([
  ['keeps its connection', {}],
  ['closes its connection', { connection: 'close' }],
])('holds back an agent that %s while the caller is not reading, and loses nothing', async (_, headers) => {
  const piece = event(artifact('x'.repeat(100_000)));
  const total = 600;
  let written = 0;
  const { url } = await proxied(
    async ({ response }) => {
      response.writeHead(200, { 'content-type': 'text/event-stream', ...headers }).write(FIRST);
      for (; written < total; written++) if (!response.write(piece)) await once(response, 'drain');
      response.end(event(STEPS[2]));
    },
    { heartbeat: '0s' },
  );
  const response = await stream(url);
  const progress = [];
  const hasStalled = () => progress.push(written) > 1 && progress.at(-2) === written;
  await expect.poll(hasStalled, { interval: 300 }).toBe(true);
  expect(written).toBeLessThan(total / 2);
  expect((await response.arrayBuffer()).byteLength).toBe(FIRST.length + piece.length * total + event(STEPS[2]).length);
});
