import type { StreamFormat } from '../../a2a/codec.js';
import type { A2aReply } from '../../a2a/translate/model.js';
import { type BufferLease, SMALL_BODY_BYTES } from '../../shares/buffers.js';
import type { AgentResponse } from '../../upstream/client.js';
import { agentFailure, unusableReply } from '../../upstream/failures.js';
import type { Translation } from './translation.js';

/** How long to wait for what an agent sends at once, if it sends it at all. */
export const PEEK_MS = 100;

type Source = Pick<Translation, 'context' | 'losses' | 'read'> & { onFrame?(frame: Buffer): void };

/** Reads an agent's stream into the model. Events that arrive together are given together. */
export class EventReader {
  readonly #batches: AsyncGenerator<A2aReply[], void>;
  #pending: Promise<A2aReply[]> | undefined;
  #putBack: A2aReply[] | undefined;

  constructor(translation: Source, format: StreamFormat, response: AgentResponse, lease: BufferLease) {
    this.#batches = readBatches(translation, format, response, lease);
  }

  /** Empty at the end of the stream. */
  take(): Promise<A2aReply[]> {
    const putBack = this.#putBack;
    this.#putBack = undefined;
    if (putBack) return Promise.resolve(putBack);
    const batch = this.#pending ?? this.#batches.next().then(({ value }) => value ?? []);
    this.#pending = undefined;
    return batch;
  }

  /** Has `take` give these first. */
  putBack(batch: A2aReply[]): void {
    if (batch.length > 0) this.#putBack = batch;
  }

  /** What `take` will give, if it comes soon. A failure is left for `take`. */
  peek(): Promise<A2aReply[] | undefined> {
    if (this.#putBack) return Promise.resolve(this.#putBack);
    const pending = this.take();
    this.#pending = pending;
    return new Promise((resolve) => {
      const settle = (batch?: A2aReply[]) => {
        clearTimeout(timer);
        resolve(batch);
      };
      const timer = setTimeout(settle, PEEK_MS);
      pending.then(settle, () => settle());
    });
  }
}

async function* readBatches(translation: Source, format: StreamFormat, response: AgentResponse, lease: BufferLease) {
  const { share, route, downstream } = translation.context;
  const { maxResponseSize } = route.agent.settings;
  const splitter = format.splitter();
  const read = async (frame: Buffer): Promise<A2aReply[]> => {
    translation.onFrame?.(frame);
    const reading = format.readAhead?.(frame, share);
    if (reading) await reading;
    const message = share.timed(() => format.decodeEvent(frame, {}));
    const event = message && (await translation.read(message));
    if (message && !event) translation.losses.add('unknown_event');
    return event ? [event] : [];
  };
  for await (const chunk of response.body) {
    const hasRoom = lease.resize(splitter.heldBytes + chunk.length);
    const frames = splitter.push(chunk, hasRoom ? maxResponseSize : Math.min(SMALL_BODY_BYTES, maxResponseSize));
    const cut = frames.findIndex(({ part }) => part !== 'whole');
    const whole = cut === -1 ? frames : frames.slice(0, cut);
    const batch: A2aReply[] = [];
    for (const { bytes } of whole) batch.push(...(await read(bytes)));
    if (batch.length > 0) yield batch;
    else {
      // The relay paces events, and never sees what is dropped here, such as a flood of comments.
      share.moved(chunk.length);
      await share.turn(downstream.signal);
    }
    if (cut !== -1) {
      throw unusableReply(
        'an event is larger than maxResponseSize, or than the room for buffers, so it cannot be translated or checked',
      );
    }
    lease.resize(splitter.heldBytes);
  }
  // Some agents close without ending their last event.
  const rest = splitter.takeHeld();
  if (rest) await format.readAhead?.(rest, share);
  const last = rest && format.decodeEvent(rest, {});
  if (last?.facts.kind === 'unknown' && last.value === undefined) {
    throw agentFailure(new Error('the stream ended in the middle of an event'), true);
  }
  if (rest) yield await read(rest);
}
