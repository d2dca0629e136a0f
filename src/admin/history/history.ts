import type { AgentEvent } from '../../model/agent-event.js';
import type { CallReport, RequestInfo } from '../../model/call-report.js';
import type { StreamEvent, TrafficWindow } from '../api/schemas.js';
import { type CallerCounts, Callers } from './callers.js';
import { Traffic, verdictOf } from './traffic.js';

const MAX_CALLS = 2_000;
const MAX_ERRORS = 1_000;
const MAX_EVENTS = 5_000;
const NO_CALLS = new Traffic();

// Records copy the few fields that are shown. Keeping a report itself could keep its request's body alive.

function callRecord(report: CallReport, sequence: number) {
  const { info, call, refusal, stream, trace } = report;
  return {
    sequence,
    requestId: info.requestId,
    at: info.startedAt,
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
  // Errors have their own ring, so that healthy traffic does not push out the call that someone is asking about.
  readonly #successes = new Ring<CallRecord>(MAX_CALLS);
  readonly #errors = new Ring<CallRecord>(MAX_ERRORS);
  readonly #events = new Ring<EventRecord>(MAX_EVENTS);
  readonly #total = new Traffic();
  readonly #agents = new Map<string, { traffic: Traffic; callers: Callers }>();
  #sequence = 0;

  /** One event of a stream. */
  event({ agent, requestId }: RequestInfo, { taskId, kind, state, artifactId, size }: AgentEvent): void {
    if (taskId) this.#events.add({ agent, requestId, at: Date.now(), taskId, kind, state, artifactId, size });
  }

  call(report: CallReport): void {
    const now = Date.now();
    const isError = verdictOf(report) !== 'ok';
    (isError ? this.#errors : this.#successes).add(callRecord(report, ++this.#sequence));
    let agent = this.#agents.get(report.info.agent);
    if (!agent) {
      agent = { traffic: new Traffic(), callers: new Callers() };
      this.#agents.set(report.info.agent, agent);
    }
    this.#total.add(report, now);
    agent.traffic.add(report, now);
    agent.callers.add(report.caller?.name, isError, now);
  }

  /** Drops the figures of agents that a reload removed. */
  keepOnly(agents: { has(name: string): boolean }): void {
    for (const name of this.#agents.keys()) if (!agents.has(name)) this.#agents.delete(name);
  }

  /** Newest first. */
  calls(matches: (call: CallRecord) => boolean): CallRecord[] {
    return [...this.#successes.newestFirst(), ...this.#errors.newestFirst()]
      .filter(matches)
      .sort((a, b) => b.sequence - a.sequence);
  }

  /** Newest first. */
  events(agent: string, taskId: string): EventRecord[] {
    return this.#events.newestFirst().filter((event) => event.taskId === taskId && event.agent === agent);
  }

  /** One agent's traffic, or all of it. */
  traffic(now: number, agent?: string): TrafficWindow {
    const traffic = agent === undefined ? this.#total : (this.#agents.get(agent)?.traffic ?? NO_CALLS);
    return traffic.read(now, this.startedAt);
  }

  /** Busiest first. */
  callers(now: number, agent: string): CallerCounts[] {
    return this.#agents.get(agent)?.callers.read(now) ?? [];
  }
}
