import {
  defaultTextMapGetter,
  defaultTextMapSetter,
  ROOT_CONTEXT,
  type Span,
  type SpanContext,
  type SpanKind,
  TraceFlags,
  trace,
} from '@opentelemetry/api';
import { W3CTraceContextPropagator } from '@opentelemetry/core';
import type { TraceRef } from '../../model/call-report.js';
import type { RequestHeaders } from '../../model/http.js';
import { idGenerator as ids } from './ids.js';

export interface SpanStart {
  readonly name: string;
  readonly kind: SpanKind;
  /** Epoch milliseconds. */
  readonly at: number;
  /** The headers of a request that may continue a trace. */
  readonly headers?: RequestHeaders;
  /** A stored span to continue, in place of `headers`. */
  readonly parent?: TraceRef;
  readonly link?: TraceRef;
  /** The next hop must not get the caller's span id, even with no collector. */
  readonly needsOwnId?: boolean;
}

export interface StartedSpan {
  /** Unset when the span will not be exported. */
  readonly span?: Span;
  readonly trace?: TraceRef;
  /** Trace context for the next hop. */
  readonly headers: Record<string, string>;
}

export interface Tracing {
  readonly exports: boolean;
  start(span: SpanStart): StartedSpan;
  /** Sends what is queued, waits a bounded time, and never rejects. */
  shutdown(): Promise<void>;
}

export function refOf({ traceId, spanId, traceFlags }: SpanContext): TraceRef {
  return { traceId, spanId, sampled: (traceFlags & TraceFlags.SAMPLED) !== 0 };
}

export function spanContextOf({ traceId, spanId, sampled }: TraceRef): SpanContext {
  return { traceId, spanId, traceFlags: sampled ? TraceFlags.SAMPLED : TraceFlags.NONE, isRemote: true };
}

/**
 * Tracing with no collector. A caller's context passes unchanged where it can, because a span id of the gateway's own
 * leaves a hole in the trace. A stored span's id never passes, since a webhook would learn it.
 * A call with none starts a trace, so that the log and the agents share one id.
 */
export function propagationOnly(sampleRatio = 1): Tracing {
  const w3c = new W3CTraceContextPropagator();
  const fresh = () => ({
    traceId: ids.generateTraceId(),
    spanId: ids.generateSpanId(),
    sampled: Math.random() < sampleRatio,
  });
  return {
    exports: false,
    start({ headers: incoming, parent, needsOwnId }) {
      const callers = trace.getSpanContext(w3c.extract(ROOT_CONTEXT, incoming, defaultTextMapGetter));
      let spanContext = callers ?? spanContextOf(parent ?? fresh());
      if (callers ? needsOwnId : parent) spanContext = { ...spanContext, spanId: ids.generateSpanId() };
      const headers = {};
      w3c.inject(trace.setSpanContext(ROOT_CONTEXT, spanContext), headers, defaultTextMapSetter);
      return { trace: refOf(spanContext), headers };
    },
    shutdown: async () => {},
  };
}
