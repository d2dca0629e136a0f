import { type Meter, runAtOnce, runInTurns, type Steps } from '../../util/turns.js';
import { spells } from '../json/raw/keys.js';
import { readAhead, SLICE_BYTES } from '../json/raw/read.js';
import { afterBom } from '../json/raw/tokens.js';

const [LF, CR, SPACE, COLON] = [0x0a, 0x0d, 0x20, 0x3a];
const LINES_IN_A_SLICE = 2048;
const NO_BYTES = Buffer.alloc(0);

/** What one server-sent event holds. It is read as bytes, since an SSE parser would copy a large one into text. */
interface FrameFields {
  /** Its `data:` lines, joined. */
  readonly data: Buffer;
  readonly isError: boolean;
}

const readEarlier = new WeakMap<Buffer, FrameFields>();

export function readFrame(frame: Buffer): FrameFields {
  // Nearly every event is one short `data:` line.
  if (frame.length <= SLICE_BYTES && spells(frame, 0, 'data: ')) {
    const end = frame.indexOf(LF);
    if (end === frame.length - 2 && !frame.includes(CR)) return { data: frame.subarray(6, end), isError: false };
  }
  return (frame.length > SLICE_BYTES && readEarlier.get(frame)) || runAtOnce(readLines(frame));
}

export function readFrameAhead(frame: Buffer, meter?: Meter): Promise<void> | undefined {
  if (frame.length <= SLICE_BYTES || readEarlier.has(frame)) return undefined;
  return runInTurns(readLines(frame), meter).then((fields) => {
    readEarlier.set(frame, fields);
    return readAhead(fields.data, meter);
  });
}

/** An event whose data is this JSON text, in which a line break can only be white space. */
export function dataEvent(json: Buffer): Buffer {
  const frame = Buffer.concat([Buffer.from('data: '), json, Buffer.from('\n\n')]);
  if (!json.includes(LF) && !json.includes(CR)) return frame;
  for (let at = 0; at < frame.length - 2; at++) if (frame[at] === LF || frame[at] === CR) frame[at] = SPACE;
  return frame;
}

function* readLines(frame: Buffer): Steps<FrameFields> {
  let first: Buffer | undefined;
  let joined: Buffer | undefined;
  let size = 0;
  let isError = false;
  let [nextLf, nextCr] = [-1, -1];
  for (let at = afterBom(frame), lines = 1; at < frame.length; lines++) {
    if (lines % LINES_IN_A_SLICE === 0) yield;
    if (frame[at] === LF || frame[at] === CR) {
      at++;
      continue;
    }
    if (nextLf < at) nextLf = indexOrEnd(frame, LF, at);
    if (nextCr < at) nextCr = indexOrEnd(frame, CR, at);
    const end = Math.min(nextLf, nextCr);
    const data = valueAt(frame, at, end, 'data');
    const event = valueAt(frame, at, end, 'event');
    if (event >= 0) isError = end - event === 5 && spells(frame, event, 'error');
    else if (data >= 0 && !first) first = frame.subarray(data, end);
    else if (data >= 0 && first) {
      if (!joined) {
        joined = Buffer.allocUnsafe(frame.length);
        size = first.copy(joined);
      }
      joined[size++] = LF;
      size += frame.copy(joined, size, data, end);
    }
    at = end + 1;
  }
  return { data: joined?.subarray(0, size) ?? first ?? NO_BYTES, isError };
}

/** Where the value starts if the line is this field, else -1. */
function valueAt(frame: Buffer, start: number, end: number, field: string): number {
  const after = start + field.length;
  if (!spells(frame, start, field)) return -1;
  if (after === end) return end;
  if (frame[after] !== COLON) return -1;
  return frame[after + 1] === SPACE ? after + 2 : after + 1;
}

function indexOrEnd(frame: Buffer, byte: number, from: number): number {
  const at = frame.indexOf(byte, from);
  return at === -1 ? frame.length : at;
}
