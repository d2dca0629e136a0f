import type { IncomingHttpHeaders } from 'node:http';
import type { Settings } from '../config/settings.js';
import type { Arrival } from '../model/call-report.js';
import { type Logger, messageOf } from '../model/logger.js';
import type { Monitor } from '../model/monitor.js';
import type { SideSpans } from '../model/side-span.js';
import { CallWatch, type Recorders } from './call-watch.js';
import { spanOutlets } from './exporters.js';
import { type GaugeSources, Metrics, type Scrape } from './metrics.js';
import { createMonitor } from './monitor.js';
import { createSideSpans } from './side-spans.js';
import { SpanQueue, type SpanTally } from './span-queue.js';
import type { Tracing } from './tracing.js';
import { unexportedTracing } from './unexported-tracing.js';

export type { CallWatch };

const FAULT_LOG_INTERVAL_MS = 60_000;

export interface Telemetry {
  readonly monitor: Monitor;
  readonly sideSpans: SideSpans;
  /** Takes the agents and `log.access` from a reloaded config. `tracing` is read only at start-up. */
  configure(settings: Settings): void;
  watch(arrival: Arrival, headers: IncomingHttpHeaders): CallWatch;
  /** `accept` is the request's header, which picks OpenMetrics or the Prometheus text format. */
  scrape(accept?: string): Promise<Scrape>;
  shutdown(): Promise<void>;
}

export async function startTelemetry(settings: Settings, sources: GaugeSources, log: Logger): Promise<Telemetry> {
  const metrics = new Metrics(sources);
  const tracing = await startTracing(settings.tracing, metrics, log);
  const recorders: Recorders = { tracing, accessLog: undefined, failed: faultLogger(log) };
  const telemetry: Telemetry = {
    monitor: createMonitor(metrics, tracing),
    sideSpans: createSideSpans(tracing),
    configure(next) {
      metrics.configure(next.agents);
      recorders.accessLog = next.log.access ? log : undefined;
    },
    watch: (arrival, headers) => new CallWatch(recorders, metrics.of(arrival.agent), arrival, headers),
    scrape: (accept) => metrics.scrape(accept),
    shutdown: () => tracing.shutdown(),
  };
  telemetry.configure(settings);
  return telemetry;
}

async function startTracing(settings: Settings['tracing'], { gateway }: Metrics, log: Logger): Promise<Tracing> {
  const outlets = await spanOutlets(settings.endpoint, log);
  if (outlets.length === 0) return unexportedTracing(settings.sampleRatio);
  const tally: SpanTally = {
    exported: (spans) => gateway.spansExported.inc({}, spans),
    dropped: (spans, reason) => gateway.spansDropped.inc({ reason }, spans),
  };
  const { exportedTracing } = await import('./exported-tracing.js');
  const queues = outlets.map((outlet) => new SpanQueue(outlet, tally, log));
  return exportedTracing(queues, settings.sampleRatio);
}

/** A fault in telemetry tends to repeat on every call, so it is logged once a minute. */
function faultLogger(log: Logger): (error: unknown) => void {
  let quietUntil = 0;
  return (error) => {
    if (Date.now() < quietUntil) return;
    quietUntil = Date.now() + FAULT_LOG_INTERVAL_MS;
    log.error({ error: messageOf(error) }, 'a call was served but not fully recorded; please report this');
  };
}
