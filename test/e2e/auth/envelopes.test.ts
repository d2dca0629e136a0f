import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { API_KEY_SECURITY, scriptedAgent } from '../../support/agents.js';
import { gateway } from '../../support/gateway.js';
import { sendJson } from '../../support/http.js';
import { CONSUMERS, keyOf } from './setup.js';
import { exchange, WIRE } from './wire.js';

// The official SDKs ignore most shapes but their own. This agent stands for one that reads them all: whatever
// reaches it counts as read.

const RUNS = Number(process.env.PROPERTY_RUNS ?? 400);
const WEBHOOK = 'https://hooks.example.com/own';
const one = fc.constantFrom;

const [HERS, HIS] = ['alice', 'bob'].map((who) => ({ id: `task-of-${who}`, contextId: `context-of-${who}` }));
const nest = (keys, value) => keys.reduceRight((inner, key) => ({ [key]: inner }), value);
const snake = (key) => key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);

function merge(base, added) {
  const isPlain = (value) => value?.constructor === Object;
  if (!isPlain(base) || !isPlain(added)) return added;
  return { ...base, ...Object.fromEntries(Object.keys(added).map((key) => [key, merge(base[key], added[key])])) };
}

const OPERATIONS = Object.values(WIRE).flatMap((dialect) =>
  Object.entries(dialect.operations).map(([name, make]) => ({ dialect, name, make })),
);

/** Each operation's route, with the body of the same operation in each version and binding. */
const CROSSED = OPERATIONS.flatMap((route) =>
  OPERATIONS.filter(({ name }) => name === route.name).map((shape) => ({
    dialect: route.dialect,
    title: `${route.name}: ${shape.dialect.version} ${shape.dialect.binding} to ${route.dialect.version} ${route.dialect.binding}`,
    request(routeIds, bodyIds) {
      const [method, path, own] = route.make(routeIds);
      const json = shape.make(bodyIds)[2];
      if (method === 'GET' || !json) return undefined;
      return [method, path, route.dialect.binding === 'rest' ? json : { ...own, params: json.params ?? json }];
    },
  })),
).filter(({ request }) => request(HIS, HIS));

describe('an agent that reads every shape', async () => {
  const agent = await scriptedAgent(({ request, response, json }) => {
    const ids = request.headers['x-a2a-gateway-caller'] === 'alice' ? HERS : HIS;
    const task = { kind: 'task', ...ids, status: { state: 'input-required' } };
    sendJson(response, { jsonrpc: '2.0', id: json?.id ?? 7, result: task });
  });
  const settings = { url: agent.url, security: API_KEY_SECURITY, tasks: { followUp: '0s' } };
  const gw = await gateway(({ url }) => ({
    publicUrl: url,
    consumers: CONSUMERS,
    agents: { a: { ...settings, push: { allowPrivate: true } }, relayed: { ...settings, push: { mode: 'relay' } } },
  }));
  for (const name of ['a', 'relayed']) {
    for (const who of ['alice', 'bob']) {
      await exchange(gw.agentUrl(name), WIRE['0.3 JSON-RPC'], WIRE['0.3 JSON-RPC'].start('hi'), keyOf(who));
    }
  }

  async function asBob(dialect, request, name = 'a') {
    const before = agent.calls().length;
    const reply = await exchange(gw.agentUrl(name), dialect, request, keyOf('bob'));
    return { ...reply, reached: agent.calls().length > before };
  }
  const rest = WIRE['0.3 HTTP+JSON'];
  const envelope = (params, id = 1, method = 'message/send') => [
    'POST',
    'rest/v1/message:send',
    { jsonrpc: '2.0', id, method, params },
  ];
  const message = (ids) => ({ message: { messageId: 'm', role: 'user', parts: [], ...ids } });

  test("an envelope on an HTTP+JSON route reaches the caller's own task, and no one else's", async () => {
    expect(await asBob(rest, envelope(message({ taskId: HERS.id })))).toMatchObject({ status: 404, reached: false });
    const own = await asBob(rest, envelope(message({ taskId: HIS.id, contextId: HIS.contextId }), 'request-1'));
    expect(own).toMatchObject({ status: 200, task: HIS });
  });

  test("every version's and binding's body is checked on every route", async () => {
    expect(CROSSED.length).toBeGreaterThan(200);
    for (const { dialect, title, request } of CROSSED) {
      // On a 0.3 route, the `id` in a 1.0 call on a push config could be the config's or the task's.
      const isAmbiguous = /^(set|delete) a push config: 1.0 jsonrpc to 0.3 rest/.test(title);
      const theirs = await asBob(dialect, request(HIS, HERS));
      expect([title, theirs.reached]).toEqual([title, false]);
      if (dialect.binding !== 'rest') continue;
      expect([title, (await asBob(dialect, request(HIS, HIS))).reached]).toEqual([title, !isAmbiguous]);
    }
  }, 120_000);

  const wrappers = fc.array(one('params', 'request', 'message', 'configuration', 'config', 'pushNotificationConfig'), {
    maxLength: 3,
  });
  const spell = one(
    (key) => key,
    snake,
    (key) => key.toUpperCase(),
  );

  test("a stranger's id reaches it under no wrapper, spelling or query", async () => {
    const named = one(
      ['taskId', 'id'],
      ['contextId', 'contextId'],
      ['sessionId', 'contextId'],
      ['name', 'id', 'tasks/'],
      ['parent', 'id', 'tasks/'],
    );
    const where = one('body', 'body', 'body', '.', '[', ';');
    let [own, all] = [0, 0];
    const property = fc.asyncProperty(
      one(...OPERATIONS),
      wrappers,
      named,
      spell,
      where,
      async ({ dialect, make }, keys, [key, which, prefix = ''], spelled, place) => {
        function naming(ids) {
          const [method, path, json] = make(HIS);
          const [names, value] = [[...keys, key].map(spelled), prefix + ids[which]];
          if (place === 'body' && method !== 'GET') return [method, path, merge(json ?? {}, nest(names, value))];
          const name = place === '[' ? `[${names.join('][')}]` : names.join('.');
          return [method, `${path}?${place === ';' ? 'a=1;' : ''}${name}=${value}`, json];
        }
        expect((await asBob(dialect, naming(HERS))).reached).toBe(false);
        all++;
        if ((await asBob(dialect, naming(HIS))).reached) own++;
      },
    );
    await fc.assert(property, { seed: 20_260_103, numRuns: RUNS, endOnFailure: true });
    // Refusing everything would pass too.
    expect(own).toBeGreaterThan(all / 4);
  }, 600_000);

  test("a relayed webhook's URL reaches it under no wrapper", async () => {
    const posted = OPERATIONS.filter(({ make }) => make(HIS)[0] === 'POST');
    const key = one('taskPushNotificationConfig', 'pushNotificationConfig', 'pushNotification');
    const bodies = [];
    const mirror = await scriptedAgent(({ body, response }) => {
      bodies.push(String(body));
      sendJson(response, { jsonrpc: '2.0', id: 7, error: { code: -32603, message: 'no' } });
    });
    const relay = await gateway(({ url }) => ({
      publicUrl: url,
      agents: { a: { url: mirror.url, tasks: { followUp: '0s' }, push: { mode: 'relay' } } },
    }));
    const property = fc.asyncProperty(
      one(...posted),
      wrappers,
      key,
      spell,
      fc.uuid(),
      async ({ dialect, make }, keys, last, spelled, id) => {
        const [method, path, json] = make({ id, contextId: id });
        const config = nest([...keys, last].map(spelled), { url: WEBHOOK, token: 'SECRET' });
        await exchange(relay.agentUrl('a'), dialect, [method, path, merge(json ?? {}, config)]);
        expect(bodies.at(-1) ?? '').not.toMatch(/SECRET|example\.com/);
      },
    );
    await fc.assert(property, { seed: 20_260_104, numRuns: RUNS / 2, endOnFailure: true });
    expect(bodies.filter((body) => body.includes(`${relay.url}/push/`)).length).toBeGreaterThan(RUNS / 10);
  }, 600_000);

  test("an envelope's webhook is held to the rules", async () => {
    const params = { ...message(), configuration: { pushNotificationConfig: { url: `${agent.url}/hook` } } };
    const reply = await asBob(rest, envelope(params), 'relayed');
    expect(reply).toMatchObject({ reached: false, text: expect.stringContaining('PUSH_URL_REFUSED') });
  });

  test("an id that only some agents read may be unknown, but not a stranger's", async () => {
    const rpc = WIRE['0.3 JSON-RPC'];
    for (const [id, reached] of [
      ['unknown', true],
      [HERS.id, false],
    ]) {
      const [, , json] = envelope({ id, ...message() });
      const replies = [
        await asBob(rpc, ['POST', '', json]),
        await asBob(rest, envelope({ id, ...message() }, 1, 'tasks/send')),
        await asBob(rest, envelope(message(), id)),
        await asBob(rpc, ['POST', `?id=${id}`, rpc.operations.get(HIS)[2]]),
      ];
      expect(replies.map((reply) => reply.reached)).toEqual(Array(4).fill(reached));
    }
  });

  test.each([
    ['another operation', envelope({ id: HIS.id }, 1, 'tasks/cancel'), 'more than one operation'],
    ['a message in a cancel', ['POST', `rest/v1/tasks/${HIS.id}:cancel`, message()], 'takes no message'],
    ['two messages', ['POST', 'rest/v1/message:send', { ...message(), params: message() }], 'more than one message'],
    ['params in a list', envelope([message()]), '`params` must be an object'],
    ['a message in a list', envelope({ message: [message().message] }), '`params.message` must be an object'],
    ['17 wrappers', envelope(nest(Array(15).fill('params'), {})), 'wrapped too many times'],
    [
      'a webhook in the query',
      ['POST', `rest/tasks/${HIS.id}/pushNotificationConfigs?url=${WEBHOOK}`, { url: WEBHOOK }],
      'no webhook',
    ],
  ])('is not sent %s', async (_title, request, why) => {
    expect(await asBob(rest, request)).toMatchObject({
      status: 400,
      reached: false,
      text: expect.stringContaining(why),
    });
  });

  test("metadata and parts stay the user's inside an envelope", async () => {
    const data = { params: message({ taskId: HERS.id }), pushNotificationConfig: { url: 'file:///a' } };
    const params = { ...message({ parts: [{ kind: 'data', data }], metadata: data }), metadata: data };
    expect(await asBob(rest, envelope(params))).toMatchObject({ status: 200, reached: true });
  });
});
