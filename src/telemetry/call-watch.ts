import type { IncomingHttpHeaders } from 'node:http';
import { type Span, SpanKind } from '@opentelemetry/api';
import type { AgentEvent } from '../model/agent-event.js';
import type { Call } from '../model/call.js';
import type { Arrival, CallReport, TraceRef } from '../model/call-report.js';
import type { Logger } from '../model/logger.js';
import { logCall } from './access-log.js';
import type { AgentMetrics } from './agent-metrics.js';
import { describeCall, set } from './call-span.js';
import { EventSample } from './event-sample.js';
import { ATTRIBUTE } from './span-names.js';
import { copyOf } from './text.js';
import type { StartedSpan, Tracing } from './tracing.js';

/** What the watches of all calls share. */
export interface Recorders {
  readonly tracing: Tracing;
  /** Unset while the access log is off. */
  accessLog: Logger | undefined;
  failed(error: unknown): void;
}

/** Follows one call into its metrics, its span and its line in the access log. No method throws. */
export class CallWatch {
  private started: StartedSpan | undefined;
  private streaming = false;
  private heardEvent = false;
  private sample: EventSample | undefined;

  constructor(
    private readonly recorders: Recorders,
    private readonly metrics: AgentMetrics,
    private readonly arrival: Arrival,
    private readonly headers: IncomingHttpHeaders,
  ) {}

  /**
   * Starts the span, once, with a link to `origin`, the span that started the call's task.
   * `sentText` is the caller's message, given only under `recordContent`.
   * The headers returned replace the caller's traceparent and tracestate.
   */
  forwarding(call: Call | undefined, origin?: TraceRef, sentText?: string): Omit<StartedSpan, 'span'> {
    const started = this.start(call, origin);
    if (started.span) set(started.span, ATTRIBUTE.requestContent, copyOf(sentText));
    return started;
  }

  streamOpened(): void {
    if (this.streaming) return;
    this.streaming = true;
    this.metrics.series.streamsActive.inc({});
    if (this.started?.span) this.sample = new EventSample();
  }

  /** A stream's event after `streamOpened`, and otherwise a unary reply. */
  event(event: AgentEvent): void {
    const span = this.started?.span;
    if (!this.streaming) {
      if (span) set(span, ATTRIBUTE.replyContent, copyOf(event.content));
      return;
    }
    const { streamEvents, firstEvent } = this.metrics.series;
    streamEvents.inc({ kind: event.kind });
    this.sample?.add(event);
    if (this.heardEvent) return;
    this.heardEvent = true;
    firstEvent.observe({}, (Date.now() - this.arrival.startedAt) / 1000, span?.spanContext().traceId);
  }

  finish(report: CallReport): TraceRef | undefined {
    const { span, trace } = this.start(report.call);
    const { accessLog, failed } = this.recorders;
    try {
      if (this.streaming) this.metrics.series.streamsActive.inc({}, -1);
      this.metrics.countCall(report, span && trace?.traceId);
      if (accessLog) logCall(accessLog, report, trace);
      if (span) this.endSpan(span, report);
    } catch (error) {
      failed(error);
    }
    return trace;
  }

  private start(call: Call | undefined, link?: TraceRef): StartedSpan {
    try {
      this.started ??= this.recorders.tracing.start({
        name: call?.method ?? '_OTHER',
        kind: SpanKind.SERVER,
        at: this.arrival.startedAt,
        headers: this.headers,
        link,
      });
    } catch (error) {
      this.recorders.failed(error);
      this.started = { headers: {} };
    }
    return this.started;
  }

  private endSpan(span: Span, report: CallReport): void {
    const endedAt = this.arrival.startedAt + report.durationMs;
    describeCall(span, report);
    this.sample?.writeTo(span, endedAt);
    span.end(endedAt);
  }
}
