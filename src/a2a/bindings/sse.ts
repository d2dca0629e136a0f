import type { AgentEvent } from '../../model/agent-event.js';
import type { Call } from '../../model/call.js';
import type { DecodeOptions, Envelope } from '../codec.js';
import { parseReply, readError, readReply } from '../json/reply.js';
import { readFrame } from './sse-frame.js';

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
