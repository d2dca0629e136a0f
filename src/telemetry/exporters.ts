import { getBooleanFromEnv, getStringFromEnv, getStringListFromEnv } from '@opentelemetry/core';
import { ConsoleSpanExporter, type ReadableSpan, type SpanExporter } from '@opentelemetry/sdk-trace';
import type { Logger } from '../model/logger.js';
import type { SpanOutlet } from './span-queue.js';

const TRACES_PATH = '/v1/traces';

/**
 * The exporters that `tracing.endpoint` and the OTEL_* variables ask for. NodeSDK could make them, but then nothing
 * could count the spans that they lose.
 */
export async function spanOutlets(endpoint: string | undefined, log: Logger): Promise<SpanOutlet[]> {
  const outlets: SpanOutlet[] = [];
  for (const name of new Set(exporterNames(endpoint))) {
    if (name === 'otlp') outlets.push(await otlp(endpoint, log));
    else if (name === 'zipkin')
      outlets.push(outletOf(new (await import('@opentelemetry/exporter-zipkin')).ZipkinExporter()));
    else if (name === 'console') outlets.push(outletOf(new ConsoleSpanExporter()));
    else if (name !== 'none') log.warn({ name }, 'unknown OTEL_TRACES_EXPORTER; use otlp, zipkin, console or none');
  }
  return outlets;
}

function outletOf(exporter: SpanExporter): SpanOutlet<ReadableSpan> {
  return {
    isOtlp: exporter.constructor.name.startsWith('OTLP'),
    prepare: (span) => span,
    export: (spans, done) => exporter.export(spans, done),
    shutdown: () => exporter.shutdown(),
  };
}

function exporterNames(endpoint: string | undefined): string[] {
  if (getBooleanFromEnv('OTEL_SDK_DISABLED')) return [];
  const asksForOtlp = Object.entries(process.env).some(([name, set]) => set && name.startsWith('OTEL_EXPORTER_OTLP_'));
  return getStringListFromEnv('OTEL_TRACES_EXPORTER') ?? (endpoint || asksForOtlp ? ['otlp'] : []);
}

async function otlp(endpoint: string | undefined, log: Logger): Promise<SpanOutlet> {
  const protocol =
    getStringFromEnv('OTEL_EXPORTER_OTLP_TRACES_PROTOCOL') ?? getStringFromEnv('OTEL_EXPORTER_OTLP_PROTOCOL');
  if (protocol === 'grpc') {
    return outletOf(new (await import('@opentelemetry/exporter-trace-otlp-grpc')).OTLPTraceExporter({ url: endpoint }));
  }
  const url = endpoint && tracesUrl(endpoint);
  if (protocol === 'http/json') {
    return outletOf(new (await import('@opentelemetry/exporter-trace-otlp-http')).OTLPTraceExporter({ url }));
  }
  if (protocol && protocol !== 'http/protobuf') {
    log.warn({ protocol }, 'unknown OTLP protocol, so http/protobuf is used; the others are grpc and http/json');
  }
  return (await import('./otlp-outlet.js')).otlpOutlet(url);
}

/** People write a collector's address both with and without the path. */
function tracesUrl(endpoint: string): string {
  const url = new URL(endpoint);
  const path = url.pathname.replace(/\/$/, '');
  url.pathname = path.endsWith(TRACES_PATH) ? path : path + TRACES_PATH;
  return url.href;
}
