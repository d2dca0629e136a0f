import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { expect, test, vi } from 'vitest';
import { plainCard, scriptedAgent } from '../../support/agents.js';
import { gateway } from '../../support/gateway.js';
import { collect, rpc, sseEvents } from '../../support/http.js';
import { ask, CONSUMERS, keyOf, requiring } from './setup.js';

const HELLO = { message: { messageId: 'm', role: 'ROLE_USER', parts: [{ text: 'hello' }] } };
const { alice: _alice, ...OTHERS } = CONSUMERS;

/** An agent that opens streams and never finishes a call. */
async function slowAgent(settings = {}, declares = {}) {
  const state = { declares };
  const agent = await scriptedAgent(
    ({ response, json }) => {
      if (json.method === 'SendStreamingMessage')
        response.writeHead(200, { 'content-type': 'text/event-stream' }).write(':\n\n');
    },
    (url) => ({ ...plainCard(url), ...state.declares }),
  );
  const configOf = (extra, consumers = CONSUMERS) => ({
    consumers,
    agents: { a: { url: agent.url, card: { refresh: '30ms' }, ...settings, ...extra } },
  });
  const gw = await gateway(configOf());
  const stream = (name) => rpc(gw.agentUrl('a'), 'SendStreamingMessage', HELLO, { headers: keyOf(name) });
  const stillOpen = () =>
    agent.calls().flatMap(({ closed, headers }) => (closed ? [] : [headers['x-a2a-gateway-caller']]));
  return { gw, agent, state, configOf, stream, stillOpen };
}

const endOf = async (response) => (await collect(sseEvents(response))).at(-1).error.data[0].reason;

test('removing a consumer ends its calls and streams, though `allow` and others still name it', async () => {
  const mentions = {
    allow: ['alice', 'bob'],
    seeAllTasks: ['alice'],
    limits: [{ requests: 100, window: '1m', overrides: { alice: 200 } }],
  };
  const { gw, agent, configOf, stream, stillOpen } = await slowAgent(mentions);
  const [hers] = [await stream('alice'), await stream('bob')];
  const blocked = ask(gw.agentUrl('a'), keyOf('alice'));
  await vi.waitUntil(() => agent.calls().length === 3);

  expect(await gw.reload(configOf({}, OTHERS))).toBe(true);
  expect(await blocked).toMatchObject({ status: 401, reason: 'CALLER_REVOKED' });
  expect(await endOf(hers)).toBe('CALLER_REVOKED');
  await expect.poll(stillOpen).toEqual(['bob']);
  expect((await ask(gw.agentUrl('a'), keyOf('alice'))).reason).toBe('CREDENTIAL_INVALID');
  expect(gw.logs.flatMap(({ problem }) => problem?.split(':')[0] ?? [])).toEqual([
    'agents.a.allow[0]',
    'agents.a.seeAllTasks[0]',
    'agents.a.limits[0].overrides.alice',
  ]);
});

test('a call whose body is still arriving when its caller is revoked does not reach the agent', async () => {
  const { gw, agent, configOf } = await slowAgent();
  const headers = { ...keyOf('alice'), 'content-type': 'application/json', expect: '100-continue' };
  const upload = request(gw.agentUrl('a'), { method: 'POST', headers });
  const answered = new Promise((resolve) => upload.once('response', resolve));
  await new Promise((resolve) => upload.once('continue', resolve));
  await gw.reload(configOf({}, OTHERS));
  upload.end(JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'SendMessage', params: HELLO }));
  expect(await text(await answered)).toContain('CALLER_REVOKED');
  expect(agent.calls()).toEqual([]);
});

test('a card that starts to require a credential ends anonymous streams', async () => {
  const { state, stream, stillOpen } = await slowAgent({}, requiring('key', {}));
  const [anonymous] = [await stream(), await stream('bob')];
  state.declares = requiring('key');
  expect(await endOf(anonymous)).toBe('CALLER_REVOKED');
  await expect.poll(stillOpen).toEqual(['bob']);
});

test('a card that asks for a scope ends the streams of callers without it', async () => {
  const { state, stream, stillOpen } = await slowAgent({}, requiring('key'));
  const [bobs] = [await stream('bob'), await stream('alice')];
  state.declares = requiring({ key: ['write'] });
  expect(await endOf(bobs)).toBe('CALLER_REVOKED');
  await expect.poll(stillOpen).toEqual(['alice']);
});

test.each([
  ['a rule', { require: 'caller.name != "alice"' }, CONSUMERS, 'agents.a.require is false'],
  [
    'a group',
    { allow: [{ group: 'g' }] },
    { ...CONSUMERS, bob: { ...CONSUMERS.bob, groups: ['g'] } },
    'agents.a.allow',
  ],
])('%s that tightens ends the streams that it no longer admits', async (_what, extra, consumers, detail) => {
  const { gw, configOf, stream, stillOpen } = await slowAgent();
  const [hers] = [await stream('alice'), await stream('bob')];
  await gw.reload(configOf(extra, consumers));
  expect(await endOf(hers)).toBe('CALLER_REVOKED');
  await expect.poll(stillOpen).toEqual(['bob']);
  expect((await gw.admin('/api/calls')).calls[0].detail).toContain(detail);
});
