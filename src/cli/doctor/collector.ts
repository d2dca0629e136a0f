import { shown } from '../../cards/download.js';
import type { Settings } from '../../config/settings.js';
import { createExporters } from '../../telemetry/tracing/exporters.js';
import { otlpVariable } from '../../telemetry/tracing/otlp.js';
import { statusOf } from '../../telemetry/tracing/span-processor.js';
import { messageOf } from '../../util/logger.js';
import { ProxyError } from '../../util/outbound-proxy.js';
import { adviceFrom, type Checked, error, type Finding, warning } from './finding.js';
import { SILENT } from './probe.js';

export interface CollectorReport extends Checked {
  /** `untested` is an exporter other than OTLP, which cannot be tried without leaving a span behind. */
  readonly state: 'off' | 'untested' | 'tested';
  readonly endpoint?: string;
}

const REMEDY =
  'Start the collector, or correct `tracing.endpoint`. OTLP is usually on port 4318 for HTTP, 4317 for gRPC.';

function refusalFinding(failure: unknown): Finding {
  const status = statusOf(failure);
  const message = `The collector does not take spans (${status ? `HTTP ${status}` : messageOf(failure)}).`;
  if (failure instanceof ProxyError) return error({ message, remedy: 'Check the proxy and its variables.' });
  const remedy = status === 401 || status === 403 ? 'Put its credential in OTEL_EXPORTER_OTLP_HEADERS.' : REMEDY;
  return error({ message, remedy });
}

/** Sends an empty batch through the exporter that the gateway would use. */
export async function checkCollector({ endpoint }: Settings['tracing']): Promise<CollectorReport> {
  const findings: Finding[] = [];
  const warn = (_fields: unknown, text: string) => findings.push(warning(adviceFrom(text, 'Correct the variable.')));
  const exporters = await createExporters(endpoint, { ...SILENT, warn });
  const otlp = exporters.find(({ isOtlp }) => isOtlp);
  await otlp?.send([]).catch((failure) => findings.push(refusalFinding(failure)));
  await Promise.allSettled(exporters.map((exporter) => exporter.shutdown()));
  if (!otlp) return { state: exporters.length > 0 ? 'untested' : 'off', findings };
  const named = endpoint ?? otlpVariable('ENDPOINT');
  const url = URL.parse(named ?? '');
  return { state: 'tested', endpoint: url?.host ? shown(url) : named, findings };
}
