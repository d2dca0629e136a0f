import type { AgentEvent } from '../../model/agent-event.js';
import type { CallReport, RequestInfo } from '../../model/call-report.js';

// Records copy the few fields that are shown. Keeping a report itself could keep its request's body alive.

export function callRecord(report: CallReport, sequence: number) {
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

export function eventRecord({ agent, requestId }: RequestInfo, event: AgentEvent, at: number) {
  const { taskId, kind, state, artifactId, size } = event;
  return { agent, requestId, at, taskId, kind, state, artifactId, size };
}

export type CallRecord = ReturnType<typeof callRecord>;
export type EventRecord = ReturnType<typeof eventRecord>;
