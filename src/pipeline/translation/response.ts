import { asBuffer } from '../../a2a/translate/envelope.js';
import { translatedHeaders } from '../../a2a/translate/headers.js';
import type { A2aReply } from '../../a2a/translate/model.js';
import { isStreaming } from '../../model/call.js';
import type { PlainReply } from '../../model/http.js';
import { type BufferLease, SMALL_BODY_BYTES } from '../../shares/buffers.js';
import { overloaded } from '../../shares/shortages.js';
import type { AgentResponse } from '../../upstream/client.js';
import { notAnAnswer, unusableReply } from '../../upstream/failures.js';
import { ByteList } from '../../util/byte-list.js';
import { findStream } from '../find-stream.js';
import { EventReader } from './event-reader.js';
import { translatedStream } from './stream.js';
import type { Translation } from './translation.js';

/** The agent's response as it would be had the agent spoken the caller's dialect. */
export async function translateResponse(translation: Translation, received: AgentResponse): Promise<AgentResponse> {
  const { call, codec, share, downstream } = translation.context;
  const lease = share.lease({ evict: () => downstream.abort(overloaded()) });
  const headers = translatedHeaders(received.headers, call.dialect.version);
  const close = () => {
    received.close();
    lease.resize(0);
  };
  const respond = ({ status, headers: own }: PlainReply, body: AsyncIterable<Buffer>, sentAt = received.sentAt) => {
    const { replica, url } = received;
    return { status, headers: Object.assign(headers, own), body, replica, url, sentAt, close };
  };
  const answer = (reply: A2aReply, sentAt?: number) => {
    const { losses } = translation;
    // An agent may answer a streaming call with one result, but a client takes only a stream.
    const encoded = share.timed(() =>
      isStreaming(call.method) && !reply.error
        ? { status: 200, headers: codec.streamHeaders, body: codec.encodeEvent(reply, call, losses) }
        : codec.encodeReply(reply, call, losses),
    );
    translation.countLosses();
    lease.resize(0);
    return respond(encoded, only(asBuffer(encoded.body)), sentAt);
  };

  try {
    const { format, response } = await findStream(translation.codec, call.method, received);
    if (format) {
      const events = new EventReader(translation, format, response, lease);
      // JSON-RPC agents refuse a stream in its first event, and the other bindings' clients expect a status.
      const [first] = (await events.peek()) ?? [];
      if (first?.error) return answer(first);
      const body = translatedStream(translation, events, response.replica.id);
      return respond({ status: 200, headers: codec.streamHeaders }, body);
    }
    const body = await readWhole(translation, response, lease);
    const began = performance.now();
    const reply = await readReply(translation, response.status, body);
    // The time spent translating is the gateway's, and not the agent's.
    return answer(reply, response.sentAt + performance.now() - began);
  } catch (error) {
    close();
    throw error;
  }
}

export async function readWhole(
  { context }: Pick<Translation, 'context'>,
  response: AgentResponse,
  lease: BufferLease,
): Promise<Buffer> {
  const { share, downstream, route } = context;
  const body = new ByteList();
  for await (const chunk of response.body) {
    body.add(chunk);
    if (body.size > route.agent.settings.maxResponseSize) {
      throw unusableReply('the reply is larger than maxResponseSize, so it cannot be translated or checked');
    }
    if (body.size <= SMALL_BODY_BYTES) continue;
    if (!lease.resize(body.size)) throw overloaded();
    await share.turn(downstream.signal);
  }
  return body.take();
}

async function readReply(translation: Translation, status: number, body: Buffer): Promise<A2aReply> {
  const { codec, context } = translation;
  const reading = codec.readAhead?.(body, context.share);
  if (reading) await reading;
  const reply = await translation.read(
    context.share.timed(() => codec.decodeReply(status, body, {})),
    status,
  );
  if (!reply) throw notAnAnswer();
  if (!reply.card) return reply;
  const { route, call } = context;
  return {
    card: await route.agent.cards.publisher.translateExtended(
      reply.card,
      call.dialect,
      route.publicBase,
      translation.losses,
    ),
  };
}

export async function* only(bytes: Buffer): AsyncGenerator<Buffer> {
  yield bytes;
}
