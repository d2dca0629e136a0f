import { Agent } from 'undici';
import { beforeAll, describe, expect, it } from 'vitest';
import { API_KEY_SECURITY, DIALECTS, sdkAgent, sdkClient } from '../support/agents.js';
import { testCa } from '../support/certificates.js';
import { cleanUp } from '../support/cleanup.js';
import { gateway } from '../support/gateway.js';
import { collect } from '../support/http.js';

const authority = testCa();
const NAMES = { '1.0': 'current', 0.3: 'legacy' };
const hostOf = (name) => `${name}.agents.test`;

/** Trusts the test's authority, and finds every host name on loopback. */
const dispatcher = new Agent({
  connect: { ca: authority.ca, lookup: (_name, _options, done) => done(null, [{ address: '127.0.0.1', family: 4 }]) },
  autoSelectFamily: true,
});
cleanUp(() => dispatcher.destroy());

const steps = (events) => events.map(({ kind, state }) => state ?? kind);

describe.each([
  { scheme: 'http', route: 'path', secured: false },
  { scheme: 'http', route: 'host', secured: true },
  { scheme: 'https', route: 'path', secured: true },
  { scheme: 'https', route: 'host', secured: false },
])('over $scheme on both sides, by $route, with an API key: $secured', ({ scheme, route, secured }) => {
  const agents = {};
  let gw = null;

  beforeAll(async () => {
    const config = { consumers: secured ? { app: { apiKeys: ['the-key-of-the-app'] } } : {}, agents: {} };
    const tls = scheme === 'https' ? authority.server(['IP:127.0.0.1', 'DNS:*.agents.test']) : undefined;
    if (tls) config.tls = { cert: tls.certFile, key: tls.keyFile };
    for (const [version, name] of Object.entries(NAMES)) {
      agents[name] = await sdkAgent({ version, name, tls, security: secured ? API_KEY_SECURITY : undefined });
      config.agents[name] = { url: agents[name].url, host: hostOf(name), tls: tls && { ca: authority.caFile } };
    }
    gw = await gateway(config);
  });

  describe.each(DIALECTS)('the official $version client over $binding', ({ version, binding }) => {
    const name = NAMES[version];
    const base = () => (route === 'host' ? `${scheme}://${hostOf(name)}:${gw.port}` : `${gw.url}/agents/${name}`);
    const headers = secured ? { 'x-api-key': 'the-key-of-the-app' } : {};
    const connect = () => sdkClient(`${base()}/`, { version, binding, headers, dispatcher });

    function expectOnlyGatewayUrls(card) {
      const interfaces = [card, ...(card.additionalInterfaces ?? []), ...(card.supportedInterfaces ?? [])];
      const urls = interfaces.flatMap(({ url }) => url?.replace(/\/$/, '') ?? []);
      expect(new Set(urls)).toEqual(new Set([base(), `${base()}/rest`]));
      expect(JSON.stringify(card)).not.toContain(agents[name].url);
    }

    it('discovers a card that leads only to the gateway', async () => {
      const { card } = await connect();
      expect(card.name).toBe(name);
      expectOnlyGatewayUrls(card);
    });

    it('gets an extended card that leads only to the gateway', async () => {
      const card = await (await connect()).extendedCard();
      expect(card.skills.map(({ id }) => id)).toEqual(['echo', 'audit']);
      expectOnlyGatewayUrls(card);
    });

    it('sends and gets', async () => {
      const client = await connect();
      const sent = await client.send('grüß dich 🌍');
      expect(sent).toMatchObject({ kind: 'task', state: 'completed', text: 'echo: grüß dich 🌍' });
      expect(await client.get(sent.taskId)).toMatchObject({ taskId: sent.taskId, state: 'completed' });
      expect(await client.send('reply')).toMatchObject({ kind: 'message', text: 'echo: reply' });
      expect(agents[name].calls().at(-1).url).toMatch(new RegExp(`^/a2a/${binding}`));

      const labels = { agent: name, method: 'SendMessage', binding, version, outcome: 'ok' };
      await expect.poll(() => gw.metric('requests_total', labels)).toBe(2);
    });

    it('is told that an unknown task is not found', async () => {
      await expect((await connect()).get('no-such-task')).rejects.toMatchObject({
        name: expect.stringContaining('TaskNotFound'),
      });
    });

    it('streams each event while the task is still running', async () => {
      const stream = (await connect()).stream('hold');
      const early = [(await stream.next()).value, (await stream.next()).value];
      expect(steps(early)).toEqual(['submitted', 'working']);
      agents[name].release(early[0].taskId);
      expect(await collect(stream)).toMatchObject([{ kind: 'artifact', text: 'echo: hold' }, { state: 'completed' }]);
    });

    it('answers a question on the same task', async () => {
      const client = await connect();
      const { taskId, contextId, state } = (await collect(client.stream('ask'))).at(-1);
      expect(state).toBe('input_required');
      expect(await client.send('yes', { taskId, contextId })).toMatchObject({ taskId, contextId, state: 'completed' });
    });

    it('resubscribes after a disconnect, which reaches the agent', async () => {
      const client = await connect();
      const connection = new AbortController();
      const { taskId } = (await client.stream('hold', { signal: connection.signal }).next()).value;
      const upstream = agents[name].calls().at(-1);
      connection.abort();
      await expect.poll(() => upstream.closed).toBe(true);

      const resumed = client.subscribe(taskId);
      expect((await resumed.next()).value).toMatchObject({ kind: 'task', taskId, state: 'working' });
      agents[name].release(taskId);
      expect(steps(await collect(resumed))).toEqual(['artifact', 'completed']);
    });

    it('cancels, which ends the stream', async () => {
      const client = await connect();
      const stream = client.stream('hold');
      const { taskId } = (await stream.next()).value;
      expect(await client.cancel(taskId)).toMatchObject({ taskId, state: 'canceled' });
      expect(steps(await collect(stream))).toEqual(['working', 'canceled']);
      expect(agents[name].canceled).toContain(taskId);
    });
  });
});

describe('an agent whose certificate cannot be verified', () => {
  it.each([
    ['no authority is configured', () => authority.server(), {}],
    ['another authority signed it', () => testCa('Other CA').server(), { ca: authority.caFile }],
    ['it names another host', () => authority.server(['DNS:elsewhere.test']), { ca: authority.caFile }],
  ])('gets no request when %s', async (_, certificate, tls) => {
    const agent = await sdkAgent({ tls: certificate() });
    const gw = await gateway({ agents: { echo: { url: agent.url, tls } } });
    await expect(sdkClient(gw.agentUrl('echo'))).rejects.toThrow('503');
    expect(agent.requests).toEqual([]);
    expect(JSON.stringify(gw.logs)).toMatch(/certificate/i);
  });
});
