import { createParser, type EventSourceMessage } from 'eventsource-parser';
import type { AgentEvent } from '../../model/agent-event.js';
import type { Call } from '../../model/call.js';
import type { Refusal } from '../../model/refusal.js';
import type { Codec, DecodeOptions, Envelope, StreamFormat } from '../codec.js';
import { readError, readReply } from '../json/reply.js';
import { parseJson } from '../json/scan.js';
import { SseSplitter } from './sse-splitter.js';

const utf8 = new TextDecoder();
let parsed: EventSourceMessage | undefined;
// One parser serves every stream, since it is only ever fed whole frames.
const parser = createParser({
  onEvent: (message) => {
    parsed = message;
  },
});

function parseFrame(frame: Buffer): EventSourceMessage | undefined {
  const text = utf8.decode(frame);
  parser.feed(text.endsWith('\n\n') ? text : `${text}\n\n`);
  parser.reset();
  const message = parsed;
  parsed = undefined;
  return message;
}

/** Undefined for comments and empty events. */
export function decodeEvent(bytes: Buffer, options?: DecodeOptions): Envelope<AgentEvent> | undefined {
  const message = parseFrame(bytes);
  if (!message?.data) return undefined;
  const value = parseJson(message.data);
  const facts = message.event === 'error' ? readError(value, bytes.length) : readReply(value, bytes.length, options);
  return { facts, bytes, value };
}

export function errorEvent(json: string): string {
  return `event: error\ndata: ${json}\n\n`;
}

/** Server-sent events, for a binding that writes its errors with `errorJson`. */
export function sseFormat(errorJson: (refusal: Refusal, call: Call) => string): Codec['streamFormat'] {
  const format: StreamFormat = {
    headers: { 'cache-control': 'no-cache, no-transform', 'x-accel-buffering': 'no' },
    // No blank line follows it, because one that comes after any `id:` line crashes older Python clients.
    heartbeat: Buffer.from(': ping\n'),
    splitter: () => new SseSplitter(),
    decodeEvent,
    encodeRefusal: (refusal, call, midEvent) =>
      Buffer.from((midEvent ? '\n\n' : '') + errorEvent(errorJson(refusal, call))),
  };
  return ({ 'content-type': type, 'content-encoding': encoding = 'identity' }) =>
    encoding === 'identity' && /^text\/event-stream\s*(?:;|$)/i.test(String(type)) ? format : undefined;
}
