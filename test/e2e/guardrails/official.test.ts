import { beforeAll, expect, test, vi } from 'vitest';
import { API_KEY_SECURITY, sdkAgent, sdkClient } from '../../support/agents.js';
import { grpcGateway } from '../../support/grpc.js';
import { collect, server } from '../../support/http.js';
import { ANN, nameOf, pushConfigsOf } from '../translation/setup.js';
import { DIALECTS, foundIn, hookServer, secret } from './setup.js';

let [site, webhook] = [];

function behave(turn) {
  turn.status('working');
  if (turn.text === 'ask') return turn.status('input_required');
  turn.artifact(`use ${secret()}`);
  turn.status('completed');
}

beforeAll(async () => {
  const hook = await hookServer();
  webhook = await server((_request, response) => response.end());
  const agents = {};
  for (const dialect of DIALECTS) {
    const { url } = await sdkAgent({ version: dialect.version, bindings: [dialect.binding], behave });
    agents[nameOf(dialect)] = { url, host: `${nameOf(dialect)}.agents.test` };
  }
  const guardrails = [{ url: hook.url, timeout: '30s' }];
  site = await grpcGateway(({ url }) => ({
    publicUrl: url,
    consumers: { ann: { apiKeys: [ANN['x-api-key']] } },
    defaults: { security: API_KEY_SECURITY, push: { mode: 'relay', allowPrivate: true }, guardrails },
    agents,
  }));
});

// Each client with an agent of its own dialect, and with one that differs in version and binding.
const PAIRS = DIALECTS.flatMap((client, n) =>
  [client, DIALECTS[(n + 4) % 6]].map((agent) => [nameOf(client), nameOf(agent), client]),
);

test.each(PAIRS)('the official %s client works with a guarded %s agent', async (_client, agent, dialect) => {
  const client = await sdkClient(site.agentUrl(agent), { ...dialect, headers: ANN });
  const events = await collect(client.stream('go'));
  expect(events.map(({ text }) => text ?? '').join('')).toBe('use [redacted]');
  expect(events.at(-1).state).toBe('completed');

  const { taskId, contextId } = await client.send('ask');
  const [configs, url] = [pushConfigsOf(client, dialect, taskId), `${webhook.url}/${taskId}`];
  await configs.create({ id: 'c', url, token: 'the-callers-own' });
  expect(await configs.list()).toMatchObject([{ url, token: 'the-callers-own' }]);
  expect(await client.send('go', { taskId, contextId })).toMatchObject({ state: 'completed', text: 'use [redacted]' });
  expect(await client.get(taskId)).toMatchObject({ state: 'completed', text: 'use [redacted]' });

  const notified = () => webhook.requests.flatMap((it) => (it.url === `/${taskId}` ? it.body : [])).join();
  await vi.waitUntil(() => /completed/i.test(notified()), { timeout: 20_000, interval: 10 });
  expect(foundIn(notified())).toEqual([]);
  await configs.delete('c');
});
