import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { beforeAll, expect, test } from 'vitest';
import { sdkAgent, sdkClient } from '../../support/agents.js';
import { consumersNamed, keyOf } from '../../support/fleet.js';
import { gateway } from '../../support/gateway.js';
import { openIdProvider, scriptedIssuer } from '../../support/oidc.js';
import { act, audited, bearer, LOCAL_OPERATOR } from './support.js';

const TOKEN = 'the-shared-admin-token';
let [site, corp, real, base] = [];

beforeAll(async () => {
  [corp, real] = await Promise.all([scriptedIssuer(), openIdProvider()]);
  base = {
    issuers: { corp: { ...corp.settings, groupsClaim: 'groups' }, real: real.settings },
    consumers: consumersNamed('billing'),
    agents: { echo: { url: (await sdkAgent()).url, security: { requirements: [] } } },
  };
  site = await gateway(base);
});

const withAdmin = async (admin) => expect(await site.reload({ ...base, admin })).toBe(true);
const inGroup = async (group) => bearer(await corp.token({ sub: `in-${group}`, groups: [group] }));

/** The statuses of a read and of an action. */
async function rightsOf(headers = {}) {
  const read = await fetch(`${site.adminUrl}/api/agents`, { headers });
  return [read.status, (await act(site, '/callers/billing/block', {}, headers)).status];
}

test('by default, programs on the machine only read, and are told how to act', async () => {
  await withAdmin({});
  expect(await rightsOf()).toEqual([200, 403]);
  for (const path of ['/callers/billing/block', '/tasks/echo/any/cancel', '/agents/echo/replicas/any/drain']) {
    expect(await act(site, path)).toEqual({ status: 403, error: expect.stringContaining('operators to [(local)]') });
  }
});

test.each([
  [{ token: TOKEN, operators: ['(local)'] }],
  [{ allow: [{ group: 'sre' }], operators: ['(local)'] }],
  [{ operators: ['(local)', 'real:alice'] }],
  [{ allow: ['(local)'] }],
])('(local) is a mistake where people sign in: %j', async (admin) => {
  expect(await site.reload({ ...base, admin })).toBe(false);
  expect(site.logs.findLast(({ problems }) => problems).problems).toEqual([
    expect.stringContaining('only where nobody signs in'),
  ]);
});

test('(local) lets them act, but not through a proxy', async () => {
  await withAdmin(LOCAL_OPERATOR.admin);
  expect(await rightsOf()).toEqual([200, 200]);
  expect(await rightsOf({ 'x-forwarded-for': '192.0.2.1' })).toEqual([200, 403]);
  // Behind a proxy that adds no header, a browser still names the page that it is on.
  const onPage = (origin) => rightsOf({ origin, 'sec-fetch-site': 'same-origin' });
  expect(await onPage('https://console.example')).toEqual([200, 403]);
  expect(await onPage('http://localhost:1234')).toEqual([200, 200]);
  // nginx adds none by default, but speaks HTTP/1.0.
  const socket = connect(new URL(site.adminUrl).port, '127.0.0.1');
  const head = 'Host: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: 2';
  socket.write(`POST /api/callers/billing/block HTTP/1.0\r\n${head}\r\n\r\n{}`);
  expect(await text(socket)).toMatch(/^HTTP\/1\.1 403/);
  await withAdmin({ operators: [] });
  expect(await rightsOf()).toEqual([200, 403]);
});

test("admin.token only reads unless it is named, and unset lists admit no issuer's token", async () => {
  await withAdmin({ token: TOKEN });
  expect(await rightsOf(bearer(TOKEN))).toEqual([200, 403]);
  const { error } = await act(site, '/callers/billing/block', {}, bearer(TOKEN));
  expect(error).toContain('add admin.token to admin.operators');
  expect(await rightsOf(await inGroup('sre'))).toEqual([401, 401]);
  await withAdmin({ token: TOKEN, operators: ['admin.token'] });
  expect(await rightsOf(bearer(TOKEN))).toEqual([200, 200]);
  expect(await rightsOf(await inGroup('sre'))).toEqual([401, 401]);
});

test("issuers' tokens read and act as the lists say", async () => {
  await withAdmin({ allow: [{ group: 'sre' }], operators: [{ group: 'oncall' }, 'real:alice'] });
  expect(await rightsOf()).toEqual([401, 401]);
  expect(await rightsOf(await inGroup('sre'))).toEqual([200, 403]);
  expect(await rightsOf(await inGroup('oncall'))).toEqual([200, 200]);
  expect(await rightsOf(await inGroup('sales'))).toEqual([403, 403]);
  expect(await rightsOf(bearer(await corp.token({ groups: ['oncall'], exp: 1 })))).toEqual([401, 401]);
  expect(await rightsOf(bearer(await real.token('bob')))).toEqual([403, 403]);
  const asked = real.hits('/token/introspection');
  expect(await rightsOf(bearer(keyOf('billing')))).toEqual([401, 401]);
  expect(real.hits('/token/introspection')).toBe(asked);

  const alice = { authorization: `Basic ${btoa(`any:${await real.token('alice', { format: 'opaque' })}`)}` };
  expect(await rightsOf(alice)).toEqual([200, 200]);
  expect(await audited(site, 'kind=action&limit=2', alice)).toMatchObject([
    { actor: 'real:alice', action: 'block', target: 'billing', address: '127.0.0.1', result: 'done' },
    { actor: 'corp:in-oncall' },
  ]);
});

test.each([['billing'], [{}], ['admin.token']])('the operator %j is a mistake in the config', async (entry) =>
  expect(await site.reload({ ...base, admin: { operators: [entry] } })).toBe(false),
);

test('a token that can be guessed may read, but cannot be an operator', async () => {
  expect(await site.reload({ ...base, admin: { token: 'short', operators: ['admin.token'] } })).toBe(false);
  expect(await site.reload({ ...base, admin: { token: 'short' } })).toBe(true);
});

test("removing an operator's issuer is only warned of, and opens nothing", async () => {
  const headers = bearer(await real.token('alice'));
  expect(await site.reload({ ...base, issuers: {}, admin: { operators: ['real:alice'] } })).toBe(true);
  expect(site.logs.some(({ level, problem }) => /admin.operators/.test(problem) && /warn|40/.test(level))).toBe(true);
  expect([await rightsOf(headers), await rightsOf()].flat()).toEqual([401, 401, 401, 401]);
});

test('an action from another origin, or with anything but a JSON object, is refused', async () => {
  await withAdmin(LOCAL_OPERATOR.admin);
  const statusOf = async (...rest) => (await act(site, '/callers/billing/block', ...rest)).status;
  const before = await audited(site, 'kind=action');
  for (const origin of ['http://127.0.0.1:1', 'null']) expect(await statusOf({}, { origin })).toBe(403);
  expect(await statusOf({}, { 'sec-fetch-site': 'same-site' })).toBe(403);
  expect(await statusOf({}, { 'content-type': 'text/plain; application/json' })).toBe(415);
  for (const body of ['', 'null', '[]', '{', { task: {} }]) expect(await statusOf(body)).toBe(400);
  expect(await audited(site, 'kind=action')).toEqual(before);
  expect(await statusOf({}, { origin: site.adminUrl })).toBe(200);
});

test("each look at a failure's reason is recorded, and a page without it is not", async () => {
  const agent = await sdkAgent({ behave: (turn) => turn.status('failed', 'out of paper') });
  base.agents.sad = { url: agent.url, security: { requirements: [] }, recordContent: 'failures' };
  await withAdmin({ allow: [{ group: 'sre' }] });
  const headers = await inGroup('sre');
  const { taskId } = await (await sdkClient(site.agentUrl('sad'))).send('hello');
  const reasonBy = async (how) => (await site.admin(`/api/tasks/sad/${taskId}?reason=${how}`, { headers })).reason;
  expect([await reasonBy('none'), await reasonBy('ask'), await reasonBy('stored')]).toEqual([
    undefined,
    'out of paper',
    'out of paper',
  ]);
  const look = { action: 'read_reason', actor: 'corp:in-sre', agent: 'sad', target: taskId };
  expect(await audited(site, 'kind=look', headers)).toMatchObject([look, look]);
});

test('failed sign-ins are summed by address, and a request with no credential is none', async () => {
  const fresh = await gateway({ ...base, trustedProxies: ['127.0.0.1'], admin: { token: TOKEN } });
  for (let nth = 0; nth < 12; nth++)
    await fresh.admin('/', { headers: { ...bearer(`guess-${nth}`), 'x-forwarded-for': '192.0.2.7' } });
  await fresh.admin('/');
  await fresh.restart();
  const records = await audited(fresh, '', bearer(TOKEN));
  // The minute may have changed once.
  expect(records.length).toBeLessThanOrEqual(2);
  expect(records.reduce((sum, { count }) => sum + count, 0)).toBe(12);
  expect(records[0]).toMatchObject({ action: 'failed_sign_in', address: '192.0.2.7' });
});
