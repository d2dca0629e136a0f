import { readTrailerFrame, TRAILERS } from '../../util/grpc-frames.js';

const SSE_FIELDS = [':', 'id:', 'event:', 'retry:'];

/** Whether a server-sent event has a comment, or a field other than `data`. */
export function hasSseFields(frame: Buffer): boolean {
  const start = frame.toString('latin1', 0, 8);
  return SSE_FIELDS.some(
    (field) => start.startsWith(field) || frame.includes(`\n${field}`) || frame.includes(`\r${field}`),
  );
}

/** How many trailers of the agent's own these gRPC frames end with. */
export function ownTrailers(frames: Buffer): number {
  let at = 0;
  while (at + 5 <= frames.length && frames[at] !== TRAILERS) at += 5 + frames.readUInt32BE(at + 1);
  if (at + 5 > frames.length) return 0;
  return Object.keys(readTrailerFrame(frames.subarray(at))).filter((name) => !name.startsWith('grpc-')).length;
}
