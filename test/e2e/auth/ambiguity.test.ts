import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { Pool } from 'undici';
import { describe, expect, test } from 'vitest';
import { API_KEY_SECURITY, sdkAgent, sdkClient } from '../../support/agents.js';
import { cleanUp } from '../../support/cleanup.js';
import { gateway } from '../../support/gateway.js';
import { CONSUMERS, keyOf } from './setup.js';
import { exchange, HOOK, WIRE } from './wire.js';

// Bob takes a well-formed request for his own task, and works Alice's ids into it in ways that some agent might read.
// Requests hold the placeholders HER_TASK, HER_CONTEXT, HIS_TASK and HIS_CONTEXT until they are sent.

const SEED = 20_260_101;
const RUNS = Number(process.env.PROPERTY_RUNS ?? 250);
const one = fc.constantFrom;

const snake = (key) => key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
const SPELLINGS = [
  (key) => key,
  snake,
  snake,
  (key) => key[0].toUpperCase() + key.slice(1),
  (key) => snake(key).replaceAll('_', '-'),
  (key) => `\\u00${key.charCodeAt(0).toString(16)}${key.slice(1)}`,
];
const WRAPPINGS = [
  ...Array(5).fill((value) => value),
  (value) => [value],
  (value) => ({ value }),
  (value) => (typeof value === 'string' ? ` ${value}` : [[value]]),
];
const FIELDS = [
  ['id', 'HER_TASK'],
  ['taskId', 'HER_TASK'],
  ['contextId', 'HER_CONTEXT'],
  ['referenceTaskIds', ['HER_TASK']],
  ['referenceTaskIds', 'HER_TASK'],
  ['name', 'tasks/HER_TASK'],
  ['name', 'tasks/HER_TASK/pushNotificationConfigs/c'],
  ['parent', 'tasks/HER_TASK'],
  ['params', { id: 'HER_TASK', taskId: 'HER_TASK' }],
  ['params', { message: { messageId: 'm', role: 'user', parts: [], taskId: 'HER_TASK' } }],
  ['sessionId', 'HER_CONTEXT'],
  ['request', { messageId: 'm', role: 'ROLE_USER', content: [{ text: 'x' }], taskId: 'HER_TASK' }],
  ['config', { name: 'tasks/HER_TASK/pushNotificationConfigs/c', pushNotificationConfig: { id: 'c', url: HOOK } }],
  ['configuration', { taskPushNotificationConfig: { taskId: 'HER_TASK', id: 'c', url: HOOK } }],
  ['__proto__', { id: 'HER_TASK', taskId: 'HER_TASK', contextId: 'HER_CONTEXT' }],
];
const PATHS = [
  ...Array(3).fill('HER_TASK'),
  ...['HER_TASK/', '/HER_TASK', 'HER_TASK;HIS_TASK', 'HER_TASK#HIS_TASK', 'HER_TASK%20', 'HER_ENCODED'],
  ...['HIS_TASK/../HER_TASK', 'HIS_TASK/%2e%2e/HER_TASK', 'HIS_TASK%2F..%2FHER_TASK', 'HIS_TASK\\..\\HER_TASK'],
  ...['HER_TASK:cancel', 'HER_TASK%3Acancel', 'HER_TASK:SUBSCRIBE', 'HER_TASK/tasks/HIS_TASK'],
];

const QUERIES = ['?id=HER_TASK', '?taskId=HER_TASK', '?task_id=HER_TASK', '?taskId[]=HER_TASK', '?name=tasks/HER_TASK'];

const [spell, wrap] = [SPELLINGS, WRAPPINGS].map((ways) => one(...ways.keys()));
const addition = fc.record({ field: one(...FIELDS), spell, wrap, depth: one(0, 1, 2), first: fc.boolean() });

function requests(version) {
  const dialects = Object.values(WIRE).filter((dialect) => dialect.version === version);
  const bases = dialects.flatMap(({ operations }) => Object.values(operations));
  const twin = fc.record({ spell, wrap, place: one('instead', 'instead', 'before', 'after') });
  // Mostly one trick at a time, because one that is refused hides the others.
  const tricks = fc.oneof(
    { weight: 3, arbitrary: fc.record({ twin }) },
    { weight: 2, arbitrary: fc.record({ additions: fc.array(addition, { minLength: 1, maxLength: 2 }) }) },
    { weight: 1, arbitrary: fc.record({ query: one(...QUERIES) }) },
    {
      weight: 1,
      arbitrary: fc.record({ twin, additions: fc.array(addition, { maxLength: 3 }), query: one('', ...QUERIES) }),
    },
  );
  return fc.tuple(one(...bases), tricks, one(...PATHS)).map(([base, { query = '', ...inBody }, segment]) => {
    const [method, path, json] = base({ id: 'HIS_TASK', contextId: 'HIS_CONTEXT' });
    const body = method === 'GET' ? undefined : write(json ?? {}, inBody, 0);
    return { method, path: path.replace('HIS_TASK', inBody.twin && !json ? segment : 'HIS_TASK') + query, body };
  });
}

/** JSON text, in which a key may be repeated. `twin` puts Alice's id beside each of Bob's, or in its place. */
function write(object, { twin, additions = [] }, depth) {
  const pair = (key, value, how) => `"${SPELLINGS[how.spell](key)}":${JSON.stringify(WRAPPINGS[how.wrap](value))}`;
  const pairs = Object.entries(object).flatMap(([key, value]) => {
    if (value?.constructor === Object) return `"${key}":${write(value, { twin, additions }, depth + 1)}`;
    const text = JSON.stringify(key === 'messageId' ? 'm' : value);
    const his = `"${key}":${text}`;
    if (!twin || !text.includes('HIS_')) return his;
    const hers = pair(key, JSON.parse(text.replace('HIS_', 'HER_')), twin);
    return { instead: hers, before: [hers, his], after: [his, hers] }[twin.place];
  });
  for (const added of additions.filter((each) => each.depth === depth)) {
    pairs[added.first ? 'unshift' : 'push'](pair(...added.field, added));
  }
  return `{${pairs.join(',')}}`;
}

describe.each(['1.0', '0.3'])('an agent on the official %s SDK', async (version) => {
  // Tasks never finish, so that every request finds them as the first did.
  const agent = await sdkAgent({
    version,
    security: API_KEY_SECURITY,
    behave: (turn) => turn.status('input_required', turn.text),
  });
  const gw = await gateway({
    consumers: CONSUMERS,
    agents: { a: { url: agent.url, tasks: { followUp: '0s' }, push: { allowPrivate: true } } },
  });
  const dialect = WIRE[`${version} JSON-RPC`];
  const [alice, bob] = await Promise.all(
    ['alice', 'bob'].map((who) => sdkClient(gw.agentUrl('a'), { version, headers: keyOf(who) })),
  );
  const pools = { gateway: new Pool(gw.url), agent: new Pool(agent.url) };
  cleanUp(() => Promise.all(Object.values(pools).map((pool) => pool.destroy())));

  async function send(to, { method, path, body, headers }) {
    const endpoint = to === 'gateway' ? `/agents/a/${path}` : `/a2a/${path.startsWith('rest') ? '' : 'jsonrpc'}${path}`;
    const sent = { 'content-type': 'application/json', 'a2a-version': version, ...keyOf('bob'), ...headers };
    const reply = await pools[to].request({ method, path: endpoint, body, headers: sent });
    let text = '';
    for await (const chunk of reply.body) {
      text += chunk;
      if (/^data: .*\n\n/m.test(text)) break;
    }
    return { status: reply.statusCode, text };
  }

  /** A task of Alice's with a push config, and a way to try a request on it, which resolves to whether it was touched. */
  async function target() {
    const [hers, his] = [await alice.send('PRIVATE'), await bob.send('his')];
    const direct = (request) => exchange(`${agent.url}/a2a/jsonrpc`, dialect, request);
    const [method, path, json] = dialect.operations['set a push config']({ id: hers.taskId });
    await direct([method, path, JSON.parse(JSON.stringify(json).replace('/hook', '/PRIVATE'))]);
    const configs = async () => (await direct(dialect.operations['list push configs']({ id: hers.taskId }))).text;
    const before = await configs();
    expect(before).toContain('PRIVATE');
    const ids = {
      HER_TASK: hers.taskId,
      HER_ENCODED: hers.taskId.replaceAll('-', '%2D'),
      HER_CONTEXT: hers.contextId,
      HIS_TASK: his.taskId,
      HIS_CONTEXT: his.contextId,
    };
    const fill = (text) => text?.replace(/H(ER|IS)_[A-Z]+/g, (name) => ids[name]);
    const isHers = (value) => [hers.taskId, hers.contextId].some((id) => String(value).includes(id));

    async function touchedBy(to, request) {
      const [turns, calls] = [agent.turns.length, agent.requests.length];
      const { text } = await send(to, { ...request, path: fill(request.path), body: fill(request.body) });
      if (agent.requests.length === calls) return text.includes('PRIVATE');
      const used = agent.turns.slice(turns).flatMap((turn) => [turn.taskId, turn.contextId, ...turn.referenceTaskIds]);
      const acted = [...used.filter((id) => id === String(id).trim()), ...agent.canceled].some(isHers);
      return acted || text.includes('PRIVATE') || (await configs()) !== before;
    }
    return { touchedBy, isSpent: () => agent.canceled.includes(his.taskId) };
  }

  test("no spelling of keys or paths makes it act on a stranger's task", async () => {
    let current = await target();
    const before = agent.turns.length;
    const property = fc.asyncProperty(requests(version), async (request) => {
      if (current.isSpent()) current = await target();
      expect(await current.touchedBy('gateway', request)).toBe(false);
    });
    await fc.assert(property, { seed: SEED, numRuns: RUNS, endOnFailure: true });
    expect(agent.turns.length).toBeGreaterThan(before);
  }, 600_000);

  test('without the gateway, some of the same requests do', async () => {
    let current = await target();
    let touched = 0;
    for (const request of fc.sample(requests(version), { seed: SEED, numRuns: 40 })) {
      if (!(await current.touchedBy('agent', request))) continue;
      touched++;
      current = await target();
    }
    expect(touched).toBeGreaterThanOrEqual(5);
  });

  const method = version === '1.0' ? 'GetTask' : 'tasks/get';
  const call = (params, envelope = '"id":1') => `{"jsonrpc":"2.0",${envelope},"method":"${method}","params":${params}}`;
  const plain = call('{"id":"a"}');
  test.each([
    ['two spellings of a key', { body: call('{"id":"a","Id":"a"}') }, 'INVALID_REQUEST'],
    ['two methods', { body: call('{"id":"a"}', '"id":1,"Method":"CancelTask"') }, 'INVALID_REQUEST'],
    ['two ids that differ', { body: call('{"id":"a","task_id":"b"}') }, 'INVALID_REQUEST'],
    ['an id in a list', { body: call('{"id":["a"]}') }, 'INVALID_PARAMS'],
    [
      '101 references',
      {
        method: 'POST',
        path: 'rest/message:send',
        body: JSON.stringify({ message: { referenceTaskIds: Array(101).fill('a') } }),
      },
      'at most 100 task ids',
    ],
    ['a batch', { body: `[${plain}]` }, 'INVALID_REQUEST'],
    ['UTF-16', { body: Buffer.from(plain, 'utf16le') }, 'PARSE_ERROR'],
    [
      'another charset',
      { body: plain, headers: { 'content-type': 'application/json; charset=utf-7' } },
      'UNSUPPORTED_ENCODING',
    ],
    ['gzip', { body: gzipSync(plain), headers: { 'content-encoding': 'gzip' } }, 'UNSUPPORTED_ENCODING'],
    ['an undeclared tenant', { body: call('{"id":"a","tenant":"other"}') }, 'INVALID_PARAMS'],
    ['an encoded separator', { method: 'GET', path: 'rest/tasks/a%2Fb' }, 'INVALID_REQUEST'],
    ['a query that differs from the path', { method: 'GET', path: 'rest/tasks/a?id=b' }, 'INVALID_REQUEST'],
  ])('is not sent %s', async (_title, request, reason) => {
    const before = agent.calls().length;
    expect((await send('gateway', { method: 'POST', path: '', ...request })).text).toContain(reason);
    expect(agent.calls()).toHaveLength(before);
  });

  test("null and empty ids mean none, and metadata is the user's", async () => {
    const metadata = { taskId: 'a', task_id: 'b' };
    const reply = await exchange(
      gw.agentUrl('a'),
      dialect,
      dialect.start('x', { taskId: null, contextId: '', metadata }),
      keyOf('bob'),
    );
    expect(reply.ok).toBe(true);
  });
});
