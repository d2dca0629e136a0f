import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import proxyAddress from '@fastify/proxy-addr';
import pLimit from 'p-limit';
import { statedDeclaration } from '../a2a/card/declaration.js';
import { resolveSecurity } from '../a2a/card/security.js';
import { type Authenticator, compileAuthenticator } from '../auth/authenticator.js';
import { type CredentialLocations, credentialLocations } from '../auth/forwarding.js';
import { Verifiers } from '../auth/verifiers/verifiers.js';
import { AgentCards } from '../cards/agent-cards.js';
import { DEFAULT_DECLARATION, type DefaultSecurity, defaultSecurityOf } from '../cards/downgrade-guard.js';
import { loadSigner } from '../cards/signer.js';
import type { AgentSettings, Settings } from '../config/settings.js';
import type { LimitStore } from '../limits/limit-store.js';
import { compileLimits } from '../limits/limits.js';
import type { AccessRecord } from '../model/caller.js';
import type { KeyValueStore } from '../model/key-value-store.js';
import type { MetricsSink } from '../model/metrics-sink.js';
import type { DeclaredSecurity } from '../model/security.js';
import type { Shares } from '../shares/shares.js';
import { upstreamCredentials } from '../upstream/credentials.js';
import type { ProbeFailure } from '../upstream/ejection.js';
import { Hosts } from '../upstream/hosts.js';
import { type Replica, Upstream } from '../upstream/upstream.js';
import type { Logger } from '../util/logger.js';
import type { ServedAgent, Snapshot } from './snapshot.js';

const CONCURRENT_FIRST_FETCHES = 128;

type Stores = { readonly limits: LimitStore; readonly keyValues: KeyValueStore };

/** An agent's connections and card, which a reload keeps for as long as their `fingerprint` is the same. */
type AgentRuntime = Pick<ServedAgent, 'upstream' | 'credentials' | 'cards'> & { readonly fingerprint: string };

interface RegistrySnapshot extends Snapshot {
  readonly verifiers: Verifiers;
  readonly defaultSecurity: DefaultSecurity;
  readonly runtimes: ReadonlyMap<string, AgentRuntime>;
}

/** Compiles configs into snapshots, and swaps one for the next. */
export class AgentRegistry {
  readonly #agentHosts = new Hosts();
  #snapshot: RegistrySnapshot | undefined;
  #places: CredentialLocations | undefined;
  #publicAgents = new Set<string>();
  #applying = 0;
  /** Called when who may use one agent, or any agent, may have changed. */
  onAccessChange: (agent?: string) => void = () => {};
  /** Where the gRPC listener is bound, which port 0 in the config leaves open. */
  grpcPort = 0;

  /** Asks a replica whose calls fail or hang whether it works. */
  probe: ((agent: ServedAgent, replica: Replica) => Promise<ProbeFailure | undefined>) | undefined;

  readonly #stores: Stores;
  readonly #shares: Shares;
  readonly #metrics: MetricsSink;
  readonly #log: Logger;

  constructor(stores: Stores, shares: Shares, metrics: MetricsSink, log: Logger) {
    this.#stores = stores;
    this.#shares = shares;
    this.#metrics = metrics;
    this.#log = log;
  }

  get current(): Snapshot {
    if (!this.#snapshot) throw new Error('no config has been applied');
    return this.#snapshot;
  }

  /** Changes nothing that is being served, so a failure here leaves the old config whole. */
  async compile(settings: Settings): Promise<RegistrySnapshot> {
    const { cardSigning, publicUrl, trustedProxies } = settings;
    const signer = cardSigning && (await loadSigner(cardSigning.key, publicUrl));
    const verifiers = new Verifiers(settings, this.#log, this.#snapshot?.verifiers);
    const authenticatorOf = this.#authenticators(verifiers);
    const defaultSecurity = defaultSecurityOf(settings);
    const runtimes = new Map<string, AgentRuntime>();
    const agents = new Map<string, ServedAgent>();
    const hosts = new Map<string, ServedAgent>();
    for (const agent of Object.values(settings.agents)) {
      const runtime = this.#runtimeOf(agent, settings, defaultSecurity);
      const served: ServedAgent = {
        name: agent.name,
        settings: agent,
        upstream: runtime.upstream,
        credentials: runtime.credentials,
        cards: runtime.cards,
        limits: compileLimits(agent, this.#stores.limits),
        passthrough: compilePassthrough(agent.passthrough),
        authenticatorFor: (security) => authenticatorOf(agent, security),
      };
      runtimes.set(agent.name, runtime);
      agents.set(agent.name, served);
      if (agent.host) hosts.set(agent.host.toLowerCase(), served);
    }
    return {
      settings,
      agents,
      hosts,
      runtimes,
      verifiers,
      defaultSecurity,
      signer,
      publicUrl: publicUrl === undefined ? undefined : new URL(publicUrl),
      trustsProxy: trustedProxies.length > 0 ? proxyAddress.compile(trustedProxies) : undefined,
      authenticatorOfRemoved: authenticatorOf,
      credentialLocations: () => this.#credentialLocations(),
    };
  }

  /** Serves the snapshot from now on. Resolves once each new agent's card has been tried. */
  async apply(next: RegistrySnapshot): Promise<void> {
    const before = this.#snapshot?.runtimes ?? new Map<string, AgentRuntime>();
    this.#snapshot = next;
    this.#places = undefined;
    for (const [name, runtime] of before) if (next.runtimes.get(name) !== runtime) retire(runtime);
    for (const name of next.agents.keys()) this.#announceAuthenticator(name);
    for (const warning of next.settings.warnings)
      this.#log.warn({ problem: warning }, 'the config has a name that matches nobody');
    this.onAccessChange();
    const fresh = [...next.runtimes].filter(([name, runtime]) => before.get(name) !== runtime);
    const inTurn = pLimit(CONCURRENT_FIRST_FETCHES);
    this.#applying++;
    await Promise.all(fresh.map(([name, runtime]) => inTurn(() => this.#start(name, runtime)))).finally(
      () => this.#applying--,
    );
    this.#announcePublicAgents();
  }

  /** Whether the caller of an earlier call would be admitted now. Rejects while the agent's requirements are unknown. */
  async stillAdmits(name: string, record: AccessRecord): Promise<boolean> {
    const agent = this.#snapshot?.agents.get(name);
    const isKnown = record.callerId === undefined || this.#snapshot?.verifiers.heldBy(record, agent?.settings).length;
    if (!isKnown || !agent) return Boolean(isKnown);
    return agent.authenticatorFor((agent.cards.current ?? (await agent.cards.ensure())).security).admitsRecord(record);
  }

  stop(): void {
    if (!this.#snapshot) return;
    for (const runtime of this.#snapshot.runtimes.values()) retire(runtime);
    this.#snapshot = { ...this.#snapshot, runtimes: new Map() };
  }

  async #start(name: string, runtime: AgentRuntime): Promise<void> {
    if (this.#snapshot?.runtimes.get(name) !== runtime) return;
    runtime.upstream.start(async (replica) => {
      const agent = this.#snapshot?.agents.get(name);
      return agent && this.probe?.(agent, replica);
    });
    await runtime.cards.start();
  }

  #runtimeOf(agent: AgentSettings, settings: Settings, defaultSecurity: DefaultSecurity): AgentRuntime {
    const previous = this.#snapshot?.runtimes.get(agent.name);
    const fingerprint = defaultSecurity + fingerprintOf(agent, settings);
    if (previous?.fingerprint === fingerprint) return previous;
    const [metrics, log] = [this.#metrics, this.#log];
    const upstream = new Upstream(agent, this.#agentHosts, log, previous?.upstream);
    const credentials = upstreamCredentials(agent, settings.issuers, log);
    const cards = new AgentCards({
      settings: agent,
      defaultSecurity,
      upstream,
      credentials,
      keyValues: this.#stores.keyValues,
      share: this.#shares.own(agent.name),
      metrics,
      log,
      publicUrl: settings.publicUrl,
      grpcAddress:
        settings.grpc && (() => settings.grpc?.publicAddress ?? { port: settings.grpc?.listen.port || this.grpcPort }),
      previous: previous?.cards,
      signer: () => this.#snapshot?.signer,
      onSecurityChange: () => {
        this.#places = undefined;
        this.#announceAuthenticator(agent.name);
        if (this.#applying === 0) this.#announcePublicAgents();
        this.onAccessChange(agent.name);
      },
    });
    return { upstream, credentials, cards, fingerprint };
  }

  /** Compiling an authenticator logs what is wrong with it, which should not wait for the first call. */
  #announceAuthenticator(name: string): void {
    const agent = this.#snapshot?.agents.get(name);
    if (agent?.cards.current && !agent.authenticatorFor(agent.cards.current.security).isPublic)
      this.#publicAgents.delete(name);
  }

  #announcePublicAgents(): void {
    const isPublic = ({ cards, authenticatorFor }: ServedAgent) =>
      cards.current && authenticatorFor(cards.current.security).isPublic;
    const names = [...this.current.agents.values()].filter(isPublic).map(({ name }) => name);
    const agents = names.filter((name) => !this.#publicAgents.has(name));
    this.#publicAgents = new Set(names);
    if (agents.length > 0) this.#log.info({ agents }, 'these agents are public: anyone may call them');
  }

  #authenticators(verifiers: Verifiers): Snapshot['authenticatorOfRemoved'] {
    const compiled = new WeakMap<AgentSettings, { security: DeclaredSecurity; authenticator: Authenticator }>();
    return (agent, security) => {
      const known = compiled.get(agent);
      if (known?.security === security) return known.authenticator;
      const authenticator = compileAuthenticator(agent, security, verifiers, this.#log);
      compiled.set(agent, { security, authenticator });
      return authenticator;
    };
  }

  #credentialLocations(): CredentialLocations {
    if (this.#places) return this.#places;
    const declared = [...this.current.agents.values()].flatMap((agent) => securityOf(agent) ?? []);
    // Consumers send their keys there whether or not any card has been read.
    if (this.#snapshot?.defaultSecurity === 'always') declared.push(resolveSecurity(DEFAULT_DECLARATION));
    this.#places = credentialLocations(declared);
    return this.#places;
  }
}

/** The config can say where an agent's credentials go before its card has arrived. */
function securityOf({ cards, settings }: ServedAgent): DeclaredSecurity | undefined {
  return cards.current?.security ?? (settings.security && resolveSecurity(statedDeclaration(settings.security)));
}

/** Calls in flight keep their connections until they end. */
function retire({ cards, upstream }: AgentRuntime): void {
  cards.stop();
  upstream.close().catch(() => {});
}

function fingerprintOf(agent: AgentSettings, { publicUrl, grpc, issuers }: Settings): string {
  const usesIssuers = typeof agent.upstreamAuth === 'object';
  const hash = createHash('sha256').update(JSON.stringify([agent, publicUrl, grpc, usesIssuers && issuers]));
  for (const file of filesOfAgent(agent)) hash.update(readFileSync(file));
  return hash.digest('base64');
}

function filesOfAgent({ tls, card }: AgentSettings): string[] {
  const keysFile = card.trustedKeys !== undefined && /^https?:/i.test(card.trustedKeys) ? undefined : card.trustedKeys;
  return [tls.ca, tls.cert, tls.key, card.file, keysFile].filter((file) => file !== undefined);
}

/** Matches the paths that `passthrough` lists, in which `*` stands for anything. */
function compilePassthrough(paths: readonly string[]): RegExp | undefined {
  const patterns = paths.map((path) => path.replace(/[^\w*]/g, '\\$&').replaceAll('*', '.*'));
  return patterns.length > 0 ? new RegExp(`^(?:${patterns.join('|')})$`) : undefined;
}
