import net from 'node:net';
import { afterEach, expect, it, vi } from 'vitest';
import { settingsFrom } from '../../src/config/load.js';
import { connectorFor } from '../../src/upstream/connections/connector.js';
import { forwardProxy } from '../support/forward-proxy.js';
import { server } from '../support/http.js';

afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

it.each([
  ['without `proxy`', false, ''],
  ['listed in NO_PROXY', true, '.test'],
])('connects directly to an agent %s', async (_, proxy, except) => {
  const [{ url, tunnels }, agent] = [await forwardProxy(), await server(() => {})];
  vi.stubEnv('HTTP_PROXY', url);
  vi.stubEnv('NO_PROXY', except);
  // Stands in for DNS.
  const { connect } = net;
  vi.spyOn(net, 'connect').mockImplementation((options) => connect({ ...options, host: '127.0.0.1' }));
  const { port } = new URL(agent.url);
  const { options } = connectorFor(settingsFrom({ agents: { a: { url: agent.url, proxy } } }).agents.a);
  const to = { protocol: 'http:', hostname: 'a.test', host: `a.test:${port}`, port };
  const socket = await new Promise((resolve) => options.connect(to, (_error, opened) => resolve(opened)));
  expect([socket.remotePort, tunnels]).toEqual([Number(port), []]);
  socket.destroy();
});

it('does not share connections between a proxied agent and a direct one', () => {
  const url = 'http://a.test';
  const { a, b } = settingsFrom({ agents: { a: { url }, b: { url, proxy: true } } }).agents;
  expect(connectorFor(a).fingerprint).not.toBe(connectorFor(b).fingerprint);
});
