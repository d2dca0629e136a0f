import pLimit from 'p-limit';
import { Verifiers } from '../../auth/verifiers.js';
import { defaultSecurityOf } from '../../cards/hold-back.js';
import type { AgentSettings, Settings } from '../../config/settings.js';
import { accessFindings } from './access.js';
import { type AgentReport, agentReport } from './agent-report.js';
import { type CollectorReport, checkCollector } from './collector.js';
import { endpointFindings } from './endpoints.js';
import { adviceFrom, type Checked, type Finding, warning } from './finding.js';
import { checkIssuers, type IssuerReport } from './issuers.js';
import { admit, type Clinic, SILENT } from './patient.js';
import { replayFindings } from './replay.js';
import { checkSigning, type SigningReport } from './signing.js';
import { checkStore, type StoreReport } from './store.js';

const AGENTS_AT_ONCE = 64;

/** What `doctor --json` prints. */
export interface Report {
  readonly ok: boolean;
  readonly errors: number;
  readonly warnings: number;
  readonly config: Checked;
  readonly agents: readonly AgentReport[];
  readonly issuers: readonly IssuerReport[];
  readonly store: StoreReport;
  readonly collector: CollectorReport;
  readonly signing?: SigningReport;
}

async function visitAgent(settings: AgentSettings, clinic: Clinic) {
  const patient = await admit(settings, clinic);
  const findings = [...(await endpointFindings(patient)), ...accessFindings(patient, clinic)];
  await patient.upstream.close();
  return { patient, findings };
}

async function checkAgents(clinic: Clinic): Promise<AgentReport[]> {
  const inTurn = pLimit(AGENTS_AT_ONCE);
  const visits = await Promise.all(Object.values(clinic.settings.agents).map((it) => inTurn(visitAgent, it, clinic)));
  const replays = replayFindings(
    visits.map(({ patient }) => patient),
    clinic,
  );
  return visits.map(({ patient, findings }) => agentReport(patient, clinic, [...findings, ...replays(patient)]));
}

export async function examine(settings: Settings): Promise<Report> {
  const verifiers = new Verifiers(settings, SILENT);
  const [store, { signer, report: signing }] = await Promise.all([checkStore(settings.store), checkSigning(settings)]);
  const [agents, issuers, collector] = await Promise.all([
    checkAgents({
      settings,
      defaultSecurity: defaultSecurityOf(settings),
      verifiers,
      signer,
      readNote: store.readNote,
    }).finally(store.close),
    checkIssuers(verifiers),
    checkCollector(settings.tracing),
  ]);
  const config = { findings: settings.warnings.map((text) => warning(adviceFrom(text, 'Correct it, or remove it.'))) };
  const findings = [config, ...agents, ...issuers, store.report, collector, signing].flatMap(
    (it) => it?.findings ?? [],
  );
  const count = (level: Finding['level']) => findings.filter((finding) => finding.level === level).length;
  const [errors, warnings] = [count('error'), count('warning')];
  return { ok: errors === 0, errors, warnings, config, agents, issuers, store: store.report, collector, signing };
}
