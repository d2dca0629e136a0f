import type { SdkIssue } from '../../a2a/card/sdk-issues.js';
import { plural } from '../../util/text.js';
import type { AgentReport } from './agent-report.js';
import type { CollectorReport, IssuerReport } from './dependencies.js';
import type { Report } from './diagnose.js';
import { andList, type Checked } from './finding.js';
import { Page, type PageOptions, type Row, statusOf } from './page.js';
import type { StoreReport } from './store.js';

const MAX_WIDTH = 120;

const countOf = (count: number, noun: string) => plural(count, noun, count || 'no');

const works = ({ findings }: Checked) => statusOf(findings) !== 'error';

function agentRows({ url, replicas, card, auth, ownership }: AgentReport): Row[] {
  const rows: Row[] = [
    ['Clients use', url],
    [
      'Upstream',
      ...replicas.map(
        (it) => `${it.url} ${it.up ? 'is listening' : it.reachable ? 'is down, though it listens' : 'is down'}`,
      ),
    ],
  ];
  if (!card) return rows;
  const version = card.version && ` ${card.version}`;
  const versions = card.protocolVersions.length > 0 ? ` ${andList(card.protocolVersions)}` : '';
  return [
    ...rows,
    ['Card', `"${card.name}"${version}, from ${card.source}`],
    ['Speaks', `A2A${versions} over ${andList(card.bindings)}`],
    ['Translated', ...card.translated],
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
    ['Audience', andList(report.audiences)],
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

/** Most of these hold for many agents, so each is printed once. */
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
    const where = agents.length === 1 ? '' : `, at ${names.length === agents.length ? 'every agent' : andList(names)}`;
    page.heading('note', `Clients on ${sdks}${where}`);
    page.row(['Note', message]);
    page.row(['Remedy', remedy]);
  }
}

function stdoutOptions(): PageOptions {
  const { stdout } = process;
  // In a pipe, lines stay whole so that they can be searched.
  const width = stdout.isTTY && stdout.columns ? Math.min(stdout.columns, MAX_WIDTH) : Number.POSITIVE_INFINITY;
  return { width, colour: stdout.isTTY && stdout.hasColors() };
}

export function reportText(report: Report, options = stdoutOptions()): string {
  const { kubernetes, agents, issuers, store, collector, signing, errors, warnings } = report;
  const page = new Page(options);
  function section(title: string, { findings }: Checked, rows: readonly Row[]): void {
    page.heading(statusOf(findings), title);
    for (const row of rows) page.row(row);
    for (const it of findings) page.advice(it.level === 'error' ? 'Error' : 'Warning', it.level, it);
  }

  if (report.config.findings.length > 0) section('Config', report.config, []);
  if (kubernetes) {
    section('Kubernetes', kubernetes, [
      ['API server', kubernetes.server],
      ['Namespaces', andList(kubernetes.namespaces)],
      ['Services', `${countOf(kubernetes.agents.length, 'agent')} labelled ${kubernetes.selector}`],
    ]);
  }
  for (const agent of agents) section(`Agent ${agent.name}`, agent, agentRows(agent));
  writeSdkIssues(page, agents);
  for (const issuer of issuers) section(`Issuer ${issuer.name}`, issuer, issuerRows(issuer));
  if (signing) section('Card signing', signing, [['Key', signing.keyId && `${signing.keyId} (${signing.algorithm})`]]);
  section('Store', store, storeRows(store));
  section('Collector', collector, collectorRows(collector));

  const tally = `${countOf(errors, 'error')}, ${countOf(warnings, 'warning')}`;
  const status = errors > 0 ? 'error' : warnings > 0 ? 'warning' : 'ok';
  page.heading(status, `Checked ${countOf(agents.length, 'agent')}: ${tally}`);
  return page.toString();
}
