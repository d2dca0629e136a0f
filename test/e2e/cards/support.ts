import { text } from 'node:stream/consumers';
import { request } from 'undici';
import { rpc, sendJson, server } from '../../support/http.js';

export const API_KEY = 'billing-key-0123456789';
export const CONSUMERS = { billing: { apiKeys: [API_KEY] } };
export const WITH_KEY = { 'x-api-key': API_KEY };
export const AS_MODERN = { 'a2a-version': '1.0' };

const MESSAGE = { kind: 'message', messageId: 'm', role: 'agent', parts: [] };

/** A GET that, unlike fetch, may set Host and adds no cache headers of its own. */
export async function get(url, headers = {}, method = 'GET') {
  const reply = await request(url, { method, headers });
  const body = await reply.body.text();
  return { status: reply.statusCode, headers: reply.headers, body, json: body ? JSON.parse(body) : undefined };
}

export const cardOf = (gw, name, headers) => get(`${gw.agentUrl(name)}.well-known/agent-card.json`, headers);

export const send = (url, headers) => rpc(url, 'message/send', { message: { ...MESSAGE, role: 'user' } }, { headers });

/**
 * Serves `card`, which a test may replace, and answers all else with a message. A function gets the request, and a
 * number is a status. `calls()` gives the method and URL of all that was not for a card.
 */
export async function agentWith(card, { path = '/.well-known/agent-card.json', ...options } = {}) {
  const isForCard = ({ url }) => url === path || url.includes('/.well-known/');
  const agent = await server(async (incoming, response) => {
    if (!isForCard(incoming)) {
      await text(incoming);
      return sendJson(response, { jsonrpc: '2.0', id: 1, result: MESSAGE });
    }
    const answer = incoming.url !== path ? 404 : typeof agent.card === 'function' ? agent.card(incoming) : agent.card;
    if (typeof answer === 'number') sendJson(response, {}, answer);
    else sendJson(response, answer);
  }, options);
  const calls = () => agent.requests.filter((it) => !isForCard(it)).map(({ method, url }) => `${method} ${url}`);
  return Object.assign(agent, { card, calls });
}
