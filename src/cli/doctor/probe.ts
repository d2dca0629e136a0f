import { type Policy, policyOf } from '../../auth/policy.js';
import type { Verifiers } from '../../auth/verifiers/verifiers.js';
import { AgentCards } from '../../cards/agent-cards.js';
import { defaultSecurityOf } from '../../cards/downgrade-guard.js';
import type { CardSigner } from '../../cards/signer.js';
import type { AgentSettings, Settings } from '../../config/settings.js';
import type { KeyValueStore } from '../../model/key-value-store.js';
import { Hosts } from '../../upstream/connections/hosts.js';
import { type UpstreamCredentials, upstreamCredentials } from '../../upstream/credentials.js';
import type { Replica } from '../../upstream/replica.js';
import { Upstream } from '../../upstream/upstream.js';
import { messageOf, SILENT } from '../../util/logger.js';

/** What the checks of all agents share. */
export interface DoctorContext {
  readonly settings: Settings;
  readonly verifiers: Verifiers;
  readonly signer: CardSigner | undefined;
  readonly readValue: KeyValueStore['read'];
}

export interface ReplicaState {
  readonly url: string;
  readonly reachable: boolean;
  /** It is reachable, has a usable card, and answers calls. */
  readonly up: boolean;
  readonly problem?: string;
}

/** One agent as a gateway that had just started would see it. */
export interface AgentProbe {
  readonly settings: AgentSettings;
  readonly upstream: Upstream;
  readonly credentials: UpstreamCredentials;
  readonly cards: AgentCards;
  readonly replicas: readonly ReplicaState[];
  /** Undefined while there is no card. */
  readonly policy: Policy | undefined;
}

/** Contacts each replica and fetches the card, once. Close `upstream` afterwards. */
export async function createProbe(settings: AgentSettings, context: DoctorContext): Promise<AgentProbe> {
  const upstream = new Upstream(settings, new Hosts(), SILENT);
  const credentials = upstreamCredentials(settings, context.settings.issuers, SILENT);
  const { grpc } = context.settings;
  const cards = new AgentCards({
    settings,
    defaultSecurity: defaultSecurityOf(context.settings),
    upstream,
    credentials,
    keyValues: { read: context.readValue, write: async () => {} },
    metrics: { cardFetched() {}, securityChanged() {} },
    log: SILENT,
    signer: () => context.signer,
    onSecurityChange() {},
    publicUrl: context.settings.publicUrl,
    grpcAddress: grpc && (() => grpc.publicAddress ?? { port: grpc.listen.port }),
  });
  const check = (replica: Replica) =>
    replica.check().then(
      () => ({ url: replica.id, reachable: true, up: true }),
      (error: unknown) => ({ url: replica.id, reachable: false, up: false, problem: messageOf(error).trim() }),
    );
  await upstream.resolved();
  const early = upstream.replicas.map(check);
  await cards.start();
  cards.stop();
  // Only the card tells that a replica is checked over gRPC.
  const checks = upstream.replicas.map((replica, index) => (!replica.onlyGrpcAt && early[index]) || check(replica));
  const policy = cards.current && policyOf(settings, cards.current.security, context.verifiers);
  return { settings, upstream, credentials, cards, replicas: await Promise.all(checks), policy };
}
