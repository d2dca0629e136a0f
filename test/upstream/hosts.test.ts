import { copyFileSync } from 'node:fs';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { agentSchema } from '../../src/config/schemas/agent.js';
import { Hosts } from '../../src/upstream/connections/hosts.js';
import { Upstream } from '../../src/upstream/upstream.js';
import { testCa } from '../support/certificates.js';
import { server } from '../support/http.js';

const log = { debug() {}, info() {}, warn() {}, error() {} };

/** A server that says who calls it and from which port, and holds `/hold`. `agentAt` adds an agent to it. */
async function sharedHost(options) {
  const held = [];
  const sockets = new Set();
  const host = await server(({ socket, url }, response) => {
    sockets.add(socket);
    if (url === '/hold') held.push(response);
    else response.end(JSON.stringify({ port: socket.remotePort, name: socket.getPeerCertificate?.().subject?.CN }));
  }, options);
  const hosts = new Hosts();
  function agentAt(name, settings) {
    const agent = { ...agentSchema.parse({ url: `${host.url}/${name}`, ...settings }), name };
    const upstream = new Upstream(agent, hosts, log);
    onTestFinished(() => upstream.close());
    return upstream.replicas[0];
  }
  return { host, held, agentAt, openSockets: () => [...sockets].filter((socket) => !socket.closed).length };
}

async function call(replica, path = '/') {
  const answer = await (await replica.dispatcher().request({ method: 'GET', path })).body.json();
  // undici frees a connection a turn after its reply.
  await nextTurn();
  await nextTurn();
  return answer;
}

test('the agents of one host use one connection, until the last of them is removed', async () => {
  const { agentAt, openSockets } = await sharedHost();
  const [a, b] = [agentAt('a'), agentAt('b')];
  const first = await call(a);
  expect(await call(b)).toEqual(first);
  await a.close();
  await a.close();
  expect(await call(b)).toEqual(first);
  await b.close();
  await expect.poll(openSockets).toBe(0);
  const c = agentAt('c');
  expect(await call(c)).toEqual(await call(c));
});

test("a removed agent's call finishes, and its late one leaves the others' connections alone", async () => {
  const { agentAt, held, openSockets } = await sharedHost();
  const [a, b] = [agentAt('a'), agentAt('b')];
  const inFlight = call(a, '/hold');
  await expect.poll(() => held.length).toBe(1);
  const kept = await call(b);
  await a.close();
  expect(await call(a)).not.toEqual(kept);
  expect(await call(b)).toEqual(kept);
  const closed = b.close();
  held[0].end('"late"');
  expect(await inFlight).toBe('late');
  await closed;
  await expect.poll(openSockets).toBe(0);
});

test("no agent gets a connection made with another's certificate or trust", async () => {
  const ca = testCa();
  const { agentAt } = await sharedHost({
    tls: { ...ca.server(), ca: ca.ca, requestCert: true, rejectUnauthorized: false },
  });
  const showing = ({ certFile, keyFile }) => ({ tls: { ca: ca.caFile, cert: certFile, key: keyFile } });
  const [billing, search] = [ca.client('billing'), ca.client('search')];
  const first = await call(agentAt('a', showing(billing)));
  expect(first.name).toBe('billing');
  expect(await call(agentAt('b', showing(billing)))).toEqual(first);
  expect((await call(agentAt('c', { tls: { ca: ca.caFile } }))).name).toBeUndefined();
  await expect(call(agentAt('d'))).rejects.toMatchObject({ code: 'SELF_SIGNED_CERT_IN_CHAIN' });
  await expect(agentAt('e').check(60_000)).rejects.toMatchObject({ code: 'SELF_SIGNED_CERT_IN_CHAIN' });

  copyFileSync(search.certFile, billing.certFile);
  copyFileSync(search.keyFile, billing.keyFile);
  expect((await call(agentAt('renewed', showing(billing)))).name).toBe('search');
});

test.each(['connect', 'response', 'idle'])('an agent with its own timeouts.%s has its own connections', async (key) => {
  const { agentAt } = await sharedHost();
  expect(await call(agentAt('a'))).not.toEqual(await call(agentAt('b', { timeouts: { [key]: '7s' } })));
});

test('a connection that fails marks down only the agent whose call it was for', async () => {
  const { agentAt, host, openSockets } = await sharedHost();
  const [a, b] = [agentAt('a'), agentAt('b')];
  await call(a);
  await host.stop();
  await expect.poll(openSockets).toBe(0);
  await expect.poll(() => call(b).catch(({ code }) => code)).toBe('ECONNREFUSED');
  expect([a.healthy, b.healthy]).toEqual([true, false]);
});

test('a check that just passed stands for the other agents of the host, and one that failed does not', async () => {
  const { agentAt, host } = await sharedHost();
  const [a, b] = [agentAt('a'), agentAt('b')];
  await a.check();
  await host.stop();
  await expect(b.check(60_000)).resolves.toBeUndefined();
  await expect(a.check()).rejects.toMatchObject({ code: 'ECONNREFUSED' });
  await expect(b.check(60_000)).rejects.toMatchObject({ code: 'ECONNREFUSED' });
  await host.start();
  await expect(b.check(60_000)).resolves.toBeUndefined();
});

test('every agent of a host is seen to go and to come back', async () => {
  const { agentAt, host } = await sharedHost();
  const agents = Array.from({ length: 50 }, (_, nth) => agentAt(`a${nth}`, { health: { interval: '200ms' } }));
  const healthy = () => agents.filter((agent) => agent.healthy).length;
  await agents[0].check();
  for (const agent of agents) agent.start();
  await host.stop();
  await expect.poll(healthy).toBe(0);
  await host.start();
  await expect.poll(healthy).toBe(50);
});

test("health.path is each agent's own", async () => {
  const { agentAt } = await sharedHost();
  const timeouts = { connect: '200ms' };
  await agentAt('a', { timeouts }).check();
  await expect(agentAt('b', { timeouts, health: { path: '/hold' } }).check(60_000)).rejects.toMatchObject({
    code: DOMException.TIMEOUT_ERR,
  });
});
