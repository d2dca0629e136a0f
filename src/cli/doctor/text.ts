import type { SdkIssue } from '../../a2a/card/sdk-issues.js';
import type { AgentReport } from './agent-report.js';
import type { CollectorReport } from './collector.js';
import type { Report } from './diagnose.js';
import { type Checked, listed } from './finding.js';
import type { IssuerReport } from './issuers.js';
import { type Look, moodOf, Page, type Row } from './page.js';
import type { StoreReport } from './store.js';

const counted = (count: number, noun: string) => `${count || 'no'} ${noun}${count === 1 ? '' : 's'}`;

const works = ({ findings }: Checked) => moodOf(findings) !== 'error';

function agentRows({ url, replicas, card, auth, ownership }: AgentReport): Row[] {
  const rows: Row[] = [
    ['Clients use', url],
    ['Upstream', ...replicas.map((it) => `${it.url} ${it.reachable ? 'is listening' : 'is down'}`)],
  ];
  if (!card) return rows;
  const version = card.version && ` ${card.version}`;
  const versions = card.protocolVersions.length > 0 ? ` ${listed(card.protocolVersions)}` : '';
  return [
    ...rows,
    ['Card', `"${card.name}"${version}, from ${card.source}`],
    ['Speaks', `A2A${versions} over ${listed(card.bindings)}`],
    ['Calls go to', ...card.endpoints.map((it) => `${it.url} (${it.binding})`)],
    ['Rewritten', ...card.rewritten],
    ['Dropped', ...card.dropped],
    ['Auth', auth],
    ['Tasks', ownership],
  ];
}

function issuerRows(report: IssuerReport): Row[] {
  const working = report.introspects ? 'Its keys were fetched, and introspection answers.' : 'Its keys were fetched.';
  return [
    ['Issuer', report.issuer],
    ['Audience', listed(report.audiences)],
    ['State', works(report) ? working : undefined],
  ];
}

function storeRows(report: StoreReport): Row[] {
  if (report.kind === 'redis') return [['Redis', report.location]];
  const state = report.exists ? 'It can be read and written.' : 'It will be made when the gateway first starts.';
  return [
    ['Embedded', report.location],
    ['State', works(report) ? state : undefined],
  ];
}

const COLLECTOR_STATES = {
  off: 'Traces are not exported. Set `tracing.endpoint` to export them.',
  untested: 'Not tried, because OTEL_TRACES_EXPORTER names no OTLP exporter.',
  tested: 'It accepted an empty batch of spans.',
};

function collectorRows(report: CollectorReport): Row[] {
  return [
    ['Endpoint', report.endpoint],
    ['State', works(report) ? COLLECTOR_STATES[report.state] : undefined],
  ];
}

/** Most of these hold for many agents, so each is told once. */
function writeSdkIssues(page: Page, agents: readonly AgentReport[]): void {
  const groups = new Map<string, SdkIssue & { names: string[] }>();
  for (const { name, clients } of agents) {
    for (const issue of clients) {
      const group = groups.get(issue.message) ?? { ...issue, names: [] };
      group.names.push(name);
      groups.set(issue.message, group);
    }
  }
  for (const { sdks, message, remedy, names } of groups.values()) {
    const where = agents.length === 1 ? '' : `, at ${names.length === agents.length ? 'every agent' : listed(names)}`;
    page.heading('note', `Clients on ${sdks}${where}`);
    page.row(['Note', message]);
    page.row(['Remedy', remedy]);
  }
}

export function reportText(report: Report, look: Look): string {
  const { agents, issuers, store, collector, signing, errors, warnings } = report;
  const page = new Page(look);
  function section(title: string, { findings }: Checked, rows: readonly Row[]): void {
    page.heading(moodOf(findings), title);
    for (const row of rows) page.row(row);
    for (const it of findings) page.advice(it.level === 'error' ? 'Error' : 'Warning', it.level, it);
  }

  if (report.config.findings.length > 0) section('Config', report.config, []);
  for (const agent of agents) section(`Agent ${agent.name}`, agent, agentRows(agent));
  writeSdkIssues(page, agents);
  for (const issuer of issuers) section(`Issuer ${issuer.name}`, issuer, issuerRows(issuer));
  if (signing) section('Card signing', signing, [['Key', signing.keyId && `${signing.keyId} (${signing.algorithm})`]]);
  section('Store', store, storeRows(store));
  section('Collector', collector, collectorRows(collector));

  const tally = `${counted(errors, 'error')}, ${counted(warnings, 'warning')}`;
  page.heading(
    errors > 0 ? 'error' : warnings > 0 ? 'warning' : 'ok',
    `Checked ${counted(agents.length, 'agent')}: ${tally}`,
  );
  return page.toString();
}
