import { once } from 'node:events';
import { gzipSync } from 'node:zlib';
import { decodeErrorInfo, decodeStatus } from '@a2a-js/sdk/errors/grpc';
import { beforeAll, beforeEach, describe, expect, it } from 'vitest';
import { API_KEY_SECURITY, scriptedAgent } from '../../support/agents.js';
import { field, framed, grpcGateway, rawClient, rawGrpcServer, SERVICES } from '../../support/grpc.js';

const V1 = '/lf.a2a.v1.A2AService/';
const V03 = '/a2a.v1.A2AService/';
const ALICE = { 'x-api-key': 'the-key-of-alice-1' };
const BOB = { 'x-api-key': 'the-key-of-bob-123' };
const OLD_HOST = { ':authority': 'old.agents.test:1' };
const UNKNOWN = field(99, 'from a later version');

const cat = (...pieces) => Buffer.concat(pieces);
const task = (id, state = 3) => cat(field(1, id), field(2, `context-${id}`), field(3, [8, state]));
const message = (...more) => cat(field(1, 'm'), Buffer.from([32, 1]), field(5, field(1, 'hi')), ...more);
const send = (tenant, ...more) => cat(field(1, tenant), field(2, message(...more)));
const detailsOf = ({ headers }) => decodeStatus(Buffer.from(headers['grpc-status-details-bin'], 'base64')).details;
const reasonOf = (reply) => decodeErrorInfo(detailsOf(reply)[0].value).reason;

let count = 0;
let script = null;
let agent = null;
let gw = null;
let client = null;

function answerWithTask({ start, stream, end }, state) {
  start();
  stream.write(framed(field(1, task(`t${++count}`, state))));
  if (!state) end();
}

const cardOf = (...entries) => ({
  supportedInterfaces: entries.map((it) => ({ protocolBinding: 'GRPC', protocolVersion: '1.0', ...it })),
});

beforeAll(async () => {
  agent = await rawGrpcServer((call) => script(call));
  const url = agent.address;
  const site = async (...entries) => (await scriptedAgent(() => {}, cardOf(...entries))).url;
  gw = await grpcGateway({
    requestTimeout: '1s',
    consumers: { alice: { apiKeys: Object.values(ALICE) }, bob: { apiKeys: Object.values(BOB) } },
    defaults: { security: API_KEY_SECURITY, maxBodySize: '2MiB', tasks: { followUp: '0s' } },
    agents: {
      plain: { url: await site({ url }) },
      shared: { url: await site({ url: `dns:///${url}`, tenant: 'acme' }) },
      old: { url: await site({ url: `http://${url}/a2a/grpc`, protocolVersion: '0.3' }), host: 'old.agents.test' },
      limited: { url: await site({ url }), limits: [{ requests: 1, window: '1h' }] },
      narrow: { url: await site({ url }), maxStreamsPerCaller: 1, timeouts: { idle: '300ms' } },
      relayed: {
        url: await site({ url, protocolVersion: '0.3' }),
        host: 'relayed.agents.test',
        push: { mode: 'relay', allowPrivate: true, callbackUrl: 'http://127.0.0.1:1' },
      },
    },
  });
  client = rawClient(gw.grpcPort);
});

beforeEach(() => {
  script = answerWithTask;
  agent.calls.length = 0;
});

describe('a call in the dialect of its agent', () => {
  it('passes both ways untouched but for the tenant, with metadata and trailers', async () => {
    const reply = framed(cat(UNKNOWN, field(1, UNKNOWN, task('exact'))));
    script = ({ start, stream, end }) => {
      start({ 'x-early': 'a' });
      stream.write(reply);
      end({ 'grpc-status': 0, 'x-late-bin': 'AQID' });
    };
    const rest = cat(UNKNOWN, field(2, message(UNKNOWN)));
    const got = await client.call(`${V1}SendMessage`, framed(cat(field(1, 'plain'), rest)), { ...ALICE, 'x-own': 'b' });
    expect(got).toMatchObject({ status: 'OK', body: reply, headers: { 'x-early': 'a', 'x-late-bin': 'AQID' } });
    expect(agent.calls).toMatchObject([{ message: rest, headers: { 'x-own': 'b', 'x-a2a-gateway-caller': 'alice' } }]);
    expect(agent.calls[0].headers['x-api-key']).toBeUndefined();
    const labels = { agent: 'plain', method: 'SendMessage', binding: 'grpc', version: '1.0', outcome: 'ok' };
    await expect.poll(() => gw.metric('requests_total', labels)).toBe(1);
  });

  it.each(['after a message', 'alone'])("loses the trailers that echo a send's span id, %s", async (place) => {
    script = ({ headers, start, stream, end }) => {
      const spanId = headers.traceparent.split('-')[2];
      if (place !== 'alone') {
        start({ 'x-span': spanId });
        stream.write(framed(field(1, task(`t${++count}`))));
      }
      end({
        'grpc-status': place === 'alone' ? 9 : 0,
        traceparent: headers.traceparent,
        'x-id': spanId,
        'x-late': 'a',
      });
    };
    const { headers } = await client.call(`${V1}SendMessage`, framed(send('plain')), ALICE);
    expect(headers).toMatchObject({ 'grpc-status': place === 'alone' ? '9' : '0', 'x-late': 'a' });
    expect(JSON.stringify(headers)).not.toContain(agent.calls[0].headers.traceparent.split('-')[2]);
  });

  it("is given the agent's own tenant, and no other", async () => {
    expect((await client.call(`${V1}SendMessage`, framed(send('shared/acme')), ALICE)).status).toBe('OK');
    const other = await client.call(`${V1}SendMessage`, framed(send('shared/other')), ALICE);
    expect(other).toMatchObject({ status: 'INVALID_ARGUMENT', message: expect.stringContaining('no such tenant') });
    expect(agent.calls).toMatchObject([{ message: send('acme') }]);
  });

  it('reaches a 0.3 agent by its host', async () => {
    const request = field(1, message());
    expect((await client.call(`${V03}SendMessage`, framed(request), { ...ALICE, ...OLD_HOST })).status).toBe('OK');
    expect(agent.calls).toMatchObject([{ message: request, headers: { ':path': `${V03}SendMessage` } }]);
  });

  it('may be compressed', async () => {
    const body = framed(gzipSync(send('plain')), 1);
    expect((await client.call(`${V1}SendMessage`, body, { ...ALICE, 'grpc-encoding': 'gzip' })).status).toBe('OK');
    expect(agent.calls).toMatchObject([{ message: field(2, message()) }]);
    expect(agent.calls[0].headers['grpc-encoding']).toBeUndefined();
  });

  it("passes the agent's error with its details", async () => {
    const trailers = {
      'grpc-status': '9',
      'grpc-message': 'n%C3%B6',
      'grpc-status-details-bin': field(3, field(1, 'x/Own'), field(2, 'b')).toString('base64'),
    };
    script = ({ end }) => end(trailers);
    expect((await client.call(`${V1}SendMessage`, framed(send('plain')), ALICE)).headers).toMatchObject(trailers);
  });

  it("keeps a message's unknown fields while the relay takes its webhook", async () => {
    const own = field(1, message(field(5, field(1, 'x'), field(4, 'metadata that Python sends'))));
    const body = cat(own, field(2, field(2, field(2, 'http://127.0.0.1:2/hook'), field(3, 'secret'))));
    expect(
      (await client.call(`${V03}SendMessage`, framed(body), { ...ALICE, ':authority': 'relayed.agents.test' })).status,
    ).toBe('OK');
    const sent = agent.calls[0].message;
    expect(sent.subarray(0, own.length)).toEqual(own);
    expect(SERVICES['0.3'].sendMessage.requestDeserialize(sent).configuration.pushNotification).toMatchObject({
      url: expect.stringContaining('127.0.0.1:1/push/'),
      token: '',
    });
  });
});

describe('a request that is refused', () => {
  const nested = Array.from({ length: 3000 }).reduce((value) => field(6, field(1, value)), Buffer.alloc(0));
  const twice = (number) => cat(field(number, 'a'), field(number, 'b'));
  it.each([
    ['an unknown method', 'Other', framed(send('plain')), 'UNIMPLEMENTED', /no method/],
    ['an unknown tenant', 'SendMessage', framed(send('nobody')), 'NOT_FOUND', /tenant/],
    ['a cut frame', 'SendMessage', framed(send('plain')).subarray(0, -1), 'INVALID_ARGUMENT', /one whole/],
    ['two messages', 'SendMessage', cat(framed(send('plain')), framed(send('plain'))), 'INVALID_ARGUMENT', /one whole/],
    ['noise', 'SendMessage', framed(cat(field(1, 'plain'), Buffer.alloc(20, 0xff))), 'INVALID_ARGUMENT', /protobuf/],
    [
      'a field that overruns its message',
      'SendMessage',
      framed(cat(field(1, 'plain'), field(2, [26, 9]), UNKNOWN)),
      'INVALID_ARGUMENT',
      /longer/,
    ],
    ['a group', 'SendMessage', framed(send('plain', Buffer.from([0x4b, 0x4c]))), 'INVALID_ARGUMENT', /tag/],
    [
      'text that is not UTF-8',
      'GetTask',
      framed(cat(field(1, 'plain'), field(2, [0xc0, 0xaf]))),
      'INVALID_ARGUMENT',
      /protobuf/,
    ],
    ['a repeated id', 'GetTask', framed(cat(field(1, 'plain'), twice(2))), 'INVALID_ARGUMENT', /twice/],
    ['a repeated id in a message', 'SendMessage', framed(send('plain', twice(3))), 'INVALID_ARGUMENT', /twice/],
    [
      'a message in two pieces, which some agents merge',
      'SendMessage',
      framed(cat(send('plain', field(3, 'theirs')), field(2, message()))),
      'INVALID_ARGUMENT',
      /twice/,
    ],
    [
      'a second webhook',
      'SendMessage',
      framed(cat(send('plain'), field(3, field(2, twice(4))))),
      'INVALID_ARGUMENT',
      /twice/,
    ],
    ['a second tenant', 'SendMessage', framed(cat(send('plain'), field(1, 'acme'))), 'INVALID_ARGUMENT', /tenant/],
    ['deep nesting', 'SendMessage', framed(send('plain', field(5, field(4, nested)))), 'INVALID_ARGUMENT', /nested/],
    [
      'a flood of empty parts',
      'SendMessage',
      framed(send('plain', Buffer.alloc(1_100_000, field(5)))),
      'INVALID_ARGUMENT',
      /more than 250000 fields/,
    ],
    [
      'a declared size past the limit',
      'SendMessage',
      cat(Buffer.from([0, 127, 0, 0, 0]), send('plain')),
      'RESOURCE_EXHAUSTED',
      /maxBodySize/,
    ],
    [
      'a small message that inflates past it',
      'SendMessage',
      framed(gzipSync(send('plain', field(99, Buffer.alloc(20e6)))), 1),
      'RESOURCE_EXHAUSTED',
      /maxBodySize/,
    ],
    [
      'broken gzip',
      'SendMessage',
      framed(gzipSync(send('plain')).subarray(0, -6), 1),
      'INVALID_ARGUMENT',
      /not valid gzip/,
    ],
  ])('reaches no agent: %s', async (_, method, body, status, text) => {
    const reply = await client.call(V1 + method, body, { ...ALICE, 'grpc-encoding': 'gzip' });
    expect(reply).toMatchObject({ status, message: expect.stringMatching(text) });
    expect(agent.calls).toEqual([]);
  });

  it("reaches no agent when it names a stranger's task, however it does", async () => {
    const headers = { ...BOB, ...OLD_HOST };
    await client.call(`${V03}SendMessage`, framed(field(1, message())), { ...ALICE, ...OLD_HOST });
    const theirs = `t${count}`;
    await client.call(`${V03}SendMessage`, framed(field(1, message())), headers);
    const own = `t${count}`;
    agent.calls.length = 0;
    const statusOf = async (method, body) => (await client.call(V03 + method, framed(body), headers)).status;
    expect(await statusOf('GetTask', field(1, `tasks/${theirs}`))).toBe('NOT_FOUND');
    expect(await statusOf('GetTask', field(1, `tasks/\uFEFF${own}`))).toBe('NOT_FOUND');
    expect(await statusOf('GetTask', field(1, `tasks/${own}/../${theirs}`))).toBe('INVALID_ARGUMENT');
    expect(await statusOf('SendMessage', field(1, message(field(8, theirs))))).toBe('NOT_FOUND');
    const config = field(
      3,
      field(1, `tasks/${theirs}/pushNotificationConfigs/c`),
      field(2, field(2, 'https://hooks.test')),
    );
    expect(await statusOf('CreateTaskPushNotificationConfig', cat(field(1, `tasks/${own}`), config))).toBe(
      'INVALID_ARGUMENT',
    );
    expect(agent.calls).toEqual([]);
  });

  it('is answered without a credential before its body has come', async () => {
    const { stream, reply } = client.open(`${V1}SendMessage`);
    stream.write(cat(Buffer.from([0, 0, 16, 0, 0]), field(1, 'plain')));
    const refused = await reply();
    expect([refused.status, reasonOf(refused)]).toEqual(['UNAUTHENTICATED', 'CREDENTIAL_MISSING']);
    await expect.poll(() => stream.closed).toBe(true);
  });

  it('is told when to try again', async () => {
    await client.call(`${V1}SendMessage`, framed(send('limited')), ALICE);
    const refused = await client.call(`${V1}SendMessage`, framed(send('limited')), ALICE);
    expect([refused.status, reasonOf(refused)]).toEqual(['RESOURCE_EXHAUSTED', 'RATE_LIMITED']);
    expect(detailsOf(refused)[1].typeUrl).toMatch(/RetryInfo$/);
  });

  it('is not waited for beyond requestTimeout', async () => {
    expect(reasonOf(await client.open(`${V1}SendMessage`, ALICE).reply())).toBe('REQUEST_TIMEOUT');
  });

  it('is told in 0.3 that it needs a host', async () => {
    const reply = await client.call(`${V03}GetTask`, framed(field(1, 'tasks/t')), ALICE);
    expect(reply).toMatchObject({ status: 'NOT_FOUND', message: expect.stringContaining('host') });
  });

  it('is told in HTTP when it is not gRPC', async () => {
    expect((await client.call('/agents/plain/', '{}', { 'content-type': 'application/json' })).headers[':status']).toBe(
      415,
    );
  });
});

describe('a call in flight', () => {
  async function openStream(tenant = 'plain', metadata = {}) {
    const call = client.open(`${V1}SendStreamingMessage`, { ...ALICE, ...metadata });
    call.stream.end(framed(send(tenant)));
    await once(call.stream, 'readable');
    return call;
  }
  beforeEach(() => {
    script = (call) => answerWithTask(call, 2);
  });

  it('is cancelled at the agent when its caller cancels', async () => {
    (await openStream()).stream.close(8);
    await expect.poll(() => agent.calls[0].stream.rstCode).toBe(8);
  });

  it.each(['SendMessage', 'SendStreamingMessage'])(
    '%s ends at its deadline, which the agent is told',
    async (method) => {
      const reply = await client.call(V1 + method, framed(send('plain')), { ...ALICE, 'grpc-timeout': '1S' });
      expect(reply.status).toBe('DEADLINE_EXCEEDED');
      expect(Number(/^(\d+)m$/.exec(agent.calls[0].headers['grpc-timeout'])[1])).toBeLessThanOrEqual(1000);
      await expect.poll(() => agent.calls[0].stream.closed).toBe(true);
    },
  );

  it('holds its agent back while its caller does not read, and loses nothing', async () => {
    const { reply } = await openStream();
    const { stream, end } = agent.calls[0];
    const event = framed(field(4, field(1, `t${count}`), field(3, field(4, field(1, 'x'.repeat(50_000))))));
    let [written, drained] = [0, 0];
    stream.on('drain', () => drained++);
    for (; written < 200; written++) stream.write(event);
    // Other calls on both connections get through meanwhile, which also gives the stream every chance to move.
    script = answerWithTask;
    for (let round = 0; round < 20; round++) {
      expect((await client.call(`${V1}SendMessage`, framed(send('plain')), ALICE)).status).toBe('OK');
    }
    expect(drained).toBe(0);
    expect(stream.session.socket.bytesWritten).toBeLessThan(1e6);
    end();
    const { status, body } = await reply();
    expect(status).toBe('OK');
    expect(body.subarray(-written * event.length).equals(Buffer.alloc(written * event.length, event))).toBe(true);
  });

  it('counts as a stream, and ends when its agent is silent', async () => {
    const { reply } = await openStream('narrow');
    expect(reasonOf(await reply())).toBe('AGENT_TIMEOUT');
    const beat = setInterval(() => agent.calls[1]?.stream.write(framed(field(3, field(3, [8, 2])))), 10);
    const held = await openStream('narrow');
    const second = await client.call(`${V1}SendStreamingMessage`, framed(send('narrow')), ALICE);
    clearInterval(beat);
    held.stream.close(8);
    expect(reasonOf(second)).toBe('TOO_MANY_STREAMS');
  });

  it.each([
    ['resets its stream', ({ stream }) => stream.destroy(new Error('gone')), 'STREAM_BROKEN'],
    ['ends with no status', ({ end }) => end({ other: 'x' }), 'STREAM_BROKEN'],
    ['compresses a message', ({ stream }) => stream.write(framed(gzipSync('x'), 1)), 'AGENT_REPLY_UNUSABLE'],
  ])('ends with an error when its agent %s', async (_, act, reason) => {
    const { reply } = await openStream();
    act(agent.calls[0]);
    expect(reasonOf(await reply())).toBe(reason);
  });
});
