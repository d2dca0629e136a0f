import { expect, test } from 'vitest';
import { plainCard, scriptedAgent } from '../../support/agents.js';
import { saying, tally, taskIn } from '../../support/fleet.js';
import { gateway } from '../../support/gateway.js';
import { rpc, sendJson } from '../../support/http.js';

const withStatus = (status) => (call) => sendJson(call.response, { detail: 'No.' }, status);
const withCode = (code) => (call) =>
  sendJson(call.response, { jsonrpc: '2.0', id: call.json.id, error: { code, message: 'No.' } });
const completing = (call) => call.result({ task: taskIn('COMPLETED') });
const probed = (handler, card?) => scriptedAgent(handler, card, { takesProbes: true });

async function sendEight(gw, name, method = 'SendMessage') {
  const statuses = [];
  while (statuses.length < 8) {
    const response = await rpc(gw.agentUrl(name), method, saying('hi'));
    await response.text();
    statuses.push(response.status);
  }
  return statuses;
}

test("an agent that denies every send and its probe is down, and one that denies a caller's is not", async () => {
  const onlyLegacy = (url) => ({ ...plainCard(url), supportedInterfaces: plainCard(url).supportedInterfaces.slice(2) });
  const up = {
    denyingOne: await scriptedAgent(withStatus(403)),
    delegated: await probed(withStatus(403)),
    messagesOnly: await probed(withCode(-32601), { capabilities: {} }),
    invalid: await probed(withCode(-32602)),
  };
  const down = {
    forbidding: await probed(withStatus(403)),
    throttling: await probed(withStatus(429)),
    methodless: await probed(withCode(-32601)),
    streamed: await probed(withCode(-32601)),
    translated: await probed(withCode(-32601), onlyLegacy),
  };
  const agents = Object.entries({ ...up, ...down }).map(([name, { url }]) => [
    name.toLowerCase(),
    { url, ...(name === 'delegated' && { auth: 'delegate' }) },
  ]);
  const gw = await gateway({ agents: Object.fromEntries(agents) });
  for (const [name] of agents) {
    await sendEight(gw, name, ['messagesonly', 'streamed'].includes(name) ? 'SendStreamingMessage' : 'SendMessage');
  }

  const ups = (group) =>
    Promise.all(Object.keys(group).map((it) => gw.metric('agent_up', { agent: it.toLowerCase() })));
  await expect.poll(() => ups(down)).toEqual([0, 0, 0, 0, 0]);
  expect(await ups(up)).toEqual([1, 1, 1, 1]);
  const problems = [{ message: expect.stringContaining('the last with error 403, which a probe met too') }];
  expect(await gw.admin('/api/agents/forbidding')).toMatchObject({ health: 'down', problems });
  expect(down.forbidding.probes.length).toBeLessThan(8);
});

test('a caller is steered away from a replica that denies everything', async () => {
  const replicas = [await probed(withStatus(403)), await scriptedAgent(completing)];
  const gw = await gateway({ agents: { a: { url: replicas.map(({ url }) => url) } } });
  await expect.poll(async () => tally(await sendEight(gw, 'a'))).toEqual({ 200: 8 });
  const ups = () => Promise.all(replicas.map(({ url }) => gw.metric('agent_up', { replica: url })));
  expect(await ups()).toEqual([0, 1]);
});
