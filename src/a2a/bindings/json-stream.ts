import type { AgentEvent } from '../../model/agent-event.js';
import type { Call } from '../../model/call.js';
import type { HeaderMap } from '../../model/http.js';
import type { Refusal } from '../../model/refusal.js';
import type { Meter } from '../../util/turns.js';
import type { Codec, DecodeOptions, Envelope, Frame, Splitter, StreamFormat } from '../codec.js';
import { Parser } from '../json/raw/parser.js';
import { afterSpace } from '../json/raw/read.js';
import { afterBom, OPEN_OBJECT } from '../json/raw/tokens.js';
import { readReply } from '../json/reply.js';
import { decodeRecord, LF, RECORD_SEPARATOR, RecordSplitter, readRecordAhead } from './records.js';
import { decodeEvent, errorEvent } from './sse.js';
import { readFrameAhead } from './sse-frame.js';
import { SseSplitter } from './sse-splitter.js';

const SSE_TYPE = /^text\/event-stream\s*(?:;|$)/i;
const RECORDS_TYPE = /^application\/(?:(?:x-)?(?:nd-?json|jsonl(?:ines)?)|json-seq|stream\+json)\s*(?:;|$)/i;
const SSE_STARTS = ['data:', 'event:', 'id:', 'retry:', ':'];
const HEADERS = { 'cache-control': 'no-cache, no-transform', 'x-accel-buffering': 'no' };
// No blank line follows it, because one that comes after any `id:` line crashes older Python clients.
const PING = Buffer.from(': ping\n');
const NO_BYTES = Buffer.alloc(0);

type ErrorJson = (refusal: Refusal, call: Call) => string;

/** The streams of a binding that writes its errors with `errorJson`. */
export function jsonStreams(errorJson: ErrorJson): Pick<Codec, 'streamFormat' | 'streamFormatOf'> {
  const isReadable = (headers: HeaderMap) => (headers['content-encoding'] ?? 'identity') === 'identity';
  return {
    streamFormat(headers) {
      const type = String(headers['content-type']);
      if (type === 'application/json' || !isReadable(headers)) return undefined;
      if (SSE_TYPE.test(type)) return new JsonStream(errorJson, false);
      return RECORDS_TYPE.test(type) ? new JsonStream(errorJson, true) : undefined;
    },
    streamFormatOf: (headers, start, isAll) =>
      isReadable(headers) && startsStream(headers, start, isAll) ? new JsonStream(errorJson, false) : undefined,
  };
}

/** Whether these bytes show a stream, and not one JSON reply or an error page. */
function startsStream(headers: HeaderMap, bytes: Buffer, isAll: boolean): boolean {
  const first = afterSpace(bytes, afterBom(bytes), bytes.length);
  if (bytes[first] === RECORD_SEPARATOR) return true;
  if (bytes[first] !== OPEN_OBJECT) {
    const text = bytes.toString('latin1', first, first + 6);
    return SSE_STARTS.some((start) => text.startsWith(start));
  }
  const parser = new Parser(bytes, first, bytes.length);
  parser.advance(bytes.length);
  // A first record too long to wait for: only its label says whether more may follow.
  if (!parser.isComplete) return isAll && parser.at >= bytes.length && !/json/i.test(String(headers['content-type']));
  const next = afterSpace(bytes, parser.at, bytes.length);
  if (bytes[next] === RECORD_SEPARATOR) return true;
  if (!bytes.subarray(parser.at, next).includes(LF)) return false;
  // Many servers end a single reply with a line feed, but they know its length, or it is an error.
  return next < bytes.length || (!headers['content-length'] && readReply(parser.value, 0).kind !== 'error');
}

/** One stream of server-sent events or of JSON records. Labels lie, so its first bytes say which. */
class JsonStream implements StreamFormat, Splitter {
  readonly headers = HEADERS;
  readonly #errorJson: ErrorJson;
  #splitter: SseSplitter | RecordSplitter;
  #hasBegun = false;

  constructor(errorJson: ErrorJson, expectsRecords: boolean) {
    this.#errorJson = errorJson;
    this.#splitter = expectsRecords ? new RecordSplitter() : new SseSplitter();
  }

  /** Records have no padding that every client skips. */
  get heartbeat(): Buffer {
    return this.#splitter instanceof RecordSplitter ? NO_BYTES : PING;
  }

  get heldBytes(): number {
    return this.#splitter.heldBytes;
  }

  splitter(): Splitter {
    return this;
  }

  push(chunk: Buffer, maxBytes: number): Frame[] {
    if (!this.#hasBegun && this.heldBytes === 0) {
      const first = chunk[afterSpace(chunk, afterBom(chunk), chunk.length)];
      this.#hasBegun = first !== undefined;
      if (first === OPEN_OBJECT || first === RECORD_SEPARATOR) this.#splitter = new RecordSplitter();
      else if (this.#hasBegun && this.#splitter instanceof RecordSplitter) this.#splitter = new SseSplitter();
    }
    return this.#splitter.push(chunk, maxBytes);
  }

  takeHeld(): Buffer | undefined {
    return this.#splitter.takeHeld();
  }

  readAhead(frame: Buffer, meter?: Meter): Promise<void> | undefined {
    return this.#splitter instanceof RecordSplitter ? readRecordAhead(frame, meter) : readFrameAhead(frame, meter);
  }

  decodeEvent(frame: Buffer, options: DecodeOptions): Envelope<AgentEvent> | undefined {
    return this.#splitter instanceof RecordSplitter ? decodeRecord(frame, options) : decodeEvent(frame, options);
  }

  encodeRefusal(refusal: Refusal, call: Call, midEvent: boolean): Buffer {
    const json = this.#errorJson(refusal, call);
    if (this.#splitter instanceof RecordSplitter) return Buffer.from(this.#splitter.frame(json, midEvent));
    return Buffer.from((midEvent ? '\n\n' : '') + errorEvent(json, call));
  }
}
