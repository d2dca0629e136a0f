import pLimit from 'p-limit';
import { Verifiers } from '../../auth/verifiers/verifiers.js';
import type { AgentSettings, Settings } from '../../config/settings.js';
import { SILENT } from '../../util/logger.js';
import { accessFindings } from './access.js';
import { type AgentReport, agentReport } from './agent-report.js';
import {
  type CollectorReport,
  checkCollector,
  checkIssuers,
  checkSigning,
  type IssuerReport,
  type SigningReport,
} from './dependencies.js';
import { checkEndpoints } from './endpoints.js';
import { adviceFrom, type Checked, type Finding, warning } from './finding.js';
import { guardrailFindings } from './guardrails.js';
import { checkKubernetes, type KubernetesReport } from './kubernetes.js';
import { createProbe, type DoctorContext } from './probe.js';
import { replayFindings } from './replay.js';
import { checkStore, type StoreReport } from './store.js';

const AGENTS_AT_ONCE = 64;

/** What `doctor --json` prints. */
export interface Report {
  readonly ok: boolean;
  readonly errors: number;
  readonly warnings: number;
  readonly config: Checked;
  readonly kubernetes?: KubernetesReport;
  readonly agents: readonly AgentReport[];
  readonly issuers: readonly IssuerReport[];
  readonly store: StoreReport;
  readonly collector: CollectorReport;
  readonly signing?: SigningReport;
}

async function checkAgents(context: DoctorContext): Promise<AgentReport[]> {
  async function check(settings: AgentSettings) {
    const probe = await createProbe(settings, context);
    const { findings, replicas } = await checkEndpoints(probe);
    await probe.upstream.close();
    return {
      probe: { ...probe, replicas },
      findings: [...findings, ...accessFindings(probe, context), ...(await guardrailFindings(settings))],
    };
  }
  const limit = pLimit(AGENTS_AT_ONCE);
  const checked = await Promise.all(Object.values(context.settings.agents).map((agent) => limit(check, agent)));
  const probes = checked.map(({ probe }) => probe);
  const replays = replayFindings(probes, context);
  return checked.map(({ probe, findings }) => agentReport(probe, context, [...findings, ...replays(probe)]));
}

/** Finds what a gateway with these settings would meet, and changes nothing. */
export async function diagnose(main: Settings): Promise<Report> {
  const { report: kubernetes, agents: discovered } = await checkKubernetes(main);
  const settings = { ...main, agents: { ...main.agents, ...discovered } };
  const verifiers = new Verifiers(settings, SILENT);
  const [store, { signer, report: signing }] = await Promise.all([checkStore(settings.store), checkSigning(settings)]);
  const [agents, issuers, collector] = await Promise.all([
    checkAgents({ settings, verifiers, signer, readValue: store.readValue }).finally(store.close),
    checkIssuers(verifiers),
    checkCollector(settings.tracing),
  ]);
  const config = { findings: settings.warnings.map((text) => warning(adviceFrom(text, 'Correct it, or remove it.'))) };
  const findings = [config, kubernetes, ...agents, ...issuers, store.report, collector, signing].flatMap(
    (it) => it?.findings ?? [],
  );
  const count = (level: Finding['level']) => findings.filter((finding) => finding.level === level).length;
  const [errors, warnings] = [count('error'), count('warning')];
  return {
    ok: errors === 0,
    errors,
    warnings,
    config,
    kubernetes,
    agents,
    issuers,
    store: store.report,
    collector,
    signing,
  };
}
