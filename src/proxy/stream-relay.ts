import type { Dispatcher } from 'undici';
import type { AgentEvent } from '../model/agent-event.js';
import type { Awaitable } from '../model/awaitable.js';
import type { StreamEnd } from '../model/call-report.js';
import { type Reason, Refusal } from '../model/refusal.js';
import { isTerminal, isWaitingOnCaller } from '../model/task-state.js';
import { refusalEvent } from '../protocol/refusal-reply.js';
import { readFrame } from '../protocol/sse.js';
import { type Frame, SseSplitter } from '../protocol/sse-splitter.js';
import { taskNotFound } from '../tasks/ownership.js';
import { type AdmittedCall, awaitsNewTask, observe } from './admitted-call.js';
import { agentFailure, unusableReply } from './agent-failure.js';
import { SMALL_BODY_BYTES } from './capacity.js';
import { CallerLeft, type Interruption } from './exchange.js';
import { asRefusal } from './refuse.js';
import type { Relay, RelayContext } from './relay.js';
import { StreamWriter } from './stream-writer.js';
import { endOfTurn } from './turn.js';

const ENDS_BY_REASON: Partial<Record<Reason, StreamEnd>> = {
  AGENT_TIMEOUT: 'idle_timeout',
  CALLER_REVOKED: 'revoked',
  SHUTTING_DOWN: 'shutdown',
  TASK_NOT_FOUND: 'agent_error',
};

/** Relays an event stream: each event is read, recorded, and then passed on as the same bytes. */
export class StreamRelay implements Relay {
  private readonly admitted: AdmittedCall;
  private readonly controller: Dispatcher.DispatchController;
  private readonly done: RelayContext['done'];
  private readonly splitter = new SseSplitter();
  private readonly writer: StreamWriter;
  /** While an event waits for its record to be stored: what came after it, in order. */
  private waiting: (() => void)[] | undefined;
  /** One chunk's events, until the end of the turn or until anything else happens to the stream. */
  private deferred: Frame[] | undefined;
  private events = 0;
  private firstEventMs: number | undefined;
  /** How the stream would have ended, if the last event was its last. */
  private lastWord: 'completed' | 'agent_error' | 'paused' | undefined;
  private closed = false;

  constructor({ admitted, controller, status, headers, done }: RelayContext) {
    this.admitted = admitted;
    this.controller = controller;
    this.done = done;
    this.writer = new StreamWriter(admitted.exchange, admitted.route.agent.settings, this);
    this.writer.open(status, headers);
    admitted.exchange.observer.streamOpened();
  }

  data(chunk: Buffer): void {
    const { exchange, route } = this.admitted;
    const { maxResponseSize } = route.agent.settings;
    const hasRoom = exchange.holding(this.splitter.heldBytes + this.writer.backlog + chunk.length);
    const frames = this.splitter.push(chunk, hasRoom ? maxResponseSize : Math.min(SMALL_BODY_BYTES, maxResponseSize));
    // The first event does not wait, so that it can share a packet with the head.
    if (this.deferred || this.events === 0) {
      this.relayDeferred();
      this.relayInOrder(frames);
      return;
    }
    this.deferred = frames;
    void endOfTurn().then(() => this.relayDeferred());
  }

  end(): void {
    this.relayDeferred();
    if (this.waiting) return void this.waiting.push(() => this.end());
    const rest = this.splitter.takeHeld();
    // Some agents close without the blank line that ends their last event.
    const last = rest && readFrame(rest);
    if (last?.kind === 'unknown' || this.writer.midEvent) {
      this.broke(new Error('the stream ended in the middle of an event'));
      return;
    }
    if (rest) {
      this.relay([{ bytes: rest, part: 'whole' }]);
      this.end();
      return;
    }
    this.close(this.lastWord === 'paused' ? 'completed' : (this.lastWord ?? 'closed_early'));
  }

  broke(error: Error): void {
    this.relayDeferred();
    if (this.waiting) return void this.waiting.push(() => this.broke(error));
    const { reason, detail } = agentFailure(error, true);
    const cause = reason === 'AGENT_TIMEOUT' ? 'The agent was silent for too long' : "The agent's stream broke";
    const message = `${cause}. The task may still be running: resubscribe to it, or get it.`;
    this.interrupted(new Refusal(reason === 'AGENT_TIMEOUT' ? reason : 'STREAM_BROKEN', message, { detail }));
  }

  interrupted(interruption: Interruption): void {
    this.relayDeferred();
    // Nothing is lost once the last event is through, and many clients hang up right then.
    const said = this.waiting ? undefined : this.lastWord;
    if (said === 'completed' || said === 'agent_error') {
      this.close(said);
      return;
    }
    if (interruption instanceof CallerLeft) this.close(said ? 'completed' : 'client_closed');
    else this.fail(interruption);
  }

  caughtUp(): void {
    this.admitted.exchange.holding(this.splitter.heldBytes);
    if (!this.waiting) this.controller.resume();
  }

  private relayDeferred(): void {
    const frames = this.deferred;
    this.deferred = undefined;
    if (frames) this.relayInOrder(frames);
  }

  private relayInOrder(frames: Frame[]): void {
    if (this.waiting) this.waiting.push(() => this.relay(frames));
    else this.relay(frames);
  }

  private relay(frames: Frame[]): void {
    if (this.closed) return;
    let passed = 0;
    try {
      for (const frame of frames) {
        const recording = this.read(frame);
        if (recording) {
          this.write(frames.slice(0, passed));
          this.waitFor(recording, frame, frames.slice(passed + 1));
          return;
        }
        passed++;
      }
      this.write(frames);
    } catch (error) {
      this.write(frames.slice(0, passed));
      this.fail(error);
    }
  }

  private waitFor(recording: Promise<void>, frame: Frame, later: Frame[]): void {
    const steps = [() => this.relay(later)];
    this.waiting = steps;
    this.controller.pause();
    const proceed = () => {
      this.waiting = undefined;
      if (this.closed) return;
      this.write([frame]);
      while (steps.length > 0 && !this.waiting) steps.shift()?.();
      this.continueWith(steps);
    };
    recording.then(proceed).catch((error) => this.fail(error));
  }

  private continueWith(steps: (() => void)[]): void {
    if (this.waiting) this.waiting.push(...steps);
    else if (this.writer.backlog === 0) this.controller.resume();
  }

  private read({ bytes, part }: Frame): Awaitable<void> {
    const { admitted } = this;
    const { exchange, route, tracker } = admitted;
    if (part !== 'whole' && awaitsNewTask(admitted)) {
      throw unusableReply('the event that names the task is larger than maxResponseSize, or than the room for buffers');
    }
    if (part === 'piece') return;
    const event = part === 'whole' ? readFrame(bytes, route.agent.settings) : ({ kind: 'unknown', size: 0 } as const);
    if (!event) return;
    this.events++;
    this.firstEventMs ??= exchange.findings.elapsedMs;
    this.lastWord = lastWordAfter(event, exchange.findings.state === undefined, this.lastWord);
    exchange.context.services.history.event(exchange.context.arrival, event);
    const recording = observe(admitted, event);
    if (!event.taskNotFound || !tracker.masksNotFound) return recording;
    return Promise.resolve(recording).then(() => Promise.reject(taskNotFound(undefined)));
  }

  private write(frames: Frame[]): void {
    const { exchange, push } = this.admitted;
    const last = frames[frames.length - 1];
    if (last) {
      const pieces = frames.map(({ bytes, part }) => (part === 'whole' && push?.rewriteEvent?.(bytes)) || bytes);
      this.writer.write(pieces.length === 1 && pieces[0] ? pieces[0] : Buffer.concat(pieces), last.part !== 'piece');
    }
    exchange.holding(this.splitter.heldBytes + this.writer.backlog);
    if (this.writer.backlog > 0) this.controller.pause();
  }

  private fail(error: unknown): void {
    if (this.closed) return;
    const { exchange } = this.admitted;
    const refusal = asRefusal(exchange, error);
    exchange.findings.refused(refusal);
    this.close(ENDS_BY_REASON[refusal.reason] ?? 'broken', refusalEvent(refusal, exchange.call));
    this.controller.abort(refusal);
  }

  private close(end: StreamEnd, lastEvent?: string): void {
    if (this.closed) return;
    this.closed = true;
    const { findings } = this.admitted.exchange;
    findings.stream = { events: this.events, firstEventMs: this.firstEventMs, end };
    if (end === 'client_closed') findings.outcome = 'client_closed';
    this.writer.close(lastEvent);
    this.done(undefined);
  }
}

type LastWord = StreamRelay['lastWord'];

function lastWordAfter(event: AgentEvent, hasNoTask: boolean, before: LastWord): LastWord {
  if (event.kind === 'error') return 'agent_error';
  if (event.final || (event.kind === 'message' && hasNoTask)) return 'completed';
  if (!event.state) return before;
  if (isTerminal(event.state)) return 'completed';
  return isWaitingOnCaller(event.state) ? 'paused' : undefined;
}
