import type { TraceRef } from './call-report.js';

export interface PushSpanStart {
  /** `push.receive`: an agent's notification arrives. `push.deliver`: one attempt to send it to the caller's webhook. */
  readonly name: 'push.receive' | 'push.deliver';
  readonly agent: string;
  readonly taskId?: string;
  /** The stored span whose trace this one joins. Unset: a new trace. */
  readonly parent?: TraceRef;
}

interface PushSpanEnd {
  /** The HTTP status sent or received. */
  readonly status?: number;
  /** Marks the span as failed. A short, stable word such as a refusal's reason; never a URL or a secret. */
  readonly error?: string;
  /** Which delivery attempt this was, from 1. */
  readonly attempt?: number;
  /** What guardrails decided about the notification. */
  readonly guardrails?: string;
}

export interface PushSpan {
  readonly trace: TraceRef | undefined;
  /** Trace context for an outgoing request. */
  readonly headers: Readonly<Record<string, string>>;
  end(result?: PushSpanEnd): void;
}

/** Spans for work that happens outside any call. Telemetry implements it, and no method throws. */
export interface PushTracer {
  start(span: PushSpanStart): PushSpan;
}
