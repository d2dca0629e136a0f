import { parseBody, requireJsonEncoding } from '../../a2a/json/body.js';
import { memberOf } from '../../a2a/json/raw/open.js';
import { readAhead } from '../../a2a/json/raw/read.js';
import { afterBom } from '../../a2a/json/raw/tokens.js';
import type { RequestHeaders } from '../../model/http.js';
import { Refusal } from '../../model/refusal.js';
import { TINY_BODY_BYTES } from '../../shares/buffers.js';
import { isObject, type JsonObject } from '../../util/json.js';
import type { McpContext } from './context.js';

/** The SDK needs the whole tree, which this keeps to some megabytes and milliseconds. */
const MAX_TOKENS = 100_000;
const TRACE_KEYS = ['traceparent', 'tracestate', 'baggage'];
const HEADER_VALUE = /^[ -~]{1,8192}$/;

/** One JSON-RPC message from an MCP client. */
export interface McpMessage {
  readonly json: JsonObject;
  readonly params: JsonObject;
  /** A tool call's `data` argument, byte for byte. */
  readonly exactData: unknown;
}

export async function readMessage({ head, downstream, share, deps }: McpContext): Promise<McpMessage> {
  const { maxBodySize } = deps.current().settings.mcp;
  requireJsonEncoding(head);
  // A tiny request may be a cancel. The calls that it makes are admitted one by one.
  share.admit(Number(head.headers['content-length']) <= TINY_BODY_BYTES);
  const body = await downstream.readBody(maxBodySize).catch((error) => {
    if (error.reason !== 'BODY_TOO_LARGE') throw error;
    const message = `The request is larger than ${maxBodySize} bytes, the gateway's mcp.maxBodySize. Send large files by URL.`;
    throw new Refusal('BODY_TOO_LARGE', message);
  });
  await share.turn(downstream.signal);
  downstream.signal.throwIfAborted();
  await readAhead(body, share);
  return share.timed(() => {
    const { value, tokens } = parseBody(body);
    if (!isObject(value)) throw new Refusal('INVALID_REQUEST', 'Send one JSON-RPC message. Batches are not supported.');
    if (tokens > MAX_TOKENS) {
      throw new Refusal(
        'INVALID_REQUEST',
        `The request has over ${MAX_TOKENS} keys and values. Send large data as a file.`,
      );
    }
    const json: JsonObject = JSON.parse(body.toString('utf8', afterBom(body)));
    const params = isObject(json.params) ? json.params : {};
    const hasData = memberOf(params.arguments, 'data') !== undefined;
    return { json, params, exactData: hasData ? memberOf(memberOf(value.params, 'arguments'), 'data') : undefined };
  });
}

/** The trace context in `_meta` is that of the tool call, so it replaces the one of the HTTP request. */
export function withTraceContext(headers: RequestHeaders, { params: { _meta: meta } }: McpMessage): RequestHeaders {
  if (!isObject(meta)) return headers;
  const stated = TRACE_KEYS.filter((key) => typeof meta[key] === 'string' && HEADER_VALUE.test(meta[key]));
  const tracestate = stated.includes('traceparent') ? undefined : headers.tracestate;
  return { ...headers, tracestate, ...Object.fromEntries(stated.map((key) => [key, String(meta[key])])) };
}
