import { expect, test, vi } from 'vitest';
import { diagnose } from '../../../src/cli/doctor/diagnose.js';
import { settingsFrom } from '../../../src/config/load.js';
import { DIALECTS, plainCard, scriptedAgent, sdkAgent, sdkClient } from '../../support/agents.js';
import { builtBinary } from '../../support/build.js';
import { tempFolder } from '../../support/cleanup.js';
import { gateway } from '../../support/gateway.js';
import { freePort, rpc, sendJson } from '../../support/http.js';
import { scriptedIssuer } from '../../support/oidc.js';
import { launch } from '../../support/programs.js';
import {
  as,
  ask,
  bearer,
  CONSUMERS,
  guarded,
  INVALID,
  KEYS,
  keyOf,
  MISCONFIGURED,
  MISSING,
  mirrorAgent,
  PUBLIC,
  requiring,
} from './setup.js';

const cardOf = async (gw, name) => (await fetch(gw.agentUrl(name), { headers: { 'a2a-version': '1.0' } })).json();

/** A mirror whose card's security a test can replace, behind a gateway that notices at once. */
async function changing(declares, top = { consumers: CONSUMERS }) {
  const state = { declares, version: 1 };
  const agent = await mirrorAgent((url) => ({ ...plainCard(url), ...state.declares, version: `${state.version}` }));
  const configOf = (top, extra) => ({ ...top, agents: { a: { url: agent.url, card: { refresh: '30ms' }, ...extra } } });
  const gw = await gateway(configOf(top));
  async function declare(next) {
    Object.assign(state, { declares: next, version: state.version + 1 });
    await expect.poll(async () => (await cardOf(gw, 'a')).version).toBe(`${state.version}`);
  }
  return { gw, agent, configOf, declare, ask: (headers, options) => ask(gw.agentUrl('a'), headers, options) };
}

test("an agent is not sent the caller's key or token, unless upstreamAuth says so", async () => {
  const issuer = await scriptedIssuer();
  const declares = requiring('key', 'bearer');
  const gw = await guarded(
    {
      plain: { declares },
      declared: { declares, upstreamAuth: 'declared' },
      delegated: { declares, auth: 'delegate' },
      silent: { upstreamAuth: 'declared' },
    },
    { issuers: { corp: issuer.settings } },
  );
  const token = await issuer.token();
  const received = async (name) => {
    const replies = [await gw.ask(name, keyOf('alice')), await gw.ask(name, bearer(token))];
    expect(replies.map(({ status }) => status)).toEqual([200, 200]);
    return [KEYS.alice, token].filter((secret) => JSON.stringify(gw.mirrors[name].requests).includes(secret)).length;
  };
  expect(await received('plain')).toBe(0);
  expect(await received('declared')).toBe(2);
  expect(await received('delegated')).toBe(2);
  // The gateway's default requirements are not the card's own.
  expect(await received('silent')).toBe(0);
});

test('an agent that wants a credential it is not sent gives a 502 that names upstreamAuth, and doctor says so first', async () => {
  const agent = await scriptedAgent(({ request, response, result }) => {
    if (!request.headers['x-api-key']) return sendJson(response, { detail: 'no key' }, 401);
    result({ message: { messageId: 'm', role: 'ROLE_AGENT', parts: [] } });
  }, requiring('key'));
  const configOf = (extra) => ({
    consumers: CONSUMERS,
    agents: { a: { url: agent.url, passthrough: ['/f'], ...extra } },
  });
  const findings = async (extra) =>
    (await diagnose(settingsFrom({ ...configOf(extra), store: { path: tempFolder() } }))).agents[0].findings;

  expect(await findings()).toEqual([
    {
      level: 'error',
      message: expect.stringContaining('401'),
      remedy: expect.stringContaining('upstreamAuth: declared'),
    },
  ]);
  const gw = await gateway(configOf());
  expect(await ask(gw.agentUrl('a'), keyOf('alice'))).toMatchObject({
    status: 502,
    reason: 'UPSTREAM_AUTH_FAILED',
    message: expect.stringContaining('`upstreamAuth`'),
  });
  expect((await gw.admin('/api/calls')).calls[0].detail).toContain('agents.a.upstreamAuth');
  await gw.reload(configOf({ upstreamAuth: 'declared' }));
  expect((await ask(gw.agentUrl('a'), keyOf('alice'))).status).toBe(200);
  expect(await findings({ upstreamAuth: 'declared' })).toEqual([]);
});

test.each(DIALECTS)('a silent $version card needs a credential over $binding, and says which', async (dialect) => {
  const agent = await sdkAgent({ version: dialect.version });
  const gw = await gateway({ consumers: CONSUMERS, agents: { a: { url: agent.url } } });
  const client = (headers) => sdkClient(gw.agentUrl('a'), { ...dialect, headers });
  await expect((await client()).send('hello')).rejects.toThrow(/401|API key/);
  expect(agent.turns).toEqual([]);

  const { taskId } = await (await client(keyOf('alice'))).send('hello');
  expect((await (await client(bearer(KEYS.alice))).get(taskId)).state).toBe('completed');
  await expect((await client(keyOf('bob'))).get(taskId)).rejects.toThrow(/not found/i);

  const card = await (await fetch(gw.agentUrl('a'), { headers: { 'a2a-version': dialect.version } })).json();
  expect(Object.keys(card.securitySchemes)).toEqual(['apiKey', 'bearer']);
  expect(JSON.stringify(card.securitySchemes)).toContain('X-API-Key');
  expect(card.securityRequirements ?? card.security).toHaveLength(2);
});

test('an issuer alone protects a silent agent, with no warning about keys', async () => {
  const issuer = await scriptedIssuer();
  const gw = await guarded({ a: {} }, { consumers: {}, issuers: { corp: issuer.settings } });
  expect(await gw.ask('a')).toMatchObject({ ...MISSING, message: expect.stringContaining('requirements: []') });
  expect(await gw.ask('a', keyOf('alice'))).toMatchObject(INVALID);
  expect(await gw.ask('a', bearer(await issuer.token()))).toMatchObject(as('corp:alice'));
  expect((await gw.admin('/api/agents/a')).warnings).toEqual([]);
});

test('a card whose only requirement is the empty one declares nothing', async () => {
  const gw = await guarded({ a: { declares: { security: [{}] } } });
  expect(await gw.ask('a')).toMatchObject(MISSING);
});

test("the log and the console say which agents are public, and a public one is not sent consumers' keys", async () => {
  const gw = await guarded({ open: PUBLIC, optional: { declares: requiring('query', {}) } });
  const announced = () => gw.logs.filter(({ msg }) => msg.includes('are public')).map(({ agents }) => agents);
  expect(announced()).toEqual([['open', 'optional']]);
  expect((await gw.ask('open', keyOf('alice'))).saw.headers).not.toHaveProperty('x-api-key');

  await gw.change({}, { open: { security: undefined } });
  await expect.poll(async () => (await gw.ask('open')).status).toBe(401);
  expect((await gw.admin('/api/agents')).agents.map((agent) => agent.public)).toEqual([false, true]);
  await gw.change({});
  await expect.poll(announced).toEqual([['open', 'optional'], ['open']]);
});

test('the first consumer protects a silent agent, and removing the last does not open it', async () => {
  const { gw, configOf, ask } = await changing({}, {});
  expect(await ask()).toMatchObject(as(undefined));
  await gw.reload(configOf({ consumers: CONSUMERS }));
  expect(await ask()).toMatchObject(MISSING);

  await gw.reload(configOf({}));
  expect(await ask()).toMatchObject(MISCONFIGURED);
  await gw.restart();
  expect(await ask()).toMatchObject(MISCONFIGURED);
  expect((await gw.admin('/api/calls')).calls[0].detail).toContain('agents.a.security: { requirements: [] }');
  await gw.reload(configOf({}, PUBLIC));
  expect(await ask()).toMatchObject(as(undefined));
});

test('a card that goes silent keeps its own requirements, which the default would weaken', async () => {
  const { declare, ask } = await changing(requiring({ key: ['write'] }));
  await declare({});
  expect([await ask(), await ask(keyOf('bob')), await ask(keyOf('alice'))].map(({ status }) => status)).toEqual([
    401, 403, 200,
  ]);
});

test('a silent card cannot open its agent by admitting anonymous callers', async () => {
  const { declare, ask } = await changing({});
  await declare(requiring('key', {}));
  expect(await ask()).toMatchObject(MISSING);
});

test('a card that drops an optional credential still knows its callers by it', async () => {
  const { declare, ask } = await changing(requiring('query', {}));
  expect(await ask()).toMatchObject(as(undefined));
  await declare({});
  expect(await ask()).toMatchObject(MISSING);
  expect(await ask({}, { query: `api_key=${KEYS.alice}` })).toMatchObject(as('alice'));
});

test('--agent stays open, even on a store that a config with consumers has used', async () => {
  const agent = await mirrorAgent();
  const folder = tempFolder();
  const store = { path: `${folder}/.a2a-gateway` };
  await (await gateway({ store, consumers: CONSUMERS, agents: { a: { url: agent.url } } })).stop();

  const [listen, admin] = [`127.0.0.1:${await freePort()}`, `127.0.0.1:${await freePort()}`];
  const flags = ['--agent', `a=${agent.url}`, '--listen', listen, '--admin-listen', admin];
  const running = launch(process.execPath, [await builtBinary(), ...flags], { cwd: folder });
  await running.prints(/"agents":\["a"\].*are public/);
  await vi.waitFor(async () =>
    expect((await rpc(`http://${listen}/agents/a/`, 'GetTask', { id: 't' })).status).toBe(200),
  );
});
