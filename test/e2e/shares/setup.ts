import { expect } from 'vitest';
import { scriptedAgent } from '../../support/agents.js';
import { answerTo, as, consumersNamed, saying, startStream, taskIn } from '../../support/fleet.js';
import { gateway } from '../../support/gateway.js';

export const KiB = 1024;
export const MiB = 1024 * KiB;

/**
 * Two agents, `shared` and `other`, that take a key and need none. A message that starts with `hold`, or a call about
 * the task `hold`, is kept in `held`. One that says `reply N` gets N bytes, and a stream is kept in `streams`.
 */
export async function twoAgents(settings = {}, sharedSettings = {}, start = gateway, options?) {
  const [held, streams] = [[], []];
  const agent = await scriptedAgent((call) => {
    const { method, params } = call.json;
    const text = params.message?.parts[0].text ?? '';
    if (method === 'SendStreamingMessage') streams.push(startStream(call));
    else if (params.id === 'hold') held.push(call);
    else if (method === 'CancelTask') call.result(taskIn('CANCELED', params.id));
    else if (method === 'GetTask') call.result(taskIn('COMPLETED', params.id));
    else if (text.startsWith('hold')) held.push(call);
    else call.result(taskWith(Number(/^reply (\d+)/.exec(text)?.[1] ?? 0)));
  });
  const security = {
    schemes: { key: { type: 'apiKey', in: 'header', name: 'X-API-Key' } },
    requirements: [{ key: [] }, {}],
  };
  const config = {
    consumers: consumersNamed('bob', 'mallory'),
    agents: { shared: { url: agent.url, security, ...sharedSettings }, other: { url: agent.url, security } },
    ...settings,
  };
  const gw = await start(config, options);
  const send = (who, to, text = 'hi') => answerTo(gw.agentUrl(to), 'SendMessage', saying(text), who && as(who));

  /** Bob gets through to both agents, with a request and a reply too large to count as small. */
  async function expectBobServed() {
    for (const to of ['shared', 'other']) {
      const { verdict, result } = await send('bob', to, `reply 200000 ${'x'.repeat(100_000)}`);
      expect([verdict, result?.task.artifacts[0].parts[0].text.length]).toEqual(['ok', 200_000]);
    }
    expect(await gw.metric('shortages_total', { consumer: 'bob', action: 'refused' })).toBe(0);
  }

  const heldBack = () => gw.logs.filter(({ msg }) => msg === 'a heavy user was held back');
  return { gw, agent, held, streams, send, expectBobServed, heldBack };
}

export const taskWith = (bytes) => ({
  task: { ...taskIn('COMPLETED'), artifacts: [{ artifactId: 'a', parts: [{ text: 'x'.repeat(bytes) }] }] },
});
