import { spawnSync } from 'node:child_process';
import { beforeAll, describe, expect, it } from 'vitest';
import { keyOf, startFleet } from '../../../examples/fleet.js';
import { startGuardrail } from '../../../examples/guardrail.js';
import { sdkClient } from '../../support/agents.js';
import { cleanUp } from '../../support/cleanup.js';
import { ALERTS, DASHBOARDS, QUERIES } from '../../support/dashboards.js';
import { sharedStore, sumOver } from '../../support/fleet.js';
import { gateway } from '../../support/gateway.js';
import { rpc } from '../../support/http.js';
import { collector } from '../../support/otlp.js';
import { program } from '../../support/programs.js';
import { hasRedis, startRedis } from '../../support/redis.js';
import { folderWith } from '../sources/setup.js';
import { prometheus } from './prometheus.js';

const PANELS = QUERIES.filter(({ expr }) => expr);
const PATIENCE = { timeout: 30_000, interval: 500 };

// What the demo never does. Every other query must rise above zero.
const QUIET = [
  'agent-detail.json: Replicas down',
  'agent-detail.json: Unobserved tasks',
  'fleet-overview.json: Agents down',
  'fleet-overview.json: Store errors',
  'fleet-overview.json: Spans',
  'security-and-limits.json: Cards held back',
  'security-and-limits.json: Owner conflicts',
  'task-lifecycle.json: Notifications given up',
];

/** Fills in variables as Grafana would. */
function filled(text, agent = '.+') {
  const variables = { job: '.+', agent, __range: '10m', __rate_interval: '5m' };
  return text.replace(/\$(\w+)/g, (_, name) => variables[name]);
}

/** Leaves a task waiting and a stream open. The stream is not sampled, as its span would never end. */
async function leaveOpen({ agentUrl }) {
  const travel = await sdkClient(agentUrl('travel'), { headers: { 'x-api-key': keyOf('booking-app') } });
  await travel.send('A trip somewhere');
  const traceparent = `00-${'a'.repeat(32)}-${'b'.repeat(16)}-00`;
  const headers = { authorization: `Bearer ${keyOf('analyst')}`, traceparent };
  await (await sdkClient(agentUrl('research'), { version: '0.3', headers })).stream('Perpetual motion').next();
}

const expressionOf = (place) => filled(PANELS.find((panel) => panel.place === place).expr);

describe.skipIf(!program('prometheus') || !program('promtool') || !hasRedis)(
  'Prometheus, scraping two gateways under demo traffic',
  () => {
    let gateways = [];
    let server = null;
    let traces = null;

    beforeAll(async () => {
      const fleet = await startFleet({ pace: 20 });
      cleanUp(fleet.stop);
      traces = await collector();
      const guardrail = await startGuardrail();
      cleanUp(guardrail.stop);
      const store = { ...sharedStore(await startRedis()), maxSize: '1GiB' };
      const include = [`${folderWith({ 'team.yaml': '' })}/*.yaml`];
      function config({ url }) {
        const { consumers, agents } = fleet.config(url);
        consumers.partner = { apiKeys: [{ key: 'a-key-that-expires', expires: '2999-01-01' }] };
        agents.research.maintainer = 'insights';
        agents.weather.url = [{ url: agents.weather.url, release: 'v1' }];
        agents.travel.url = [{ url: agents.travel.url, release: 'v2' }];
        agents.research.url = [{ url: agents.research.url, release: 'v3' }];
        agents.travel.guardrails = [{ url: guardrail.url, timeout: '30s' }];
        agents.research.card = { refresh: '1s' };
        const defaults = { tasks: { followUp: '1s', stuckAfter: '1s' } };
        const overload = { maxBufferedBytes: '2MiB', maxEventLoopDelay: '0s' };
        // A field trip to two places makes three sends, so its last is refused.
        const delegation = { maxCalls: 2 };
        return { include, consumers, agents, defaults, store, overload, delegation, tracing: { endpoint: traces.url } };
      }
      gateways = [await gateway(config), await gateway(config)];
      server = await prometheus(gateways);
      const tooLarge = () => fetch(gateways[0].agentUrl('weather'), { method: 'POST', body: Buffer.alloc(2 ** 21) });
      const headers = { 'x-api-key': keyOf('booking-app') };
      const unknownField = () => rpc(gateways[0].agentUrl('travel'), 'GetTask', { id: 'none', vendor: 1 }, { headers });
      await tooLarge();
      await unknownField();
      // The first round makes the series, and the second makes them rise.
      await fleet.round(gateways[1].url);
      await fleet.round(gateways[0].url);
      await server.scraped();
      await fleet.round(gateways[0].url);
      await tooLarge();
      await unknownField();
      await leaveOpen(gateways[0]);
      await gateways[1].reload({ agents: { broken: {} } });
      await server.scraped();
    }, 120_000);

    it('has data for every query of every panel', async () => {
      async function lacking() {
        const places = [];
        for (const { place, expr } of PANELS) {
          const values = await server.values(filled(expr, place.startsWith('agent-detail') ? 'research' : undefined));
          if (!values.some((value) => value > 0 || QUIET.includes(place))) places.push(`${place} gave [${values}]`);
        }
        return places;
      }
      expect(PANELS.length).toBeGreaterThan(60);
      await expect.poll(lacking, PATIENCE).toEqual([]);
    });

    it('offers the job and the agents in every dashboard', async () => {
      const expected = { job: ['gateways'], agent: ['research', 'travel', 'weather'] };
      for (const { json } of DASHBOARDS) {
        const offered = {};
        for (const { name, query } of json.templating.list.filter(({ type }) => type === 'query')) {
          const [, series, label] = query.match(/^label_values\((.+), (\w+)\)$/);
          offered[name] = await server.api(`label/${label}/values`, { 'match[]': filled(series) });
        }
        expect(offered).toEqual(expected);
      }
    });

    it("shows the fleet's open tasks once, though both gateways report them", async () => {
      async function shownAndStored() {
        const { tasks } = await gateways[0].admin('/api/tasks?state=working');
        const stored = tasks.filter(({ unobserved }) => !unobserved).length;
        const chart = expressionOf('task-lifecycle.json: Open tasks by state');
        const { result } = await server.api('query', { query: chart });
        const shown = Number(result.find(({ metric }) => metric.state === 'working')?.value[1]);
        const reported = await sumOver(gateways, 'tasks_open', { state: 'working' });
        return { shown: shown / stored, reported: reported / stored };
      }
      await expect.poll(shownAndStored, PATIENCE).toEqual({ shown: 1, reported: 2 });
    });

    it('shows tasks that wait on their callers once, though the gateway cannot ask about them', async () => {
      async function shownAndStored() {
        const { tasks } = await gateways[0].admin('/api/tasks?state=input_required');
        const { tasks: more } = await gateways[0].admin('/api/tasks?state=auth_required');
        const stored = [...tasks, ...more].filter(({ unobserved }) => unobserved).length;
        const [shown] = await server.values(expressionOf('task-lifecycle.json: Waiting on callers'));
        return shown / stored;
      }
      await expect.poll(shownAndStored, PATIENCE).toBe(1);
    });

    it('leads from each panel with exemplars to a trace that the collector has', async () => {
      const panels = PANELS.filter(({ exemplar }) => exemplar);
      expect(panels.length).toBeGreaterThan(3);
      for (const { place, expr } of panels) {
        const series = await server.api('query_exemplars', { query: filled(expr) });
        const traceIds = series.flatMap(({ exemplars }) => exemplars.map(({ labels }) => labels.trace_id));
        expect(traceIds, place).not.toEqual([]);
        await expect.poll(() => traces.spans.map(({ traceId }) => traceId)).toEqual(expect.arrayContaining(traceIds));
      }
    });

    it('evaluates every alert, on metrics that exist', async () => {
      const rules = async () => (await server.api('rules')).groups.flatMap((group) => group.rules);
      await expect
        .poll(async () => (await rules()).map(({ name, health }) => `${name} ${health}`).sort(), PATIENCE)
        .toEqual(ALERTS.map(({ alert }) => `${alert} ok`).sort());
      const used = ALERTS.flatMap(({ expr }) => expr.match(/a2a_gateway_\w+/g));
      expect(await server.api('label/__name__/values')).toEqual(expect.arrayContaining(used));
    });

    it('raises one alert for each agent with stuck tasks and one for the rejected config', async () => {
      const raised = async (name) =>
        (await server.api('alerts')).alerts.map(({ labels }) => labels).filter(({ alertname }) => alertname === name);
      await expect
        .poll(async () => (await raised('A2ATasksStuck')).sort((a, b) => a.agent.localeCompare(b.agent)), PATIENCE)
        .toMatchObject([{ agent: 'research', maintainer: 'insights' }, { agent: 'travel' }, { agent: 'weather' }]);
      await expect
        .poll(() => raised('A2AReloadFailed'), PATIENCE)
        .toMatchObject([{ instance: new URL(gateways[1].adminUrl).host }]);
    });

    it('is served a page that promtool finds clean', async () => {
      const input = await (await fetch(`${gateways[0].adminUrl}/metrics`)).text();
      const { status, stdout, stderr } = spawnSync('promtool', ['check', 'metrics'], { input, encoding: 'utf8' });
      expect(input).toContain('a2a_gateway_task_duration_seconds_bucket');
      expect({ status, stdout, stderr }).toEqual({ status: 0, stdout: '', stderr: '' });
    });
  },
);
