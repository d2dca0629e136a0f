import { STATUS_CODES } from 'node:http';
import { type Call, type Dialect, isStreaming } from '../../model/call.js';
import { Refusal } from '../../model/refusal.js';
import { isObject, type RawJson } from '../../util/json.js';
import { runAtOnce } from '../../util/turns.js';
import type { Codec, RequestHead } from '../codec.js';
import { DIALECTS, namedVersion, requireKnownVersion, versionHeaders } from '../dialects.js';
import { parseBody, refuseRepeatedKey, requireJsonEncoding } from '../json/body.js';
import { readCall } from '../json/call-params.js';
import { jsonReply, RPC_CODES, rpcError } from '../json/errors.js';
import { field } from '../json/fields.js';
import { RPC_METHODS, type RpcMethod } from '../json/methods.js';
import { readAhead } from '../json/raw/read.js';
import { rawJson, writeJson } from '../json/raw/write.js';
import { decodeReply } from '../json/reply.js';
import { MAX_RPC_ID_BYTES, scanEnvelope } from '../json/scan.js';
import { jsonStreams } from './json-stream.js';
import { jsonRpcModel } from './jsonrpc-model.js';
import { errorEvent } from './sse.js';

export const jsonRpcCodec: Codec = {
  ...jsonRpcModel,
  checkHead: requireJsonEncoding,
  ...jsonStreams(errorJson),
  decodeReply,
  readAhead,

  guessCall: (head) => ({ method: '_OTHER', dialect: dialectOf(undefined, head) }),

  guessFromBody(head, start) {
    const { method: name = '', idToken: rpcId } = runAtOnce(scanEnvelope(start));
    const method = RPC_METHODS.get(name);
    return { method: method?.operation ?? '_OTHER', dialect: dialectOf(method, head), rpcId };
  },

  decodeRequest(head, bytes, { extraMethods }) {
    const { value, id, envelopeCollision, innerCollision } = parseBody(bytes);
    if (!isObject(value)) throw invalid('Send one JSON-RPC request object. Batches are not supported.');
    refuseRepeatedKey(envelopeCollision);
    const rpcId = rpcIdOf(id);
    const name = field(value, 'method');
    if (typeof name !== 'string') throw invalid('The request needs a method, as a string.');

    const method = RPC_METHODS.get(name);
    const dialect = dialectOf(method, head);
    if (!method) {
      if (extraMethods?.includes(name)) return { facts: { method: '_OTHER', dialect, rpcId }, bytes, value };
      throw new Refusal('METHOD_NOT_FOUND', "This is no A2A method, and it is not among the agent's extraMethods.");
    }
    refuseRepeatedKey(innerCollision);
    if (method.operation === 'ListTasks') requireKnownVersion(head);
    const facts = readCall({ operation: method.operation, dialect, rpcId, json: value, query: head.query });
    return { facts, bytes, value };
  },

  encodeRefusal(refusal, call) {
    const { reason, status, headers } = refusal;
    // Some clients show the message and hide the status.
    if (!RPC_CODES[reason]) {
      return jsonReply(status, errorJson(refusal, call, `HTTP ${status} ${STATUS_CODES[status]}: `), headers);
    }
    const json = errorJson(refusal, call);
    if (call.dialect.version === '1.0' || !isStreaming(call.method)) return jsonReply(200, json, headers);
    // 0.x clients report a JSON answer to a streaming call as a content-type error.
    return { status: 200, headers: { ...headers, 'content-type': 'text/event-stream' }, body: errorEvent(json, call) };
  },

  encodeResult: (result, call) =>
    jsonReply(200, writeJson({ jsonrpc: '2.0', id: rawJson(call.rpcId ?? 'null'), result })),

  encodeGetTask({ id, dialect, tenant, historyLength }) {
    const method = dialect.version === '1.0' ? 'GetTask' : 'tasks/get';
    const request = { jsonrpc: '2.0', id: 'a2a-gateway', method, params: { id, tenant, historyLength } };
    const headers = { ...versionHeaders(dialect), 'content-type': 'application/json' };
    return { method: 'POST', path: '', query: '', headers, body: Buffer.from(JSON.stringify(request)) };
  },
};

/** Some agents answer a request that has no id, or a null one, so it is checked like any other. */
function rpcIdOf(id: RawJson | undefined): string | undefined {
  const token = id && id.size <= MAX_RPC_ID_BYTES + 2 ? id.toString() : '';
  if (!id || token === 'null') return undefined;
  if (/^["\d-]/.test(token)) return token;
  throw invalid("The request's id must be a number, or a string of at most 4 KiB.");
}

function dialectOf(method: RpcMethod | undefined, { headers }: RequestHead): Dialect {
  if (method?.version) return DIALECTS.jsonrpc[method.version];
  const named = namedVersion(headers['a2a-version']);
  return DIALECTS.jsonrpc[method && named === '1.0' ? '0.3' : named];
}

/** The id is repeated as the caller wrote it, since parsing rounds large numbers. */
function errorJson(refusal: Refusal, { rpcId, dialect }: Call, prefix?: string): string {
  return `{"jsonrpc":"2.0","id":${rpcId ?? null},"error":${JSON.stringify(rpcError(refusal, dialect.version, prefix))}}`;
}

function invalid(message: string): Refusal {
  return new Refusal('INVALID_REQUEST', message);
}
