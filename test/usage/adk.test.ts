import { randomUUID } from 'node:crypto';
import { BaseLlm, LlmAgent, toA2a } from '@google/adk';
import { expect, it } from 'vitest';
import { gateway } from '../support/gateway.js';
import { collect, rpc, server, sseEvents } from '../support/http.js';

it("counts a real ADK agent's tokens as it reported them", async () => {
  const usageMetadata = { promptTokenCount: 11, candidatesTokenCount: 7, thoughtsTokenCount: 3, totalTokenCount: 21 };
  class Canned extends BaseLlm {
    async *generateContentAsync() {
      yield {
        content: { role: 'model', parts: [{ text: 'Sun' }] },
        partial: true,
        usageMetadata: { promptTokenCount: 11 },
      };
      yield { content: { role: 'model', parts: [{ text: 'Sunny.' }] }, turnComplete: true, usageMetadata };
    }
  }
  let app = null;
  const { url } = await server((request, response) => app(request, response));
  const agent = new LlmAgent({ name: 'weather', description: 'Forecasts.', model: new Canned({ model: 'canned' }) });
  app = await toA2a(agent, { host: '127.0.0.1', port: Number(new URL(url).port), allowUnauthenticated: true });
  const site = await gateway({ prices: { default: { input: 3, output: 15 } }, agents: { adk: { url } } });

  const parts = [{ kind: 'text', text: 'hi' }];
  const message = { kind: 'message', messageId: randomUUID(), role: 'user', parts };
  const events = await collect(sseEvents(await rpc(site.agentUrl('adk'), 'message/stream', { message })));
  expect(events.at(-2).result.metadata.adk_usage_metadata).toEqual(usageMetadata);
  const { id } = events[0].result;
  await (await rpc(site.agentUrl('adk'), 'tasks/get', { id })).json();

  expect((await site.admin(`/api/tasks/adk/${id}`)).usage).toEqual({ inputTokens: 11, outputTokens: 10 });
  expect(await site.metric('tokens_total', { agent: 'adk', team: '_NONE' })).toBe(usageMetadata.totalTokenCount);
  expect((await site.admin('/api/usage?by=agent')).rows).toMatchObject([
    { agent: 'adk', calls: 2, tasks: 1, completed: 1, reported: 1, inputTokens: 11, outputTokens: 10, cost: 0.000183 },
  ]);
});
