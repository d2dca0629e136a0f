import type { CallReport, TraceRef } from '../../model/call-report.js';
import type { Logger } from '../../util/logger.js';
import { clip, pathOf } from '../text.js';

/** One line for a call. Fields that are undefined are left out of it. */
export function logCall(log: Logger, report: CallReport, trace: TraceRef | undefined): void {
  const { info, call, dialect, refusal, stream } = report;
  const method = call?.method ?? '_OTHER';
  log.info(
    {
      agent: info.agent,
      method,
      binding: dialect.binding,
      version: dialect.version,
      path: method === '_OTHER' ? pathOf(report) : undefined,
      status: report.status,
      outcome: report.outcome,
      reason: refusal?.reason,
      detail: clip(refusal?.detail ?? refusal?.message),
      errorCode: report.errorCode,
      durationMs: Math.round(report.durationMs * 10) / 10,
      caller: clip(report.caller?.name),
      address: info.address,
      replica: report.replica,
      taskId: report.taskId ?? call?.taskId,
      contextId: report.contextId ?? call?.contextId,
      state: report.state,
      events: stream?.events,
      streamEnd: stream?.end,
      requestId: clip(info.requestId),
      traceId: trace?.traceId,
    },
    'call',
  );
}
