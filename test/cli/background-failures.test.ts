import { expect, onTestFinished, test, vi } from 'vitest';
import { agentSchema } from '../../src/config/schemas/agent.js';
import { AgentRegistry } from '../../src/registry/registry.js';
import { Hosts } from '../../src/upstream/connections/hosts.js';
import { Upstream } from '../../src/upstream/upstream.js';
import { cardServer, legacyCard, startCards } from '../cards/support.js';
import { gateway } from '../support/gateway.js';
import { server } from '../support/http.js';

// Vitest fails the run on an unhandled rejection, which is what would end a process.

function fail() {
  throw new Error('broken');
}

test('a card refresh that throws is logged, and the card is still refreshed', async () => {
  const agent = await cardServer(legacyCard());
  const metrics = { cardFetched: fail, securityChanged() {} };
  const cards = await startCards({ url: agent.url, card: { refresh: '50ms' } }, { metrics });
  expect(cards.seen.logs).toContainEqual(expect.objectContaining({ error: 'broken' }));
  agent.card = legacyCard({ version: '2' });
  await expect.poll(() => cards.report.card.version, { timeout: 5000 }).toBe('2');
});

test('a restart listener that throws is logged, and health checks go on', async () => {
  let status = 503;
  const agent = await server((_request, response) => response.writeHead(status).end());
  const log = { debug() {}, info() {}, warn() {}, error: vi.fn() };
  const settings = agentSchema.parse({ url: agent.url, health: { path: '/health', interval: '20ms' } });
  const upstream = new Upstream({ ...settings, name: 'a' }, new Hosts(), log);
  onTestFinished(() => upstream.close());
  upstream.onRestart(fail);
  upstream.start();
  for (status of [503, 200, 503]) {
    await expect.poll(() => upstream.replicas[0].healthy, { timeout: 5000 }).toBe(status === 200);
  }
  expect(log.error).toHaveBeenCalledWith({ error: 'broken' }, expect.any(String));
});

test("a failure to start a reload's agents is logged, and the gateway serves on", async () => {
  const agent = await cardServer(legacyCard());
  const config = { agents: { a: { url: agent.url } } };
  const running = await gateway(config);
  const apply = vi.spyOn(AgentRegistry.prototype, 'apply').mockImplementationOnce(async () => fail());
  onTestFinished(() => apply.mockRestore());
  await running.reload(config);
  await expect.poll(() => running.logs).toContainEqual(expect.objectContaining({ error: 'broken' }));
  expect((await fetch(`${running.url}/agents/a/.well-known/agent-card.json`)).status).toBe(200);
});
