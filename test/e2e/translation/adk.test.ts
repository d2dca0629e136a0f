import { InMemoryRunner, RemoteA2AAgent } from '@google/adk';
import { expect, it } from 'vitest';
import { sdkAgent } from '../../support/agents.js';
import { gateway } from '../../support/gateway.js';
import { collect } from '../../support/http.js';

async function ask(agentCard, text) {
  const runner = new InMemoryRunner({ agent: new RemoteA2AAgent({ name: 'remote', agentCard }), appName: 'app' });
  const events = await collect(runner.runEphemeral({ userId: 'ann', newMessage: { role: 'user', parts: [{ text }] } }));
  return events.flatMap(({ content, errorMessage }) => errorMessage ?? content?.parts?.map((part) => part.text) ?? []);
}

it("Google's ADK, which speaks only 0.3, calls an agent that speaks only 1.0", async () => {
  const agent = await sdkAgent({ version: '1.0' });
  const site = await gateway({ agents: { echo: { url: agent.url } } });
  await expect(ask(`${agent.url}/`, 'hello')).rejects.toThrow(/no compatible transport/i);
  expect(await ask(site.agentUrl('echo'), 'hello')).toEqual(['echo: hello']);
  expect(await site.metric('translated_requests_total', { from: 'jsonrpc 0.3', to: 'jsonrpc 1.0' })).toBe(1);
  expect(await site.metric('tasks_finished_total', { state: 'completed' })).toBe(1);
});
