import { expect, test, vi } from 'vitest';
import { sdkAgent, sdkClient } from '../../support/agents.js';
import { gateway } from '../../support/gateway.js';

const onLoad = vi.hoisted(() => vi.fn());
vi.mock('@modelcontextprotocol/server', (original) => {
  onLoad();
  return original();
});

test('the MCP SDK is loaded only once MCP is enabled', async () => {
  const agents = { echo: { url: (await sdkAgent()).url } };
  const site = await gateway({ agents });
  await (await sdkClient(site.agentUrl('echo'))).send('hi');
  expect((await fetch(`${site.url}/mcp`)).status).toBe(404);
  expect(onLoad).not.toHaveBeenCalled();

  await site.reload({ agents, mcp: { enabled: true } });
  expect((await fetch(`${site.url}/mcp`)).status).toBe(405);
  expect(onLoad).toHaveBeenCalled();
});
