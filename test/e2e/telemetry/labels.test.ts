import { expect, it } from 'vitest';
import { API_KEY_SECURITY, scriptedAgent } from '../../support/agents.js';
import { as, consumersNamed, saying, times } from '../../support/fleet.js';
import { gateway } from '../../support/gateway.js';
import { rpc } from '../../support/http.js';
import { sumOf } from '../../support/metrics.js';

const MARK = 'invented';

/** Answers with a state, a kind of event and an error code that no version of A2A has. */
function inventive({ json, response, result }) {
  if (json.method === 'GetTask') return result({ id: json.params.id, status: { state: MARK } });
  const word = json.params.message.parts[0].text;
  const task = { id: `${json.method}-${word}`, contextId: word, status: { state: word } };
  if (json.method !== 'SendStreamingMessage') return result({ task });
  const replies = [{ result: { task } }, { result: { [word]: {} } }, { error: { code: json.id, message: word } }];
  response.writeHead(200, { 'content-type': 'text/event-stream' });
  for (const reply of replies) response.write(`data: ${JSON.stringify({ jsonrpc: '2.0', id: json.id, ...reply })}\n\n`);
  response.end();
}

it('makes no series out of what callers and agents invent, and counts every call', async () => {
  const { url } = await scriptedAgent(inventive);
  const gw = await gateway({
    consumers: consumersNamed('alice'),
    agents: {
      open: { url, security: { requirements: [] }, extraMethods: ['vendor/ping'] },
      keyed: { url, security: API_KEY_SECURITY },
    },
  });
  const open = gw.agentUrl('open');
  const attempts = [
    (word) => rpc(open, word),
    (word) => rpc(open, 'vendor/ping', saying(word)),
    (word) => rpc(open, 'SendMessage', saying(word), { headers: { 'x-a2a-gateway-caller': word } }),
    (word) => rpc(open, 'SendMessage', saying(`${word}v`), { headers: { 'a2a-version': word } }),
    (word) => rpc(open, 'SendMessage', { ...saying(word), tenant: word }),
    (word, id) => rpc(open, 'SendStreamingMessage', saying(word), { id }),
    (word) => rpc(gw.agentUrl('keyed'), 'SendMessage', saying(word), as(word)),
    (word) => rpc(gw.agentUrl('keyed'), 'GetTask', { id: word }, as('alice')),
    (word) => rpc(gw.agentUrl(word), 'SendMessage', saying(word)),
    (word) => fetch(`${open}rest/${word}:${word}`, { method: 'POST' }),
    (word) => fetch(`${gw.url}/${word}`),
  ];
  let words = 0;
  async function seriesAfter(rounds) {
    for (const attempt of attempts) await times(rounds, async () => (await attempt(`${MARK}${++words}`, words)).text());
    await expect.poll(() => gw.metric('requests_total')).toBe(words);
    const samples = (await gw.metrics()).filter(({ name }) => name.startsWith('a2a_gateway_'));
    return { samples, series: samples.map(({ name, labels }) => name + JSON.stringify(labels)).sort() };
  }

  const before = await seriesAfter(2);
  const { samples, series } = await seriesAfter(8);
  expect(series).toEqual(before.series);
  expect(series.filter((each) => each.toLowerCase().includes(MARK))).toEqual([]);
  expect(sumOf(samples, 'requests_total', { agent: '_NONE' })).toBe(20);
  expect(sumOf(samples, 'refusals_total', { agent: 'open', reason: 'METHOD_NOT_FOUND' })).toBeGreaterThanOrEqual(10);
  expect(sumOf(samples, 'stream_events_total', { kind: 'unknown' })).toBe(10);
  expect(sumOf(samples, 'tasks_open', { state: 'unknown' })).toBeGreaterThanOrEqual(20);
});
