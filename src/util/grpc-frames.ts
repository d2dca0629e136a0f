// Inside the gateway a gRPC reply is one body, as in gRPC-Web: its messages, then its trailers as a last frame.

/** A frame starts with a byte of flags and four of length. */
export const PREFIX_BYTES = 5;
export const COMPRESSED = 0x01;
export const TRAILERS = 0x80;

export type Trailers = Record<string, string | string[] | undefined>;

/** Each status with the HTTP status that stands for it. Its code is its index. */
const STATUSES = [
  ['OK', 200],
  ['CANCELLED', 499],
  ['UNKNOWN', 500],
  ['INVALID_ARGUMENT', 400],
  ['DEADLINE_EXCEEDED', 504],
  ['NOT_FOUND', 404],
  ['ALREADY_EXISTS', 409],
  ['PERMISSION_DENIED', 403],
  ['RESOURCE_EXHAUSTED', 429],
  ['FAILED_PRECONDITION', 400],
  ['ABORTED', 409],
  ['OUT_OF_RANGE', 400],
  ['UNIMPLEMENTED', 501],
  ['INTERNAL', 500],
  ['UNAVAILABLE', 503],
  ['DATA_LOSS', 500],
  ['UNAUTHENTICATED', 401],
] as const;

export type StatusName = (typeof STATUSES)[number][0];

/** A name that gRPC does not have is UNKNOWN. */
export function statusCode(name: string): number {
  const code = STATUSES.findIndex(([known]) => known === name);
  return code === -1 ? 2 : code;
}

export function statusOf({ 'grpc-status': code }: Trailers): { name: StatusName; httpStatus: number } {
  const [name, httpStatus] = (/^\d{1,2}$/.test(String(code)) && STATUSES[Number(code)]) || STATUSES[2];
  return { name, httpStatus };
}

export function frame(payload: Uint8Array, flags = 0): Buffer {
  const bytes = Buffer.allocUnsafe(PREFIX_BYTES + payload.length);
  bytes[0] = flags;
  bytes.writeUInt32BE(payload.length, 1);
  bytes.set(payload, PREFIX_BYTES);
  return bytes;
}

/** With its prefix. Undefined until the prefix is whole. */
export function frameSize(bytes: Buffer, offset = 0): number | undefined {
  return bytes.length - offset < PREFIX_BYTES ? undefined : PREFIX_BYTES + bytes.readUInt32BE(offset + 1);
}

export function trailerFrame(trailers: Trailers): Buffer {
  return frame(Buffer.from(JSON.stringify(trailers)), TRAILERS);
}

export function readTrailerFrame(bytes: Buffer): Trailers {
  return JSON.parse(bytes.toString('utf8', PREFIX_BYTES));
}

/** Follows a body from chunk to chunk, to know where its frames start. */
export class FrameCursor {
  /** How many bytes of the current frame's prefix have passed. */
  #prefixBytes = 0;
  #remaining = 0;

  get isBetweenFrames(): boolean {
    return this.#prefixBytes === 0;
  }

  /** Moves over `chunk`, but stops where a frame with any flag starts. Returns how many bytes it passed. */
  passMessages(chunk: Buffer): number {
    let offset = 0;
    while (offset < chunk.length && (this.#prefixBytes > 0 || chunk[offset] === 0)) {
      offset = this.passFrame(chunk, offset);
    }
    return offset;
  }

  /** Moves from `start` to the end of the current frame or of `chunk`, and returns that offset. */
  passFrame(chunk: Buffer, start: number): number {
    let offset = start;
    for (; this.#prefixBytes < PREFIX_BYTES; offset++) {
      if (offset === chunk.length) return offset;
      if (this.#prefixBytes++ > 0) this.#remaining = this.#remaining * 256 + chunk.readUInt8(offset);
    }
    const passed = Math.min(this.#remaining, chunk.length - offset);
    this.#remaining -= passed;
    if (this.#remaining === 0) this.#prefixBytes = 0;
    return offset + passed;
  }
}

const METADATA_NAME = /^[\da-z_.-]+$/;
const METADATA_VALUE = /^[ -~]*$/;
const OF_HTTP =
  /^(?:content-.*|accept(?:-encoding)?|connection|keep-alive|te|transfer-encoding|upgrade|http2-settings|proxy-connection|host)$/;

/** The headers that gRPC can carry, since peers refuse a call with any other. `reserved`: the `grpc-` ones to keep. */
export function metadataOf(headers: Trailers, reserved: readonly string[]): Record<string, string> {
  const metadata: Record<string, string> = {};
  for (const given in headers) {
    const name = given.toLowerCase();
    const value = headers[given]?.toString();
    const isKept = name.startsWith('grpc-') ? reserved.includes(name) : METADATA_NAME.test(name) && !OF_HTTP.test(name);
    if (isKept && value !== undefined && METADATA_VALUE.test(value)) metadata[name] = value;
  }
  return metadata;
}
