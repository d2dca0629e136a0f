import { type Span, SpanKind, SpanStatusCode } from '@opentelemetry/api';
import type { Call } from '../../model/call.js';
import type { CallReport, RequestInfo, StreamReport } from '../../model/call-report.js';
import type { PushTracer } from '../../model/push-span.js';
import { clip, pathOf } from '../text.js';
import { ATTRIBUTE, STATE_NAME } from './attributes.js';
import type { Tracing } from './tracing.js';

const MAX_REFERENCES = 16;

/** Writes how a call went onto its span. An attribute whose value is undefined is left out. */
export function describeCall(span: Span, report: CallReport): void {
  const { info, call, dialect, state } = report;
  set(span, ATTRIBUTE.agent, info.agent);
  set(span, ATTRIBUTE.agentVersion, clip(report.card?.version || undefined));
  set(span, ATTRIBUTE.agentDescription, clip(report.card?.description || undefined));
  if (dialect.binding !== 'http') {
    set(span, ATTRIBUTE.method, call?.method ?? '_OTHER');
    set(span, ATTRIBUTE.version, dialect.version);
  }
  set(span, ATTRIBUTE.taskId, report.taskId ?? call?.taskId);
  set(span, ATTRIBUTE.contextId, report.contextId ?? call?.contextId);
  if (state && !report.severalStates) set(span, ATTRIBUTE.taskState, STATE_NAME[state]);
  if (call) describeRequest(span, call);

  describeHttp(span, info);
  set(span, ATTRIBUTE.path, pathOf(report));
  set(span, ATTRIBUTE.httpStatus, report.status);

  set(span, ATTRIBUTE.binding, dialect.binding);
  set(span, ATTRIBUTE.outcome, report.outcome);
  set(span, ATTRIBUTE.caller, clip(report.caller?.name));
  set(span, ATTRIBUTE.replica, report.replica);
  set(span, ATTRIBUTE.guardrails, report.guardrails);
  if (report.stream) describeStream(span, report.stream);

  const error = errorTypeOf(report);
  if (error) markFailed(span, error, clip(report.refusal?.detail ?? report.refusal?.message));
}

function markFailed(span: Span, type: string, message?: string): void {
  span.setAttribute(ATTRIBUTE.errorType, type);
  span.setStatus({ code: SpanStatusCode.ERROR, message });
}

export function set(span: Span, name: string, value: string | number | undefined): void {
  if (value !== undefined) span.setAttribute(name, value);
}

function describeRequest(span: Span, call: Call): void {
  set(span, ATTRIBUTE.messageId, clip(call.messageId));
  set(span, ATTRIBUTE.tenant, call.tenant);
  if (call.rpcId !== undefined && call.rpcId !== 'null') {
    // A number is read as text, so that a large one is not rounded.
    set(span, ATTRIBUTE.rpcId, clip(call.rpcId.startsWith('"') ? JSON.parse(call.rpcId) : call.rpcId));
  }
  if (call.referenceTaskIds?.length) {
    span.setAttribute(ATTRIBUTE.referenceTaskIds, call.referenceTaskIds.slice(0, MAX_REFERENCES));
  }
}

function describeHttp(span: Span, info: RequestInfo): void {
  const { host } = info;
  const colon = host.endsWith(']') ? -1 : host.lastIndexOf(':');
  set(span, ATTRIBUTE.httpMethod, info.httpMethod);
  set(span, ATTRIBUTE.httpVersion, info.httpVersion);
  set(span, ATTRIBUTE.scheme, info.scheme);
  set(span, ATTRIBUTE.host, clip(colon < 0 ? host : host.slice(0, colon)));
  if (colon >= 0) set(span, ATTRIBUTE.port, Number(host.slice(colon + 1)) || undefined);
  set(span, ATTRIBUTE.clientAddress, info.address);
  set(span, ATTRIBUTE.userAgent, clip(info.userAgent));
  set(span, ATTRIBUTE.requestId, clip(info.requestId));
}

function describeStream(span: Span, { events, firstEventMs, end }: StreamReport): void {
  set(span, ATTRIBUTE.streamEvents, events);
  set(span, ATTRIBUTE.streamEnd, end);
  if (firstEventMs !== undefined) set(span, ATTRIBUTE.streamFirstEvent, firstEventMs / 1000);
}

/** A caller that leaves, or cancels its task, is no error. */
function errorTypeOf({
  refusal,
  errorReason,
  errorCode,
  outcome,
  status,
  state,
  stream,
}: CallReport): string | undefined {
  if (refusal) return refusal.reason;
  if (errorCode !== undefined) return errorReason ?? String(errorCode);
  if (state === 'failed') return 'TASK_FAILED';
  if (state === 'rejected') return 'TASK_REJECTED';
  if (stream?.end === 'closed_early') return 'STREAM_CLOSED_EARLY';
  if (outcome === 'ok' || outcome === 'client_closed') return undefined;
  return status >= 400 ? String(status) : outcome.toUpperCase();
}

/** Spans for work outside any call. */
export function createPushTracer(tracing: Tracing): PushTracer {
  return {
    start({ name, agent, taskId, parent }) {
      const kind = name === 'push.receive' ? SpanKind.SERVER : SpanKind.CLIENT;
      const { span, trace, headers } = tracing.start({ name, kind, at: Date.now(), parent });
      return {
        trace,
        headers,
        end({ status, error, attempt, guardrails } = {}) {
          if (!span) return;
          set(span, ATTRIBUTE.agent, agent);
          set(span, ATTRIBUTE.taskId, taskId);
          set(span, ATTRIBUTE.httpStatus, status);
          set(span, ATTRIBUTE.pushAttempt, attempt);
          set(span, ATTRIBUTE.guardrails, guardrails);
          if (error) markFailed(span, error);
          span.end();
        },
      };
    },
  };
}
