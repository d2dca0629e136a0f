import { setTimeout as delay } from 'node:timers/promises';
import { type ExportResult, ExportResultCode, getNumberFromEnv } from '@opentelemetry/core';
import type { ReadableSpan, SpanProcessor } from '@opentelemetry/sdk-trace';
import { type Logger, messageOf } from '../model/logger.js';

// The SDK's 2,048 is under half a second of a busy gateway.
const QUEUE_SIZE = 16_384;
const BATCH_SIZE = 512;
const DELAY_MS = 1000;
const TIMEOUT_MS = 30_000;
const SHUTDOWN_MS = 5000;
// The SDK's exporters refuse a request while 30 are in flight.
const SENDS_AT_FLUSH = 25;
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
  private unanswered = 0;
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
    const sendAll = async () => {
      for (let batch = this.takeBatch(); batch; batch = this.takeBatch()) await this.send(batch);
    };
    await Promise.all([this.sending, ...Array.from({ length: SENDS_AT_FLUSH }, sendAll)]);
  }

  async shutdown(): Promise<void> {
    const flushed = this.forceFlush().then(() => this.outlet.shutdown());
    await Promise.race([flushed, delay(SHUTDOWN_MS, undefined, { ref: false })]);
    const spans = this.spans + this.unanswered;
    if (spans > 0) this.log.warn({ spans }, 'stopped before the collector took the last spans; check the collector');
  }

  private schedule(): void {
    if (this.sending || this.spans === 0) return;
    if (this.spans >= this.batchSize) this.sendNext();
    else this.timer ??= setTimeout(() => this.sendNext(), this.delayMs).unref();
  }

  private takeBatch(): Batch | undefined {
    clearTimeout(this.timer);
    this.timer = undefined;
    const batch = this.batches.shift();
    this.spans -= batch?.spans.length ?? 0;
    this.events -= batch?.events ?? 0;
    return batch;
  }

  /** A batch that is late no longer holds up the next, and is still counted by how it ends. */
  private sendNext(): void {
    const batch = this.takeBatch();
    if (!batch) return;
    this.sending = new Promise<void>((resolve) => {
      const deadline = setTimeout(resolve, this.timeoutMs).unref();
      void this.send(batch).then(() => resolve(clearTimeout(deadline)));
    }).then(() => {
      this.sending = undefined;
      this.schedule();
    });
  }

  private async send({ spans, resource }: Batch): Promise<void> {
    this.unanswered += spans.length;
    try {
      await resource.waitForAsyncAttributes?.();
      const { code, error } = await new Promise<ExportResult>((resolve) => this.outlet.export(spans, resolve));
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
      this.unanswered -= spans.length;
    }
  }
}
