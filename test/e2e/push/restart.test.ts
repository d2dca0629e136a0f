import { describe, expect, it } from 'vitest';
import { sdkAgent, sdkClient } from '../../support/agents.js';
import { gatewayProcess } from '../../support/gateway.js';
import { freePort } from '../../support/http.js';
import { ANN, relayConfig, scriptedPush, stores, webhook } from './setup.js';

/** What a webhook took at a path, without the repeats that an attempt timing out on a busy machine would cause. */
function arrivals({ taken }, path) {
  const byDelivery = taken.map((one, position) => [one.headers['x-a2a-gateway-delivery'] ?? position, one]);
  return [...new Map(byDelivery).values()].filter(({ url }) => url === path);
}

describe.each(stores())('on $store', ({ fresh }) => {
  it('loses nothing when the gateway is killed while one webhook is down and another is being called', async () => {
    const agents = { '1.0': await sdkAgent({ version: '1.0' }), '0.3': await sdkAgent({ version: '0.3' }) };
    const options = { ...fresh(), push: { timeout: '1s' } };
    const site = await gatewayProcess((place) => {
      const configs = Object.values(agents).map((agent) => relayConfig(agent, options)(place));
      return { ...configs[0], agents: { 'v1.0': configs[0].agents.echo, 'v0.3': configs[1].agents.echo } };
    });
    const [control, stalled, port] = [await webhook(), await webhook(), await freePort()];
    stalled.answer = () => new Promise(() => {});
    const held = [];
    for (const [version, agent] of Object.entries(agents)) {
      // What the agent sends to a webhook directly is what must arrive through the relay.
      const direct = await sdkClient(agent.url, { version });
      await direct.send('hi', { push: { url: `${control.url}/${version}` } });
      const client = await sdkClient(site.agentUrl(`v${version}`), { version, headers: ANN });
      await client.send('hi', { push: { url: `http://127.0.0.1:${port}/${version}` } });
      const { taskId } = await client.send('hold', { wait: false, push: { url: `${stalled.url}/${version}` } });
      held.push(() => agent.release(taskId));
    }
    // Each `hi` sends a task, working, an artifact and completed; each `hold` the first two.
    await expect.poll(() => site.metric('push_notifications_total', { result: 'queued' })).toBe(12);
    await expect.poll(() => control.taken).toHaveLength(8);
    await expect.poll(() => site.metric('tasks_finished_total')).toBe(2);
    await expect.poll(() => stalled.requests.length).toBeGreaterThanOrEqual(2);
    expect(await site.stop('SIGKILL')).toBe('SIGKILL');

    stalled.answer = () => 200;
    const hook = await webhook({ port });
    await site.restart();
    for (const release of held) release();
    await expect
      .poll(() => site.metric('push_notifications_total', { result: 'delivered' }), { timeout: 40_000 })
      .toBe(16);
    for (const path of ['/1.0', '/0.3']) {
      for (const relayed of [hook, stalled]) {
        expect(arrivals(relayed, path).map(({ kind }) => kind)).toEqual(
          arrivals(control, path).map(({ kind }) => kind),
        );
        expect(arrivals(relayed, path).at(-1).state).toBe('completed');
      }
    }
    // The counters began again with the process, so these are the two held tasks.
    await expect.poll(() => site.metric('tasks_finished_total')).toBe(2);
  }, 120_000);
});

it('hands back an attempt that a shutdown cuts off', async () => {
  const [hook, { site, send }] = [await webhook(), await scriptedPush({ push: { timeout: '5m' } })];
  hook.answer = () => new Promise(() => {});
  await (await send({ url: hook.url })).push('completed');
  await expect.poll(() => hook.requests).toHaveLength(1);
  hook.answer = () => 200;
  await site.restart();
  await expect.poll(hook.states).toEqual(['completed']);
});
