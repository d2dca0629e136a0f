import { type Call, isStreaming, type Operation } from '../../model/call.js';
import type { ModelCodec } from '../codec.js';
import { versionHeaders } from '../dialects.js';
import { jsonReply } from '../json/errors.js';
import { field } from '../json/fields.js';
import { RPC_METHODS } from '../json/methods.js';
import { rawJson, writeJson } from '../json/raw/write.js';
import { resultOf } from '../json/reply.js';
import { readA2aError, writeRpcError } from '../translate/errors.js';
import type { Losses } from '../translate/losses.js';
import type { A2aReply } from '../translate/model.js';
import { readParams, readResult } from '../translate/read-operations.js';
import { writeParams, writeResult } from '../translate/write-operations.js';
import { errorEvent, oneLine, SSE_HEADERS } from './sse.js';
import { dataEvent } from './sse-frame.js';

const LEGACY_METHODS = new Map<Operation, string>(
  [...RPC_METHODS].flatMap(([name, { operation, version }]) => (version ? [] : [[operation, name] as const])),
);

/** JSON-RPC to and from the 1.0 model. */
export const jsonRpcModel: ModelCodec = {
  streamHeaders: SSE_HEADERS,

  readRequest: ({ facts, value }, _head, losses) => readParams(field(value, 'params') ?? undefined, facts, losses),

  encodeRequest(request, dialect, losses, rpcId = '"a2a-gateway"') {
    const { operation } = request;
    const method = dialect.version === '1.0' ? operation : LEGACY_METHODS.get(operation);
    const takesNone = operation === 'GetExtendedAgentCard' && dialect.version !== '1.0';
    const params = takesNone ? undefined : writeParams(request, dialect, losses);
    const body = writeJson({ jsonrpc: '2.0', id: rawJson(rpcId), method, params });
    const headers = { ...versionHeaders(dialect, operation), 'content-type': 'application/json' };
    return { method: 'POST', path: '', query: '', headers, body };
  },

  readReply({ facts, value }, call, status, losses) {
    if (facts.kind === 'error') return { error: readA2aError(value, status) };
    return value === undefined ? undefined : readResult(resultOf(value), call, losses);
  },

  encodeReply(reply, call, losses) {
    const status = reply.error?.status ?? 200;
    const isJson = status !== 200 || call.dialect.version === '1.0' || !isStreaming(call.method);
    if (isJson) return jsonReply(status, responseJson(reply, call, losses));
    // 0.x clients report a JSON answer to a streaming call as a content-type error.
    return { status, headers: SSE_HEADERS, body: this.encodeEvent(reply, call, losses) };
  },

  encodeEvent(reply, call, losses) {
    const json = responseJson(reply, call, losses);
    return reply.error ? Buffer.from(errorEvent(oneLine(json), call)) : dataEvent(json);
  },
};

function responseJson(reply: A2aReply, call: Call, losses: Losses): Buffer {
  const error = reply.error && writeRpcError(reply.error, call.dialect.version);
  const result = error ? undefined : writeResult(reply, call, losses);
  return writeJson({ jsonrpc: '2.0', id: rawJson(call.rpcId ?? 'null'), result, error });
}
