import type { Envelope, Frame, Splitter, StreamFormat } from '../a2a/codec.js';
import type { AgentEvent } from '../model/agent-event.js';
import { isSend } from '../model/call.js';
import type { StreamEnd } from '../model/call-report.js';
import type { ReplyHeaders } from '../model/http.js';
import { type Reason, Refusal } from '../model/refusal.js';
import { isTerminal, isWaitingOnCaller } from '../model/task-state.js';
import { type BufferLease, SMALL_BODY_BYTES } from '../shares/buffers.js';
import { overloaded } from '../shares/shortages.js';
import type { AgentResponse } from '../upstream/client.js';
import { agentFailure, unusableReply } from '../upstream/failures.js';
import { endOfTurn } from '../util/end-of-turn.js';
import type { CallContext } from './context.js';
import { ClientDisconnected } from './downstream.js';
import type { FilterChain } from './filter-chain.js';
import { afterSending, asRefusal } from './refuse.js';

const ENDS_BY_REASON: Partial<Record<Reason, StreamEnd>> = {
  AGENT_TIMEOUT: 'idle_timeout',
  CALLER_REVOKED: 'revoked',
  SHUTTING_DOWN: 'shutdown',
  TASK_NOT_FOUND: 'agent_error',
};

/** A flood is relayed in steps of this size, so that other calls run in between. */
const STEP_BYTES = 8 * 1024;

/** How a stream would have ended if its latest event were its last. `paused`: the task waits for its caller. */
type Ending = 'completed' | 'agent_error' | 'paused' | undefined;

/** Relays a stream: each event is decoded, filtered, and then passed on. */
export class StreamRelay {
  readonly #context: CallContext;
  readonly #filters: FilterChain;
  readonly #format: StreamFormat;
  readonly #lease: BufferLease;
  readonly #splitter: Splitter;
  #heartbeat: NodeJS.Timeout | undefined;
  #ending: Ending;
  #hasTask = false;
  /** Part of an event too large to hold has been written. */
  #midEvent = false;

  constructor(context: CallContext, filters: FilterChain, format: StreamFormat, lease: BufferLease) {
    this.#context = context;
    this.#filters = filters;
    this.#format = format;
    this.#lease = lease;
    this.#splitter = format.splitter();
  }

  async run(response: AgentResponse, headers: ReplyHeaders): Promise<void> {
    const { call, downstream, stats, route, share } = this.#context;
    const { heartbeat, maxResponseSize, timeouts } = route.agent.settings;
    downstream.start(response.status, Object.assign(headers, this.#format.headers));
    stats.streamOpened();
    if (heartbeat > 0) this.#heartbeat = setInterval(() => this.#beat(), heartbeat);
    try {
      for await (const chunk of response.body) {
        await endOfTurn();
        const hasRoom = this.#lease.resize(this.#splitter.heldBytes + chunk.length);
        share.moved(chunk.length);
        // A send's task must not go unrecorded only because others fill the buffers.
        const isUnreadable = !hasRoom && this.#splitter.heldBytes + chunk.length > SMALL_BODY_BYTES;
        if (isUnreadable && !this.#hasTask && isSend(call.method)) throw overloaded();
        const maxBytes = hasRoom ? maxResponseSize : Math.min(SMALL_BODY_BYTES, maxResponseSize);
        for (let at = 0; at < chunk.length; at += STEP_BYTES) {
          const turn = share.turn(downstream.signal);
          if (turn) await turn;
          await this.#pass(chunk.length > STEP_BYTES ? chunk.subarray(at, at + STEP_BYTES) : chunk, maxBytes);
        }
        this.#lease.hold(this.#splitter.heldBytes);
        if (downstream.isBehind) await downstream.drained(timeouts.idle);
      }
      await this.#passRest();
      this.#close(this.#ending === 'paused' ? 'completed' : (this.#ending ?? 'closed_early'));
    } catch (error) {
      this.#fail(error);
    } finally {
      clearInterval(this.#heartbeat);
    }
  }

  #pass(chunk: Buffer, maxBytes: number): Promise<void> {
    const { share } = this.#context;
    return this.#passFrames(share.timed(() => this.#splitter.push(chunk, maxBytes)));
  }

  /** Some agents close without ending their last event. */
  async #passRest(): Promise<void> {
    const bytes = this.#splitter.takeHeld();
    if (bytes) await this.#format.readAhead?.(bytes, this.#context.share);
    const last = bytes && this.#format.decodeEvent(bytes, {});
    if (this.#midEvent || (last?.facts.kind === 'unknown' && last.value === undefined)) {
      throw agentFailure(new Error('the stream ended in the middle of an event'), true);
    }
    if (bytes) await this.#passFrames([{ bytes, part: 'whole' }]);
  }

  /** Frames that need not wait are written together. */
  async #passFrames(frames: readonly Frame[]): Promise<void> {
    const { stats, downstream, share } = this.#context;
    const ready: Frame[] = [];
    let began = performance.now();
    try {
      for (const frame of frames) {
        const reading = frame.part === 'whole' && this.#format.readAhead?.(frame.bytes, share);
        if (reading) {
          await reading;
          began = performance.now();
        }
        const event = this.#decode(frame);
        if (!event) {
          ready.push(frame);
          continue;
        }
        const ending = this.#endingAfter(event.facts);
        this.#ending = undefined;
        stats.event(event.facts);
        const filtered = this.#filters.onEvent(event, this.#decodeEvent);
        if (filtered) {
          this.#write(ready.splice(0));
          share.spend(performance.now() - began);
          const bytes = await filtered.finally(() => {
            began = performance.now();
          });
          downstream.signal.throwIfAborted();
          ready.push({ bytes, part: frame.part });
        } else ready.push(frame);
        this.#ending = ending;
      }
    } finally {
      this.#write(ready);
      share.spend(performance.now() - began);
    }
  }

  readonly #decodeEvent = (bytes: Buffer) => this.#format.decodeEvent(bytes, this.#context.route.agent.settings);

  #decode({ bytes, part }: Frame): Envelope<AgentEvent> | undefined {
    if (part === 'whole') return this.#decodeEvent(bytes);
    if (this.#filters.mustRead(true)) {
      throw unusableReply('the event that names the task is larger than maxResponseSize, or than the room for buffers');
    }
    return part === 'piece' ? undefined : { facts: { kind: 'unknown', size: 0 }, bytes, value: undefined };
  }

  #endingAfter({ kind, final, state }: AgentEvent): Ending {
    this.#hasTask ||= state !== undefined;
    if (kind === 'error') return 'agent_error';
    if (final || (kind === 'message' && !this.#hasTask)) return 'completed';
    if (!state) return this.#ending;
    if (isTerminal(state)) return 'completed';
    return isWaitingOnCaller(state) ? 'paused' : undefined;
  }

  #write(frames: readonly Frame[]): void {
    const last = frames.at(-1);
    if (!last) return;
    this.#midEvent = last.part === 'piece';
    this.#heartbeat?.refresh();
    this.#context.downstream.write(frames.length === 1 ? last.bytes : Buffer.concat(frames.map(({ bytes }) => bytes)));
  }

  #beat(): void {
    const { downstream } = this.#context;
    const { heartbeat } = this.#format;
    if (heartbeat.length > 0 && !this.#midEvent && !downstream.isBehind) downstream.write(heartbeat);
  }

  #fail(error: unknown): void {
    const ending = this.#ending;
    // Nothing is lost once the last event is through, and many clients hang up right then.
    if (ending === 'completed' || ending === 'agent_error') this.#close(ending);
    else if (error instanceof ClientDisconnected) this.#close(ending ? 'completed' : 'client_closed');
    else {
      const refusal = inStreamWords(afterSending(asRefusal(this.#context, error), this.#context.call));
      this.#context.stats.refused(refusal);
      const last = this.#format.encodeRefusal(refusal, this.#context.call, this.#midEvent);
      this.#close(ENDS_BY_REASON[refusal.reason] ?? 'broken', last);
    }
  }

  #close(end: StreamEnd, last?: Buffer): void {
    this.#context.stats.streamEnded(end);
    this.#context.downstream.end(last);
  }
}

function inStreamWords(refusal: Refusal): Refusal {
  const { reason, detail } = refusal;
  const advice = 'The task may still be running: resubscribe to it, or get it.';
  if (reason === 'AGENT_TIMEOUT')
    return new Refusal(reason, `The agent was silent for too long. ${advice}`, { detail });
  if (reason !== 'AGENT_UNREACHABLE') return refusal;
  return new Refusal('STREAM_BROKEN', `The agent's stream broke. ${advice}`, { detail });
}
