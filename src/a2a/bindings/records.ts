import type { AgentEvent } from '../../model/agent-event.js';
import type { Meter } from '../../util/turns.js';
import type { DecodeOptions, Envelope, Frame } from '../codec.js';
import { readAhead, SLICE_BYTES } from '../json/raw/read.js';
import { BACKSLASH, CLOSE_ARRAY, CLOSE_OBJECT, OPEN_ARRAY, OPEN_OBJECT, QUOTE } from '../json/raw/tokens.js';
import { parseReply, readReply } from '../json/reply.js';
import { FrameCutter } from './frame-cutter.js';

export const [LF, RECORD_SEPARATOR] = [0x0a, 0x1e];

/** Cuts a stream of JSON texts that each end in 0x1E, as Mastra wrote them, or in a line feed. */
export class RecordSplitter extends FrameCutter {
  #depth = 0;
  #inString = false;
  #afterBackslash = false;
  #inRecord = false;
  /** RFC 7464 puts the separator before each record. */
  #opensWithSeparator = false;
  #delimiter: number | undefined;

  push(chunk: Buffer, maxBytes: number): Frame[] {
    const frames: Frame[] = [];
    let start = 0;
    for (let at = 0; at < chunk.length; at++) {
      const byte = chunk[at] as number;
      if (byte === RECORD_SEPARATOR || (byte === LF && (this.#depth <= 0 || this.#inString))) {
        if (this.#inRecord) this.#delimiter ??= byte;
        else if (this.#delimiter === undefined) this.#opensWithSeparator ||= byte === RECORD_SEPARATOR;
        this.#depth = 0;
        this.#inString = this.#afterBackslash = this.#inRecord = false;
        start = this.cut(chunk, start, at + 1, frames, maxBytes);
      } else if (this.#inString) {
        this.#inString = this.#afterBackslash || byte !== QUOTE;
        this.#afterBackslash = !this.#afterBackslash && byte === BACKSLASH;
      } else if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) {
        this.#depth++;
        this.#inRecord = true;
      } else if (byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) this.#depth--;
      else this.#inString = byte === QUOTE;
    }
    if (start < chunk.length) this.hold(chunk.subarray(start), frames, maxBytes);
    return frames;
  }

  /** A record of the gateway's own, framed as the agent's were. */
  frame(json: string, midRecord: boolean): string {
    const end = String.fromCharCode(this.#delimiter ?? LF);
    return `${midRecord ? end : ''}${this.#opensWithSeparator ? '\x1e' : ''}${json}${end}`;
  }
}

const largeTexts = new WeakMap<Buffer, Buffer>();

/** The same buffer each time for a large record, by which `readAhead` knows it. */
function textOf(frame: Buffer): Buffer {
  if (frame.at(-1) !== RECORD_SEPARATOR) return frame;
  if (frame.length <= SLICE_BYTES) return frame.subarray(0, -1);
  const text = largeTexts.get(frame) ?? frame.subarray(0, -1);
  largeTexts.set(frame, text);
  return text;
}

export function readRecordAhead(frame: Buffer, meter?: Meter): Promise<void> | undefined {
  return frame.length > SLICE_BYTES ? readAhead(textOf(frame), meter) : undefined;
}

/** Undefined for an empty record. */
export function decodeRecord(bytes: Buffer, options?: DecodeOptions): Envelope<AgentEvent> | undefined {
  if (bytes.length <= 64 && bytes.every((byte) => byte <= 0x20)) return undefined;
  const value = parseReply(textOf(bytes));
  return { facts: readReply(value, bytes.length, options), bytes, value };
}
