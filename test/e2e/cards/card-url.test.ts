import { expect, test } from 'vitest';
import { sourceOf } from '../../../src/cli/source.js';
import { plainCard } from '../../support/agents.js';
import { gateway } from '../../support/gateway.js';
import { rpc, sendJson, server } from '../../support/http.js';

const message = { messageId: 'm', role: 'ROLE_USER', parts: [{ text: 'hello' }] };

test.each([
  ['Mastra', '/api/.well-known/weather/agent-card.json', '/api/a2a/weather'],
  ['LangGraph', '/.well-known/agent-card.json?assistant_id=a%20b', '/a2a/ab'],
  ['a card that is not at a well-known path', '/cards/weather-agent.json', '/rpc'],
])("a card's own URL is enough for %s, on each replica", async (_name, cardPath, endpoint) => {
  const replica = () =>
    server((request, response) => {
      const supportedInterfaces = [
        { url: `https://public.example${endpoint}`, protocolBinding: 'JSONRPC', protocolVersion: '1.0' },
      ];
      if (request.url === cardPath) return sendJson(response, { ...plainCard(''), supportedInterfaces });
      if (request.url !== endpoint) return sendJson(response, {}, 404);
      sendJson(response, { jsonrpc: '2.0', id: 1, result: { message: { ...message, role: 'ROLE_AGENT' } } });
    });
  const replicas = [await replica(), await replica()];
  const site = await gateway({ agents: { a: { url: replicas.map(({ url }) => url + cardPath) } } });
  for (const _each of replicas) await rpc(site.agentUrl('a'), 'SendMessage', { message });
  const asked = replicas.map(({ requests }) => [...new Set(requests.map(({ url }) => url))]);
  expect(asked.map(([first]) => first)).toEqual([cardPath, cardPath]);
  expect([...new Set(asked.flat())]).toEqual([cardPath, endpoint]);
});

test('--agent takes one too', () => {
  const { agents } = sourceOf({ agent: ['a=http://agent.test/api/.well-known/x/agent-card.json?v=1'] }).load();
  expect(agents.a).toMatchObject({
    url: ['http://agent.test/api'],
    card: { url: './.well-known/x/agent-card.json?v=1' },
  });
});
