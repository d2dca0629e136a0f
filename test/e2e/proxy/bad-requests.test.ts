import { gzipSync } from 'node:zlib';
import { beforeAll, describe, expect, it } from 'vitest';
import { rpc } from '../../support/http.js';
import { HELLO, head, OWNED, proxied, send, task, wire } from './setup.js';

const answer = ({ result }) => result({ task: task('completed') });
const call = (method, params, id = '7') => `{"jsonrpc":"2.0","id":${id},"method":"${method}","params":${params}}`;
const padded = (bytes) => call('SendMessage', `{"message":{"parts":[{"text":"${'x'.repeat(bytes)}"}]}}`);

describe('a request that cannot be served', () => {
  let site = null;
  beforeAll(async () => {
    site = await proxied(answer, { maxBodySize: '100KiB' }, { requestTimeout: '300ms' });
    return () => expect(site.agent.calls()).toEqual([]);
  });

  it.each([
    ['not JSON', 'hello', -32700, null],
    ['empty', '', -32700, null],
    ['cut short', '{"id":7,"method":"GetTask","par', -32700, 7],
    ['UTF-16', Buffer.from(call('GetTask', '{"id":"t"}'), 'utf16le'), -32700, null],
    ['invalid UTF-8', Buffer.from(call('GetTask', '{"id":"\xff"}'), 'latin1'), -32700, 7],
    ['a batch', `[${call('GetTask', '{"id":"t"}')}]`, -32600, null],
    ['of an unknown method without an id', '{"method":"nope"}', -32601, null],
    ['with an object for an id', call('GetTask', '{"id":"t"}', '{}'), -32600, null],
    ['with two methods', '{"id":7,"method":"GetTask","Method":"CancelTask"}', -32600, 7],
    ['nested too deeply', call('GetTask', `${'['.repeat(20_000)}${']'.repeat(20_000)}`), -32600, 7],
    ['of an unknown method', call('tasks/explode', '{}'), -32601, 7],
    ['with a list for a task id', call('GetTask', '{"id":["t"]}'), -32602, 7],
  ])('over JSON-RPC, %s, gets its error code', async (_, body, code, id) => {
    const { status, text } = await send(site.url, { body });
    expect([status, JSON.parse(text)]).toMatchObject([200, { jsonrpc: '2.0', id, error: { code } }]);
  });

  it.each(['9007199254740993', '1.50', '"a\\u0062"', '"\\"}"'])('has the id %s echoed exactly', async (id) => {
    expect((await send(site.url, { body: call('nope', '{}', id) })).text).toContain(`"id":${id},`);
  });

  it.each([
    ['POST', 'message:send', 'hello', 400, 'PARSE_ERROR'],
    ['POST', 'tasks/a:cancel', '{"id":"b"}', 400, 'INVALID_REQUEST'],
    ['GET', 'tasks/..', undefined, 400, 'INVALID_REQUEST'],
    ['GET', 'tasks/a%2Fb', undefined, 400, 'INVALID_REQUEST'],
    ['PUT', 'tasks/a', undefined, 404, 'METHOD_NOT_FOUND'],
    ['POST', 'message:send', padded(200_000), 413, 'BODY_TOO_LARGE'],
  ])('over HTTP+JSON, %s %s, is refused in the shape of its version', async (method, path, body, status, reason) => {
    const current = await send(`${site.url}rest/${path}`, { method, body });
    expect([current.status, JSON.parse(current.text)]).toMatchObject([
      status,
      { error: { code: status, details: [{ '@type': 'type.googleapis.com/google.rpc.ErrorInfo', reason }] } },
    ]);
    const legacy = await send(`${site.url}rest/v1/${path}`, { method, body });
    expect([legacy.status, JSON.parse(legacy.text)]).toMatchObject([status, { data: { reason } }]);
  });

  it('is refused inside an event stream when it is a 0.3 streaming call', async () => {
    const { status, headers, text } = await send(site.url, { body: call('tasks/resubscribe', '{}') });
    expect([status, headers['content-type']]).toEqual([200, 'text/event-stream']);
    expect(text).toMatch(/^data: {"jsonrpc":"2.0","id":7,"error":{"code":-32602.*\n\n$/);
  });

  it.each([
    [{ 'content-encoding': 'gzip' }, gzipSync(padded(1))],
    [{ 'content-type': 'application/json; charset=utf-16' }, padded(1)],
    [{ 'content-type': 'application/x-www-form-urlencoded' }, padded(1)],
  ])('is 415 with %o', async (headers, body) => {
    expect(await send(site.url, { headers, body })).toMatchObject({ status: 415, reason: 'UNSUPPORTED_ENCODING' });
  });

  it.each([
    ['declared', 'Content-Length: 999999999', padded(10)],
    ['chunked', 'Transfer-Encoding: chunked', `fffffff\r\n${padded(200_000)}`],
  ])('is 413 before the rest of an oversized, %s body is sent', async (_, framing, start) => {
    const connection = await wire(site.gw.port, head('POST /agents/a/', framing) + start);
    await expect.poll(() => connection.received).toMatch(/^HTTP\/1.1 413 .*"id":7,.*HTTP 413.*maxBodySize/s);
  });

  it('is 408, and closed, when its body is dripped', async () => {
    const connection = await wire(site.gw.port, `${head('POST /agents/a/', 'Content-Length: 99999')}{"id":7,`);
    const drip = setInterval(() => connection.socket.write(' '), 20);
    await expect.poll(() => connection.socket.destroyed).toBe(true);
    clearInterval(drip);
    expect(connection.received).toMatch(/^HTTP\/1.1 408 .*"id":7,.*REQUEST_TIMEOUT/s);
  });

  it('is 408 when its head never ends', async () => {
    const connection = await wire(site.gw.port, 'POST /agents/a/ HTTP/1.1\r\nHost: gateway.test\r\n');
    await expect.poll(() => connection.received).toMatch(/^HTTP\/1.1 408/);
  });

  it.each(['/', '/agents/b/', '/agents/a/files/x', '/agents/a/../a/', '/agents/%zz', '//'])(
    'is 404 with a reason at %s',
    async (path) => {
      expect(await send(site.gw.url + path, { body: '{}' })).toMatchObject({ status: 404, reason: 'ROUTE_NOT_FOUND' });
    },
  );
});

it('refuses a stranger from the head, without waiting for the body', async () => {
  const { gw } = await proxied(answer, OWNED);
  const connection = await wire(gw.port, head('POST /agents/a/', 'Content-Length: 9999999') + padded(70_000));
  await expect.poll(() => connection.received).toMatch(/^HTTP\/1.1 401 .*"id":7,/s);
});

it('caps the bytes that are buffered, and still serves small calls', async () => {
  const config = { overload: { maxBufferedBytes: '2MiB', maxEventLoopDelay: '0s' } };
  const { gw, url } = await proxied(answer, { maxBodySize: '1MiB' }, config);
  const upload = () => wire(gw.port, head('POST /agents/a/', 'Content-Length: 1000000') + padded(800_000));
  const uploads = [await upload(), await upload(), await upload()];
  await expect.poll(() => uploads.map(({ received }) => received).join()).toMatch(/503 .*retry-after.*OVERLOADED/s);
  expect((await rpc(url, 'SendMessage', HELLO)).status).toBe(200);

  for (const { socket } of uploads) socket.destroy();
  await expect.poll(async () => (await send(url, { body: padded(1_000_000) })).status).toBe(200);
});
