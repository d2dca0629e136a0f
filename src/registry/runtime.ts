import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { AgentCards } from '../cards/agent-cards.js';
import type { DefaultSecurity } from '../cards/downgrade-guard.js';
import type { CardSigner } from '../cards/signer.js';
import type { AgentSettings, Settings } from '../config/settings.js';
import type { KeyValueStore } from '../model/key-value-store.js';
import type { MetricsSink } from '../model/metrics-sink.js';
import { specOf } from '../model/replica-spec.js';
import type { Shares } from '../shares/shares.js';
import { Hosts } from '../upstream/connections/hosts.js';
import { upstreamCredentials } from '../upstream/credentials.js';
import { Upstream } from '../upstream/upstream.js';
import type { Logger } from '../util/logger.js';
import type { ServedAgent } from './snapshot.js';

/** An agent's connections and card, which a reload keeps for as long as their `fingerprint` is the same. */
export type AgentRuntime = Pick<ServedAgent, 'upstream' | 'credentials' | 'cards'> & {
  readonly fingerprint: string;
  /** What the credentials were made from. Their tokens outlive any other change. */
  readonly grant: string;
};

interface RuntimeDeps {
  readonly keyValues: KeyValueStore;
  readonly shares: Shares;
  readonly metrics: MetricsSink;
  readonly log: Logger;
  signer(): CardSigner | undefined;
  boundGrpcPort(): number;
  onSecurityChange(agent: AgentSettings): void;
}

/** Makes agents' runtimes, and keeps what it can of the ones that are being served. */
export class RuntimeFactory {
  readonly #deps: RuntimeDeps;
  readonly #hosts = new Hosts();

  constructor(deps: RuntimeDeps) {
    this.#deps = deps;
  }

  /** `previous` and `before` are the agent's runtime and settings as served now. A new runtime is not yet started. */
  runtimeOf(
    agent: AgentSettings,
    { main, defaultSecurity }: { main: Settings; defaultSecurity: DefaultSecurity },
    previous: AgentRuntime | undefined,
    before: AgentSettings | undefined,
  ): AgentRuntime {
    // A load gives the very same object only while nothing that the agent depends on has changed.
    if (previous && before === agent && !agent.source) return previous;
    const { publicUrl, grpc, issuers } = main;
    const usedIssuers = typeof agent.upstreamAuth === 'object' && issuers;
    const fingerprint = fingerprintOf(agent, [defaultSecurity, publicUrl, grpc, usedIssuers]);
    if (previous?.fingerprint === fingerprint && !hasMoved(before, agent)) return previous;

    const { keyValues, shares, metrics, log, signer, boundGrpcPort, onSecurityChange } = this.#deps;
    const upstream = new Upstream(agent, this.#hosts, log, previous?.upstream);
    const grant = JSON.stringify([agent.auth, agent.upstreamAuth, usedIssuers]);
    const credentials = previous?.grant === grant ? previous.credentials : upstreamCredentials(agent, issuers, log);
    const grpcPort = () => grpc?.listen.port || boundGrpcPort();
    const cards = new AgentCards({
      settings: agent,
      defaultSecurity,
      upstream,
      credentials,
      keyValues,
      share: shares.own(agent.name),
      metrics,
      log,
      publicUrl,
      grpcAddress: grpc && (() => grpc.publicAddress ?? { port: grpcPort() }),
      grpcPort,
      previous: previous?.cards,
      signer,
      onSecurityChange: () => onSecurityChange(agent),
    });
    return { upstream, credentials, cards, fingerprint, grant };
  }
}

/** Calls in flight keep their connections until they end. */
export function retire({ cards, upstream }: AgentRuntime): void {
  cards.stop();
  upstream.close().catch(() => {});
}

/** Whether a config names none of the URLs of before. That may be another program, for which the old card must not stand. */
function hasMoved(before: AgentSettings | undefined, now: AgentSettings): boolean {
  const [was, is] = [before?.url.map(specOf) ?? [], now.url.map(specOf)];
  const isConfigured = is.length > 0 && is.every(({ id }) => id === undefined);
  return isConfigured && !is.some(({ url }) => was.some((it) => it.url === url));
}

/** It leaves out the replicas, which change without a new runtime. */
function fingerprintOf(agent: AgentSettings, ofMain: unknown[]): string {
  const hash = createHash('sha256').update(JSON.stringify([{ ...agent, url: undefined }, ofMain]));
  const { tls, card } = agent;
  const keysFile = /^https?:/i.test(card.trustedKeys ?? '') ? undefined : card.trustedKeys;
  for (const file of [tls.ca, tls.cert, tls.key, card.file, keysFile]) if (file) hash.update(readFileSync(file));
  return hash.digest('base64');
}
