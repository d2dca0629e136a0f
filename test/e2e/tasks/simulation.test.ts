import fc from 'fast-check';
import { expect, it } from 'vitest';
import { answerTo, consumersNamed, keyOf, saying, sharedStore, sumOver } from '../../support/fleet.js';
import { gateway } from '../../support/gateway.js';
import { rpc } from '../../support/http.js';
import { hasRedis, startRedis } from '../../support/redis.js';
import { AT_ONCE, scopingAgent } from './scoping-agent.js';
import { KEY_CARD } from './support.js';

const eventually = (read) => expect.poll(read, { timeout: 30_000, interval: 20 });

/** The header by which each agent keeps tasks apart. */
const SCOPES = {
  'by-caller': 'x-a2a-gateway-caller',
  'by-user': 'x-user-id',
  'by-session': 'x-amzn-bedrock-agentcore-runtime-session-id',
};
const CALLERS = ['alice', 'bob', 'carol'];

const plan = fc.record({
  agent: fc.constantFrom(...Object.keys(SCOPES)),
  caller: fc.constantFrom(...CALLERS),
  gateway: fc.nat(1),
  session: fc.nat(4),
  how: fc.constantFrom('waits', 'hangs up', 'goes silent', 'polls', 'leaves its stream'),
  ending: fc.constantFrom('COMPLETED', 'COMPLETED', 'FAILED', 'REJECTED', 'lost'),
  runsAgain: fc.boolean(),
});

it.each([['the embedded store'], ...(hasRedis ? [['Redis']] : [])])(
  "on %s, the gateway's counts end equal to those of agents that scope, fail, restart and outlive their callers",
  async (store) => {
    const agents = {};
    const config = { consumers: consumersNamed(...CALLERS), agents: {} };
    for (const [name, header] of Object.entries(SCOPES)) {
      agents[name] = await scopingAgent([header], KEY_CARD);
      config.agents[name] = { url: agents[name].url, tasks: { followUp: '100ms' } };
    }
    if (store === 'Redis') config.store = sharedStore(await startRedis());
    const gateways = [await gateway(config), ...(store === 'Redis' ? [await gateway(config)] : [])];

    /** Starts a task, and resolves to what ends it. */
    async function start({ how, ending, runsAgain, caller, session, ...where }, id) {
      const agent = agents[where.agent];
      const url = gateways[where.gateway % gateways.length].agentUrl(where.agent);
      const headers = { 'x-api-key': keyOf(caller), 'x-user-id': caller, [SCOPES['by-session']]: `s${session}` };
      const blocks = how === 'waits' || how === 'hangs up';
      const hangUp = new AbortController();
      const method = how === 'leaves its stream' ? 'SendStreamingMessage' : 'SendMessage';
      const sent = rpc(url, method, { ...saying(id), ...(!blocks && AT_ONCE) }, { headers, signal: hangUp.signal });
      const replied = sent.then((response) => response.body.getReader().read()).catch(() => {});
      await (blocks ? eventually(() => agent.tasks.has(id)).toBe(true) : replied);
      if (how === 'hangs up' || how === 'leaves its stream') hangUp.abort();

      return async () => {
        // Nobody can learn of a task that is lost before the agent has named it.
        if (ending === 'lost' && !blocks) return agent.forget(id);
        agent.finish(id, ending === 'lost' ? 'FAILED' : ending);
        await replied;
        if (how === 'polls') await answerTo(url, 'GetTask', { id }, { headers });
        if (how !== 'waits' || !runsAgain) return;
        await answerTo(url, 'SendMessage', { ...saying('again', { taskId: id }), ...AT_ONCE }, { headers });
        agent.finish(id, 'FAILED');
      };
    }

    const plans = fc.sample(plan, { seed: 16, numRuns: 90 });
    const endings = await Promise.all(plans.map((each, nth) => start(each, `t${nth}`)));
    const total = (name, labels?) => sumOver(gateways, name, labels);
    await eventually(() => gateways[0].metric('tasks_open')).toBe(plans.length);

    agents['by-user'].isFailing = true;
    await Promise.all(endings.slice(0, 45).map((end) => end()));
    await eventually(() => total('task_follow_ups_total', { result: 'failed' })).toBeGreaterThan(0);
    agents['by-user'].isFailing = false;
    await Promise.all(endings.slice(45).map((end) => end()));

    async function countsAgree() {
      for (const [agent, { counts }] of Object.entries(agents)) {
        expect(Object.values(counts)).not.toContain(0);
        await eventually(async () => ({
          started: await total('tasks_started_total', { agent }),
          completed: await total('tasks_finished_total', { agent, state: 'completed' }),
          failed: await total('tasks_finished_total', { agent, state: 'failed' }),
          rejected: await total('tasks_finished_total', { agent, state: 'rejected' }),
          forgotten: await total('tasks_abandoned_total', { agent }),
        })).toEqual(counts);
      }
      await eventually(async () => [await total('tasks_open'), await total('tasks_unobserved')]).toEqual([0, 0]);
    }
    await countsAgree();
    const { tasks } = await gateways[0].admin('/api/tasks?limit=100');
    const owners = Object.fromEntries(tasks.map(({ id, owner }) => [id, owner]));
    expect(owners).toEqual(Object.fromEntries(plans.map(({ caller }, nth) => [`t${nth}`, caller])));

    // Each agent goes down under open streams and blocking sends, is asked in vain, and comes back with no tasks.
    const interrupted = fc.sample(plan, { seed: 17, numRuns: 30 });
    await Promise.all(interrupted.map((each, nth) => start(each, `interrupted${nth}`)));
    await eventually(() => gateways[0].metric('tasks_open')).toBe(interrupted.length);
    const restarts = Object.entries(agents).map(async ([agent, { restart }]) => {
      const askedInVain = () => total('task_follow_ups_total', { agent, result: 'failed' });
      const before = await askedInVain();
      await restart(() => eventually(askedInVain).toBeGreaterThan(before));
    });
    await Promise.all(restarts);
    const later = fc.sample(plan, { seed: 18, numRuns: 15 });
    await Promise.all(later.map(async (each, nth) => (await start(each, `later${nth}`))()));
    await countsAgree();
  },
);
