import { afterEach, expect, it, vi } from 'vitest';
import { diagnose } from '../../src/cli/doctor/diagnose.js';
import { settingsFrom } from '../../src/config/load.js';
import { plainCard, scriptedAgent, sdkAgent } from '../support/agents.js';
import { testCa } from '../support/certificates.js';
import { tempFolder } from '../support/cleanup.js';
import { answerTo, saying } from '../support/fleet.js';
import { behindProxy, forwardProxy } from '../support/forward-proxy.js';
import { gateway, gatewayProcess } from '../support/gateway.js';
import { collect, rpc, sendJson, server, sseEvents } from '../support/http.js';

afterEach(() => vi.unstubAllEnvs());

const doctor = (agents) => diagnose(settingsFrom({ store: { path: tempFolder() }, agents }));
const verdictOf = async (gw, name) => (await answerTo(gw.agentUrl(name), 'SendMessage', saying('hello'))).verdict;

it('reaches an agent with `proxy: true` for cards, checks, calls, streams and doctor', async () => {
  const [proxy, agent] = [await forwardProxy(), await sdkAgent()];
  vi.stubEnv('http_proxy', proxy.url);
  const agents = { far: { url: behindProxy(agent.url, 'far'), proxy: true }, near: { url: agent.url, proxy: true } };
  const gw = await gateway({ agents });
  expect([await verdictOf(gw, 'far'), await verdictOf(gw, 'near')]).toEqual(['ok', 'ok']);
  const events = await collect(sseEvents(await rpc(gw.agentUrl('far'), 'SendStreamingMessage', saying('hello'))));
  expect(events.at(-1).result.statusUpdate.status.state).toBe('TASK_STATE_COMPLETED');
  expect(await gw.metric('agent_up')).toBe(2);
  expect((await doctor(agents)).agents[0].replicas).toMatchObject([{ reachable: true }]);
  expect(new Set(proxy.tunnels)).toEqual(new Set([new URL(agents.far.url).host]));
});

it("takes passthrough and health.path through an https:// proxy, under the agent's own CA", async () => {
  const [proxyCa, agentCa] = [testCa('Proxy CA'), testCa('Agent CA')];
  const proxy = await forwardProxy({ tls: proxyCa.server() });
  const agent = await server(
    (request, response) => sendJson(response, request.url.includes('well-known') ? plainCard(url) : request.url),
    { tls: agentCa.server(['DNS:far.test']) },
  );
  const url = behindProxy(agent.url, 'far');
  const far = { url, proxy: true, tls: { ca: agentCa.caFile }, passthrough: ['/files/*'], health: { path: '/ready' } };
  const env = { HTTPS_PROXY: proxy.url, NODE_EXTRA_CA_CERTS: proxyCa.caFile };
  const gw = await gatewayProcess({ agents: { far } }, { env });
  expect(await (await fetch(`${gw.agentUrl('far')}files/a`)).json()).toBe('/files/a');
  await expect.poll(() => agent.requests.map((request) => request.url)).toContain('/ready');
});

it("names the variable in the log and in doctor when the proxy refuses, and never the proxy's password", async () => {
  const [proxy, agent] = [await forwardProxy({ credentials: 'me:right' }), await sdkAgent()];
  vi.stubEnv('HTTP_PROXY', `http://me:s3cret@${proxy.host}`);
  const agents = { far: { url: behindProxy(agent.url, 'far'), proxy: true } };
  const gw = await gateway({ agents, log: { level: 'debug' } });
  await expect.poll(() => gw.logs.find(({ msg }) => msg === 'replica is down')?.problem).toMatch(/HTTP_PROXY .* 407/);
  const report = await doctor(agents);
  expect(report.agents[0].findings).toContainEqual(
    expect.objectContaining({
      message: expect.stringMatching(/HTTP_PROXY .* 407/),
      remedy: expect.stringMatching(/`proxy: true`/),
    }),
  );
  expect(JSON.stringify([gw.logs, report])).not.toContain('s3cret');
});

it('fetches trusted keys through the proxy, for an agent that is reached directly', async () => {
  const [proxy, agent] = [await forwardProxy(), await scriptedAgent(() => {})];
  const keys = await server((_request, response) => sendJson(response, { keys: [] }));
  vi.stubEnv('HTTP_PROXY', proxy.url);
  await doctor({ near: { url: agent.url, card: { trustedKeys: behindProxy(keys.url, 'keys') } } });
  expect(proxy.tunnels).toEqual([keys.requests[0].headers.host]);
});
