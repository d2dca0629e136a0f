import { setTimeout as delay } from 'node:timers/promises';
import { INVALID_SPAN_CONTEXT, TraceFlags } from '@opentelemetry/api';
import { ExportResultCode, getNumberFromEnv } from '@opentelemetry/core';
import { BatchSpanProcessor, type ReadableSpan, type SpanProcessor } from '@opentelemetry/sdk-trace';
import pLimit from 'p-limit';
import { type Logger, messageOf } from '../../util/logger.js';
import type { Metrics } from '../metrics/metrics.js';
import { clip } from '../text.js';
import { type Encode, eventsOf, groupSize, groupsOf, requestsOf, type SpanGroup } from './span-groups.js';

// The SDK's 2,048 is under half a second of a busy gateway.
const QUEUE_SIZE = 16_384;
// A span with many events takes more memory than one with none, so events are bounded too.
const EVENTS_PER_SPAN = 4;
// The SDK's exporters refuse a request while 30 are in flight.
const MAX_REQUESTS = 25;
// Under nginx's default limit of 1 MiB, and gRPC's of 4 MiB.
const REQUEST_BYTES = 750_000;
const MAX_PAUSES = 5;
const SHUTDOWN_MS = 5000;
const WARNING_INTERVAL_MS = 60_000;
const SAMPLED = { ...INVALID_SPAN_CONTEXT, traceFlags: TraceFlags.SAMPLED };

/** What a collector that took a request says of the spans in it. */
export interface PartialSuccess {
  readonly rejectedSpans?: number;
  readonly errorMessage?: string;
}

/** One of the SDK's exporters. */
export interface Exporter {
  readonly isOtlp?: boolean;
  /** When the collector's latest Retry-After ends, in epoch milliseconds. */
  retryAt?(): number;
  /** Set where encoded requests can be joined. `send` then gets those bytes in place of the spans. */
  readonly encode?: Encode;
  /** Rejects when the collector did not take the request. An HTTP status is the error's `code`. */
  send(spans: ReadableSpan[], encoded?: Uint8Array): Promise<PartialSuccess | undefined>;
  shutdown(): Promise<void>;
}

/** Stands in the SDK's queue for each of a few spans. It has the two members that the queue reads. */
interface Queued extends Pick<ReadableSpan, 'spanContext' | 'resource'> {
  /** Not yet in `groups`. */
  readonly spans: ReadableSpan[];
  readonly groups: SpanGroup[];
}

/**
 * The SDK's batch processor, with every span counted as exported or dropped. It also keeps requests small, and waits
 * out a Retry-After that the SDK would give up on.
 *
 * Spans are encoded a few at a time as they end. A whole batch would hold up every call for tens of milliseconds, and
 * spans that wait as objects are copied by the garbage collector until they fill the old generation.
 */
export class CountingSpanProcessor implements SpanProcessor {
  readonly #exporter: Exporter;
  readonly #metrics: Metrics['gateway'];
  readonly #log: Logger;
  readonly #batcher: BatchSpanProcessor;
  /** The queue, and the batch that is being sent. */
  readonly #capacity: number;
  readonly #groupSize: number;
  readonly #limit = pLimit(MAX_REQUESTS);
  readonly #exports = new Set<Promise<void>>();
  readonly #warnedAt = new Map<string, number>();
  #newest: Queued | undefined;
  #spans = 0;
  #events = 0;
  #requestBytes = REQUEST_BYTES;
  #failing = false;

  constructor(exporter: Exporter, metrics: Metrics['gateway'], log: Logger) {
    this.#exporter = exporter;
    this.#metrics = metrics;
    this.#log = log;
    const queueSize = batchSetting('MAX_QUEUE_SIZE') ?? QUEUE_SIZE;
    const batchSize = Math.min(batchSetting('MAX_EXPORT_BATCH_SIZE') ?? 512, queueSize);
    this.#capacity = queueSize + batchSize;
    this.#groupSize = groupSize(batchSize);
    this.#batcher = new BatchSpanProcessor({
      // Never reached, because `onEnd` drops first and counts it.
      maxQueueSize: this.#capacity,
      maxExportBatchSize: batchSize,
      scheduledDelayMillis: batchSetting('SCHEDULE_DELAY') ?? 1000,
      exportTimeoutMillis: batchSetting('EXPORT_TIMEOUT'),
      exporter: {
        export: (batch, done) => {
          const groups = [...new Set(batch as unknown as Queued[])].flatMap((queued) => this.#close(queued).splice(0));
          const exported = this.#limit(() => this.#export(groups)).then(() => {
            this.#exports.delete(exported);
            done({ code: ExportResultCode.SUCCESS });
          });
          this.#exports.add(exported);
        },
        shutdown: async () => {},
      },
    });
  }

  onStart(): void {}

  onEnd(span: ReadableSpan): void {
    if (this.#spans >= this.#capacity || this.#events >= this.#capacity * EVENTS_PER_SPAN) {
      this.#metrics.spansDropped.inc({ reason: 'queue_full' });
      return;
    }
    this.#spans += 1;
    this.#events += span.events.length;
    this.#newest ??= { spanContext: () => SAMPLED, resource: span.resource, spans: [], groups: [] };
    const queued = this.#newest;
    if (queued.spans.push(span) === this.#groupSize) {
      this.#newest = undefined;
      // Not at once, or the other replies of this turn would wait for it.
      if (!span.resource.asyncAttributesPending) setImmediate(() => this.#close(queued));
    }
    this.#batcher.onEnd(queued as unknown as ReadableSpan);
  }

  /** Unlike the SDK's, this also waits for the batches that were already on their way. */
  async forceFlush(): Promise<void> {
    await this.#batcher.forceFlush().catch(() => {});
    await Promise.all(this.#exports);
  }

  async shutdown(): Promise<void> {
    const flushed = this.forceFlush().then(() => Promise.all([this.#batcher.shutdown(), this.#exporter.shutdown()]));
    await Promise.race([flushed, delay(SHUTDOWN_MS, undefined, { ref: false })]);
    const spans = this.#spans;
    if (spans > 0) this.#log.warn({ spans }, 'stopped before the collector took the last spans; check the collector');
  }

  #close(queued: Queued): SpanGroup[] {
    if (queued === this.#newest) this.#newest = undefined;
    const spans = queued.spans.splice(0);
    try {
      if (spans.length > 0) queued.groups.push(...groupsOf(spans, this.#requestBytes, this.#exporter.encode));
    } catch (error) {
      this.#countFailure(spans.length, 0, error);
      this.#spans -= spans.length;
      this.#events -= eventsOf(spans);
    }
    return queued.groups;
  }

  /** Sends a batch in as many requests as its size needs. Never rejects. */
  async #export(groups: SpanGroup[]): Promise<void> {
    for (const request of requestsOf(groups, () => this.#requestBytes)) {
      await this.#send(request)
        .then((answer) => this.#countAnswer(request.count, answer))
        .catch((error) => this.#countFailure(request.count, request.bytes, error));
      this.#spans -= request.count;
      this.#events -= request.events;
    }
  }

  async #send({ spans, encoded }: SpanGroup): Promise<PartialSuccess | undefined> {
    const waitMs = () => (this.#exporter.retryAt?.() ?? 0) - Date.now();
    for (let pauses = 0; ; pauses++) {
      if (waitMs() > 0) {
        this.#warn({ seconds: Math.ceil(waitMs() / 1000) }, 'the collector asks for a pause; spans wait in the queue');
        await delay(waitMs(), undefined, { ref: false });
      }
      try {
        return await this.#exporter.send(spans, encoded);
      } catch (error) {
        // The SDK gives a status only to an answer that must not be retried.
        if (statusOf(error) || waitMs() <= 0 || pauses === MAX_PAUSES) throw error;
      }
    }
  }

  #countAnswer(spans: number, answer: PartialSuccess | undefined): void {
    // In JSON the number is a string.
    const rejected = Math.min(Math.max(Number(answer?.rejectedSpans) || 0, 0), spans);
    const reason = typeof answer?.errorMessage === 'string' ? clip(answer.errorMessage) : undefined;
    this.#metrics.spansExported.inc(spans - rejected);
    this.#metrics.spansDropped.inc({ reason: 'rejected' }, rejected);
    if (rejected > 0)
      this.#warn({ spans: rejected, reason }, "the collector rejected spans; see the collector's limits");
    else if (reason) this.#warn({ reason }, 'the collector took the spans with a warning');
    if (this.#failing) this.#log.info({}, 'spans reach the collector again');
    this.#failing = false;
  }

  #countFailure(spans: number, bytes: number, error: unknown): void {
    this.#metrics.spansDropped.inc({ reason: 'export_failed' }, spans);
    if (statusOf(error) === 413) {
      // OTLP forbids sending these again. One oversized span says nothing about the right size for the others.
      if (spans > 1) this.#requestBytes = Math.min(this.#requestBytes, bytes / 2);
      this.#warn(
        { spans, bytes },
        "spans were dropped as too large (413), so requests are now smaller; raise the collector's limit",
      );
    } else if (!this.#failing) {
      this.#failing = true;
      this.#log.warn({ error: messageOf(error) }, 'spans are being dropped; check the collector and tracing.endpoint');
    }
  }

  /** Logs each message at most once a minute. */
  #warn(fields: Record<string, unknown>, message: string): void {
    if (Date.now() - (this.#warnedAt.get(message) ?? 0) < WARNING_INTERVAL_MS) return;
    this.#warnedAt.set(message, Date.now());
    this.#log.warn(fields, message);
  }
}

function batchSetting(name: string): number | undefined {
  const value = getNumberFromEnv(`OTEL_BSP_${name}`);
  return value !== undefined && value > 0 ? Math.ceil(value) : undefined;
}

/** The HTTP status with which the collector refused a request. gRPC's codes are all smaller. */
export function statusOf(error: unknown): number | undefined {
  const code = (error as { code?: unknown } | undefined)?.code;
  return typeof code === 'number' && code >= 300 ? code : undefined;
}
