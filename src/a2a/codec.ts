import type { AgentEvent } from '../model/agent-event.js';
import type { Call, Dialect } from '../model/call.js';
import type { HeaderMap, PlainReply, ReplyHeaders, RequestHeaders } from '../model/http.js';
import type { Refusal } from '../model/refusal.js';
import type { UsageKey } from '../model/usage.js';
import type { Meter } from '../util/turns.js';
import type { Losses } from './translate/losses.js';
import type { A2aReply, A2aRequest } from './translate/model.js';

/** A message as it came, with the facts read from it. Unless a filter replaces them, these bytes are passed on. */
export interface Envelope<Facts> {
  readonly facts: Facts;
  readonly bytes: Buffer;
  /** The message as `readJson` gives it, for functions of this folder. Undefined when it could not be read. */
  readonly value: unknown;
}

export interface RequestHead {
  readonly method: string;
  /** Below the binding's base, still percent-encoded. */
  readonly path: string;
  /** Without the question mark. */
  readonly query: string;
  readonly headers: RequestHeaders;
}

/** A request of the gateway's own. Its path is appended to the endpoint's. */
export interface EncodedRequest extends RequestHead {
  readonly body?: Buffer;
}

export interface TaskQuery {
  readonly id: string;
  readonly dialect: Dialect;
  readonly tenant?: string;
  readonly historyLength?: number;
}

/** The agent's settings that decoding depends on. */
export interface DecodeOptions {
  readonly extraMethods?: readonly string[];
  readonly recordContent?: boolean | 'failures';
  /** Unset: tokens are not read. */
  readonly usage?: UsageKey;
}

export interface Frame {
  readonly bytes: Buffer;
  /** `whole` is an event or padding. The others are pieces of an event too large to hold. */
  readonly part: 'whole' | 'piece' | 'last_piece';
}

/** Cuts one stream where its events end. */
export interface Splitter {
  /** The size of the unfinished event. */
  readonly heldBytes: number;
  /** An unfinished event that grows past `maxBytes` is given out in pieces from then on. */
  push(chunk: Buffer, maxBytes: number): Frame[];
  /** Takes the unfinished event, if there is one. */
  takeHeld(): Buffer | undefined;
}

/** How the events of a stream are framed. */
export interface StreamFormat {
  /** Added to the agent's reply headers. */
  readonly headers: Readonly<Record<string, string>>;
  /** Keeps a quiet stream open, and means nothing to a client. Empty where nothing would. */
  readonly heartbeat: Buffer;
  splitter(): Splitter;
  /** The same as a codec's `readAhead`, for a frame. */
  readAhead?(frame: Buffer, meter?: Meter): Promise<void> | undefined;
  /** Undefined for padding. */
  decodeEvent(frame: Buffer, options: DecodeOptions): Envelope<AgentEvent> | undefined;
  /** The last event of a stream that cannot go on. `midEvent`: part of another event has been written. */
  encodeRefusal(refusal: Refusal, call: Call, midEvent: boolean): Buffer;
}

/**
 * A binding to and from the 1.0 model. What does not fit is added to `losses`. `translate/` maps the messages
 * themselves, so a binding adds only its routes, envelopes and errors.
 */
export interface ModelCodec {
  /** Those of a stream that the gateway writes. `streamFormat` knows them. */
  readonly streamHeaders: ReplyHeaders;
  readRequest(request: Envelope<Call>, head: RequestHead, losses: Losses): A2aRequest;
  /** Refuses what the dialect cannot express. `rpcId` is the caller's, for a reply that passes untouched. */
  encodeRequest(request: A2aRequest, dialect: Dialect, losses: Losses, rpcId?: string): EncodedRequest;
  /** A reply or an event in the dialect of `call`. Undefined when it is no answer to that call. */
  readReply(reply: Envelope<AgentEvent>, call: Call, status: number, losses: Losses): A2aReply | undefined;
  encodeReply(reply: A2aReply, call: Call, losses: Losses): PlainReply;
  /** For a large message: await it before encoding, which then takes less time at once. Never rejects. */
  writeAhead?(message: A2aRequest | A2aReply, meter?: Meter): Promise<void>;
  /** A whole frame. */
  encodeEvent(event: A2aReply, call: Call, losses: Losses): Buffer;
}

/** A message as ProtoJSON, for the edits that know only JSON. */
export interface JsonView {
  read(bytes: Buffer): Buffer;
  /** `original` with the changes in `json`. */
  write(json: Buffer, original: Buffer): Buffer;
}

/** Runs an edit that knows only JSON on a message of any binding. Without a view, the message is JSON already. */
export async function editAsJson(
  view: JsonView | undefined,
  bytes: Buffer,
  edit: (json: Buffer) => Buffer | undefined | Promise<Buffer | undefined>,
): Promise<Buffer | undefined> {
  if (!view) return edit(bytes);
  const json = view.read(bytes);
  const edited = await edit(json);
  return !edited || edited.equals(json) ? undefined : view.write(edited, bytes);
}

/** One binding, in all its versions. Every method is pure, and refuses by throwing a Refusal. */
export interface Codec extends ModelCodec {
  /** Set by a binding that is not JSON. The second is for events too. */
  readonly requestJson?: JsonView;
  readonly replyJson?: JsonView;
  /** What the head says of the call: enough to refuse it in the caller's dialect. Never throws. */
  guessCall(head: RequestHead): Call;
  /** The same from the start of the body, for a binding whose refusals repeat part of the request. */
  guessFromBody?(head: RequestHead, start: Buffer): Call;
  /** Runs before the body is read. */
  checkHead(head: RequestHead): void;
  /** Await it before decoding a body, which then takes no time. Undefined for a small one. Never rejects. */
  readAhead?(body: Buffer, meter?: Meter): Promise<void> | undefined;
  /** Refuses whatever two agents could read differently. */
  decodeRequest(head: RequestHead, body: Buffer, options: DecodeOptions): Envelope<Call>;
  /** Undefined when a reply with these headers is no stream. */
  streamFormat(headers: HeaderMap): StreamFormat | undefined;
  /** The same by the start of a reply whose headers named no stream. `isAll`: no more will be shown. */
  streamFormatOf?(headers: HeaderMap, start: Buffer, isAll: boolean): StreamFormat | undefined;
  /** Never throws: what cannot be read is an event of the kind `unknown`. */
  decodeReply(status: number, body: Buffer, options: DecodeOptions): Envelope<AgentEvent>;
  encodeRefusal(refusal: Refusal, call: Call): PlainReply;
  encodeResult(result: object, call: Call): PlainReply;
  encodeGetTask(query: TaskQuery): EncodedRequest;
}
