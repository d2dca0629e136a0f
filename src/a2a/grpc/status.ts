import { unescape as percentDecode } from 'node:querystring';
import { decodeErrorInfo, decodeStatus } from '@a2a-js/sdk/errors/grpc';
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { statusCode, statusOf, type Trailers } from '../../util/grpc-frames.js';
import { asText, isObject, type JsonObject } from '../../util/json.js';
import { ERROR_INFO } from '../json/error-kinds.js';

const RETRY_INFO = 'type.googleapis.com/google.rpc.RetryInfo';
/** Many clients take 8 KiB of trailers at most, and these hold the message twice, once percent-encoded. */
const MAX_MESSAGE_BYTES = 1024;
const MAX_DETAILS_BYTES = 2048;

/** An error as Google's HTTP APIs write it, which is the JSON form of a gRPC status. */
export interface StatusJson {
  /** The HTTP status. */
  readonly code: number;
  readonly status: string;
  readonly message: string;
  /** One that is no ErrorInfo has its bytes in `base64`. */
  readonly details: readonly JsonObject[];
}

export function readStatus(trailers: Trailers): StatusJson {
  const { name, httpStatus } = statusOf(trailers);
  const message = percentDecode(String(trailers['grpc-message'] ?? name));
  const bytes = Buffer.from(String(trailers['grpc-status-details-bin'] ?? ''), 'base64');
  return { code: httpStatus, status: name, message, details: readDetails(bytes) };
}

function readDetails(status: Buffer): JsonObject[] {
  try {
    return decodeStatus(status).details.map(({ typeUrl, value }) => {
      if (typeUrl !== ERROR_INFO) return { '@type': typeUrl, base64: value.toString('base64') };
      const { metadata, ...info } = decodeErrorInfo(value);
      return { '@type': typeUrl, ...info, ...(Object.keys(metadata).length > 0 && { metadata }) };
    });
  } catch {
    return [];
  }
}

const field = (writer: BinaryWriter, number: number) => writer.tag(number, WireType.LengthDelimited);

/** The SDK writes an ErrorInfo only in the protocol's domain, and the gateway's reasons have their own. */
function errorInfo({ reason, domain, metadata }: JsonObject): Uint8Array {
  const writer = new BinaryWriter();
  field(writer, 1).string(asText(reason) ?? '');
  field(writer, 2).string(asText(domain) ?? '');
  for (const [key, value] of Object.entries(isObject(metadata) ? metadata : {})) {
    field(writer, 3).fork();
    field(writer, 1).string(key);
    field(writer, 2).string(typeof value === 'string' ? value : JSON.stringify(value));
    writer.join();
  }
  return writer.finish();
}

export function retryInfo(seconds: number): JsonObject {
  const bytes = field(new BinaryWriter(), 1).fork().tag(1, WireType.Varint).int64(seconds).join().finish();
  return { '@type': RETRY_INFO, base64: Buffer.from(bytes).toString('base64') };
}

/** `onLoss` is told of a message that is cut short, and of each detail that has no known bytes or does not fit. */
export function statusTrailers({ status, message, details }: StatusJson, onLoss?: () => void): Trailers {
  const text = Buffer.from(message.slice(0, MAX_MESSAGE_BYTES)).toString('utf8', 0, MAX_MESSAGE_BYTES);
  if (text !== message) onLoss?.();
  const code = statusCode(status) || statusCode('UNKNOWN');
  const writer = new BinaryWriter().tag(1, WireType.Varint).int32(code);
  field(writer, 2).string(text);
  let room = MAX_DETAILS_BYTES;
  for (const detail of details) {
    const type = String(detail['@type']);
    const given = typeof detail.base64 === 'string' ? [Buffer.from(detail.base64, 'base64')] : [];
    const choices = type === ERROR_INFO ? [errorInfo(detail), errorInfo({ ...detail, metadata: {} })] : given;
    const bytes = choices.find(({ length }) => length + type.length <= room);
    if (!bytes || bytes !== choices[0]) onLoss?.();
    if (!bytes) continue;
    room -= bytes.length + type.length;
    field(writer, 3).fork();
    field(writer, 1).string(type);
    field(writer, 2).bytes(bytes).join();
  }
  return {
    'grpc-status': String(code),
    'grpc-message': text.replace(/[^ -$&-~]+|^ | $/g, encodeURIComponent),
    'grpc-status-details-bin': Buffer.from(writer.finish()).toString('base64').replace(/=+$/, ''),
  };
}
