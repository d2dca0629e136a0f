import type { IncomingHttpHeaders } from 'node:http';
import type { Identity } from '../auth/guard.js';
import type { Outgoing } from '../auth/outgoing.js';
import type { ServedCard } from '../cards/agent-cards.js';
import type { Admission } from '../limits/limits.js';
import type { AgentEvent } from '../model/agent-event.js';
import type { Awaitable } from '../model/awaitable.js';
import { isSend } from '../model/call.js';
import type { TraceRef } from '../model/call-report.js';
import type { PushFilter } from '../push/filter.js';
import type { TaskTracker } from '../tasks/tracker.js';
import type { Exchange } from './exchange.js';
import { agentHeaders } from './request-headers.js';
import type { AgentRoute } from './routes.js';

/** A call that has passed every check. */
export interface AdmittedCall {
  readonly exchange: Exchange;
  readonly route: AgentRoute;
  readonly card: ServedCard;
  readonly identity: Identity;
  readonly hasOwnership: boolean;
  readonly outgoing: Outgoing;
  readonly admission: Admission;
  readonly tracker: TaskTracker;
  readonly push: PushFilter | undefined;
  readonly sentText: string | undefined;
  /** The request may have reached the agent. */
  left: boolean;
}

export interface Departure {
  readonly headers: IncomingHttpHeaders;
  readonly trace: TraceRef | undefined;
}

/** Starts the call's span, and gathers the headers that the agent is sent. */
export async function depart(admitted: AdmittedCall): Promise<Departure> {
  const { exchange, route, identity, outgoing, tracker, sentText } = admitted;
  const { trace, headers: traceHeaders } = exchange.observer.forwarding(exchange.call, tracker.origin, sentText);
  const credentials = route.agent.credentials.headers(identity.subjectToken);
  const headers = agentHeaders(exchange, outgoing);
  return { headers: Object.assign(headers, traceHeaders, await credentials), trace };
}

/** Passes an agent's event to telemetry, the ledger and the push relay. The event's bytes wait for a promise. */
export function observe({ exchange, tracker, push }: AdmittedCall, event: AgentEvent): Awaitable<void> {
  exchange.findings.saw(event);
  exchange.observer.event(event);
  const recording = tracker.observe(event);
  if (!push) return recording;
  return recording ? recording.then(() => push.observe?.(event)) : push.observe?.(event);
}

/** Whether the agent may be about to name a task whose owner is not yet recorded. */
export function awaitsNewTask({ exchange: { call, findings }, hasOwnership }: AdmittedCall): boolean {
  return hasOwnership && isSend(call.method) && call.taskId === undefined && findings.taskId === undefined;
}
