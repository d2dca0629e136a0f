import type { ServerHttp2Stream } from 'node:http2';
import { type Readable, Transform } from 'node:stream';
import { constants, createUnzip, unzipSync } from 'node:zlib';
import { findTenant, type TenantField } from '../../a2a/grpc/tenant.js';
import { Refusal } from '../../model/refusal.js';
import { COMPRESSED, frameSize, PREFIX_BYTES } from '../../util/grpc-frames.js';
import { tooSlow } from '../http1/request-body.js';

/** How much of a request is held for a caller who is not yet known. Serializers put the tenant first. */
const OPENING_BYTES = 4096;
/** Enough for a block's tables and a tenant, and it can grow to half a megabyte. */
const COMPRESSED_OPENING_BYTES = 512;

export const ENCODINGS = ['identity', 'gzip', 'deflate'];

/** The first bytes of a request, which name its agent. */
export interface Opening {
  readonly bytes: Buffer;
  readonly tenant?: TenantField;
}

/** Reads until the tenant is known, or known not to come early. Refuses one that takes longer than `timeoutMs`. */
export function readOpening(stream: ServerHttp2Stream, tenantField: number | undefined, timeoutMs: number) {
  return new Promise<Opening>((resolve, reject) => {
    let bytes: Buffer = Buffer.alloc(0);
    const onData = (chunk: Buffer) => {
      bytes = bytes.length === 0 ? chunk : Buffer.concat([bytes, chunk]);
      const size = frameSize(bytes);
      if (size === undefined) return;
      const isCompressed = bytes[0] === COMPRESSED;
      const wanted = Math.min(size, PREFIX_BYTES + (isCompressed ? COMPRESSED_OPENING_BYTES : OPENING_BYTES));
      if (tenantField === undefined) return settle({ bytes });
      if (isCompressed && bytes.length < wanted) return;
      const start = bytes.subarray(PREFIX_BYTES, wanted);
      const tenant = findTenant(isCompressed ? inflatedStart(start) : start, tenantField);
      if (tenant || bytes.length >= wanted) settle({ bytes, tenant });
    };
    const onEnd = () => settle({ bytes });
    const settle = (opening?: Opening) => {
      clearTimeout(timer);
      stream.off('data', onData).off('end', onEnd).off('close', onEnd).pause();
      if (opening) resolve(opening);
      else reject(tooSlow());
    };
    const timer = setTimeout(settle, timeoutMs);
    stream.on('data', onData).on('end', onEnd).on('close', onEnd);
  });
}

function inflatedStart(start: Buffer): Buffer {
  try {
    return unzipSync(start, { finishFlush: constants.Z_SYNC_FLUSH }).subarray(0, OPENING_BYTES);
  } catch {
    return Buffer.alloc(0);
  }
}

/** What the prefix declares: for a compressed message, less than it will be. */
export function declaredSize({ bytes }: Opening): number {
  return (frameSize(bytes) ?? PREFIX_BYTES) - PREFIX_BYTES;
}

/**
 * The request's one message, without its prefix, and inflated only as fast as it is read. Throws, or later calls
 * `refuse`, if the request is anything else.
 */
export function messageStream(
  stream: ServerHttp2Stream,
  opening: Opening,
  encoding: unknown,
  refuse: (refusal: Refusal) => void,
): Readable {
  const flags = opening.bytes[0];
  if (opening.bytes.length < PREFIX_BYTES || (flags !== 0 && flags !== COMPRESSED)) throw notOneMessage();
  if (flags === COMPRESSED && encoding !== 'gzip' && encoding !== 'deflate') {
    throw new Refusal('UNSUPPORTED_ENCODING', 'A compressed message must name gzip or deflate in grpc-encoding.');
  }
  let missing = declaredSize(opening);
  const message = new Transform({
    transform(chunk: Buffer, _encoding, done) {
      missing -= chunk.length;
      done(missing < 0 ? notOneMessage() : null, chunk);
    },
    flush: (done) => done(missing > 0 ? notOneMessage() : null),
  });
  message.on('error', () => refuse(notOneMessage())).write(opening.bytes.subarray(PREFIX_BYTES));
  stream.pipe(message);
  if (flags === 0) return message;
  const unreadable = () => refuse(new Refusal('PARSE_ERROR', `The message is not valid ${encoding}.`));
  return message.pipe(createUnzip({ chunkSize: 64 * 1024 })).on('error', unreadable);
}

function notOneMessage(): Refusal {
  return new Refusal('INVALID_REQUEST', 'Send exactly one whole gRPC message, with its five-byte prefix.');
}
