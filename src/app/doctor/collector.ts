import { type ExportResult, ExportResultCode, getStringFromEnv } from '@opentelemetry/core';
import { shown } from '../../cards/download.js';
import type { Settings } from '../../config/settings.js';
import { messageOf } from '../../model/logger.js';
import { spanOutlets } from '../../telemetry/exporters.js';
import type { SpanOutlet } from '../../telemetry/span-queue.js';
import { adviceFrom, type Checked, error, type Finding, warning } from './finding.js';
import { SILENT } from './patient.js';

export interface CollectorReport extends Checked {
  /** `untested` is an exporter other than OTLP, which cannot be tried without leaving a span behind. */
  readonly state: 'off' | 'untested' | 'tested';
  readonly endpoint?: string;
}

const REMEDY =
  'Start the collector, or correct `tracing.endpoint`. OTLP is usually on port 4318 for HTTP, 4317 for gRPC.';

async function sendNothing(exporter: SpanOutlet): Promise<Finding[]> {
  const result = await new Promise<ExportResult>((resolve) => exporter.export([], resolve));
  if (result.code === ExportResultCode.SUCCESS) return [];
  const status = result.error && 'code' in result.error ? result.error.code : undefined;
  const cause = typeof status === 'number' && status >= 300 ? `HTTP ${status}` : messageOf(result.error);
  const remedy = status === 401 || status === 403 ? 'Put its credential in OTEL_EXPORTER_OTLP_HEADERS.' : REMEDY;
  return [error({ message: `The collector does not take spans (${cause}).`, remedy })];
}

/** Sends an empty batch through the exporter that the gateway would use. */
export async function checkCollector({ endpoint }: Settings['tracing']): Promise<CollectorReport> {
  const findings: Finding[] = [];
  const warn = (_fields: unknown, text: string) => findings.push(warning(adviceFrom(text, 'Correct the variable.')));
  const exporters = await spanOutlets(endpoint, { ...SILENT, warn });
  const otlp = exporters.find(({ isOtlp }) => isOtlp);
  if (otlp) findings.push(...(await sendNothing(otlp)));
  await Promise.allSettled(exporters.map((exporter) => exporter.shutdown()));
  if (!otlp) return { state: exporters.length > 0 ? 'untested' : 'off', findings };
  const named =
    endpoint ??
    getStringFromEnv('OTEL_EXPORTER_OTLP_TRACES_ENDPOINT') ??
    getStringFromEnv('OTEL_EXPORTER_OTLP_ENDPOINT');
  const url = URL.parse(named ?? '');
  return { state: 'tested', endpoint: url?.host ? shown(url) : named, findings };
}
