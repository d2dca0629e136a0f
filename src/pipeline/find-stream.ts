import type { Codec, StreamFormat } from '../a2a/codec.js';
import type { AgentResponse } from '../upstream/client.js';

const MAX_START_BYTES = 64 * 1024;
const MAX_START_CHUNKS = 64;

/** For a reply that should be a stream but is not labelled as one: reads its start, and gives that back in `response`. */
export async function findStream(
  codec: Codec,
  response: AgentResponse,
): Promise<{ format: StreamFormat | undefined; response: AgentResponse }> {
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
