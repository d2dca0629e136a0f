import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { agentSchema } from '../../src/config/schemas/agent.js';
import { Hosts } from '../../src/upstream/connections/hosts.js';
import { Health } from '../../src/upstream/health.js';
import { Upstream } from '../../src/upstream/upstream.js';
import { testCa } from '../support/certificates.js';
import { server } from '../support/http.js';

const log = { debug() {}, info() {}, warn() {}, error() {} };
const ok = (_request, response) => response.end('ok');

function upstreamTo(settings) {
  const upstream = new Upstream({ ...agentSchema.parse(settings), name: 'echo' }, new Hosts(), log);
  onTestFinished(() => upstream.close());
  return upstream;
}

const get = async (replica) => (await replica.dispatcher().request({ method: 'GET', path: '/' })).body.text();
const THREE = ['http://a.test', 'http://b.test', 'http://c.test'];

test('a replica has one id however its URL is written, with no credential in it', () => {
  const url = ['http://Agent.test:80/a%2Fb/?code=secret', 'http://agent.test/a%2Fb', 'http://[::1]:81/'];
  const upstream = upstreamTo({ url });
  expect(upstream.replicas.map(({ id }) => id)).toEqual(['http://agent.test/a%2Fb', 'http://[::1]:81']);
  expect(upstream.byId('http://[::1]:81')).toBe(upstream.replicas[1]);
  expect(upstream.byId('http://removed.test')).toBeUndefined();
});

test('the least busy replica is picked, and equals take turns', () => {
  const upstream = upstreamTo({ url: THREE });
  const [a, b, c] = upstream.replicas;
  const picks = (count) => Array.from({ length: count }, () => upstream.pick().id[7]).join('');
  expect(picks(6)).toBe('abcabc');
  b.acquire();
  expect(picks(4)).toBe('acac');
  for (const replica of [a, a, a, c, c]) replica.acquire();
  expect(picks(2)).toBe('bb');
  expect(upstream.pick({ except: [b] })).toBe(c);
  expect(upstream.pick({ except: [a, b, c] })).toBeUndefined();
});

test('checks notice a replica going and coming with no call, and send it no request', async () => {
  const agent = await server(ok);
  const upstream = upstreamTo({ url: agent.url, health: { interval: '50ms' } });
  const recovered = vi.fn();
  upstream.onRestart(recovered);
  upstream.start();
  await agent.stop();
  await expect.poll(() => upstream.replicas[0].problem).toContain('ECONNREFUSED');
  await agent.start();
  await expect.poll(() => upstream.replicas[0].healthy).toBe(true);
  expect(recovered).toHaveBeenCalledOnce();
  expect(agent.requests).toEqual([]);
});

test('with checks off, one refused connection marks a replica down, and it still comes back', async () => {
  const agent = await server(ok);
  const upstream = upstreamTo({ url: agent.url, health: { interval: '0s' } });
  const [replica] = upstream.replicas;
  upstream.start();
  await agent.stop();
  await expect(get(replica)).rejects.toMatchObject({ code: 'ECONNREFUSED' });
  expect(replica.healthy).toBe(false);
  await agent.start();
  await expect.poll(() => replica.healthy).toBe(true);
});

test.each([
  ['/ready?deep=1', '/ready?deep=1'],
  ['ready', '/base/ready'],
])('health.path %s must answer 2xx, whatever calls do', async (path, requested) => {
  let status = 503;
  const agent = await server((_request, response) => response.writeHead(status).end());
  const upstream = upstreamTo({ url: `${agent.url}/base`, health: { path, interval: '50ms' } });
  const [replica] = upstream.replicas;
  upstream.start();
  await expect.poll(() => replica.problem).toContain('answered 503');
  replica.answered();
  expect(replica.healthy).toBe(false);
  status = 204;
  await expect.poll(() => replica.healthy).toBe(true);
  expect(agent.requests[0].url).toBe(requested);
});

test('a health.path that never answers fails the check', async () => {
  const agent = await server(() => {});
  const upstream = upstreamTo({ url: agent.url, health: { path: '/ready' }, timeouts: { connect: '100ms' } });
  upstream.start();
  await expect.poll(() => upstream.replicas[0].problem).toMatch(/timeout/i);
});

test('certificates are verified, by a custom CA if set, and a client certificate is shown', async () => {
  const ca = testCa();
  const { certFile, keyFile } = ca.client('gateway');
  const whoCalls = (request, response) => response.end(request.socket.getPeerCertificate().subject?.CN ?? 'nobody');
  const agent = await server(whoCalls, {
    tls: { ...ca.server(), ca: ca.ca, requestCert: true, rejectUnauthorized: false },
  });
  const misnamed = await server(ok, { tls: ca.server(['DNS:another.test']) });
  const call = (url, tls) => get(upstreamTo({ url, tls }).replicas[0]);

  await expect(call(agent.url, {})).rejects.toMatchObject({ code: 'SELF_SIGNED_CERT_IN_CHAIN' });
  await expect(call(misnamed.url, { ca: ca.caFile })).rejects.toMatchObject({ code: 'ERR_TLS_CERT_ALTNAME_INVALID' });
  expect(await call(agent.url, { ca: ca.caFile })).toBe('nobody');
  expect(await call(agent.url, { ca: ca.caFile, cert: certFile, key: keyFile })).toBe('gateway');
  expect(() => call(agent.url, { cert: certFile, key: ca.client('other').keyFile })).toThrow('agents.echo.tls');
});

test('closing lets a call in flight finish, and one that arrives late is still served', async () => {
  const waiting = [];
  const agent = await server((request, response) => (waiting.length ? ok(request, response) : waiting.push(response)));
  const upstream = upstreamTo({ url: agent.url });
  const [replica] = upstream.replicas;
  const inFlight = get(replica);
  await expect.poll(() => waiting.length).toBe(1);
  const closed = upstream.close();
  expect(await get(replica)).toBe('ok');
  expect(agent.requests[1].headers.connection).toBe('close');
  waiting[0].end('late');
  expect(await inFlight).toBe('late');
  await closed;
});

test('a replica that stops listening is down, though it still answers on an open connection', async () => {
  const agent = createServer((socket) => socket.on('data', () => socket.write('HTTP/1.1 204 No Content\r\n\r\n')));
  await once(agent.listen(0, '127.0.0.1'), 'listening');
  const upstream = upstreamTo({ url: `http://127.0.0.1:${agent.address().port}`, health: { interval: '300ms' } });
  const [replica] = upstream.replicas;
  await get(replica);
  upstream.start();
  await once(agent, 'connection');
  agent.close();
  const afterACall = async () => {
    await get(replica);
    replica.answered();
    return replica.problem;
  };
  await expect.poll(afterACall, { interval: 20 }).toContain('ECONNREFUSED');
});

test('the calls that a draining replica answers bring on a check every 250 ms, not one each', async () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const check = vi.fn().mockRejectedValue(new Error('draining'));
  const health = new Health(check, 10_000, () => {});
  health.start();
  for (let ms = 0; ms < 900; ms += 10) {
    await vi.advanceTimersByTimeAsync(10);
    health.answered();
  }
  expect([check.mock.calls.length, health.problem]).toEqual([4, 'draining']);
});
