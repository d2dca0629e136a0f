import type { Codec, StreamFormat } from '../a2a/codec.js';
import { isSend, isStreaming, type Method } from '../model/call.js';
import type { AgentResponse } from '../upstream/client.js';

const MAX_START_BYTES = 64 * 1024;
const MAX_START_CHUNKS = 64;

interface Found {
  /** Unset for a reply that is no stream. */
  readonly format: StreamFormat | undefined;
  /** To be read in place of the one given, whose start may have been taken. */
  readonly response: AgentResponse;
}

/** Tells a stream from a whole reply: by its label, or for a streaming call by its first bytes. */
export function findStream(codec: Codec, method: Method, response: AgentResponse): Found | Promise<Found> {
  const mayStream = response.status < 300 && (isStreaming(method) || isSend(method) || method === '_OTHER');
  const format = mayStream ? codec.streamFormat(response.headers) : undefined;
  return mayStream && !format && isStreaming(method) ? findUnlabelled(codec, response) : { format, response };
}

async function findUnlabelled(codec: Codec, response: AgentResponse): Promise<Found> {
  const rest = response.body[Symbol.asyncIterator]();
  const chunks: Buffer[] = [];
  let format: StreamFormat | undefined;
  for (let isAll = false; !format && !isAll; ) {
    const next = await rest.next();
    if (next.done) break;
    chunks.push(next.value);
    const start = Buffer.concat(chunks);
    isAll = start.length >= MAX_START_BYTES || chunks.length === MAX_START_CHUNKS;
    format = codec.streamFormatOf?.(response.headers, start, isAll);
  }
  async function* whole() {
    yield* chunks.splice(0);
    yield* { [Symbol.asyncIterator]: () => rest };
  }
  return { format, response: { ...response, body: whole() } };
}
