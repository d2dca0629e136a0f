// A cheap A2A 1.0 agent: every send is a fresh task. Its streams stay idle until the benchmark gives an order.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { listen } from '../../examples/servers.js';
import { atRate, nowMs } from '../clock.js';
import { takeOrders } from './orders.js';

const ANSWER = 'Sunny and 24 degrees, with a light breeze from the west and no rain before the weekend. '.repeat(3);
const streams = new Set();
const hosts = [];
let keys;
let slowSends = 0;

const status = (state) => ({ state: `TASK_STATE_${state}`, timestamp: new Date().toISOString() });
const envelope = (id, result) => JSON.stringify({ jsonrpc: '2.0', id, result });

function sendJson(response, text) {
  response.writeHead(200, { 'content-type': 'application/json', 'content-length': Buffer.byteLength(text) }).end(text);
}

const card = (url) => ({
  name: 'Bench',
  description: 'Answers at once.',
  version: '1.0.0',
  supportedInterfaces: [{ url: `${url}/`, protocolBinding: 'JSONRPC', protocolVersion: '1.0' }],
  capabilities: { streaming: true },
  securitySchemes: { token: { httpAuthSecurityScheme: { scheme: 'Bearer' } } },
  securityRequirements: [{ schemes: { token: { list: [] } } }],
  defaultInputModes: ['text/plain'],
  defaultOutputModes: ['text/plain'],
  skills: [],
});

async function answer(request, response, body) {
  const { id, method, params } = JSON.parse(body);
  if (method === 'GetTask') return sendJson(response, envelope(id, { id: params.id, status: status('COMPLETED') }));
  const ids = { taskId: randomUUID(), contextId: randomUUID() };
  if (method === 'SendStreamingMessage') {
    // Traefik now and then cuts off a stream that begins before it has closed the request's body.
    if (request.headers['x-forwarded-server']) await sleep(20);
    return openStream(response, id, ids, params.message);
  }

  const { replyBytes, afterMs, delegate, tokens } = params.metadata ?? {};
  if (afterMs) {
    slowSends++;
    await sleep(afterMs);
  }
  if (delegate) await callOn(delegate, request.headers.traceparent);
  const task = {
    id: ids.taskId,
    contextId: ids.contextId,
    status: status('COMPLETED'),
    artifacts: [{ artifactId: 'answer', parts: [{ text: replyBytes ? 'x'.repeat(replyBytes) : ANSWER }] }],
    metadata: { messageId: params.message.messageId, receivedBytes: body.length },
  };
  if (tokens) task.metadata.adk_usage_metadata = { promptTokenCount: tokens, candidatesTokenCount: tokens };
  sendJson(response, envelope(id, { task }));
}

async function callOn({ url, authorization, params }, traceparent) {
  const headers = { authorization, traceparent, 'a2a-version': '1.0', 'content-type': 'application/json' };
  const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'SendMessage', params });
  await (await fetch(url, { method: 'POST', headers, body })).text();
}

function complete(stream) {
  stream.send({ statusUpdate: { ...stream.ids, status: status('COMPLETED') } });
  stream.response.end();
  streams.delete(stream);
}

function openStream(response, id, ids, message) {
  const stream = { ids, response, sent: 0, send: (result) => response.write(`data: ${envelope(id, result)}\n\n`) };
  streams.add(stream);
  response.on('close', () => streams.delete(stream));
  response.writeHead(200, { 'content-type': 'text/event-stream', 'cache-control': 'no-cache' });
  stream.send({ task: { id: ids.taskId, contextId: ids.contextId, status: status('WORKING') } });
  if (message.parts[0].text === 'Finish at once') complete(stream);
}

function serve(request, response) {
  if (request.method === 'GET')
    return sendJson(response, JSON.stringify(request.url === '/keys' ? keys : card(`http://${request.headers.host}`)));
  const chunks = [];
  request.on('data', (chunk) => chunks.push(chunk)).on('end', () => answer(request, response, Buffer.concat(chunks)));
}

/** To a proxy, each port is a host of its own. */
async function urlsOfHosts(count) {
  while (hosts.length < count) {
    const host = await listen(serve);
    // Connections last through the other proxies' turns, as they would under steady traffic.
    host.server.keepAliveTimeout = 3_600_000;
    hosts.push(host);
  }
  return hosts.slice(0, count).map(({ url }) => url);
}

takeOrders({
  async start(jwks) {
    keys = jwks;
    return (await urlsOfHosts(1))[0];
  },
  hosts: urlsOfHosts,
  /** Sends artifact chunks to the open streams in turn, one write each. */
  async emit({ count, rate, bytes }) {
    const open = [...streams];
    const parts = [{ text: 'x'.repeat(bytes) }];
    await atRate(rate, count, (index) => {
      const stream = open[index % open.length];
      const metadata = { index: stream.sent++, sentAt: nowMs() };
      stream.send({
        artifactUpdate: { ...stream.ids, artifact: { artifactId: 'answer', parts }, append: true, metadata },
      });
    });
  },
  complete: () => streams.forEach(complete),
  slowSends: () => slowSends,
  openStreams: () => streams.size,
  closeIdleConnections: () => hosts.map(({ server }) => server.closeIdleConnections()),
});
