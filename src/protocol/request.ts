import { isUtf8 } from 'node:buffer';
import type { IncomingHttpHeaders } from 'node:http';
import type { Call, Dialect } from '../model/call.js';
import { isObject } from '../model/json.js';
import { Refusal } from '../model/refusal.js';
import { readCall } from './call-params.js';
import { DIALECTS, namedVersion } from './dialects.js';
import { field, foldKey } from './fields.js';
import { type JsonScan, MAX_DEPTH, parseJson, scanJson } from './json-scan.js';
import { isA2aMethod, RPC_METHODS, type RpcMethod } from './methods.js';
import { queryPairs } from './query.js';
import type { RestRoute } from './rest-routes.js';

export interface RawRequest {
  readonly headers: IncomingHttpHeaders;
  /** Without the question mark. */
  readonly query: string;
  readonly body: Buffer;
}

export interface Decoded {
  readonly call: Call;
  /** The parsed body. */
  readonly json: unknown;
}

export function decodeJsonRpc(request: RawRequest, extraMethods: readonly string[]): Decoded {
  const { json, scan } = parseBody(request.body);
  if (!isObject(json)) throw invalid('Send one JSON-RPC request object. Batches are not supported.');
  if (scan.envelopeCollision) throw repeatedKey(scan.envelopeCollision);
  if (scan.idToken === undefined) throw invalid('The request needs an id: a number, or a string of at most 4 KiB.');
  const name = field(json, 'method');
  if (typeof name !== 'string') throw invalid('The request needs a method, as a string.');

  // A slice would keep the whole body's text alive for as long as the call.
  const rpcId = Buffer.from(scan.idToken).toString();
  const method = RPC_METHODS.get(name);
  const dialect = rpcDialect(method, request.headers);
  if (!method) {
    if (extraMethods.includes(name)) return { call: { method: '_OTHER', dialect, rpcId }, json };
    throw new Refusal('METHOD_NOT_FOUND', "This is no A2A method, and it is not among the agent's extraMethods.");
  }
  if (scan.innerCollision) throw repeatedKey(scan.innerCollision);
  return { call: readCall({ operation: method.operation, dialect, rpcId, json, query: request.query }), json };
}

export function decodeRest(request: RawRequest, route: RestRoute): Decoded {
  const { json, scan } = request.body.length > 0 ? parseBody(request.body) : { json: undefined, scan: undefined };
  const collision = scan?.envelopeCollision ?? scan?.innerCollision;
  if (collision) throw repeatedKey(collision);
  return { call: readCall({ ...route, json, query: request.query }), json };
}

/** Enough to answer a JSON-RPC request that was not decoded, from however much of its body there is. */
export function glimpseJsonRpc(start: Buffer, headers: IncomingHttpHeaders): Call {
  const { methods, idToken, envelopeCollision } = scanJson(start.toString());
  const method = RPC_METHODS.get(methods[0] ?? '');
  const isOneId = idToken !== undefined && envelopeCollision !== 'id' && parseJson(idToken) !== undefined;
  const isBatch = /^\s*\[/.test(start.toString('latin1', 0, 64));
  return {
    method: method?.operation ?? '_OTHER',
    dialect: rpcDialect(method, headers),
    rpcId: isOneId && !isBatch ? Buffer.from(idToken).toString() : undefined,
  };
}

/** Whether an agent that answers JSON-RPC on every path might take this request for an A2A call. */
export function mightBeA2aCall({ query, body }: RawRequest): boolean {
  if (queryPairs(query).some(([name, value]) => foldKey(name) === 'method' && isA2aMethod(value))) return true;
  // Without its zero bytes and byte order mark, UTF-16 or UTF-32 JSON scans like UTF-8.
  const text = body.toString().replaceAll('\0', '');
  if (!/^[\s\ufffd]*[{[]/.test(text)) return false;
  const { methods, tooDeep } = scanJson(text);
  return tooDeep || methods.some(isA2aMethod);
}

function rpcDialect(method: RpcMethod | undefined, headers: IncomingHttpHeaders): Dialect {
  if (method?.version) return DIALECTS.jsonrpc[method.version];
  const named = namedVersion(headers['a2a-version']);
  return DIALECTS.jsonrpc[method && named === '1.0' ? '0.3' : named];
}

function parseBody(body: Buffer): { json: unknown; scan: JsonScan } {
  const text = body.toString();
  const scan = scanJson(text);
  if (scan.tooDeep) throw invalid(`The body is nested more than ${MAX_DEPTH} levels deep. Flatten it.`);
  const json = isUtf8(body) ? parseJson(text) : undefined;
  if (json === undefined) {
    throw new Refusal('PARSE_ERROR', 'The body is not JSON. Send one JSON value in UTF-8, with no byte order mark.');
  }
  return { json, scan };
}

function invalid(message: string): Refusal {
  return new Refusal('INVALID_REQUEST', message);
}

function repeatedKey(key: string): Refusal {
  return invalid(`The key ${JSON.stringify(key.slice(0, 64))} appears twice, in some spelling. Give it once.`);
}
