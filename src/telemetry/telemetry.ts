import type { Settings } from '../config/settings.js';
import type { RequestInfo } from '../model/call-report.js';
import type { RequestHeaders } from '../model/http.js';
import type { MetricsSink } from '../model/metrics-sink.js';
import type { PushTracer } from '../model/push-span.js';
import { type Logger, messageOf } from '../util/logger.js';
import { CallObserver, type ObserverDeps } from './call-observer.js';
import { type GaugeSources, Metrics, type Scrape } from './metrics/metrics.js';
import { createMetricsSink } from './metrics/sink.js';
import { createExporters } from './tracing/exporters.js';
import { CountingSpanProcessor } from './tracing/span-processor.js';
import { createPushTracer } from './tracing/spans.js';
import { propagationOnly, type Tracing } from './tracing/tracing.js';

export type { CallObserver };

const FAULT_LOG_INTERVAL_MS = 60_000;

export interface Telemetry {
  readonly metrics: MetricsSink;
  readonly pushTracer: PushTracer;
  /** Takes the agents and `log.access` from a reloaded config. `tracing` is read only at start-up. */
  configure(settings: Settings): void;
  observeCall(info: RequestInfo, headers: RequestHeaders): CallObserver;
  /** `accept` is the request's header, which picks OpenMetrics or the Prometheus text format. */
  scrape(accept?: string): Promise<Scrape>;
  shutdown(): Promise<void>;
}

export async function startTelemetry(settings: Settings, sources: GaugeSources, log: Logger): Promise<Telemetry> {
  const metrics = new Metrics(sources);
  const tracing = await startTracing(settings.tracing, metrics, log);
  const deps: ObserverDeps = { tracing, accessLog: undefined, failed: faultLogger(log) };
  const telemetry: Telemetry = {
    metrics: createMetricsSink(metrics, tracing),
    pushTracer: createPushTracer(tracing),
    configure(next) {
      metrics.configure(next.agents);
      deps.accessLog = next.log.access ? log : undefined;
    },
    observeCall: (info, headers) => new CallObserver(deps, metrics.of(info.agent), info, headers),
    scrape: (accept) => metrics.scrape(accept),
    shutdown: () => tracing.shutdown(),
  };
  telemetry.configure(settings);
  return telemetry;
}

async function startTracing(settings: Settings['tracing'], { gateway }: Metrics, log: Logger): Promise<Tracing> {
  const exporters = await createExporters(settings.endpoint, log);
  if (exporters.length === 0) return propagationOnly(settings.sampleRatio);
  const { sdkTracing } = await import('./tracing/sdk.js');
  const processors = exporters.map((exporter) => new CountingSpanProcessor(exporter, gateway, log));
  return sdkTracing(processors, settings.sampleRatio);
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
