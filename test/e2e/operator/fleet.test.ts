import { describe, expect, test } from 'vitest';
import { API_KEY_SECURITY, sdkAgent, sdkClient } from '../../support/agents.js';
import { answerTo, as, consumersNamed, gist, saying, sharedStore, times } from '../../support/fleet.js';
import { gateway } from '../../support/gateway.js';
import { collect, rpc, sseEvents } from '../../support/http.js';
import { mcpClient, postMcp } from '../../support/mcp.js';
import { scriptedIssuer } from '../../support/oidc.js';
import { hasRedis, startRedis } from '../../support/redis.js';
import { BOB, relayConfig, scriptedPush, stores, webhook } from '../push/setup.js';
import { act, audited, bearer, LOCAL_OPERATOR } from './support.js';

const SOON = { timeout: 20_000 };
const verdictOf = async (site, options) =>
  (await answerTo(site.agentUrl('echo'), 'SendMessage', saying('hi'), options)).verdict;

describe.each(stores())('on $store', ({ fresh }) => {
  /** Actions go to `front` and calls to `site`. On Redis they are two gateways. */
  async function fleet(settings) {
    const config = { ...settings, ...fresh(), ...LOCAL_OPERATOR };
    const site = await gateway(config);
    return { config, site, front: config.store ? await gateway(config) : site };
  }

  test('a blocked caller loses its streams and MCP calls, and stays blocked over a restart', async () => {
    const [agent, corp] = [await sdkAgent(), await scriptedIssuer()];
    const { site, front } = await fleet({
      consumers: consumersNamed('ann', 'bob'),
      issuers: { corp: corp.settings },
      mcp: { enabled: true },
      agents: { echo: { url: agent.url } },
    });
    const hold = (name) => rpc(site.agentUrl('echo'), 'SendStreamingMessage', saying('hold'), as(name));
    const [anns, bobs] = [await hold('ann'), await hold('bob')];
    const tool = (await mcpClient(site, as('ann'))).call('echo', { message: 'hold' }).catch(() => ({ isError: true }));
    await expect.poll(() => agent.turns, SOON).toHaveLength(3);

    expect(await act(front, '/callers/ann/block', { note: 'loop' })).toMatchObject({
      blocks: [{ caller: 'ann', by: '(local)', note: 'loop' }],
    });
    expect((await collect(sseEvents(anns))).map(gist).at(-1)).toBe('CALLER_REVOKED');
    expect(await tool).toMatchObject({ isError: true });
    expect((await postMcp(site, undefined, as('ann').headers)).status).toBe(403);
    agent.release(agent.turns[1].taskId);
    expect((await collect(sseEvents(bobs))).map(gist).at(-1)).toBe('COMPLETED');

    await act(front, `/callers/${encodeURIComponent('corp:a/b')}/block`);
    await site.restart();
    await site.reload();
    const tokenOf = async (sub) => ({ headers: bearer(await corp.token({ sub })) });
    const callers = [as('ann'), as('bob'), await tokenOf('a/b'), await tokenOf('c')];
    expect(await Promise.all(callers.map((it) => verdictOf(site, it)))).toEqual([
      'CALLER_NOT_ALLOWED',
      'ok',
      'CALLER_NOT_ALLOWED',
      'ok',
    ]);

    await act(front, '/callers/ann/unblock');
    await expect.poll(() => verdictOf(site, as('ann')), SOON).toBe('ok');
    for (const path of ['ann/unblock', 'typo/block', 'other:x/block'])
      expect((await act(front, `/callers/${path}`)).status).toBe(404);
    expect((await audited(site)).map(({ action }) => action)).toEqual(['unblock', 'block', 'block']);
  });

  test("a block ends the caller's relayed webhooks", async () => {
    const options = { ...fresh(), ...LOCAL_OPERATOR };
    const [hook, { agent, site, send }] = [await webhook(), await scriptedPush(options)];
    const front = options.store ? await gateway(relayConfig(agent, options)) : site;
    const [anns, bobs] = [await send({ url: `${hook.url}/ann` }), await send({ url: `${hook.url}/bob` }, {}, BOB)];
    await act(front, '/callers/ann/block');
    const hasEnded = () => [...site.logs, ...front.logs].some(({ msg }) => msg.startsWith('ended the webhook'));
    await expect.poll(hasEnded, SOON).toBe(true);
    expect([await anns.push('completed'), await bobs.push('completed')]).toEqual([404, 200]);
    await expect.poll(() => hook.taken, SOON).toMatchObject([{ url: '/bob' }]);
  });

  test('a drained replica keeps its tasks and gets no new one, until it is restored', async () => {
    const replicas = [await sdkAgent(), await sdkAgent()];
    const url = replicas.map((it) => it.url);
    const { config, site, front } = await fleet({ agents: { echo: { url } } });
    const client = await sdkClient(site.agentUrl('echo'));
    const { taskId } = await client.send('ask');
    const nth = replicas.findIndex(({ turns }) => turns.length > 0);
    const listed = async () => (await site.admin('/api/agents/echo')).replicas[nth];
    const path = `/agents/echo/replicas/${encodeURIComponent((await listed()).id)}`;
    const newWork = async () => {
      const before = replicas[nth].turns.length;
      await times(6, () => verdictOf(site));
      return replicas[nth].turns.length - before;
    };

    expect((await act(front, `${path}/drain`)).drains).toMatchObject([{ agent: 'echo' }]);
    await expect.poll(listed, SOON).toMatchObject({ draining: true });
    expect(await newWork()).toBe(0);
    await site.restart();
    expect(await newWork()).toBe(0);
    await site.reload({ ...config, agents: { echo: { url: url[1 - nth] } } });
    await site.reload(config);
    expect(await newWork()).toBe(0);
    expect((await client.send('done', { taskId })).state).toBe('completed');

    await act(front, `${path}/restore`);
    await expect.poll(newWork, SOON).toBeGreaterThan(0);
    expect((await act(front, '/agents/echo/replicas/other/drain')).status).toBe(404);
  });
});

describe.skipIf(!hasRedis)('while Redis takes no write, or is away', () => {
  test('nothing is done or shown unrecorded, and no gateway forgets a block', async () => {
    const [redis, agent] = [
      await startRedis(),
      await sdkAgent({ behave: (turn) => turn.status(turn.text, 'a secret') }),
    ];
    const config = {
      store: sharedStore(redis),
      consumers: consumersNamed('ann', 'bob'),
      agents: { echo: { url: agent.url, security: API_KEY_SECURITY, ownership: 'off' } },
      ...LOCAL_OPERATOR,
    };
    const site = await gateway(config);
    const client = await sdkClient(site.agentUrl('echo'), as('bob'));
    const [open, failed] = [await client.send('input_required'), await client.send('failed')];
    const detail = () => site.admin(`/api/tasks/echo/${failed.taskId}`);
    await expect.poll(detail, SOON).toMatchObject({ reason: 'a secret' });
    await act(site, '/callers/ann/block');

    await redis.command('CONFIG', 'SET', 'min-replicas-to-write', 1);
    for (const path of [`/tasks/echo/${open.taskId}/cancel`, '/callers/ann/unblock']) {
      expect(await act(site, path)).toMatchObject({ status: 503, error: expect.stringMatching(/audit record/) });
    }
    expect(agent.canceled).toEqual([]);
    expect(await detail()).toMatchObject({ noReason: expect.stringMatching(/audit record/) });
    expect(JSON.stringify(await detail())).not.toContain('a secret');

    await redis.kill();
    expect(await verdictOf(site, as('ann'))).toBe('CALLER_NOT_ALLOWED');
    await site.restart();
    expect(await verdictOf(site, as('ann'))).toBe('STORE_UNAVAILABLE');
  });
});
