import type { AgentEvent } from '../model/agent-event.js';
import type { Call } from '../model/call.js';
import type { CallReport, RequestInfo, StreamEnd, TraceRef } from '../model/call-report.js';
import type { Caller } from '../model/caller.js';
import { DecisionTally } from '../model/guardrail.js';
import type { Outcome, Refusal } from '../model/refusal.js';
import type { TaskState } from '../model/task-state.js';
import { type AgentError, isCallerError, VERDICT_OF } from '../model/verdict.js';
import type { CallObserver } from '../telemetry/call-observer.js';

const CLIENT_CLOSED_STATUS = 499;
const NO_ERROR: AgentError & Pick<AgentEvent, 'errorReason'> = {};

/** The console's record of recent calls. */
export interface CallHistory {
  event(info: RequestInfo, event: AgentEvent): void;
  call(report: CallReport): void;
}

/** Collects what happens in one call, for its metrics, span, log line, the console and its replica's health. */
export class CallStats {
  readonly #info: RequestInfo;
  readonly #observer: CallObserver;
  readonly #history: CallHistory;
  readonly #began = performance.now();
  #call: Call;
  #caller: Caller | undefined;
  #parentAgent: string | undefined;
  #outcome: Outcome = 'ok';
  #refusal: Refusal | undefined;
  #error = NO_ERROR;
  #card: CallReport['card'];
  #replica: string | undefined;
  #agentStatus = 200;
  #release: string | undefined;
  #taskId: string | undefined;
  #contextId: string | undefined;
  #state: TaskState | undefined;
  #severalStates = false;
  #waitedMs = 0;
  #guardrails: DecisionTally | undefined;
  #stream: { events: number; firstEventMs?: number; end: StreamEnd } | undefined;

  /** `guess` stands for the call until it is decoded. */
  constructor(info: RequestInfo, guess: Call, observer: CallObserver, history: CallHistory) {
    this.#info = info;
    this.#call = guess;
    this.#observer = observer;
    this.#history = history;
  }

  cardFound(summary: CallReport['card']): void {
    this.#card = summary;
  }

  authenticated(caller: Caller | undefined): void {
    this.#caller = caller;
  }

  decoded(call: Call): void {
    this.#call = call;
  }

  delegatedBy(agent: string | undefined): void {
    this.#parentAgent = agent;
  }

  /** Starts the call's span, once, and gives the trace headers for the agent. */
  startSpan(link: TraceRef | undefined, sentText: string | undefined, needsOwnId: boolean) {
    return this.#observer.forwarding(this.#call, link, sentText, needsOwnId);
  }

  sending({ id, release }: { id: string; release?: string }): void {
    this.#replica = id;
    this.#release = release;
  }

  answered(status: number): void {
    this.#agentStatus = status;
  }

  /** Time spent on the caller's upload or on the agent is not the gateway's. */
  waitedSince(start: number): void {
    this.#waitedMs += performance.now() - start;
  }

  guardrails(): DecisionTally {
    this.#guardrails ??= new DecisionTally();
    return this.#guardrails;
  }

  streamOpened(): void {
    this.#stream = { events: 0, firstEventMs: undefined, end: 'broken' };
    this.#observer.streamOpened();
  }

  /** A stream's event, or a whole reply. */
  event(event: AgentEvent): void {
    this.#taskId ??= event.taskId;
    this.#contextId ??= event.contextId;
    if (event.state) {
      this.#severalStates ||= this.#state !== undefined && this.#state !== event.state;
      this.#state = event.state;
    }
    if (event.kind === 'error') {
      this.#outcome = 'agent_error';
      this.#error = event;
    }
    this.#observer.event(event);
    if (!this.#stream) return;
    this.#stream.events++;
    this.#stream.firstEventMs ??= performance.now() - this.#began;
    this.#history.event(this.#info, event);
  }

  streamEnded(end: StreamEnd): void {
    if (this.#stream) this.#stream.end = end;
    if (end === 'client_closed') this.clientClosed();
  }

  /** A reply that is an error by its HTTP status alone, or that cannot be read. */
  agentError(status?: number): void {
    this.#outcome = 'agent_error';
    if (status !== undefined) this.#error = { errorCode: status };
  }

  refused(refusal: Refusal): void {
    this.#refusal = refusal;
    this.#outcome = refusal.outcome;
  }

  clientClosed(): void {
    this.#outcome = 'client_closed';
  }

  /** `status` is undefined when the caller left before any was sent. */
  finish(status = CLIENT_CLOSED_STATUS): CallReport {
    const call = this.#call;
    const durationMs = performance.now() - this.#began;
    const wasRelayed = this.#replica !== undefined && (this.#outcome === 'ok' || this.#outcome === 'agent_error');
    // A caller that left was sent no status, but the agent's still says whose error it was.
    const stated = status === CLIENT_CLOSED_STATUS ? this.#agentStatus : status;
    const isMistake = this.#outcome === 'agent_error' && isCallerError(this.#error, stated, call.dialect.binding);
    const outcome = isMistake ? 'caller_error' : this.#outcome;
    const report: CallReport & { trace?: TraceRef } = {
      info: this.#info,
      dialect: call.dialect,
      call,
      caller: this.#caller,
      parentAgent: this.#parentAgent,
      status,
      outcome,
      verdict: VERDICT_OF[outcome],
      refusal: this.#refusal,
      errorCode: this.#error.errorCode,
      errorReason: this.#error.errorReason,
      card: this.#card,
      durationMs,
      addedMs: wasRelayed && !this.#stream ? durationMs - this.#waitedMs : undefined,
      replica: this.#replica,
      release: this.#release,
      taskId: this.#taskId ?? call.taskId,
      contextId: this.#contextId ?? call.contextId,
      state: this.#state,
      severalStates: this.#severalStates,
      stream: this.#stream,
      guardrails: this.#guardrails?.summary,
      trace: undefined,
    };
    report.trace = this.#observer.finish(report);
    this.#history.call(report);
    return report;
  }
}
