import { describe, expect, it } from 'vitest';
import { head, KEY, OWNED, proxied, send, wire } from './setup.js';

const FILES = { ...OWNED, passthrough: ['/files/*'] };
const get = (url, headers = KEY) => send(url, { method: 'GET', headers });
const echo = ({ response, body }) => response.setHeader('x-acme', '1').end(body.length > 0 ? body : 'a file');

it('proxies a listed path, with its method, query and bytes', async () => {
  const { agent, gw, url } = await proxied(echo, FILES);
  expect(await get(`${url}files/a%20b.txt?x=%2F&x=2`)).toMatchObject({ text: 'a file', headers: { 'x-acme': '1' } });
  const body = '{ "n": 12345678901234567890 }';
  for (const type of ['application/json', 'text/plain', 'image/png', 'binary', undefined]) {
    const headers = { ...KEY, ...(type && { 'content-type': type }) };
    expect(await send(`${url}files/up`, { method: 'PUT', headers, body })).toMatchObject({ status: 200, text: body });
    expect(agent.calls().at(-1).headers['content-type']).toBe(type);
  }
  expect(await send(`${url}files/up`, { method: 'DELETE', headers: KEY })).toMatchObject({ status: 200 });
  expect(await send(`${url}files/up`, { method: 'HEAD', headers: KEY })).toMatchObject({ status: 200, text: '' });

  expect(agent.calls()[0]).toMatchObject({
    url: '/files/a%20b.txt?x=%2F&x=2',
    headers: { 'x-a2a-gateway-caller': 'app' },
  });
  expect(agent.calls().map((call) => call.method)).toEqual(['GET', ...Array(5).fill('PUT'), 'DELETE', 'HEAD']);
  await expect.poll(() => gw.metric('requests_total', { binding: 'http', outcome: 'ok' })).toBe(8);
});

it('stands behind the same auth and limits, and serves no other path', async () => {
  const { agent, url } = await proxied(echo, { ...FILES, limits: [{ requests: 1, window: '1h' }] });
  expect((await get(`${url}files/a`, {})).status).toBe(401);
  expect((await get(`${url}secrets`)).status).toBe(404);
  expect((await send(`${url}files/a`, { method: 'PROPFIND', headers: KEY })).reason).toBe('ROUTE_NOT_FOUND');
  expect(await get(`${url}files/a`)).toMatchObject({ status: 200, headers: { ratelimit: expect.any(String) } });
  expect((await get(`${url}files/a`)).status).toBe(429);
  expect(agent.calls()).toHaveLength(1);
});

it('never reaches an A2A operation or the card, even when every path is listed', async () => {
  const { agent, url } = await proxied(echo, { ...OWNED, passthrough: ['/f*', '/r*', '/R*', '/api/*'] });
  const rpc = '{"jsonrpc":"2.0","id":1,"method":"tasks/get","params":{"id":"theirs"}}';
  const attempts = [
    ['GET', 'files/../rest/tasks/theirs'],
    ['GET', 'files/%2e%2e/rpc'],
    ['GET', 'files/..%2frpc'],
    ['GET', 'files/%252e%252e/rpc'],
    ['GET', 'REST/tasks/theirs'],
    ['GET', 'api/v1/tasks/theirs'],
    ['POST', 'api//tasks//theirs:cancel'],
    ['POST', 'api/message%3Asend', '{}'],
    ['GET', 'api/.well-known/agent-card.json'],
    ['POST', 'api/v1/tasks:get', '{"params":{"id":"theirs"}}'],
    ['POST', 'api/v1/tasks%3Acancel/', '{"params":{"id":"theirs"}}'],
    ['POST', 'api/message/send', '{"params":{"message":{"contextId":"theirs"}}}'],
    ['POST', 'api/tasks/theirs/cancel'],
    ['GET', 'files/x?method=tasks/get&id=theirs'],
    ['POST', 'rpc', '{}'],
    ['POST', 'RPC/', '{}'],
    ['POST', 'files/x', rpc],
    ['POST', 'files/x', `[${rpc}]`],
    ['POST', 'files/x', rpc.replace('method', 'Method').replace('/', '\\/')],
    ['POST', 'files/x', Buffer.from(`\ufeff${rpc}`, 'utf16le')],
    ['POST', 'files/x', `\ufeff${rpc}`],
  ];
  for (const [method, path, body] of attempts) {
    const { status } = await send(url + path, { method, body, headers: KEY });
    expect([path, status]).toEqual([path, expect.toBeOneOf([400, 404])]);
  }
  expect(agent.calls()).toEqual([]);
  expect((await get(`${url}api/..status`)).status).toBe(200);
});

it('rewrites a redirect to the public URL', async () => {
  const { url } = await proxied(({ request, response }) => {
    response.writeHead(302, { location: `http://${request.headers.host}/files/new` }).end();
  }, FILES);
  expect(await get(`${url}files/old`)).toMatchObject({ status: 302, headers: { location: `${url}files/new` } });
});

describe('when things go wrong', () => {
  it('passes on a 503 without asking again', async () => {
    const { agent, gw, url } = await proxied(({ response }) => response.writeHead(503).end('busy'), FILES);
    expect(await get(`${url}files/a`)).toMatchObject({ status: 503, text: 'busy' });
    expect(agent.calls()).toHaveLength(1);
    await expect.poll(() => gw.metric('requests_total', { outcome: 'agent_error' })).toBe(1);
  });

  it("does not blame the caller for the gateway's own credential", async () => {
    const upstreamAuth = { headers: { authorization: 'Bearer our-secret' } };
    const quoting = ({ request, response }) => response.writeHead(401).end(request.headers.authorization);
    const { url } = await proxied(quoting, { ...FILES, upstreamAuth });
    for (const refusal of [await get(`${url}files/a`), await get(`${url}rest/extendedAgentCard`)]) {
      expect(refusal).toMatchObject({ status: 502, reason: 'UPSTREAM_AUTH_FAILED' });
      expect(refusal.text).not.toContain('our-secret');
    }
  });

  it('answers 502, with no address, for an agent that is down', async () => {
    const { agent, url } = await proxied(echo, FILES);
    await agent.stop();
    const refusal = await get(`${url}files/a`);
    expect(refusal).toMatchObject({ status: 502, reason: 'AGENT_UNREACHABLE' });
    expect(refusal.text).not.toContain('127.0.0.1');
  });

  it("gives none of the agent's headers to the 502 for a body that never came", async () => {
    const headers = { 'content-encoding': 'gzip', 'cache-control': 'max-age=999', etag: '"a"' };
    const { url } = await proxied(
      ({ response }) => response.writeHead(200, headers).write('', () => response.destroy()),
      FILES,
    );
    const refusal = await get(`${url}files/a`);
    expect(refusal).toMatchObject({ status: 502, reason: 'AGENT_UNREACHABLE' });
    expect(Object.keys(headers).filter((name) => name in refusal.headers)).toEqual([]);
  });

  it('answers 502 for a status that HTTP does not have', async () => {
    const { url } = await proxied(({ response }) => response.writeHead(999).end('odd'), FILES);
    expect(await get(`${url}files/a`)).toMatchObject({ status: 502, reason: 'AGENT_REPLY_UNUSABLE' });
  });

  it('ends a call whose whole reply is still queued behind another when the caller leaves', async () => {
    const { agent, gw } = await proxied(
      ({ request, response }) => request.url === '/files/ok' && response.end('ok'),
      FILES,
    );
    const requestFor = (name) => head(`GET /agents/a/files/${name}`, `X-API-Key: ${KEY['x-api-key']}`);
    const { socket } = await wire(gw.port, requestFor('hang') + requestFor('ok'));
    await expect
      .poll(() =>
        agent
          .calls()
          .map(({ closed }) => closed)
          .sort(),
      )
      .toEqual([false, true]);
    // A whole call later, the gateway has read that reply.
    await get(`${gw.agentUrl('a')}files/ok`);
    socket.destroy();
    await expect.poll(() => gw.metric('requests_total')).toBe(3);
    expect((await gw.admin('/api/agents/a')).replicas[0].busy).toBe(0);
  });

  it('breaks the connection when a body is cut short', async () => {
    let upstream = null;
    const { gw, url } = await proxied(({ response }) => {
      upstream = response;
      response.write('half');
    }, FILES);
    const response = await fetch(`${url}files/a`, { headers: KEY });
    upstream.destroy();
    await expect(response.text()).rejects.toThrow();
    await expect.poll(() => gw.metric('requests_total', { outcome: 'upstream_failure' })).toBe(1);
  });

  it.each([
    ['before', () => {}],
    ['during', ({ response }) => response.write('half')],
  ])('hangs up on the agent when the caller leaves %s its reply', async (_, handler) => {
    const { agent, gw, url } = await proxied(handler, FILES);
    const caller = new AbortController();
    const getting = fetch(`${url}files/a`, { headers: KEY, signal: caller.signal }).catch(() => {});
    await expect.poll(() => agent.calls()).toHaveLength(1);
    caller.abort();
    await getting;
    await expect.poll(() => agent.calls()[0].closed).toBe(true);
    await expect.poll(() => gw.metric('requests_total', { outcome: 'client_closed' })).toBe(1);
  });
});
