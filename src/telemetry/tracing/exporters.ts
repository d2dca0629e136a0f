import http from 'node:http';
import https from 'node:https';
import { ExportResultCode, getBooleanFromEnv, getStringListFromEnv } from '@opentelemetry/core';
import { ConsoleSpanExporter, type SpanExporter } from '@opentelemetry/sdk-trace';
import type { Logger } from '../../util/logger.js';
import { withProxy } from './proxy.js';
import type { Exporter } from './span-processor.js';

const ZIPKIN_TIMEOUT_MS = 30_000;

/**
 * The exporters that `tracing.endpoint` and the OTEL_* variables ask for. NodeSDK could make them, but then nothing
 * could count the spans that they lose.
 */
export async function createExporters(endpoint: string | undefined, log: Logger): Promise<Exporter[]> {
  const exporters: Exporter[] = [];
  for (const name of new Set(exporterNames(endpoint))) {
    if (name === 'otlp') exporters.push(await (await import('./otlp.js')).otlpExporter(endpoint, log));
    else if (name === 'zipkin') exporters.push(await zipkinExporter());
    else if (name === 'console') exporters.push(promisified(new ConsoleSpanExporter()));
    else if (name !== 'none') log.warn({ name }, 'unknown OTEL_TRACES_EXPORTER; use otlp, zipkin, console or none');
  }
  return exporters;
}

function exporterNames(endpoint: string | undefined): string[] {
  if (getBooleanFromEnv('OTEL_SDK_DISABLED')) return [];
  const asksForOtlp = Object.entries(process.env).some(([name, set]) => set && name.startsWith('OTEL_EXPORTER_OTLP_'));
  return getStringListFromEnv('OTEL_TRACES_EXPORTER') ?? (endpoint || asksForOtlp ? ['otlp'] : []);
}

async function zipkinExporter(): Promise<Exporter> {
  const { ZipkinExporter } = await import('@opentelemetry/exporter-zipkin');
  // This exporter takes no agent and no timeout. Nothing else in the gateway sends through the global agents.
  const options = { keepAlive: true, timeout: ZIPKIN_TIMEOUT_MS };
  http.globalAgent = withProxy(new http.Agent(options), 'http:');
  https.globalAgent = withProxy(new https.Agent(options), 'https:');
  return promisified(new ZipkinExporter(), ZIPKIN_TIMEOUT_MS);
}

function promisified(exporter: SpanExporter, timeoutMs = 0): Exporter {
  return {
    send: (spans) =>
      new Promise((resolve, reject) => {
        const timer = timeoutMs ? setTimeout(reject, timeoutMs, new Error('no answer in time')).unref() : undefined;
        exporter.export(spans, ({ code, error }) => {
          clearTimeout(timer);
          if (code === ExportResultCode.SUCCESS) resolve(undefined);
          else reject(error);
        });
      }),
    shutdown: () => exporter.shutdown(),
  };
}
