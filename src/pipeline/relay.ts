import { isSend } from '../model/call.js';
import type { ReplyHeaders } from '../model/http.js';
import { type BufferLease, SMALL_BODY_BYTES } from '../shares/buffers.js';
import { overloaded } from '../shares/shortages.js';
import type { AgentResponse } from '../upstream/client.js';
import { unusableReply } from '../upstream/failures.js';
import { ByteList } from '../util/byte-list.js';
import { endOfTurn } from '../util/end-of-turn.js';
import type { CallContext } from './context.js';
import type { FilterChain } from './filter-chain.js';
import { findStream } from './find-stream.js';
import { callerHeaders } from './reply-headers.js';
import { StreamRelay } from './stream-relay.js';

const BODY_DIGESTS = ['etag', 'digest', 'content-digest', 'content-md5'];

/** Carries the agent's reply through the filters to the caller. */
export async function relay(context: CallContext, filters: FilterChain, response: AgentResponse): Promise<void> {
  const { call, codec, share, downstream } = context;
  context.stats.answered(response.status);
  const lease = share.lease({ evict: () => downstream.abort(overloaded()) });
  try {
    const headers = callerHeaders(context, response);
    const found = await findStream(codec, call.method, response);
    if (found.format) await new StreamRelay(context, filters, found.format, lease).run(found.response, headers);
    else await relayUnary(context, filters, found.response, headers, lease);
  } finally {
    response.close();
    lease.resize(0);
  }
}

/** Reads a whole reply before passing it on. One too large to hold is piped through unread, if the filters allow. */
async function relayUnary(
  context: CallContext,
  filters: FilterChain,
  response: AgentResponse,
  headers: ReplyHeaders,
  lease: BufferLease,
): Promise<void> {
  const { call, codec, downstream, stats, route, share } = context;
  const { settings } = route.agent;
  const { status } = response;
  const body = new ByteList();
  for await (const chunk of response.body) {
    body.add(chunk);
    share.moved(chunk.length);
    if (body.size > SMALL_BODY_BYTES || downstream.status !== undefined) await share.turn(downstream.signal);
    if (downstream.status === undefined) {
      const hasRoom = body.size <= SMALL_BODY_BYTES || lease.resize(body.size);
      if (hasRoom && body.size <= settings.maxResponseSize) continue;
      // A send's task must not go unrecorded only because others fill the buffers.
      if (status < 400 && (filters.mustRead(false) || (!hasRoom && isSend(call.method)))) {
        throw hasRoom ? unusableReply('the reply is larger than maxResponseSize') : overloaded();
      }
      if (status >= 400) stats.agentError(status);
      downstream.start(status, headers);
      lease.resize(0);
    }
    downstream.write(body.take());
    if (downstream.isBehind) await downstream.drained(settings.timeouts.idle);
  }
  stats.waitedSince(response.sentAt);
  if (downstream.status !== undefined) return downstream.end();

  await (body.size > SMALL_BODY_BYTES ? share.turn(downstream.signal) : endOfTurn());
  const whole = body.take();
  const reading = codec.readAhead?.(whole, share);
  if (reading) await reading;
  // What the agent said is recorded even if the caller has left since.
  const reply = share.timed(() => codec.decodeReply(status, whole, settings));
  stats.event(reply.facts);
  if (reply.value === undefined && reply.bytes.length > 0) stats.agentError();
  const bytes = await filters.onReply(reply, status, (changed) => codec.decodeReply(status, changed, settings));
  if (bytes !== reply.bytes) for (const name of BODY_DIGESTS) delete headers[name];
  downstream.signal.throwIfAborted();
  // From here the bytes are the downstream's to account for.
  lease.resize(0);
  downstream.send({ status, headers, body: bytes });
}
