import { expect, it, vi } from 'vitest';
import { KeptLinks } from '../../../src/tasks/lineage/kept-links.js';
import { API_KEY_SECURITY, scriptedAgent } from '../../support/agents.js';
import { as, consumersNamed, saying, sharedStore, sumOver, taskIn, times } from '../../support/fleet.js';
import { gateway } from '../../support/gateway.js';
import { rpc } from '../../support/http.js';
import { hasRedis, startRedis } from '../../support/redis.js';
import { act, LOCAL_OPERATOR } from '../operator/support.js';
import { PUBLIC, puppet, STYLES, send } from './agents.js';

/** Agents ping and pong call each other, `fanOut` times for each send, through gateways taken in turn. */
async function loop(fanOut, config = {}, count = 1) {
  const refusals = [];
  const gateways = [];
  let sends = 0;
  const agent = await scriptedAgent(async ({ json, request: { headers }, result }) => {
    const next = json.params.message.parts[0].text === 'ping' ? 'pong' : 'ping';
    const url = gateways[++sends % count].agentUrl(next);
    await times(fanOut, async () => {
      const response = await rpc(url, 'SendMessage', saying(next), { headers: { traceparent: headers.traceparent } });
      const { error } = await response.json();
      if (error) refusals.push(`${response.status} ${error.message}`);
    });
    result({ task: taskIn('COMPLETED') });
  });
  const each = { url: agent.url, ...PUBLIC };
  for (let nth = 0; nth < count; nth++) gateways.push(await gateway({ ...config, agents: { ping: each, pong: each } }));
  const { result } = await send(gateways[0].agentUrl('ping'), 'ping');
  const refused = (limit) => sumOver(gateways, 'delegation_refusals_total', { limit });
  return { sends, refusals, refused, root: await gateways[0].admin(`/api/tasks/ping/${result.task.id}`) };
}

it('stops two agents that call each other, by default', async () => {
  const { sends, refusals, refused } = await loop(1);
  expect(sends).toBe(13);
  expect(refusals).toEqual([expect.stringMatching(/^403 .*: (ping -> pong -> ){6}ping -> pong\. .*maxDepth/)]);
  expect(await refused('depth')).toBe(1);
});

it('stops them by default when each call makes two more', async () => {
  const { sends, refusals, refused, root } = await loop(2, { log: { access: false } });
  expect(sends).toBe(1001);
  expect(refusals.filter((refusal) => !refusal.startsWith('403 '))).toEqual([]);
  expect(await refused('calls')).toBeGreaterThan(0);
  expect(root.tree).toHaveLength(1001);
}, 120_000);

it.skipIf(!hasRedis)('counts one tree across gateways', async () => {
  const config = { store: sharedStore(await startRedis()), delegation: { maxCalls: 20 } };
  const { sends, refused, root } = await loop(2, config, 2);
  expect([sends, root.tree.length, await refused('calls')]).toEqual([21, 21, 22]);
});

it('refuses a send at once that would wait for the slots of its own ancestors', async () => {
  const agent = await puppet();
  const settings = { url: agent.url, security: API_KEY_SECURITY, maxConcurrentCalls: 3 };
  const gw = await gateway({ consumers: consumersNamed('alice', 'bot'), agents: { a: settings } });
  const roots = times(3, () => send(gw.agentUrl('a'), 'wait', as('alice').headers));
  await vi.waitUntil(() => agent.turns.length === 3, { timeout: 20_000 });
  const { traceparent } = agent.turns[0].headers;
  expect((await send(gw.agentUrl('a'), 'COMPLETED', { ...as('bot').headers, traceparent })).verdict).toBe('OVERLOADED');
  for (const turn of agent.turns) turn.answer('COMPLETED');
  await roots;
});

it('refuses the late sends of agents that work on in a canceled tree', async () => {
  const agent = await puppet();
  const gw = await gateway({ ...LOCAL_OPERATOR, agents: { a: { url: agent.url, ...PUBLIC } } });
  const below = (nth, text, style = 'only traceparent') =>
    send(gw.agentUrl('a'), text, STYLES[style](agent.turns[nth].headers));
  const root = (await send(gw.agentUrl('a'), 'WORKING')).result.task.id;
  await below(0, 'WORKING');
  for (const id of agent.tasks.keys()) agent.tasks.set(id, taskIn('CANCELED', id));
  await send(gw.agentUrl('a'), 'WORKING');
  const cancel = async () => (await act(gw, `/tasks/a/${root}/cancel`, { descendants: true })).results;
  expect(await cancel()).toMatchObject([{ result: 'canceled' }, { result: 'canceled' }]);
  expect(await cancel()).toMatchObject([{ result: 'already_ended' }, { result: 'already_ended' }]);
  await gw.restart();
  expect((await below(0, 'COMPLETED')).verdict).toBe('DELEGATION_LIMIT');
  expect((await below(1, 'COMPLETED', 'its own span')).verdict).toBe('DELEGATION_LIMIT');
  expect((await below(2, 'COMPLETED')).verdict).toBe('ok');
});

it('drops the links of whoever keeps the most, when there are too many', () => {
  const links = new KeptLinks(3);
  for (const id of ['light 1', 'heavy 1', 'heavy 2', 'heavy 3']) links.add(id, id, id.slice(0, 5), Infinity);
  expect(['light 1', 'heavy 1', 'heavy 3'].map((id) => links.get(id))).toEqual(['light 1', undefined, 'heavy 3']);
});
