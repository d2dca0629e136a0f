import { once } from 'node:events';
import { request } from 'node:http';
import { connect } from 'node:net';
import { text as readText } from 'node:stream/consumers';
import { API_KEY_SECURITY, scriptedAgent } from '../../support/agents.js';
import { cleanUp } from '../../support/cleanup.js';
import { gateway } from '../../support/gateway.js';

export const KEY = { 'x-api-key': 'the-key-of-the-app' };
export const OWNED = { security: API_KEY_SECURITY };
const PUBLIC = { security: { requirements: [] } };
export const HELLO = { message: { messageId: 'm1', role: 'ROLE_USER', parts: [{ text: 'hello' }] } };

export const task = (state, id = 't1') => ({ id, contextId: `of-${id}`, status: { state } });
export const update = (state, id = 't1') => ({
  statusUpdate: { taskId: id, contextId: `of-${id}`, status: { state } },
});
export const event = (result, end = '\n\n') => `data: ${JSON.stringify({ jsonrpc: '2.0', id: 1, result })}${end}`;
export const openStream = (response) => response.writeHead(200, { 'content-type': 'text/event-stream' });

/** A gateway before one scripted agent, which it serves at `url`. */
export async function proxied(handler, settings = {}, { card, takesProbes, ...config } = {}) {
  const agent = await scriptedAgent(handler, card, { takesProbes });
  const gw = await gateway({
    consumers: { app: { apiKeys: [KEY['x-api-key']] } },
    ...config,
    agents: { a: { url: agent.url, ...(!card?.securitySchemes && PUBLIC), ...settings } },
  });
  return { agent, gw, url: gw.agentUrl('a') };
}

/** Unlike fetch, this sends the path and headers as given, and follows no redirect. */
export async function send(url, { method = 'POST', headers, body } = {}) {
  const [, origin, path] = /^(\w+:\/\/[^/]+)(.*)$/.exec(url);
  const [reply] = await once(request(origin, { path, method, headers }).end(body), 'response');
  const text = await readText(reply);
  return { status: reply.statusCode, headers: reply.headers, text, reason: /"reason":"(\w+)"/.exec(text)?.[1] };
}

/** A bare connection, for what HTTP clients refuse to send. `received` is the text so far. */
export async function wire(port, text) {
  const socket = connect(port, '127.0.0.1').on('error', () => {});
  cleanUp(() => socket.destroy());
  await once(socket, 'connect');
  const connection = { socket, received: '' };
  socket.setEncoding('utf8').on('data', (more) => {
    connection.received += more;
  });
  socket.write(text);
  return connection;
}

export const head = (start, ...lines) => [`${start} HTTP/1.1`, 'Host: gateway.test', ...lines, '', ''].join('\r\n');
