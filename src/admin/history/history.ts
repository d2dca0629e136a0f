import type { AgentEvent } from '../../model/agent-event.js';
import type { CallReport, RequestInfo } from '../../model/call-report.js';
import type { TrafficFigures, TrafficWindow } from '../api/schemas/agent.js';
import type { GatewayInfo } from '../api/schemas/fleet.js';
import type { StreamEvent } from '../api/schemas/task.js';
import { CallLog } from './call-log.js';
import { type CallerCounts, Callers } from './callers.js';
import { Traffic, verdictOf } from './traffic.js';
import { windowStart } from './window.js';

const MAX_CALLS = 2_000;
const MAX_ERRORS = 1_000;
const MAX_EVENTS = 5_000;

const newCounts = () => ({ traffic: new Traffic(), callers: new Callers(), parents: new Callers() });
const NO_CALLS = newCounts();

// Records copy the few fields that are shown. Keeping a report itself could keep its request's body alive.

function callRecord(report: CallReport, sequence: number, endedAt: number) {
  const { info, call, refusal, stream, trace } = report;
  return {
    sequence,
    requestId: info.requestId,
    at: info.startedAt,
    endedAt,
    agent: info.agent,
    httpMethod: info.httpMethod,
    path: info.path,
    address: info.address,
    userAgent: info.userAgent,
    method: call?.method,
    binding: report.dialect.binding,
    version: report.dialect.version,
    caller: report.caller?.name,
    status: report.status,
    outcome: report.outcome,
    reason: refusal?.reason,
    message: refusal?.message,
    detail: refusal?.detail,
    errorCode: report.errorCode,
    durationMs: report.durationMs,
    replica: report.replica,
    taskId: report.taskId ?? call?.taskId,
    state: report.state,
    streamEvents: stream?.events,
    streamEnd: stream?.end,
    guardrails: report.guardrails,
    traceId: trace?.sampled ? trace.traceId : undefined,
  };
}

export type CallRecord = ReturnType<typeof callRecord>;
type EventRecord = StreamEvent & { agent: string; taskId: string };

/** The last `capacity` items added. */
class Ring<Item> {
  readonly #items: Item[] = [];
  readonly #capacity: number;
  #next = 0;

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  add(item: Item): void {
    this.#items[this.#next] = item;
    this.#next = (this.#next + 1) % this.#capacity;
  }

  newestFirst(): Item[] {
    return [...this.#items.slice(this.#next), ...this.#items.slice(0, this.#next)].reverse();
  }
}

/** What this process saw lately, for the console. Recording a call is cheap: totals are computed on reading. */
export class History {
  readonly startedAt = Date.now();
  /** How the running config differs from its file. */
  config: GatewayInfo['config'] = { problems: [], needsRestart: [] };
  // A log for each verdict, so that neither healthy traffic nor a flood of refusals pushes out a failure.
  readonly #calls = {
    ok: new CallLog<CallRecord>(MAX_CALLS),
    refused: new CallLog<CallRecord>(MAX_ERRORS),
    failed: new CallLog<CallRecord>(MAX_ERRORS),
  };
  readonly #events = new Ring<EventRecord>(MAX_EVENTS);
  readonly #total = newCounts();
  readonly #agents = new Map<string, ReturnType<typeof newCounts>>();
  #sequence = 0;

  /** One event of a stream. */
  event({ agent, requestId }: RequestInfo, { taskId, kind, state, artifactId, size }: AgentEvent): void {
    if (taskId) this.#events.add({ agent, requestId, at: Date.now(), taskId, kind, state, artifactId, size });
  }

  call(report: CallReport): void {
    const now = Date.now();
    const verdict = verdictOf(report);
    this.#calls[verdict].add(callRecord(report, ++this.#sequence, now), windowStart(now));
    let agent = this.#agents.get(report.info.agent);
    if (!agent) {
      agent = newCounts();
      this.#agents.set(report.info.agent, agent);
    }
    for (const { traffic, callers, parents } of [this.#total, agent]) {
      traffic.add(report, now);
      callers.add(report.caller?.name, verdict !== 'ok', now);
      if (report.parentAgent) parents.add(report.parentAgent, verdict !== 'ok', now);
    }
  }

  /** Drops the figures of agents that a reload removed. */
  keepOnly(agents: { has(name: string): boolean }): void {
    for (const name of this.#agents.keys()) if (!agents.has(name)) this.#agents.delete(name);
  }

  /** Newest first. */
  calls(matches: (call: CallRecord) => boolean): CallRecord[] {
    return Object.values(this.#calls)
      .flatMap((log) => log.calls)
      .filter(matches)
      .sort((a, b) => b.sequence - a.sequence);
  }

  /** Whether a call with one of these verdicts has ended since `from`, and is no longer kept. */
  hasDropped(verdicts: readonly ReturnType<typeof verdictOf>[], from: number): boolean {
    return verdicts.some((verdict) => this.#calls[verdict].droppedUpTo >= from);
  }

  /** Newest first. */
  events(agent: string, taskId: string): EventRecord[] {
    return this.#events.newestFirst().filter((event) => event.taskId === taskId && event.agent === agent);
  }

  /** One agent's traffic, or all of it. */
  traffic(now: number, agent?: string): TrafficWindow {
    return this.#countsOf(agent).traffic.read(now, this.startedAt);
  }

  /** The same without its steps. */
  totals(now: number, agent?: string): TrafficFigures {
    return this.#countsOf(agent).traffic.total(now);
  }

  /** One agent's callers, or all of them. Busiest first. */
  callers(now: number, agent?: string): CallerCounts[] {
    return this.#countsOf(agent).callers.read(now);
  }

  /** The agents that sent to one agent, or to any, while they worked. Busiest first. */
  parents(now: number, agent?: string): CallerCounts[] {
    return this.#countsOf(agent).parents.read(now);
  }

  #countsOf(agent: string | undefined) {
    return agent === undefined ? this.#total : (this.#agents.get(agent) ?? NO_CALLS);
  }
}
