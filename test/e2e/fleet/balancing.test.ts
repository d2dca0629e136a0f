import { expect, test } from 'vitest';
import { API_KEY_SECURITY, plainCard, scriptedAgent, sdkAgent } from '../../support/agents.js';
import { answerTo, as, consumersNamed, saying, tally, taskIn, times } from '../../support/fleet.js';
import { gateway } from '../../support/gateway.js';
import { sendJson, server } from '../../support/http.js';

const rpcError = ({ response, json }, code, status = 200) =>
  sendJson(response, { jsonrpc: '2.0', id: json?.id, error: { code, message: 'No.' } }, status);

/** Completes every send, and knows no task. */
const sound = (call) =>
  call.json?.method.match(/send/i) ? call.result({ task: taskIn('COMPLETED') }) : rpcError(call, -32001);

/** A replica that does as its `behave` says, which a test may replace. */
async function replica(behave = sound, card?, takesProbes = true) {
  const agent = await scriptedAgent((call) => agent.behave(call), card, { takesProbes });
  return Object.assign(agent, { behave });
}

async function front(replicas, settings = {}, config = {}) {
  const gw = await gateway({ ...config, agents: { a: { url: replicas.map(({ url }) => url), ...settings } } });
  const call = (method, params, options?) =>
    answerTo(gw.agentUrl('a'), method, params, options).then(
      ({ verdict }) => verdict,
      () => 'failed',
    );
  return {
    gw,
    call,
    send: (text = 'hi', options?) => call('SendMessage', saying(text), options),
    ups: () => Promise.all(replicas.map(({ url }) => gw.metric('agent_up', { replica: url }))),
  };
}

const sendsTo = (agent) => agent.calls().filter(({ body }) => /"(SendMessage|message\/send)"/.test(body)).length;
const PATIENCE = { timeout: 20_000 };

async function inTurn(count, act) {
  const results = [];
  while (results.length < count) results.push(await act());
  return results;
}

test.each([
  ['answers 503', ({ response }) => response.writeHead(503).end()],
  [
    'answers 503 to sends alone',
    (call) => (call.json.method === 'GetTask' ? sound(call) : rpcError(call, -32603, 503)),
  ],
])('under 25 of 500 calls fail when one of two replicas %s', async (_, behave) => {
  const replicas = [await replica(behave), await replica()];
  const { send, ups } = await front(replicas);
  const verdicts = (await times(10, () => inTurn(50, send))).flat();
  expect(tally(verdicts).ok).toBeGreaterThan(475);
  await expect.poll(ups).toEqual([0, 1]);
});

test("a replica that passes probes and fails a lone caller's sends is down once its twin has served that caller", async () => {
  const failing = await replica((call) => (call.json.method === 'GetTask' ? sound(call) : rpcError(call, -32603)));
  const { send, ups } = await front([failing, await replica()]);
  expect(tally(await inTurn(12, send))).toEqual({ '-32603': 3, ok: 9 });
  expect(await ups()).toEqual([0, 1]);
});

test('one caller cannot eject a replica of an agent that answers unknown tasks with an internal error', async () => {
  const touchy = (call) => (call.json.params.message?.parts[0].text === 'hi' ? sound(call) : rpcError(call, -32603));
  const replicas = await times(2, () => replica(touchy));
  const { gw, call, send, ups } = await front(replicas);
  const { contextId } = (await answerTo(gw.agentUrl('a'), 'SendMessage', saying('hi'))).result.task;
  await send();
  await inTurn(3, () => call('SendMessage', saying('crash', { contextId })));
  await expect.poll(() => replicas.every((it) => it.probes.length > 0)).toBe(true);
  const before = replicas.map(sendsTo);
  await expect.poll(async () => (await send()) && replicas.every((it, nth) => sendsTo(it) > before[nth])).toBe(true);
  expect(await ups()).toEqual([1, 1]);
  expect(gw.logs.filter(({ msg }) => msg === 'replica is down')).toEqual([]);
});

test('under 25 of 500 calls fail when one of two replicas is frozen, and it returns when it thaws', async () => {
  let giveUp = () => {};
  const frozen = await replica(({ json }) => json.method === 'SendMessage' && giveUp());
  const { send, ups } = await front([frozen, await replica()]);
  const verdicts = await inTurn(500, () => {
    const caller = new AbortController();
    giveUp = () => caller.abort();
    return send('hi', { signal: caller.signal });
  });
  expect(tally(verdicts).ok).toBeGreaterThan(475);
  await expect.poll(ups, PATIENCE).toEqual([0, 1]);
  frozen.behave = sound;
  await expect.poll(ups, PATIENCE).toEqual([1, 1]);
});

test('an ejected replica gets probes and no calls, but the last one still gets calls', async () => {
  const failing = (call) => rpcError(call, -32603);
  const [first, second] = [await replica(failing), await replica()];
  const { gw, send, ups } = await front([first, second]);
  await inTurn(8, send);
  await expect.poll(ups).toEqual([0, 1]);
  const sent = sendsTo(first);
  await expect.poll(() => first.probes.length, PATIENCE).toBeGreaterThan(1);
  expect(tally(await inTurn(6, send))).toEqual({ ok: 6 });
  expect(sendsTo(first)).toBe(sent);

  second.behave = failing;
  expect(tally(await inTurn(6, send))).toEqual({ '-32603': 6 });
  await expect.poll(ups).toEqual([0, 0]);
  expect(JSON.stringify(await gw.admin('/api/agents/a'))).toContain('a probe was answered with error -32603');
  first.behave = second.behave = sound;
  expect(await send()).toBe('ok');
});

test.each(['jsonrpc', 'rest', 'grpc'])(
  "a caller's mistakes count against no replica that speaks %s",
  async (binding) => {
    const replicas = await times(2, () => sdkAgent({ bindings: [binding] }));
    const { gw, call, ups } = await front(replicas);
    const { id } = (await answerTo(gw.agentUrl('a'), 'SendMessage', saying('hi'))).result.task;
    await inTurn(6, () => call('CancelTask', { id }));
    await inTurn(6, () => call('GetTask', { id: 'no-such-task' }));
    await inTurn(6, () => call('SendMessage', saying('again', { taskId: id })));
    await expect.poll(() => gw.metric('requests_total', { outcome: 'caller_error' })).toBe(18);
    expect(await ups()).toEqual([1, 1]);
  },
);

test('a caller who makes replicas crash, drop connections or time out has none ejected', async () => {
  const fragile = (call) => {
    const text = call.json.params.message?.parts[0].text;
    if (text === 'crash') rpcError(call, -32603, 500);
    else if (text === 'drop') call.request.socket.destroy();
    else if (text !== 'stall') sound(call);
  };
  const replicas = await times(2, () => replica(fragile));
  const { gw, send, ups } = await front(replicas, { timeouts: { response: '1s' } });
  for (const text of ['crash', 'drop', 'stall']) expect(await times(12, () => send(text))).not.toContain('ok');
  await expect.poll(() => replicas.every((it) => it.probes.length > 0)).toBe(true);
  const before = replicas.map(sendsTo);
  await expect.poll(async () => (await send()) && replicas.every((it, nth) => sendsTo(it) > before[nth])).toBe(true);
  expect(await ups()).toEqual([1, 1]);
  expect(gw.logs.filter(({ msg }) => msg === 'replica is down')).toEqual([]);
});

test('an agent that fails the sends of three callers is down, though it passes the probe', async () => {
  const agent = await replica((call) => (call.json.method === 'GetTask' ? sound(call) : rpcError(call, -32603)));
  const consumers = consumersNamed('ann', 'bob', 'cy');
  const { send, ups } = await front([agent], { security: API_KEY_SECURITY }, { consumers });
  for (const name of ['ann', 'bob', 'ann', 'bob']) await send('hi', as(name));
  expect(await ups()).toEqual([1]);
  await send('hi', as('cy'));
  await expect.poll(ups).toEqual([0]);
  agent.behave = sound;
  expect(await send('hi', as('ann'))).toBe('ok');
  await expect.poll(ups).toEqual([1]);
});

test('an agent that fails every send of its only caller is down, though it passes the probe', async () => {
  const agent = await replica((call) => (call.json.method === 'GetTask' ? sound(call) : rpcError(call, -32603)));
  const { gw, send, ups } = await front([agent]);
  expect(tally(await inTurn(8, send))).toEqual({ '-32603': 8 });
  await expect.poll(() => agent.probes.length).toBeGreaterThan(0);
  await expect.poll(ups).toEqual([0]);
  const problems = [{ message: expect.stringContaining('sends in a row, the last with error -32603') }];
  expect(await gw.admin('/api/agents/a')).toMatchObject({ health: 'down', problems });
  agent.behave = sound;
  expect(await send()).toBe('ok');
  await expect.poll(ups).toEqual([1]);
});

test('a read is sent again once when its connection was closed, and a send never is', async () => {
  const used = new WeakSet();
  // As when an idle timeout crosses a request on the wire.
  const agent = await replica(
    (call) => {
      if (used.has(call.request.socket)) return call.request.socket.destroy();
      used.add(call.request.socket);
      call.result(call.json.method === 'GetTask' ? taskIn('COMPLETED', 't') : { task: taskIn('COMPLETED') });
    },
    {},
    false,
  );
  const { call, send } = await front([agent], { timeouts: { keepAlive: '1m' } });
  expect(tally(await inTurn(8, () => call('GetTask', { id: 't' })))).toEqual({ ok: 8 });
  expect(agent.calls().length).toBeGreaterThan(8);
  expect(await inTurn(4, send)).toContain('AGENT_UNREACHABLE');
  expect(sendsTo(agent)).toBe(4);

  agent.behave = ({ request }) => request.socket.destroy();
  expect(await call('GetTask', { id: 'twice' })).toBe('AGENT_UNREACHABLE');
  expect(agent.calls().filter(({ body }) => body.includes('twice'))).toHaveLength(2);
});

test('by default no connection is used after 2 s of rest, and timeouts.keepAlive keeps it longer', async () => {
  const agents = await times(2, async () => {
    const seen = new WeakSet();
    const agent = await replica(
      (call) => {
        // With no hint of its timeout, as many servers give none.
        call.response.setHeader('connection', 'keep-alive');
        agent.reused = seen.has(call.request.socket);
        seen.add(call.request.socket);
        sound(call);
      },
      {},
      false,
    );
    return agent;
  });
  const fronts = [await front([agents[0]]), await front([agents[1]], { timeouts: { keepAlive: '1m' } })];
  const sendToBoth = () => Promise.all(fronts.map(({ send }) => send()));
  await sendToBoth();
  await new Promise((resolve) => setTimeout(resolve, 1900));
  expect(await sendToBoth()).toEqual(['ok', 'ok']);
  expect(agents.map(({ reused }) => reused)).toEqual([false, true]);
});

test.each([true, false])(
  'replicas whose cards differ get what their own card offers, at their own paths (translate: %s)',
  async (translate) => {
    const cardOf = (streaming, interfaces) => (url) => ({
      ...plainCard(url),
      capabilities: { streaming },
      supportedInterfaces: interfaces.map(([path, protocolBinding, protocolVersion]) => ({
        url: url + path,
        protocolBinding,
        protocolVersion,
      })),
    });
    const answer = ({ response }) => sendJson(response, { result: { task: taskIn('COMPLETED') } });
    const old = await replica(answer, cardOf(false, [['/old', 'JSONRPC', '0.3']]));
    const fresh = await replica(
      answer,
      cardOf(true, [
        ['/v2/rpc', 'JSONRPC', '1.0'],
        ['/v2/compat', 'JSONRPC', '0.3'],
        ['/v2/rest', 'HTTP+JSON', '1.0'],
      ]),
    );
    const { gw, call, send } = await front([old, fresh], { translate });
    const paths = (agent) => tally(agent.calls().map(({ url }) => url));
    await inTurn(4, () => call('message/send', saying('hi')));
    expect([paths(old), paths(fresh)]).toEqual([{ '/old': 2 }, { '/v2/compat': 2 }]);

    await inTurn(4, send);
    await inTurn(4, () => call('message/stream', saying('hi')));
    const init = { method: 'POST', headers: { 'content-type': 'application/json', 'a2a-version': '1.0' } };
    await inTurn(4, () =>
      fetch(`${gw.agentUrl('a')}rest/message:send`, { ...init, body: JSON.stringify(saying('hi')) }),
    );
    expect(paths(fresh)).toEqual({ '/v2/compat': 6, '/v2/rpc': 4, '/v2/rest/message:send': 4 });
    await fresh.stop();
    old.behave = ({ result }) => result({ kind: 'task', id: 't', contextId: 'c', status: { state: 'completed' } });
    await expect.poll(send).toBe(translate ? 'ok' : 'AGENT_UNREACHABLE');
    expect(paths(old)).toEqual({ '/old': translate ? 3 : 2 });
    expect(old.calls().filter(({ body }) => body.includes('SendMessage'))).toEqual([]);
  },
);

test("the console's API gives the remedy for an agent with no card", async () => {
  const { gw, ups } = await front([await server((_request, response) => sendJson(response, {}, 401))]);
  const problems = [{ remedy: expect.stringContaining('`upstreamAuth`') }];
  expect([await ups(), await gw.admin('/api/agents/a')]).toMatchObject([[0], { health: 'down', problems }]);
});

test('a replica with no usable card is down and gets no calls, even as the first in the list', async () => {
  const unservable = await replica(sound, {
    supportedInterfaces: [{ url: 'inside.example:1', protocolBinding: 'SOAP', protocolVersion: '1.0' }],
  });
  const cardless = await server((_request, response) => sendJson(response, {}, 404));
  const { send, ups } = await front([unservable, cardless, await replica()]);
  expect(await ups()).toEqual([0, 0, 1]);
  expect(tally(await inTurn(6, send))).toEqual({ ok: 6 });
  expect(unservable.calls()).toEqual([]);
});
