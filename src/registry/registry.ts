import { isDeepStrictEqual } from 'node:util';
import proxyAddress from '@fastify/proxy-addr';
import pLimit from 'p-limit';
import { type Authenticator, compileAuthenticator } from '../auth/authenticator.js';
import { withKeysFound } from '../auth/forwarding.js';
import { Verifiers } from '../auth/verifiers/verifiers.js';
import { type DefaultSecurity, defaultSecurityOf } from '../cards/downgrade-guard.js';
import { loadSigner } from '../cards/signer.js';
import type { AgentSettings, Settings } from '../config/settings.js';
import type { LimitStore } from '../limits/limit-store.js';
import { compileLimits } from '../limits/limits.js';
import type { AccessRecord } from '../model/caller.js';
import { isGuarded } from '../model/guardrail.js';
import type { KeyValueStore } from '../model/key-value-store.js';
import type { MetricsSink } from '../model/metrics-sink.js';
import type { DeclaredSecurity } from '../model/security.js';
import type { Shares } from '../shares/shares.js';
import type { ProbeFailure } from '../upstream/ejection.js';
import type { Replica } from '../upstream/replica.js';
import { type Logger, messageOf, runLogged } from '../util/logger.js';
import { describeChanges } from './changes.js';
import { type FleetLocations, fleetLocations } from './credential-locations.js';
import { KeyExpiry } from './key-expiry.js';
import { PublicAgentLog } from './public-agents.js';
import { type AgentRuntime, RuntimeFactory, retire } from './runtime.js';
import type { ServedAgent, Snapshot } from './snapshot.js';
import { MAIN_FILE } from './sources/claims.js';
import { type Served, Sources } from './sources/sources.js';

const CONCURRENT_FIRST_FETCHES = 128;

type Stores = { readonly limits: LimitStore; readonly keyValues: KeyValueStore };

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
  readonly #keyExpiry = new KeyExpiry(
    () => this.#snapshot?.verifiers.apiKeys.nextExpiry ?? Infinity,
    () => {
      // A call that is still being read is reviewed when it finds that its snapshot is not the current one.
      this.#snapshot &&= { ...this.#snapshot };
      this.onAccessChange();
    },
  );
  #snapshot: RegistrySnapshot | undefined;
  #locations: FleetLocations | undefined;
  #applying = 0;
  #stopped = false;
  /** Called when the agents or consumers that are served have changed. */
  onChange: () => void = () => {};
  /** Called when who may use one agent, or any agent, may have changed. */
  onAccessChange: (agent?: string) => void = () => {};
  /** Where the gRPC listener is bound, which port 0 in the config leaves open. */
  grpcPort = 0;

  /** Asks a replica whose calls fail or hang whether it works. */
  probe: ((agent: ServedAgent, replica: Replica) => Promise<ProbeFailure | undefined>) | undefined;

  readonly #limits: LimitStore;
  readonly #log: Logger;
  readonly #runtimes: RuntimeFactory;
  readonly #publicAgents: PublicAgentLog;

  constructor({ limits, keyValues }: Stores, shares: Shares, metrics: MetricsSink, log: Logger) {
    this.#limits = limits;
    this.#log = log;
    this.#publicAgents = new PublicAgentLog(log);
    this.#runtimes = new RuntimeFactory({
      keyValues,
      shares,
      metrics,
      log,
      signer: () => this.#snapshot?.signer,
      boundGrpcPort: () => this.grpcPort,
      onSecurityChange: (agent) => this.#securityChanged(agent),
    });
    this.sources = new Sources(keyValues, log, (...change) => this.#applySource(...change));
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
      authenticatorOf: cachedAuthenticators(verifiers, this.#log),
      credentialLocations: (request) => {
        this.#locations ??= this.#findLocations();
        const { certain, ofTeams } = this.#locations;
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
    this.#keyExpiry.watch();
    this.onAccessChange();
    await started.finally(() => this.#applying--);
    this.#publicAgents.logNew(this.current.agents.values());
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
      this.#keyExpiry.watch();
      this.onAccessChange();
    } else {
      for (const name of changed)
        if (!isDeepStrictEqual(accessOf(before.agents[name]), accessOf(after.agents[name]))) this.onAccessChange(name);
    }
  }

  #add(to: RegistrySnapshot, agent: AgentSettings): void {
    const { name } = agent;
    const now = this.#snapshot;
    const runtime = this.#runtimes.runtimeOf(agent, to, now?.runtimes.get(name), now?.agents.get(name)?.settings);
    const { authenticatorOf } = to;
    const served: ServedAgent = {
      name,
      settings: agent,
      upstream: runtime.upstream,
      credentials: runtime.credentials,
      cards: runtime.cards,
      limits: compileLimits(agent, this.#limits),
      passthrough: compilePassthrough(agent.passthrough),
      authenticatorFor: (security) => authenticatorOf(agent, security),
    };
    to.runtimes.set(name, runtime);
    to.agents.set(name, served);
    if (agent.host) to.hosts.set(agent.host.toLowerCase(), served);
  }

  #warnOfWebhooks(before: AgentSettings | undefined, now: AgentSettings | undefined): void {
    if (before?.push.mode !== 'passthrough' || isGuarded(before, 'reply') || !now || !isGuarded(now, 'reply')) return;
    const remedy = "Cancel its open tasks, or block the agent's way to their webhooks.";
    this.#log.warn({ agent: now.name, remedy }, 'webhooks that were set without the relay pass the new guardrail');
  }

  /** `touched` are the agents that may differ. Resolves once each new one's card has been tried. */
  #swap(next: RegistrySnapshot, touched: readonly string[]): Promise<unknown> {
    const { runtimes: before, agents: served } = this.#snapshot ?? {};
    this.#snapshot = next;
    this.#locations = undefined;
    const starts = Array.from(new Set(touched), (name) => {
      const [old, runtime] = [before?.get(name), next.runtimes.get(name)];
      if (old && old !== runtime) retire(old);
      this.#publicAgents.noteChange(next.agents.get(name));
      this.#warnOfWebhooks(served?.get(name)?.settings, next.agents.get(name)?.settings);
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
    this.#keyExpiry.stop();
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

  #securityChanged({ name, source }: AgentSettings): void {
    this.#locations = undefined;
    this.#publicAgents.noteChange(this.#snapshot?.agents.get(name));
    if (this.#applying === 0 && !source) this.#publicAgents.logNew(this.current.agents.values());
    this.onAccessChange(name);
  }

  #findLocations(): FleetLocations {
    const { agents, verifiers } = this.current;
    const usesDefault = this.#snapshot?.defaultSecurity === 'always' || verifiers.apiKeys.configured;
    return fleetLocations([...agents.values()], usesDefault);
  }
}

function cachedAuthenticators(verifiers: Verifiers, log: Logger): Snapshot['authenticatorOf'] {
  type Compiled = { security: DeclaredSecurity; hasKeys: boolean; authenticator: Authenticator };
  const compiled = new WeakMap<AgentSettings, Compiled>();
  return (agent, security) => {
    const known = compiled.get(agent);
    const hasKeys = verifiers.apiKeys.configured;
    if (known?.security === security && known.hasKeys === hasKeys) return known.authenticator;
    const authenticator = compileAuthenticator(agent, security, verifiers, log);
    compiled.set(agent, { security, hasKeys, authenticator });
    return authenticator;
  };
}

/** Matches the paths that `passthrough` lists, in which `*` stands for anything. */
function compilePassthrough(paths: readonly string[]): RegExp | undefined {
  const patterns = paths.map((path) => path.replace(/[^\w*]/g, '\\$&').replaceAll('*', '.*'));
  return patterns.length > 0 ? new RegExp(`^(?:${patterns.join('|')})$`) : undefined;
}
