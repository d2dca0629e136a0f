import { describe, expect, it } from 'vitest';
import { API_KEY_SECURITY } from '../../support/agents.js';
import { gateway } from '../../support/gateway.js';
import { GATEWAY_CLIENT, scriptedIssuer } from '../../support/oidc.js';
import { hasRedis, startRedis } from '../../support/redis.js';
import { ANN, BOB, notify, relayConfig, scriptedPush, stores, update, webhook } from './setup.js';

const ONLY_BOB = { consumers: { bob: { apiKeys: [BOB['x-api-key']] } } };
const BEARER = { schemes: { token: { type: 'http', scheme: 'bearer' } }, requirements: [{ token: [] }] };
const ENDED = 'ended the webhook of a revoked caller';
const ended = ({ logs }) => logs.filter(({ msg }) => msg === ENDED);

describe.each(stores())('on $store', ({ fresh }) => {
  it.each([
    ['is removed', ONLY_BOB],
    ['is taken out of allow', { settings: { allow: ['bob'] } }],
  ])('a consumer that %s loses its webhooks: in flight, retrying and idle', async (_, change) => {
    const options = { ...fresh(), push: { timeout: '5m' } };
    const [hook, { agent, site, send, count, deliveries }] = [await webhook(), await scriptedPush(options)];
    hook.answer = ({ url }) => ({ '/hanging': new Promise(() => {}), '/failing': 503 })[url] ?? 200;
    const hanging = await send({ url: `${hook.url}/hanging` });
    const failing = await send({ url: `${hook.url}/failing` });
    const idle = await send({ url: `${hook.url}/idle` });
    const bobs = await send({ url: `${hook.url}/bob` }, {}, BOB);
    for (const { push } of [hanging, hanging, failing]) await push('working');
    const inFlight = () => hook.requests.find(({ url }) => url === '/hanging');
    await expect.poll(inFlight).toMatchObject({ closed: false });
    await expect.poll(() => count('retried')).toBeGreaterThan(0);

    expect(await site.reload(relayConfig(agent, { ...options, ...change }))).toBe(true);
    await expect
      .poll(() =>
        ended(site)
          .map(({ caller, dropped }) => `${caller} ${dropped}`)
          .sort(),
      )
      .toEqual(['ann 0', 'ann 1', 'ann 2']);
    await expect.poll(inFlight).toMatchObject({ closed: true });
    expect(await count('canceled')).toBe(3);
    expect(await deliveries(failing.taskId)).toMatchObject([
      { result: 'canceled', problem: expect.stringContaining('no longer') },
    ]);

    hook.answer = () => 200;
    await site.reload(relayConfig(agent, options));
    const statuses = await Promise.all([hanging, failing, idle, bobs].map(({ push }) => push('completed')));
    expect(statuses).toEqual([404, 404, 404, 200]);
    await expect.poll(() => hook.taken).toMatchObject([{ url: '/bob' }]);
  });

  it('a consumer that is removed while the gateway is down gets nothing that waited', async () => {
    const options = fresh();
    const [hook, { agent, site, send, count }] = [await webhook(), await scriptedPush(options)];
    hook.answer = () => 503;
    const [anns, bobs] = [await send({ url: `${hook.url}/ann` }), await send({ url: `${hook.url}/bob` }, {}, BOB)];
    for (const { push } of [anns, bobs]) expect(await push('working')).toBe(200);
    await site.stop();

    hook.answer = () => 200;
    await site.restart(relayConfig(agent, { ...options, ...ONLY_BOB }));
    await expect.poll(() => count('canceled')).toBe(1);
    await expect.poll(() => hook.taken).toMatchObject([{ url: '/bob' }]);
    expect(await anns.push('completed')).toBe(404);
  });

  it("an issuer's callers lose their webhooks with it, and keep them across a restart until then", async () => {
    const [gone, kept] = [await scriptedIssuer(), await scriptedIssuer()];
    const options = {
      ...fresh(),
      settings: { security: BEARER },
      issuers: { gone: gone.settings, kept: kept.settings },
    };
    const [hook, { agent, site, send }] = [await webhook(), await scriptedPush(options)];
    const sendAs = async (issuer) => send({ url: hook.url }, {}, { authorization: `Bearer ${await issuer.token()}` });
    const webhooks = [await sendAs(gone), await sendAs(kept)];
    const pushAll = (state) => Promise.all(webhooks.map(({ push }) => push(state)));
    await site.restart();
    expect(await pushAll('working')).toEqual([200, 200]);
    await expect.poll(hook.states).toEqual(['working', 'working']);

    await site.reload(relayConfig(agent, { ...options, issuers: { kept: kept.settings } }));
    expect(await pushAll('completed')).toEqual([404, 200]);
    await expect.poll(() => ended(site)).toMatchObject([{ caller: 'gone:alice' }]);
  });

  it("an anonymous caller's webhook ends once the agent is protected", async () => {
    const options = fresh();
    const open = { ...options, consumers: {}, settings: { security: undefined } };
    const [hook, { agent, site, send }] = [await webhook(), await scriptedPush(open)];
    const { push } = await send({ url: hook.url }, {}, {});
    expect(await push('working')).toBe(200);
    await expect.poll(hook.states).toEqual(['working']);
    await site.reload(relayConfig(agent, options));
    expect(await push('completed')).toBe(404);
  });
});

it('judges a caller by the claims that its token had, and refuses more claims than it will store', async () => {
  const issuer = await scriptedIssuer();
  issuer.opaque.set('large', { sub: 'alice', aud: issuer.settings.audience, team: 'a', note: 'x'.repeat(20_000) });
  const corp = { ...issuer.settings, introspection: GATEWAY_CLIENT };
  const requiring = (require) => ({ issuers: { corp }, settings: { security: BEARER, require } });
  const [hook, { agent, site, send }] = [await webhook(), await scriptedPush(requiring('claims.team != ""'))];
  const sendWith = (token) => send({ url: hook.url }, {}, { authorization: `Bearer ${token}` });
  expect((await sendWith('large')).reply.error.message).toContain('fewer claims');
  expect(agent.calls()).toEqual([]);

  const [a, b] = [await sendWith(await issuer.token({ team: 'a' })), await sendWith(await issuer.token({ team: 'b' }))];
  await site.reload(relayConfig(agent, requiring('claims.team == "a"')));
  expect([await a.push('working'), await b.push('working')]).toEqual([200, 404]);
});

describe('a webhook ends when its caller no longer meets', () => {
  const schemes = { key: { type: 'apiKey', in: 'header', name: 'X-API-Key' }, token: { type: 'oauth2', flows: {} } };
  const needing = (...requirements) => ({ security: { schemes, requirements } });
  const either = (...scopes) => needing({ key: scopes }, { token: scopes });
  const consumers = (scopes) => ({
    ann: { apiKeys: [ANN['x-api-key']], scopes },
    bob: { apiKeys: [BOB['x-api-key']], scopes: ['run', 'more'] },
  });

  it.each([
    ['a scope that it has lost', { consumers: consumers([]) }, [404, 200, 200, 200]],
    ['a scope that is newly required', { settings: either('more') }, [404, 200, 404, 200]],
    [
      'operationScopes',
      { settings: { ...either(), operationScopes: { SendMessage: ['more'] } } },
      [404, 200, 404, 200],
    ],
    ['a scheme for tokens alone', { settings: needing({ token: [] }) }, [404, 404, 200, 200]],
    ['two schemes together', { settings: needing({ token: [], key: ['more'] }) }, [404, 404, 404, 200]],
  ])('%s', async (_, change, expected) => {
    const issuer = await scriptedIssuer();
    const options = { issuers: { corp: issuer.settings }, consumers: consumers(['run']), settings: either('run') };
    const [hook, { agent, site, send }] = [await webhook(), await scriptedPush(options)];
    const token = async (scope) => ({ authorization: `Bearer ${await issuer.token({ scope })}` });
    const webhooks = [];
    for (const headers of [ANN, BOB, await token('run'), { ...BOB, ...(await token('run more')) }]) {
      webhooks.push(await send({ url: hook.url }, {}, headers));
    }
    expect(await site.reload(relayConfig(agent, { ...options, ...change }))).toBe(true);
    expect(await Promise.all(webhooks.map(({ push }) => push('working')))).toEqual(expected);
    await expect.poll(() => hook.taken).toHaveLength(expected.filter((status) => status === 200).length);
  });
});

describe.skipIf(!hasRedis)('in a fleet', () => {
  it("judges a webhook that was stored without an access record by its caller's id", async () => {
    const [hook, redis, issuer] = [await webhook(), await startRedis(), await scriptedIssuer()];
    const schemes = { ...API_KEY_SECURITY.schemes, ...BEARER.schemes };
    const security = { schemes, requirements: Object.keys(schemes).map((name) => ({ [name]: [] })) };
    const options = {
      store: { ...redis.store, timeout: '20s' },
      issuers: { corp: issuer.settings },
      settings: { security },
    };
    const { agent, site, send } = await scriptedPush(options);
    const webhooks = [];
    for (const headers of [ANN, BOB, { authorization: `Bearer ${await issuer.token()}` }]) {
      webhooks.push(await send({ url: hook.url }, {}, headers));
    }
    await site.stop();
    const keys = Object.keys(await redis.keys()).filter((key) => key.includes(':webhook:'));
    expect(keys).toHaveLength(3);
    for (const key of keys) {
      const record = JSON.parse(await redis.command('HGET', key, 'record'));
      record.registration.access = undefined;
      await redis.command('HSET', key, 'record', JSON.stringify(record));
    }

    const pushAll = () => Promise.all(webhooks.map(({ push }) => push('working')));
    await site.restart(relayConfig(agent, { ...options, ...ONLY_BOB }));
    expect(await pushAll()).toEqual([404, 200, 200]);
    await expect.poll(() => hook.taken).toHaveLength(2);
    await site.reload(relayConfig(agent, { store: options.store, ...ONLY_BOB }));
    expect(await pushAll()).toEqual([404, 200, 404]);
  });

  it("loses nothing of a new consumer's at a gateway that has yet to get the new config", async () => {
    const [hook, redis] = [await webhook(), await startRedis()];
    const options = { store: { ...redis.store, timeout: '20s' } };
    const { agent, site, send } = await scriptedPush(options);
    const behind = await gateway(relayConfig(agent, { ...options, ...ONLY_BOB }));
    const { callback, taskId } = await send({ url: hook.url });
    expect(await notify(callback.replace(site.url, behind.url), update(taskId, 'completed'))).toBe(200);
    await expect.poll(hook.states).toEqual(['completed']);
    expect(await behind.metric('push_notifications_total', { result: 'delivered' })).toBe(0);
  });
});
