import { gzipSync } from 'node:zlib';
import { describe, expect, it } from 'vitest';
import { plainCard } from '../../support/agents.js';
import { rpc, server } from '../../support/http.js';
import { HELLO, KEY, OWNED, proxied, task } from './setup.js';

const sendHello = (url, init) => rpc(url, 'SendMessage', HELLO, { id: 'r-1', headers: KEY, ...init });

async function expectRefusal(response, status, reason) {
  const text = await response.text();
  expect(response.status).toBe(status);
  expect(JSON.parse(text)).toMatchObject({ id: 'r-1', error: { code: -32000, data: [{ reason }] } });
  expect(text).not.toContain('127.0.0.1');
}

it('dials the configured upstream, and never a host that the card names', async () => {
  const elsewhere = await server((_request, response) => response.end());
  const card = () => plainCard(elsewhere.url);
  const { agent, url } = await proxied(({ result }) => result({ task: task('completed') }), {}, { card });
  expect((await sendHello(url)).status).toBe(200);
  expect(agent.calls().map((call) => call.url)).toEqual(['/rpc']);
  expect(elsewhere.requests).toEqual([]);
});

describe('an agent that does not answer', () => {
  it('is 502 while it is down, and is used again as soon as it is back', async () => {
    const { agent, gw, url } = await proxied(({ result }) => result({ task: task('completed') }));
    await agent.stop();
    await expectRefusal(await sendHello(url), 502, 'AGENT_UNREACHABLE');
    expect(await gw.metric('requests_total', { outcome: 'upstream_failure' })).toBe(1);
    await agent.start();
    expect((await sendHello(url)).status).toBe(200);
  });

  it.each([
    ['before its reply', ({ response }) => response.destroy()],
    ['within its reply', ({ response }) => response.write('{"result":', () => response.destroy())],
  ])('is not sent the message again when its connection breaks %s', async (_, handler) => {
    const { agent, url } = await proxied(handler);
    await expectRefusal(await sendHello(url), 502, 'AGENT_UNREACHABLE');
    expect(agent.calls()).toHaveLength(1);
  });

  it('is 504 after timeouts.response', async () => {
    const { agent, url } = await proxied(() => {}, { timeouts: { response: '100ms' } });
    await expectRefusal(await sendHello(url), 504, 'AGENT_TIMEOUT');
    await expect.poll(() => agent.calls().map((call) => call.closed)).toEqual([true]);
  });

  it('is hung up on when the caller of anything but a blocking send leaves', async () => {
    const { agent, gw, url } = await proxied(() => {});
    const caller = new AbortController();
    const sending = rpc(url, 'GetTask', { id: 't' }, { signal: caller.signal }).catch(() => {});
    await expect.poll(() => agent.calls()).toHaveLength(1);
    caller.abort();
    await sending;
    await expect.poll(() => agent.calls()[0].closed).toBe(true);
    await expect.poll(() => gw.metric('requests_total', { outcome: 'client_closed' })).toBe(1);
  });
});

describe('a redirect', () => {
  it('that only adds a slash is followed, as a mounted Starlette app needs', async () => {
    const { agent, url } = await proxied(({ request, response, result }) => {
      if (request.url === '/rpc/') return result({ task: task('completed') });
      response.writeHead(307, { location: 'http://internal.test/rpc/' }).end();
    });
    expect((await (await sendHello(url)).json()).result.task.id).toBe('t1');
    const [first, second] = agent.calls();
    expect(second.body).toBe(first.body);
  });

  it.each([
    [302, () => '/rpc/', 1],
    [307, () => 'http://login.test/', 1],
    [307, (path) => (path === '/rpc' ? '/rpc/' : '/rpc'), 2],
  ])('of any other kind (%i) is 502', async (status, locationFor, requests) => {
    const { agent, url } = await proxied(({ request, response }) =>
      response.writeHead(status, { location: locationFor(request.url) }).end(),
    );
    await expectRefusal(await sendHello(url, { redirect: 'manual' }), 502, 'AGENT_REPLY_UNUSABLE');
    expect(agent.calls()).toHaveLength(requests);
  });
});

describe('an unreadable reply', () => {
  const huge = JSON.stringify({ id: 1, result: { task: { ...task('completed'), metadata: { x: 'x'.repeat(3e6) } } } });
  const SUCCESSES = [
    ['garbled', { 'content-type': 'application/json' }, '{"result":{"task":'],
    ['HTML', { 'content-type': 'text/html' }, '<h1>Please log in</h1>'],
    ['huge', { 'content-type': 'application/json' }, huge],
    ['compressed unasked', { 'content-encoding': 'gzip' }, gzipSync('{"result":{}}')],
  ];
  const answering = (status, headers, body, settings) =>
    proxied(({ response }) => response.writeHead(status, headers).end(body), { maxResponseSize: '1MiB', ...settings });

  it.each(SUCCESSES)('that is %s is passed on and counted', async (_, headers, body) => {
    const { gw, url } = await answering(200, headers, body);
    const response = await sendHello(url);
    expect(response.status).toBe(200);
    expect((await response.text()) === (Buffer.isBuffer(body) ? '{"result":{}}' : body)).toBe(true);
    await expect.poll(() => gw.metric('requests_total', { outcome: body === huge ? 'ok' : 'agent_error' })).toBe(1);
  });

  it.each(SUCCESSES)('that is %s is 502 when it had to be read', async (_, headers, body) => {
    const { url } = await answering(200, headers, body, OWNED);
    await expectRefusal(await sendHello(url), 502, 'AGENT_REPLY_UNUSABLE');
    const card = await rpc(url, 'GetExtendedAgentCard', {}, { id: 'r-1', headers: KEY });
    await expectRefusal(card, 502, 'AGENT_REPLY_UNUSABLE');
  });

  it.each([
    ['HTML', '<h1>Bad gateway</h1>'],
    ['huge', huge],
  ])('that is an error in %s is passed on, once, even with ownership', async (_, body) => {
    const { agent, gw, url } = await answering(503, { 'retry-after': '7' }, body, OWNED);
    const response = await sendHello(url);
    expect([response.status, response.headers.get('retry-after')]).toEqual([503, '7']);
    expect((await response.text()) === body).toBe(true);
    expect(agent.calls()).toHaveLength(1);
    await expect.poll(() => gw.metric('requests_total', { outcome: 'agent_error' })).toBe(1);
  });
});
