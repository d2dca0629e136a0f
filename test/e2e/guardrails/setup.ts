import { randomUUID } from 'node:crypto';
import { json } from 'node:stream/consumers';
import { codecFor, loadGrpc } from '../../../src/a2a/codecs.js';
import { DIALECTS as ALL } from '../../../src/a2a/dialects.js';
import { Losses } from '../../../src/a2a/translate/losses.js';
import { readTrailerFrame, TRAILERS } from '../../../src/util/grpc-frames.js';
import { plainCard, scriptedAgent } from '../../support/agents.js';
import { framed, rawClient, rawGrpcServer } from '../../support/grpc.js';
import { sendJson, server } from '../../support/http.js';

export const DIALECTS = ['1.0', '0.3'].flatMap((version) => ['jsonrpc', 'rest', 'grpc'].map((it) => ALL[it][version]));

/** An obviously fake secret that says where it was planted. */
export const secret = (place = 'x') => ['FAKE', 'KEY', place, 'END'].join('_');
const SECRETS = new RegExp(secret('([a-zA-Z]+)'), 'g');

/** The places whose secrets are in this text. */
export const foundIn = (text) => [...new Set(Array.from(text.matchAll(SECRETS), ([, place]) => place))].sort();

export function redacting({ parts }) {
  const clean = (text) => text.replace(SECRETS, '[redacted]');
  const raw = ({ raw }) => raw && { raw: btoa(clean(atob(raw))) };
  const changed = parts.map((part) => ({ ...JSON.parse(clean(JSON.stringify(part))), ...raw(part) }));
  return JSON.stringify(changed) === JSON.stringify(parts) ? { action: 'pass' } : { action: 'replace', parts: changed };
}

/** A hook that answers with `hook.decide(check, response)`, unless that returns nothing. `checks` is what it got. */
export async function hookServer() {
  const hook = { decide: redacting, checks: [] };
  const running = await server(async (request, response) => {
    const check = await json(request);
    hook.checks.push(check);
    const answer = await hook.decide(check, response);
    if (answer) sendJson(response, answer);
  });
  return Object.assign(hook, running);
}

/**
 * An agent of all six dialects. It answers with `agent.say(call)`: a reply in the 1.0 model, or a list of events.
 * `agent.raw`, if set, answers JSON calls instead. `agent.headers` go with every reply.
 */
export async function puppet() {
  await loadGrpc();
  const agent = { say: undefined, raw: undefined, headers: {} };
  function encode(call) {
    const [codec, said] = [codecFor(call), agent.say(call)];
    if (!Array.isArray(said)) return codec.encodeReply(said, call, new Losses());
    const body = Buffer.concat(said.map((event) => codec.encodeEvent(event, call, new Losses())));
    return { status: 200, headers: codec.streamHeaders, body };
  }
  const grpc = await rawGrpcServer(({ headers, message, stream, start, end }) => {
    const calls = DIALECTS.filter(({ binding }) => binding === 'grpc').flatMap((dialect) =>
      Object.keys(PARAMS).flatMap((method) =>
        method === 'ListTasks' && dialect.version !== '1.0' ? [] : { method, dialect },
      ),
    );
    const call = calls.find((it) => encodeCall(it, 't').path === headers[':path']);
    const { body } = encode(codecFor(call).decodeRequest({}, message, {}).facts);
    start(agent.headers);
    let at = 0;
    while (at < body.length && body[at] !== TRAILERS) at += 5 + body.readUInt32BE(at + 1);
    if (at > 0) stream.write(body.subarray(0, at));
    end({ ...agent.headers, ...(at < body.length ? readTrailerFrame(body.subarray(at)) : { 'grpc-status': 0 }) });
  });
  const card = (url) => {
    const own = plainCard(url);
    const more = ['1.0', '0.3'].map((protocolVersion) => ({
      url: grpc.address,
      protocolBinding: 'GRPC',
      protocolVersion,
    }));
    more.push({ url: `${url}/rest`, protocolBinding: 'HTTP+JSON', protocolVersion: '1.0', tenant: 'acme' });
    const capabilities = { ...own.capabilities, extendedAgentCard: true };
    return { ...own, capabilities, supportedInterfaces: [...own.supportedInterfaces, ...more] };
  };
  const running = await scriptedAgent((exchange) => {
    if (agent.raw) return agent.raw(exchange);
    const { request, response, body } = exchange;
    const [, base, path, query = ''] = /^\/(rpc|rest)([^?]*)(?:\?(.*))?/.exec(request.url);
    const codec = codecFor({ dialect: { binding: base === 'rpc' ? 'jsonrpc' : 'rest' } });
    const reply = encode(
      codec.decodeRequest({ method: request.method, headers: request.headers, path, query }, body, {}).facts,
    );
    response.writeHead(reply.status, { ...agent.headers, ...reply.headers }).end(reply.body);
  }, card);
  return Object.assign(agent, running, { grpc, card: card(running.url) });
}

const send = () => ({ message: { messageId: randomUUID(), role: 'ROLE_USER', parts: [{ text: 'hello' }] } });
const PARAMS = {
  SendMessage: send,
  SendStreamingMessage: send,
  GetTask: (id) => ({ id }),
  CancelTask: (id) => ({ id }),
  SubscribeToTask: (id) => ({ id }),
  ListTasks: () => ({ includeArtifacts: true }),
  GetTaskPushNotificationConfig: (taskId) => ({ taskId, id: 'c' }),
  CreateTaskPushNotificationConfig: (taskId) => ({ taskId, id: 'c', url: 'http://webhook.invalid' }),
  GetExtendedAgentCard: () => ({}),
};

function encodeCall(call, id, params) {
  const request = { operation: call.method, params: { ...PARAMS[call.method](id), ...params } };
  return codecFor(call).encodeRequest(request, call.dialect, new Losses());
}

/** Calls in any dialect, and resolves to all that came back as text: headers, body and trailers. */
export function caller(site) {
  const client = site.grpcPort && rawClient(site.grpcPort);
  return async (name, dialect, operation, { id = randomUUID(), params, headers: own } = {}) => {
    const { method, path, query, headers, body } = encodeCall({ method: operation, dialect }, id, params);
    if (dialect.binding === 'grpc') {
      const reply = await client.call(path, framed(body), { ':authority': `${name}.agents.test`, ...own });
      const details = atob(reply.headers['grpc-status-details-bin'] ?? '');
      return [JSON.stringify(reply.headers), details, reply.body.toString('latin1')].join('\n');
    }
    const url = site.agentUrl(name) + (dialect.binding === 'rest' ? `rest${path}?${query}` : '');
    const response = await fetch(url, { method, headers: { ...headers, ...own }, body });
    const text = await response.text();
    const files = Array.from(text.matchAll(/"(?:raw|bytes|fileWithBytes)":"([^"]*)"/g), ([, raw]) => atob(raw));
    return [response.status, JSON.stringify([...response.headers]), text, ...files].join('\n');
  };
}
