import type { AgentEvent } from '../../model/agent-event.js';
import type { Call, Dialect } from '../../model/call.js';
import { Refusal } from '../../model/refusal.js';
import { type Meter, nextTurn } from '../../util/turns.js';
import type { Codec, Envelope, RequestHead } from '../codec.js';
import { inexpressible, Losses } from './losses.js';
import type { A2aReply, A2aRequest } from './model.js';
import { STEP_BYTES } from './read-values.js';

// Messages that are read into the model only if someone asks. `with` gives a changed message in the same dialect, with
// its facts read again, and `losses` is what `full` and `with` have left out so far.

export class RequestEnvelope implements Envelope<Call> {
  readonly facts: Call;
  readonly bytes: Buffer;
  readonly value: unknown;
  readonly #codec: Codec;
  #full: A2aRequest | undefined;

  constructor(
    codec: Codec,
    readonly head: RequestHead,
    { facts, bytes, value }: Envelope<Call>,
    readonly losses = new Losses(),
  ) {
    this.#codec = codec;
    this.facts = facts;
    this.bytes = bytes;
    this.value = value;
  }

  full(): A2aRequest {
    this.#full ??= this.#codec.readRequest(this, this.head, this.losses);
    return this.#full;
  }

  /** Refuses a change that names anything which the original did not. */
  async with(changed: A2aRequest, meter: Meter = { timed: (step) => step() }): Promise<RequestEnvelope> {
    const { dialect, rpcId } = this.facts;
    if (dialect.version === '0.1') throw inexpressible('A request in A2A 0.1 cannot be changed. Use 0.3 or 1.0.');
    const codec = this.#codec;
    if (this.bytes.length > STEP_BYTES) await (codec.writeAhead?.(changed, meter) ?? nextTurn());
    const encode = () => codec.encodeRequest(changed, dialect, this.losses, rpcId);
    const { body = Buffer.alloc(0), ...head } = meter.timed(encode);
    await codec.readAhead?.(body, meter);
    const request = meter.timed(() => codec.decodeRequest(head, body, {}));
    requireCheckedIds(request.facts, this.facts);
    return new RequestEnvelope(this.#codec, head, request, this.losses);
  }
}

/** Where a reply or an event came from. `status` is unset for an event. */
interface ReplySource {
  readonly codec: Codec;
  readonly call: Call;
  readonly status?: number;
}

export class ReplyEnvelope implements Envelope<AgentEvent> {
  readonly facts: AgentEvent;
  readonly bytes: Buffer;
  readonly value: unknown;
  readonly #source: ReplySource;
  #full: A2aReply | undefined;

  constructor(
    source: ReplySource,
    { facts, bytes, value }: Envelope<AgentEvent>,
    readonly losses = new Losses(),
  ) {
    this.#source = source;
    this.facts = facts;
    this.bytes = bytes;
    this.value = value;
  }

  /** Undefined when the message is no answer to its call. */
  full(): A2aReply | undefined {
    const { codec, call, status = 200 } = this.#source;
    this.#full ??= codec.readReply(this, call, status, this.losses);
    return this.#full;
  }

  with(changed: A2aReply): ReplyEnvelope {
    const { codec, call, status } = this.#source;
    const { losses } = this;
    const reply =
      status === undefined
        ? codec.streamFormat(codec.streamHeaders)?.decodeEvent(codec.encodeEvent(changed, call, losses), {})
        : codec.decodeReply(status, asBuffer(codec.encodeReply(changed, call, losses).body), {});
    if (!reply) throw new Error('a codec cannot read its own event');
    return new ReplyEnvelope(this.#source, reply, losses);
  }
}

export function asBuffer(body: Uint8Array | string = ''): Buffer {
  return Buffer.isBuffer(body) ? body : Buffer.from(body);
}

/** Refuses a changed or translated request in which an agent could read an id that the gateway did not check. */
export function requireCheckedIds(sent: Call, checked: Call, dialect: Dialect = checked.dialect): void {
  const { taskId, referenceTaskIds = [], possibleTaskIds = [] } = checked;
  const isSameOrUnset = (name: 'contextId' | 'tenant') => sent[name] === undefined || sent[name] === checked[name];
  const namesConfig = sent.method.endsWith('PushNotificationConfig') && !sent.method.startsWith('Create');
  const isChecked =
    sent.method === checked.method &&
    (sent.dialect.version === '1.0') === (dialect.version === '1.0') &&
    sent.taskId === taskId &&
    isSameOrUnset('contextId') &&
    isSameOrUnset('tenant') &&
    (!namesConfig || (sent.pushConfigId ?? taskId) === (checked.pushConfigId ?? taskId)) &&
    (sent.referenceTaskIds ?? []).every((id) => id === taskId || referenceTaskIds.includes(id)) &&
    (sent.possibleTaskIds ?? []).every((id) => id === taskId || possibleTaskIds.includes(id));
  if (isChecked) return;
  const message = 'The agent would read other ids than the request gives. Give each id once, where A2A defines it.';
  throw new Refusal('INVALID_REQUEST', message);
}
