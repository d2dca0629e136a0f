import type { Codec, DecodeOptions, EncodedRequest, Envelope } from '../../a2a/codec.js';
import { codecFor } from '../../a2a/codecs.js';
import { asBuffer, ReplyEnvelope, RequestEnvelope } from '../../a2a/translate/envelope.js';
import { historyLengthOf, withHistoryLength } from '../../a2a/translate/events.js';
import { Losses } from '../../a2a/translate/losses.js';
import type { AgentEvent } from '../../model/agent-event.js';
import type { Call, Dialect } from '../../model/call.js';
import { notAnAnswer } from '../../upstream/failures.js';
import { foreignQuery } from './translation.js';

/** A request of the gateway's own, for a task whose owner's dialect the agent does not speak. */
export class OwnTranslation {
  /** As the agent gets it. */
  readonly request: EncodedRequest;
  readonly #call: Call;
  readonly #dialect: Dialect;
  readonly #historyLength: number | undefined;
  readonly #losses: Losses;

  constructor(
    original: EncodedRequest,
    codec: Codec,
    { dialect, tenant }: Pick<Call, 'dialect' | 'tenant'>,
    losses = new Losses(),
  ) {
    const request = new RequestEnvelope(codec, original, codec.decodeRequest(original, asBuffer(original.body), {}));
    const full = { ...request.full(), tenant };
    const encoded = codecFor({ ...request.facts, dialect }).encodeRequest(full, dialect, losses);
    this.request = { ...encoded, query: [encoded.query, foreignQuery(original.query)].filter(Boolean).join('&') };
    this.#call = request.facts;
    this.#dialect = dialect;
    this.#historyLength = historyLengthOf(full);
    this.#losses = losses;
  }

  /** The agent's reply, in the dialect of the original request. */
  async decodeReply(
    status: number,
    body: Buffer,
    options: DecodeOptions,
  ): Promise<{ status: number; reply: Envelope<AgentEvent> }> {
    const dialect = this.#dialect;
    const [theirs, ours] = [codecFor({ ...this.#call, dialect }), codecFor(this.#call)];
    await theirs.readAhead?.(body);
    const source = { codec: theirs, call: { ...this.#call, dialect }, status };
    const full = new ReplyEnvelope(source, theirs.decodeReply(status, body, {}), this.#losses).full();
    if (!full) throw notAnAnswer();
    const trimmed = full.task ? { task: withHistoryLength(full.task, this.#historyLength) } : full;
    const encoded = ours.encodeReply(trimmed, this.#call, this.#losses);
    const bytes = asBuffer(encoded.body);
    await ours.readAhead?.(bytes);
    return { status: encoded.status, reply: ours.decodeReply(encoded.status, bytes, options) };
  }
}
