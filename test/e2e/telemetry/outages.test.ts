import { expect, onTestFinished, test } from 'vitest';
import { scriptedAgent, sdkAgent } from '../../support/agents.js';
import { answerTo, as, consumersNamed, saying } from '../../support/fleet.js';
import { gateway } from '../../support/gateway.js';
import { rpc, sendJson, server } from '../../support/http.js';
import { program } from '../../support/programs.js';
import { prometheus } from './prometheus.js';

const PATIENCE = { timeout: 40_000, interval: 200 };

test.skipIf(!program('prometheus'))(
  "each outage raises its alert in Prometheus, and a sound agent's bad callers raise none",
  { timeout: 100_000 },
  async () => {
    const internalError = { jsonrpc: '2.0', id: 1, error: { code: -32603, message: 'Internal error' } };
    const agents = {
      erring: await scriptedAgent(({ response }) => sendJson(response, internalError), {}, { takesProbes: true }),
      // As with a model provider that is down: its task store answers the gateway's probes.
      modelless: await scriptedAgent(({ response }) => sendJson(response, internalError)),
      hanging: await scriptedAgent(() => {}, {}, { takesProbes: true }),
      cardless: await server((_request, response) => sendJson(response, {}, 404)),
      sound: await sdkAgent(),
    };
    const settings = Object.fromEntries(Object.entries(agents).map(([name, { url }]) => [name, { url }]));
    settings.hanging.timeouts = { connect: '500ms' };
    const gw = await gateway({ consumers: consumersNamed('ann'), agents: settings });
    // A minute of the shipped rules takes half a second.
    const monitor = await prometheus([gw], { speed: 120, interval: '250ms' });

    async function call(name, method, params, options = as('ann')) {
      const signal = AbortSignal.timeout(name === 'hanging' ? 200 : 10_000);
      await answerTo(gw.agentUrl(name), method, params, { ...options, signal }).catch(() => {});
    }
    const { id } = (await answerTo(gw.agentUrl('sound'), 'SendMessage', saying('hi'), as('ann'))).result.task;
    await monitor.scraped();
    // Too few to be a spike, which has an alert of its own.
    expect((await rpc(gw.agentUrl('sound'), 'SendMessage', saying('hi'))).status).toBe(401);
    const broken = ['erring', 'modelless', 'hanging', 'cardless'];
    const traffic = setInterval(() => {
      for (const name of broken) call(name, 'SendMessage', saying('hi'));
      call('sound', 'CancelTask', { id });
      call('sound', 'SendMessage', saying('again', { taskId: id }));
      call('sound', 'GetTask', { id: [] });
    }, 150);
    onTestFinished(() => clearInterval(traffic));

    async function firing() {
      const alerts = (await monitor.api('alerts')).alerts.filter(({ state }) => state === 'firing');
      return alerts.map(({ labels }) => [labels.alertname, labels.agent].join(' ').trim());
    }
    const outages = [...broken.map((name) => `A2AAgentDown ${name}`), 'A2ACallsFailing erring'];
    await expect.poll(firing, PATIENCE).toEqual(expect.arrayContaining(outages));
    clearInterval(traffic);
    expect(await gw.metric('requests_total', { agent: 'sound', outcome: 'caller_error' })).toBeGreaterThan(10);
    expect(await monitor.values('count_over_time(ALERTS{agent="sound", alertstate="firing"}[1h])')).toEqual([]);
    expect(await monitor.values('min_over_time(a2a_gateway_agent_up{agent="sound"}[1h])')).toEqual([1]);
    const healthOf = async (name) => (await gw.admin(`/api/agents/${name}`)).health;
    expect(await Promise.all(Object.keys(agents).map(healthOf))).toEqual(['down', 'down', 'down', 'down', 'up']);

    await gw.stop();
    await expect.poll(firing, PATIENCE).toEqual(expect.arrayContaining(['A2ANoGateway', 'A2AGatewayDown']));
  },
);
