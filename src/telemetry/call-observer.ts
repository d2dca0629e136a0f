import { type Span, SpanKind } from '@opentelemetry/api';
import type { AgentEvent } from '../model/agent-event.js';
import type { Call } from '../model/call.js';
import type { CallReport, RequestInfo, TraceRef } from '../model/call-report.js';
import type { RequestHeaders } from '../model/http.js';
import type { Logger } from '../util/logger.js';
import { logCall } from './log/access-log.js';
import type { AgentMetrics } from './metrics/agent-metrics.js';
import { observe } from './metrics/definitions.js';
import { copyOf } from './text.js';
import { ATTRIBUTE } from './tracing/attributes.js';
import { EventSample } from './tracing/event-sample.js';
import { describeCall, set } from './tracing/spans.js';
import type { StartedSpan, Tracing } from './tracing/tracing.js';

/** What the observers of all calls share. */
export interface ObserverDeps {
  readonly tracing: Tracing;
  /** Unset while the access log is off. */
  accessLog: Logger | undefined;
  failed(error: unknown): void;
}

/** Records one call's metrics, span and access log line. No method throws. */
export class CallObserver {
  readonly #deps: ObserverDeps;
  readonly #metrics: AgentMetrics;
  readonly #info: RequestInfo;
  readonly #headers: RequestHeaders;
  #started: StartedSpan | undefined;
  #streaming = false;
  #hasEvent = false;
  #sample: EventSample | undefined;

  constructor(deps: ObserverDeps, metrics: AgentMetrics, info: RequestInfo, headers: RequestHeaders) {
    this.#deps = deps;
    this.#metrics = metrics;
    this.#info = info;
    this.#headers = headers;
  }

  /**
   * Starts the span, once, with a link to `origin`, the span that started the call's task.
   * `sentText` is the caller's message, given only under `recordContent`.
   * The headers returned replace the caller's traceparent and tracestate.
   */
  forwarding(
    call: Call | undefined,
    origin?: TraceRef,
    sentText?: string,
    needsOwnId?: boolean,
  ): Omit<StartedSpan, 'span'> {
    const started = this.#start(call, origin, needsOwnId);
    if (started.span) set(started.span, ATTRIBUTE.requestContent, copyOf(sentText));
    return started;
  }

  streamOpened(): void {
    if (this.#streaming) return;
    this.#streaming = true;
    this.#metrics.series.streamsActive.inc();
    if (this.#started?.span) this.#sample = new EventSample();
  }

  /** A stream's event after `streamOpened`, and otherwise a unary reply. */
  event(event: AgentEvent): void {
    const span = this.#started?.span;
    if (span) set(span, ATTRIBUTE.failureReason, copyOf(event.reason));
    if (!this.#streaming) {
      if (span) set(span, ATTRIBUTE.replyContent, copyOf(event.content));
      return;
    }
    const { streamEvents, firstEvent } = this.#metrics.series;
    streamEvents.inc({ kind: event.kind });
    this.#sample?.add(event);
    if (this.#hasEvent) return;
    this.#hasEvent = true;
    observe(firstEvent, {}, (Date.now() - this.#info.startedAt) / 1000, span?.spanContext().traceId);
  }

  finish(report: CallReport): TraceRef | undefined {
    const { span, trace } = this.#start(report.call);
    const { accessLog, failed } = this.#deps;
    try {
      if (this.#streaming) this.#metrics.series.streamsActive.dec();
      this.#metrics.countCall(report, span && trace?.traceId);
      if (accessLog) logCall(accessLog, report, trace);
      if (span) this.#endSpan(span, report);
    } catch (error) {
      failed(error);
    }
    return trace;
  }

  #start(call: Call | undefined, link?: TraceRef, needsOwnId?: boolean): StartedSpan {
    try {
      this.#started ??= this.#deps.tracing.start({
        name: call?.method ?? '_OTHER',
        kind: SpanKind.SERVER,
        at: this.#info.startedAt,
        headers: this.#headers,
        link,
        needsOwnId,
      });
    } catch (error) {
      this.#deps.failed(error);
      this.#started = { headers: {} };
    }
    return this.#started;
  }

  #endSpan(span: Span, report: CallReport): void {
    const endedAt = this.#info.startedAt + report.durationMs;
    describeCall(span, report);
    this.#sample?.writeTo(span, endedAt);
    span.end(endedAt);
  }
}
