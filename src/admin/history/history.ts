import type { AgentEvent } from '../../model/agent-event.js';
import type { CallReport, RequestInfo } from '../../model/call-report.js';
import { Callers, type CallerUse } from './callers.js';
import { type CallRecord, callRecord, type EventRecord, eventRecord } from './records.js';
import { Ring } from './ring.js';
import { Traffic, type TrafficWindow, verdictOf } from './traffic.js';

const MAX_CALLS = 2_000;
const MAX_ERRORS = 1_000;
const MAX_EVENTS = 5_000;
const SILENCE = new Traffic();

/** What this process saw lately, for the console. Writing is a few counters and one record; reading does the work. */
export class History {
  readonly startedAt = Date.now();
  // Errors have their own ring, so that healthy traffic does not push out the call that someone is asking about.
  readonly #successes = new Ring<CallRecord>(MAX_CALLS);
  readonly #errors = new Ring<CallRecord>(MAX_ERRORS);
  readonly #events = new Ring<EventRecord>(MAX_EVENTS);
  readonly #fleet = new Traffic();
  readonly #agents = new Map<string, { traffic: Traffic; callers: Callers }>();
  #sequence = 0;

  /** One event of a stream. */
  event(info: RequestInfo, event: AgentEvent): void {
    if (event.taskId) this.#events.add(eventRecord(info, event, Date.now()));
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
    this.#fleet.add(report, now);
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
    const traffic = agent === undefined ? this.#fleet : (this.#agents.get(agent)?.traffic ?? SILENCE);
    return traffic.read(now, this.startedAt);
  }

  /** Busiest first. */
  callers(now: number, agent: string): CallerUse[] {
    return this.#agents.get(agent)?.callers.read(now) ?? [];
  }
}
