import { json } from 'node:stream/consumers';
import { createParser } from 'eventsource-parser';
import { listen } from '../../examples/servers.js';
import { cleanUp } from './cleanup.js';

export { freePort } from '../../examples/servers.js';

/**
 * A loopback server that ends with the test. `requests` holds `{ method, url, headers, rawHeaders, body, closed }` for
 * each request, where `body` is the text received so far. Options: `port`, `tls`, `takesProbes`.
 *
 * A gateway probes an agent whenever a busy machine delays an answer, so its probes are kept apart, in `probes`. They
 * are answered as a sound agent would, and reach `handler` only with `takesProbes`.
 */
export async function server(handler, { takesProbes = false, ...options } = {}) {
  const [requests, probes] = [[], []];
  const running = await listen((request, response) => {
    (isProbe(request) ? probes : requests).push(record(request, response));
    if (isProbe(request) && !takesProbes) void answerProbe(request, response);
    else handler(request, response);
  }, options);
  cleanUp(running.stop);
  return { ...running, requests, probes };
}

export const isProbe = ({ headers }) => headers['user-agent'] === 'a2a-gateway probe';

async function answerProbe(request, response) {
  const call = await json(request).catch(() => undefined);
  const message = 'Task not found';
  if (call) sendJson(response, { jsonrpc: '2.0', id: call.id, error: { code: -32001, message } });
  else sendJson(response, { error: { code: 404, message } }, 404);
}

function record(request, response) {
  const chunks = [];
  // Listening for 'data' would start the flow before the handler is ready to read.
  const push = request.push.bind(request);
  request.push = (chunk) => {
    if (chunk) chunks.push(chunk);
    return push(chunk);
  };
  const { method, url, headers, rawHeaders } = request;
  const entry = {
    method,
    url,
    headers,
    rawHeaders,
    closed: false,
    get body() {
      return Buffer.concat(chunks).toString();
    },
  };
  response.once('close', () => {
    entry.closed = true;
  });
  return entry;
}

export function sendJson(response, value, status = 200) {
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(value));
}

/** Sends a JSON-RPC request and resolves to the Response. A 1.0 method gets its version header. */
export function rpc(url, method, params = {}, { id = 1, headers = {}, ...init } = {}) {
  return fetch(url, {
    method: 'POST',
    headers: { 'content-type': 'application/json', ...(!method.includes('/') && { 'a2a-version': '1.0' }), ...headers },
    body: JSON.stringify({ jsonrpc: '2.0', id, method, params }),
    ...init,
  });
}

/** The parsed data of each event of a Response, as it arrives. */
export async function* sseEvents(response) {
  const ready = [];
  const parser = createParser({ onEvent: ({ data }) => ready.push(JSON.parse(data)) });
  for await (const text of response.body.pipeThrough(new TextDecoderStream())) {
    parser.feed(text);
    yield* ready.splice(0);
  }
}

export async function collect(stream) {
  const items = [];
  for await (const item of stream) items.push(item);
  return items;
}
