import { randomUUID } from 'node:crypto';
import { describe, expect, it } from 'vitest';
import { API_KEY_SECURITY, DIALECTS, scriptedAgent, sdkClient } from '../support/agents.js';
import { hasChromium, openConsole, startBrowser, textsOf } from '../support/browser.js';
import { answerTo, as, keyOf, saying, sharedStore, taskIn } from '../support/fleet.js';
import { gateway, gatewayProcess } from '../support/gateway.js';
import { grpcGateway } from '../support/grpc.js';
import { rpc, sendJson, server } from '../support/http.js';
import { mcpClient } from '../support/mcp.js';
import { hasRedis, startRedis } from '../support/redis.js';

const TOTAL = 'https://kagent.dev/extensions/usage/v1';
const used = (inputTokens, more = {}) => ({ [TOTAL]: { inputTokens, outputTokens: 10, ...more } });
const member = (name, team) => [name, { apiKeys: [keyOf(name)], team }];
const consumers = Object.fromEntries([
  member('ann', 'ops'),
  member('amy', 'ops'),
  member('bob', '=sales'),
  member('cy'),
]);

/** Speaks 1.0 over JSON-RPC. A send's text chooses the reply, and a task that was working is complete when it is polled. */
async function spendingAgent() {
  const states = { ask: 'INPUT_REQUIRED', later: 'WORKING', fail: 'FAILED' };
  const models = [{ model: 'large', inputTokens: 60, outputTokens: 10 }];
  const reports = { silent: {}, later: {}, absurd: used(1e15), models: used(100, { models }) };
  const tasks = new Map();
  return scriptedAgent(
    ({ json: { method, params }, result }) => {
      if (method === 'CancelTask') return result(taskIn('CANCELED', params.id));
      if (method === 'GetTask')
        return result(tasks.get(params.id) ?? { ...taskIn('COMPLETED', params.id), metadata: used(100) });
      const { taskId, parts } = params.message;
      const [{ text }] = parts;
      const metadata = reports[text] ?? used(100);
      if (text === 'direct')
        return result({ message: { messageId: randomUUID(), role: 'ROLE_AGENT', parts, metadata } });
      const task = {
        ...taskIn(states[text] ?? 'COMPLETED', taskId),
        metadata,
        artifacts: [{ artifactId: 'a', parts }],
      };
      if (text !== 'later') tasks.set(task.id, task);
      result({ task });
    },
    (url) => ({
      name: 'Spender',
      description: 'Spends tokens.',
      version: '1.0.0',
      supportedInterfaces: [{ url: `${url}/rpc`, protocolBinding: 'JSONRPC', protocolVersion: '1.0' }],
      capabilities: { pushNotifications: true },
      defaultInputModes: ['text/plain'],
      defaultOutputModes: ['text/plain'],
      skills: [],
    }),
  );
}

async function configWith(more = {}, ofAgent = {}) {
  const agent = await spendingAgent();
  const llm = { url: agent.url, security: API_KEY_SECURITY, ...ofAgent };
  return [{ consumers, agents: { llm, other: llm }, ...more }, agent];
}

const send = (site, name, text, ids = {}, agent = 'llm') =>
  answerTo(site.agentUrl(agent), 'SendMessage', saying(text, ids), as(name));
const rows = async (site, query = 'by=team') => (await site.admin(`/api/usage?${query}`)).rows;

it('answers what each team used, in JSON, CSV and metrics, and after a restart', async () => {
  const prices = { default: { input: 1000, output: 0 }, large: { input: 10_000, output: 100_000 } };
  const site = await gateway((await configWith({ prices }))[0]);
  const { task } = (await send(site, 'ann', 'models')).result;
  await answerTo(site.agentUrl('llm'), 'GetTask', { id: task.id }, as('ann'));
  await send(site, 'amy', 'fail');
  await send(site, 'bob', 'direct');
  for (const text of ['silent', 'absurd']) {
    const { id } = (await send(site, 'cy', text)).result.task;
    await answerTo(site.agentUrl('llm'), 'GetTask', { id }, as('cy'));
    expect(await site.admin(`/api/tasks/llm/${id}`)).not.toHaveProperty('usage');
  }
  expect(await site.metric('usage_ignored_total', { reason: 'absurd' })).toBe(1);
  expect(await site.metric('tokens_total', { team: 'ops', type: 'input' })).toBe(200);

  await site.restart();
  expect(await rows(site)).toMatchObject([
    { team: 'ops', calls: 3, tasks: 2, failed: 1, reported: 2, inputTokens: 200, outputTokens: 20, cost: 1.74 },
    { team: '=sales', calls: 1, tasks: 0, reported: 1, inputTokens: 100, cost: 0.1 },
    { team: '(none)', calls: 4, tasks: 2, reported: 0, inputTokens: 0 },
  ]);
  expect(await rows(site, 'by=caller&team=ops')).toMatchObject([{ caller: 'ann' }, { caller: 'amy' }]);
  expect(await rows(site, 'from=2020-01-01&to=2020-01-31')).toEqual([]);
  expect((await site.admin('/api/usage?from=yesterday')).error).toMatch(/from: write a date/);
  const csv = await (await fetch(`${site.adminUrl}/api/usage?format=csv`)).text();
  expect(csv.split('\r\n').map((line) => line.split(',', 2).join())).toEqual([
    'team,calls',
    'ops,3',
    "'=sales,1",
    '(none),4',
    '',
  ]);
});

it('reads tokens for callers of every dialect, and of MCP', async () => {
  const site = await grpcGateway(
    (
      await configWith({ mcp: { enabled: true } }, { host: 'llm.agents.test' }).then(([config]) => {
        delete config.agents.other;
        return [config];
      })
    )[0],
  );
  const dialects = [...DIALECTS, { version: '1.0', binding: 'grpc' }, { version: '0.3', binding: 'grpc' }];
  for (const dialect of dialects)
    await (await sdkClient(site.agentUrl('llm'), { ...dialect, ...as('ann') })).send('hi');
  const mcp = await mcpClient(site, as('ann'));
  expect((await mcp.call('llm', { message: 'hi' })).isError).toBeFalsy();
  expect(await rows(site)).toMatchObject([{ team: 'ops', reported: 7, inputTokens: 700 }]);
});

it("reads tokens from a follow-up and a notification, and charges them to the task's caller", async () => {
  const push = { mode: 'relay', allowPrivate: true };
  const [config, agent] = await configWith({}, { push });
  config.agents.other = { ...config.agents.other, tasks: { followUp: '100ms' } };
  const site = await gateway(({ url }) => ({ ...config, publicUrl: url }));
  await send(site, 'bob', 'later', {}, 'other');
  const hook = await server((_, response) => response.end());
  const params = { ...saying('later'), configuration: { taskPushNotificationConfig: { url: hook.url } } };
  const { task } = (await answerTo(site.agentUrl('llm'), 'SendMessage', params, as('ann'))).result;
  const sent = agent.calls().map(({ body }) => JSON.parse(body).params.configuration?.taskPushNotificationConfig);
  const body = JSON.stringify({ task: { ...taskIn('COMPLETED', task.id), metadata: used(7) } });
  for (let nth = 0; nth < 2; nth++)
    await fetch(sent.find(Boolean).url, { method: 'POST', body, headers: { 'content-type': 'application/json' } });
  await expect
    .poll(() => rows(site), { timeout: 20_000 })
    .toMatchObject([
      { team: '=sales', inputTokens: 100 },
      { team: 'ops', inputTokens: 7 },
    ]);
});

it('counts the tokens of a reply that a guardrail denies', async () => {
  const hook = await server((_, response) => sendJson(response, { decision: 'deny' }));
  const site = await gateway(
    (await configWith({}, { guardrails: [{ url: hook.url, phases: ['reply'], timeout: '30s' }] }))[0],
  );
  for (const text of ['hi', 'direct']) expect((await send(site, 'ann', text)).verdict).toBe('GUARDRAIL_DENIED');
  expect(await rows(site)).toMatchObject([{ team: 'ops', inputTokens: 200 }]);
});

it('loses no tokens to kill -9', async () => {
  const site = await gatewayProcess((await configWith())[0]);
  for (const text of ['hi', 'direct']) await send(site, 'ann', text);
  await site.stop('SIGKILL');
  await site.restart();
  expect(await rows(site)).toMatchObject([{ team: 'ops', inputTokens: 200 }]);
});

it("charges a child's tokens to the root caller, whose budget then closes the tree", async () => {
  const [config] = await configWith({ budgets: [{ per: 'team', tokens: 100, window: '1d' }] });
  const verdicts = [];
  const parent = await scriptedAgent(async ({ request, result }) => {
    const headers = { ...as('bob').headers, traceparent: request.headers.traceparent };
    for (const text of ['hi', 'hi'])
      verdicts.push((await answerTo(site.agentUrl('llm'), 'SendMessage', saying(text), { headers })).verdict);
    result({ task: taskIn('COMPLETED') });
  });
  config.agents.parent = { url: parent.url, security: API_KEY_SECURITY };
  const site = await gateway(config);
  await send(site, 'ann', 'hi', {}, 'parent');
  expect(verdicts).toEqual(['ok', 'BUDGET_EXHAUSTED']);
  expect(await rows(site, 'by=caller')).toMatchObject([
    { caller: 'ann', calls: 3, refusedCalls: 1, tasks: 2, inputTokens: 100 },
  ]);
  expect((await send(site, 'bob', 'hi')).verdict).toBe('ok');
});

it.each(['notification', 'poll'])(
  "charges the sender's team when a %s overtakes the reply to its send",
  async (via) => {
    const agent = await scriptedAgent(async ({ json: { method, params }, result }) => {
      const task = { ...taskIn('WORKING', 'early'), metadata: used(7) };
      if (method === 'GetTask') return result(task);
      const post = { method: 'POST', body: JSON.stringify({ task }), headers: { 'content-type': 'application/json' } };
      if (via === 'poll') await answerTo(site.agentUrl('llm'), 'GetTask', { id: task.id }, as('cy'));
      else await fetch(params.configuration.taskPushNotificationConfig.url, post);
      await expect.poll(async () => (await site.admin('/api/tasks/llm/early')).usage).toBeDefined();
      result({ task: taskIn('COMPLETED', task.id) });
    });
    const llm = {
      url: agent.url,
      security: API_KEY_SECURITY,
      ownership: 'off',
      push: { mode: 'relay', allowPrivate: true },
    };
    const site = await gateway(({ url }) => ({ consumers, agents: { llm }, publicUrl: url }));
    const hook = await server((_, response) => response.end());
    const params = { ...saying('hi'), configuration: { taskPushNotificationConfig: { url: hook.url } } };
    await answerTo(site.agentUrl('llm'), 'SendMessage', params, as('ann'));
    expect(await rows(site)).toContainEqual(expect.objectContaining({ team: 'ops', inputTokens: 7, completed: 1 }));
  },
);

describe('budgets', () => {
  it.skipIf(!hasRedis)("refuse a team's new sends on every gateway, and nothing else", async () => {
    const budgets = [{ per: 'team', tokens: 220, window: '366d' }];
    const [config] = await configWith({ budgets, store: sharedStore(await startRedis()) });
    const [one, two] = [await gateway(config), await gateway(config)];
    const first = (await send(one, 'ann', 'ask')).result.task;
    const second = (await send(two, 'ann', 'ask', {}, 'other')).result.task;

    const refused = await send(one, 'amy', 'hi');
    expect(refused).toMatchObject({ status: 429, verdict: 'BUDGET_EXHAUSTED' });
    expect(Number(refused.headers.get('retry-after')) / 86_400).toBeCloseTo(366, 1);
    expect((await rpc(two.agentUrl('llm'), 'SendStreamingMessage', saying('hi'), as('ann'))).status).toBe(429);
    expect((await send(one, 'bob', 'hi')).verdict).toBe('ok');
    expect((await answerTo(two.agentUrl('llm'), 'GetTask', { id: first.id }, as('ann'))).verdict).toBe('ok');
    expect((await answerTo(one.agentUrl('other'), 'CancelTask', { id: second.id }, as('ann'))).verdict).toBe('ok');
    expect((await send(two, 'ann', 'yes', { taskId: first.id })).verdict).toBe('ok');
    await answerTo(two.agentUrl('llm'), 'GetTask', { id: first.id }, as('ann'));
    expect((await send(two, 'ann', 'again', { taskId: first.id })).verdict).toBe('BUDGET_EXHAUSTED');
  });

  it('count cost, chosen agents and earlier spending, and reopen when the window has passed', async () => {
    const [config] = await configWith({ prices: { default: { input: 1000, output: 0 } } });
    const site = await gateway(config);
    const limit = (budget) => site.reload({ ...config, budgets: [{ per: 'caller', window: '1h', ...budget }] });
    const verdicts = async (name) => [
      (await send(site, name, 'hi')).verdict,
      (await send(site, name, 'hi', {}, 'other')).verdict,
    ];
    await send(site, 'ann', 'hi');
    await rows(site);
    await limit({ cost: 0.2 });
    expect(await verdicts('ann')).toEqual(['ok', 'BUDGET_EXHAUSTED']);
    await limit({ tokens: 1, agents: ['llm'] });
    await verdicts('amy');
    expect(await verdicts('amy')).toEqual(['BUDGET_EXHAUSTED', 'ok']);
    await limit({ tokens: 1, window: '50ms' });
    await expect.poll(async () => (await send(site, 'ann', 'hi')).verdict).toBe('ok');
  });
});

it.skipIf(!hasChromium)('shows usage in the console, from a team down to its callers', async () => {
  const site = await gatewayProcess((await configWith())[0]);
  await send(site, 'ann', 'hi');
  await send(site, 'cy', 'silent');
  const page = await openConsole(await startBrowser(), site, '/usage');
  await textsOf(page, 'tbody td').toEqual([
    ...['ops', '1', '1', '0', '100', '10', 'no price'],
    ...['(none)', '1', '1', '0', 'unreported', 'unreported', '–'],
  ]);
  await page.getByRole('link', { name: 'ops' }).click();
  await textsOf(page, 'tbody td.first').toEqual(['ann']);
  await page.getByLabel('Month').selectOption({ label: 'Last month' });
  await textsOf(page, '.empty strong').toEqual(['No usage']);
});
