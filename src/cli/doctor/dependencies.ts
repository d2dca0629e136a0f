import type { Verifiers } from '../../auth/verifiers/verifiers.js';
import { type CardSigner, loadSigner } from '../../cards/signer.js';
import type { Settings } from '../../config/settings.js';
import { createExporters } from '../../telemetry/tracing/exporters.js';
import { otlpVariable } from '../../telemetry/tracing/otlp.js';
import { statusOf } from '../../telemetry/tracing/span-processor.js';
import { messageOf, SILENT } from '../../util/logger.js';
import { ProxyError } from '../../util/outbound-proxy.js';
import { redactedUrl } from '../../util/url.js';
import { adviceFrom, type Checked, error, type Finding, warning } from './finding.js';

// Checks of what the gateway needs besides agents and the store: issuers, its signing key and the trace collector.

export interface IssuerReport extends Checked {
  readonly name: string;
  readonly issuer: string;
  readonly audiences: readonly string[];
  readonly introspects: boolean;
}

export function checkIssuers({ issuers }: Verifiers): Promise<IssuerReport[]> {
  const reports = Array.from(issuers, async ([name, issuer]) => ({
    name,
    issuer: issuer.settings.issuer,
    audiences: [issuer.settings.audience].flat(),
    introspects: issuer.settings.introspection !== undefined,
    findings: (await issuer.probe()).map((problem) => error(adviceFrom(problem, `Check \`issuers.${name}\`.`))),
  }));
  return Promise.all(reports);
}

export interface SigningReport extends Checked {
  readonly algorithm?: string;
  readonly keyId?: string;
}

export async function checkSigning(settings: Settings): Promise<{ signer?: CardSigner; report?: SigningReport }> {
  if (!settings.cardSigning) return {};
  try {
    const signer = await loadSigner(settings.cardSigning.key, settings.publicUrl);
    const [key] = signer.jwks.keys;
    return { signer, report: { algorithm: key?.alg, keyId: key?.kid, findings: [] } };
  } catch (thrown) {
    return { report: { findings: [error(adviceFrom(messageOf(thrown), 'Name another key in `cardSigning.key`.'))] } };
  }
}

export interface CollectorReport extends Checked {
  /** `untested` is an exporter other than OTLP, which cannot be tried without leaving a span behind. */
  readonly state: 'off' | 'untested' | 'tested';
  readonly endpoint?: string;
}

const COLLECTOR_REMEDY =
  'Start the collector, or correct `tracing.endpoint`. OTLP is usually on port 4318 for HTTP, 4317 for gRPC.';

function refusalFinding(failure: unknown): Finding {
  const status = statusOf(failure);
  const message = `The collector does not take spans (${status ? `HTTP ${status}` : messageOf(failure)}).`;
  if (failure instanceof ProxyError) return error({ message, remedy: 'Check the proxy and its variables.' });
  const remedy =
    status === 401 || status === 403 ? 'Put its credential in OTEL_EXPORTER_OTLP_HEADERS.' : COLLECTOR_REMEDY;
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
  return { state: 'tested', endpoint: url?.host ? redactedUrl(url) : named, findings };
}
