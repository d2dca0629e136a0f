import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import proxyAddress from '@fastify/proxy-addr';
import pLimit from 'p-limit';
import { statedDeclaration } from '../a2a/card/declaration.js';
import { resolveSecurity } from '../a2a/card/security.js';
import { type Authenticator, compileAuthenticator } from '../auth/authenticator.js';
import { type CredentialLocations, credentialLocations, withKeysFound } from '../auth/forwarding.js';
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
import { specOf } from '../model/replica-spec.js';
import type { DeclaredSecurity } from '../model/security.js';
import type { Shares } from '../shares/shares.js';
import { upstreamCredentials } from '../upstream/credentials.js';
import type { ProbeFailure } from '../upstream/ejection.js';
import { Hosts } from '../upstream/hosts.js';
import { type Replica, Upstream } from '../upstream/upstream.js';
import { type Logger, messageOf, runLogged } from '../util/logger.js';
import { describeChanges } from './changes.js';
import type { ServedAgent, Snapshot } from './snapshot.js';
import { MAIN_FILE } from './sources/claims.js';
import { type Served, Sources } from './sources/sources.js';

const CONCURRENT_FIRST_FETCHES = 128;
/** A timer does not follow the wall clock, so a far expiry is approached in steps. */
const MAX_EXPIRY_WAIT_MS = 60_000;

type Stores = { readonly limits: LimitStore; readonly keyValues: KeyValueStore };

/** An agent's connections and card, which a reload keeps for as long as their `fingerprint` is the same. */
type AgentRuntime = Pick<ServedAgent, 'upstream' | 'credentials' | 'cards'> & {
  readonly fingerprint: string;
  /** What the credentials were made from. Their tokens outlive any other change. */
  readonly grant: string;
};

interface RegistrySnapshot extends Snapshot {
  /** The main file alone. `settings` also holds every source's agents and consumers. */
  readonly main: Settings;
  readonly agents: Map<string, ServedAgent>;
  readonly hosts: Map<string, ServedAgent>;
  readonly defaultSecurity: DefaultSecurity;
  readonly runtimes: Map<string, AgentRuntime>;
}

/** Compiles the main file and the other sources into snapshots, and swaps one for the next. */
export class AgentRegistry {
  readonly sources: Sources;
  readonly #inTurn = pLimit(CONCURRENT_FIRST_FETCHES);
  readonly #starting = new Set<Promise<unknown>>();
  readonly #agentHosts = new Hosts();
  #snapshot: RegistrySnapshot | undefined;
  /** `ofTeams` is unset unless a team's agent takes a key where no other does. */
  #places: { readonly certain: CredentialLocations; readonly ofTeams?: CredentialLocations } | undefined;
  #publicAgents = new Set<string>();
  #applying = 0;
  #expiryTimer: NodeJS.Timeout | undefined;
  #stopped = false;
  /** Called when the agents or consumers that are served have changed. */
  onChange: () => void = () => {};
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
    this.sources = new Sources(stores.keyValues, log, (...change) => this.#applySource(...change));
  }

  get current(): Snapshot {
    if (!this.#snapshot) throw new Error('no config has been applied');
    return this.#snapshot;
  }

  /** When each API key was last presented to this gateway, by digest. */
  get keysUsed(): Map<string, number> {
    return this.#snapshot?.verifiers.apiKeys.used ?? new Map();
  }

  /** Compiles the main file. Changes nothing that is being served, so a failure here leaves the old config whole. */
  async compile(settings: Settings): Promise<RegistrySnapshot> {
    const { cardSigning, publicUrl, trustedProxies } = settings;
    const signer = cardSigning && (await loadSigner(cardSigning.key, publicUrl));
    const verifiers = new Verifiers(settings, this.#log, this.#snapshot?.verifiers);
    const next: RegistrySnapshot = {
      settings,
      main: settings,
      agents: new Map(),
      hosts: new Map(),
      runtimes: new Map(),
      verifiers,
      // A team's first consumer must not close the main file's public agents.
      defaultSecurity: defaultSecurityOf(settings),
      signer,
      publicUrl: publicUrl === undefined ? undefined : new URL(publicUrl),
      trustsProxy: trustedProxies.length > 0 ? proxyAddress.compile(trustedProxies) : undefined,
      authenticatorOfRemoved: this.#authenticators(verifiers),
      credentialLocations: (request) => {
        this.#places ??= this.#findPlaces();
        const { certain, ofTeams } = this.#places;
        return ofTeams ? withKeysFound(certain, ofTeams, request, (key) => verifiers.apiKeys.has(key)) : certain;
      },
    };
    for (const agent of Object.values(settings.agents)) this.#add(next, agent);
    return next;
  }

  /** Serves a compiled main file, and the other sources under it. Resolves once each new agent's card has been tried. */
  async apply(next: RegistrySnapshot): Promise<void> {
    const before = this.#snapshot;
    const settings = { ...next.main, agents: { ...next.main.agents }, consumers: { ...next.main.consumers } };
    for (const { agents, consumers } of this.sources.rebase(next.main)) {
      next.verifiers.replaceConsumers({}, consumers);
      Object.assign(settings.consumers, consumers);
      for (const agent of Object.values(agents)) {
        try {
          this.#add(next, agent);
          settings.agents[agent.name] = agent;
        } catch (error) {
          this.#log.error({ agent: agent.name, problem: messageOf(error) }, 'this agent cannot be served');
        }
      }
    }
    if (before) this.#logChanges(before.settings, settings);
    this.#applying++;
    const started = this.#swap({ ...next, settings }, [...(before?.runtimes.keys() ?? []), ...next.runtimes.keys()]);
    for (const warning of settings.warnings)
      this.#log.warn({ problem: warning }, 'the config has a name that matches nobody');
    this.#watchExpiry();
    this.onAccessChange();
    await started.finally(() => this.#applying--);
    this.#announcePublicAgents();
  }

  /** Resolves once the card of every agent added so far has been tried. */
  async cardsTried(): Promise<void> {
    await Promise.allSettled(this.#starting);
  }

  /** Serves these versions of some of the main file's consumers until its next reload. */
  replaceConsumers(consumers: Settings['consumers']): void {
    const before = Object.entries(this.current.settings.consumers).filter(([name]) => Object.hasOwn(consumers, name));
    this.#applySource(MAIN_FILE, { agents: {}, consumers: Object.fromEntries(before) }, { agents: {}, consumers });
  }

  /** Serves one source's change. Agents that it does not change keep their very objects. */
  #applySource(source: string, before: Served, after: Served): void {
    const current = this.#snapshot;
    if (!current || this.#stopped) return;
    const names = Object.keys({ ...before.agents, ...after.agents });
    const changed = names.filter((name) => !isDeepStrictEqual(before.agents[name], after.agents[name]));
    const sameConsumers = isDeepStrictEqual(before.consumers, after.consumers);
    if (changed.length === 0 && sameConsumers) return;

    const settings = { ...current.settings, agents: { ...current.settings.agents } };
    const { agents, hosts, runtimes } = current;
    const next = { ...current, settings, agents: new Map(agents), hosts: new Map(hosts), runtimes: new Map(runtimes) };
    for (const name of changed) {
      next.hosts.delete(agents.get(name)?.settings.host ?? '');
      if (Object.hasOwn(after.agents, name)) continue;
      for (const map of [next.agents, next.runtimes]) map.delete(name);
      delete settings.agents[name];
    }
    for (const [name, agent] of Object.entries(after.agents)) {
      if (!changed.includes(name)) continue;
      this.#add(next, agent);
      settings.agents[name] = agent;
    }
    if (!sameConsumers) {
      const others = Object.entries(settings.consumers).filter(([name]) => !Object.hasOwn(before.consumers, name));
      settings.consumers = { ...Object.fromEntries(others), ...after.consumers };
      next.verifiers.replaceConsumers(before.consumers, after.consumers);
    }
    this.#logChanges(before, after, source);
    void runLogged(this.#log, 'starting agents', () => this.#swap(next, changed));
    const accessOf = (agent?: AgentSettings) => agent && { ...agent, url: undefined };
    if (!sameConsumers) {
      this.#watchExpiry();
      this.onAccessChange();
    } else {
      for (const name of changed)
        if (!isDeepStrictEqual(accessOf(before.agents[name]), accessOf(after.agents[name]))) this.onAccessChange(name);
    }
  }

  #add(to: RegistrySnapshot, agent: AgentSettings): void {
    const runtime = this.#runtimeOf(agent, to.main, to.defaultSecurity);
    const authenticatorOf = to.authenticatorOfRemoved;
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
    to.runtimes.set(agent.name, runtime);
    to.agents.set(agent.name, served);
    if (agent.host) to.hosts.set(agent.host.toLowerCase(), served);
  }

  /** `touched` are the agents that may differ. Resolves once each new one's card has been tried. */
  #swap(next: RegistrySnapshot, touched: readonly string[]): Promise<unknown> {
    const before = this.#snapshot?.runtimes;
    this.#snapshot = next;
    this.#places = undefined;
    const starts = Array.from(new Set(touched), (name) => {
      const [old, runtime] = [before?.get(name), next.runtimes.get(name)];
      if (old && old !== runtime) retire(old);
      this.#announceAuthenticator(name);
      if (!runtime) return undefined;
      if (runtime !== old) return this.#inTurn(() => this.#start(name, runtime));
      const { replicas } = runtime.upstream;
      runtime.upstream.setReplicas(next.agents.get(name)?.settings.url ?? []);
      return runtime.upstream.replicas === replicas ? undefined : runtime.cards.replicasAsked();
    });
    const started: Promise<unknown> = Promise.all(starts).finally(() => this.#starting.delete(started));
    this.#starting.add(started);
    this.onChange();
    return started;
  }

  #logChanges(before: Served, after: Served, source?: string): void {
    const changes = describeChanges(before, after);
    if (changes.length > 0) this.#log.info({ source, changes }, 'the config changed');
  }

  /** A key's expiry ends its calls and webhooks, as its removal would. */
  #watchExpiry(): void {
    clearTimeout(this.#expiryTimer);
    const at = this.#snapshot?.verifiers.apiKeys.nextExpiry ?? Infinity;
    if (at === Infinity) return;
    const check = () => {
      if (Date.now() < at) {
        this.#expiryTimer = setTimeout(check, Math.min(at - Date.now(), MAX_EXPIRY_WAIT_MS)).unref();
        return;
      }
      // A call that is still being read is reviewed when it finds that its snapshot is not the current one.
      this.#snapshot &&= { ...this.#snapshot };
      this.#watchExpiry();
      this.onAccessChange();
    };
    check();
  }

  /** Whether the caller of an earlier call would be admitted now. Rejects while the agent's requirements are unknown. */
  async stillAdmits(name: string, record: AccessRecord): Promise<boolean> {
    const agent = this.#snapshot?.agents.get(name);
    const isKnown = record.callerId === undefined || this.#snapshot?.verifiers.heldBy(record, agent?.settings).length;
    if (!isKnown && this.sources.maySuspend(record.callerId?.replace(/^consumer:/, '') ?? ''))
      throw new Error('its consumer is suspended until a mistake in its file is mended');
    if (!isKnown || !agent) return Boolean(isKnown);
    return agent.authenticatorFor((agent.cards.current ?? (await agent.cards.ensure())).security).admitsRecord(record);
  }

  stop(): void {
    this.#stopped = true;
    clearTimeout(this.#expiryTimer);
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
    const before = this.#snapshot?.agents.get(agent.name)?.settings;
    // A load gives the very same object only while nothing that the agent depends on has changed.
    if (previous && before === agent && !agent.source) return previous;
    const fingerprint = defaultSecurity + fingerprintOf(agent, settings);
    if (previous?.fingerprint === fingerprint && !hasMoved(before, agent)) return previous;
    const [metrics, log] = [this.#metrics, this.#log];
    const upstream = new Upstream(agent, this.#agentHosts, log, previous?.upstream);
    const grant = JSON.stringify([
      agent.auth,
      agent.upstreamAuth,
      typeof agent.upstreamAuth === 'object' && settings.issuers,
    ]);
    const credentials =
      previous?.grant === grant ? previous.credentials : upstreamCredentials(agent, settings.issuers, log);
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
      grpcPort: () => settings.grpc?.listen.port || this.grpcPort,
      previous: previous?.cards,
      signer: () => this.#snapshot?.signer,
      onSecurityChange: () => {
        this.#places = undefined;
        this.#announceAuthenticator(agent.name);
        if (this.#applying === 0 && !agent.source) this.#announcePublicAgents();
        this.onAccessChange(agent.name);
      },
    });
    return { upstream, credentials, cards, fingerprint, grant };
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
    type Compiled = { security: DeclaredSecurity; hasKeys: boolean; authenticator: Authenticator };
    const compiled = new WeakMap<AgentSettings, Compiled>();
    return (agent, security) => {
      const known = compiled.get(agent);
      const hasKeys = verifiers.apiKeys.configured;
      if (known?.security === security && known.hasKeys === hasKeys) return known.authenticator;
      const authenticator = compileAuthenticator(agent, security, verifiers, this.#log);
      compiled.set(agent, { security, hasKeys, authenticator });
      return authenticator;
    };
  }

  #findPlaces() {
    const declaredBy = (isTeams: boolean) =>
      [...this.current.agents.values()].flatMap(
        (it) => (Boolean(it.settings.source) === isTeams && securityOf(it)) || [],
      );
    const declared = declaredBy(false);
    // Consumers send their keys there whether or not any card has been read.
    if (this.#snapshot?.defaultSecurity === 'always' || this.#snapshot?.verifiers.apiKeys.configured)
      declared.push(resolveSecurity(DEFAULT_DECLARATION));
    const [certain, ofTeams] = [credentialLocations(declared), credentialLocations(declaredBy(true))];
    const hasMore = (where: keyof CredentialLocations) => [...ofTeams[where]].some((name) => !certain[where].has(name));
    return { certain, ofTeams: hasMore('header') || hasMore('query') || hasMore('cookie') ? ofTeams : undefined };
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

/** Whether a config names none of the URLs of before. That may be another program, for which the old card must not stand. */
function hasMoved(before: AgentSettings | undefined, now: AgentSettings): boolean {
  const [was, is] = [before?.url.map(specOf) ?? [], now.url.map(specOf)];
  const isConfigured = is.length > 0 && is.every(({ id }) => id === undefined);
  return isConfigured && !is.some(({ url }) => was.some((it) => it.url === url));
}

/** It leaves out the replicas, which change without a new runtime. */
function fingerprintOf(agent: AgentSettings, { publicUrl, grpc, issuers }: Settings): string {
  const usesIssuers = typeof agent.upstreamAuth === 'object';
  const hash = createHash('sha256').update(
    JSON.stringify([{ ...agent, url: undefined }, publicUrl, grpc, usesIssuers && issuers]),
  );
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
