import { BINDING_LABELS } from '../../a2a/card/interfaces.js';
import { cardSdkIssues, type SdkIssue } from '../../a2a/card/sdk-issues.js';
import { replicaAdvice } from '../../cards/advice.js';
import type { CardSnapshot } from '../../cards/snapshot.js';
import { listenerUrl } from '../../util/url.js';
import { describeOwnership } from './access.js';
import { type CardChanges, changesTo } from './card-changes.js';
import { addressOf } from './endpoints.js';
import { type Checked, error, type Finding, warning } from './finding.js';
import type { AgentProbe, DoctorContext, ReplicaState } from './probe.js';
import { translationSdkIssues, urlSdkIssues } from './sdk-issues.js';

export interface AgentReport extends Checked {
  readonly name: string;
  /** The URL to give to clients. */
  readonly url: string;
  readonly reachable: boolean;
  /** Some replica is up. */
  readonly up: boolean;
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
  /** Each dialect that the gateway adds, and the one that the agent is asked in. */
  readonly translated: readonly string[];
  /** Where calls go on the first replica. */
  readonly endpoints: readonly { readonly binding: string; readonly url: string }[];
}

function replicaFindings({ replicas }: AgentProbe): Finding[] {
  const level = replicas.some(({ up }) => up) ? warning : error;
  return replicas.flatMap(({ url, problem }) => (problem === undefined ? [] : level(replicaAdvice(url, problem))));
}

function cardFindings(probe: AgentProbe): Finding[] {
  const { error: failure, warnings } = probe.cards.report;
  // An agent that is down has a finding already, so its failed card fetch gets none.
  const isDistinct =
    probe.replicas.some(({ reachable }) => reachable) || !failure?.message.includes('cannot be reached');
  return [...(failure && isDistinct ? [error(failure)] : []), ...warnings.map(warning)];
}

function cardReport(snapshot: CardSnapshot, publicBase: string, signed: boolean): CardReport {
  const { source, name, version, versions: protocolVersions, bindings, translated } = snapshot.summary;
  const all = snapshot.location.replicas
    .slice(0, 1)
    .flatMap((replica) =>
      snapshot
        .tableOf(replica)
        .targets.map((it) => ({ binding: BINDING_LABELS[it.binding], url: addressOf(it, replica) })),
    );
  const endpoints = [...new Map(all.map((it) => [it.binding + it.url, it])).values()];
  return {
    source,
    name,
    version,
    protocolVersions,
    bindings,
    translated,
    endpoints,
    ...changesTo(snapshot, publicBase, signed),
  };
}

/** `more` are the findings that needed other agents, or further requests. */
export function agentReport(probe: AgentProbe, context: DoctorContext, more: readonly Finding[]): AgentReport {
  const { settings, cards, replicas, policy } = probe;
  const snapshot = cards.current;
  const { publicUrl, tls, listen } = context.settings;
  const base = `${publicUrl ?? listenerUrl(tls !== undefined, listen.host, listen.port)}/agents/${settings.name}`;
  const signed = context.signer !== undefined;
  const published = snapshot && {
    modern: snapshot.publish(snapshot.originals.modern, base, 'modern'),
    legacy: snapshot.publish(snapshot.originals.legacy, base, 'both'),
  };
  const all = [...replicaFindings(probe), ...cardFindings(probe), ...more];
  const findings = [...new Map(all.map((finding) => [finding.message, finding])).values()];
  return {
    name: settings.name,
    url: `${base}/`,
    reachable: replicas.some(({ reachable }) => reachable),
    up: replicas.some(({ up }) => up),
    replicas,
    card: snapshot && cardReport(snapshot, base, signed),
    auth: policy?.problem ? undefined : policy?.summary,
    ownership: describeOwnership(probe),
    clients: [
      ...urlSdkIssues(settings, context.settings),
      ...(published ? [...cardSdkIssues(published, signed), ...translationSdkIssues(snapshot)] : []),
    ],
    findings: findings.sort((a, b) => a.level.localeCompare(b.level)),
  };
}
