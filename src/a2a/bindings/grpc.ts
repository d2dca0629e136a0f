import type { AgentEvent } from '../../model/agent-event.js';
import { type Call, isStreaming } from '../../model/call.js';
import type { PlainReply } from '../../model/http.js';
import { Refusal } from '../../model/refusal.js';
import {
  frame,
  frameSize,
  PREFIX_BYTES,
  readTrailerFrame,
  statusOf,
  TRAILERS,
  trailerFrame,
} from '../../util/grpc-frames.js';
import { isObject, type JsonObject } from '../../util/json.js';
import { messageOf } from '../../util/logger.js';
import { fewAtOnce, type Meter, runInTurns } from '../../util/turns.js';
import type { Codec, DecodeOptions, EncodedRequest, Envelope, JsonView, StreamFormat } from '../codec.js';
import { DIALECTS } from '../dialects.js';
import { type Encoded, type Outline, writeAhead } from '../grpc/content.js';
import { withEdit } from '../grpc/edit.js';
import { errorFrame, errorOf, refusalFrame } from '../grpc/errors.js';
import { type Decoded, type Rpc, rpcFor } from '../grpc/services.js';
import { GrpcSplitter } from '../grpc/splitter.js';
import { readStatus, statusTrailers } from '../grpc/status.js';
import { readCall } from '../json/call-params.js';
import { TASK_NOT_FOUND } from '../json/error-kinds.js';
import { readJson } from '../json/raw/read.js';
import { writeJson } from '../json/raw/write.js';
import { readError, readReply } from '../json/reply.js';
import { kindOf } from '../translate/errors.js';
import { inexpressible, Losses } from '../translate/losses.js';
import type { A2aReply } from '../translate/model.js';
import { readParams, readResult } from '../translate/read-operations.js';
import { writeParams, writeResult } from '../translate/write-operations.js';
import { NO_TASK_LIST } from '../translate/write-v03.js';

// A request's bytes are its one message. A reply's are frames, the last of them its trailers.

const HEADERS = { 'content-type': 'application/grpc' };

/** How many fields of a decoded message's bytes are not in its ProtoJSON. Most have none. */
const unreadFields = new WeakMap<object, number>();
/** A smaller message is decoded in one step. */
const LARGE_BYTES = 32 * 1024;
/** By a large request's bytes, or a large reply's frames. */
const readEarlier = { request: new WeakMap<Buffer, Decoded | Error>(), reply: new WeakMap<Buffer, Decoded | Error>() };
/** The same for what the gateway has just encoded, whose content it need not read again. */
const outlines = new WeakMap<Buffer, Outline>();
const codecs = new Map<Rpc, Codec>();

/** gRPC, for one method of one version: a message's bytes do not say what type it is. */
export function grpcCodec(rpc: Rpc): Codec {
  const codec = codecs.get(rpc) ?? new GrpcCodec(rpc);
  codecs.set(rpc, codec);
  return codec;
}

/** The same by operation. Refuses one that the version lacks. */
export function grpcCodecFor(call: Pick<Call, 'method' | 'dialect'>): Codec {
  return grpcCodec(rpcOf(call));
}

function rpcOf({ method, dialect }: Pick<Call, 'method' | 'dialect'>): Rpc {
  const rpc = rpcFor(method, dialect);
  if (rpc) return rpc;
  throw inexpressible(method === 'ListTasks' ? NO_TASK_LIST : 'gRPC carries only the operations of A2A itself.');
}

class GrpcCodec implements Codec {
  readonly streamHeaders = HEADERS;
  readonly #rpc: Rpc;
  readonly #call: Call;

  /** `call` is how refusals name a method that is none of A2A's. */
  constructor(rpc: Rpc, call: Call = { method: rpc.operation, dialect: rpc.dialect }) {
    this.#rpc = rpc;
    this.#call = call;
  }

  guessCall(): Call {
    return this.#call;
  }

  checkHead(): void {}

  readAhead(body: Buffer, meter?: Meter): Promise<void> | undefined {
    // A reply starts with a frame's flags, and no tag is 0.
    const kind = body[0] === 0 ? 'reply' : 'request';
    if (body.length <= LARGE_BYTES || readEarlier[kind].has(body)) return undefined;
    const message = kind === 'reply' ? framesOf(body).message : body;
    if (!message) return undefined;
    const steps = this.#rpc[kind].decodeInSteps(message, outlines.get(body));
    outlines.delete(body);
    return fewAtOnce(async () => {
      readEarlier[kind].set(body, await runInTurns(steps, meter).catch((error: Error) => error));
    });
  }

  /** What cannot be written is left for the encoder to refuse. */
  writeAhead: Codec['writeAhead'] = (model, meter) => runInTurns(writeAhead(model), meter).catch(() => {});

  decodeRequest(_head: unknown, bytes: Buffer): Envelope<Call> {
    const { operation, dialect } = this.#rpc;
    let value: JsonObject;
    try {
      value = this.#decode('request', bytes);
    } catch (error) {
      const message = `The message cannot be read as a protobuf request of ${operation} in A2A ${dialect.version}: ${messageOf(error)}.`;
      throw new Refusal('PARSE_ERROR', message);
    }
    return { facts: readCall({ operation, dialect, json: value, query: '' }), bytes, value };
  }

  streamFormat(): StreamFormat | undefined {
    return isStreaming(this.#rpc.operation) ? this.#stream : undefined;
  }

  readonly #stream: StreamFormat = {
    headers: {},
    // The connection is pinged instead.
    heartbeat: Buffer.alloc(0),
    splitter: () => new GrpcSplitter(),
    readAhead: (bytes, meter) => this.readAhead(bytes, meter),
    decodeEvent: (bytes, options) =>
      bytes[0] === TRAILERS && isOk(bytes) ? undefined : this.decodeReply(200, bytes, options),
    encodeRefusal: refusalFrame,
  };

  decodeReply(_status: number, bytes: Buffer, options: DecodeOptions): Envelope<AgentEvent> {
    const { message, trailers } = framesOf(bytes);
    if (trailers && !isOk(trailers)) {
      const value = { error: readStatus(readTrailerFrame(trailers)) };
      const { code, status } = errorOf(value.error, this.#rpc.operation);
      const facts = {
        ...readError(value, bytes.length, value.error.code),
        errorCode: status ?? code,
        taskNotFound: code === TASK_NOT_FOUND,
      };
      return { facts, bytes, value };
    }
    try {
      const value = message && this.#decode('reply', message, bytes);
      return { facts: readReply(value, bytes.length, options), bytes, value };
    } catch {
      return { facts: { kind: 'unknown', size: bytes.length }, bytes, value: undefined };
    }
  }

  encodeRefusal(refusal: Refusal, call: Call): PlainReply {
    return { status: refusal.status, headers: { ...refusal.headers }, body: refusalFrame(refusal, call) };
  }

  encodeResult(result: object): PlainReply {
    return { status: 200, headers: HEADERS, body: this.#encodeResult(result, new Losses()) };
  }

  encodeGetTask: Codec['encodeGetTask'] = ({ id, dialect, tenant, historyLength }) =>
    this.encodeRequest({ operation: 'GetTask', tenant, params: { id, historyLength } }, dialect, new Losses());

  readRequest: Codec['readRequest'] = ({ facts, value }, _head, losses) => {
    countUnread(value, losses);
    return readParams(value, facts, losses);
  };

  encodeRequest: Codec['encodeRequest'] = (request, dialect, losses): EncodedRequest => {
    const rpc = rpcOf({ method: request.operation, dialect });
    const params = writeParams(request, dialect, losses);
    try {
      const encoded = rpc.request.encode(params);
      if (encoded.changed > 0) {
        throw new Error(
          'it has an integer that a double cannot hold (send it as a string), text that is not Unicode, or a file that is not base64',
        );
      }
      const headers = { 'a2a-version': rpc.dialect.version };
      return { method: 'POST', path: rpc.path, query: '', headers, body: withOutline(encoded.bytes, encoded) };
    } catch (error) {
      throw inexpressible(`This agent is reached over gRPC, which cannot carry the request: ${messageOf(error)}.`);
    }
  };

  readReply: Codec['readReply'] = ({ facts, value }, call, _status, losses) => {
    if (facts.kind === 'error') return { error: errorOf(Object(value).error, this.#rpc.operation) };
    countUnread(value, losses);
    if (!isObject(value)) return undefined;
    // Protobuf leaves out a 0, where a JSON agent that leaves out a size has said nothing.
    return readResult(call.method === 'ListTasks' ? { pageSize: 0, totalSize: 0, ...value } : value, call, losses);
  };

  encodeReply(reply: A2aReply, call: Call, losses: Losses): PlainReply {
    const status = reply.error ? kindOf(reply.error).httpStatus : 200;
    return { status, headers: HEADERS, body: this.encodeEvent(reply, call, losses) };
  }

  encodeEvent(event: A2aReply, call: Call, losses: Losses): Buffer {
    if (event.error) return errorFrame(event.error, call, losses);
    return this.#encodeResult(writeResult(event, call, losses), losses);
  }

  readonly requestJson: JsonView = {
    read: (bytes) => writeJson(this.#decode('request', bytes)),
    write: (json, bytes) => withEdit(this.#rpc.request, bytes, this.#decode('request', bytes), readJson(json).value),
  };

  readonly replyJson: JsonView = {
    read: (bytes) => {
      const { value } = this.decodeReply(200, bytes, {});
      return value === undefined ? Buffer.alloc(0) : writeJson(value);
    },
    write: (json, bytes) => {
      const { message = Buffer.alloc(0), trailers } = framesOf(bytes);
      if (trailers && !isOk(trailers)) {
        return trailerFrame({ ...readTrailerFrame(trailers), ...statusTrailers(JSON.parse(json.toString()).error) });
      }
      const edited = withEdit(this.#rpc.reply, message, this.#decode('reply', message, bytes), readJson(json).value);
      return Buffer.concat([frame(edited), ...(trailers ? [trailers] : [])]);
    },
  };

  #decode(kind: 'request' | 'reply', message: Buffer, body = message): JsonObject {
    const decoded = readEarlier[kind].get(body) ?? this.#rpc[kind].decode(message);
    if (decoded instanceof Error) throw decoded;
    if (decoded.unreadFields > 0) unreadFields.set(decoded.json, decoded.unreadFields);
    return decoded.json;
  }

  #encodeResult(result: unknown, losses: Losses): Buffer {
    try {
      const encoded = this.#rpc.reply.encode(result);
      if (encoded.changed > 0) losses.add('protobuf_value');
      return withOutline(frame(encoded.bytes), encoded);
    } catch (error) {
      const message = "The agent's reply cannot be sent over gRPC. It has acted on the request; ask over JSON-RPC.";
      throw new Refusal('AGENT_REPLY_UNUSABLE', message, { detail: messageOf(error) });
    }
  }
}

const ANY_CALL = { method: 'GetTask', dialect: DIALECTS.grpc['1.0'] } as const;

/** Refuses a method that is none of A2A's. */
export const unknownMethodCodec: Codec = new GrpcCodec(rpcOf(ANY_CALL), { ...ANY_CALL, method: '_OTHER' });

function withOutline(body: Buffer, { outline }: Encoded): Buffer {
  if (body.length > LARGE_BYTES && outline.bytes.length <= LARGE_BYTES) outlines.set(body, outline);
  return body;
}

function isOk(trailers: Buffer): boolean {
  return statusOf(readTrailerFrame(trailers)).name === 'OK';
}

/** `message` is set only if there is exactly one, and it is whole. */
function framesOf(body: Buffer): { message?: Buffer; trailers?: Buffer } {
  let message: Buffer | undefined;
  for (let at = 0, end = 0; at < body.length; at = end) {
    end = at + (frameSize(body, at) ?? Number.POSITIVE_INFINITY);
    if (end > body.length) return {};
    if (body[at] === TRAILERS) return { message, trailers: body.subarray(at) };
    message = at === 0 ? body.subarray(PREFIX_BYTES, end) : undefined;
  }
  return { message };
}

function countUnread(value: unknown, losses: Losses): void {
  if (isObject(value) && unreadFields.has(value)) losses.add('unknown_field');
}
