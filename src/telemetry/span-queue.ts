import { type ExportResult, ExportResultCode, getNumberFromEnv } from '@opentelemetry/core';
import type { ReadableSpan, SpanProcessor } from '@opentelemetry/sdk-trace';
import { type Logger, messageOf } from '../model/logger.js';

// The SDK's 2,048 is under half a second of a busy gateway.
const QUEUE_SIZE = 16_384;
const BATCH_SIZE = 512;
const DELAY_MS = 1000;
const TIMEOUT_MS = 30_000;
// A span with many events outweighs one with none, so events are bounded too.
const EVENTS_PER_SLOT = 4;

/** An exporter, and the form in which spans wait for it. */
export interface SpanOutlet<Queued = unknown> {
  readonly isOtlp: boolean;
  prepare(span: ReadableSpan): Queued;
  export(spans: Queued[], done: (result: ExportResult) => void): void;
  shutdown(): Promise<void>;
}

export interface SpanTally {
  exported(spans: number): void;
  dropped(spans: number, reason: 'queue_full' | 'export_failed'): void;
}

interface Batch {
  readonly spans: unknown[];
  readonly resource: ReadableSpan['resource'];
  events: number;
}

function positiveFromEnv(name: string): number | undefined {
  const value = getNumberFromEnv(name);
  return value !== undefined && value > 0 ? value : undefined;
}

/**
 * Sends spans in batches, one at a time, and accounts for every span. The SDK's batch processor drops spans in silence,
 * and can hold them only as they are.
 */
export class SpanQueue implements SpanProcessor {
  private readonly capacity = positiveFromEnv('OTEL_BSP_MAX_QUEUE_SIZE') ?? QUEUE_SIZE;
  private readonly batchSize = Math.min(positiveFromEnv('OTEL_BSP_MAX_EXPORT_BATCH_SIZE') ?? BATCH_SIZE, this.capacity);
  private readonly delayMs = positiveFromEnv('OTEL_BSP_SCHEDULE_DELAY') ?? DELAY_MS;
  private readonly timeoutMs = positiveFromEnv('OTEL_BSP_EXPORT_TIMEOUT') ?? TIMEOUT_MS;
  /** Oldest first. Only the last has room. */
  private readonly batches: Batch[] = [];
  private spans = 0;
  private events = 0;
  private timer: NodeJS.Timeout | undefined;
  private sending: Promise<void> | undefined;
  private failing = false;

  constructor(
    private readonly outlet: SpanOutlet,
    private readonly tally: SpanTally,
    private readonly log: Logger,
  ) {}

  onStart(): void {}

  onEnd(span: ReadableSpan): void {
    if (this.spans >= this.capacity || this.events >= this.capacity * EVENTS_PER_SLOT) {
      this.tally.dropped(1, 'queue_full');
      return;
    }
    const queued = this.outlet.prepare(span);
    let batch = this.batches.at(-1);
    if (!batch || batch.spans.length >= this.batchSize) {
      batch = { spans: [], resource: span.resource, events: 0 };
      this.batches.push(batch);
    }
    batch.spans.push(queued);
    batch.events += span.events.length;
    this.spans += 1;
    this.events += span.events.length;
    this.schedule();
  }

  async forceFlush(): Promise<void> {
    while (this.sending || this.batches.length > 0) await (this.sending ?? this.sendNext());
  }

  async shutdown(): Promise<void> {
    await this.forceFlush();
    await this.outlet.shutdown();
  }

  private schedule(): void {
    if (this.sending || this.spans === 0) return;
    if (this.spans >= this.batchSize) void this.sendNext();
    else this.timer ??= setTimeout(() => void this.sendNext(), this.delayMs).unref();
  }

  private sendNext(): Promise<void> | undefined {
    clearTimeout(this.timer);
    this.timer = undefined;
    const batch = this.batches.shift();
    if (!batch) return undefined;
    this.spans -= batch.spans.length;
    this.events -= batch.events;
    this.sending = this.send(batch).finally(() => {
      this.sending = undefined;
      this.schedule();
    });
    return this.sending;
  }

  private async send({ spans, resource }: Batch): Promise<void> {
    let deadline: NodeJS.Timeout | undefined;
    try {
      await resource.waitForAsyncAttributes?.();
      const { code, error } = await new Promise<ExportResult>((resolve, reject) => {
        deadline = setTimeout(() => reject(new Error('no answer within OTEL_BSP_EXPORT_TIMEOUT')), this.timeoutMs);
        this.outlet.export(spans, resolve);
      });
      if (code !== ExportResultCode.SUCCESS) throw error;
      this.tally.exported(spans.length);
      if (this.failing) this.log.info({}, 'spans reach the collector again');
      this.failing = false;
    } catch (error) {
      this.tally.dropped(spans.length, 'export_failed');
      const advice = 'spans are being dropped; check the collector and tracing.endpoint';
      if (!this.failing) this.log.warn({ error: messageOf(error) }, advice);
      this.failing = true;
    } finally {
      clearTimeout(deadline);
    }
  }
}
