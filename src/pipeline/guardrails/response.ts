import type { DecodeOptions, Envelope, StreamFormat } from '../../a2a/codec.js';
import { isList, itemsOf, memberOf } from '../../a2a/json/raw/open.js';
import { rawJson, writeJson } from '../../a2a/json/raw/write.js';
import { asBuffer, ReplyEnvelope } from '../../a2a/translate/envelope.js';
import { Losses } from '../../a2a/translate/losses.js';
import type { A2aReply } from '../../a2a/translate/model.js';
import { STEP_BYTES } from '../../a2a/translate/read-values.js';
import type { AgentEvent } from '../../model/agent-event.js';
import { isSend, isStreaming } from '../../model/call.js';
import type { HeaderMap, PlainReply } from '../../model/http.js';
import type { BufferLease } from '../../shares/buffers.js';
import { overloaded } from '../../shares/shortages.js';
import type { AgentResponse } from '../../upstream/client.js';
import { notAnAnswer } from '../../upstream/failures.js';
import type { CallContext } from '../context.js';
import type { FilterChain } from '../filter-chain.js';
import { findStream } from '../find-stream.js';
import { EventReader } from '../translation/event-reader.js';
import { only, readWhole } from '../translation/response.js';
import { hasSseFields, ownTrailers } from './framing.js';
import { harmlessHeaders } from './headers.js';
import type { Inspector } from './inspector.js';
import { inspectorOf } from './occasion.js';
import { fetchCallersTask } from './overlap/earlier-text.js';
import { withoutEnds } from './overlap/ends.js';
import { Overlap } from './overlap/overlap.js';
import { readModel } from './read-model.js';
import { withAskedHistory } from './whole-history.js';

/**
 * Writes what an agent says anew from what its guardrails let through, so no byte of the agent's passes unread. It runs
 * before the filters and telemetry, which therefore keep only checked text.
 */
export class ReplyGuard {
  readonly context: CallContext;
  readonly losses: Losses;
  readonly #filters: FilterChain;
  readonly #inspector: Inspector;
  /** No text is kept, but a reply that is denied has still used its tokens. */
  readonly #decoding: DecodeOptions;

  constructor(context: CallContext, filters: FilterChain) {
    this.context = context;
    this.#filters = filters;
    this.#decoding = { usage: context.route.agent.settings.usage };
    this.#inspector = inspectorOf(context, 'reply');
    this.losses = this.#inspector.losses;
  }

  /** A filter's own answer, which is made of what the agent said. */
  async answer({ status, body }: PlainReply): Promise<PlainReply> {
    return this.#checked(await this.#decode(status, asBuffer(body)), status, {});
  }

  async response(received: AgentResponse): Promise<AgentResponse> {
    const { call, codec, share, downstream, head } = this.context;
    const lease = share.lease({ evict: () => downstream.abort(overloaded()) });
    const close = () => {
      received.close();
      lease.resize(0);
    };
    const { status, replica, url, sentAt } = received;
    const { kept, dropped } = harmlessHeaders(received.headers, head.headers);
    try {
      const found = await findStream(codec, call.method, received);
      // A caller needs the challenge of an agent that checks credentials itself, so it is shown to the hook.
      const challenge = status === 401 || status === 403 ? received.headers['www-authenticate'] : undefined;
      this.#inspector.dropped('header', dropped - (challenge ? 1 : 0));
      if (found.format) {
        const body = this.#events(found.format, found.response, lease);
        return { status: 200, headers: { ...kept, ...codec.streamHeaders }, body, replica, url, sentAt, close };
      }
      const bytes = await readWhole(this, found.response, lease);
      if (call.dialect.binding === 'grpc') this.onFrame(bytes);
      const message = await this.#decode(status, bytes);
      const began = performance.now();
      const reply = await this.#checked(
        message,
        status,
        challenge ? { 'www-authenticate': challenge } : {},
        replica.id,
      ).catch(async (error) => {
        await this.#record(message, status);
        throw error;
      });
      lease.resize(0);
      const [headers, body] = [{ ...kept, ...reply.headers }, only(asBuffer(reply.body))];
      // The time that the check took is the gateway's, and not the agent's.
      return { status: reply.status, headers, body, replica, url, sentAt: sentAt + performance.now() - began, close };
    } catch (error) {
      close();
      throw error;
    }
  }

  /** A reply, or with no `status` an event. Undefined when it is no answer to this call. */
  async read(message: Envelope<AgentEvent>, status?: number): Promise<A2aReply | undefined> {
    const { codec, call, share } = this.context;
    const read = () => new ReplyEnvelope({ codec, call, status }, message, this.losses).full();
    const reply = await readModel(message.bytes, read, share);
    if (!reply?.error) return reply;
    if (message.value === undefined && message.bytes.length > 0) this.#inspector.dropped('error_body');
    if (!isList(reply.error.data)) return reply;
    // gRPC's details of other types than ErrorInfo are bytes that a hook could not read.
    const details = [...itemsOf(reply.error.data)];
    const readable = details.filter((detail) => memberOf(detail, 'base64') === undefined);
    this.#inspector.dropped('error_details', details.length - readable.length);
    if (readable.length === details.length) return reply;
    return { error: { ...reply.error, data: readable.length > 0 ? rawJson(writeJson(readable)) : undefined } };
  }

  /** Counts what the framing holds besides the message. */
  onFrame(frame: Buffer): void {
    if (this.context.call.dialect.binding === 'grpc') this.#inspector.dropped('trailer', ownTrailers(frame));
    else if (hasSseFields(frame)) this.#inspector.dropped('sse_field');
  }

  async #decode(status: number, body: Buffer): Promise<Envelope<AgentEvent>> {
    const { codec, share } = this.context;
    await codec.readAhead?.(body, share);
    return share.timed(() => codec.decodeReply(status, body, this.#decoding));
  }

  async #checked(
    message: Envelope<AgentEvent>,
    status: number,
    headers: HeaderMap,
    replica?: string,
  ): Promise<PlainReply> {
    const { call, codec, share } = this.context;
    try {
      const reply = await this.read(message, status);
      if (!reply) throw notAnAnswer();
      // A message may go on from an earlier turn of its task.
      const [last] = reply.message && call.taskId ? await this.#overlap(replica).takeLast(reply) : [];
      const whole = last ?? (await this.#inspector.reply(reply, Object.values(headers).map(String)));
      const checked = share.timed(() => withAskedHistory(withoutEnds(whole, this.#inspector.window), this.context));
      if (message.bytes.length > STEP_BYTES) await codec.writeAhead?.(checked, share);
      // An agent may answer a streaming call with one result, but a client takes only a stream.
      const encoded = share.timed(() =>
        isStreaming(call.method) && !checked.error
          ? { status: 200, headers: codec.streamHeaders, body: codec.encodeEvent(checked, call, this.losses) }
          : codec.encodeReply(checked, call, this.losses),
      );
      return { ...encoded, headers: { ...headers, ...encoded.headers } as PlainReply['headers'] };
    } finally {
      this.#inspector.countDrops();
    }
  }

  async *#events(format: StreamFormat, response: AgentResponse, lease: BufferLease): AsyncGenerator<Buffer> {
    const { call, codec, share, downstream } = this.context;
    const events = new EventReader(this, format, response, lease);
    const held = share.lease({ evict: () => downstream.abort(overloaded()) });
    const overlap = this.#overlap(response.replica.id, held);
    let last: A2aReply | undefined;
    const encode = (event: A2aReply) =>
      share.timed(() => codec.encodeEvent(withAskedHistory(event, this.context), call, this.losses));
    /** From the first event of which nothing has been passed on. */
    let unrecorded: A2aReply[] = [];
    try {
      for (let batch = await events.take(); batch.length > 0; batch = await events.take()) {
        unrecorded = [...batch];
        for (const event of batch) {
          downstream.signal.throwIfAborted();
          const ready = await overlap.take(event);
          for (const checked of ready) yield encode(checked);
          if (ready.length > 0) unrecorded = unrecorded.slice(unrecorded.indexOf(event) + 1);
          last = event;
        }
        for (const checked of share.timed(() => overlap.makeRoom())) yield encode(checked);
        this.#inspector.countDrops();
      }
      // After any other end than a message, the task may go on.
      if (last?.message) {
        const isAnswer = isSend(call.method) && !overlap.isRunning;
        // In 0.3 a message ends the turn, though its task is left running. 1.0 allows none in a task's stream.
        const { version } = this.context.translation ?? call.dialect;
        const ready = isAnswer ? overlap.flush() : await overlap.afterMessage(version !== '1.0');
        for (const checked of ready) yield encode(checked);
      }
    } catch (error) {
      const written = codec.streamFormat(codec.streamHeaders);
      for (const event of unrecorded) {
        const message = written?.decodeEvent(codec.encodeEvent(event, call, new Losses()), this.#decoding);
        if (message) await this.#record(message);
      }
      throw error;
    } finally {
      held.resize(0);
      this.#inspector.countDrops();
    }
  }

  #overlap(replica: string | undefined, lease?: BufferLease): Overlap {
    const [{ agent }, { taskId, dialect }] = [this.context.route, this.context.call];
    return new Overlap(this.#inspector, {
      state: { isWhole: !taskId },
      // The official client of 0.3 drops `append` over HTTP+JSON and gRPC.
      cutsChunks: dialect.version === '1.0' || dialect.binding === 'jsonrpc',
      fetchTask: () => fetchCallersTask(this.context, this.#inspector.taskId, replica),
      hasRoom: (bytes) => bytes <= agent.settings.maxResponseSize && lease?.resize(bytes) === true,
    });
  }

  /** The agent has acted on the call, so its task gets an owner and a state, though the caller is not told of it. */
  async #record(message: Envelope<AgentEvent>, status?: number): Promise<void> {
    const [filters, unread] = [this.#filters, () => undefined];
    this.context.stats.event(message.facts);
    const recorded = status === undefined ? filters.onEvent(message, unread) : filters.onReply(message, status, unread);
    // The call is being refused already.
    await recorded?.catch(() => {});
  }
}
