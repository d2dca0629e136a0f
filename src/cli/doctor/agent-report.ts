import { BINDING_LABELS } from '../../a2a/card/interfaces.js';
import { cardSdkIssues, type SdkIssue } from '../../a2a/card/sdk-issues.js';
import { replicaAdvice } from '../../admin/replica-advice.js';
import { type CardChanges, changesTo } from '../../cards/changes.js';
import type { CardSnapshot } from '../../cards/snapshot.js';
import type { AgentSettings, Settings } from '../../config/settings.js';
import { describeOwnership } from './access.js';
import { addressOf } from './endpoints.js';
import { type Checked, error, type Finding, warning } from './finding.js';
import type { AgentProbe, DoctorContext, ReplicaState } from './probe.js';

export interface AgentReport extends Checked {
  readonly name: string;
  /** The URL to give to clients. */
  readonly url: string;
  readonly reachable: boolean;
  readonly replicas: readonly ReplicaState[];
  readonly card?: CardReport;
  /** What will be enforced, in words. Absent while there is no card, or every call is refused. */
  readonly auth?: string;
  readonly ownership?: string;
  readonly clients: readonly SdkIssue[];
}

interface CardReport extends CardChanges {
  readonly source: string;
  readonly name: string;
  readonly version: string;
  readonly protocolVersions: readonly string[];
  readonly bindings: readonly string[];
  /** Where calls go on the first replica. */
  readonly endpoints: readonly { readonly binding: string; readonly url: string }[];
}

const LOSES_NAME: SdkIssue = {
  sdks: 'JS and .NET',
  message: "They drop the agent's name from a URL that has no trailing slash, and get a 404.",
  remedy: 'Hand out the URL as it is printed here, with its slash.',
};

const ASKS_ROOT: SdkIssue = {
  sdks: 'Java 0.3',
  message: "It looks for the card only at the root of a host, where this agent's is not served.",
  remedy: 'Give the agent a host name of its own in `host`.',
};

const SAME_ORIGIN: SdkIssue = {
  sdks: 'Google ADK',
  message: 'It rejects a card whose endpoints are on another origin, and these are all on that of `publicUrl`.',
  remedy: 'Have it fetch the card through `publicUrl`, not through another name or port of the gateway.',
};

function urlSdkIssues({ host }: AgentSettings, { agents, publicUrl }: Settings): SdkIssue[] {
  const ownsRoot = Object.keys(agents).length === 1 && (!publicUrl || new URL(publicUrl).pathname === '/');
  return [LOSES_NAME, ...(host || ownsRoot ? [] : [ASKS_ROOT]), ...(publicUrl ? [SAME_ORIGIN] : [])];
}

function publicRoot({ publicUrl, listen, tls }: Settings): string {
  if (publicUrl) return publicUrl.replace(/\/+$/, '');
  const host = listen.host === '0.0.0.0' || listen.host === '::' ? 'localhost' : listen.host;
  return `${tls ? 'https' : 'http'}://${host.includes(':') ? `[${host}]` : host}:${listen.port}`;
}

function replicaFindings({ replicas }: AgentProbe): Finding[] {
  const level = replicas.some(({ reachable }) => reachable) ? warning : error;
  return replicas.flatMap(({ url, problem }) => (problem === undefined ? [] : level(replicaAdvice(url, problem))));
}

function cardFindings(probe: AgentProbe): Finding[] {
  const { error: failure, warnings } = probe.cards.report;
  // That a card cannot be fetched from an agent that is down is no news.
  const isNews = probe.replicas.some(({ reachable }) => reachable) || !failure?.message.includes('cannot be reached');
  return [...(failure && isNews ? [error(failure)] : []), ...warnings.map(warning)];
}

function endpointsOf({ table, location }: CardSnapshot): CardReport['endpoints'] {
  const all = location.replicas
    .slice(0, 1)
    .flatMap((replica) =>
      table.targets.map((target) => ({ binding: BINDING_LABELS[target.binding], url: addressOf(target, replica) })),
    );
  return [...new Map(all.map((it) => [it.binding + it.url, it])).values()];
}

/** `more` are the findings that needed other agents, or further requests. */
export function agentReport(probe: AgentProbe, context: DoctorContext, more: readonly Finding[]): AgentReport {
  const { settings, cards, replicas, policy } = probe;
  const { snapshot, report } = cards;
  const base = `${publicRoot(context.settings)}/agents/${settings.name}`;
  const signed = context.signer !== undefined;
  const published = snapshot && {
    modern: snapshot.rewrite(snapshot.originals.modern, base),
    legacy: snapshot.rewrite(snapshot.originals.legacy, base),
  };
  const all = [...replicaFindings(probe), ...cardFindings(probe), ...more];
  const findings = [...new Map(all.map((finding) => [finding.message, finding])).values()];
  return {
    name: settings.name,
    url: `${base}/`,
    reachable: replicas.some(({ reachable }) => reachable),
    replicas,
    card: snapshot &&
      report.card && {
        source: report.card.source,
        name: report.card.name,
        version: report.card.version,
        protocolVersions: report.card.versions,
        bindings: report.card.bindings,
        endpoints: endpointsOf(snapshot),
        ...changesTo(snapshot, base, signed),
      },
    auth: policy?.problem ? undefined : policy?.summary,
    ownership: describeOwnership(probe),
    clients: [...urlSdkIssues(settings, context.settings), ...(published ? cardSdkIssues(published, signed) : [])],
    findings: findings.sort((a, b) => a.level.localeCompare(b.level)),
  };
}
