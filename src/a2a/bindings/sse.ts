import type { AgentEvent } from '../../model/agent-event.js';
import type { Call } from '../../model/call.js';
import type { Refusal } from '../../model/refusal.js';
import type { Codec, DecodeOptions, Envelope, StreamFormat } from '../codec.js';
import { parseReply, readError, readReply } from '../json/reply.js';
import { readFrame, readFrameAhead } from './sse-frame.js';
import { SseSplitter } from './sse-splitter.js';

export const SSE_HEADERS = { 'content-type': 'text/event-stream' };

/** In JSON a line break can only be white space. */
export function oneLine(json: Buffer): string {
  return json.toString().replace(/[\r\n]/g, ' ');
}

/** Undefined for comments and empty events. */
export function decodeEvent(bytes: Buffer, options?: DecodeOptions): Envelope<AgentEvent> | undefined {
  const { data, isError } = readFrame(bytes);
  if (data.length === 0) return undefined;
  const value = parseReply(data);
  const facts = isError ? readError(value, bytes.length) : readReply(value, bytes.length, options);
  return { facts, bytes, value };
}

/** Agents send a 0.x JSON-RPC error as a bare `data:` line, and some clients lose its type under an event name. */
export function errorEvent(json: string, { dialect }: Pick<Call, 'dialect'>): string {
  return `${dialect.binding === 'jsonrpc' && dialect.version !== '1.0' ? '' : 'event: error\n'}data: ${json}\n\n`;
}

/** Server-sent events, for a binding that writes its errors with `errorJson`. */
export function sseFormat(errorJson: (refusal: Refusal, call: Call) => string): Codec['streamFormat'] {
  const format: StreamFormat = {
    headers: { 'cache-control': 'no-cache, no-transform', 'x-accel-buffering': 'no' },
    // No blank line follows it, because one that comes after any `id:` line crashes older Python clients.
    heartbeat: Buffer.from(': ping\n'),
    splitter: () => new SseSplitter(),
    decodeEvent,
    readAhead: readFrameAhead,
    encodeRefusal: (refusal, call, midEvent) =>
      Buffer.from((midEvent ? '\n\n' : '') + errorEvent(errorJson(refusal, call), call)),
  };
  return ({ 'content-type': type, 'content-encoding': encoding = 'identity' }) =>
    encoding === 'identity' && /^text\/event-stream\s*(?:;|$)/i.test(String(type)) ? format : undefined;
}
