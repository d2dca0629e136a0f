import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import proxyAddress from '@fastify/proxy-addr';
import pLimit from 'p-limit';
import { compileGuard, type Guard } from '../auth/guard.js';
import { type KnownPlaces, knownPlaces } from '../auth/known-places.js';
import { Verifiers } from '../auth/verifiers.js';
import { AgentCards } from '../cards/agent-cards.js';
import { DEFAULT_DECLARATION, type DefaultSecurity, defaultSecurityOf } from '../cards/hold-back.js';
import { loadSigner } from '../cards/signer.js';
import type { AgentSettings, Settings } from '../config/settings.js';
import { compileLimits } from '../limits/limits.js';
import type { AccessRecord } from '../model/caller.js';
import type { Logger } from '../model/logger.js';
import type { MetricsSink } from '../model/metrics-sink.js';
import type { DeclaredSecurity } from '../model/security.js';
import { statedDeclaration } from '../protocol/card/declaration.js';
import { resolveSecurity } from '../protocol/card/security.js';
import { compilePassthrough } from '../proxy/passthrough-rules.js';
import type { ServedAgent, Snapshot } from '../proxy/snapshot.js';
import type { Stores } from '../stores/open.js';
import { upstreamCredentials } from '../upstream/credentials.js';
import { Hosts } from '../upstream/hosts.js';
import { Upstream } from '../upstream/upstream.js';

const CONCURRENT_FIRST_FETCHES = 128;

/** An agent's connections and card, which a reload keeps for as long as their `fingerprint` is the same. */
type Link = Pick<ServedAgent, 'upstream' | 'credentials' | 'cards'> & { readonly fingerprint: string };

interface FleetSnapshot extends Snapshot {
  readonly verifiers: Verifiers;
  readonly defaultSecurity: DefaultSecurity;
  readonly links: ReadonlyMap<string, Link>;
}

/** Compiles configs into snapshots, and swaps one for the next. */
export class Fleet {
  private readonly agentHosts = new Hosts();
  private snapshot: FleetSnapshot | undefined;
  private places: KnownPlaces | undefined;
  private publicAgents = new Set<string>();
  private applying = 0;
  /** Called when who may use one agent, or any agent, may have changed. */
  onAccessChange: (agent?: string) => void = () => {};

  constructor(
    private readonly stores: Stores,
    private readonly monitor: MetricsSink,
    private readonly log: Logger,
  ) {}

  get current(): Snapshot {
    if (!this.snapshot) throw new Error('no config has been applied');
    return this.snapshot;
  }

  /** Changes nothing that is being served, so a failure here leaves the old config whole. */
  async compile(settings: Settings): Promise<FleetSnapshot> {
    const { cardSigning, publicUrl, trustedProxies } = settings;
    const signer = cardSigning && (await loadSigner(cardSigning.key, publicUrl));
    const verifiers = new Verifiers(settings, this.log, this.snapshot?.verifiers);
    const guardOf = this.guards(verifiers);
    const defaultSecurity = defaultSecurityOf(settings);
    const links = new Map<string, Link>();
    const agents = new Map<string, ServedAgent>();
    const hosts = new Map<string, ServedAgent>();
    for (const agent of Object.values(settings.agents)) {
      const link = this.linkTo(agent, settings, defaultSecurity);
      const served: ServedAgent = {
        name: agent.name,
        settings: agent,
        upstream: link.upstream,
        credentials: link.credentials,
        cards: link.cards,
        limits: compileLimits(agent, this.stores.limits),
        passthrough: compilePassthrough(agent.passthrough),
        guardFor: (security) => guardOf(agent, security),
      };
      links.set(agent.name, link);
      agents.set(agent.name, served);
      if (agent.host) hosts.set(agent.host.toLowerCase(), served);
    }
    return {
      settings,
      agents,
      hosts,
      links,
      verifiers,
      defaultSecurity,
      signer,
      publicUrl: publicUrl === undefined ? undefined : new URL(publicUrl),
      trustsProxy: trustedProxies.length > 0 ? proxyAddress.compile(trustedProxies) : undefined,
      guardOfRemoved: guardOf,
      knownPlaces: () => this.knownPlaces(),
    };
  }

  /** Serves the snapshot from now on. Resolves once each new agent's card has been tried. */
  async apply(next: FleetSnapshot): Promise<void> {
    const before = this.snapshot?.links ?? new Map<string, Link>();
    this.snapshot = next;
    this.places = undefined;
    for (const [name, link] of before) if (next.links.get(name) !== link) retire(link);
    for (const name of next.agents.keys()) this.announceGuard(name);
    for (const warning of next.settings.warnings)
      this.log.warn({ problem: warning }, 'the config has a name that matches nobody');
    this.onAccessChange();
    const fresh = [...next.links].filter(([name, link]) => before.get(name) !== link);
    const inTurn = pLimit(CONCURRENT_FIRST_FETCHES);
    this.applying++;
    await Promise.all(fresh.map(([name, link]) => inTurn(() => this.start(name, link)))).finally(() => this.applying--);
    this.announcePublicAgents();
  }

  /** Whether the caller of an earlier call would be admitted now. Rejects while the agent's requirements are unknown. */
  async stillAdmits(name: string, record: AccessRecord): Promise<boolean> {
    const agent = this.snapshot?.agents.get(name);
    const isKnown = record.callerId === undefined || this.snapshot?.verifiers.callerOf(record, agent?.settings);
    if (!isKnown || !agent) return Boolean(isKnown);
    return agent.guardFor((agent.cards.current ?? (await agent.cards.ensure())).security).admitsRecord(record);
  }

  stop(): void {
    if (!this.snapshot) return;
    for (const link of this.snapshot.links.values()) retire(link);
    this.snapshot = { ...this.snapshot, links: new Map() };
  }

  private async start(name: string, link: Link): Promise<void> {
    if (this.snapshot?.links.get(name) !== link) return;
    link.upstream.start();
    await link.cards.start();
  }

  private linkTo(agent: AgentSettings, settings: Settings, defaultSecurity: DefaultSecurity): Link {
    const previous = this.snapshot?.links.get(agent.name);
    const fingerprint = defaultSecurity + fingerprintOf(agent, settings);
    if (previous?.fingerprint === fingerprint) return previous;
    const { monitor, log } = this;
    const upstream = new Upstream(agent, this.agentHosts, log, previous?.upstream);
    const credentials = upstreamCredentials(agent, settings.issuers, log);
    const cards = new AgentCards({
      settings: agent,
      defaultSecurity,
      upstream,
      credentials,
      notes: this.stores.keyValues,
      monitor,
      log,
      publicUrl: settings.publicUrl,
      previous: previous?.cards,
      signer: () => this.snapshot?.signer,
      onSecurityChange: () => {
        this.places = undefined;
        this.announceGuard(agent.name);
        if (this.applying === 0) this.announcePublicAgents();
        this.onAccessChange(agent.name);
      },
    });
    return { upstream, credentials, cards, fingerprint };
  }

  /** Compiling a guard logs what is wrong with it, which should not wait for the first call. */
  private announceGuard(name: string): void {
    const agent = this.snapshot?.agents.get(name);
    if (agent?.cards.current && !agent.guardFor(agent.cards.current.security).isPublic) this.publicAgents.delete(name);
  }

  private announcePublicAgents(): void {
    const isPublic = ({ cards, guardFor }: ServedAgent) => cards.current && guardFor(cards.current.security).isPublic;
    const names = [...this.current.agents.values()].filter(isPublic).map(({ name }) => name);
    const agents = names.filter((name) => !this.publicAgents.has(name));
    this.publicAgents = new Set(names);
    if (agents.length > 0) this.log.info({ agents }, 'these agents are public: anyone may call them');
  }

  private guards(verifiers: Verifiers): Snapshot['guardOfRemoved'] {
    const compiled = new WeakMap<AgentSettings, { security: DeclaredSecurity; guard: Guard }>();
    return (agent, security) => {
      const known = compiled.get(agent);
      if (known?.security === security) return known.guard;
      const guard = compileGuard(agent, security, verifiers, this.log);
      compiled.set(agent, { security, guard });
      return guard;
    };
  }

  private knownPlaces(): KnownPlaces {
    if (this.places) return this.places;
    const declared = [...this.current.agents.values()].flatMap((agent) => securityOf(agent) ?? []);
    // Consumers send their keys there whether or not any card has been read.
    if (this.snapshot?.defaultSecurity === 'always') declared.push(resolveSecurity(DEFAULT_DECLARATION));
    this.places = knownPlaces(declared);
    return this.places;
  }
}

/** The config can say where an agent's credentials go before its card has arrived. */
function securityOf({ cards, settings }: ServedAgent): DeclaredSecurity | undefined {
  return cards.current?.security ?? (settings.security && resolveSecurity(statedDeclaration(settings.security)));
}

/** Calls in flight keep their connections until they end. */
function retire({ cards, upstream }: Link): void {
  cards.stop();
  upstream.close().catch(() => {});
}

function fingerprintOf(agent: AgentSettings, { publicUrl, issuers }: Settings): string {
  const usesIssuers = typeof agent.upstreamAuth === 'object';
  const hash = createHash('sha256').update(JSON.stringify([agent, publicUrl, usesIssuers && issuers]));
  for (const file of filesOfAgent(agent)) hash.update(readFileSync(file));
  return hash.digest('base64');
}

function filesOfAgent({ tls, card }: AgentSettings): string[] {
  const keysFile = card.trustedKeys !== undefined && /^https?:/i.test(card.trustedKeys) ? undefined : card.trustedKeys;
  return [tls.ca, tls.cert, tls.key, card.file, keysFile].filter((file) => file !== undefined);
}
