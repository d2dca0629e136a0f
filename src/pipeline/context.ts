import type { Codec, Envelope } from '../a2a/codec.js';
import type { Authenticator, Identity } from '../auth/authenticator.js';
import type { Forwarding } from '../auth/forwarding.js';
import type { CardSnapshot } from '../cards/snapshot.js';
import type { Call, Dialect } from '../model/call.js';
import type { RequestInfo } from '../model/call-report.js';
import type { MetricsSink } from '../model/metrics-sink.js';
import type { Payer } from '../model/usage.js';
import type { PushService } from '../push/service.js';
import type { ServedAgent, Snapshot } from '../registry/snapshot.js';
import type { Share, Shares } from '../shares/shares.js';
import type { Ledger } from '../tasks/ledger.js';
import type { SendLineage } from '../tasks/lineage/send.js';
import type { TaskTracker } from '../tasks/tracker.js';
import type { UsageMeter } from '../usage/meter.js';
import type { Logger } from '../util/logger.js';
import type { AdmittedCalls } from './admitted-calls.js';
import type { CallStats } from './call-stats.js';
import type { Downstream, DownstreamHead } from './downstream.js';

/** What outlives snapshots. */
export interface Services {
  readonly ledger: Ledger;
  readonly push: PushService;
  readonly usage: UsageMeter;
  readonly shares: Shares;
  readonly admittedCalls: AdmittedCalls;
  readonly metrics: MetricsSink;
  readonly log: Logger;
}

/** Where under an agent a request is addressed. */
export interface AgentRoute {
  readonly kind: 'jsonrpc' | 'rest' | 'grpc' | 'extended-card' | 'passthrough' | 'card';
  readonly agent: ServedAgent;
  /** Where this caller reaches the agent, with no trailing slash. */
  readonly publicBase: string;
}

/** One request to the data listener, as known from its head. */
export interface RequestContext<Route = AgentRoute> {
  readonly info: RequestInfo;
  readonly head: DownstreamHead;
  readonly route: Route;
  readonly codec: Codec;
  readonly downstream: Downstream;
  readonly stats: CallStats;
  /** The config that the request began under. */
  readonly snapshot: Snapshot;
  readonly services: Services;
}

/** Who makes a call, and the card and rules that it was checked against. */
export interface Access {
  readonly card: CardSnapshot;
  readonly authenticator: Authenticator;
  readonly identity: Identity;
  /** Which of the caller's credentials the agent is sent. */
  readonly forwarding: Forwarding;
}

/** A request that is authenticated and decoded. */
export interface CallContext extends RequestContext, Access {
  readonly call: Call;
  /** What the call's bytes and time are charged to. */
  readonly share: Share;
  /** The pipeline empties it as its parts stop being needed, because a call can last for hours. */
  request: Envelope<Call>;
  /** What the caller asked for, where a guardrail has the agent asked for the whole history. */
  readonly historyLength?: number;
  /** Set by `forward`: the dialect that the agent is asked in, when that is not the caller's. */
  translation?: Dialect;
  /** Set by the lineage filter, for a send. After admission, `lineage.root` is the caller that the send is charged to. */
  lineage?: SendLineage;
  /** Set by the task filter: the replica that holds the call's task or context, and the span that started the task. */
  task?: Pick<TaskTracker, 'replica' | 'origin' | 'findHidden' | 'notifiedTaskId' | 'continuesOpenTask'>;
}

export function payerOfCall({ identity, lineage }: CallContext): Payer {
  return lineage?.root ?? identity.caller ?? {};
}

/** Whether the gateway can ask about the call's task later, without the caller's credential. */
export function isPollable({ forwarding, route }: CallContext): boolean {
  return !forwarding.forwardsCredential && !route.agent.credentials.needsCaller;
}
